"""`make bench`: every ratio from one run. See docs/benchmarks.md for the method."""
