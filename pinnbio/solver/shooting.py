"""The nearest maximum of the likelihood, through the solver."""

from functools import partial

import numpy as np

from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, Ints
from pinnbio.solver.descent import COARSE, FINE, descend
from pinnbio.solver.objective import Objective, Point

BESIDE, WITHIN_ONE_SE = 0.01, 0.1  # distances in every coordinate at which a descent joins a known optimum
HOPELESS = 5.0  # in log-likelihood: an optimum this far behind the best is not polished


class Shooting:
    """Descents that arrive at an optimum which an earlier one found share its last, costly steps."""

    def __init__(self, problem: Problem, best: float = np.inf) -> None:
        """`best` is the least value that other descents have reached."""
        self.objective, self._best = Objective(problem), best
        self._known: list[Point] = []
        self._shaping = np.array([k not in self.objective.scales for k in range(len(problem.model.searched))])

    def _joined(self, q: Floats) -> Point | None:
        for known in self._known:
            gap = (q - known.q) * self._shaping
            if (distance := np.abs(gap).max()) < BESIDE or (
                distance < WITHIN_ONE_SE and np.square(known.root @ gap).sum() < 1
            ):
                return known
        return None

    def around(self, q: Floats, held: Ints) -> Floats:
        """The best coordinates, roughly, with those at the places `held` as they are."""
        fixed, (low, high) = np.isin(np.arange(len(q)), held), self.objective.space.bounds
        at = partial(self.objective.at, rtol=COARSE.rtol, rough=True)
        return descend(at, at(q), (np.where(fixed, q, low), np.where(fixed, q, high)), COARSE).q

    def refine(self, q: Floats) -> Point:
        """Descend from `q`. Raises `SolverError` if `q` cannot be solved."""
        objective = self.objective
        # SDs estimated far from the optimum favour whichever observable happens to fit, so the first pass has none.
        for rough, precision in [(True, COARSE)] * (not objective.noise.plain) + [(False, COARSE), (False, FINE)]:
            if known := self._joined(q):
                return known
            at = partial(objective.at, rtol=precision.rtol, rough=rough)
            point = descend(at, at(q), objective.space.bounds, precision, lambda one: bool(self._joined(one.q)))
            q = point.q
            if not rough and point.value > self._best + HOPELESS:
                return point
        self._known.append(point)
        self._best = min(self._best, point.value)
        return point
