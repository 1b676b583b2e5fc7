"""Tables in parts. Each group gives plain columns, and only the whole run becomes a DataFrame, which is costly."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

Part = dict[str, Any]  # by column: a list, an array, or one value for all of the part's rows


def from_records(records: Sequence[Mapping[str, Any]]) -> list[Part]:
    columns = dict.fromkeys(name for record in records for name in record)
    return [{name: [record.get(name, np.nan) for record in records] for name in columns}] if records else []


def _length(part: Part) -> int:
    return next((len(column) for column in part.values() if isinstance(column, list | np.ndarray)), 1)


def _column(values: Sequence[Any], lengths: Sequence[int]) -> pd.Series:
    if all(isinstance(value, np.ndarray) and value.dtype.kind in "fib" for value in values):
        return pd.Series(np.concatenate(values))
    if not any(isinstance(value, list | np.ndarray) for value in values):
        return pd.Series(values).repeat(lengths).reset_index(drop=True)
    cells: list[Any] = []
    for value, length in zip(values, lengths, strict=True):
        cells += (
            value if isinstance(value, list) else value.tolist() if isinstance(value, np.ndarray) else [value] * length
        )
    return pd.Series(cells)


def stacked(parts: Iterable[Part], first: Sequence[str] = ()) -> pd.DataFrame:
    """One table, which has at least the columns `first`. A part that lacks a column has empty cells in it."""
    parts = [part for part in parts if _length(part)]
    lengths, names = list(map(_length, parts)), dict.fromkeys([*(name for part in parts for name in part), *first])
    return pd.DataFrame(
        {name: _column([part.get(name, np.nan) for part in parts], lengths) for name in names} if parts else None,
        columns=list(names),
    )


def condition_headers(conditions: Sequence[str], taken: Iterable[str]) -> list[str]:
    """The conditions' headers in a table that has the columns `taken`."""
    return [f"condition.{name}" if name in taken else name for name in conditions]


def labelled(part: Part, labels: Mapping[str, str]) -> Part:
    """After a group's labels."""
    return {f"each.{name}" if name in part else name: label for name, label in labels.items()} | part
