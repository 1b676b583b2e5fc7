"""Numbers as people write them: with either decimal mark, thousands separators, detection limits and stars."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import numpy as np
import pandas as pd

from pinnbio.errors import InputError
from pinnbio.model.dates import is_clock, is_date
from pinnbio.shapes import Flags, Floats

MISSING = ["", "na", "n/a", "nan", "#n/a", "null", "none", "-", ".", "\N{EN DASH}", "\N{EM DASH}"]

Fault = Callable[[int, str], InputError]  # makes the error for a cell's line and a reason

_CENSORING = {"<": -1, "\N{LESS-THAN OR EQUAL TO}": -1, ">": 1, "\N{GREATER-THAN OR EQUAL TO}": 1}
_LIMIT_SIGN = f"[{''.join(_CENSORING)}]=? *"
_LIMIT = re.compile(rf"{_LIMIT_SIGN}(?=[-+.,]?\d)")
_LIMIT_IN_WORDS = re.compile(rf"{_LIMIT_SIGN}|b?[dl]?lo?[qd]$|bql$|n\.?d\.?$|ov(e?rflo?w|er)$", re.IGNORECASE)
_SPREADSHEET_ERROR = re.compile(r"#(DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|SPILL!|CALC!)")
_DIGITS = r"[-+]?(?:\d+{mark}?\d*|{mark}\d+)(?:[eE][-+]?\d+)?"
_WITH_THOUSANDS = r"[-+]?[1-9]\d{{0,2}}(?:[{other} ']\d{{3}})+(?:{mark}\d*)?"
_WITH_MARK = {
    ".": re.compile(f"{_DIGITS}|{_WITH_THOUSANDS}".format(mark=r"\.", other=",")),
    ",": re.compile(f"{_DIGITS}|{_WITH_THOUSANDS}".format(mark=",", other=".")),
}
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")  # such as 1,234
_TO_PYTHON = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}
_TYPOGRAPHY = str.maketrans(
    "\N{MINUS SIGN}\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}", "-'   "
)


def _plain(cell: str) -> str:
    """Return a cell without typographic signs, and without the apostrophe that marks text in a spreadsheet."""
    if not cell.isascii():
        cell = cell.translate(_TYPOGRAPHY)
    return cell.lstrip("'")


def _bare(cell: str) -> str:
    """Return a cell without the sign of a detection limit, and without a star."""
    plain = _plain(cell).rstrip("* ")
    limit = _LIMIT.match(plain)
    return plain[limit.end() :] if limit else plain


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def is_number(cell: str) -> bool:
    """Return whether the cell is a number with either decimal mark."""
    plain = _plain(cell)
    return any(pattern.fullmatch(plain) for pattern in _WITH_MARK.values())


def is_reading(cell: str) -> bool:
    """Return whether the cell is a number, a detection limit or a starred number."""
    return is_number(_bare(cell))


def is_starred(cell: str) -> bool:
    """Return whether the cell is a number with a star, which is how Prism writes a value that was excluded."""
    return cell.endswith("*") and is_reading(cell)


def could_be_thousands(cell: str) -> bool:
    return bool(_EITHER_WAY.fullmatch(cell))


def flagged(cells: pd.Series, test: Callable[[str], object]) -> Flags:
    """Return which cells pass a test, which is run once for each distinct text."""
    codes, texts = pd.factorize(cells)
    return np.array([bool(test(text)) for text in texts.tolist()], dtype=bool)[codes]


def spreadsheet_fault(cell: str) -> str | None:
    """Return what is wrong with a cell that a spreadsheet failed to calculate, or None for any other cell."""
    if _SPREADSHEET_ERROR.fullmatch(cell):
        return "is a spreadsheet's error. Correct its formula, or empty the cell to leave it out."
    return None


def decimal_mark(cells: list[str]) -> str | None:
    """Return the mark by which more cells are numbers than by the other, or None if no cell tells them apart."""

    def only_by(mark: str, other: str, texts: Iterable[str]) -> Iterator[str]:
        for text in map(_bare, texts):
            if _WITH_MARK[mark].fullmatch(text) and not _WITH_MARK[other].fullmatch(text):
                yield text

    candidates = (cell for cell in cells if "," in cell or cell.count(".") > 1)
    commas = len(list(only_by(",", ".", candidates)))
    points = len(list(islice(only_by(".", ",", cells), commas + 1)))  # more would change nothing
    if commas > points:
        return ","
    return "." if points else None


def _why_no_number(cell: str) -> str:
    if cell.startswith("="):
        return "is a formula without a saved value. Open the workbook in a spreadsheet program, and save it again."
    if _LIMIT.match(cell):
        return "is a detection limit, which only an observable may have. Give a number."
    if _LIMIT_IN_WORDS.match(cell):
        return "marks a value beyond a detection limit, but not the limit. Write it with its number, as in <50."
    if cell.endswith("%"):
        return "is a percentage. Write the numbers without the sign %."
    if is_date(cell) or is_clock(cell):
        return "is a date or a clock time. Only the time column may hold those, and then in every row."
    other = "is not a number in the style of the others. Correct it, or empty the cell to leave it out."
    return spreadsheet_fault(cell) or other


class NumberFormat:
    """How one table writes its numbers."""

    def __init__(self, mark: str | None, separator: str) -> None:
        """`mark` is None if nothing shows which the table uses. The cells' separator then says what is in doubt."""
        self._pattern = _WITH_MARK[mark or "."]
        self._to_python = _TO_PYTHON[mark or "."]
        self._doubtful = ""  # the marks that leave a number such as 1,234 in doubt
        if mark is None:
            self._doubtful = ".," if separator == ";" else ","

    def numbers(self, cells: pd.Series, fault: Fault) -> Floats:
        """Return the cells' numbers, with NaN for those that are missing."""
        return self._read(cells, fault, limits=False)[:, 0]

    def readings(self, cells: pd.Series, fault: Fault) -> pd.DataFrame:
        """Return each cell's `value`, and its `censoring`: -1 for a cell such as <50, 1 for >50, and otherwise 0."""
        return pd.DataFrame(self._read(cells, fault, limits=True), cells.index, ["value", "censoring"])

    def loosely(self, cells: pd.Series) -> Floats:
        """Return the numbers in these cells, and NaN for anything else. This serves to judge a column's kind."""
        codes, texts = pd.factorize(cells)
        bare = map(_bare, texts.tolist())
        values = [float(text.translate(self._to_python)) if self._pattern.fullmatch(text) else np.nan for text in bare]
        return np.array(values, dtype=float)[codes]

    def _read(self, cells: pd.Series, fault: Fault, limits: bool) -> Floats:
        codes, texts = pd.factorize(cells)
        read = np.zeros((len(texts), 2))
        for code, cell in enumerate(texts.tolist()):
            text = _plain(cell)
            limit = _LIMIT.match(text) if limits else None
            if limit:
                read[code, 1] = _CENSORING[text[0]]
                text = text[limit.end() :]
            try:
                read[code, 0] = self._number(text)
            except InputError as error:
                raise fault(cells.index[codes == code][0], str(error)) from None
        return read[codes]

    def _number(self, text: str) -> float:
        if not self._pattern.fullmatch(text):
            if is_missing(text):
                return np.nan
            raise InputError(_why_no_number(text))
        either_way = _EITHER_WAY.fullmatch(text) if self._doubtful else None
        if either_way and either_way[1] in self._doubtful:
            raise InputError(
                "could hold a decimal mark or a thousands separator. "
                "Say which the decimal mark is, with table.decimal=point or table.decimal=comma."
            )
        number = float(text.translate(self._to_python))
        if abs(number) == np.inf:
            raise InputError("is too large. Correct it.")
        return number
