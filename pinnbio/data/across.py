"""Tables with a column for each well or for each time, stacked into one row for each value."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from pinnbio.data.header import time_in_header
from pinnbio.data.layout import Layout
from pinnbio.data.names import folded, matches, quoted
from pinnbio.data.numbers import flagged, is_missing, is_reading, spreadsheet_fault
from pinnbio.data.rows import STATISTICS
from pinnbio.data.subcolumns import Subcolumns, holds_numbers, is_empty, subcolumns_of
from pinnbio.data.table import Stacking, Table
from pinnbio.data.times import is_time
from pinnbio.errors import InputError
from pinnbio.model.spec import ModelSpec

_WELL = re.compile(r"[A-Z]{1,2}\d{1,2}", re.IGNORECASE)
# What plate readers list among the wells: "T° 600", "Temp. [°C]", "Temperature(°C)" and "Cycle Nr.".
_READER_LOG = re.compile(r"t[\s°º]|temp\b|temperature|cycle\b", re.IGNORECASE)
_LAST_HEADERS = 3  # that a row must repeat. No row of readings spells so many wells or times by chance.
_SUMMARY_HEADERS = STATISTICS.keys() - {"sd", "se", "n", "cv", "min", "max", "total"}  # those may name a sample


def with_named_labels(table: Table, layout: Layout) -> Table:
    """With `across=time`, give the first column the name from `each` or `replicates` that no column has."""
    unfound = [name for name in (*layout.each, *layout.replicates) if table.find(name) is None]
    if len(unfound) != 1:
        return table
    filled = next(column for column in table.cells if table.headers[column] or not is_empty(table, column))
    if time_in_header(table.headers[filled]):
        raise InputError(f"{table.origin} begins with a time, and has no labels for '{unfound[0]}'. Add a column.")
    headers = list(table.headers)
    headers[filled] = unfound[0]
    return replace(table, headers=headers)


def first_block(table: Table, time: int | None) -> Table:
    """Leave out what an instrument writes under its readings, after an empty row. Refuse a second block of them."""
    lines = table.cells.index
    after_gap = lines[1:][np.diff(lines) > 1]
    ends = [line for line in after_gap if not _is_row_of_readings(table, line, time)]
    repeats = [line for line in lines if _repeats_header(table, line)]
    if repeats and table.options.header_row is None:
        raise InputError(
            f"{table.where(repeats[0])} begins another block of readings, such as a second wavelength or plate. "
            f"Name the header's line of the one to fit, as in table.header_row={repeats[0]}."
        )
    end = min([*ends, *repeats], default=None)
    return table if end is None else table.without(lines[lines >= end], "row below the readings")


def _is_row_of_readings(table: Table, line: int, time: int | None) -> bool:
    row = table.cells.loc[line].tolist()
    if time is not None:
        return is_time(row[time]) and any(is_reading(cell) for column, cell in enumerate(row) if column != time)
    return any(
        is_reading(cell) for cell, header in zip(row[1:], table.headers[1:], strict=True) if time_in_header(header)
    )


def _repeats_header(table: Table, line: int) -> bool:
    """Return whether a row ends as the header does. Its first cells may name another wavelength."""
    named = [column for column, header in enumerate(table.headers) if header][-_LAST_HEADERS:]
    return all(table.cells.at[line, column] == table.headers[column] for column in named)


def stack_levels(table: Table, layout: Layout, spec: ModelSpec, claimed: Collection[int | None]) -> Table:
    """Return the table with the headers of its unclaimed columns of numbers as levels of `across`."""
    assert layout.across is not None
    if table.find(layout.header(layout.across)) is not None:
        raise InputError(
            f"across={layout.across} reads the headers as its levels, but {table.origin} has a column "
            f"'{layout.across}' already. Drop across=, or use across=time if the headers are times."
        )
    has_wells = any(map(_WELL.fullmatch, table.headers))
    first_columns: dict[str, int] = {}  # by level
    follows_summary = False
    for column, header in enumerate(table.headers):
        word = folded(header)
        # A header such as SD names a statistic only after one such as Mean.
        follows_summary = follows_summary or word in _SUMMARY_HEADERS
        is_summary = follows_summary and word in STATISTICS
        is_log = has_wells and _READER_LOG.match(header)
        if header and column not in claimed and not (is_summary or is_log) and holds_numbers(table, column):
            first_columns.setdefault(header, column)
    levels = {column: header for header, column in first_columns.items()}
    return _stacked(table, layout, spec, levels, layout.header(layout.across))


def stack_times(table: Table, layout: Layout, spec: ModelSpec, claimed: Collection[int], corner: str) -> Table:
    """Return the table with the headers that are times in a time column. `corner` may say their unit."""
    times = {}
    units = set()
    for column, header in enumerate(table.headers):
        found = time_in_header(header)
        if found and column not in claimed and table.headers.index(header) == column:
            times[column], unit = found
            units.add(unit.lower().removesuffix("s") or unit)  # "Days" and "day" are one unit, and "s" is another.
    units.discard("")
    if len(units) > 1:
        raise InputError(f"The times that head {table.origin} are in several units. Convert them to one.")
    if not times:
        raise InputError(
            f"across=time needs times as headers, and {table.origin} has these: {quoted(table.headers)}. "
            "Name the line of the times with table.header_row, or use across=well if the headers are wells."
        )
    _refuse_spoilt_times(table, times, claimed)
    header = layout.header("time")
    if units:
        header = f"{header} ({units.pop()})"
    elif matches(header, [corner]):
        header = corner
    table = _without_reader_log(table)
    headers = ["label" if matches(layout.header("time"), [other]) else other for other in table.headers]
    return _stacked(replace(table, headers=headers), layout, spec, times, header)


def _refuse_spoilt_times(table: Table, times: dict[int, str], claimed: Collection[int]) -> None:
    """Refuse a column of numbers that stands among the times, or is headed like a lost number, but has no time."""
    for column, header in enumerate(table.headers):
        if not header or column in claimed or time_in_header(header) or not holds_numbers(table, column):
            continue
        if min(times) < column < max(times) or is_missing(header) or spreadsheet_fault(header):
            raise InputError(
                f"{table.origin}: the header '{header}' of column {column + 1} is no time. "
                "Correct it, or remove the column."
            )


def _without_reader_log(table: Table) -> Table:
    labels = next(table.cells[column] for column in table.cells if not is_empty(table, column))
    if not flagged(labels, _WELL.fullmatch).any():
        return table
    logged = labels[flagged(labels, _READER_LOG.match)]
    return table.without(logged.index, f"row of the reader's log: {quoted(logged.tolist())}")


def _value_header(table: Table, layout: Layout, spec: ModelSpec) -> str:
    if table.find(layout.header("variable")) is not None:
        return layout.header("value")
    if len(spec.observables) > 1:
        raise InputError(
            f"With across={layout.across}, the cells are values of the model's only observable, and it has "
            f"{len(spec.observables)}. Keep one, or add a column 'variable' that says which each row holds."
        )
    return layout.header(next(iter(spec.observables)))


def _stacked(table: Table, layout: Layout, spec: ModelSpec, levels: dict[int, str], header: str) -> Table:
    """Return a row for each cell in the columns of `levels`, with its level under `header`. Other columns repeat."""
    if not levels:
        raise InputError(f"{table.origin} has no columns of numbers for across={layout.across}. Check its header.")
    groups = {column: subcolumns_of(table, column, table.cells.index) for column in levels}
    taken = {column for group in groups.values() for column in group.all}
    left_out = Counter(table.left_out)
    level_headers = {table.headers[first] for first in levels}
    kept = []
    for column, name in enumerate(table.headers):
        if column in taken:
            continue
        if name and (name in level_headers or is_empty(table, column)):
            left_out["empty or ignored column"] += 1
        else:
            kept.append(column)

    has_sd = any(group.sd is not None for group in groups.values())
    value_columns = [column for group in groups.values() for column in group.values]
    level_of = [levels[first] for first, group in groups.items() for _ in group.values]
    rows = len(table.cells)
    text = table.cells.to_numpy()
    parts = [np.tile(text[:, column], len(value_columns)) for column in kept]
    parts += [np.repeat(np.array(level_of, dtype=object), rows), text[:, value_columns].ravel(order="F")]
    headers = [*(table.headers[column] for column in kept), header, _value_header(table, layout, spec)]
    if has_sd:
        parts += _sd_and_count(text, list(groups.values()))
        headers += ["", ""]
    stacking = Stacking(
        table.headers, kept, np.tile(table.cells.index, len(value_columns)), np.repeat(value_columns, rows)
    )
    cells = pd.DataFrame(dict(enumerate(parts)), dtype=str)
    return replace(table, headers=headers, cells=cells, left_out=left_out, stacking=stacking)


def _sd_and_count(text: np.ndarray, groups: list[Subcolumns]) -> list[np.ndarray]:
    """Return the stacked SDs and counts, which stay sub-columns of the stacked means."""
    blank = np.full(len(text), "", dtype=object)
    sds = [blank if group.sd is None else text[:, group.sd] for group in groups]
    counts = [blank if group.count is None else text[:, group.count] for group in groups]
    return [np.concatenate(sds), np.concatenate(counts)]
