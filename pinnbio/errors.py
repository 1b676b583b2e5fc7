"""The one exception that users see, and the wording that its messages share."""

import shlex
import sys
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

MOST_CHOICES = 400  # in one message: the wells of a large plate. Only the names in a user's own files can be more.


class InputError(ValueError):
    """A fault in the user's input. The message names the cause and the remedy."""


def suggest(name: str, known: Iterable[str]) -> str:
    """Return sentences that offer the nearest known name, if one is near, and list them all."""
    names = list(dict.fromkeys(known))
    if not names:
        return "There are none to choose from."
    choices = ", ".join(names[:MOST_CHOICES])
    if len(names) > MOST_CHOICES:
        choices += f", and {len(names) - MOST_CHOICES:,} more"
    by_lower_case = {other.lower(): other for other in names}
    close = get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.7)
    if close:
        return f"Did you mean '{by_lower_case[close[0]]}'? Choose from: {choices}."
    return f"Choose from: {choices}."


def listed(names: Sequence[str], most: int = 30) -> str:
    """Return names as "a, b and c". Those past the first `most` are only counted."""
    if len(names) > most + 1:
        names = [*names[:most], f"{len(names) - most} more"]
    if len(names) < 2:
        return "".join(names)
    return f"{', '.join(names[:-1])} and {names[-1]}"


def command_to_type(**settings: object) -> str:
    """Return the pinnbio command with these settings, quoted so that it can be pasted into this system's shell."""
    if sys.platform == "win32":
        # cmd.exe knows only double quotes, which no path there can contain. PowerShell takes them too.
        words = [f'"{key}={value}"' for key, value in settings.items()]
    else:
        words = [f"{key}={shlex.quote(str(value))}" for key, value in settings.items()]
    return " ".join(["pinnbio", *words])


def setting_to_type(key: str, text: str) -> str:
    """Return a setting whose value is a user's text, quoted for this system's shell. Python reads it too."""
    if sys.platform == "win32":
        return f'{key}="{text}"'
    if "'" in text:
        return f"{key}={shlex.quote(text)}"
    return f"{key}='{text}'"
