"""Taking back a spike that a fit has put between its samples for next to no gain.

With few samples, a curve can often come a hair closer to one of them by a peak that no sample sees. The likelihood
then has no maximum, and a descent makes that peak as high as its tolerance allows. An equally good fit nearer to the
model's starts is reported instead.
"""

from dataclasses import replace

import numpy as np

from pinnbio.ode.curves import on_grid, windowed
from pinnbio.ode.formulas import SolverError
from pinnbio.optimize.descent import FINE
from pinnbio.optimize.member import TIE, Member, best_of
from pinnbio.optimize.nearest import nearest_within
from pinnbio.optimize.objective import Objective
from pinnbio.shapes import GRID_TIMES

SPIKE = 3.0  # times an observable's largest measurement: more than a peak that merely falls between two samples
ALLOWANCE = 0.75 * TIE  # in log-likelihood, so that the fit still ties with the spike, for profiles and other methods
WORTHWHILE = 0.8  # of the spike's height. If no equally good fit is lower than this, the data ask for the spike.
BISECTIONS = 8  # which find the pull to within 5%
PULLING = replace(FINE, rtol=1e-7, gain=1e-4, solves=60)  # to within a hundredth of the allowance


def _height(member: Member) -> float:
    """Return the most that an observable reaches up to the last sample, in multiples of its largest measurement."""
    problem = member.problem
    data = problem.data
    times = np.linspace(problem.model.initial_time, data.times.max(initial=problem.model.initial_time), GRID_TIMES)
    curves = on_grid(windowed(problem, member.curves), times, data.experiments)
    sizes = np.abs(curves[..., len(problem.model.states) :])
    highest = sizes.max(axis=(0, 1), where=np.isfinite(sizes), initial=0)
    largest = np.zeros(len(highest))
    np.maximum.at(largest, data.observable, np.abs(data.value))
    is_measured = largest > 0
    return float((highest[is_measured] / largest[is_measured]).max(initial=0))


def _nearest_equal(best: Member) -> Member:
    """Return the member with the fit nearest to the model's starts, among those that are as good."""
    assert best.parameters is not None
    problem = best.problem
    objective = Objective(problem)
    fits = np.vstack([problem.coordinates(best.parameters), problem.searched.centre])
    point = objective.at(nearest_within(objective, fits, best.value + ALLOWANCE, PULLING, BISECTIONS))
    return replace(best, parameters=problem.all_parameters(point.q), score=point.score, value=point.value)


def without_spike(members: list[Member]) -> list[Member]:
    """Return one problem's members, with those at the best fit moved off a spike that the data do not ask for."""
    best = best_of(members)
    if not best.is_in_a_valley:
        return members
    height = _height(best)
    if height < SPIKE:
        return members
    try:
        lower = _nearest_equal(best)
    except SolverError:
        return members
    if _height(lower) > WORTHWHILE * height:
        return members
    moved = []
    for member in members:
        is_on_the_spike = member.value <= lower.value or (member.value <= best.value + TIE and member.is_in_a_valley)
        if is_on_the_spike:
            member = replace(member, parameters=lower.parameters, score=lower.score, value=lower.value)
        moved.append(member)
    return moved
