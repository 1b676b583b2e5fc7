"""Rows that hold no data: comments, and the means and totals that people add to a sheet."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pinnbio.data.names import folded, matches, quoted
from pinnbio.data.numbers import flagged, is_missing, is_reading
from pinnbio.data.table import COMMENT_ROW, Table
from pinnbio.data.times import is_time
from pinnbio.errors import InputError
from pinnbio.shapes import Floats


def _sd(values: Floats) -> float:
    return float(np.std(values, ddof=1))


def _sem(values: Floats) -> float:
    return _sd(values) / len(values) ** 0.5


def _cv_in_percent(values: Floats) -> float:
    return 100 * _sd(values) / (float(np.mean(values)) or np.nan)


Statistic = Callable[[Floats], float]
STATISTICS: dict[str, Statistic] = {
    **dict.fromkeys(["mean", "average", "avg"], np.mean),
    **dict.fromkeys(["total", "totals", "grand total", "subtotal", "sum"], np.sum),
    **dict.fromkeys(["sd", "s.d", "std", "stdev", "std dev", "st dev", "stddev", "standard deviation"], _sd),
    **dict.fromkeys(["se", "s.e", "sem", "s.e.m", "std error", "standard error"], _sem),
    **dict.fromkeys(["cv", "%cv", "cv%"], _cv_in_percent),
    "median": np.median,
    "min": np.min,
    "max": np.max,
    "n": len,
}
# No subject is called one of these. The other words may be names: SD is a strain of rat, and "total" a fraction.
_NEVER_NAMES = {"mean", "average", "avg", "stdev", "std dev", "st dev", "stddev", "standard deviation", "grand total"}
_CLOSING_WORDS = ["total", "totals", "grand total", "sum", "mean", "average", "avg", "median", "sd", "stdev", "sem"]
_ROUNDING = 0.01  # the relative error of a statistic that was written with two or three digits


@dataclass(frozen=True)
class Roles:
    """What some of a table's columns are for."""

    time: int | None
    variable: int | None  # of a long table, whose labels are the model's to choose from
    subjects: Collection[int]  # the columns of `each` and `replicates`
    conditions: Collection[int]
    values: Collection[int]
    chosen: Collection[str]  # labels that the user has asked for by name


def without_comments(table: Table, roles: Roles) -> Table:
    """Leave out the rows that begin with '#', unless that is how the table numbers its subjects."""
    if table.options.first_rules or table.options.comments is False:
        return table
    first = table.cells[0]
    if table.headers[0] == "C" and 0 not in (*roles.values, *roles.subjects, *roles.conditions):
        table = table.without(first.index[first == "C"], COMMENT_ROW)  # NONMEM's users mark rows so, for IGNORE=C.
        first = table.cells[0]
    is_marked = flagged(first, _is_marked)
    marked = first.index[is_marked]
    if table.options.comments or marked.empty:
        return table.without(marked, COMMENT_ROW)
    unmarked_labels = set(first[~is_marked].unique())
    labelled = [line for line in marked if _could_be_data(table, line, roles, unmarked_labels)]
    if first.loc[labelled].nunique() > len(unmarked_labels):  # Most labels begin with '#', so they number subjects.
        return table.without(marked.difference(labelled), COMMENT_ROW)
    if labelled and 0 in (*roles.subjects, *roles.conditions):
        raise table.fault(
            0,
            labelled[0],
            "could be a label, or mark a row that is commented out. "
            "Give table.comments=false to fit such rows, or table.comments=true to leave them out.",
        )
    return table.without(marked, COMMENT_ROW)


def _is_marked(cell: str) -> bool:
    """Tell whether a cell begins with '#', and is not a spreadsheet's #N/A or one of its errors."""
    return cell.startswith("#") and not is_missing(cell) and not cell.endswith(("!", "?"))


def _could_be_data(table: Table, line: int, roles: Roles, unmarked_labels: set[str]) -> bool:
    """Return whether a row that begins with '#' has a time and a number, and a label that no other row has unmarked."""
    row = table.cells.loc[line].tolist()
    if roles.time == 0 or 0 in roles.values or row[0].lstrip("# ") in unmarked_labels:
        return False
    if roles.time is not None:
        return is_time(row[roles.time])
    return any(map(is_reading, row[1:]))


