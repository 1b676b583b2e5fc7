"""Sobol indices: the share of an output's variance that each parameter causes, alone and with the others.

SciPy computes them, by the estimators of Saltelli and others (2010).
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from pinnbio.analysis.rows import condition_headers
from pinnbio.errors import InputError, suggest
from pinnbio.ode.sampler import Sampler
from pinnbio.optimize.member import Advance
from pinnbio.problem.problem import Problem
from pinnbio.settings import Seeds
from pinnbio.shapes import Floats
from pinnbio.tasks.settings import Sensitivity

COLUMNS = ["variable", "time", "parameter", "first", "total", "range_low", "range_high"]
BLOCK = 256  # solves in one call, which fill the cores and still let the progress bar move
RTOL = 1e-7  # far below the sampling error of an index
FLAT = 10 * RTOL  # an output with a smaller relative range is moved only by the solver's error, and has no indices
SAMPLING_ERROR = 0.1  # by which an index may pass what is possible, before the ranking of the parameters is in doubt


class _Outputs:
    """The chosen variables at one time in every experiment, as a function of the parameters that reach them."""

    def __init__(self, problem: Problem, variables: list[str], time: float) -> None:
        model = problem.model
        places = [model.variable(name) for name in variables]
        equations = model.full.reaching([model.full.outputs[place] for place in places])
        self.variables = variables
        self.reaching: list[int] = model.places(equations).tolist()
        if not self.reaching:
            raise InputError(f"No parameter affects {', '.join(variables)}. Choose others with sensitivity.of=[...].")
        self._problem = problem

        # An observable with increments is its change since the start of its window.
        windows = [problem.windows.get(place - len(model.states)) for place in places]
        starts = [time if window is None else max(time - window, model.initial_time) for window in windows]
        times = np.unique([*starts, time])
        self._is_increment = np.array([window is not None for window in windows])
        self._start_places = times.searchsorted(starts)
        self._sampler = Sampler.grid(problem, equations, times, problem.data.experiments)

    def at(self, parameters: Floats) -> Floats:
        """Return the outputs [B, E * variables] at these values [B, K] of the parameters that reach them."""
        count = len(self.variables)
        values = self._sampler.batch(parameters, rtol=RTOL).values
        values = values.reshape(len(parameters), len(self._problem.data.experiments), -1, count)
        at_start = values[:, :, self._start_places, np.arange(count)]
        outputs = values[:, :, -1] - np.where(self._is_increment, at_start, 0)
        outputs = outputs.reshape(len(parameters), -1)
        is_solved = np.isfinite(outputs).all(axis=1)
        if not is_solved.all():
            raise self._unsolvable(parameters[~is_solved][0])
        return outputs

    def _unsolvable(self, parameters: Floats) -> InputError:
        names = list(self._problem.model.parameters)
        pairs = zip(self.reaching, parameters, strict=True)
        where = ", ".join(f"{names[place]} = {value:.3g}" for place, value in pairs)
        return InputError(f"The model has no finite solution at {where}. Narrow sensitivity.ranges or seeds.spread.")


def sobol(problem: Problem, plan: Sensitivity, seeds: Seeds, advance: Advance) -> pd.DataFrame:
    """Return sensitivity.csv. Parameters are log-uniform in their ranges, or uniform where a range includes 0."""
    model = problem.model
    experiments = problem.data.experiments
    ranges = _ranges(problem, plan, seeds.spread)
    time = problem.data.times.max(initial=-np.inf) if plan.time is None else plan.time
    is_too_early = time <= model.initial_time and not model.spec.is_timeless
    if is_too_early:
        raise InputError("task=sensitivity needs a time after the initial one. Give it with sensitivity.time.")
    if (ranges[:, 0] >= ranges[:, 1]).any():
        raise InputError("task=sensitivity needs a range for each parameter. Give sensitivity.ranges, or seeds.spread.")
    outputs = _Outputs(problem, plan.of or list(model.observables), time)

    # A parameter that reaches no output keeps the index 0.
    shape = (len(experiments), len(outputs.variables), -1)
    indices = np.zeros((2, *shape[:2], len(model.parameters)))
    found = _indices(outputs, ranges[outputs.reaching], plan.samples, seeds.first, advance)
    indices[..., outputs.reaching] = found.reshape(2, *shape)
    first, total = indices

    levels = dict(zip(condition_headers(model.conditions, COLUMNS), model.written(experiments), strict=True))
    names = list(model.parameters)
    rows = []
    for place in np.ndindex(first.shape):
        experiment, variable, parameter = place
        row: dict[str, Any] = {"variable": outputs.variables[variable]}
        row |= {header: column[experiment] for header, column in levels.items()}
        row |= {"time": time, "parameter": names[parameter], "first": first[place], "total": total[place]}
        row |= {"range_low": ranges[parameter, 0], "range_high": ranges[parameter, 1]}
        rows.append(row)
    return pd.DataFrame(rows)


def is_imprecise(indices: pd.DataFrame) -> bool:
    """Tell whether sampling error shows, since true indices have 0 <= first <= total <= 1."""
    excess = np.max([-indices["first"], indices["first"] - indices["total"], indices["total"] - 1])
    return bool(excess > SAMPLING_ERROR)


def _ranges(problem: Problem, plan: Sensitivity, spread: float) -> Floats:
    """Return each parameter's range [P, 2]: the plan's, or else that within `spread` of its start."""
    names = list(problem.model.parameters)
    low, high = problem.space.box(spread)
    ranges = np.column_stack([problem.space.values(low), problem.space.values(high)])
    for name, given in plan.ranges.items():
        if name not in names:
            raise InputError(f"sensitivity.ranges: '{name}' is no parameter. {suggest(name, names)}")
        ranges[names.index(name)] = given
    return ranges


def _indices(outputs: _Outputs, ranges: Floats, samples: int, seed: int, advance: Advance) -> Floats:
    """Return the first-order and total indices [2, outputs, K] of the parameters with these ranges [K, 2].

    SciPy drops an axis of length 1, so it is given a spare output and, where needed, a spare parameter.
    """
    count = len(ranges)
    distributions = [_distribution(low, high) for low, high in ranges]
    if count == 1:
        distributions.append(stats.uniform())
    solves = samples * (count + 2)

    def evaluate(points: Floats) -> Floats:
        """Return the outputs [outputs + 1, samples] at the points [parameters, samples]."""
        blocks = []
        for first in range(0, points.shape[1], BLOCK):
            blocks.append(outputs.at(points[:count, first : first + BLOCK].T))
            advance(len(blocks[-1]) / solves)
        values = np.concatenate(blocks).T
        is_flat = np.ptp(values, axis=1) <= FLAT * np.abs(values).max(axis=1)
        values[is_flat] = 0
        return np.vstack([values, np.zeros(points.shape[1])])

    with np.errstate(all="ignore"):
        result = stats.sobol_indices(func=evaluate, n=samples, dists=distributions, rng=seed)
    return np.array([result.first_order, result.total_order])[:, :-1, :count]


def _distribution(low: float, high: float) -> Any:
    if low > 0:
        return stats.loguniform(low, high)
    return stats.uniform(low, high - low)
