"""Curves of all the variables, from the solver or from anything else that gives them."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from pinnbio.data.measurements import Measurements
from pinnbio.ode.formulas import SolverError
from pinnbio.ode.sampler import TOLERANCE, Sampler
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, grid_rows

# From times [R] and conditions [R, C] to all the variables [R, V, ...]. Increments are not yet taken.
Curves = Callable[[Floats, Floats], Floats]


def solved_curves(
    problem: Problem, parameters: Floats | None, time: Floats, conditions: Floats, rtol: float = TOLERANCE
) -> Floats:
    """Return the variables [R, V] by the solver, NaN where it fails. States that no observable needs may fail alone."""
    model = problem.model
    curves = np.full((len(time), len(model.variables)), np.nan)
    if parameters is None:
        return curves
    for equations, first in ((model.full, 0), (model.search, len(model.states))):
        with suppress(SolverError):
            values = Sampler(problem, equations, time, conditions).values(parameters[model.places(equations)], rtol)
            curves[:, first:] = values[:, : curves.shape[1] - first]
            break
    return curves


def windowed(problem: Problem, curves: Curves) -> Curves:
    """Return the curves as they are shown: an observable with increments becomes its change over its window."""

    def shown(time: Floats, conditions: Floats) -> Floats:
        earlier = [np.maximum(time - window, problem.model.initial_time) for window in problem.windows.values()]
        copies = 1 + len(earlier)
        stacked = curves(np.concatenate([time, *earlier]), np.tile(conditions, (copies, 1)))
        values, *before = np.split(stacked, copies)
        for observable, start in zip(problem.windows, before, strict=True):
            variable = len(problem.model.states) + observable
            values[:, variable] -= start[:, variable]
        return values

    return shown if problem.windows else curves


def on_grid(curves: Curves, times: Floats, experiments: Floats) -> Floats:
    """Return the variables [E, T, V]."""
    values = curves(*grid_rows(times, experiments))
    return values.reshape(len(experiments), len(times), -1)


def predicted(problem: Problem, curves: Curves, data: Measurements) -> Floats:
    """Return what the curves give [R] for these measurements."""
    return data.pick(curves(*data.places)[:, len(problem.model.states) :])


def largest_gap(curves: Floats, reference: Floats) -> Floats:
    """Return for each variable of curves [E, T, V] the largest gap from the reference over its own largest value."""
    defined = np.isfinite(curves) | np.isfinite(reference)  # such as the logarithm of a state that starts at 0
    with np.errstate(all="ignore"):
        gap = np.abs(curves - reference).max(axis=(0, 1), where=defined, initial=0)
        size = np.abs(curves).max(axis=(0, 1), where=defined, initial=0)
        relative = gap / np.where(size > 0, size, 1)
    return np.where(np.isnan(relative), np.inf, relative)
