"""A second solution of a model, to check reported curves against.

It shares only the equations with the engine that fits use. Formulas become plain Python, SciPy integrates them, and
doses, switches and events are found in another way, so that a mistake in the engine shows as a mismatch.
"""

from dataclasses import replace

import numpy as np

from pinnbio.ode.check.experiment import Experiment
from pinnbio.ode.check.system import CannotCheck, system_of
from pinnbio.ode.check.walk import observed_curves
from pinnbio.ode.curves import largest_gap
from pinnbio.problem.problem import Problem
from pinnbio.shapes import GRID_TIMES, Floats

AGREES = 1e-6  # a gap that the tolerances of the two solvers explain
INCONCLUSIVE = 1e-3  # a gap from which it matters whose error it is
SAME_ORDER = 10  # a gap within this many times the check's own error may be that error
OFF_BEAT = (3 - 5**0.5) / 2  # a share of the grid's step that is far from every simple fraction


def independent_curves(
    problem: Problem, parameters: Floats, times: Floats, settings: Floats, careful: bool = False
) -> Floats:
    """Return the observables [E, T, O] at these rising times, or NaN throughout if SciPy finds no solution.

    A `careful` solution is slower. It follows states down to 1e-100 of their size, from where they may grow back.
    """
    model = problem.model
    system = system_of(model.search, model.initial_time)
    values = parameters[model.searched][model.binding(model.search, settings)]
    curves = np.empty((len(settings), len(times), len(model.observables)))
    steady_states: dict[tuple[float, ...], Floats] = {}
    try:
        for place, conditions in enumerate(settings):
            experiment = Experiment.of(problem, system, values[place], conditions)
            experiment = replace(experiment, steady_states=steady_states)
            curves[place] = observed_curves(experiment, times, problem.typical, careful)[:, : len(model.observables)]
    except CannotCheck:
        curves[:] = np.nan
    return curves


def check_times(problem: Problem) -> Floats:
    """Return even times from the initial one to the horizon, at which to compare curves.

    A model with jumps is compared off the round times. Rounding decides on which side of an event such a time falls.
    """
    times = problem.times(GRID_TIMES)
    if problem.model.search.jumps:
        times[1:] -= OFF_BEAT * (times[1] - times[0])
    return times


def mismatch(problem: Problem, parameters: Floats, times: Floats, settings: Floats, reported: Floats) -> float:
    """Return the largest gap of the observables `reported` [E, T, O] from SciPy's, over each one's largest value.

    It is NaN if SciPy finds no solution. So is a large gap, unless the quick and the careful solution agree far
    better than that. They do not in a chaotic model, or where a state grows back from below their tolerances.
    """
    quick = independent_curves(problem, parameters, times, settings)
    gap = float(largest_gap(reported, quick).max())
    if gap <= AGREES:
        return gap
    careful = independent_curves(problem, parameters, times, settings, careful=True)
    gap = min(gap, float(largest_gap(reported, careful).max()))
    if gap <= INCONCLUSIVE:
        return gap
    # The logarithm of a state below the tolerance is noise too, and may be undefined.
    is_missing = np.isnan(careful).all() or (np.isnan(careful) & np.isfinite(reported)).any()
    own_error = largest_gap(careful, quick).max()
    return np.nan if is_missing or gap < SAME_ORDER * own_error else gap
