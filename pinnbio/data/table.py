"""A table as people save it: the cells under its header, as text, and where each is in the file."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import pandas as pd

from pinnbio.data.files import Grid, check_size, grid_of_text, grid_of_workbook
from pinnbio.data.header import HeaderSearch
from pinnbio.data.names import matches
from pinnbio.data.numbers import NumberFormat, decimal_mark, flagged, is_missing, spreadsheet_fault
from pinnbio.data.settings import TableOptions
from pinnbio.data.workbook import cell_name
from pinnbio.errors import InputError, suggest
from pinnbio.shapes import Flags, Floats, Ints

COMMENT_ROW = "comment row"
SIMULATED_MARK = {"origin": "simulated"}  # the header and the label of the column that marks a simulated table

_INVISIBLE = re.compile("[\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}\N{WORD JOINER}\N{SOFT HYPHEN}]")
_SHOWN_CHARACTERS = 40  # of a cell in a message


@dataclass(frozen=True)
class Stacking:
    """Where the cells came from, in a table whose columns were stacked into one."""

    headers: list[str]  # the file's
    kept: list[int]  # the file's columns that the first columns repeat
    line: Ints  # for each row, its line in the file
    column: Ints  # and the column that its value stood in


@dataclass(frozen=True)
class Table:
    """The cells under a header, as text, indexed by their line in the file, and the file's own bytes."""

    origin: str
    headers: list[str]
    cells: pd.DataFrame
    content: bytes
    suffix: str = ".csv"
    separator: str = ","
    options: TableOptions = field(default_factory=TableOptions)
    left_out: Mapping[str, int] = field(default_factory=dict)  # how much of the file is not in `cells`, by reason
    stacking: Stacking | None = None  # If it is set, the index of `cells` counts its entries.

    def find(self, name: str) -> int | None:
        """Return the place of the column `name`, or None if there is none."""
        found = matches(name, self.headers)
        if len(found) > 1:
            twins = " and ".join(f"'{self.headers[place]}'" for place in found)
            raise InputError(f"{self.origin}: the columns {twins} could both be '{name}'. Rename one.")
        return found[0] if found else None

    def column(self, name: str, key: str) -> int:
        """Return the place of the column `name`, which the setting `key` chooses."""
        place = self.find(name)
        if place is None:
            raise InputError(
                f"{self.origin} has no column '{name}'. Name the right one with {key}=HEADER. "
                + suggest(name, filter(None, self.headers))
            )
        return place

    def columns_headed(self, headers: Iterable[str]) -> set[int]:
        """Return the places of all columns that have one of these headers."""
        return {column for header in headers for column in matches(header, self.headers)}

    def without(self, lines: Sequence[int] | pd.Index, reason: str) -> "Table":
        """Return the table without these rows, which are counted under a reason."""
        if not len(lines):
            return self
        left_out = Counter(self.left_out) + Counter({reason: len(lines)})
        return replace(self, cells=self.cells.drop(lines), left_out=left_out)

    @cached_property
    def number_format(self) -> NumberFormat:
        mark: str | None = self.options.decimal
        if mark is None:
            mark = decimal_mark([cell for column in self.cells for cell in self.cells[column].unique().tolist()])
        return NumberFormat(mark, self.separator)

    @property
    def simulated_column(self) -> int | None:
        """The column that says of every row that it is simulated, if there is one."""
        for column, header in enumerate(self.headers):
            if header in SIMULATED_MARK and (self.cells[column] == SIMULATED_MARK[header]).all():
                return column
        return None

    def missing(self, column: int) -> Flags:
        return flagged(self.cells[column], is_missing)

    def numbers(self, column: int, lines: pd.Index) -> Floats:
        """Return the numbers in these lines of a column, with NaN where a cell is missing."""
        return self.number_format.numbers(self.cells[column].loc[lines], partial(self.fault, column))

    def readings(self, column: int, lines: pd.Index) -> pd.DataFrame:
        """Return measurements, each with its `value` and with the sign `censoring` of a cell such as <50."""
        return self.number_format.readings(self.cells[column].loc[lines], partial(self.fault, column))

    def labels(self, columns: list[int], lines: pd.Index) -> pd.DataFrame:
        """Return cells that name a group, a subject or a level, after refusing those that a spreadsheet spoilt."""
        cells = self.cells.loc[lines, columns]
        for column in columns:
            spoilt = lines[flagged(cells[column], spreadsheet_fault)]
            if len(spoilt) and not self.options.first_rules:
                raise self.fault(column, spoilt[0], str(spreadsheet_fault(cells.at[spoilt[0], column])))
        return cells

    def where(self, line: int) -> str:
        """Return the file and the line of a row, to begin a message with."""
        return f"{self.origin}, line {self.stacking.line[line] if self.stacking else line}"

    def fault(self, column: int, line: int, reason: str) -> InputError:
        """Return the error for a cell. The reason goes on from the cell's text, as in "is not a number"."""
        text = self.cells.at[line, column][:_SHOWN_CHARACTERS]
        headers = self.headers
        file_line = line
        if self.stacking:
            kept = self.stacking.kept
            column = kept[column] if column < len(kept) else self.stacking.column[line]
            headers = self.stacking.headers
            file_line = self.stacking.line[line]
        place = f"column '{headers[column]}'" if headers[column] else f"column {column + 1}"
        if self.suffix == ".xlsx":
            place += f" (cell {cell_name(file_line, column)})"
        return InputError(f"{self.where(line)}, {place}: '{text}' {reason}")


