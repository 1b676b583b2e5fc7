"""The tasks other than fitting."""
