"""From a file's bytes to rows of text: choosing the sheet of a workbook, or the separator of a text file."""

import csv
import io
from dataclasses import dataclass, field
from itertools import islice

from pinnbio.data.header import SEARCHED_ROWS, Header, HeaderSearch
from pinnbio.data.names import matches, quoted
from pinnbio.data.numbers import is_number
from pinnbio.data.settings import TableOptions
from pinnbio.data.workbook import Sheet, read_sheets
from pinnbio.errors import InputError, setting_to_type, suggest
from pinnbio.user_files import as_text

# Each cell is a Python string until it is read, so a table of this size takes a few GB.
MAX_ROWS = 2_000_000
MAX_CELLS = 30_000_000

_DELIMITERS = ",;\t|"
_SAMPLED_CHARACTERS = 1_000_000  # enough for the rows in which the header is looked for
_CLEARLY_NAMED = 2  # columns of the model. One alone, such as "Time", may be a word in a title.


@dataclass(frozen=True)
class Grid:
    """All the rows of a text file or of one sheet."""

    rows: list[list[str]]
    separator: str  # empty for a workbook
    left_out: dict[str, int] = field(default_factory=dict)


def check_size(origin: str, rows: int, columns: int = 1) -> None:
    if rows > MAX_ROWS + SEARCHED_ROWS or rows * columns > MAX_CELLS:
        raise InputError(f"'{origin}' is too large. The limits are {MAX_ROWS:,} rows and {MAX_CELLS:,} cells.")


def grid_of_text(content: bytes, origin: str, search: HeaderSearch, options: TableOptions) -> Grid:
    text = as_text(content, origin)
    check_size(origin, max(text.count("\n"), text.count("\r")))
    separator = options.separator or _separator(text[:_SAMPLED_CHARACTERS], origin, search)
    rows = _split(text, separator, origin)
    if '"' in text and not options.first_rules:
        _refuse_swallowed_rows(rows, separator, origin)
    return Grid(rows, separator)


def _refuse_swallowed_rows(rows: list[list[str]], separator: str, origin: str) -> None:
    """Refuse a quote that is never closed, or two ditto marks, which would make one cell of all rows between them."""
    for line, row in enumerate(rows, 1):
        for cell in row:
            if "\n" in cell and _holds_rows(cell, separator, len(row)):
                raise InputError(
                    f"{origin}, line {line} has a quotation mark that takes the following rows into its cell. "
                    "Close it, or remove it."
                )


def _holds_rows(cell: str, separator: str, width: int) -> bool:
    """Tell whether a cell of several lines has rows of data in it, and not only a long remark."""
    for line in cell.splitlines()[1:]:
        parts = [part.strip() for part in line.split(separator)]
        if len(parts) >= max(2, width - 1) and any(map(is_number, parts)):
            return True
    return False


def _split(text: str, separator: str, origin: str, most_rows: int | None = None) -> list[list[str]]:
    lines = io.StringIO(text, newline=None)
    if separator == " ":
        return list(islice(map(str.split, lines), most_rows))
    try:
        return list(islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), most_rows))
    except csv.Error as error:
        raise InputError(f"'{origin}' cannot be read as a table ({error}). Look for an unclosed quote.") from None


def _separator(text: str, origin: str, search: HeaderSearch) -> str:
    """Return the separator that gives the best header. Spaces come last, since they also stand within headers."""

    def header(separator: str) -> Header:
        return search.best(_split(text, separator, origin, search.rows_needed))

    headers = {separator: header(separator) for separator in _DELIMITERS}
    separator = max(headers, key=lambda separator: headers[separator].score)
    best = headers[separator]
    if best.named >= _CLEARLY_NAMED:
        return separator
    spaced = header(" ")
    names_more = spaced.named > best.named and spaced.width >= best.width
    splits_alone = best.width < 2 <= spaced.width
    return " " if names_more or splits_alone else separator


def grid_of_workbook(content: bytes, origin: str, search: HeaderSearch, options: TableOptions) -> Grid:
    sheets = read_sheets(content, origin, options.first_rules)
    if options.sheet is None:
        shown = [sheet for sheet in sheets if options.first_rules or not sheet.hidden]
        chosen = _likeliest_sheet(shown, origin, search)
    else:
        chosen = _named_sheet(sheets, origin, options.sheet)
    left_out = {}
    others = [sheet for sheet in sheets if sheet is not chosen and any(map(any, sheet.rows))]
    for kind, hidden in (("other sheet", False), ("hidden sheet", True)):
        names = [sheet.name for sheet in others if sheet.hidden == hidden]
        left_out[f"{kind}: {quoted(names)}"] = len(names)
    return Grid(chosen.rows, "", left_out)


def _named_sheet(sheets: list[Sheet], origin: str, wanted: str) -> Sheet:
    names = [sheet.name for sheet in sheets]
    found = matches(wanted, names)
    if found:
        return sheets[found[0]]
    shown = [sheet for sheet in sheets if not sheet.hidden]
    if wanted.isdecimal() and 1 <= int(wanted) <= len(shown):
        return shown[int(wanted) - 1]
    raise InputError(f"table.sheet: '{origin}' has no sheet '{wanted}'. {suggest(wanted, names)}")


def _likeliest_sheet(sheets: list[Sheet], origin: str, search: HeaderSearch) -> Sheet:
    if not sheets:
        raise InputError(f"'{origin}' has no visible sheet of cells. Name the one to fit with table.sheet=NAME.")
    headers = [search.best(sheet.rows) for sheet in sheets]
    best = max(headers, key=lambda header: header.score)
    rivals = []
    for sheet, header in zip(sheets, headers, strict=True):
        # With `across` few columns have the model's names, and a sheet of settings is told by being narrow.
        plausible = 2 * header.width > best.width if search.across else header.named >= _CLEARLY_NAMED
        if plausible and header.named == best.named:
            rivals.append(sheet.name)
    if len(rivals) > 1:
        raise InputError(
            f"'{origin}' has several sheets with these columns: {quoted(rivals)}. "
            f"Name the one to fit, as in {setting_to_type('table.sheet', rivals[0])}."
        )
    return sheets[headers.index(best)]
