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
from pinnbio.data.table import Table
from pinnbio.data.values import stated_sd
from pinnbio.errors import InputError
from pinnbio.model.dosing import RecordsSpec
from pinnbio.model.entries import ObservableSpec
from pinnbio.model.model import LevelLabels, Model
from pinnbio.model.spec import ModelSpec
from pinnbio.problem.noise import Noise, Pool
from pinnbio.problem.priors import Priors
from pinnbio.problem.space import Space, units_of
from pinnbio.shapes import Flags, Floats, Key, distinct_rows, rows_of

Pairs = tuple[tuple[Key, float], ...]  # the items of a mapping, as a cache can take them

ALL_DATA = "all"  # the name of the fold that leaves nothing out
CLEARLY_NEGATIVE = -0.1  # of a state's largest measurement: a first one below this is more than noise around 0


@dataclass(frozen=True, eq=False)
class Problem:
    """A fold is a problem of its own, without the held-out rows: what it lacks cannot reach a scale or a start."""

    model: Model
    data: Measurements
    table: Table
    layout: Layout
    account: Account
    inputs: Measurements | None = None  # whose `observable` counts the model's inputs
    fold: str = ALL_DATA  # or what was held out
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
        """Whether the table says of every row that it is simulated."""
        return self.table.simulated_column is not None

    @cached_property
    def noise(self) -> Noise:
        return Noise(self.model.spec, self.data)

    @cached_property
    def priors(self) -> Priors:
        return Priors(self.model, self.data.experiments, self.roughness)

    def _measured_start(self, state: int, level: Mapping[str, float], may_be_signed: bool) -> float | None:
        """Return a state's first positive measurement at a level, or its very first if that is clearly negative."""
        data = self.data
        is_seen = self._measures(self.model.full.states[state])
        if level:
            is_seen &= self.at(data.conditions, level)
        values = data.value[is_seen][data.time[is_seen].argsort(kind="stable")]
        if not len(values):
            return None
        if may_be_signed and values[0] < CLEARLY_NEGATIVE * np.abs(values).max():
            return float(values[0])
        positive = values[values > 0]
        return float(positive[0]) if len(positive) else None

    def _measured_starts(self) -> dict[int, float]:
        """Return the starts that the measurements give to the parameters that the model added, by their places."""
        model = self.model
        data = self.data
        starts = {}
        for place, (parameter, (slot, level)) in enumerate(zip(model.parameters.values(), model.origins, strict=True)):
            if slot in model.control_levels:
                values = data.value[data.observable == model.control_levels[slot]]
                starts[place] = float(np.abs(values).mean()) or 1.0
            elif slot in model.unknown_initial:
                has_default_bounds = "bounds" not in parameter.model_fields_set
                measured = self._measured_start(model.unknown_initial[slot], level, has_default_bounds)
                if measured is not None:
                    starts[place] = measured
        return starts

    @cached_property
    def _spaces(self) -> tuple[Space, Space]:
        measured = tuple(self._measured_starts().items())
        return _shared_spaces(self.model, measured, tuple(self.starts.items()), tuple(self.units.items()))

    @cached_property
    def space(self) -> Space:
        """All the parameters [P]. Groups may share it, so its arrays must not be changed."""
        return self._spaces[0]

    @cached_property
    def searched(self) -> Space:
        """The parameters [K] that can reach an observable."""
        return self._spaces[1]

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
        data = self.data
        windows = {}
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

    def _measures(self, state: Expr) -> Flags:
        """Tell which measurements [R] are of this state itself."""
        is_direct = np.array([output == state for output in self.model.search.outputs])
        return np.asarray(is_direct[self.data.observable] & np.isnan(self.data.since))

    def measured(self, state: Expr) -> Measurements:
        """Return the measurements that are of this state itself."""
        return self.data[self._measures(state)]

    def at(self, conditions: Floats, levels: Mapping[str, float]) -> Flags:
        """Tell which of these conditions [..., C] have all the given levels. No levels means none of them."""
        columns = [self.model.condition(name) for name in levels]
        return np.asarray((conditions[..., columns] == list(levels.values())).all(-1) & bool(levels))

    def controls(self, observable: int) -> Flags:
        """Tell which measurements [R] are of an observable in its control."""
        control = list(self.model.spec.observables.values())[observable].relative_to
        return (self.data.observable == observable) & self.at(self.data.conditions, control)

    def without(self, held: Flags, fold: str) -> "Problem":
        return replace(self, data=self.data[~held], fold=fold)

    def with_spec(self, spec: ModelSpec) -> "Problem":
        """Return the same measurements under other equations, which have the same conditions and observables."""
        return replace(
            self,
            model=_parsed(spec.model_dump_json(exclude_unset=True)).at_levels(self.model.labels, self.data.experiments),
        )

    def with_schedules(self, records: RecordsSpec, labels: LevelLabels) -> "Problem":
        """Return the problem with equations for other dose records, and so with the conditions that those need.

        Its parameters stay as they are. Its measurements serve only as a guide to the sizes of the states.
        """
        spec = self.model.spec.with_records(records)
        shared = len(spec.with_records(None).experiment_columns)
        conditions = np.zeros((len(self.data), len(spec.experiment_columns)))
        conditions[:, :shared] = self.data.conditions[:, :shared]
        data = replace(self.data, conditions=conditions)
        own_labels = {name: levels for name, levels in labels.items() if name in spec.experiment_columns}
        model = _parsed(spec.model_dump_json(exclude_unset=True)).at_levels(own_labels, data.experiments)
        return replace(self, model=model, data=data, doses=None)

    def observing(self, observables: Mapping[str, ObservableSpec]) -> "Problem":
        """Return the same measurements, as values of other formulas."""
        spec = self.model.spec
        unknown = sorted(observables.keys() - spec.observables.keys())
        if unknown:
            raise InputError(
                f"The recipe replaces the observable '{unknown[0]}', which the model lacks. Check its name."
            )
        if not observables:
            return self
        sd = self.data.sd.copy()
        for name, observable in observables.items():
            rows = self.data.observable == self.model.observables.index(name)
            sd[rows] = stated_sd(self.table, name, observable, pd.Index(self.data.line[rows]))
        seen = self.with_spec(spec.model_copy(update={"observables": {**spec.observables, **observables}}))
        return replace(seen, data=replace(self.data, sd=sd))

    def adopt(self, other: "Problem", values: Floats) -> Floats:
        """Return another problem's parameter values in this one's order. Any that it lacks take their starts."""
        given = dict(zip(other.model.parameters, values, strict=True))
        return np.array([given.get(*pair) for pair in zip(self.model.parameters, self.space.start, strict=True)])

    def all_parameters(self, q: Floats) -> Floats:
        """Return the values [P] at the searched coordinates `q`. The rest keep their starts."""
        values = np.empty((*q.shape[:-1], len(self.space.start)))
        values[:] = self.space.start
        values[..., self.model.searched] = self.searched.values(q)
        return values

    def scale_name(self, pool: Pool) -> str:
        """Return the name under which the estimated scale of some measurements' noise is reported: noise(hare)."""
        observables = [self.model.observables[place] for place in np.unique(self.data.observable[pool.rows])]
        return f"noise({','.join(observables)})"

    def coordinates(self, parameters: Floats) -> Floats:
        """Return the searched coordinates [K] of the values [P]."""
        return self.searched.coordinates(parameters[..., self.model.searched])


