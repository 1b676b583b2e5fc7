"""Settings under dotted keys, such as seeds.count, and the nested config that they stand for."""

from collections.abc import Mapping
from typing import Any

Key = tuple[str, ...]  # the parts of a dotted key
Entries = dict[Key, Any]


def key_parts(dotted: str) -> Key:
    """Split a key at its dots. After `columns` and `select` comes a name from the table, which may hold dots itself."""
    if dotted.startswith(("columns.", "select.")):
        return tuple(dotted.split(".", 1))
    return tuple(dotted.split("."))


def with_entries(config: Mapping[str, Any], entries: Entries) -> dict[str, Any]:
    """Return a copy of a nested config in which these entries are set."""
    changed = dict(config)
    for (first, *rest), value in entries.items():
        name = first.lstrip("+")
        if rest:
            section = changed.get(name)
            changed[name] = with_entries(section if isinstance(section, Mapping) else {}, {tuple(rest): value})
        else:
            changed[name] = value
    return changed
