"""The one exception that users see, and the wording that its messages share."""

import shlex
import sys
from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class InputError(ValueError):
    """A fault in the user's input. The message names the cause and the remedy."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    names = list(known)
    by_lower_case = {other.lower(): other for other in names}
    if close := get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.7):
        return f"Did you mean '{by_lower_case[close[0]]}'?"
    more = ", ..." if len(names) > 30 else ""
    return f"Choose from: {', '.join(names[:30])}{more}." if names else "There are none to choose from."


def listed(names: Sequence[str], most: int = 30) -> str:
    names = [*names[:most], f"{len(names) - most} more"] if len(names) > most + 1 else names
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def command_to_type(**settings: object) -> str:
    """Return the pinnbio command with these settings, quoted so that it can be pasted into this system's shell."""
    if sys.platform == "win32":
        # cmd.exe knows only double quotes, which no path there can contain. PowerShell takes them too.
        words = [f'"{key}={value}"' for key, value in settings.items()]
    else:
        words = [f"{key}={shlex.quote(str(value))}" for key, value in settings.items()]
    return " ".join(["pinnbio", *words])