def _as_it_looks(cell: str) -> str:
    """Return one spelling for all texts that look alike, so that a no-break space makes no label of its own."""
    cell = cell.strip()
    if cell.isascii() and "  " not in cell:
        return cell
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", cell)).split())


def _with_trailing_blanks(headers: list[str], rows: list[list[str]], separator: str) -> list[str]:
    """Return the headers with the blank ones at their end, if an editor has stripped them of their tabs."""
    longer = [len(row) for row in rows if any(row[len(headers) :])]
    if separator == "\t" and 2 * len(longer) > len(rows):
        return headers + [""] * (max(longer) - len(headers))
    return headers


def _body(
    grid: Grid, top: int, origin: str, options: TableOptions, across: str | None
) -> tuple[list[str], pd.DataFrame, Counter[str]]:
    """Return the headers in the row `top`, the cells under them, and a count of the other rows that hold anything."""
    tidy = str.strip if options.first_rules else _as_it_looks
    left_out = Counter({"row above the header": sum(any(map(str.strip, row)) for row in grid.rows[:top])})
    stated = list(map(tidy, grid.rows[top]))
    rows = {}
    for line, row in enumerate(grid.rows[top + 1 :], top + 2):
        row[:] = map(tidy, row)
        if not any(row):
            continue
        if row == stated and not across:  # With `across`, it begins another block.
            left_out["repeat of the header"] += 1
        elif row[0].startswith("# ") and options.first_rules:
            left_out[COMMENT_ROW] += 1
        elif row[0].startswith("#") and any(row[len(stated) :]):
            left_out[COMMENT_ROW] += 1  # Its words hold more separators than a row of data can.
        else:
            rows[line] = row
    headers = _with_trailing_blanks(stated, list(rows.values()), grid.separator)
    for line, row in rows.items():
        if any(row[len(headers) :]):
            raise InputError(
                f"{origin}, line {line} has more cells than the header in line {top + 1}. With decimal commas, "
                "separate the columns by semicolons. Otherwise give each column a header, or name the header's "
                "line with table.header_row."
            )
        row[len(headers) :] = [""] * (len(headers) - len(row))
    return headers, pd.DataFrame(list(rows.values()), list(rows), dtype=str), left_out


def parse_table(
    content: bytes, origin: str, wanted: Sequence[str], options: TableOptions | None = None, across: str | None = None
) -> Table:
    """Return the table in a file's bytes. The `wanted` names tell its header from a title, and show its separator."""
    options = options or TableOptions()
    search = HeaderSearch(wanted, across, options.header_row)
    suffix = Path(origin).suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        suffix = ".xlsx"
        grid = grid_of_workbook(content, origin, search, options)
    elif options.sheet is not None:
        raise InputError(f"table.sheet is for workbooks, and '{origin}' is none. Drop it.")
    else:
        suffix = ".tsv" if suffix == ".tsv" else ".csv"
        grid = grid_of_text(content, origin, search, options)
    no_data = InputError(f"'{origin}' has no rows of data under a header. Check the file.")
    if len(grid.rows) <= (options.header_row or 1):
        raise no_data
    top = search.best(grid.rows).row
    check_size(origin, len(grid.rows), len(grid.rows[top]))
    headers, cells, left_out = _body(grid, top, origin, options, across)
    if cells.empty:
        raise no_data
    return Table(origin, headers, cells, content, suffix, grid.separator, options, Counter(grid.left_out) + left_out)
