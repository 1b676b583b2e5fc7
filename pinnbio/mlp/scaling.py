"""The scales of an MLP's inputs, outputs and residuals."""

from dataclasses import dataclass
from types import ModuleType

import numpy as np

from pinnbio.device import Array
from pinnbio.problem.problem import Problem
from pinnbio.recipe import Training
from pinnbio.shapes import Floats

LOG_SIZE = 3.0  # errors in a logarithm, over this, are about as large as absolute ones over a curve's peak


@dataclass(frozen=True)
class Scaling:
    """One member's ranges of the inputs [1 + C], time first, and the offsets and scales of its outputs [X]."""

    low: Floats
    high: Floats
    offset: Floats
    scale: Floats

    @classmethod
    def of(cls, problem: Problem, training: Training, offset: Floats, scale: Floats) -> "Scaling":
        """Take the ranges from the problem. The offsets and scales count only if the training is `scaled`."""
        low = np.append(problem.model.initial_time, problem.data.conditions.min(axis=0))
        high = np.append(problem.horizon, problem.data.conditions.max(axis=0))
        for name, (_, top) in training.log_inputs.items():
            column = 1 + problem.model.condition(name)
            low[column] = 0
            high[column] = max(high[column], top)
        if not training.scaled:
            return cls(low, high, np.zeros_like(offset), np.ones_like(scale))
        return cls(low, high, offset, scale)


class InputMap:
    """Maps places [1 + C, ...] onto the range of a network's inputs. Its arrays are all NumPy's, or all torch's."""

    def __init__(self, training: Training, low: Array, high: Array, logged: Array, xp: ModuleType) -> None:
        """`low`, `high` and `logged` are [1 + C, ...]. The last tells which inputs are on a log scale."""
        self._xp = xp
        self._low = low
        self._logged = logged
        self._least, greatest = training.inputs
        length = self._from_low(high)
        self._gain = (greatest - self._least) / xp.where(length > 0, length, 1)

    def _from_low(self, places: Array) -> Array:
        """Return each input's distance from the low end of its range, on its own scale."""
        return self._xp.where(self._logged, self._xp.log1p(places), places - self._low)

    def __call__(self, places: Array) -> Array:
        return self._from_low(places) * self._gain + self._least

    def slopes(self, places: Array) -> Array:
        return self._gain / self._xp.where(self._logged, 1 + places, 1)


def logged_inputs(problem: Problem, training: Training) -> list[bool]:
    """Tell for the time and for each condition whether it is on a log scale."""
    return [False, *(name in training.log_inputs for name in problem.model.conditions)]


def observable_sizes(problem: Problem) -> Floats:
    """Return each observable's largest measurement [O]."""
    sizes = np.zeros(len(problem.model.observables))
    np.maximum.at(sizes, problem.data.observable, np.abs(problem.data.value))
    return np.where(sizes > 0, sizes, 1.0)


def residual_weights(problem: Problem, scaled: bool) -> Floats:
    """Return the factors [R] on the residuals that make the sum of their squares a weighted mean."""
    data = problem.data
    sd = problem.noise.relative_sd(data.value)
    if not scaled:
        return 1 / sd / len(data) ** 0.5
    # An SD then weighs rows within an observable, and leaves the balance between the terms alone.
    precision = sd**-2.0
    rows_of_observable = np.bincount(data.observable)[data.observable]
    precision *= rows_of_observable / np.bincount(data.observable, precision)[data.observable]
    size = np.where(problem.noise.logged, LOG_SIZE, observable_sizes(problem)[data.observable])
    return np.sqrt(precision / len(data)) / size
