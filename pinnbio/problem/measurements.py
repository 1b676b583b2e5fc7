"""The measurements that a table holds for a model, one per row."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property

import numpy as np
import pandas as pd

from pinnbio.errors import InputError, suggest
from pinnbio.problem.spec import ModelSpec, ObservableSpec
from pinnbio.problem.table import Table, matches
from pinnbio.shapes import Flags, Floats, Ints


@dataclass(frozen=True)
class Measurements:
    """Arrays over the measurements [R]. `sd` is NaN where it is to be estimated."""

    time: Floats
    setting: Floats  # [R, C] the values of the conditions
    observable: Ints
    value: Floats
    sd: Floats
    line: Ints  # in the table

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: Flags | Ints) -> "Measurements":
        return Measurements(*(getattr(self, one.name)[rows] for one in fields(self)))

    @cached_property
    def _experiments(self) -> tuple[Floats, Ints]:
        return np.unique(self.setting, axis=0, return_inverse=True)

    @property
    def experiments(self) -> Floats:
        """The distinct settings [E, C], in rising order."""
        return self._experiments[0]

    @property
    def experiment(self) -> Ints:
        """Each measurement's place [R] among the experiments."""
        return self._experiments[1].ravel()


@dataclass(frozen=True)
class Layout:
    """Which header holds what."""

    columns: Mapping[str, str]
    replicates: str | None = None
    each: Sequence[str] = ()
    select: Mapping[str, Sequence[str]] = field(default_factory=dict)  # header -> the labels to keep

    def header(self, name: str) -> str:
        return self.columns.get(name, name)

    def wanted(self, spec: ModelSpec) -> list[str]:
        """Every header that the model could use."""
        known = ["time", "variable", "value", *spec.observables, *spec.conditions]
        for name in self.columns:
            if name not in known:
                raise InputError(f"columns.{name}: the model has nothing called '{name}'. {suggest(name, known)}")
        return [self.header(name) for name in known]

    def column(self, table: Table, name: str) -> int:
        return table.column(self.header(name), f"columns.{name}")

    def is_long(self, table: Table) -> bool:
        asked = "variable" in self.columns and "value" in self.columns
        return asked or all(table.find(self.header(name)) is not None for name in ("variable", "value"))

    def lines_of(self, table: Table, observable: str) -> pd.Index:
        """The lines of the table that are about an observable."""
        if not self.is_long(table):
            return table.cells.index[: 0 if table.find(self.header(observable)) is None else None]
        labels = table.cells[self.column(table, "variable")]
        spellings = list(labels.unique())
        return labels.index[labels.isin([spellings[i] for i in matches(self.header(observable), spellings)])]


def _sources(table: Table, spec: ModelSpec, layout: Layout) -> list[tuple[int, pd.Index]]:
    """For each observable, the column and the lines that hold its values."""
    if not layout.is_long(table):
        if half := {"variable", "value"} & set(layout.columns) - set(spec.observables):
            layout.column(table, ({"variable", "value"} - half).pop())
        columns = [layout.column(table, name) for name in spec.observables]
        for name, column in zip(spec.observables, columns, strict=True):
            if columns.count(column) > 1 and table.headers[column] != layout.header(name):
                raise InputError(f"{table.origin} has no column '{name}'. Name it with columns.{name}=HEADER.")
        return [(column, table.cells.index) for column in columns]
    labels = table.cells[layout.column(table, "variable")]
    # A label may be spelled in several ways in one column, unless case is all that tells two observables apart.
    headers = [layout.header(name) for name in spec.observables]
    owner = {label: matches(label, headers) for label in labels.unique()}
    sources = []
    for place, name in enumerate(spec.observables):
        lines = labels.index[labels.map(lambda label, place=place: owner[label] == [place])]
        lines = lines if len(lines) else layout.lines_of(table, name)
        if lines.empty:
            raise InputError(
                f"{table.origin} has no rows for '{layout.header(name)}'. Name its label with columns.{name}=LABEL. "
                + suggest(name, owner)
            )
        sources.append((layout.column(table, "value"), lines))
    return sources


def _complete(table: Table, column: int, lines: pd.Index) -> Floats:
    values = table.numbers(column, lines)
    for line in lines[np.isnan(values)]:
        raise InputError(
            f"{table.origin}, line {line} has a measurement but no '{table.headers[column]}'. Fill that cell in."
        )
    return values


