"""The compiled part of the default network's training."""
