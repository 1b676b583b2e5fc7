"""Sub-columns, as Prism writes them: several columns under one name, or blank headers to the right of it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pinnbio.data.numbers import flagged, is_missing, is_reading
from pinnbio.data.table import Table
from pinnbio.errors import InputError
from pinnbio.shapes import Floats

# Replicates scatter around each other. A column that is this many times another in the typical row, and on the same
# side of it in nearly all rows, is more likely an SD, a time or a rescaled copy.
_OTHER_SIZE = 1.5
_NEARLY_ALL = 0.8
_STRAY = 1 / 3  # A column that fills less than this share of the rows is more likely a side calculation.


@dataclass(frozen=True)
class Subcolumns:
    """The columns of one variable."""

    values: list[int]
    sd: int | None = None
    count: int | None = None

    @property
    def all(self) -> list[int]:
        return [column for column in (*self.values, self.sd, self.count) if column is not None]


def holds_numbers(table: Table, column: int) -> bool:
    return any(map(is_reading, table.cells[column].unique().tolist()))


def _under_one_name(table: Table, first: int) -> list[int]:
    """Return the columns that repeat the header of `first`, and the blank-headed ones that follow any of them."""
    headers = table.headers
    name = headers[first]
    named = [first]
    for _ in range(headers[first + 1 :].count(name)):
        named.append(headers.index(name, named[-1] + 1))
    columns = set(named)
    for column in named:
        following = column + 1
        while following < len(headers) and not headers[following] and holds_numbers(table, following):
            columns.add(following)
            following += 1
    return sorted(columns)


def subcolumns_of(table: Table, first: int, lines: pd.Index) -> Subcolumns:
    """Return what the columns under the name of `first` hold, or stop if that is in doubt."""
    choice = table.options.subcolumns
    if choice == "ignore" or table.options.first_rules:
        return Subcolumns([first])
    columns = _under_one_name(table, first)
    name = table.headers[first]
    if len(columns) == 1 or choice == "replicates":
        return Subcolumns(columns)
    if choice == "mean_sd_n":
        if len(columns) != 3:
            raise InputError(
                f"{table.origin}: '{name}' has {len(columns)} sub-columns, and table.subcolumns=mean_sd_n needs "
                "three: the mean, the SD and the count. Add the missing one, or choose replicates or ignore."
            )
        return Subcolumns([first], sd=columns[1], count=columns[2])
    values = np.column_stack([table.number_format.loosely(table.cells[column].loc[lines]) for column in columns])
    doubt = _doubt_about(values)
    if doubt:
        raise InputError(
            f"{table.origin}: the {len(columns)} columns under '{name}' {doubt}. Say what they are, with "
            "table.subcolumns=replicates, table.subcolumns=mean_sd_n, or table.subcolumns=ignore for the first alone."
        )
    return Subcolumns(columns)


def _doubt_about(values: Floats) -> str | None:
    """Return why these columns [rows, columns] may not be replicates, or None if they look like them."""
    if values.shape[1] == 3 and _could_be_sd_and_count(values[:, 1], values[:, 2]):
        return "may be a mean, an SD and a count"
    filled = np.count_nonzero(~np.isnan(values), axis=0)
    if filled.min() < _STRAY * filled.max():
        return "are filled very unevenly for replicates"
    if any(_differ_in_size(values[:, 0], other) for other in values.T[1:]):
        return "differ in size more than replicates do"
    return None


def _could_be_sd_and_count(sd: Floats, count: Floats) -> bool:
    """Tell whether the SDs are never negative, and the counts are whole numbers that are mostly the same."""
    count = count[~np.isnan(count)]
    if not len(count) or (sd < 0).any() or (count < 1).any() or (count % 1 != 0).any():
        return False
    commonest = np.unique(count, return_counts=True)[1].max()
    return bool(commonest > 1 and 2 * commonest >= len(count))


def _differ_in_size(one: Floats, other: Floats) -> bool:
    both = np.abs(one * other) > 0
    if not both.any():
        return False
    log_ratio = np.log(np.abs(other[both] / one[both]))
    one_sided = max((log_ratio > 0).mean(), (log_ratio < 0).mean()) >= _NEARLY_ALL
    return bool(one_sided and abs(np.median(log_ratio)) > np.log(_OTHER_SIZE))


def standard_errors(table: Table, columns: Subcolumns, lines: pd.Index) -> Floats:
    """Return SD / sqrt(n) for the means in these lines."""
    assert columns.sd is not None and columns.count is not None
    sd = table.numbers(columns.sd, lines)
    count = table.numbers(columns.count, lines)
    remedy = "Correct it, or fit the means alone with table.subcolumns=ignore."
    if not (sd > 0).all():
        raise table.fault(columns.sd, lines[~(sd > 0)][0], f"is the SD of a mean, and must be above 0. {remedy}")
    is_count = (count >= 1) & (count % 1 == 0)
    if not is_count.all():
        raise table.fault(columns.count, lines[~is_count][0], f"is a count, and must be a whole number. {remedy}")
    return sd / np.sqrt(count)


def is_empty(table: Table, column: int) -> bool:
    return bool(flagged(table.cells[column], is_missing).all())
