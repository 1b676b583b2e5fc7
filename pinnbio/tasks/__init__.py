"""The tasks that take parameters as given: simulate, solve and sensitivity."""
