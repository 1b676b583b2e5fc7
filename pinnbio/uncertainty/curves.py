"""Curves as the targets of walks. A curve's targets are its rows [R] times its columns [V], in one flat sequence."""

from abc import ABC, abstractmethod
from functools import cached_property, lru_cache

import numpy as np

from pinnbio.model.equations import Equations
from pinnbio.ode.curves import windowed
from pinnbio.ode.formulas import linearised
from pinnbio.ode.sampler import Sampler
from pinnbio.optimize.targets import NONE, Source
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, Ints
from pinnbio.uncertainty.fits import Fits, Pulls
from pinnbio.uncertainty.likelihood import Likelihood, Outputs
from pinnbio.uncertainty.pulling import pulled

GRADIENT_TOLERANCE = 1e-8  # of the solver: tight enough to tell a parameter without effect from a weak one
LOOSEST_TOLERANCE = 1e-7  # for bands. The fit's own tolerance vouches only for the measured times.


def largest_sizes(curves: Floats) -> Floats:
    """Return the largest finite size [V] of each of the curves [R, V]."""
    return np.asarray(np.abs(curves).max(axis=0, where=np.isfinite(curves), initial=0))


def gradients(problem: Problem, parameters: Floats, time: Floats, conditions: Floats) -> Floats:
    """Return the gradients [R, V, P] of the variables as they are shown, by the parameters' values."""
    slope = problem.space.slope(parameters)

    def raw(time: Floats, conditions: Floats) -> Floats:
        sampler = Sampler(problem, problem.model.full, time, conditions)
        _, by_slot = sampler.linearise(parameters, slope, GRADIENT_TOLERANCE)
        return sampler.by_parameter(by_slot, len(parameters)) / slope

    return windowed(problem, raw)(time, conditions)


class CurveTargets(ABC):
    """Parameters are values [B, P]. Where the solver fails, results are NaN."""

    @abstractmethod
    def values(self, parameters: Floats) -> Floats:
        """Return the curves [B, R, V]."""

    @abstractmethod
    def gradients(self, parameters: Floats, sets: Ints, targets: Ints) -> Floats:
        """Return the gradients [N, P] of the `targets` [N], each at its own of the `sets` [N] of parameters."""

    @abstractmethod
    def descend(self, likelihood: Likelihood, pulls: Pulls) -> Fits:
        """Return the best fits with one point of a curve pulled to a position."""


@lru_cache(maxsize=32)
def _system_for(full: Equations, variables: tuple[int, ...]) -> tuple[Equations, Ints]:
    """Return a system without the states that these variables do not need, and their places among its outputs."""
    smallest = full.reaching([full.outputs[variable] for variable in variables])
    if len(smallest.states) == len(full.states):  # The full system's code is at hand already.
        return full, np.array(variables, dtype=np.intp)
    return smallest, np.arange(len(variables))


class ModelCurves(CurveTargets):
    """The variables number `columns` of a problem's model, at the rows `time` [R] and `conditions` [R, C]."""

    def __init__(self, problem: Problem, time: Floats, conditions: Floats, columns: Ints, rtol: float) -> None:
        self._problem = problem
        self._rtol = min(rtol, LOOSEST_TOLERANCE)
        equations, self._columns = _system_for(problem.model.full, tuple(columns.tolist()))
        self._places = problem.model.places(equations)
        self._rows = len(time)
        self._steps = np.inf  # of the solver at the first parameters that it is given, which are the best fit's
        # An observable with increments is its change over a window. Each such window adds a block of earlier rows.
        first_observable = len(problem.model.states)
        windows = {first_observable + place: window for place, window in problem.windows.items()}
        self._windowed = [place for place, column in enumerate(columns.tolist()) if column in windows]
        earlier = [np.maximum(time - windows[columns[place]], problem.model.initial_time) for place in self._windowed]
        every_condition = np.tile(conditions, (1 + len(earlier), 1))
        self._sampler = Sampler(problem, equations, np.concatenate([time, *earlier]), every_condition)

    def values(self, parameters: Floats) -> Floats:
        solutions = self._sampler.batch(parameters[:, self._places], rtol=self._rtol)
        if self._steps == np.inf and np.isfinite(solutions.values[0]).any():
            self._steps = solutions.steps[0]
        outputs = solutions.values
        curves = outputs[:, : self._rows, self._columns]
        for block, place in enumerate(self._windowed, 1):
            curves[:, :, place] -= outputs[:, block * self._rows : (block + 1) * self._rows, self._columns[place]]
        return curves

    def gradients(self, parameters: Floats, sets: Ints, targets: Ints) -> Floats:
        rows, places = np.divmod(targets, len(self._columns))
        block_of_column = np.zeros(len(self._columns), dtype=np.intp)
        block_of_column[self._windowed] = 1 + np.arange(len(self._windowed))
        increments = np.flatnonzero(block_of_column[places])
        earlier_rows = rows[increments] + self._rows * block_of_column[places[increments]]
        outputs = self._columns[places]
        wanted = (
            np.append(sets, sets[increments]),
            np.append(rows, earlier_rows),
            np.append(outputs, outputs[increments]),
        )
        slope = self._problem.space.slope(parameters)
        taken = self._places
        derivatives = self._sampler.derivatives_at(parameters[:, taken], slope[:, taken], self._rtol, wanted)
        by_slot, earlier = np.split(derivatives, [len(rows)])
        by_slot[increments] -= earlier
        gradients = np.zeros((len(rows), parameters.shape[1]))
        np.put_along_axis(gradients, taken[self._sampler.binding[rows]], by_slot, axis=1)
        return np.asarray(gradients / slope[sets])

    @cached_property
    def _outputs(self) -> Outputs:
        samples = self._sampler.sample.reshape(-1, self._rows)
        earlier = np.full((self._rows, len(self._columns)), NONE)
        earlier[:, self._windowed] = samples[1:].T
        source = Source(self._problem, self._sampler)
        outputs = np.tile(self._columns, self._rows)
        return Outputs([source], outputs, samples[0].repeat(len(self._columns)), earlier.ravel(), self._steps)

    def descend(self, likelihood: Likelihood, pulls: Pulls) -> Fits:
        return likelihood.pulled(pulls, self._outputs)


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

    def gradients(self, parameters: Floats, sets: Ints, targets: Ints) -> Floats:
        return self._weights[targets]

    def descend(self, likelihood: Likelihood, pulls: Pulls) -> Fits:
        def at(targets: Ints, q: Floats) -> tuple[Floats, Floats]:
            weights = self._weights[targets]
            return (weights * likelihood.parameters(q)).sum(axis=1), likelihood.by_coordinates(weights, q)

        return pulled(likelihood, pulls, at)
