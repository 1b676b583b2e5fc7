"""Numbers, tables and paragraphs as text, for the terminal and the page."""

import shutil
import textwrap

import numpy as np
import pandas as pd

MISSING = "-"
WIDEST = 120  # columns of a paragraph, however wide the terminal is


def cell(value: object, digits: int = 4) -> str:
    """Return a value as text, with a number rounded to significant digits and a dash for what is missing."""
    if isinstance(value, float):
        return MISSING if np.isnan(value) else f"{value:.{digits}g}"
    if value is None or value is pd.NA:
        return MISSING
    return str(value)


def readable(table: pd.DataFrame, digits: int = 4) -> pd.DataFrame:
    """Return the table with every cell as text."""
    return table.astype(object).map(cell, digits=digits)


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 row" or "2 rows"."""
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def wrapped(text: str, bullet: str = "") -> str:
    """Break a paragraph into lines that fit the terminal."""
    width = min(shutil.get_terminal_size((WIDEST, 24)).columns, WIDEST)
    return textwrap.fill(text, width, initial_indent=bullet, subsequent_indent=" " * len(bullet))