def without_summaries(table: Table, roles: Roles) -> Table:
    """Leave out the rows that sum up others, such as the mean of the mice at each time."""
    if table.options.first_rules:
        found = {} if roles.variable is not None else _closing_rows(table)
    else:
        found = {}
        for column in _labelling_columns(table, roles):
            for label, lines in _summaries_in(table, column, roles).items():
                found |= dict.fromkeys(lines, label)
    labels = list(dict.fromkeys(label for _, label in sorted(found.items())))
    return table.without(list(found), f"summary row: {quoted(labels)}")


def _closing_rows(table: Table) -> dict[int, str]:
    """Return the last rows that begin with a word such as "Total", which no other row has there."""
    found = {}
    for line, *row in table.cells.tail(len(_CLOSING_WORDS))[::-1].itertuples():
        column, label = next((column, cell) for column, cell in enumerate(row) if cell)
        if folded(label) not in _CLOSING_WORDS or (table.cells[column] == label).sum() > 1:
            break
        found[line] = label
    return found


def _labelling_columns(table: Table, roles: Roles) -> list[int]:
    """Return the columns in which a word could name the row: those that are read as labels, and the leading ones."""
    first_value = min(roles.values, default=0) or 1
    columns = {*range(first_value), *roles.subjects, *roles.conditions, roles.time} - {roles.variable}
    return sorted(column for column in columns if column is not None)


def _summaries_in(table: Table, column: int, roles: Roles) -> dict[str, pd.Index]:
    """Return the labels in one column that stand for a statistic, each with its lines."""
    cells = table.cells[column]
    labels = cells.unique().tolist()
    if table.options.summary_rows is not None:
        stated = [labels[place] for word in table.options.summary_rows for place in matches(word, labels)]
        return {label: cells.index[cells == label] for label in stated}
    words = [label for label in labels if label[:1].isalpha() or label.startswith("%")]
    words = [label for label in words if folded(label) in STATISTICS and label not in roles.chosen]
    if not words or len(words) == len(labels):
        return {}
    ordinary = cells.index[~cells.isin(words)]
    closing = _closing_rows(table)
    found: dict[str, pd.Index] = {}
    for label in words:
        lines = cells.index[cells == label]
        word = folded(label)
        untimed = roles.time is not None and not flagged(table.cells[roles.time].loc[lines], is_time).any()
        closing_total = lines[0] in closing and STATISTICS[word] is np.sum and column not in roles.conditions
        follows_a_summary = bool(found)
        if untimed or closing_total or follows_a_summary or _is_computed(table, lines, ordinary, word, roles):
            found[label] = lines
        elif word in _NEVER_NAMES and column in roles.conditions and not is_reading(cells.at[ordinary[0]]):
            raise table.fault(
                column,
                lines[0],
                "could be a level, or mark rows that sum up the others. "
                f"Give table.summary_rows=[] to fit them, or table.summary_rows=[{label}] to leave them out.",
            )
        elif word in _NEVER_NAMES:
            found[label] = lines
    return found


def _is_computed(table: Table, lines: pd.Index, ordinary: pd.Index, word: str, roles: Roles) -> bool:
    """Return whether most values in these rows are that statistic of the other rows: at their time, or of all."""
    keys = [column for column in (roles.time, roles.variable) if column is not None]
    point = table.cells.groupby(keys).ngroup() if keys else pd.Series(0, table.cells.index)
    agreements = []
    for column in roles.values:
        values = pd.Series(table.number_format.loosely(table.cells[column]), table.cells.index).dropna()
        others = values[values.index.isin(ordinary)]
        rows_at = others.groupby(point).indices
        for line, value in values[values.index.isin(lines)].items():
            at_its_time = others.to_numpy()[rows_at.get(point[line], [])]
            samples = [sample for sample in (at_its_time, others.to_numpy()) if len(sample) > 1]
            expected = np.array([STATISTICS[word](sample) for sample in samples])
            agreements.append(np.isclose(value, expected, rtol=_ROUNDING, atol=0).any())
    return 2 * sum(agreements) > len(agreements)


def check_rows_remain(table: Table) -> None:
    if table.cells.empty:
        raise InputError(f"'{table.origin}' has only comments and summaries under its header. Check the file.")