def _space(
    model: Model, measured: Mapping[int, float], starts: Mapping[str, float], units: Mapping[str, float]
) -> Space:
    """Return all the parameters, given the starts that were `measured`, and any that replace all others."""
    parameters = list(model.parameters.values())
    start = np.array([parameter.start for parameter in parameters])
    low, high = np.array([parameter.limits for parameter in parameters]).reshape(-1, 2).T
    for place, (name, parameter) in enumerate(model.parameters.items()):
        if parameter.prior and place not in model.searched:  # It has only its prior to go by.
            start[place] = parameter.prior.centre
        elif place in measured:
            start[place] = measured[place]
            if measured[place] < 0:
                low[place] = -np.inf
        start[place] = starts.get(name, start[place])
        if parameter.fixed:  # with a random effect around it
            start[place] = parameter.start
            low[place] = min(low[place], parameter.start) if parameter.start >= 0 else -np.inf
    start = start.clip(low, high)
    # A function's coefficients move as signed parameters do even if they are positive, so that they can reach 0.
    signed = (low < 0) | (start == 0) | ~model.named
    unit = np.array([units.get(*pair) for pair in zip(model.parameters, units_of(start, low, high), strict=True)])
    is_held = np.array([parameter.fixed for parameter in parameters], dtype=bool)
    return Space(start, np.where(is_held, start, low), np.where(is_held, start, high), signed, unit)


@lru_cache(maxsize=8)
def _shared_spaces(model: Model, measured: Pairs[int], starts: Pairs[str], units: Pairs[str]) -> tuple[Space, Space]:
    """Return all the parameters, and the searched ones. Groups share them unless they start from their own data."""
    space = _space(model, dict(measured), dict(starts), dict(units))
    return space, space.only(model.searched)


@lru_cache(maxsize=8)
def _parsed(spec: str) -> Model:
    """A variant is parsed once for all groups and folds."""
    return Model(ModelSpec.model_validate_json(spec))
