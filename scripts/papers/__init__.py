"""`make paper`: runs a paper's experiments, and then judges its claims from their folders.

Each paper has a module of its name with `judge`. The modules beside it read its run folders and draw its figures.
"""
