"""Where each row of a table belongs: its time, its conditions, its group and its subject."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pinnbio.data.layout import Layout
from pinnbio.data.measurements import Measurements
from pinnbio.data.names import matching_labels, natural_order, whole_numbers_first
from pinnbio.data.numbers import is_missing
from pinnbio.data.subjects import Subjects
from pinnbio.data.table import Table
from pinnbio.data.times import read_times
from pinnbio.errors import InputError, suggest
from pinnbio.model.spec import ModelSpec
from pinnbio.shapes import Floats

_TRUTH_VALUES = {"true": 1.0, "false": 0.0}


def complete(table: Table, column: int, lines: pd.Index, values: Floats) -> Floats:
    """Return the values of a column, after refusing the first line in which one is missing."""
    missing = lines[np.isnan(values)]
    if len(missing):
        header = table.headers[column]
        raise InputError(f"{table.where(missing[0])} has a value but no '{header}'. Fill that cell in.")
    return values


class Keys:
    """The times, conditions and subjects of the `needed` lines, and of the `marks`: empty rows that mark a time."""

    def __init__(
        self, table: Table, spec: ModelSpec, layout: Layout, needed: pd.Index, marks: pd.Index, with_doses: bool
    ) -> None:
        self._with_doses = with_doses
        self._table = table
        self._spec = spec
        self.time_column = layout.time_column(table, spec)
        self.condition_columns = [layout.column(table, name) for name in spec.experiment_columns]
        self.each = [table.column(name, "each") for name in layout.each]
        self.replicates = [table.column(name, layout.subjects_key) for name in layout.replicates]
        self._subject_columns = list(dict.fromkeys([*self.each, *self.replicates]))
        self.labels: dict[str, dict[float, str]] = {}  # for each condition with levels, the label of each code
        self.lines = needed.union(marks)

        # A row without its subject could take another subject's doses, or its random effects.
        required = self._subject_columns if with_doses or layout.is_population else self.each
        for column in required:
            blank = needed[table.labels([column], needed)[column] == ""]
            if len(blank):
                raise InputError(f"{table.where(blank[0])} has no '{table.headers[column]}'. Fill that cell in.")
        headers = [table.headers[column] for column in self.replicates]
        self.subjects = Subjects.among(headers, table.labels(self.replicates, needed))
        self.times = read_times(table, self.time_column, self.lines, spec, self.each)
        self.conditions = np.empty((len(self.lines), len(spec.experiment_columns)))
        for place, (name, column) in enumerate(zip(spec.experiment_columns, self.condition_columns, strict=True)):
            if spec.is_numeric(name):
                self.conditions[:, place] = self._numbers(column)
            else:
                self.conditions[:, place], self.labels[name] = self.coded(name, column, self.lines)
        if with_doses and spec.experiment_columns:
            self.conditions = self._filled_within_subjects()

    @property
    def columns(self) -> set[int | None]:
        return {self.time_column, *self.condition_columns, *self.each, *self.replicates}

    def _numbers(self, column: int) -> Floats:
        """Return a condition's numbers. A column of only TRUE and FALSE, as R and Excel write it, gives 1 and 0."""
        cells = self._table.cells[column].loc[self.lines]
        truths = {cell: _TRUTH_VALUES.get(cell.lower()) for cell in cells.unique() if not is_missing(cell)}
        if truths and None not in truths.values():
            return np.asarray(cells.map(truths), dtype=float)
        return self._table.numbers(column, self.lines)

    def coded(self, name: str, column: int, lines: pd.Index) -> tuple[Floats, dict[float, str]]:
        """Return the number that stands for each line's level, and the label of each number."""
        cells = self._table.labels([column], lines)[column]
        blanks = ("", ".") if self._with_doses else ("",)  # NONMEM writes a dot for a blank
        spellings = [label for label in cells.unique() if label not in blanks]
        order = whole_numbers_first if self._table.options.first_rules else natural_order
        levels = self._spec.levels.get(name) or sorted(spellings, key=order)
        codes = {label: float(code) for code, label in enumerate(levels)}
        for label in spellings:
            if label in codes:
                continue
            found = matching_labels(label, levels)
            if len(found) != 1:
                raise InputError(f"{self._table.origin}: '{label}' is no level of {name}. {suggest(label, levels)}")
            codes[label] = float(found[0])
        return np.asarray(cells.map(codes), dtype=float), {float(code): label for code, label in enumerate(levels)}

    def subject_of(self, lines: pd.Index) -> pd.Series:
        """Return a number for each line's combination of group and subject."""
        if not self._subject_columns:
            return pd.Series(0, lines)
        return self._table.cells.loc[lines].groupby(self._subject_columns).ngroup()

    def _filled_within_subjects(self) -> Floats:
        """Return the conditions, with a blank cell filled in if its subject has only one value in that column."""
        by_subject = pd.DataFrame(self.conditions, self.lines).groupby(self.subject_of(self.lines))
        fill = np.isnan(self.conditions) & (by_subject.transform("nunique").to_numpy() == 1)
        return np.where(fill, by_subject.transform("first").to_numpy(), self.conditions)

    def rows(self, lines: pd.Index) -> pd.DataFrame:
        """Return the conditions of these lines, by their places, and the `time`, which they must all have."""
        rows = self.lines.get_indexer(lines)
        time = self.times.elapsed[rows]
        if self.time_column is not None:
            complete(self._table, self.time_column, lines, time)
        return pd.DataFrame(self.conditions[rows], lines).assign(time=time)

    def places(self, lines: pd.Index, observable: int) -> Measurements:
        """Return blank measurements at the times and conditions of these lines, which must have them all."""
        rows = self.rows(lines)
        time = rows.pop("time").to_numpy()
        if self._with_doses and rows.isna().any(axis=None):
            # A column about the doses may be blank in the other rows, which then take it from the row above.
            subject = self.subject_of(self.lines)
            known = pd.DataFrame(self.conditions, self.lines).groupby(subject).ffill().groupby(subject).bfill()
            rows = known.loc[lines]
        conditions = rows.to_numpy(dtype=float)
        for column, values in zip(self.condition_columns, conditions.T, strict=True):
            complete(self._table, column, lines, values)
        blank = Measurements.blank(time, conditions, np.full(len(lines), observable))
        subject = self.subjects.codes(self._table.cells.loc[lines, self.replicates])
        return replace(blank, line=np.asarray(lines), subject=subject)

    def previous_times(self, lines: pd.Index, among: pd.Index) -> Floats:
        """Return, for each line, the time before it in its experiment, group and subject, or else the initial time."""
        origin = self._spec.origin
        label_columns = self.each if self._table.options.first_rules else self._subject_columns
        conditions = pd.DataFrame(self.conditions, self.lines).add_prefix("condition ")
        labels = self._table.cells[label_columns].add_prefix("label ")
        series = conditions.join(labels).assign(whole=0)  # pandas cannot group by no column at all
        keys = series.assign(time=self.times.elapsed).loc[among.intersection(self.lines)].dropna()
        distinct = keys.drop_duplicates().sort_values("time")
        distinct["previous"] = distinct.groupby(list(series))["time"].shift(fill_value=origin).clip(lower=origin)
        return np.asarray(keys.loc[lines].merge(distinct, how="left")["previous"])
