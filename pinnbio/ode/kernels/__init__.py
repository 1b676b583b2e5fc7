"""The compiled solver. `experiment.py` follows one experiment from start to end, and calls on all the rest."""
