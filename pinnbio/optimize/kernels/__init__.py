"""The compiled objective, and the descent on it."""
