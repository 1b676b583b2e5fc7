"""Solving the equations: their machine code, their schedules, and the integrators."""
