"""The things that get a confidence interval: parameters, and anything that is worked out from them."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np
import sympy

from pinnbio.model.equations import TIME
from pinnbio.model.reported import Derived, Summarised
from pinnbio.ode.formulas import SolverError, linearised
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, in_batches
from pinnbio.uncertainty.summaries import SummaryReader


@dataclass(frozen=True)
class Interval:
    """A confidence interval. NaN stands for a limit that the data do not give."""

    low: float = np.nan
    high: float = np.nan
    is_unfinished: bool = False  # whether a missing limit is the search's failure, which says nothing of the data

    def excludes(self, value: float) -> bool:
        return value < self.low or value > self.high

    @property
    def verdict(self) -> str:
        if self.is_unfinished:
            return "unfinished"
        limits = int(np.isfinite([self.low, self.high]).sum())
        return ("not_identifiable", "one_sided", "identified")[limits]


@dataclass(frozen=True, eq=False)
class Quantity(ABC):
    """A number that the parameters decide. A new kind needs only the three abstract members to get its limits."""

    name: str
    unit: str
    problem: Problem
    level: str = field(default="", kw_only=True)  # of `per`, if it has a value for each
    family: str = field(default="", kw_only=True)  # its name without that level. Contrasts compare within a family.

    @abstractmethod
    def at(self, parameters: Floats) -> tuple[float, Floats]:
        """Return the value at the parameters [P], and its gradient [P] by their values. May raise `SolverError`."""

    @property
    @abstractmethod
    def positive(self) -> bool:
        """Whether it cannot be negative. Its limits are then sought on a log scale, and contrasts are ratios."""

    @property
    @abstractmethod
    def reaches_data(self) -> bool:
        """Whether all the parameters that decide it can reach an observable."""

    @property
    def bounds(self) -> tuple[float, float]:
        return (0.0 if self.positive else -np.inf, np.inf)

    def at_each(self, parameters: Floats) -> tuple[Floats, Floats]:
        """Return the values [B] and gradients [B, P] at the parameters [B, P], with NaN where the solver fails."""
        values = np.full(len(parameters), np.nan)
        gradients = np.full(parameters.shape, np.nan)
        for row, own in enumerate(parameters):
            with suppress(SolverError):
                values[row], gradients[row] = self.at(own)
        return values, gradients


@dataclass(frozen=True, eq=False)
class Parameter(Quantity):
    place: int  # among all the parameters

    def at(self, parameters: Floats) -> tuple[float, Floats]:
        gradient = np.zeros(len(parameters))
        gradient[self.place] = 1
        return float(parameters[self.place]), gradient

    def at_each(self, parameters: Floats) -> tuple[Floats, Floats]:
        gradients = np.zeros(parameters.shape)
        gradients[:, self.place] = 1
        return parameters[:, self.place], gradients

    @property
    def positive(self) -> bool:
        return not self.problem.space.signed[self.place]

    @property
    def reaches_data(self) -> bool:
        return self.place in self.problem.model.searched

    @property
    def bounds(self) -> tuple[float, float]:
        space = self.problem.space
        return float(space.low[self.place]), float(space.high[self.place])

    @property
    def coordinate(self) -> int:
        """Its place among the searched parameters, if it reaches the data."""
        return int(np.searchsorted(self.problem.model.searched, self.place))


@dataclass(frozen=True, eq=False)
class Definition(Quantity):
    """A formula of the parameters and of one experiment's conditions, from the model file."""

    derived: Derived

    @cached_property
    def _binding(self) -> np.ndarray:
        model = self.problem.model
        return model.binding(model.full, self.derived.conditions[None])[0]

    def at(self, parameters: Floats) -> tuple[float, Floats]:
        values, gradients = self.at_each(parameters[None])
        return float(values[0]), gradients[0]

    def at_each(self, parameters: Floats) -> tuple[Floats, Floats]:
        full = self.problem.model.full
        states = np.zeros((len(parameters), len(full.states)))
        conditions = np.append(self.derived.conditions, np.zeros(len(full.inputs)))
        values, partials = linearised(full, (self.derived.formula,))(
            0.0, states, parameters[:, self._binding], conditions
        )
        gradients = np.zeros(parameters.shape)
        gradients[:, self._binding] = partials[:, 0, len(full.states) :]
        return values[:, 0], gradients

    @cached_property
    def positive(self) -> bool:
        return _is_nonnegative(self.derived.formula, _positive_symbols(self.problem, self.derived.conditions))

    @property
    def reaches_data(self) -> bool:
        model = self.problem.model
        return self.derived.formula.free_symbols & set(model.full.parameters) <= set(model.search.parameters)


