"""The networks and their training, batched over members."""
