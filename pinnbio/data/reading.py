"""What a table holds for a model: its measurements and inputs, and an account of all that was left out."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from pinnbio.data.account import Account
from pinnbio.data.arranging import arranged
from pinnbio.data.doses import gives_doses, read_doses
from pinnbio.data.keys import Keys
from pinnbio.data.layout import Layout, Source
from pinnbio.data.measurements import Measurements
from pinnbio.data.names import quoted
from pinnbio.data.numbers import flagged, is_starred
from pinnbio.data.records import Records, RowKinds, has_value, read_kinds, record_columns
from pinnbio.data.schedules import Scheduled, scheduled
from pinnbio.data.series import (
    refuse_mixed_compartments,
    refuse_mixed_series,
    refuse_separate_days,
    refuse_shared_doses,
    refuse_simultaneous_doses,
    refuse_unnamed_subjects,
)
from pinnbio.data.subcolumns import is_empty, subcolumns_of
from pinnbio.data.table import Table
from pinnbio.data.values import as_shares, refuse_many_zeros, refuse_negative_counts, sd_of_means, stated_sd
from pinnbio.errors import InputError
from pinnbio.model import dates
from pinnbio.model.entries import COUNTS
from pinnbio.model.spec import ModelSpec

_STARTS_LIKE_A_NUMBER = re.compile(r"[-+.,]?\d")


class TableReading:
    """One table, read for one model.

    The results are `table`, `data`, `inputs`, `labels`, `account`, and `scheduled` if the table gives the doses.
    """

    def __init__(
        self, table: Table, spec: ModelSpec, layout: Layout, needs_doses: bool = False, planned: bool = False
    ) -> None:
        """A model `needs_doses` if it would stay at 0 without them.

        A `planned` table lists samples that have not been taken. Each of its rows gives one blank measurement.
        """
        self.table = arranged(table, spec, layout)
        self._spec = spec
        self._layout = layout
        self._left_out = Counter(self.table.left_out)
        self._used: set[int] = set()  # columns
        self._time_column = layout.time_column(self.table, spec)

        names = [] if planned else list(spec.observables)
        sources = dict(zip(names, layout.sources(self.table, names), strict=True))
        signals = {name: layout.input_source(self.table, name) for name in spec.inputs}
        self._kinds = self._selected_rows(list(sources.values()))
        self._with_doses = gives_doses(self._kinds, spec, needs_doses)
        self._count_rows([*sources.values(), *signals.values()], planned)
        observed = {name: self._observed(name, source) for name, source in sources.items()}
        input_values = [self._input(name, source) for name, source in signals.items()]

        sample_lines = [self._kinds.samples] if planned else [cells.index for cells in observed.values()]
        input_lines = [cells.index for cells in input_values]
        dose_lines = self._kinds.records.lines[self._kinds.changes_states & self._with_doses]
        needed = pd.Index(np.unique(np.concatenate([*sample_lines, *input_lines, dose_lines])))
        self._keys = Keys(self.table, spec, layout, needed, self._marks(needed), self._with_doses)
        self.labels = self._keys.labels
        measured = [self._measured(name, observed[name], sources[name]) for name in sources]
        self.data = Measurements.joined([self._keys.places(sample_lines[0], 0)] if planned else measured)
        inputs = [self._placed(place, cells) for place, cells in enumerate(input_values)]
        self.inputs = Measurements.joined(inputs) if inputs else None
        self.scheduled = self._scheduled(dose_lines) if self._with_doses else None

        self._count_columns(planned)
        self.account = self._account(list(sources.values()))

    def _account(self, sources: list[Source]) -> Account:
        stacking = self.table.stacking
        return Account(
            left_out={reason: count for reason, count in self._left_out.items() if count},
            origin=self._keys.times.origin,
            unmeasured=self._unmeasured(sources),
            subjects=self._keys.subjects,
            rows=len(np.unique(stacking.line)) if stacking else len(self.table.cells),
            minutes_first=self._keys.times.minutes_first,
        )

    def _selected_rows(self, sources: list[Source]) -> RowKinds:
        """Return what the selected rows are. Choosing times or variables leaves a subject's doses in place."""
        table = self.table
        columns = record_columns(table, self._spec, self._layout)
        self._used.update(columns[name] for name in ("evid", "mdv", "cens") if name in columns)
        about_samples = {self._time_column, *map(columns.get, ("cmt", "evid", "mdv"))}
        if self._layout.is_long(table):
            about_samples.add(self._layout.column(table, "variable"))
        selected = np.ones(len(table.cells), dtype=bool)
        selected_if_dose = selected.copy()
        for column, chosen in self._layout.selections(table).items():
            selected &= chosen
            if column not in about_samples:
                selected_if_dose &= chosen | table.missing(column)
        if "amt" in columns and (selected_if_dose != selected).any():
            candidates = Records(table, columns, table.cells.index[selected_if_dose])
            selected[selected_if_dose] |= read_kinds(candidates, sources).changes_states
        self._left_out["value not selected" if table.stacking else "row not selected"] = int((~selected).sum())
        return read_kinds(Records(table, columns, table.cells.index[selected]), sources)

    def _count_rows(self, sources: list[Source], planned: bool) -> None:
        """Count the selected rows that give no measurement, whatever their cells hold."""
        kinds = self._kinds
        records = kinds.records
        if self._with_doses:
            ignored = has_value(records, sources[: len(self._spec.observables)]) & kinds.changes_states
            self._left_out["value in the row of a dose"] = 0 if planned else int(ignored.sum())
            not_given = (records.numbers("amt") != 0) & ~kinds.is_dose
            self._left_out["amount in a row whose evid is no dose"] = int(not_given.sum())
        else:
            self._left_out["row of a dose or reset that is not applied"] = int(kinds.changes_states.sum())
        if planned:
            return
        unmeasured = ~kinds.measured & ~kinds.changes_states
        self._left_out["row that evid or mdv marks as no measurement"] = int(unmeasured.sum())
        if self._layout.is_long(self.table):
            variable = self._layout.column(self.table, "variable")
            value = self._layout.column(self.table, "value")
            self._used.add(variable)
            read = np.concatenate([source.lines for source in sources if source.column == value])
            others = self.table.cells[variable].loc[records.lines[kinds.measured].difference(read)]
            self._left_out[f"other variable: {quoted(others.unique().tolist())}"] = len(others)

    def _scheduled(self, lines: pd.Index) -> Scheduled:
        """Read the dose records in these lines, and join them with the measurements."""
        records = self._kinds.records
        self._used.update(records.columns.values())
        if len(self._spec.observables) == 1 and not self._layout.is_long(self.table):
            refuse_mixed_compartments(replace(records, lines=pd.Index(self.data.line)))
        rows = self._keys.rows(lines)
        time = rows.pop("time").to_numpy()
        doses = read_doses(self._kinds, self._spec, time, rows.to_numpy(dtype=float))
        subject = self._keys.subject_of(self._keys.lines)
        refuse_shared_doses(self.table, self._keys.lines, subject)
        unseen = ~subject.loc[lines].isin(subject.loc[self.data.line])
        self._left_out["dose record of a subject without measurements"] = int(unseen.sum())
        return scheduled(self.table, self._spec, self._keys, self.data, self.inputs, doses)

    def _unstarred(self, column: int, lines: pd.Index) -> pd.Index:
        starred = flagged(self.table.cells[column].loc[lines], is_starred)
        self._left_out["starred value"] += int(starred.sum())
        return lines[~starred]

    def _observed(self, name: str, source: Source) -> pd.DataFrame:
        """Return an observable's `value` and `censoring` by line, and its `sd` if sub-columns give one."""
        table = self.table
        lines = source.lines.intersection(self._kinds.records.lines[self._kinds.measured])
        columns = subcolumns_of(table, source.column, lines)
        self._used.update(columns.all)
        cells = pd.concat([table.readings(column, self._unstarred(column, lines)) for column in columns.values])
        self._left_out["missing value"] += int(cells["value"].isna().sum())
        cells = self._with_cens(cells.dropna())
        if cells.empty:
            raise InputError(f"{table.origin} has no values for '{name}'. Fill them in, or remove the observable.")

        observable = self._spec.observables[name]
        if observable.noise in COUNTS:
            refuse_negative_counts(table, name, cells)
        if observable.trials:
            cells = as_shares(table, name, observable, cells)
        if observable.logged:
            cells = self._positive(name, cells)
        if columns.sd is not None:
            cells["sd"] = sd_of_means(table, name, observable, columns, cells)
        return cells

    def _positive(self, name: str, cells: pd.DataFrame) -> pd.DataFrame:
        """Leave out the values that noise on a log scale cannot explain, or refuse if there are many."""
        table = self.table
        observable = self._spec.observables[name]
        is_zero = (cells["value"] <= 0).to_numpy()
        is_early = np.zeros(len(cells), dtype=bool)
        if self._time_column is not None:
            times = table.number_format.loosely(table.cells[self._time_column].loc[cells.index])
            is_early = times <= self._spec.origin
        refuse_many_zeros(table, name, observable, is_zero, is_early)
        self._left_out[f"{name} is 0 or less, under {observable.noise} noise"] = int(is_zero.sum())
        return cells[~is_zero]

    def _with_cens(self, cells: pd.DataFrame) -> pd.DataFrame:
        """Apply a `cens` column, where 1 means that the truth is below the value, and -1 that it is above."""
        records = replace(self._kinds.records, lines=cells.index)
        cens = records.codes("cens", [-1, 0, 1], "1 if the truth is below the value, -1 if above it, and otherwise 0")
        return cells.assign(censoring=np.where(cens != 0, -cens, cells["censoring"]))

    def _input(self, name: str, source: Source) -> pd.DataFrame:
        """Return an input's values by line. Rows of doses have them too."""
        table = self.table
        lines = source.lines.intersection(self._kinds.records.lines)
        columns = subcolumns_of(table, source.column, lines)
        self._used.update(columns.values)
        parts = []
        for column in columns.values:
            unstarred = self._unstarred(column, lines)
            parts.append(pd.DataFrame({"value": table.numbers(column, unstarred)}, unstarred))
        cells = pd.concat(parts).dropna()
        if cells.empty:
            raise InputError(f"{table.origin} has no values for the input '{name}'. Fill them in.")
        return cells

    def _marks(self, needed: pd.Index) -> pd.Index:
        """Return the rows without a value whose time matters: as a first date, or as the start of an increment."""
        if self._time_column is None:
            return needed[:0]
        times = self.table.cells[self._time_column].loc[self._kinds.records.lines.difference(needed)]
        marked = flagged(times, dates.is_date)
        if self._spec.uses("increments"):
            marked |= flagged(times, _STARTS_LIKE_A_NUMBER.match)
        return times.index[marked]

    def _placed(self, place: int, cells: pd.DataFrame) -> Measurements:
        values = {name: np.asarray(cells[name], dtype=float) for name in cells}
        return replace(self._keys.places(cells.index, place), **values)

    def _measured(self, name: str, cells: pd.DataFrame, source: Source) -> Measurements:
        observable = self._spec.observables[name]
        data = self._placed(list(self._spec.observables).index(name), cells)
        if "sd" not in cells:
            data = replace(data, sd=stated_sd(self.table, name, observable, cells.index))
        if observable.noise_column:
            self._used.add(self.table.column(observable.noise_column, "sd"))
        if observable.window:
            return replace(data, since=np.maximum(data.time - observable.window, self._spec.origin))
        if observable.increments:
            data = replace(data, since=self._keys.previous_times(cells.index, source.lines))
            self._check_periods(name, data)
        return data

    def _check_periods(self, name: str, data: Measurements) -> None:
        """Refuse increments that mostly follow a row without one, as weekly cases among daily temperatures do."""
        follows_empty_row = (data.since > self._spec.origin) & ~np.isin(data.since, data.time)
        if 2 * follows_empty_row.sum() > len(data) and not self.table.options.first_rules:
            raise InputError(
                f"{self.table.origin}: most values of '{name}' follow a row without one, so the period that each "
                "counts is in doubt. Say how long it lasts, as in 'window: 7'."
            )

    def _check_series(self, unused: list[int]) -> None:
        """Refuse measurements that would be taken for one series, and that the table shows to be several."""
        table = self.table
        keys = self._keys
        if not table.options.first_rules:
            refuse_unnamed_subjects(table, self.data, keys.replicates)
            if dates.is_clock(keys.times.origin):
                refuse_separate_days(table, self.data, keys.each, unused, keys.times.are_times_of_day)
        if self.scheduled:
            refuse_simultaneous_doses(table, self.data, self.scheduled.doses, keys.subject_of(keys.lines), unused)
        refuse_mixed_series(table, self.data, keys.each, unused)

    def _count_columns(self, planned: bool) -> None:
        table = self.table
        unused = sorted(set(table.cells) - self._used - self._keys.columns - {table.simulated_column})
        if not planned:
            self._check_series(unused)
        selecting = self._layout.selections(table)
        unused = [column for column in unused if column not in selecting]
        named = [table.headers[column] for column in unused if table.headers[column]]
        self._left_out[f"unused column: {quoted(named)}"] = len(named)
        nameless = [column for column in unused if not table.headers[column] and not is_empty(table, column)]
        self._left_out["column without a header"] = len(nameless)

    def _unmeasured(self, sources: list[Source]) -> tuple[tuple[str, ...], ...]:
        """Return the labels of the groups that have rows for an observable, but no value in them."""
        if not (self._keys.each and sources):
            return ()
        labels = self.table.cells[self._keys.each]
        about = self._kinds.records.lines.intersection(np.concatenate([source.lines for source in sources]))
        measured = set(map(tuple, labels.loc[self.data.line].drop_duplicates().to_numpy()))
        groups = map(tuple, labels.loc[about].drop_duplicates().to_numpy())
        return tuple(group for group in groups if all(group) and group not in measured)
