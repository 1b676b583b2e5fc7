"""What turns plain Python functions into machine code, and runs that code on threads.

A kernel is a function marked with `@kernel`. It works on numbers, on the views in `structs.py` and on other kernels,
and it neither allocates nor raises. All kernels are compiled together, once for all models.
"""
