"""Curves of all the variables, from the solver or from anything else that gives them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pinnbio.data.measurements import Measurements
from pinnbio.model.equations import Equations
from pinnbio.ode.sampler import TOLERANCE, Sampler, values_of_each
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, grid_rows, in_batches

# From times [R] and conditions [R, C] to all the variables [R, V, ...]. Increments are not yet taken.
Curves = Callable[[Floats, Floats], Floats]


class Request(NamedTuple):
    """The curves of a problem that are wanted, at the parameters [P], the times [R] and the conditions [R, C]."""

    problem: Problem
    parameters: Floats
    time: Floats
    conditions: Floats


def _solved_outputs(requests: Sequence[Request], equations: Equations, rtol: float) -> list[Floats | None]:
    samplers = [Sampler(one.problem, equations, one.time, one.conditions) for one in requests]
    p = [one.parameters[one.problem.model.places(equations)] for one in requests]
    return values_of_each(samplers, p, rtol)


def solved_curves_of(requests: Sequence[Request], rtol: float = TOLERANCE) -> list[Floats]:
    """Return each request's variables [R, V], NaN where the solver fails. Those of one model are one batch.

    States that no observable needs may fail alone.
    """

    def solve(alike: Sequence[Request]) -> list[Floats]:
        solved = zip(alike, _solved_outputs(alike, alike[0].problem.model.full, rtol), strict=True)
        return [_observables_alone(request, rtol) if curves is None else curves for request, curves in solved]

    # A batch has room for its longest request in every row, so only those of about one length go together.
    return in_batches(solve, requests, key=lambda request: (request.problem.model.full, len(request.time).bit_length()))


def _observables_alone(request: Request, rtol: float) -> Floats:
    """Return the variables [R, V], with NaN for the states."""
    model = request.problem.model
    curves = np.full((len(request.time), len(model.variables)), np.nan)
    (outputs,) = _solved_outputs([request], model.search, rtol)
    if outputs is not None:
        curves[:, len(model.states) :] = outputs[:, : len(model.observables)]
    return curves


def solved_curves(
    problem: Problem, parameters: Floats | None, time: Floats, conditions: Floats, rtol: float = TOLERANCE
) -> Floats:
    """Return the variables [R, V] of one problem, which are NaN without parameters."""
    if parameters is None:
        return np.full((len(time), len(problem.model.variables)), np.nan)
    (curves,) = solved_curves_of([Request(problem, parameters, time, conditions)], rtol)
    return curves


def with_window_starts(problem: Problem, time: Floats, conditions: Floats) -> tuple[Floats, Floats]:
    """Return these rows, and then the same at the start of each window over which an observable counts increments."""
    if not problem.windows:
        return time, conditions
    earlier = [np.maximum(time - window, problem.model.initial_time) for window in problem.windows.values()]
    return np.concatenate([time, *earlier]), np.tile(conditions, (1 + len(earlier), 1))


def over_windows(problem: Problem, curves: Floats) -> Floats:
    """Return the variables as they are shown, given the curves at the rows of `with_window_starts`."""
    if not problem.windows:
        return curves
    values, *before = np.split(curves, 1 + len(problem.windows))
    for observable, start in zip(problem.windows, before, strict=True):
        variable = len(problem.model.states) + observable
        values[:, variable] -= start[:, variable]
    return values


def windowed(problem: Problem, curves: Curves) -> Curves:
    """Return the curves as they are shown: an observable with increments becomes its change over its window."""
    return lambda time, conditions: over_windows(problem, curves(*with_window_starts(problem, time, conditions)))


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
        gap = np.where(defined, np.abs(curves - reference), 0).max(axis=(0, 1), initial=0)
        size = np.where(defined, np.abs(curves), 0).max(axis=(0, 1), initial=0)
        relative = gap / np.where(size > 0, size, 1)
    return np.where(np.isnan(relative), np.inf, relative)
