"""Choosing one fit among many that are equally good, by a rule that does not depend on where descents ended."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pinnbio.optimize.descent import FINE, TemporaryPriors, descend
from pinnbio.optimize.member import TIE, Member, best_of
from pinnbio.optimize.objective import Objective
from pinnbio.shapes import Floats

# The SD of a prior around the starts, in coordinates: from one that holds them, to one that moves no fit by TIE.
NARROWEST = 1e-3
WIDEST = 1e3
BISECTIONS = 24  # which find that SD to a millionth
EXACT = replace(FINE, gain=1e-12, ridge=0.0)  # the prior itself determines every direction


def nearest_to_start(members: Sequence[Member]) -> Floats | None:
    """Return the parameters [P] nearest to the model's starts, among all fits that tie with the best member's.

    Distance is in the search's coordinates, and so in factors. That point is the best fit under a normal prior around
    the starts, whose width is found by bisection. There is none if no member could be solved.
    """
    best = best_of(members)
    if best.parameters is None:
        return None
    problem = best.problem
    objective = Objective(problem)
    centre = problem.searched.centre
    tied = [member.parameters for member in members if member.value <= best.value + TIE]
    starts = np.vstack([centre, problem.coordinates(np.array(tied))])
    nearest = problem.coordinates(best.parameters)
    narrow, wide = NARROWEST, WIDEST
    for _ in range(BISECTIONS):
        sd = (narrow * wide) ** 0.5
        fits = descend([objective], np.vstack([starts, nearest]), EXACT, priors=TemporaryPriors(centre, np.array(sd)))
        row = (fits.value + np.square((fits.q - centre) / sd).sum(axis=1) / 2).argmin()
        if fits.value[row] <= best.value + TIE:
            nearest = fits.q[row]
            wide = sd
        else:
            narrow = sd
    return problem.all_parameters(nearest)
