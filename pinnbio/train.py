"""The command line."""

import os
import sys
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from pinnbio.errors import InputError
from pinnbio.version import __version__


def limit_idle_threads() -> None:
    """Idle threads spin on cores that others need. This works only before NumPy and torch are imported."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's matrices here are tiny
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")  # at torch's default, two runs at once are twenty times slower


def _dispatch(typed: Sequence[str]) -> int:
    if list(typed[:1]) in (["init"], ["task=init"]):
        from pinnbio.cli.starter import write_starter

        write_starter(typed[1:])
        return 0
    from pinnbio.cli.app import Command, resume
    from pinnbio.cli.sweeps import merge

    for word in typed:
        key, _, folder = word.partition("=")
        if action := {"resume": resume, "merge": merge}.get(key):
            return action(Path(folder).expanduser().resolve(), [other for other in typed if other != word])
    return Command(typed).run()


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, by default the process's. The status is 0 with an answer, 1 without one, and 2 for bad input."""
    typed = sys.argv[1:] if arguments is None else arguments
    if {"-h", "--help", "--version"} & set(typed):
        print(
            f"pinnbio {__version__}" if "--version" in typed else files("pinnbio.cli").joinpath("help.txt").read_text()
        )
        return 0
    limit_idle_threads()
    try:
        return _dispatch(typed)
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
    except OSError as error:
        print(f"Error: {error}. Check that folder's path, permissions and free space.", file=sys.stderr)
    except KeyboardInterrupt as error:
        print("\nInterrupted.", *getattr(error, "__notes__", [])[:1], file=sys.stderr)
        return 130
    return 2


if __name__ == "__main__":
    sys.exit(main())
