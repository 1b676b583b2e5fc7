"""What the data determine, from the sensitivities at the optimum."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy
from scipy.special import ndtri, stdtrit
from sympy import Expr

from pinnbio.problem.equations import jacobian
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Flags, Floats
from pinnbio.solver.integrate import Formulas, Partials, SolverError
from pinnbio.solver.shooting import Precision, Shooting

NO_EFFECT = 1e-7  # a relative change in an output that is the solver's error, not a parameter's doing
SINGULAR = 1e-7  # a singular value of the normalised Jacobian, relative to the largest, that counts as 0
LEAKAGE = 1e-4  # the share of a gradient in undetermined directions that makes its quantity undetermined
EXACT = Precision(1e-11, 0.0)


@dataclass(frozen=True)
class Interval:
    """NaN stands for what the data do not give."""

    se: float = np.nan
    low: float = np.nan
    high: float = np.nan

    def __or__(self, other: "Interval") -> "Interval":
        """The limits that cover both."""
        return Interval(self.se, float(np.minimum(self.low, other.low)), float(np.maximum(self.high, other.high)))

    @property
    def verdict(self) -> str:
        return ("not_identifiable", "one_sided", "identified")[int(np.isfinite([self.low, self.high]).sum())]


def definition(problem: Problem, formula: Expr, parameters: Floats) -> tuple[float, Floats]:
    """The value and the gradient [P] of a formula of the parameters."""
    full = problem.model.full
    point = (0.0, np.zeros((1, len(full.states))), parameters, np.zeros((1, len(full.conditions))))
    gradient = Partials(full, jacobian([formula], full.states + full.parameters), 1)(*point)
    return float(Formulas(full, [formula])(*point)[0, 0]), gradient[0, 0, len(full.states) :]


class Wald:
    """Linear error propagation from `parameters` [P], which must be an optimum."""

    def __init__(self, problem: Problem, parameters: Floats) -> None:
        self._problem, self.parameters, self._shooting = problem, parameters, Shooting(problem)
        searched, space, data = problem.model.searched, problem.searched, problem.data
        self._point = point = self._shooting.at(space.coordinates(parameters[searched]), EXACT)
        self._size = np.maximum(np.abs(parameters), problem.space.unit)
        by_value = np.zeros((len(data), len(parameters)))
        by_value[:, searched] = point.jacobian / space.slope(parameters[searched])
        largest = np.zeros(len(problem.model.observables))
        np.maximum.at(largest, data.observable, np.abs(data.value))
        self._live = self._effective(by_value, largest[data.observable]).any(axis=0)

        self._sd = problem.noise.sd(point.residuals)
        leverage = self._decompose(by_value)
        # Estimating the parameters uses up part of each SD's data. A control that is 1 by definition adds none.
        freedom = [np.sum(1 - leverage[rows] - self._trivial()[rows]) for rows in problem.noise.groups]
        self.available = all(share > 0.5 for share in freedom)
        if freedom and self.available:
            for rows, share in zip(problem.noise.groups, freedom, strict=True):
                self._sd[rows] *= np.sqrt(len(rows) / share)
            self._decompose(by_value)
        self.quantile = float(stdtrit(max(min(freedom), 1.0), 0.975) if freedom else ndtri(0.975))

    def _trivial(self) -> Flags:
        trivial = np.zeros(len(self._problem.data), dtype=bool)
        for place, observable in enumerate(self._problem.model.spec.observables.values()):
            trivial |= observable.normalised & self._problem.controls(place) & (self._problem.data.value == 1)
        return trivial

    def _effective(self, gradients: Floats, magnitude: Floats) -> Flags:
        return np.asarray(~(np.abs(gradients) * self._size <= NO_EFFECT * magnitude[..., None]))

    def _decompose(self, by_value: Floats) -> Floats:
        """Split the directions in parameter space into determined and undetermined. Returns the leverages [R]."""
        weighted = by_value[:, self._live] / self._sd[:, None]
        self._norms = np.linalg.norm(weighted, axis=0)
        left, singular, right = np.linalg.svd(weighted / self._norms, full_matrices=len(weighted) < len(self._norms))
        rank = int((singular > SINGULAR * singular.max(initial=0)).sum())
        self._root, self._null = right[:rank].T / singular[:rank], right[rank:].T
        return np.asarray(np.square(left[:, :rank]).sum(axis=1))

    def se(self, gradients: Floats, magnitude: Floats) -> Floats:
        """The standard errors of quantities of this size with these gradients [..., P], NaN where undetermined."""
        effective = self._effective(gradients, magnitude)
        live = (gradients * effective.any(axis=-1, keepdims=True))[..., self._live] / self._norms
        leaks = np.linalg.norm(live @ self._null, axis=-1) > LEAKAGE * np.linalg.norm(live, axis=-1)
        undetermined = leaks | effective[..., ~self._live].any(axis=-1) | (not self.available)
        return np.where(undetermined, np.nan, np.linalg.norm(live @ self._root, axis=-1))

    @cached_property
    def intervals(self) -> list[Interval]:
        """Of the parameters, then of the definitions made of them."""
        formulas = self._problem.model.derived.values()
        return [*map(self._of_parameter, range(len(self.parameters))), *map(self._of_definition, formulas)]

    def covers(self, parameters: Floats) -> bool:
        """Whether other values lie within every limit."""
        return not any(
            value < one.low or value > one.high for value, one in zip(parameters, self.intervals, strict=False)
        )

    def _of_parameter(self, place: int) -> Interval:
        space, value = self._problem.space, self.parameters[place]
        se = float(self.se(np.eye(len(self.parameters))[place], np.array(0.0)))
        reach = self.quantile * se
        low, high = value - reach, value + reach
        if not space.signed[place] and reach > value:
            # Too wide to be linear. The data bound either the parameter or its reciprocal: a refit tells which.
            low = value / (1 + reach / value)
            low, high = (
                (np.nan, high) if self._rejects(place, high) else (low if self._rejects(place, low) else np.nan, np.nan)
            )
        return Interval(se, low if low > space.low[place] else np.nan, high if high < space.high[place] else np.nan)

    def _rejects(self, place: int, limit: float) -> bool:
        """Whether holding a parameter at `limit` costs at least a quarter of what the linear model predicts."""
        problem = self._problem
        if not problem.space.low[place] < limit < problem.space.high[place]:
            return False
        held, values = list(problem.model.searched).index(place), self.parameters.copy()
        values[place] = limit
        try:
            refit = self._shooting.refine(problem.searched.coordinates(values[problem.model.searched]), held)
        except SolverError:
            return False
        rise = np.sum((refit.residuals / self._sd) ** 2) - np.sum((self._point.residuals / self._sd) ** 2)
        return bool(rise > self.quantile**2 / 4)

    def _of_definition(self, formula: Expr) -> Interval:
        problem = self._problem
        value, gradient = definition(problem, formula, self.parameters)
        se = float(self.se(gradient, np.array(abs(value))))
        reach = self.quantile * se
        lows = zip(problem.model.full.parameters, problem.space.low, strict=True)
        positive = formula.xreplace({p: sympy.Dummy(positive=True) for p, low in lows if low >= 0}).is_nonnegative
        return Interval(se) if positive and reach > value else Interval(se, value - reach, value + reach)
