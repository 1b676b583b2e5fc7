"""What a table holds for a model: its measurements and inputs, and an account of all that was left out."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from pinnbio.data.layout import Layout, Source
from pinnbio.data.measurements import Measurements
from pinnbio.data.subjects import Subjects
from pinnbio.data.table import Table, matches
from pinnbio.errors import InputError, suggest
from pinnbio.model import dates
from pinnbio.model.model import Labels
from pinnbio.model.spec import COUNTS, ModelSpec, ObservableSpec
from pinnbio.shapes import Floats

STEADY = ["inf", "infinity", "\N{INFINITY}", "steady"]  # in the time column


@dataclass(frozen=True)
class Account:
    left_out: Mapping[str, int] = field(default_factory=dict)  # how many cells, rows or columns, by reason
    origin: str = ""  # the date that is time 0
    unmeasured: tuple[tuple[str, ...], ...] = ()  # the labels of groups that have rows but no measurement
    subjects: Subjects = field(default_factory=Subjects)


def stated_sd(table: Table, name: str, observable: ObservableSpec, lines: pd.Index) -> Floats:
    """An observable's SDs in these lines, NaN if they are not stated."""
    if not isinstance(observable.sd, str) or observable.sd == "pooled":
        return np.full(len(lines), observable.sd if isinstance(observable.sd, float) else np.nan)
    column = table.column(observable.sd, f"model.observables.{name}.sd")
    sd = _complete(table, column, pd.Series(table.numbers(column, lines), lines))
    for line in lines[sd <= 0]:
        raise InputError(f"{table.origin}, line {line}: '{observable.sd}' must be above 0. Correct it.")
    return sd


def _complete(table: Table, column: int, values: pd.Series) -> Floats:
    for line in values.index[values.isna()]:
        raise InputError(
            f"{table.origin}, line {line} has a value but no '{table.headers[column]}'. Fill that cell in."
        )
    return np.asarray(values, dtype=float)


def _some(names: list[str]) -> str:
    return ", ".join(map(repr, names[:6])) + ", ..." * (len(names) > 6)


def _natural(label: str) -> tuple[float, str]:
    return int(label) if label.isdecimal() else np.inf, label


