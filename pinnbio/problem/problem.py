"""A model with its measurements: all that a method is given."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sympy import Expr

from pinnbio.errors import InputError
from pinnbio.problem.measurements import Layout, Measurements, extract
from pinnbio.problem.model import Model
from pinnbio.problem.noise import Noise
from pinnbio.problem.space import Space
from pinnbio.problem.spec import ModelSpec, ObservableSpec, read_model
from pinnbio.problem.table import Table, read_table
from pinnbio.shapes import Flags, Floats

FARTHEST_ORIGIN = 10  # data spans


@dataclass(frozen=True, eq=False)
class Problem:
    """A fold is a problem of its own, without the held-out rows: what it lacks cannot reach a scale or a start."""

    model: Model
    data: Measurements
    table: Table
    layout: Layout
    left_out: Mapping[str, int]
    held_out: tuple[str, float] | None = None

    @classmethod
    def of(cls, spec: ModelSpec, table: Table, layout: Layout) -> "Problem":
        model = Model(spec)
        data, left_out = extract(table, spec, layout)
        problem = cls(model, data, table, layout, left_out)
        problem._check_times()
        problem._check_controls()
        return problem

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
        for name, state in model.unknown_initial.items():
            seen = self.measured(model.full.states[state])
            if (seen := seen[seen.value > 0]) and start[name] >= 0:
                start[name] = seen.value[seen.time.argmin()]
        low, high = np.array([parameter.limits for parameter in model.parameters.values()]).T
        return Space(np.array(list(start.values())).clip(low, high), low, high)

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
        spec = spec.model_copy(update={"observables": {**spec.observables, **observables}})
        problem = Problem.of(spec, self.table, self.layout)
        return problem.without(*self.held_out) if self.held_out else problem

    def adopt(self, other: "Problem", values: Floats) -> Floats:
        """Another problem's parameter values in this one's order. Any that it lacks take their starts."""
        given = dict(zip(other.model.parameters, values, strict=True))
        return np.array([given.get(*pair) for pair in zip(self.model.parameters, self.space.start, strict=True)])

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


def _drifts(time: Floats, value: Floats) -> bool:
    """Whether values vary over time by a third of their level, or follow a clear trend of a tenth of it."""
    means = pd.Series(value).groupby(time).mean()
    if len(means) < 2 or np.ptp(means) <= 0.1 * abs(means.mean()):
        return False
    from scipy.stats import linregress

    return bool(means.std() > abs(means.mean()) / 3 or (len(time) > 2 and linregress(time, value).pvalue < 0.001))


def load_problem(
    model: str | Path | Mapping[str, Any],
    data: str | Path | pd.DataFrame,
    columns: Mapping[str, str] | None = None,
    replicates: str | None = None,
) -> Problem:
    """The problem made of a model, as a file or a mapping, and a table, as a file or a DataFrame."""
    spec = ModelSpec.parse(model, "The model") if isinstance(model, Mapping) else read_model(Path(model))
    layout = Layout(columns or {}, replicates)
    table = read_table(data if isinstance(data, pd.DataFrame) else Path(data), layout.wanted(spec))
    return Problem.of(spec, table, layout)
