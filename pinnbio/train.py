"""The entry point of the command line. It imports each command only when it is needed, so that --help is instant."""

import os
import sys
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from pinnbio.cli.terminal import BAD_INPUT, INTERRUPTED, SUCCESS, make_printing_safe
from pinnbio.errors import InputError
from pinnbio.garbage import collect_rarely
from pinnbio.version import __version__


def limit_idle_threads() -> None:
    """Keep idle threads from spinning on cores that others need. Call this before NumPy and torch are imported."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's matrices here are tiny
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")  # at torch's default, two runs at once are twenty times slower


def _dispatch(typed: Sequence[str]) -> int:
    """Run `init`, `resume=`, `merge=` or an ordinary command, and return its exit status."""
    if typed and typed[0] in ("init", "task=init"):
        from pinnbio.cli.starter import write_starter

        write_starter(typed[1:])
        return SUCCESS

    from pinnbio.cli.app import Command, resume
    from pinnbio.cli.shards import merge

    folder_commands = {"resume": resume, "merge": merge}
    for word in typed:
        key, _, folder = word.partition("=")
        if key in folder_commands:
            others = [other for other in typed if other != word]
            return folder_commands[key](Path(folder).expanduser().resolve(), others)
    return Command(typed).run()


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, by default the process's. The status is 0 with an answer, 1 without one, and 2 for bad input."""
    typed = sys.argv[1:] if arguments is None else arguments
    make_printing_safe()
    if "--version" in typed:
        print(f"pinnbio {__version__}")
        return SUCCESS
    if "-h" in typed or "--help" in typed:
        print(files("pinnbio.cli").joinpath("help.txt").read_text(encoding="utf-8"))
        return SUCCESS

    limit_idle_threads()
    collect_rarely()
    try:
        return _dispatch(typed)
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        return BAD_INPUT
    except OSError as error:
        print(f"Error: {error}. Check that folder's path, permissions and free space.", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt as error:
        advice = getattr(error, "__notes__", [])[:1]
        print("\nInterrupted.", *advice, file=sys.stderr)
        return INTERRUPTED


if __name__ == "__main__":
    sys.exit(main())
