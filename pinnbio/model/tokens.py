"""The tokens of a formula's text."""

import re

TOKEN = re.compile(r"(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|(?P<name>[^\W\d]\w*)|(?P<other>\S)")
CONNECTIVES = ("and", "or")  # the only words that are no names
_OPENING_BRACKET = re.compile(r"\s*\(")


def names_in_order(text: str) -> list[str]:
    """Return the names in a formula as they occur, apart from those of the functions that it calls."""
    names = []
    for token in TOKEN.finditer(text):
        is_called = _OPENING_BRACKET.match(text, token.end())
        if token.lastgroup == "name" and not is_called and token.group() not in CONNECTIVES:
            names.append(token.group())
    return names


def names_used(text: str) -> set[str]:
    return set(names_in_order(text))
