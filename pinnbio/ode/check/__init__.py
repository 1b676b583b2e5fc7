"""A second solution of a model, to check reported curves against.

It shares only the equations with the engine that fits use. Formulas become plain Python, SciPy integrates them, and
doses, switches and events are found in another way, so that a mistake in the engine shows as a mismatch.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from pinnbio.ode.check.stacks import Case, independent_curves
from pinnbio.ode.curves import largest_gap
from pinnbio.problem.problem import Problem
from pinnbio.shapes import GRID_TIMES, Floats, places_by

AGREES = 1e-6  # a gap that the tolerances of the two solvers explain
INCONCLUSIVE = 1e-3  # a gap from which it matters whose error it is
SAME_ORDER = 10  # a gap within this many times the check's own error may be that error
OFF_BEAT = (3 - 5**0.5) / 2  # a share of the grid's step that is far from every simple fraction


@lru_cache(maxsize=16)  # Groups mostly share their times.
def _even_times(origin: float, horizon: float, off_beat: bool) -> Floats:
    times = np.linspace(origin, horizon, GRID_TIMES)
    if off_beat:
        times[1:] -= OFF_BEAT * (times[1] - times[0])
    return times


def check_times(problem: Problem) -> Floats:
    """Return even times from the initial one to the horizon, at which to compare curves.

    A model with jumps is compared off the round times. Rounding decides on which side of an event such a time falls.
    """
    return _even_times(problem.model.initial_time, problem.horizon, bool(problem.model.search.jumps))


def _closer_look(case: Case, reported: Floats) -> float:
    """Return the gap of curves that did not agree at once. It depends on no other case."""
    (quick,) = independent_curves([case])
    (careful,) = independent_curves([case], careful=True)
    gap = float(min(largest_gap(reported, quick).max(), largest_gap(reported, careful).max()))
    if gap <= INCONCLUSIVE:
        return gap
    # The logarithm of a state below the tolerance is noise too, and may be undefined.
    is_missing = np.isnan(careful).all() or (np.isnan(careful) & np.isfinite(reported)).any()
    own_error = largest_gap(careful, quick).max()
    return np.nan if is_missing or gap < SAME_ORDER * own_error else gap


def mismatches(cases: Sequence[Case], reported: Sequence[Floats]) -> Floats:
    """Return each case's largest gap of the observables `reported` [E, T, O] from SciPy's, over each one's size.

    It is NaN if SciPy finds no solution. So is a large gap, unless the quick and the careful solution agree far
    better than that. They do not in a chaotic model, or where a state grows back from below their tolerances.
    """
    quick = independent_curves(cases)
    gaps = np.empty(len(cases))
    for places in places_by(curves.shape for curves in quick).values():
        ours = np.concatenate([reported[place] for place in places], axis=2)
        theirs = np.concatenate([quick[place] for place in places], axis=2)
        gaps[places] = largest_gap(ours, theirs).reshape(len(places), -1).max(axis=1)
    for place in np.flatnonzero(gaps > AGREES).tolist():
        gaps[place] = _closer_look(cases[place], reported[place])
    return gaps
