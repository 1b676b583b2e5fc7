"""Matching the names of a model with the headers and labels of a table, which people spell in many ways."""

import math
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

_UNIT_IN_BRACKETS = re.compile(r"\s*(\(.*\)|\[.*\])\s*$")
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?")
_MOST_QUOTED = 6  # names in one sentence, which must stay readable


@lru_cache(maxsize=4096)
def folded(text: str) -> str:
    """Return the text without what never changes a name's meaning: case, spacing and the marks around it."""
    plain = unicodedata.normalize("NFKC", text).casefold()
    return re.sub(r"[\s_-]+", " ", plain).strip(" .:")


def _folded_without_unit(text: str) -> str:
    # NONMEM's users write the header as a comment, "#ID", so that NONMEM skips it.
    return folded(_UNIT_IN_BRACKETS.sub("", unicodedata.normalize("NFKC", text)).lstrip("#"))


def matches(name: str, labels: Sequence[str]) -> list[int]:
    """Return the places of the labels that spell `name`.

    An exact spelling wins. Next comes one that differs in case or spacing, and last one with a unit in brackets.
    """
    attempts = ((name, str), (folded(name), folded), (folded(name), _folded_without_unit))
    for wanted, spell in attempts:
        found = [place for place, label in enumerate(labels) if spell(label) == wanted]
        if found:
            return found
    return []


def spelled_among(names: Sequence[str], labels: Sequence[str]) -> list[str]:
    """Return the names that `matches` would find among the labels."""
    spellings = {spell(label) for label in labels for spell in (folded, _folded_without_unit)}
    return [name for name in names if folded(name) in spellings]


def _number_in(label: str) -> float | None:
    return float(label.replace(",", ".")) if _NUMBER.fullmatch(label) else None


def matching_labels(wanted: str, labels: Sequence[str]) -> list[int]:
    """Return the places of the labels that spell `wanted` or, failing that, are the same number, as 10.0 and 10 are."""
    found = matches(wanted, labels)
    number = _number_in(wanted)
    if found or number is None:
        return found
    return [place for place, label in enumerate(labels) if _number_in(label) == number]


def natural_order(label: str) -> tuple[float, str]:
    """Return a sort key that puts numbers first, in their order, and then the other labels."""
    number = _number_in(label)
    return math.inf if number is None else number, label


def whole_numbers_first(label: str) -> tuple[float, str]:
    """Return the sort key of release 0.2, whose runs keep their order of levels."""
    number = int(label) if label.isdecimal() else math.inf
    return number, label


def quoted(names: Sequence[str]) -> str:
    """Return the first few names, in quotes and separated by commas."""
    text = ", ".join(map(repr, names[:_MOST_QUOTED]))
    if len(names) > _MOST_QUOTED:
        return f"{text}, ..."
    return text
