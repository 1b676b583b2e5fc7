"""A model with its measurements: all that a method is given."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd
from sympy import Expr

from pinnbio.data.account import Account
from pinnbio.data.doses import Doses
from pinnbio.data.inputs import Signal, signals_in
from pinnbio.data.layout import Layout
from pinnbio.data.measurements import Measurements
from pinnbio.data.reading import stated_sd
from pinnbio.data.table import Table
from pinnbio.errors import InputError
from pinnbio.model.dosing import RecordsSpec
from pinnbio.model.model import Labels, Model
from pinnbio.model.spec import ModelSpec, ObservableSpec
from pinnbio.problem.noise import Noise
from pinnbio.problem.priors import Priors
from pinnbio.problem.space import Space
from pinnbio.shapes import Flags, Floats, distinct_rows, rows_of

SIMULATED = ("origin", "simulated")  # the column and the label that mark a simulated table


@dataclass(frozen=True, eq=False)
class Problem:
    """A fold is a problem of its own, without the held-out rows: what it lacks cannot reach a scale or a start."""

    model: Model
    data: Measurements
    table: Table
    layout: Layout
    account: Account
    inputs: Measurements | None = None  # whose `observable` counts the model's inputs
    fold: str = "all"  # or what was held out
    labels: Mapping[str, str] = field(default_factory=dict)  # a group's, by header
    test: Measurements | None = None  # measurements kept out of the fit, to score it on
    starts: Mapping[str, float] = field(default_factory=dict)  # in place of the model file's
    roughness: Mapping[str, float] = field(default_factory=dict)  # the SD of each unknown function's differences
    units: Mapping[str, float] = field(default_factory=dict)  # the sizes of signed parameters whose starts give none
    doses: Doses | None = None  # if the table gives them

    def __getstate__(self) -> dict[str, object]:
        """Leave out what is cached, since it holds addresses in this process."""
        return {one.name: getattr(self, one.name) for one in fields(self)}

    @property
    def name(self) -> str:
        return ", ".join(f"{header} {label}" for header, label in self.labels.items())

    @property
    def simulated(self) -> bool:
        column = self.table.find(SIMULATED[0]) if SIMULATED[0] in self.table.headers else None
        return column is not None and bool((self.table.cells[column] == SIMULATED[1]).all())

    @cached_property
    def noise(self) -> Noise:
        return Noise(self.model.spec, self.data)

    @cached_property
    def priors(self) -> Priors:
        return Priors(self.model, self.searched, self.roughness)

    @cached_property
    def space(self) -> Space:
        """All the parameters [P]. Those that the model added start from the measurements, where there are some."""
        model, data = self.model, self.data
        start = np.array([parameter.start for parameter in model.parameters.values()])
        low, high = np.array([parameter.limits for parameter in model.parameters.values()]).reshape(-1, 2).T
        for place, ((name, parameter), (slot, level)) in enumerate(
            zip(model.parameters.items(), model.origins, strict=True)
        ):
            if parameter.prior and place not in model.searched:
                start[place] = parameter.prior.centre
            elif slot in model.levels:
                start[place] = np.abs(data.value[data.observable == model.levels[slot]]).mean() or 1.0
            elif slot in model.unknown_initial:
                seen = self.measured(model.full.states[model.unknown_initial[slot]])
                if seen := seen[self.at(seen.conditions, level)] if level else seen:
                    first = seen.value[seen.time.argmin()]
                    if first < -0.1 * np.abs(seen.value).max() and "bounds" not in parameter.model_fields_set:
                        start[place], low[place] = first, -np.inf  # too far below 0 to be noise
                    elif seen := seen[seen.value > 0]:
                        start[place] = seen.value[seen.time.argmin()]
            start[place] = self.starts.get(name, start[place])
        return Space(start.clip(low, high), low, high, linear=~model.named)

    @cached_property
    def searched(self) -> Space:
        """The parameters [K] that can reach an observable."""
        return self.space.only(self.model.searched)

    @cached_property
    def typical(self) -> float:
        """A guess at the size of a state."""
        return float(np.abs(self.data.value).max(initial=0)) or 1.0

    @cached_property
    def horizon(self) -> float:
        """The end of the curves that are gated and reported."""
        last = max(float(self.data.times.max(initial=-np.inf)), self.model.spec.horizon or -np.inf)
        return last if last > self.model.initial_time else self.model.initial_time + 1

    def times(self, count: int) -> Floats:
        return np.linspace(self.model.initial_time, self.horizon, count)

    @cached_property
    def windows(self) -> dict[int, float]:
        """For each observable that has increments, the time over which its curves count them."""
        data, windows = self.data, {}
        for place, observable in enumerate(self.model.spec.observables.values()):
            if observable.increments:
                gaps = (data.time - data.since)[(data.observable == place) & (data.time > data.since)]
                windows[place] = observable.window or float(np.median(gaps) if len(gaps) else np.inf)
        return windows

    def signals(self, conditions: Floats) -> list[Signal]:
        return signals_in(self.model, self.inputs, conditions)

    @cached_property
    def _schedule_columns(self) -> list[int]:
        records = self.model.spec.records
        return [self.model.condition(name) for name in records.schedules] if records else []

    @cached_property
    def _doses_by_schedule(self) -> dict[tuple[float, ...], Doses]:
        if not self.doses:
            return {}
        levels, schedule = distinct_rows(self.doses.conditions[:, self._schedule_columns])
        return {tuple(one): self.doses[rows] for one, rows in zip(levels.tolist(), rows_of(schedule), strict=True)}

    def doses_in(self, conditions: Floats) -> Doses | None:
        """Return the dose records of the experiment with these conditions [C], or None if it has none."""
        return self._doses_by_schedule.get(tuple(conditions[self._schedule_columns].tolist()))

    def measured(self, state: Expr) -> Measurements:
        """The measurements that are of this state itself."""
        direct = np.array([output == state for output in self.model.search.outputs])
        return self.data[direct[self.data.observable] & np.isnan(self.data.since)]

    def at(self, settings: Floats, levels: Mapping[str, float]) -> Flags:
        """Which of these settings [..., C] have all the given levels. No levels means none of them."""
        columns = [self.model.condition(name) for name in levels]
        return np.asarray((settings[..., columns] == list(levels.values())).all(-1) & bool(levels))

    def controls(self, observable: int) -> Flags:
        """The measurements [R] of an observable in its control."""
        control = list(self.model.spec.observables.values())[observable].relative_to
        return (self.data.observable == observable) & self.at(self.data.conditions, control)

    def without(self, held: Flags, fold: str) -> "Problem":
        return replace(self, data=self.data[~held], fold=fold)

    def with_spec(self, spec: ModelSpec) -> "Problem":
        """The same measurements under other equations, which have the same conditions and observables."""
        return replace(
            self,
            model=_parsed(spec.model_dump_json(exclude_unset=True)).at_levels(self.model.labels, self.data.experiments),
        )

    def with_schedules(self, records: RecordsSpec, labels: Labels) -> "Problem":
        """Return the problem with equations for other dose records, and so with the conditions that those need.

        Its parameters stay as they are. Its measurements serve only as a guide to the sizes of the states.
        """
        spec = self.model.spec.with_records(records)
        shared = len(spec.with_records(None).settings)
        conditions = np.zeros((len(self.data), len(spec.settings)))
        conditions[:, :shared] = self.data.conditions[:, :shared]
        data = replace(self.data, conditions=conditions)
        own_labels = {name: levels for name, levels in labels.items() if name in spec.settings}
        model = _parsed(spec.model_dump_json(exclude_unset=True)).at_levels(own_labels, data.experiments)
        return replace(self, model=model, data=data, doses=None)

    def observing(self, observables: Mapping[str, ObservableSpec]) -> "Problem":
        """The same measurements, as values of other formulas."""
        spec = self.model.spec
        for name in observables.keys() - spec.observables.keys():
            raise InputError(f"The recipe replaces the observable '{name}', which the model lacks. Check its name.")
        if not observables:
            return self
        sd = self.data.sd.copy()
        for name, observable in observables.items():
            rows = self.data.observable == self.model.observables.index(name)
            sd[rows] = stated_sd(self.table, name, observable, pd.Index(self.data.line[rows]))
        seen = self.with_spec(spec.model_copy(update={"observables": {**spec.observables, **observables}}))
        return replace(seen, data=replace(self.data, sd=sd))

    def adopt(self, other: "Problem", values: Floats) -> Floats:
        """Another problem's parameter values in this one's order. Any that it lacks take their starts."""
        given = dict(zip(other.model.parameters, values, strict=True))
        return np.array([given.get(*pair) for pair in zip(self.model.parameters, self.space.start, strict=True)])

    def all_parameters(self, q: Floats) -> Floats:
        """The values [P] at the searched coordinates `q`. The rest keep their starts."""
        values = np.empty((*q.shape[:-1], len(self.space.start)))
        values[:] = self.space.start
        values[..., self.model.searched] = self.searched.values(q)
        return values

    def coordinates(self, parameters: Floats) -> Floats:
        """The searched coordinates [K] of the values [P]."""
        return self.searched.coordinates(parameters[..., self.model.searched])


@lru_cache(maxsize=8)
def _parsed(spec: str) -> Model:
    """A variant is parsed once for all groups and folds."""
    return Model(ModelSpec.model_validate_json(spec))
