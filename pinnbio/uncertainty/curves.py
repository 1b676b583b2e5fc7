"""Curves as the targets of walks. A curve's targets are its rows [R] times its columns [V], in one flat sequence."""

from abc import ABC, abstractmethod
from contextlib import suppress

import numpy as np

from pinnbio.ode.curves import solved_curves, windowed
from pinnbio.ode.formulas import SolverError, linearised
from pinnbio.ode.sampler import Sampler
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, Ints
from pinnbio.uncertainty.fits import Fits, Pulls
from pinnbio.uncertainty.likelihood import Likelihood


def gradients(problem: Problem, parameters: Floats, time: Floats, conditions: Floats) -> Floats:
    """Return the gradients [R, V, P] of the variables as they are shown, by the parameters' values."""
    slope = problem.space.slope(parameters)

    def raw(time: Floats, conditions: Floats) -> Floats:
        sampler = Sampler(problem, problem.model.full, time, conditions)
        return sampler.by_parameter(sampler.linearise(parameters, slope, 1e-8)[1], len(parameters)) / slope

    return windowed(problem, raw)(time, conditions)


class CurveTargets(ABC):
    """Parameters are values [B, P]. Where the solver fails, results are NaN."""

    @abstractmethod
    def values(self, parameters: Floats) -> Floats:
        """Return the curves [B, R, V]."""

    @abstractmethod
    def gradients(self, parameters: Floats) -> Floats:
        """Return their gradients [B, R, V, P]."""

    @abstractmethod
    def descend(self, likelihood: Likelihood, pulls: Pulls) -> Fits:
        """Return the best fits with one point of a curve pulled to a position."""


class ModelCurves(CurveTargets):
    """The variables number `columns` of a problem's model, at the rows `time` [R] and `conditions` [R, C]."""

    def __init__(self, problem: Problem, time: Floats, conditions: Floats, columns: Ints) -> None:
        self._problem = problem
        self._time = time
        self._conditions = conditions
        self._columns = columns

    def _values(self, own, rows):
        from functools import partial

        return windowed(self._problem, partial(solved_curves, self._problem, own))(
            self._time[rows], self._conditions[rows]
        )[:, self._columns]

    def values(self, parameters: Floats) -> Floats:
        return np.array([self._values(own, slice(None)) for own in parameters])

    def gradients(self, parameters: Floats) -> Floats:
        found = np.full((len(parameters), len(self._time), len(self._columns), parameters.shape[1]), np.nan)
        for row, own in enumerate(parameters):
            with suppress(SolverError):
                found[row] = gradients(self._problem, own, self._time, self._conditions)[:, self._columns]
        return found

    def descend(self, likelihood: Likelihood, pulls: Pulls) -> Fits:
        def at(targets, q):
            parameters = likelihood.parameters(q)
            values = np.full(len(q), np.nan)
            slopes = np.full(parameters.shape, np.nan)
            for place, (target, own) in enumerate(zip(targets, parameters)):
                row, column = divmod(target, len(self._columns))
                with suppress(SolverError):
                    values[place] = self._values(own, [row])[0, column]
                    slopes[place] = gradients(self._problem, own, self._time[[row]], self._conditions[[row]])[
                        0, self._columns[column]
                    ]
            return values, likelihood.by_coordinates(slopes, q)

        return likelihood.pulled(pulls, at)


class FunctionCurve(CurveTargets):
    """An unknown function at the arguments `at` [R]. It is a weighted sum of its coefficients."""

    def __init__(self, problem: Problem, name: str, at: Floats) -> None:
        model = problem.model
        full = model.full
        binding = model.binding(full, problem.data.experiments[:1])[0]
        states = np.tile(at[:, None], len(full.states))  # Whichever of time and the states is its argument is `at`.
        evaluate = linearised(full, (model.functions[name],))
        _, partials = evaluate(at, states, problem.space.start[binding], np.zeros(len(full.conditions)))
        self._weights = np.zeros((len(at), len(model.parameters)))
        self._weights[:, binding] = partials[:, 0, len(full.states) :]

    def values(self, parameters: Floats) -> Floats:
        return np.asarray(parameters @ self._weights.T)[..., None]

    def gradients(self, parameters: Floats) -> Floats:
        return np.tile(self._weights[:, None], (len(parameters), 1, 1, 1))

    def descend(self, likelihood: Likelihood, pulls: Pulls) -> Fits:
        def at(targets: Ints, q: Floats) -> tuple[Floats, Floats]:
            weights = self._weights[targets]
            return (weights * likelihood.parameters(q)).sum(axis=1), likelihood.by_coordinates(weights, q)

        return likelihood.pulled(pulls, at)
