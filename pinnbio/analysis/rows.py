"""Tables in parts. A group gives plain columns, and only many groups together become a DataFrame, which is costly."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

Part = dict[str, Any]  # some rows, by column: a list, an array, or one value for all of those rows

_SEQUENCES = frozenset([list, np.ndarray])


def from_records(records: Sequence[Mapping[str, Any]]) -> list[Part]:
    """Return these rows as one part, or as none if there are no rows."""
    if not records:
        return []
    columns = dict.fromkeys(name for record in records for name in record)
    return [{name: [record.get(name, np.nan) for record in records] for name in columns}]


def _length(part: Part) -> int:
    for column in part.values():
        if type(column) in _SEQUENCES:
            return len(column)
    return 1


def _is_numeric(piece: Any) -> bool:
    return isinstance(piece, float) or (isinstance(piece, np.ndarray) and piece.dtype.kind == "f")


def _column(pieces: Sequence[Any], lengths: Sequence[int]) -> pd.Series:
    """Join the parts' pieces of one column. The first three cases only save time."""
    types = set(map(type, pieces))
    if not types & _SEQUENCES:
        return pd.Series(pieces).repeat(lengths).reset_index(drop=True)
    if types == {np.ndarray} and all(piece.dtype.kind in "fib" for piece in pieces):
        return pd.Series(np.concatenate(pieces))
    if all(map(_is_numeric, pieces)):
        numbers = np.empty(sum(lengths))
        for piece, end, length in zip(pieces, np.cumsum(lengths).tolist(), lengths, strict=True):
            numbers[end - length : end] = piece
        return pd.Series(numbers)
    cells: list[Any] = []
    for piece, length in zip(pieces, lengths, strict=True):
        if isinstance(piece, list):
            cells += piece
        elif isinstance(piece, np.ndarray):
            cells += piece.tolist()
        else:
            cells += [piece] * length
    return pd.Series(cells)


def stacked(parts: Iterable[Part], least: Sequence[str] = ()) -> pd.DataFrame:
    """Return one table, which has at least the columns `least`. A part that lacks a column has empty cells in it."""
    parts = [part for part in parts if _length(part)]
    if not parts:
        return pd.DataFrame(columns=list(least))
    lengths = [_length(part) for part in parts]
    headers = dict.fromkeys(tuple(part) for part in parts)
    names = dict.fromkeys(name for header in [*headers, least] for name in header)
    return pd.DataFrame({name: _column([part.get(name, np.nan) for part in parts], lengths) for name in names})


def condition_headers(conditions: Sequence[str], taken: Iterable[str]) -> list[str]:
    """Return the conditions' headers in a table that has the columns `taken`."""
    return [f"condition.{name}" if name in taken else name for name in conditions]


def labelled(part: Part, labels: Mapping[str, str]) -> Part:
    """Return the part with a group's labels as its first columns."""
    return {f"each.{name}" if name in part else name: label for name, label in labels.items()} | part
