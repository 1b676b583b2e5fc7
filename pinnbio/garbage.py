"""Python's garbage collector, in the processes that are pinnbio's own: the command and its workers."""

import atexit
import gc

NEW_OBJECTS = 50_000  # between two collections. At Python's default of 700, they take a quarter of a small command.


def collect_rarely() -> None:
    """Search for garbage less often, and not at the exit. Most objects are the libraries', and live to the end."""
    gc.set_threshold(NEW_OBJECTS)
    atexit.register(gc.freeze)