@dataclass(frozen=True, eq=False)
class Summary(Quantity):
    """A number that is read off a curve, such as its peak. It is NaN if the curve never reaches a `level`."""

    summarised: Summarised

    @cached_property
    def reader(self) -> SummaryReader:
        return SummaryReader(self.problem, self.summarised)

    def at(self, parameters: Floats) -> tuple[float, Floats]:
        return self.reader.at(parameters)

    @cached_property
    def positive(self) -> bool:
        """States count as positive, unless the curve is negative at the start of the search."""
        problem = self.problem
        if self.summarised.spec.kind in ("time_of", "time_of_max"):
            return problem.model.initial_time >= 0
        equations = self.summarised.equations
        positive = _positive_symbols(problem, self.summarised.conditions) | frozenset(equations.states)
        if problem.model.initial_time >= 0:
            positive |= {TIME}
        return _is_nonnegative(equations.outputs[0], positive) and not self.reader.dips_below_zero(problem.space.start)

    @property
    def reaches_data(self) -> bool:
        equations = self.summarised.equations
        behind = equations.upstream(equations.outputs) & set(equations.parameters)
        return behind <= set(self.problem.model.search.parameters)


def _positive_symbols(problem: Problem, conditions: Floats) -> frozenset[sympy.Symbol]:
    """Return the parameters and the conditions that cannot be negative in the experiment with these conditions."""
    full = problem.model.full
    (binding,) = problem.model.binding(full, conditions[None])
    lowest = np.append(problem.space.low[binding], conditions)
    return frozenset(symbol for symbol, low in zip(full.parameters + full.conditions, lowest, strict=False) if low >= 0)


@lru_cache(maxsize=1024)
def _is_nonnegative(formula: sympy.Expr, positive: frozenset[sympy.Symbol]) -> bool:
    return bool(formula.xreplace({symbol: sympy.Dummy(positive=True) for symbol in positive}).is_nonnegative)


def _level_in(name: str, family: str) -> str:
    """Return the "b" of "k[b]"."""
    return name.removeprefix(family)[1:-1]


def quantities(problem: Problem) -> list[Quantity]:
    """Return all that parameters.csv reports, in its order."""
    model = problem.model
    found: list[Quantity] = []
    named = model.named
    for place, (name, parameter) in enumerate(model.parameters.items()):
        if named[place]:
            slot, _ = model.origins[place]
            found.append(Parameter(name, parameter.unit, problem, place, level=_level_in(name, slot), family=slot))
    for name, derived in model.derived.items():
        unit = model.spec.units.get(derived.name, "")
        found.append(Definition(name, unit, problem, derived, level=derived.level, family=derived.family))
    for name, summary in model.summaries.items():
        unit = summary.spec.unit or model.spec.units.get(summary.name, "")
        found.append(Summary(name, unit, problem, summary, level=summary.level, family=summary.family))
    return found


Wanted = tuple[Quantity, Floats]  # with the parameters [P] to take it at


def _formula_of(wanted: Wanted) -> Hashable:
    """Return a key that quantities share if they are the same function of the parameters."""
    quantity, _ = wanted
    return quantity if isinstance(quantity, Summary) else (quantity.problem.model, quantity.name)


def _at_together(alike: Sequence[Wanted]) -> list[tuple[float, Floats]]:
    quantity, _ = alike[0]
    values, gradients = quantity.at_each(np.array([parameters for _, parameters in alike]))
    return list(zip(values.tolist(), gradients, strict=True))


def values_of(wanted: Sequence[Wanted]) -> list[tuple[float, Floats]]:
    """Return the values and gradients of many groups' quantities, with NaN where the solver fails."""
    return in_batches(_at_together, wanted, key=_formula_of)
