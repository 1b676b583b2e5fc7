"""Solving the equations, and least squares through that solution."""
