"""The command line."""

import os
import sys
from collections.abc import Sequence
from importlib.resources import files

from pinnbio import __version__
from pinnbio.errors import InputError


def limit_idle_threads() -> None:
    """Idle threads spin on cores that others need. This works only before NumPy and torch are imported."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's matrices here are tiny
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")  # at torch's default, two runs at once are twenty times slower


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, by default the process's. The status is 0 with an answer, 1 without one, and 2 for bad input."""
    typed = sys.argv[1:] if arguments is None else arguments
    if {"-h", "--help", "--version"} & set(typed):
        print(
            f"pinnbio {__version__}" if "--version" in typed else files("pinnbio.cli").joinpath("help.txt").read_text()
        )
        return 0
    limit_idle_threads()
    from pinnbio.cli.app import BAD_INPUT, Command

    try:
        return Command(typed).run()
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
    except OSError as error:
        print(f"Error: {error}. Check that folder's path, permissions and free space.", file=sys.stderr)
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        return 130
    return BAD_INPUT


if __name__ == "__main__":
    sys.exit(main())
