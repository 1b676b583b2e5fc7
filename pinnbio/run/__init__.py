"""A fit from end to end: planning, workers and run folders."""
