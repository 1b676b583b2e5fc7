"""Writing a table as a CSV file in which no text starts a spreadsheet formula, and reading it back."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd

from pinnbio.errors import InputError
from pinnbio.files import written_whole

FORMULA = r"'*(?:[=@]|[-+][^\d]|[-+]\d.*[^\d.eE+-])"  # the start of text that a spreadsheet would calculate


def _guarded(text: pd.Series) -> pd.Series:
    """Put an apostrophe before any text that starts like a formula."""
    distinct = text.dropna().drop_duplicates()
    risky = distinct[distinct.str.match(FORMULA)]
    return text.mask(text.isin(risky), "'" + text) if len(risky) else text


def _unguarded(text: pd.Series | pd.Index) -> pd.Series | pd.Index:
    return text.str.replace(f"^'(?={FORMULA})", "", regex=True)


def write_table(path: Path, table: pd.DataFrame) -> None:
    text = {name: _guarded(table[name]) for name in table if isinstance(table[name].dtype, pd.StringDtype)}
    headers = list(_guarded(pd.Series(table.columns, dtype=str)))
    with written_whole(path) as partial:
        table.assign(**text).to_csv(partial, index=False, header=headers)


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