def stated_sd(table: Table, name: str, observable: ObservableSpec, lines: pd.Index) -> Floats:
    """An observable's SDs in these lines, NaN if they are to be estimated."""
    if not isinstance(observable.sd, str) or observable.sd == "pooled":
        return np.full(len(lines), observable.sd if isinstance(observable.sd, float) else np.nan)
    sd = _complete(table, table.column(observable.sd, f"model.observables.{name}.sd"), lines)
    for line in lines[sd <= 0]:
        raise InputError(f"{table.origin}, line {line}: '{observable.sd}' must be above 0. Correct it.")
    return sd


def _selected(table: Table, layout: Layout) -> pd.Index:
    kept = np.ones(len(table.cells), dtype=bool)
    for header, wanted in layout.select.items():
        labels = table.cells[table.column(header, "select")]
        known = list(labels.unique())
        for label in wanted:
            if not matches(label, known):
                raise InputError(f"select.{header}: {table.origin} has no '{label}' there. {suggest(label, known)}")
        kept &= labels.isin([known[place] for label in wanted for place in matches(label, known)])
    return table.cells.index[kept]


def _some(names: list[str]) -> str:
    return ", ".join(map(repr, names[:6])) + ", ..." * (len(names) > 6)


def extract(table: Table, spec: ModelSpec, layout: Layout) -> tuple[Measurements, dict[str, int]]:
    """The measurements in a canonical order, and how many cells or rows were left out for each reason."""
    keys = [layout.column(table, name) for name in ("time", *spec.conditions)]
    sources = _sources(table, spec, layout)
    used: set[int | None] = {*keys, *(column for column, _ in sources)}
    left_out: Counter[str] = Counter()
    if layout.is_long(table):
        others = table.cells[layout.column(table, "variable")].drop(np.concatenate([lines for _, lines in sources]))
        left_out[f"other variable: {_some(list(others.unique()))}"] = len(others)
    parts, selected = [], _selected(table, layout)
    left_out["row not selected"] = len(table.cells) - len(selected)
    for place, ((name, observable), (column, lines)) in enumerate(zip(spec.observables.items(), sources, strict=True)):
        lines = lines.intersection(selected)
        value = table.numbers(column, lines)
        present = ~np.isnan(value)
        left_out["missing value"] += int((~present).sum())
        value, lines = value[present], lines[present]
        if lines.empty:
            raise InputError(f"{table.origin} has no values for '{name}'. Fill them in, or remove the observable.")
        sd = stated_sd(table, name, observable, lines)
        where = [_complete(table, key, lines) for key in keys]
        parts.append(np.column_stack([lines, sd, value, np.full(len(lines), place), *where]))
    stacked = np.concatenate(parts)
    stacked = stacked[np.lexsort(stacked[:, 1:].T)]
    line, sd, value, observed, time = stacked[:, :5].T
    data = Measurements(time, stacked[:, 5:], observed.astype(np.intp), value, sd, line.astype(np.intp))
    used |= {table.find(one.sd) for one in spec.observables.values() if isinstance(one.sd, str)}
    if layout.replicates:
        used.add(table.column(layout.replicates, "replicates"))
    each = [table.column(name, "each") for name in layout.each]
    for column in each:
        for blank in data.line[table.cells[column].loc[data.line] == ""][:1]:
            raise InputError(f"{table.origin}, line {blank} has no '{table.headers[column]}'. Fill that cell in.")
    _refuse_mixed_series(table, data, used, each)
    used |= {
        *each,
        *map(table.find, layout.select),
        layout.column(table, "variable") if layout.is_long(table) else None,
    }
    unused = [header for column, header in enumerate(table.headers) if header and column not in used]
    left_out[f"unused column: {_some(unused)}"] = len(unused)
    return data, dict(+left_out)


def _refuse_mixed_series(table: Table, data: Measurements, used: set[int | None], each: list[int]) -> None:
    """Repeated times are replicates, unless an unused column shows that they belong to separate series."""
    frame = pd.DataFrame({"experiment": data.experiment, "observable": data.observable, "time": data.time})
    frame[[f"each{column}" for column in each]] = table.cells.loc[data.line, each].to_numpy()
    point = list(frame)
    series = [name for name in point if name != "time"]
    repeated = frame.duplicated(point, keep=False)
    if not repeated.any():
        return
    for column in sorted(set(table.cells) - used - set(each)):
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
