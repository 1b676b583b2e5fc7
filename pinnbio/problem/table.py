"""A table as people save it: finding its header, its columns and its numbers."""

import csv
import io
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from pinnbio.errors import InputError, suggest
from pinnbio.schema import as_text, read_bytes
from pinnbio.shapes import Floats

HEADER_SEARCH_ROWS = 100
MISSING = ["", "na", "n/a", "nan", "#n/a", "null", "none", "-", ".", "\N{EN DASH}", "\N{EM DASH}"]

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

    def numbers(self, column: int, lines: pd.Index) -> Floats:
        """The numbers in these lines of a column, NaN where a cell is missing."""
        text = self._numerals(column).loc[lines]
        present = text[~text.str.lower().isin(MISSING)]
        mark = self._decimal_mark
        for line, cell in present[~present.str.fullmatch(_WITH_MARK[mark or "."])].items():
            raise self._fault(line, column, cell, _why_no_number(cell))
        if mark is None:
            doubtful = _GROUPED % ("[.,]" if self.separator == ";" else ",")
            for line, cell in present[present.str.fullmatch(doubtful)].items():
                reason = "could hold a decimal mark or a thousands separator. Save the numbers without separators."
                raise self._fault(line, column, cell, reason)
        plain = present.str.replace("[. ']" if mark == "," else "[, ']", "", regex=True).str.replace(",", ".")
        values = plain.astype(float)
        for line in values.index[np.isinf(values)]:
            raise self._fault(line, column, text[line], "is too large. Correct it.")
        return np.asarray(values.reindex(lines), dtype=float)

    def _fault(self, line: object, column: int, cell: str, reason: str) -> InputError:
        return InputError(f"{self.origin}, line {line}, column '{self.headers[column]}': '{cell[:40]}' {reason}")

    def _numerals(self, column: int) -> pd.Series:
        text = self.cells[column].str.replace("\N{MINUS SIGN}", "-").str.lstrip("'")
        return text.str.replace("[\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}]", " ", regex=True)

    @cached_property
    def _decimal_mark(self) -> str | None:
        """The mark by which more cells are numbers than by the other, or None where no cell tells them apart."""
        votes = dict.fromkeys(_WITH_MARK, 0)
        for column in self.cells:
            text = self._numerals(column).drop_duplicates()
            point, comma = (text.str.fullmatch(pattern) for pattern in _WITH_MARK.values())
            votes["."] += int((point & ~comma).sum())
            votes[","] += int((comma & ~point).sum())
        return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def _why_no_number(cell: str) -> str:
    if cell[0] in "<>":
        return "is a detection limit, and those are not supported. Empty the cell to leave it out."
    if re.match(r"\d+[-/.]\w+[-/.]\d+|\d+:\d\d", cell):
        return "is a date or a clock time, and those are not supported. Give the elapsed time as a number."
    return "is not a number in the style of the others. Correct it, or empty the cell to leave it out."


def _sheets(content: bytes, origin: str) -> list[list[list[str]]]:
    try:
        book = pd.read_excel(io.BytesIO(content), sheet_name=None, header=None, dtype=object, engine="openpyxl")
    except (BadZipFile, KeyError, ValueError, OSError):
        raise InputError(f"'{origin}' is not a readable .xlsx workbook. Save it again as .xlsx or CSV.") from None
    # Numbers are spelled with an exponent, which leaves no doubt about their decimal mark.
    return [
        [
            ["" if pd.isna(cell) else f"{cell:.17e}" if type(cell) is float else str(cell) for cell in row]
            for row in rows
        ]
        for rows in (sheet.to_numpy().tolist() for sheet in book.values())
    ]


def _header_line(rows: Sequence[list[str]], wanted: Sequence[str]) -> tuple[tuple[int, int], int]:
    """The line that names the most wanted columns, after its score. Among equals, the first of the fullest."""
    top = [[cell.strip() for cell in row] for row in rows[:HEADER_SEARCH_ROWS]] or [[]]
    scores = [(sum(bool(matches(name, row)) for name in wanted), sum(map(bool, row))) for row in top]
    return max(scores), scores.index(max(scores))


def parse_table(content: bytes, origin: str, wanted: Sequence[str]) -> Table:
    """The table in a file's bytes. The `wanted` names tell its header from a title, and its separator from text."""
    suffix = Path(origin).suffix.lower()
    if suffix == ".xlsx":
        readings = [("", rows) for rows in _sheets(content, origin)]
    else:
        text = as_text(content, origin)
        if "\0" in text:
            raise InputError(f"'{origin}' is not UTF-8 text. Save it again with the encoding UTF-8.")
        readings = [(separator, _split(text, separator, origin)) for separator in ",;\t|"]
        if max(_header_line(rows, wanted)[0][0] for _, rows in readings) < 2:
            readings.append((" ", [line.split() for line in text.splitlines()]))
    scores = [_header_line(rows, wanted) for _, rows in readings]
    best = max(range(len(readings)), key=lambda reading: scores[reading][0])
    (named, _), top = scores[best]
    if suffix == ".xlsx" and named >= 2 and sum(score[0] == named for score, _ in scores) > 1:
        raise InputError(f"'{origin}' has several sheets with these columns. Save the one to fit as its own file.")
    separator, rows = readings[best]
    headers = [cell.strip() for cell in rows[top]] if rows else []
    body = {line: [cell.strip() for cell in row] for line, row in enumerate(rows[top + 1 :], top + 2)}
    body = {line: row for line, row in body.items() if any(row) and row != headers and not row[0].startswith("# ")}
    if not body:
        raise InputError(f"'{origin}' has no rows of data under a header. Check the file.")
    for line, row in body.items():
        if any(row[len(headers) :]):
            raise InputError(
                f"{origin}, line {line} has more cells than the header. "
                "With decimal commas, separate the columns by semicolons; otherwise give each column a header."
            )
    cells = pd.DataFrame.from_dict(body, orient="index").reindex(columns=range(len(headers))).fillna("").astype(str)
    return Table(origin, headers, cells, content, suffix if suffix in (".xlsx", ".tsv") else ".csv", separator)


def _split(text: str, separator: str, origin: str) -> list[list[str]]:
    try:
        return list(csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"'{origin}' cannot be read as a table ({error}). Look for an unclosed quote.") from None


def read_table(source: Path | pd.DataFrame, wanted: Sequence[str]) -> Table:
    if isinstance(source, pd.DataFrame):
        return parse_table(source.to_csv(index=False).encode(), "The table", wanted)
    return parse_table(read_bytes(source), str(source), wanted)
