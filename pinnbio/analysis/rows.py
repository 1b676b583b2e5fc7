"""Tables in parts. A part holds plain columns, and only a whole table becomes a DataFrame, which is costly."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pinnbio.shapes import Ints

Part = dict[str, Any]  # some rows, by column: a list, an array, or one value for all of those rows

GROUP = " group"  # the column of each row's group number, until labels replace it. No header starts with a space.

_SEQUENCES = frozenset([list, np.ndarray])


def from_records(records: Sequence[Mapping[str, Any]]) -> list[Part]:
    """Return these rows as one part, or as none if there are no rows."""
    if not records:
        return []
    columns = dict.fromkeys(chain.from_iterable(records))
    return [{name: [record.get(name, np.nan) for record in records] for name in columns}]


def of_group(number: int, parts: Iterable[Part]) -> list[Part]:
    """Return these parts as those of one group."""
    return [part | {GROUP: number} for part in parts]


def renumbered(parts: Iterable[Part], numbers: Sequence[int]) -> list[Part]:
    """Return the parts with `numbers[g]` in place of each group's number g."""
    lookup = np.array(numbers)
    return [part | {GROUP: lookup[part[GROUP]]} for part in parts]


def group_column(pieces: Sequence[Sized]) -> Ints:
    """Return the group numbers of rows that are joined from these pieces, one for each group."""
    return np.arange(len(pieces)).repeat([len(piece) for piece in pieces])


def from_groups(records: Sequence[Sequence[Mapping[str, Any]]]) -> list[Part]:
    """Return each group's rows, all as one part, or as none if there are no rows."""
    return [part | {GROUP: group_column(records)} for part in from_records(list(chain.from_iterable(records)))]


def from_tuples(rows: Sequence[Sequence[NamedTuple]]) -> list[Part]:
    """Return the same for rows that are named tuples of one kind."""
    every = list(chain.from_iterable(rows))
    if not every:
        return []
    columns = map(list, zip(*every, strict=True))
    return [dict(zip(every[0]._fields, columns, strict=True)) | {GROUP: group_column(rows)}]


def _length(part: Part) -> int:
    for column in part.values():
        if type(column) in _SEQUENCES:
            return len(column)
    return 1


def _column(pieces: Sequence[Any], lengths: Sequence[int]) -> Any:
    """Join the parts' pieces of one column, as a list or an array. All cases but the last only save time."""
    types = set(map(type, pieces))
    if not types & _SEQUENCES:
        return pd.Series(pieces).array.repeat(lengths)
    if types == {list}:
        return list(chain.from_iterable(pieces))
    kinds = {piece.dtype.kind for piece in pieces if type(piece) is np.ndarray}
    if types == {np.ndarray} and (kinds <= set("fib") or kinds == {"O"}):
        return np.concatenate(pieces)
    if types <= {np.ndarray, float, np.float64} and kinds == {"f"}:
        numbers = np.empty(sum(lengths))
        for piece, end, length in zip(pieces, np.cumsum(lengths).tolist(), lengths, strict=True):
            numbers[end - length : end] = piece
        return numbers
    cells: list[Any] = []
    for piece, length in zip(pieces, lengths, strict=True):
        if isinstance(piece, list):
            cells += piece
        elif isinstance(piece, np.ndarray):
            cells += piece.tolist()
        else:
            cells += [piece] * length
    return cells


def joined(parts: Iterable[Part], least: Sequence[str] = ()) -> Part:
    """Return one part, with at least the columns `least` if it has rows. What a part lacks becomes empty cells."""
    measured = [(part, _length(part)) for part in parts]
    filled = [part for part, length in measured if length]
    if not filled:
        return {}
    lengths = [length for _, length in measured if length]
    headers = dict.fromkeys(map(tuple, filled))
    names = dict.fromkeys(name for header in [*headers, least] for name in header)
    return {name: _column([part.get(name, np.nan) for part in filled], lengths) for name in names}


def stacked(parts: Iterable[Part], least: Sequence[str] = ()) -> pd.DataFrame:
    """Return the parts as one table, which has at least the columns `least`."""
    columns = joined(parts, least)
    return pd.DataFrame(columns, copy=False) if columns else pd.DataFrame(columns=list(least))


def condition_headers(conditions: Sequence[str], taken: Iterable[str]) -> list[str]:
    """Return the conditions' headers in a table that has the columns `taken`."""
    return [f"condition.{name}" if name in taken else name for name in conditions]


def labelled(part: Part, labels: Mapping[str, Any]) -> Part:
    """Return the part with a group's labels as its first columns."""
    return {f"each.{name}" if name in part else name: label for name, label in labels.items()} | part
