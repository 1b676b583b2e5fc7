"""The tokens of a formula's text."""

import re

TOKEN = re.compile(r"(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|(?P<name>[^\W\d]\w*)|(?P<other>\S)")


def names_used(text: str) -> set[str]:
    """Return the names in a formula, apart from those of the functions that it calls."""
    tokens = list(TOKEN.finditer(text))
    following = [*(token.group() for token in tokens[1:]), ""]
    pairs = zip(tokens, following, strict=False)
    return {token.group() for token, after in pairs if token.lastgroup == "name" and after != "("} - {"and", "or"}
