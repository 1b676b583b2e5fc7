"""The things that get an interval: parameters, and definitions made of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy

from pinnbio.model.model import Derived
from pinnbio.ode.formulas import linearised
from pinnbio.problem.problem import Problem
from pinnbio.problem.space import Space
from pinnbio.shapes import Floats


@dataclass(frozen=True)
class Interval:
    """NaN stands for a limit that the data do not give."""

    low: float = np.nan
    high: float = np.nan

    def __or__(self, other: "Interval") -> "Interval":
        """The limits that cover both."""
        return Interval(float(np.minimum(self.low, other.low)), float(np.maximum(self.high, other.high)))

    def excludes(self, value: float) -> bool:
        return value < self.low or value > self.high

    @property
    def verdict(self) -> str:
        return ("not_identifiable", "one_sided", "identified")[int(np.isfinite([self.low, self.high]).sum())]


@dataclass(frozen=True, eq=False)
class Quantity:
    """It has a `space` of its own, with one coordinate, in which a step of 1 is about a factor of e."""

    name: str
    unit: str
    problem: Problem
    source: int | Derived  # a parameter's place among all

    def at(self, parameters: Floats) -> tuple[float, Floats]:
        """Its value, and its gradient [P] by the parameters' values."""
        model, gradient = self.problem.model, np.zeros(len(parameters))
        if isinstance(self.source, int):
            gradient[self.source] = 1
            return float(parameters[self.source]), gradient
        full, states = model.full, len(model.full.states)
        binding = model.binding(full, self.source.conditions[None])[0]
        value, partials = linearised(full, (self.source.formula,))(
            0.0, np.zeros((1, states)), parameters[binding], np.zeros(len(full.conditions))
        )
        gradient[binding] = partials[0, 0, states:]
        return float(value[0, 0]), gradient

    @cached_property
    def searched(self) -> int | None:
        """A parameter's place among the searched ones."""
        places = self.problem.model.searched.tolist()
        return places.index(self.source) if isinstance(self.source, int) and self.source in places else None

    @cached_property
    def reaches_data(self) -> bool:
        if isinstance(self.source, int):
            return self.searched is not None
        return self.source.formula.free_symbols <= set(self.problem.model.search.parameters)

    @cached_property
    def space(self) -> Space:
        model, space = self.problem.model, self.problem.space
        if isinstance(self.source, int):
            return space.only(np.array([self.source]))
        lows = space.low[model.binding(model.full, self.source.conditions[None])[0]]
        signs = {p: sympy.Dummy(positive=True) for p, low in zip(model.full.parameters, lows, strict=True) if low >= 0}
        start = np.nan_to_num(self.at(space.start)[0], posinf=0, neginf=0)
        positive = self.source.formula.xreplace(signs).is_nonnegative
        return Space(
            np.array([start or float(bool(positive))]), np.array([0 if positive else -np.inf]), np.array([np.inf])
        )

    def coordinate(self, q: Floats) -> tuple[float, Floats]:
        """Its own coordinate, and that one's gradient [K], at the searched coordinates `q`."""
        if self.searched is not None:
            return float(q[self.searched]), 1.0 * (np.arange(len(q)) == self.searched)
        parameters, searched = self.problem.all_parameters(q), self.problem.model.searched
        value, gradient = self.at(parameters)
        with np.errstate(all="ignore"):
            by_q = (gradient * self.problem.space.slope(parameters))[searched] / self.space.slope(np.array([value]))
        return float(self.space.coordinates(np.array([value]))[0]), by_q

    def value(self, coordinate: float) -> float:
        return float(self.space.values(np.array([coordinate]))[0])


def quantities(problem: Problem) -> list[Quantity]:
    model = problem.model
    parameters = zip(model.parameters.items(), model.named, strict=True)
    return [
        *(Quantity(name, one.unit, problem, place) for place, ((name, one), named) in enumerate(parameters) if named),
        *(Quantity(name, model.spec.units.get(one.name, ""), problem, one) for name, one in model.derived.items()),
    ]
