"""A table as people save it: finding its header, its columns and its numbers."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd

from pinnbio.errors import InputError, suggest
from pinnbio.model.dates import is_clock, is_date
from pinnbio.schema import MAX_TABLE_MB, as_text, read_bytes
from pinnbio.shapes import Floats

HEADER_SEARCH_ROWS = 100
MAX_ROWS, MAX_CELLS = 2_000_000, 30_000_000
MISSING = ["", "na", "n/a", "nan", "#n/a", "null", "none", "-", ".", "\N{EN DASH}", "\N{EM DASH}"]
SUMMARIES = ["total", "totals", "grand total", "sum", "mean", "average", "avg", "median", "sd", "stdev", "sem"]

_LIMIT = "^[<>\N{LESS-THAN OR EQUAL TO}\N{GREATER-THAN OR EQUAL TO}]=? *"
_GROUPED = r"[-+]?[1-9]\d{0,2}%s\d{3}"  # 1,234 and 1.234 read either way
_PLAIN = r"[-+]?(?:\d+%s?\d*|%s\d+)(?:[eE][-+]?\d+)?"
_WITH_MARK = {
    ".": _PLAIN % (r"\.", r"\.") + r"|[-+]?[1-9]\d{0,2}(?:[, ']\d{3})+(?:\.\d*)?",
    ",": _PLAIN % (",", ",") + r"|[-+]?[1-9]\d{0,2}(?:[. ']\d{3})+(?:,\d*)?",
}


def _folded(text: str) -> str:
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", text).casefold()).strip(" .:")


def _without_unit(text: str) -> str:
    return _folded(re.sub(r"\s*(\(.*\)|\[.*\])\s*$", "", text))


def matches(name: str, labels: Sequence[str]) -> list[int]:
    """The labels that spell `name`: exactly, or else but for case and spacing, or else with a unit in brackets."""
    for wanted, spell in ((name, str), (_folded(name), _folded), (_folded(name), _without_unit)):
        if found := [place for place, label in enumerate(labels) if spell(label) == wanted]:
            return found
    return []


@dataclass(frozen=True)
class Table:
    """The cells under a header, as text, indexed by their line in the file, and the file's own bytes."""

    origin: str
    headers: list[str]
    cells: pd.DataFrame
    content: bytes
    suffix: str = ".csv"
    separator: str = ","

    def find(self, name: str) -> int | None:
        found = matches(name, self.headers)
        if len(found) > 1:
            twins = " and ".join(f"'{self.headers[place]}'" for place in found)
            raise InputError(f"{self.origin}: the columns {twins} could both be '{name}'. Rename one.")
        return found[0] if found else None

    def column(self, name: str, key: str) -> int:
        """The place of the column `name`, which the setting `key` chooses."""
        place = self.find(name)
        if place is None:
            raise InputError(
                f"{self.origin} has no column '{name}'. Name the right one with {key}=HEADER. "
                + suggest(name, filter(None, self.headers))
            )
        return place

    def missing(self, column: int) -> pd.Series:
        return self.cells[column].str.lower().isin(MISSING)

    def footer(self) -> dict[int, str]:
        """The last lines that sum up the rest, with their labels. A subject of such a name has other rows too."""
        found = {}
        for line, *row in self.cells.tail(len(SUMMARIES))[::-1].itertuples():
            column, label = next((column, cell) for column, cell in enumerate(row) if cell)
            if _folded(label) not in SUMMARIES or (self.cells[column] == label).sum() > 1:
                break
            found[line] = label
        return dict(reversed(found.items()))

    @staticmethod
    def is_number(cell: str) -> bool:
        return any(re.fullmatch(pattern, cell) for pattern in _WITH_MARK.values())

    def readings(self, column: int, lines: pd.Index) -> pd.DataFrame:
        """Measurements, each with its `value` and with the sign `censoring` of a cell such as <50."""
        text = self._numerals(column).loc[lines]
        signs = {"<": -1, "\N{LESS-THAN OR EQUAL TO}": -1, ">": 1, "\N{GREATER-THAN OR EQUAL TO}": 1}
        limited = pd.Series([cell[:1] in signs for cell in text.tolist()], lines, bool)
        limited[limited] = text[limited].str.contains(_LIMIT + r"[-+.,]?\d")
        values = self._parse(column, text.mask(limited, text[limited].str.replace(_LIMIT, "", regex=True)))
        censoring = np.zeros(len(lines))
        censoring[limited] = [signs[cell[0]] for cell in text[limited]]
        return pd.DataFrame({"value": values, "censoring": censoring}, lines)

    def numbers(self, column: int, lines: pd.Index) -> Floats:
        """The numbers in these lines of a column, NaN where a cell is missing."""
        return self._parse(column, self._numerals(column).loc[lines])

    def _parse(self, column: int, cells: pd.Series) -> Floats:
        text = cells.drop_duplicates()
        present = text[~text.str.lower().isin(MISSING)]
        mark = self._decimal_mark
        for line, cell in present[~present.str.fullmatch(_WITH_MARK[mark or "."])].items():
            raise self.fault(line, column, cell, _why_no_number(cell))
        if mark is None:
            doubtful = _GROUPED % ("[.,]" if self.separator == ";" else ",")
            for line, cell in present[present.str.fullmatch(doubtful)].items():
                reason = "could hold a decimal mark or a thousands separator. Save the numbers without separators."
                raise self.fault(line, column, cell, reason)
        plain = str.maketrans(",", ".", ". '") if mark == "," else str.maketrans("", "", ", '")
        values = pd.Series("\n".join(present.tolist()).translate(plain).split(), present.index, object).astype(float)
        for line in values.index[np.isinf(values)]:
            raise self.fault(line, column, text[line], "is too large. Correct it.")
        return np.asarray(cells.map(pd.Series(values.to_numpy(), present)), dtype=float)

    def fault(self, line: object, column: int, cell: str, reason: str) -> InputError:
        return InputError(f"{self.origin}, line {line}, column '{self.headers[column]}': '{cell[:40]}' {reason}")

    def _numerals(self, column: int) -> pd.Series:
        cells = self.cells[column]
        if (joined := "".join(cells.tolist())).isascii() and "'" not in joined:
            return cells
        spaces = dict.fromkeys("\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}", " ")
        plain = str.maketrans({"\N{MINUS SIGN}": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'", **spaces})
        return cells.map({cell: cell.translate(plain).lstrip("'") for cell in cells.unique()}).astype(str)

    @cached_property
    def _decimal_mark(self) -> str | None:
        """The mark by which more cells are numbers than by the other, or None where no cell tells them apart."""

        def only_by(mark: str, other: str, cells: Iterable[str]) -> Iterator[str]:
            own, rival = (re.compile(f"(?:{_LIMIT})?(?:{_WITH_MARK[one]})").fullmatch for one in (mark, other))
            return (cell for cell in cells if own(cell) and not rival(cell))

        cells = [cell for column in self.cells for cell in self._numerals(column).unique().tolist()]
        commas = len(list(only_by(",", ".", (cell for cell in cells if "," in cell or cell.count(".") > 1))))
        points = len(list(islice(only_by(".", ",", cells), commas + 1)))  # more would change nothing
        return "," if commas > points else "." if points else None


def _why_no_number(cell: str) -> str:
    if re.match(_LIMIT + r"[-+.,]?\d", cell):
        return "is a detection limit, which only an observable may have. Give a number."
    if re.match(_LIMIT + r"|b?[dl]?lo?[qd]$|bql$|n\.?d\.?$", cell, re.IGNORECASE):
        return "marks a value beyond a detection limit, but not the limit. Write it with its number, as in <50."
    if is_date(cell) or is_clock(cell):
        return "is a date or a clock time. Only the time column may hold those, and then in every row."
    return "is not a number in the style of the others. Correct it, or empty the cell to leave it out."


def _spelled(cell: object) -> str:
    """A workbook's cell as text. An exponent marks a number whose point could be read as a thousands separator."""
    text = "" if pd.isna(cell) else str(cell)
    return text + "e0" * bool(type(cell) is float and re.fullmatch(_GROUPED % r"\.", text))


def _sheets(content: bytes, origin: str) -> list[list[list[str]]]:
    try:
        if sum(part.file_size for part in ZipFile(io.BytesIO(content)).infolist()) > MAX_TABLE_MB * 10**6:
            raise InputError(f"'{origin}' unpacks to over {MAX_TABLE_MB} MB, the limit. Save the sheet to fit as CSV.")
        book = pd.read_excel(
            io.BytesIO(content), sheet_name=None, header=None, dtype=object, engine="openpyxl", na_filter=False
        )
    except InputError:
        raise
    except (BadZipFile, KeyError, ValueError, OSError, SyntaxError):
        raise InputError(f"'{origin}' is not a readable .xlsx workbook. Save it again as .xlsx or CSV.") from None
    return [[list(map(_spelled, row)) for row in sheet.to_numpy().tolist()] for sheet in book.values()]


def _header_line(rows: Sequence[list[str]], wanted: Sequence[str]) -> tuple[tuple[int, int], int]:
    """The line that names the most wanted columns, after its score. Among equals, the first of the fullest."""
    top = [[cell.strip() for cell in row] for row in rows[:HEADER_SEARCH_ROWS]] or [[]]
    scores = [(sum(bool(matches(name, row)) for name in wanted), sum(map(bool, row))) for row in top]
    return max(scores), scores.index(max(scores))


def _rows_of_workbook(content: bytes, origin: str, wanted: Sequence[str]) -> list[list[str]]:
    sheets = _sheets(content, origin)
    scores = [_header_line(rows, wanted)[0] for rows in sheets]
    if max(scores)[0] >= 2 and sum(named == max(scores)[0] for named, _ in scores) > 1:
        raise InputError(f"'{origin}' has several sheets with these columns. Save the one to fit as its own file.")
    return sheets[scores.index(max(scores))]


def _split(text: str, separator: str, origin: str, most: int | None = None) -> list[list[str]]:
    lines = io.StringIO(text, newline=None)
    rows = map(str.split, lines) if separator == " " else csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        return list(islice(rows, most))
    except csv.Error as error:
        raise InputError(f"'{origin}' cannot be read as a table ({error}). Look for an unclosed quote.") from None


def _separator(text: str, origin: str, wanted: Sequence[str]) -> str:
    def score(separator: str) -> tuple[int, int]:
        return _header_line(_split(text[:1_000_000], separator, origin, HEADER_SEARCH_ROWS), wanted)[0]

    best = max(",;\t|", key=score)
    return best if score(best)[0] >= 2 else max(best, " ", key=score)


def _check_size(origin: str, rows: int, columns: int = 1) -> None:
    if rows > MAX_ROWS + HEADER_SEARCH_ROWS or rows * columns > MAX_CELLS:
        raise InputError(f"'{origin}' is too large. The limits are {MAX_ROWS:,} rows and {MAX_CELLS:,} cells.")


def parse_table(content: bytes, origin: str, wanted: Sequence[str]) -> Table:
    """The table in a file's bytes. The `wanted` names tell its header from a title, and its separator from text."""
    suffix, separator = Path(origin).suffix.lower(), ""
    if suffix in (".xlsx", ".xlsm"):
        suffix, rows = ".xlsx", _rows_of_workbook(content, origin, wanted)
    else:
        text = as_text(content, origin)
        _check_size(origin, max(text.count("\n"), text.count("\r")))
        rows = _split(text, separator := _separator(text, origin, wanted), origin)
    top = _header_line(rows, wanted)[1]
    headers = [cell.strip() for cell in rows[top]] if rows else []
    _check_size(origin, len(rows), len(headers))
    lines = []
    for line, row in enumerate(rows[top + 1 :], top + 2):
        row[:] = map(str.strip, row)
        if any(row) and row != headers and not row[0].startswith("# "):
            if any(row[len(headers) :]):
                raise InputError(
                    f"{origin}, line {line} has more cells than the header. "
                    "With decimal commas, separate the columns by semicolons; otherwise give each column a header."
                )
            row[len(headers) :] = [""] * (len(headers) - len(row))
            lines.append(line)
    if not lines:
        raise InputError(f"'{origin}' has no rows of data under a header. Check the file.")
    cells = pd.DataFrame([rows[line - 1] for line in lines], lines, dtype=str)
    return Table(origin, headers, cells, content, suffix if suffix in (".xlsx", ".tsv") else ".csv", separator)


def read_table(source: Path | pd.DataFrame, wanted: Sequence[str]) -> Table:
    if isinstance(source, pd.DataFrame):
        return parse_table(source.to_csv(index=any(source.index.names)).encode(), "The table", wanted)
    return parse_table(read_bytes(source), str(source), wanted)
