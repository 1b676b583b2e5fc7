"""The sheets of an xlsx workbook, as rows of text."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import Any
from zipfile import BadZipFile, ZipFile

from pinnbio.data.numbers import could_be_thousands
from pinnbio.errors import InputError
from pinnbio.user_files import MAX_TABLE_MB

# A duration of a day or more, in a cell formatted as a time of day, comes back as a date in the first days of the
# spreadsheet's calendar. That begins in 1900 or 1904, and no experiment is dated in those months.
_LONGEST_DURATION = timedelta(days=366)


@dataclass(frozen=True)
class Sheet:
    name: str
    rows: list[list[str]]
    hidden: bool = False


def cell_name(line: int, column: int) -> str:
    """Return a cell's name in a spreadsheet, such as B7. Lines count from 1, and columns from 0."""
    from openpyxl.utils import get_column_letter

    return f"{get_column_letter(column + 1)}{line}"


@contextmanager
def _opened(content: bytes, origin: str, formulas: bool = False) -> Iterator[Any]:
    import openpyxl  # Most tables are text, and need not wait for this import.

    try:
        unpacked = sum(part.file_size for part in ZipFile(io.BytesIO(content)).infolist())
        if unpacked > MAX_TABLE_MB * 10**6:
            raise InputError(f"'{origin}' unpacks to over {MAX_TABLE_MB} MB, the limit. Save the sheet to fit as CSV.")
        with warnings.catch_warnings(action="ignore"):  # They are about styles and extensions, which are not read.
            yield openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=not formulas, keep_links=False)
    except InputError:
        raise
    except (BadZipFile, KeyError, ValueError, OSError, SyntaxError, TypeError, IndexError):
        raise InputError(f"'{origin}' is not a readable .xlsx workbook. Save it again as .xlsx or CSV.") from None


def _cells_of(worksheet: Any) -> Iterator[tuple[Any, ...]]:
    worksheet.reset_dimensions()  # Some programs state them wrongly.
    return worksheet.iter_rows()


def _duration(value: object, epoch: datetime) -> timedelta | None:
    """Return the time that a cell counts from midnight or from the start, or None if it holds something else."""
    from openpyxl.utils.datetime import to_excel

    if isinstance(value, timedelta):
        return value
    if isinstance(value, time) or (isinstance(value, datetime) and value - epoch < _LONGEST_DURATION):
        return timedelta(days=to_excel(value, epoch))
    return None


def _as_clock(duration: timedelta, number_format: str) -> str:
    """Spell a duration as the sheet shows it. A typed 1:30 is stored as hours even if minutes were meant."""
    minutes, seconds = divmod(round(duration.total_seconds(), 3), 60)
    hours, minutes = divmod(int(minutes), 60)
    if seconds == 0 and "s" not in number_format.lower():
        return f"{hours}:{minutes:02}"
    return f"{hours}:{minutes:02}:{seconds:06.3f}".removesuffix(".000")


def _spelled(cell: Any, epoch: datetime, first_rules: bool) -> str:
    value = cell.value
    if value is None or (first_rules and cell.data_type == "e"):
        return ""
    if isinstance(value, float):
        text = str(int(value)) if value.is_integer() else str(value)
        return f"{text}e0" if could_be_thousands(text) else text  # The exponent shows that the point is decimal.
    if isinstance(value, str | int) or first_rules:
        return str(value)
    duration = _duration(value, epoch)
    return str(value) if duration is None else _as_clock(duration, cell.number_format)


def read_sheets(content: bytes, origin: str, first_rules: bool) -> list[Sheet]:
    """Return every worksheet. A formula stands for its saved value, or for its own text if it has none."""
    sheets = []
    valueless: dict[str, list[tuple[int, int]]] = {}  # by sheet, the cells that the file lists without a value
    with _opened(content, origin) as book:
        for worksheet in book.worksheets:
            rows = []
            for line, cells in enumerate(_cells_of(worksheet)):
                rows.append([_spelled(cell, book.epoch, first_rules) for cell in cells])
                for column, cell in enumerate(cells):
                    if cell.value is None and cell.data_type == "n" and hasattr(cell, "coordinate"):
                        valueless.setdefault(worksheet.title, []).append((line, column))
            width = max(map(len, rows), default=0)
            padded = [row + [""] * (width - len(row)) for row in rows]
            sheets.append(Sheet(worksheet.title, padded, worksheet.sheet_state != "visible"))
    if valueless and not first_rules:
        with _opened(content, origin, formulas=True) as book:
            for sheet in sheets:
                if sheet.name in valueless:
                    _fill_in_formulas(sheet, book[sheet.name], valueless[sheet.name])
    return sheets


def _fill_in_formulas(sheet: Sheet, worksheet: Any, places: list[tuple[int, int]]) -> None:
    cells = list(_cells_of(worksheet))
    for line, column in places:
        cell = cells[line][column]
        if cell.data_type == "f":
            sheet.rows[line][column] = getattr(cell.value, "text", None) or str(cell.value)
