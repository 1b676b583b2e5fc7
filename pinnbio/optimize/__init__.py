"""The likelihood, the descent, and the search from many starts."""