class Reading:
    def __init__(self, table: Table, spec: ModelSpec, layout: Layout, pooling: bool = False) -> None:
        """With `pooling`, repeated times are replicates whatever the other columns say."""
        self._pooling = pooling
        self._table, self._spec, self._layout = table, spec, layout
        self._columns = [layout.column(table, name) for name in ("time", *spec.settings)]
        self._each = [table.column(name, "each") for name in layout.each]
        self._replicates = [table.column(name, "replicates") for name in layout.replicates]
        self._left_out: Counter[str] = Counter()
        self._origin = ""
        self.labels: Labels = {}

        sources = layout.sources(table, list(spec.observables))
        signals = [layout.input_source(table, name) for name in spec.inputs]
        self._selected = layout.selected(table)
        self._count_rows(sources + signals)
        if footer := {} if layout.is_long(table) else table.footer():
            self._left_out[f"summary row: {_some(list(footer.values()))}"] = len(footer)
            self._selected = self._selected.difference(list(footer))
        seen = [self._observed(name, source) for name, source in zip(spec.observables, sources, strict=True)]
        fed = [self._input(name, source) for name, source in zip(spec.inputs, signals, strict=True)]
        self._keys = self._read_keys(pd.Index(np.unique(np.concatenate([part.index for part in seen + fed]))))
        headers = [table.headers[column] for column in self._replicates]
        self._subjects = Subjects.among(headers, table.cells.loc[self._keys.index, self._replicates])
        self.data = Measurements.joined(
            [
                self._with_noise(name, self._placed(place, values), lines)
                for place, (name, values, (_, lines)) in enumerate(zip(spec.observables, seen, sources, strict=True))
            ]
        )
        parts = [self._placed(place, values) for place, values in enumerate(fed)]
        self.inputs = Measurements.joined(parts) if parts else None
        self._count_columns(sources + signals)
        self.account = Account(dict(+self._left_out), self._origin, self._unmeasured(sources), self._subjects)

    def _count_rows(self, sources: list[Source]) -> None:
        table, layout = self._table, self._layout
        if layout.is_long(table):
            used = [lines for column, lines in sources if column == layout.column(table, "value")]
            others = table.cells[layout.column(table, "variable")].drop(np.concatenate(used))
            self._left_out[f"other variable: {_some(list(others.unique()))}"] = len(others)
        self._left_out["row not selected"] = len(table.cells) - len(self._selected)

    def _observed(self, name: str, source: Source) -> pd.DataFrame:
        table, observable, (column, lines) = self._table, self._spec.observables[name], source
        cells = table.readings(column, lines.intersection(self._selected))
        self._left_out["missing value"] += int(cells["value"].isna().sum())
        cells = cells.dropna()
        if observable.logged:
            self._left_out[f"{name} is 0 or less, under {observable.noise} noise"] = int((cells["value"] <= 0).sum())
            cells = cells[cells["value"] > 0]
        if observable.noise in COUNTS:
            for line in cells.index[(cells["value"] < 0) | ((cells["value"] == 0) & (cells["censoring"] < 0))]:
                raise InputError(
                    f"{table.origin}, line {line}: '{name}' is a count, and cannot be below 0. Correct it."
                )
        if cells.empty:
            raise InputError(f"{table.origin} has no values for '{name}'. Fill them in, or remove the observable.")
        return cells

    def _input(self, name: str, source: Source) -> pd.DataFrame:
        column, lines = source[0], source[1].intersection(self._selected)
        cells = pd.DataFrame({"value": self._table.numbers(column, lines), "censoring": 0.0}, lines).dropna()
        if cells.empty:
            raise InputError(f"{self._table.origin} has no values for the input '{name}'. Fill them in.")
        return cells

    def _read_keys(self, needed: pd.Index) -> pd.DataFrame:
        """The time and the conditions of the lines that have a value, and of empty ones that mark a time."""
        table, spec = self._table, self._spec
        for column in self._each:
            for blank in needed[table.cells[column].loc[needed] == ""]:
                raise InputError(f"{table.origin}, line {blank} has no '{table.headers[column]}'. Fill that cell in.")
        rest = table.cells[self._columns[0]].loc[self._selected.difference(needed)]
        marks = rest.index[
            rest.map(dates.is_date).astype(bool) | (spec.uses("increments") & rest.str.match(r"[-+.,]?\d"))
        ]
        lines = needed.union(marks)
        keys = {"time": self._times(lines)}
        for name, column in zip(spec.settings, self._columns[1:], strict=True):
            plain = name in spec.conditions and name not in spec.levels
            keys[f"c{len(keys)}"] = table.numbers(column, lines) if plain else self._codes(name, column, lines)
        return pd.DataFrame(keys, lines)

    def _codes(self, name: str, column: int, lines: pd.Index) -> Floats:
        cells = self._table.cells[column].loc[lines]
        spellings = [label for label in cells.unique() if label]
        known = self._spec.levels.get(name) or sorted(spellings, key=_natural)
        codes = {label: float(code) for code, label in enumerate(known)}
        for label in set(spellings) - set(codes):
            if len(found := matches(label, known)) != 1:
                raise InputError(f"{self._table.origin}: '{label}' is no level of {name}. {suggest(label, known)}")
            codes[label] = float(found[0])
        self.labels = {**self.labels, name: {float(code): label for code, label in enumerate(known)}}
        return np.asarray(cells.map(codes), dtype=float)

    def _times(self, lines: pd.Index) -> Floats:
        table, spec, column = self._table, self._spec, self._columns[0]
        text = table.cells[column].loc[lines]
        steady = text.str.lower().isin(STEADY)
        timed = lines[~steady & ~table.missing(column).loc[lines]]
        distinct = list(text.loc[timed].unique())
        clock = bool(distinct) and all(map(dates.is_clock, distinct))
        if not (clock or (distinct and dates.is_date(distinct[0]) and not table.is_number(distinct[0]))):
            if isinstance(spec.initial_time, str):
                raise InputError(f"initial_time is '{spec.initial_time}', but the times are numbers. Make it a number.")
            dates.check_header_unit(table.headers[column], spec)
            times = pd.Series(table.numbers(column, timed), timed)
        else:
            times = self._elapsed(text.loc[timed], distinct, clock)
        return np.where(steady, np.inf, times.reindex(lines))

    def _elapsed(self, text: pd.Series, distinct: list[str], clock: bool) -> pd.Series:
        """Without `initial_time`, each group counts from its own first date."""
        table, given = self._table, self._spec.initial_time

        def fault(cell: str, reason: str) -> InputError:
            return table.fault(text.index[text == cell][0], self._columns[0], cell, reason)

        seconds = text.map(dates.clock_seconds if clock else dates.read_dates(distinct, fault))
        if isinstance(given, str) and dates.is_clock(given) == clock:
            origin = dates.moment(given, "initial_time")
        elif given is None and not clock:
            groups = [table.cells[column].loc[text.index] for column in self._each]
            origin = seconds.groupby(groups).transform("min") if groups else seconds.min()
        elif clock and not isinstance(given, str) and (given is not None or seconds.min() == 0):
            origin = 0.0
        else:
            kind, example = ("clock times", "'08:00', or 0 if they are durations") if clock else ("dates", "2024-03-01")
            raise InputError(
                f"The times in {table.origin} are {kind}. Say when they start, as in initial_time: {example}."
            )
        self._origin = dates.spell(float(np.min(origin)), clock) if np.ptp(origin) == 0 else "each group's first date"
        return (seconds - origin) / dates.unit_seconds(self._spec, clock)

    def _placed(self, place: int, cells: pd.DataFrame) -> Measurements:
        keys = self._keys.loc[cells.index]
        where = np.column_stack(
            [_complete(self._table, *pair) for pair in zip(self._columns, map(keys.get, keys), strict=True)]
        )
        blank = Measurements.blank(where[:, 0], where[:, 1:], np.full(len(cells), place))
        blank = replace(blank, subject=self._subjects.codes(self._table.cells.loc[cells.index, self._replicates]))
        return replace(blank, line=np.asarray(cells.index), **{name: np.asarray(cells[name], float) for name in cells})

    def _with_noise(self, name: str, data: Measurements, rows: pd.Index) -> Measurements:
        """`rows` are all the lines that are about the observable, the empty ones too."""
        observable, origin, lines = self._spec.observables[name], self._spec.origin, pd.Index(data.line)
        data = replace(data, sd=stated_sd(self._table, name, observable, lines))
        if not observable.increments:
            return data
        if observable.window:
            return replace(data, since=np.maximum(data.time - observable.window, origin))
        keys = self._keys.loc[rows.intersection(self._keys.index)].dropna()
        keys = keys.join(self._table.cells[self._each].add_prefix("each")).assign(all=0)
        distinct = keys.drop_duplicates().sort_values("time")
        distinct["since"] = distinct.groupby(list(keys.columns[1:]))["time"].shift(fill_value=origin).clip(lower=origin)
        return replace(data, since=np.asarray(keys.loc[lines].merge(distinct, how="left")["since"]))

    def _count_columns(self, sources: list[Source]) -> None:
        table, layout = self._table, self._layout
        used: set[int | None] = {*self._columns, *self._each, *(column for column, _ in sources)}
        used |= {table.find(one.sd) for one in self._spec.observables.values() if isinstance(one.sd, str)}
        used.update(self._replicates)
        if layout.is_long(table):
            used.add(layout.column(table, "variable"))
        self._refuse_mixed_series([] if self._pooling else sorted(set(table.cells) - used))
        used |= set(map(table.find, layout.select))
        unused = [header for column, header in enumerate(table.headers) if header and column not in used]
        self._left_out[f"unused column: {_some(unused)}"] = len(unused)

    def _unmeasured(self, sources: list[Source]) -> tuple[tuple[str, ...], ...]:
        if not self._each:
            return ()
        labels = self._table.cells[self._each]
        about = self._selected.intersection(np.concatenate([lines for _, lines in sources]))
        everyone, measured = (labels.loc[lines].drop_duplicates() for lines in (about, self.data.line))
        known = set(map(tuple, measured.to_numpy()))
        return tuple(group for group in map(tuple, everyone.to_numpy()) if all(group) and group not in known)

    def _refuse_mixed_series(self, unused: list[int]) -> None:
        """Repeated times are replicates, unless an unused column shows that they belong to separate series."""
        table, data = self._table, self.data
        frame = pd.DataFrame({"experiment": data.experiment, "observable": data.observable, "time": data.time})
        frame[[f"each{column}" for column in self._each]] = table.cells.loc[data.line, self._each].to_numpy()
        frame["subject"] = data.subject
        point = list(frame)
        series = [name for name in point if name != "time"]
        repeated = frame.duplicated(point, keep=False)
        for column in unused if repeated.any() else ():
            frame["label"] = table.cells[column].loc[data.line].to_numpy()
            splits = frame[repeated].groupby(point)["label"].transform("nunique") > 1
            # A subject's label follows it through time. Another measurement, or a remark, does not.
            follows = frame.groupby([*series, "label"])["time"].transform("nunique") > 1
            if splits.mean() >= 0.5 and follows.mean() >= 0.75 and (frame["label"] != "").mean() >= 0.9:
                header = table.headers[column]
                raise InputError(
                    f"{table.origin}: the column '{header}' splits the repeated times into separate series. "
                    f"To fit each on its own, add it to each=[...], as in each='{header}'. If they are repeats of one "
                    f"experiment, pool them with replicates='{header}'. If formulas use it, list it under 'conditions'."
                )
