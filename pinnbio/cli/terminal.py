"""What every command shares with the terminal: its exit status, and text that can always be printed."""

import io
import sys
from pathlib import Path

from pinnbio.errors import command_to_type

# The exit statuses. Of several jobs, the command returns the highest.
SUCCESS = 0
NO_ANSWER = 1
BAD_INPUT = 2
INTERRUPTED = 130  # what shells report for Ctrl-C


def escape_unprintable() -> None:
    """Print a character that the console's encoding lacks as its escape, as Python already does for errors."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # and not a notebook's stream, which takes any text
        sys.stdout.reconfigure(errors="backslashreplace")


def how_to_resume(folder: Path) -> str:
    """Return the sentence that tells how to go on with a stopped run or sweep."""
    return f"To go on: {command_to_type(resume=folder)}"
