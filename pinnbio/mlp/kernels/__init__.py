"""The compiled training of an MLP on a small table."""
