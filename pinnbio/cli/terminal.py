"""What every command shares with the terminal: its exit status, and text that can always be printed."""

import io
import os
import stat
import sys
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from pinnbio.errors import command_to_type

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

# The exit statuses. Of several jobs, the command returns the highest.
SUCCESS = 0
NO_ANSWER = 1
BAD_INPUT = 2
INTERRUPTED = 130  # what shells report for Ctrl-C


class _Pipe(io.FileIO):
    """A pipe whose reader may leave early, as `head` does. The run then goes on, and its text is dropped."""

    def write(self, content: "ReadableBuffer", /) -> int:
        try:
            return super().write(content)
        except OSError:  # which is a BrokenPipeError, but on Windows
            return memoryview(content).nbytes


def _outlasting_its_reader(stream: TextIO) -> TextIO:
    """Return one of the process's own streams, or a stand-in for it if it is a pipe."""
    is_own = stream is not None and stream in (sys.__stdout__, sys.__stderr__)
    if not is_own or not stat.S_ISFIFO(os.fstat(stream.fileno()).st_mode):
        return stream
    stream.flush()
    pipe = _Pipe(stream.fileno(), "w", closefd=False)
    return io.TextIOWrapper(io.BufferedWriter(pipe), stream.encoding, stream.errors, line_buffering=True)


def make_printing_safe() -> None:
    """Keep printing from ever stopping a run.

    A character that the console's encoding lacks is printed as its escape, as Python already does for errors.
    """
    sys.stdout = _outlasting_its_reader(sys.stdout)
    sys.stderr = _outlasting_its_reader(sys.stderr)
    if isinstance(sys.stdout, io.TextIOWrapper):  # and not a notebook's stream, which takes any text
        sys.stdout.reconfigure(errors="backslashreplace")


def how_to_resume(folder: Path) -> str:
    """Return the sentence that tells how to go on with a stopped run or sweep."""
    return f"To go on: {command_to_type(resume=folder)}"
