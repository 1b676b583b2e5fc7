"""Profile likelihood limits of a population: how far an estimand can be pulled before the best fit is too poor."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pinnbio.population.marginal import MarginalPoint
from pinnbio.population.newton import Minimiser, Penalty
from pinnbio.shapes import Floats
from pinnbio.uncertainty.population.estimands import Correlation, EffectSd, Estimand
from pinnbio.uncertainty.population.wald import FARTHEST, PopulationWald
from pinnbio.uncertainty.quantities import Interval
from pinnbio.uncertainty.walk import PLATEAU

GAIN = 0.01  # in log-likelihood, which moves a limit by a quarter of a percent of its distance
EVALUATIONS = 60  # for one pull. Most take under ten, and one that stops early would set too narrow a limit.
STIFFNESS = 400.0  # of a pull, over its length squared. It then falls short of its goal by a hundredth of the way.
NEAR_ENOUGH = 0.08  # of the limit's signed root: within this, a straight line finds the limit
GROWTH = 2.5  # of the distance from the estimate, from one pull to the next
MOST_PULLS = 12  # on one side, which reach a factor of 10,000 and leave several for closing in
LONGEST_FIRST_PULL = 1.0  # a factor of e, beyond which a linear guess means little
LEAST_PULL = 1e-6  # keeps the stiffness finite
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
    signed_root: float  # of twice the loss in log-likelihood, which is linear in the position if the model is
    point: MarginalPoint
    has_failed: bool = False  # whether it is far short of its goal because the solver or the descent gave up


def _crossing(first: _Reached, second: _Reached, signed_root: float) -> float:
    """Return the position at which the straight line through two fits has this signed root."""
    return first.position + (second.position - first.position) * (signed_root - first.signed_root) / (
        second.signed_root - first.signed_root
    )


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
        self.has_failed = False  # whether `towards` found no limit only because it could go no further

    def _pull(self, goal: float, stiffness: float) -> Penalty:
        """Return the quadratic penalty that pulls the estimand to a goal."""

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
        gave_up = self._minimiser.has_met_failure or not self._minimiser.is_converged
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
        is_far_short = not abs(goal - position) < abs(goal - start.position) / 2
        return _Reached(position, np.sqrt(max(rise, 0)), point, has_failed=gave_up and is_far_short)

    def towards(self, goal: float, end: float) -> float:
        """Pull first to a goal and then on, and return the position where the threshold is met, or NaN by the `end`."""
        origin = self.origin.position
        least, most = sorted([origin, end])
        critical = np.sqrt(self._path.threshold)
        inside = self.origin
        outside = None
        for _ in range(MOST_PULLS):
            goal = min(max(goal, least), most)
            reached = self.reach(inside, goal)
            if not abs(reached.position - origin) > abs(inside.position - origin):
                break  # The estimand can go no further, which is no limit.
            if (
                abs(reached.signed_root - critical) < NEAR_ENOUGH * critical
                and reached.signed_root > inside.signed_root
            ):
                return min(max(_crossing(inside, reached, critical), least), most)
            if reached.signed_root > critical:
                outside = reached
            elif goal == end and not reached.has_failed:
                return np.nan
            elif outside is None:
                growth = GROWTH
                if reached.signed_root > inside.signed_root:
                    growth = min((_crossing(inside, reached, critical) - origin) / (reached.position - origin), GROWTH)
                goal = origin + growth * (reached.position - origin)
            if reached.signed_root <= critical:
                inside = reached
            if outside is not None:
                goal = _crossing(inside, outside, critical)
        if outside is not None:
            return _crossing(inside, outside, critical)
        self.has_failed = reached.has_failed and abs(inside.position - origin) < PLATEAU
        return np.nan


class PopulationProfiles:
    """The profiles of one fit. `better` is a `theta` that fits clearly better, if they have come across one."""

    def __init__(self, wald: PopulationWald) -> None:
        self._wald = wald
        self.better: Floats | None = None

    def interval(self, path: ProfilePath, linear: Interval) -> Interval:
        """Return the positions of an estimand's limits. The search begins at the `linear` ones, where they exist."""
        low, failed_below = self._limit(path, -1, linear.low)
        high, failed_above = self._limit(path, 1, linear.high)
        return Interval(low, high, is_unfinished=failed_below or failed_above)

    def _limit(self, path: ProfilePath, side: int, guess: float) -> tuple[float, bool]:
        """Return the position of the limit on one side, or NaN, and whether the search for it failed."""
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
        if np.isnan(found) and is_closed and not walk.has_failed:
            found = end
        return found, walk.has_failed

    def rise_at(self, estimand: Estimand, position: float) -> float:
        """Return twice the loss in log-likelihood of the best fit with the estimand held at this position."""
        walk = _Walk(self._wald, ProfilePath(estimand, np.inf))
        origin = walk.origin.position
        if abs(position - origin) < LEAST_PULL:
            return 0.0
        reached = walk.reach(walk.origin, position)
        share = (reached.position - origin) / (position - origin)
        return (reached.signed_root / share) ** 2 if share > 0 else np.nan
