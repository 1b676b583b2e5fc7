"""Profile likelihood limits of a population: how far an estimand can be pulled before the best fit is too poor."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pinnbio.population.marginal import MarginalPoint
from pinnbio.population.newton import Minimiser, Penalty
from pinnbio.shapes import Floats
from pinnbio.uncertainty.population.estimands import Correlation, EffectSd, Estimand
from pinnbio.uncertainty.population.wald import FARTHEST, PopulationWald

GAIN = 0.01  # in log-likelihood, which moves a limit by a quarter of a percent of its distance
EVALUATIONS = 20  # for one pull
STIFFNESS = 400.0  # of a pull, over its length squared. It then falls short of its goal by a hundredth of the way.
NEAR_ENOUGH = 0.08  # of the limit's signed root: within this, a straight line finds the limit
GROWTH = 2.5  # of the distance from the estimate, from one pull to the next
MOST_PULLS = 12
LONGEST_FIRST_PULL = 1.0
LEAST_PULL = 1e-6
FAR_MOVE = 0.5  # in some coordinate, after which the likelihood is laid out afresh
CLEARLY_BETTER = 0.5  # in log-likelihood, which is more than the error of the cheap likelihood


@dataclass
class ProfilePath:
    """Positions of an estimand, each with twice the loss in log-likelihood of the best fit there."""

    estimand: Estimand
    threshold: float
    positions: list[float] = field(default_factory=list)
    rises: list[float] = field(default_factory=list)


class _Reached(NamedTuple):
    """The best fit with an estimand at some position."""

    position: float
    root: float  # of twice the loss in log-likelihood, which is linear in the position if the model is
    point: MarginalPoint


def _crossing(first: _Reached, second: _Reached, root: float) -> float:
    """Return the position at which the straight line through two fits has this root."""
    return first.position + (second.position - first.position) * (root - first.root) / (second.root - first.root)


class _Walk:
    """Pulls an estimand away from its estimate, and notes each fit in its path."""

    def __init__(self, wald: PopulationWald, path: ProfilePath) -> None:
        self._wald = wald
        self._path = path
        self._likelihood, best = wald.quick
        self._laid_at = best.theta
        self._minimiser = Minimiser(wald.curvature.matrix)
        self.origin = _Reached(path.estimand.position(best.theta)[0], 0.0, best)
        self.lowest = best

    def _pull(self, goal: float, stiffness: float) -> Penalty:
        def penalty(theta: Floats) -> tuple[float, Floats, Floats]:
            value, slope, curvature = self._wald.levelled(theta)
            position, gradient = self._path.estimand.position(theta)
            miss = position - goal
            if not np.isfinite(miss):
                return np.inf, slope, curvature
            bend = stiffness * np.outer(gradient, gradient)
            return value + 0.5 * stiffness * miss**2, slope + stiffness * miss * gradient, curvature + bend

        return penalty

    def reach(self, start: _Reached, goal: float) -> _Reached:
        """Return the best fit near a goal, descending from an earlier fit."""
        stiffness = STIFFNESS / max(abs(goal - start.position), LEAST_PULL) ** 2
        point = self._minimiser.descend(self._likelihood, start.point, GAIN, EVALUATIONS, self._pull(goal, stiffness))
        if np.abs(point.theta - self._laid_at).max() > FAR_MOVE:
            self._likelihood, point = self._likelihood.renewed(point)
            self._laid_at = point.theta
            self._minimiser = Minimiser()
        position, _ = self._path.estimand.position(point.theta)
        rise = 2 * (point.value + self._wald.levelled(point.theta)[0] - self.origin.point.value)
        if rise < -2 * CLEARLY_BETTER and point.value < self.lowest.value:
            self.lowest = point
        self._path.positions.append(position)
        self._path.rises.append(rise)
        return _Reached(position, np.sqrt(max(rise, 0)), point)

    def towards(self, goal: float, end: float) -> float:
        """Pull first to a goal and then on, and return the position where the threshold is met, or NaN by the `end`."""
        origin = self.origin.position
        least, most = sorted([origin, end])
        target = np.sqrt(self._path.threshold)
        inside = self.origin
        outside = None
        for _ in range(MOST_PULLS):
            goal = min(max(goal, least), most)
            reached = self.reach(inside, goal)
            if not abs(reached.position - origin) > abs(inside.position - origin):
                break  # The model cannot be solved any farther, which is no limit.
            if abs(reached.root - target) < NEAR_ENOUGH * target and reached.root > inside.root:
                return min(max(_crossing(inside, reached, target), least), most)
            if reached.root > target:
                outside = reached
            elif goal == end:
                return np.nan
            elif outside is None:
                growth = GROWTH
                if reached.root > inside.root:
                    growth = min((_crossing(inside, reached, target) - origin) / (reached.position - origin), GROWTH)
                goal = origin + growth * (reached.position - origin)
            if reached.root <= target:
                inside = reached
            if outside is not None:
                goal = _crossing(inside, outside, target)
        return np.nan if outside is None else _crossing(inside, outside, target)


class PopulationProfiles:
    """The profiles of one fit. `better` is a `theta` that fits clearly better, if they have come across one."""

    def __init__(self, wald: PopulationWald) -> None:
        self._wald = wald
        self.better: Floats | None = None

    def limit(self, path: ProfilePath, side: int, guess: float) -> float:
        """Return the position of an estimand's limit on one side. The `guess` is the linear one, if there is any."""
        estimand = path.estimand
        walk = _Walk(self._wald, path)
        origin = walk.origin.position
        distance = LONGEST_FIRST_PULL if np.isnan(guess) else max(abs(guess - origin), LEAST_PULL)
        if estimand.is_relative:
            distance = min(distance, LONGEST_FIRST_PULL)
        # An estimate that has run off is followed all the way back, and as far again past its start.
        reach = FARTHEST * max(distance, 1) + max(-side * origin, 0)
        end = float(np.clip(origin + side * reach, *estimand.ends))
        found = np.nan if abs(end - origin) < LEAST_PULL else walk.towards(origin + side * distance, end)
        if walk.lowest.value < walk.origin.point.value - CLEARLY_BETTER:
            self.better = walk.lowest.theta
        # An SD may be 0 and a correlation 1, so those ends are limits. A bound is none.
        is_closed = isinstance(estimand, EffectSd | Correlation) and end in estimand.ends
        return end if np.isnan(found) and is_closed else found

    def rise_at(self, estimand: Estimand, position: float) -> float:
        """Return twice the loss in log-likelihood of the best fit with the estimand held at this position."""
        walk = _Walk(self._wald, ProfilePath(estimand, np.inf))
        origin = walk.origin.position
        if abs(position - origin) < LEAST_PULL:
            return 0.0
        reached = walk.reach(walk.origin, position)
        share = (reached.position - origin) / (position - origin)
        return (reached.root / share) ** 2 if share > 0 else np.nan
