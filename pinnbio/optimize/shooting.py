"""The nearest maximum of the likelihood, through the solver."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from pinnbio.optimize.descent import COARSE, FINE, ROUGH, descend, gain_nearby
from pinnbio.optimize.objective import Objective, Point
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, Ints

BESIDE, WITHIN_ONE_SE = 0.01, 0.1  # distances in every coordinate at which a descent joins a known optimum
HOPELESS = 1.0  # in log-likelihood: an optimum this far behind the best is not polished
FLAT = 1.0  # a standard error of the coordinates, past which an optimum is a valley
LEVEL = 0.01  # in log-likelihood: a height above its floor at which a descent has arrived
# A descent ends when so many steps gain less than CRAWL, or close less than the share PACE of its gap to the best.
WATCHED, CRAWL, PACE = 8, 0.005, 0.05


@dataclass(frozen=True)
class Tether:
    """A normal prior on the coordinates for a first descent. It leads off plateaus, and keeps parameters in play."""

    centre: Floats
    sd: Floats


class Shooting:
    """Descents that arrive at one optimum share their last, costly steps. Those that start together share all."""

    def __init__(self, problem: Problem, best: float = np.inf, allowance: float = np.inf) -> None:
        """`best` is the least value of an earlier round. Descents that trail it end after this `allowance` of work."""
        self.objective, self._best, self._allowance = Objective(problem), best, allowance
        self._known: list[Point] = []
        self._floors: list[float] = []  # of valleys, in a group. Those are too many to follow each descent along one.
        self._ways: list[tuple[Floats, Point]] = []  # from a start to its end
        self._shaping = np.array([k not in self.objective.scales for k in range(len(problem.model.searched))])

    def hurry(self, best: float) -> None:
        """From now on, a descent that trails this value ends where it starts."""
        self._best, self._allowance = best, -1

    def _joined(self, q: Floats) -> Point | None:
        for known in self._known:
            gap = (q - known.q) * self._shaping
            distance = np.abs(gap).max()
            if distance < BESIDE or (distance < WITHIN_ONE_SE and np.square(known.root @ gap).sum() < 1):
                return known
        return None

    def _is_level(self, point: Point) -> bool:
        return any(-CRAWL < point.value - floor < LEVEL for floor in self._floors) and (
            gain_nearby(point, self.objective.space.bounds) < CRAWL
        )

    def _stop(self, gain: float, best: float) -> Callable[[Point], bool]:
        """At a known optimum, or when a descent crawls: along a valley to nowhere, or too slowly to catch up."""
        values: list[float] = []

        def stop(point: Point) -> bool:
            values.append(point.value)
            slow = len(values) > WATCHED and values[-1 - WATCHED] - point.value < max(gain, PACE * (point.value - best))
            spent = self.objective.sampler.work > self._allowance and not point.value < best < np.inf
            return slow or spent or self._is_level(point) or self._joined(point.q) is not None

        return stop

    def around(self, q: Floats, held: Ints) -> Floats:
        """The best coordinates, roughly, with those at the places `held` as they are."""
        fixed, (low, high) = np.isin(np.arange(len(q)), held), self.objective.space.bounds
        at = partial(self.objective.at, rtol=ROUGH.rtol, rough=True)
        return descend(at, at(q), (np.where(fixed, q, low), np.where(fixed, q, high)), ROUGH).q

    def _roughly(self, q: Floats, tether: Tether | None) -> Floats:
        def at(q: Floats) -> Point:
            point = self.objective.at(q, ROUGH.rtol, rough=True)
            return point if tether is None else point.pulled((q - tether.centre) / tether.sd, np.diag(1 / tether.sd))

        return descend(at, at(q), self.objective.space.bounds, ROUGH, self._stop(10 * ROUGH.gain, np.inf)).q

    def refine(self, q: Floats, tether: Tether | None = None) -> Point:
        """Descend from `q`. Raises `SolverError` if `q` cannot be solved."""
        if tether:
            return self._descended(q, tether)
        for start, end in self._ways:
            if np.abs((q - start) * self._shaping).max() < BESIDE:
                return end
        self._ways.append((q, end := self._descended(q, None)))
        return end

    def _descended(self, q: Floats, tether: Tether | None) -> Point:
        objective, bounds = self.objective, self.objective.space.bounds
        worth_polishing = min([self._best - CRAWL, *(known.value + HOPELESS for known in self._known)])
        # SDs estimated far from the optimum favour whichever observable happens to fit, so the first pass has none.
        if (tether or not objective.noise.plain) and not self._joined(q):
            q = self._roughly(q, tether)
        for precision in (COARSE, FINE):
            if known := self._joined(q):
                return known
            point = (at := partial(objective.at, rtol=precision.rtol))(q)
            # The coarse solver's own error may be all that has held the descent back, so only the fine one can tell.
            if (
                precision is FINE
                and point.value - 2 * gain_nearby(point, bounds) > worth_polishing
                and not objective.noise.is_within(point.score, 0.01)
            ):
                return point
            if self._allowance < 0 and point.value > self._best + HOPELESS:
                return point
            point = descend(at, point, bounds, precision, self._stop(CRAWL, self._best))
            if precision is COARSE and self._is_level(point):
                return point
            q = point.q
        self._known.append(point)
        if objective.problem.labels and np.linalg.svd(point.root, compute_uv=False).min() < 1 / FLAT:
            self._floors.append(point.value)
        return point
