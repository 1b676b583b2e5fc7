"""A model with its measurements: all that a method is given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sympy import Expr

from pinnbio.errors import InputError
from pinnbio.problem.measurements import Layout, Measurements, extract, stated_sd
from pinnbio.problem.model import Model
from pinnbio.problem.noise import Noise
from pinnbio.problem.space import Space
from pinnbio.problem.spec import ModelSpec, ObservableSpec, read_model
from pinnbio.problem.table import Table, read_table
from pinnbio.shapes import Flags, Floats

FARTHEST_ORIGIN = 10  # data spans
SIMULATED = ("origin", "simulated")  # the column and the label that mark a simulated table


@dataclass(frozen=True, eq=False)
class Problem:
    """A fold is a problem of its own, without the held-out rows: what it lacks cannot reach a scale or a start."""

    model: Model
    data: Measurements
    table: Table
    layout: Layout
    left_out: Mapping[str, int]
    held_out: tuple[str, float] | None = None  # a fold's condition and level
    labels: Mapping[str, str] = field(default_factory=dict)  # a group's, by header
    test: Measurements | None = None  # measurements kept out of the fit, to score it on
    starts: Mapping[str, float] = field(default_factory=dict)  # in place of the model file's

    @classmethod
    def of(cls, spec: ModelSpec, table: Table, layout: Layout) -> "Problem":
        model = Model(spec)
        data, left_out = extract(table, spec, layout)
        problem = cls(model, data, table, layout, left_out)
        if not layout.each:
            problem.check()
        return problem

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
    def space(self) -> Space:
        """All the parameters [P]. Those that the model added start from the measurements, where there are some."""
        model, data = self.model, self.data
        start = {name: parameter.start for name, parameter in model.parameters.items()}
        for name, observable in model.levels.items():
            start[name] = np.abs(data.value[data.observable == observable]).mean() or 1.0
        low, high = np.array([parameter.limits for parameter in model.parameters.values()]).T
        for name, state in model.unknown_initial.items():
            if seen := self.measured(model.full.states[state]):
                first = seen.value[seen.time.argmin()]
                if first < -0.1 * np.abs(seen.value).max() and "bounds" not in model.parameters[name].model_fields_set:
                    start[name], low[list(start).index(name)] = first, -np.inf  # too far below 0 to be noise
                elif seen := seen[seen.value > 0]:
                    start[name] = seen.value[seen.time.argmin()]
        return Space(np.array([self.starts.get(*pair) for pair in start.items()]).clip(low, high), low, high)

    @cached_property
    def searched(self) -> Space:
        """The parameters [K] that can reach an observable."""
        return self.space.only(self.model.searched)

    @property
    def horizon(self) -> float:
        """The end of the curves that are gated and reported."""
        return max(float(self.data.time.max()), self.model.spec.horizon or -np.inf)

    def times(self, count: int) -> Floats:
        return np.linspace(self.model.initial_time, self.horizon, count)

    def measured(self, state: Expr) -> Measurements:
        """The measurements that are of this state itself."""
        direct = np.array([output == state for output in self.model.search.outputs])
        return self.data[direct[self.data.observable]]

    def at(self, settings: Floats, levels: Mapping[str, float]) -> Flags:
        """Which of these settings [..., C] have all the given levels. No levels means none of them."""
        columns = [self.model.condition(name) for name in levels]
        return np.asarray((settings[..., columns] == list(levels.values())).all(-1) & bool(levels))

    def controls(self, observable: int) -> Flags:
        """The measurements [R] of an observable in its control."""
        control = list(self.model.spec.observables.values())[observable].relative_to
        return (self.data.observable == observable) & self.at(self.data.setting, control)

    def without(self, condition: str, level: float) -> "Problem":
        kept = ~self.at(self.data.setting, {condition: level})
        return replace(self, data=self.data[kept], held_out=(condition, level))

    def observing(self, observables: Mapping[str, ObservableSpec]) -> "Problem":
        """The same measurements, as values of other formulas."""
        spec = self.model.spec
        for name in observables.keys() - spec.observables.keys():
            raise InputError(f"The recipe replaces the observable '{name}', which the model lacks. Check its name.")
        if not observables:
            return self
        model = _variant(self.model, tuple((name, one.model_dump_json()) for name, one in observables.items()))
        sd = self.data.sd.copy()
        for name, observable in observables.items():
            rows = self.data.observable == model.observables.index(name)
            sd[rows] = stated_sd(self.table, name, observable, pd.Index(self.data.line[rows]))
        return replace(self, model=model, data=replace(self.data, sd=sd))

    def adopt(self, other: "Problem", values: Floats) -> Floats:
        """Another problem's parameter values in this one's order. Any that it lacks take their starts."""
        given = dict(zip(other.model.parameters, values, strict=True))
        return np.array([given.get(*pair) for pair in zip(self.model.parameters, self.space.start, strict=True)])

    def check(self) -> None:
        """Refuse measurements that cannot be fitted as they are meant."""
        self._check_times()
        self._check_controls()

    def _check_times(self) -> None:
        first, last, origin = self.data.time.min(), self.data.time.max(), self.model.initial_time
        if first < origin:
            raise InputError(
                f"{self.table.origin} has a measurement at time {first:g}, before the initial values hold at "
                f"{origin:g}. Set 'initial_time' in the model, or remove the earlier rows."
            )
        if last == origin:
            raise InputError(f"{self.table.origin} has no measurement after the initial time {origin:g}. Add some.")
        if self.model.spec.initial_time is None and last > first > FARTHEST_ORIGIN * (last - first):
            raise InputError(
                f"The measurements run from {first:g} to {last:g}, far from time 0, where the initial values would "
                "hold. Say when they hold with 'initial_time' in the model, even if that is 0."
            )

    def _check_controls(self) -> None:
        """Refuse controls that `relative_to` would misread."""
        for place, (name, observable) in enumerate(self.model.spec.observables.items()):
            control = self.data[self.controls(place)]
            if control and observable.normalised and not 0.7 < (level := control.value.mean()) < 1.4:
                raise InputError(
                    f"'{name}' is marked 'normalised', but its control is {level:.4g} and not 1. Divide the values "
                    f"by the control, or set model.observables.{name}.normalised=false."
                )
            if control and not observable.normalised and _drifts(control.time, control.value):
                raise InputError(
                    f"The control of '{name}' changes with time, but 'relative_to' fits one control level. Divide "
                    "the values by the control at the same time and set 'normalised: true', or drop 'relative_to' "
                    "and multiply the formula by a scale parameter."
                )


@lru_cache(maxsize=8)
def _variant(model: Model, observables: tuple[tuple[str, str], ...]) -> Model:
    """The model with some observables replaced, parsed once for all groups and folds."""
    replaced = {name: ObservableSpec.model_validate_json(text) for name, text in observables}
    return Model(model.spec.model_copy(update={"observables": model.spec.observables | replaced}))


def _drifts(time: Floats, value: Floats) -> bool:
    """Whether values vary over time by a third of their level, or follow a clear trend of a tenth of it."""
    means = pd.Series(value).groupby(time).mean()
    if len(means) < 2 or np.ptp(means) <= 0.1 * abs(means.mean()):
        return False
    from scipy.stats import linregress

    return bool(means.std() > abs(means.mean()) / 3 or (len(time) > 2 and linregress(time, value).pvalue < 0.001))


def load_problem(
    model: str | Path | Mapping[str, Any] | ModelSpec,
    data: str | Path | pd.DataFrame,
    columns: Mapping[str, str] | None = None,
    replicates: str | None = None,
    each: str | Sequence[str] = (),
) -> Problem:
    """The problem made of a model, as a file or a mapping, and a table, as a file or a DataFrame."""
    spec = read_model(Path(model)) if isinstance(model, str | Path) else ModelSpec.parse(model, "The model")
    layout = Layout(columns or {}, replicates, [each] if isinstance(each, str) else each)
    table = read_table(data if isinstance(data, pd.DataFrame) else Path(data), layout.wanted(spec))
    return Problem.of(spec, table, layout)
