"""What the data determine: standard errors, profiles, bootstrap draws, combinations and bands."""
