"""Refusing to pool what a column shows to be separate series, such as subjects or days."""

import pandas as pd

from pinnbio.data.doses import Doses
from pinnbio.data.measurements import Measurements
from pinnbio.data.names import folded, quoted
from pinnbio.data.numbers import flagged, is_missing
from pinnbio.data.records import Records
from pinnbio.data.table import Table
from pinnbio.errors import InputError, setting_to_type
from pinnbio.model.dates import is_date

# A subject's label differs between the rows of one time, follows the subject through time, and is seldom blank.
# Another measurement does not recur, and a remark is mostly blank. These are the shares of rows that must agree.
_SPLITS = 0.5
_RECURS = 0.75
_FILLED = 0.9

_SUBJECT_HEADERS = {"id", "subject", "subj", "subjid", "usubjid", "subject id", "patient", "animal", "mouse", "rat"}


def _series_of(table: Table, data: Measurements, each: list[int]) -> pd.DataFrame:
    """Return, for each measurement, the columns that tell its series from the others."""
    rows = pd.DataFrame({"experiment": data.experiment, "observable": data.observable, "subject": data.subject})
    for column in each:
        rows[f"each {column}"] = table.cells[column].loc[data.line].to_numpy()
    return rows


def refuse_separate_days(
    table: Table, data: Measurements, each: list[int], unused: list[int], are_times_of_day: bool
) -> None:
    """Refuse clock times whose days stand in a column of their own, since all would count as on the same day.

    Clock times that may be durations are refused only if they go back where the day changes.
    """
    series = _series_of(table, data, each)
    rows = series.assign(time=data.time, line=data.line).sort_values("line")
    goes_back = rows.groupby(list(series))["time"].diff() < 0
    for column in unused:
        header = table.headers[column]
        cells = table.cells[column].loc[rows["line"]]
        is_day = flagged(cells, is_date) | (folded(header) == "day")
        rows["label"] = pd.factorize(cells)[0]
        changes = rows.groupby(list(series))["label"].diff().fillna(0) != 0
        if (is_day & changes & (goes_back | are_times_of_day)).any():
            raise InputError(
                f"{table.origin} has clock times, and their days in the column '{header}'. Join the two in one "
                "column, as in 2024-03-01 08:00. If each day is a run of its own, give "
                f"{setting_to_type('each', header)} or {setting_to_type('replicates', header)}."
            )


def refuse_unnamed_subjects(table: Table, data: Measurements, replicates: list[int]) -> None:
    """Refuse subjects that are named only in their first rows, as merged cells are. The rest would be one subject."""
    for column in replicates:
        blank = data.line[(table.cells[column].loc[data.line] == "").to_numpy()]
        if 2 * len(blank) >= len(data):
            raise InputError(
                f"{table.where(blank.min())} has no '{table.headers[column]}', and nor have half of the rows or more. "
                "Name the subject in every row. A merged cell counts only for its first."
            )


def refuse_mixed_series(table: Table, data: Measurements, each: list[int], unused: list[int]) -> None:
    """Refuse to take repeated times for replicates if an unused column shows that they belong to separate series.

    Times repeat only within a subject, so a column that is constant within each never splits a series.
    """
    if not unused:
        return
    rows = _series_of(table, data, each)
    series = list(rows)
    rows["time"] = data.time
    rows["line"] = data.line
    rows = rows.drop_duplicates()  # Sub-columns share their row, and so every label.
    if not rows.duplicated([*series, "time"]).any():
        return
    # Of all rows that would be pooled, most must be split. One sample that was taken twice makes no series.
    repeated = rows.duplicated([name for name in (*series, "time") if name != "subject"], keep=False)
    for column in unused:
        rows["label"] = table.cells[column].loc[rows["line"]].to_numpy()
        splits = rows[repeated].groupby([*series, "time"])["label"].transform("nunique") > 1
        recurs = rows.groupby([*series, "label"])["time"].transform("nunique") > 1
        filled = rows["label"] != ""
        if splits.mean() >= _SPLITS and recurs.mean() >= _RECURS and filled.mean() >= _FILLED:
            raise _mixed(table, table.headers[column])


def refuse_shared_doses(table: Table, lines: pd.Index, subject: pd.Series) -> None:
    """Refuse to give one schedule the dose records of several subjects, which a column such as `id` tells apart."""
    for column, header in enumerate(table.headers):
        if folded(header).lstrip("#") not in _SUBJECT_HEADERS:
            continue
        labels = table.cells[column].loc[lines]
        # A column that only numbers the rows may be headed ID too.
        if labels.groupby(subject).nunique().max() > 1 and labels.duplicated().any():
            raise _sharing_doses(table, header)


def refuse_simultaneous_doses(
    table: Table, data: Measurements, doses: Doses, subject: pd.Series, unused: list[int]
) -> None:
    """Refuse to add up two doses at one time, if an unused column gives each of them measurements of its own.

    That is how the subjects look in a table that is sorted by time, whatever their column is called.
    """
    rows = pd.DataFrame({"subject": subject.loc[doses.line].to_numpy(), "time": doses.time})
    rows["resets"] = pd.Series(doses.reset).groupby(rows["subject"]).cumsum()
    for column in unused:
        cells = table.cells[column]
        labels = cells.loc[doses.line]
        is_measured = labels.isin(cells.loc[data.line]) & (labels != "")
        own = rows.assign(label=labels.to_numpy())[is_measured.to_numpy()]
        if (own.groupby(list(rows))["label"].nunique() > 1).any():
            raise _sharing_doses(table, table.headers[column])


def _sharing_doses(table: Table, header: str) -> InputError:
    return InputError(
        f"{table.origin} has the dose records of several subjects in '{header}', and each needs its own "
        f"doses. Fit them as a population with {setting_to_type('subjects', header)}, "
        f"pool them with {setting_to_type('replicates', header)}, "
        f"or fit each alone with {setting_to_type('each', header)}."
    )


def refuse_mixed_compartments(measured: Records) -> None:
    """Refuse to take measurements of several compartments as values of a model's only observable."""
    if "cmt" not in measured.columns:
        return
    table = measured.table
    column = measured.columns["cmt"]
    labels = table.cells[column].loc[measured.lines].unique()
    compartments = sorted(label for label in labels if not is_missing(label) and label != "0")
    if len(compartments) > 1:
        header = table.headers[column]
        raise InputError(
            f"{table.origin} has measurements in the compartments {quoted(compartments)}, and the model has one "
            f"observable. Keep one, as in select.{header}={compartments[0]}, or give the model an observable for "
            f"each, with columns.variable={header}."
        )


def _mixed(table: Table, header: str) -> InputError:
    if not header:
        return InputError(
            f"{table.origin}: a column without a header splits the repeated times into separate series. "
            "Give it a header, and name that with each= or replicates=."
        )
    return InputError(
        f"{table.origin}: the column '{header}' splits the repeated times into separate series. "
        f"To fit each on its own, add it to each=[...], as in {setting_to_type('each', header)}. "
        f"If they are repeats of one experiment, pool them with {setting_to_type('replicates', header)}. "
        f"If they are subjects that differ, fit them as a population with {setting_to_type('subjects', header)}. "
        "If formulas use it, list it under 'conditions'."
    )
