"""The compiled likelihood of the measurements."""
