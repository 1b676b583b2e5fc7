"""Choosing one fit among many that are equally good, by a rule that does not depend on where descents ended."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pinnbio.optimize.descent import FINE, Precision, TemporaryPriors, descend
from pinnbio.optimize.member import TIE, Member, best_of
from pinnbio.optimize.objective import Objective
from pinnbio.shapes import Floats

# The SD of a prior around the starts, in coordinates: from one that holds them, to one that moves no fit by TIE.
NARROWEST = 1e-3
WIDEST = 1e3
EXACT_BISECTIONS = 24  # which find that SD to a millionth
EXACT = replace(FINE, gain=1e-12, ridge=0.0)  # the prior itself determines every direction


def nearest_within(objective: Objective, fits: Floats, limit: float, precision: Precision, bisections: int) -> Floats:
    """Return the coordinates [K] nearest to the model's starts at which the objective is no more than `limit`.

    Distance is in the search's coordinates, and so in factors. That point is the best fit under a normal prior around
    the starts, whose width is found by bisection. Descents set out from the `fits` [B, K], of which the first must be
    within the limit.
    """
    centre = objective.space.centre
    nearest = fits[0]
    narrow = NARROWEST
    wide = WIDEST
    for _ in range(bisections):
        sd = (narrow * wide) ** 0.5
        priors = TemporaryPriors(centre, np.array(sd))
        pulled = descend([objective], np.vstack([fits[1:], nearest]), precision, priors=priors)
        penalties = np.square((pulled.q - centre) / sd).sum(axis=1) / 2
        row = (pulled.value + penalties).argmin()
        if pulled.value[row] <= limit:
            nearest = pulled.q[row]
            wide = sd
        else:
            narrow = sd
    return np.asarray(nearest)


def nearest_to_start(members: Sequence[Member]) -> Floats | None:
    """Return the parameters [P] nearest to the model's starts, among all fits that tie with the best member's.

    There are none if no member could be solved.
    """
    best = best_of(members)
    if best.parameters is None:
        return None
    problem = best.problem
    limit = best.value + TIE
    tied = np.array([member.parameters for member in members if member.value <= limit])
    fits = np.vstack([problem.coordinates(best.parameters), problem.searched.centre, problem.coordinates(tied)])
    return problem.all_parameters(nearest_within(Objective(problem), fits, limit, EXACT, EXACT_BISECTIONS))
