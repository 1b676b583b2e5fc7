"""Writing a table as a CSV file in which no text starts a spreadsheet formula, and reading it back."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import groupby, repeat
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import ConfigDict, TypeAdapter

from pinnbio.errors import InputError
from pinnbio.files import written_whole

FORMULA = r"'*(?:[=@]|[-+][^\d]|[-+]\d.*[^\d.eE+-])"  # the start of text that a spreadsheet would calculate
BLOCK = 5000  # rows that are turned into text at once: few enough to stay in the processor's cache

Piece = Callable[[slice], Iterable[str]]  # gives the text of one or more neighbouring columns, in these rows

_STARTS_LIKE_A_FORMULA = re.compile(FORMULA)
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')
_NUMBERS = TypeAdapter(list[list[float]], config=ConfigDict(ser_json_inf_nan="constants"))


def guarded(text: str) -> str:
    """Return text that a spreadsheet will not calculate. If it starts like a formula, it gets an apostrophe first."""
    return "'" + text if _STARTS_LIKE_A_FORMULA.match(text) else text


def _cell(value: object) -> str:
    """Return one value as it stands in the file."""
    if not isinstance(value, str):
        return "" if pd.isna(value) else str(value)
    value = guarded(value)
    if _NEEDS_QUOTES.search(value):
        return '"' + value.replace('"', '""') + '"'
    return value


def _number_cells(numbers: np.ndarray) -> list[str]:
    """Return each row of neighbouring columns of numbers as one text, with the shortest form that reads back exactly.

    A JSON encoder finds those ten times as fast as `repr`.
    """
    text = _NUMBERS.dump_json(numbers.tolist()).decode()
    if not np.isfinite(numbers).all():
        text = text.replace("NaN", "").replace("Infinity", "inf")
    return text[2:-2].split("],[")


def _number_piece(columns: Sequence[pd.Series]) -> Piece:
    arrays = [column.to_numpy() for column in columns]
    return lambda rows: _number_cells(np.column_stack([array[rows] for array in arrays]))


def _other_piece(column: pd.Series) -> Piece:
    if column.dtype == object:  # which may hold both 1 and True, and those count as one value below
        return lambda rows: map(_cell, column.iloc[rows].tolist())
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    cells = np.array(list(map(_cell, distinct.tolist())), dtype=object)
    return lambda rows: cells[codes[rows]].tolist()


def _empty_piece(columns: Sequence[pd.Series]) -> Piece:
    commas = ",".join("" for _ in columns)
    return lambda rows: repeat(commas, rows.stop - rows.start)


def _kind(column: pd.Series) -> str:
    if column.dtype != float:
        return "other"
    return "empty" if np.isnan(column.to_numpy()).all() else "numbers"


def _pieces(table: pd.DataFrame) -> Iterator[Piece]:
    for kind, neighbours in groupby((column for _, column in table.items()), key=_kind):
        if kind == "numbers":
            yield _number_piece(list(neighbours))
        elif kind == "empty":
            yield _empty_piece(list(neighbours))
        else:
            yield from map(_other_piece, neighbours)


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Write a table as pandas would, but several times as fast, since a run of many groups has millions of cells."""
    pieces = list(_pieces(table))
    with written_whole(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(map(_cell, table.columns)) + "\n")
        for first in range(0, len(table), BLOCK):
            rows = slice(first, min(first + BLOCK, len(table)))
            lines = map(",".join, zip(*(piece(rows) for piece in pieces), strict=True))
            file.write("\n".join(lines))
            file.write("\n")


def _unguarded(text: pd.Series | pd.Index) -> pd.Series | pd.Index:
    return text.str.replace(f"^'(?={FORMULA})", "", regex=True)


def read_written_table(path: Path, text_columns: Collection[str]) -> pd.DataFrame:
    """Return the table as it was before it was written. A label such as 007 or NA stays text."""
    try:
        headers = _unguarded(pd.read_csv(path, nrows=0).columns)
        text = [name for name in headers if name in text_columns]
        table = pd.read_csv(
            path,
            names=headers,
            header=0,
            dtype=dict.fromkeys(text, str),
            keep_default_na=False,
            na_values={name: [""] for name in headers if name not in text_columns},
        )
    except (OSError, ValueError) as error:
        raise InputError(f"'{path}' cannot be read ({error}). Restore it, or repeat the run.") from None
    for name in text:
        table[name] = _unguarded(table[name])
    return table
