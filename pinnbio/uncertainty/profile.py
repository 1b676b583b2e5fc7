"""Confidence intervals by the profile likelihood: the range of each quantity over all fits that the data accept."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pinnbio.optimize.member import TIE
from pinnbio.shapes import Flags, Floats, Ints
from pinnbio.uncertainty.fits import Fits
from pinnbio.uncertainty.freedom import Freedom
from pinnbio.uncertainty.likelihood import Likelihood
from pinnbio.uncertainty.quantities import Interval, Quantity
from pinnbio.uncertainty.targets import QuantityTargets, sides_of
from pinnbio.uncertainty.wald import Wald
from pinnbio.uncertainty.walk import NEAR_LEVEL, Outcome, Trail, Walk

BEYOND = 0.02  # of a limit's distance from the estimate. An accepted fit this far past it shows the limit to be false.
LONG_WAY = 1.0  # in any coordinate. A walk that went further may have ended on a branch that is not the best.
SEEKING = 0.1  # the share of the effort after which a walk that has met a better fit ends, since all will start over
MOST_CHALLENGES = 3  # rounds of looking for fits beyond the limits
DRAWN = np.arange(1, 10) / 8  # where a profile is drawn, as shares of the way to its limit


@dataclass(frozen=True)
class Path:
    """A quantity's profile around one optimum, to be drawn."""

    quantity: Quantity
    optimum: int  # 0 for the answer
    values: Floats
    rises: Floats  # twice the loss in log-likelihood
    threshold: float


class Profiles:
    """The profiles of some quantities, each at its own `alpha`, around the `optima` [N, K]. The first is the best.

    Arrays have a row for each optimum, quantity and side, in that order.
    """

    def __init__(
        self,
        wald: Wald,
        likelihood: Likelihood,
        optima: Floats,
        quantities: Sequence[Quantity],
        freedom: Freedom,
        alpha: Floats,
    ) -> None:
        self._quantities = quantities
        self._likelihood = likelihood
        self._targets = QuantityTargets(likelihood, quantities)
        self._optima = optima
        self.extremes = likelihood.at(optima)  # and later the farthest accepted fit of each walk
        self.floor = float(self.extremes.objective[0])

        sides = sides_of(quantities, wald, self.floor, freedom.threshold(alpha), freedom.count)
        self._sides = sides[np.tile(np.arange(len(sides)), len(optima))]
        self._optimum = np.arange(len(optima)).repeat(len(sides))
        origins = self.extremes[self._optimum]
        self._origins = origins.with_target(*self._targets.at(self._sides.target, origins.q))
        self._estimate = self._sides.position(self._origins.target)
        self._limit = np.full(len(origins), -np.inf)
        self._outcome = np.full(len(origins), Outcome.LOST)
        self._at_limit = origins.q.copy()
        self._trails = [Trail(np.arange(len(origins)), origins.q, origins.objective, self._origins.target)]

    @property
    def trail(self) -> Trail:
        """Every fit that was met."""
        if len(self._trails) > 1:
            self._trails = [Trail.joined(self._trails)]
        return self._trails[0]

    @property
    def better(self) -> Floats | None:
        """The coordinates of a fit that is better than the best optimum, if one was met.

        Of about equally good ones it is the nearest, so that the answer does not run far down a flat valley.
        """
        objective = np.append(self.trail.objective, self.extremes.objective)
        if not objective.min() < self.floor - TIE:
            return None
        candidates = np.vstack([self.trail.q, self.extremes.q])[objective < objective.min() + TIE / 2]
        return np.asarray(candidates[np.abs(candidates - self._optima[0]).max(axis=1).argmin()])

    @property
    def _leaders(self) -> Ints:
        """For each quantity and side, the row of the optimum whose walk went farthest."""
        by_optimum = self._limit.reshape(len(self._optima), -1)
        return np.asarray(by_optimum.argmax(axis=0) * by_optimum.shape[1] + np.arange(by_optimum.shape[1]))

    @property
    def _went_a_long_way(self) -> Flags:
        return np.asarray(np.abs(self._at_limit - self._origins.q).max(axis=1, initial=0) > LONG_WAY)

    def explore(self, known: Floats, seek: bool) -> None:
        """Find the limits, which also cover the `known` [N, K] accepted fits. With `seek`, a better fit ends this."""
        if len(known):
            self.extremes = Fits.joined([self.extremes, self._likelihood.at(known)])
        can_start = (self._origins.objective <= self._sides.level) & np.isfinite(self._estimate)
        self._walk(np.flatnonzero(can_start), seek=seek)
        far = (self._outcome == Outcome.LIMIT) & self._went_a_long_way
        if far.any():  # A long step may have passed over another hollow, into which a free descent then falls.
            self.extremes = Fits.joined([self.extremes, self._likelihood.minimised(self._at_limit[far])])
        for _ in range(MOST_CHALLENGES):
            if self._likelihood.is_spent() or (seek and self.better is not None) or not self._challenge():
                break

    def _walk(self, rows: Ints, heads: Fits | None = None, seek: bool = False) -> None:
        """Walk these rows outwards, from their optima or from the `heads`, and keep what the walks find."""
        if not len(rows):
            return
        walk = Walk(self._sides[rows], self._origins[rows], self._likelihood.space, self._targets.descend)

        def should_stop() -> bool:
            if seek and self._likelihood.has_spent(SEEKING):
                is_beaten = any(one.objective.min() < self.floor - TIE for one in walk.trail)
                return is_beaten or self._likelihood.is_spent()
            return self._likelihood.is_spent()

        walk.run(should_stop, heads)
        self._trails += [Trail(rows[one.side], one.q, one.objective, one.target) for one in walk.trail]
        self.extremes = Fits.joined([self.extremes, walk.farthest])
        order = np.argsort(walk.limit)  # Of two walks for one row, the later and farther one stands.
        self._limit[rows[order]] = walk.limit[order]
        self._outcome[rows[order]] = walk.outcome[order]
        self._at_limit[rows[order]] = walk.farthest.q[order]

    def _challenge(self) -> bool:
        """Look for accepted fits beyond the limits, walk on from them, and return whether there were any.

        The descents start from the fit of any other walk that lies beyond. After a long walk, they also start
        afresh from the best optimum and from the model file's starts.
        """
        rows = self._leaders
        sides = self._sides[rows]
        outcome = self._outcome[rows]
        just_beyond = self._limit[rows] + BEYOND * np.minimum(self._limit - self._estimate, 1)[rows]
        positions = sides.position(self._targets.values(self.extremes.q)[:, sides.target])
        accepted = self.extremes.objective[:, None] <= sides.level + NEAR_LEVEL * sides.allowed
        positions = np.where(accepted & np.isfinite(positions), positions, -np.inf)
        passed = (positions.max(axis=0) > just_beyond) & (outcome != Outcome.UNBOUNDED)
        doubted = self._went_a_long_way[rows] & (outcome == Outcome.LIMIT) & (just_beyond < sides.end)
        if not (passed | doubted).any():
            return False

        challenged = np.concatenate([rows[passed], rows[doubted], rows[doubted]])
        afresh = np.vstack([self._optima[0], self._likelihood.space.centre]).repeat(doubted.sum(), axis=0)
        starts = np.vstack([self.extremes.q[positions.argmax(axis=0)[passed]], afresh])
        aims = np.concatenate([positions.max(axis=0)[passed], just_beyond[doubted], just_beyond[doubted]])
        fits = self._pull(challenged, starts, aims)
        sides = self._sides[challenged]
        wins = (fits.objective <= sides.level) & (sides.position(fits.target) > self._limit[challenged])
        self._walk(challenged[wins], fits[wins])
        return bool(wins.any())

    def _pull(self, rows: Ints, starts: Floats, positions: Floats) -> Fits:
        """Return the best fits near the starts, with each row's quantity held at a position."""
        step = DRAWN[0] * np.minimum(np.abs(positions - self._estimate[rows]), 1)
        fits = self._targets.descend(self._sides[rows].pulls(starts, positions, step))
        self._trails.append(Trail(rows, fits.q, fits.objective, fits.target))
        return fits

    @property
    def intervals(self) -> list[Interval]:
        """The interval of each quantity."""
        outcomes = self._outcome[self._leaders].reshape(-1, 2)
        reached = self._sides.value(self._limit)[self._leaders].reshape(-1, 2)
        lows, highs = np.where(outcomes == Outcome.LIMIT, reached, np.nan).T
        is_unfinished = ((outcomes == Outcome.LOST) | (outcomes == Outcome.CUT_SHORT)).any(axis=1)
        return list(map(Interval, lows.tolist(), highs.tolist(), is_unfinished.tolist()))

    @property
    def cut_short(self) -> list[Quantity]:
        """The quantities that lack a limit only because the effort was spent."""
        rows = self._leaders[self._outcome[self._leaders] == Outcome.CUT_SHORT]
        return [self._quantities[target] for target in np.unique(self._sides.target[rows])]

    def _refitted(self, rows: Ints, positions: Floats) -> Fits:
        """Return the better of two descents to each position, from the nearest accepted fits on either side of it."""
        accepted = self.trail[self.trail.objective <= self._sides.level[self.trail.side]]
        known = self._sides[accepted.side].position(accepted.target)
        inner = self._origins.q[rows]
        outer = self._at_limit[rows]
        for place, (row, position) in enumerate(zip(rows, positions, strict=True)):
            gaps = np.where(accepted.side == row, known - position, np.nan)
            if (gaps <= 0).any():
                inner[place] = accepted.q[np.where(gaps <= 0, gaps, -np.inf).argmax()]
            if (gaps > 0).any():
                outer[place] = accepted.q[np.where(gaps > 0, gaps, np.inf).argmin()]
        fits = self._pull(np.tile(rows, 2), np.vstack([inner, outer]), np.tile(positions, 2))
        better_start = fits.objective.reshape(2, -1).argmin(axis=0)
        return fits[better_start * len(rows) + np.arange(len(rows))]

    def rises_at(self, targets: Ints, values: Floats) -> Floats:
        """Return twice the loss in log-likelihood with each of these quantities held at a value."""
        lower_rows = 2 * (np.arange(len(self._optima))[:, None] * len(self._quantities) + targets)
        rows = (lower_rows + (values > self._origins.target[lower_rows])).ravel()
        fits = self._refitted(rows, self._sides[rows].position(np.tile(values, len(self._optima))))
        least = fits.objective.reshape(len(self._optima), -1).min(axis=0)
        return np.where(np.isfinite(least), 2 * np.maximum(least - self.floor, 0), np.nan)

    def paths(self, count: int, detailed: bool) -> list[Path]:
        """Return the profiles of the first `count` quantities: at even steps if `detailed` and cheap, or as walked."""
        sides = self._sides
        rows = np.flatnonzero((sides.target < count) & np.isfinite(self._limit))
        closed = rows[self._outcome[rows] == Outcome.LIMIT]
        parts = [Trail(closed, self._at_limit[closed], sides.level[closed], sides.value(self._limit)[closed])]
        moved = rows[self._limit[rows] > self._estimate[rows]]
        if detailed and len(moved) and self._likelihood.is_cheap(2 * len(DRAWN) * len(moved)):
            parts += [self.trail[rows], self._at_even_steps(moved)]  # The trail begins with the origins.
        else:
            parts.append(self.trail[self.trail.objective <= sides.level[self.trail.side]])
        points = Trail.joined(parts)
        paths = []
        for row in sorted(set((rows - rows % 2).tolist())):
            own = points.side // 2 == row // 2
            values, first = np.unique(points.target[own], return_index=True)
            rises = 2 * np.maximum(points.objective[own][first] - self.floor, 0)
            quantity = self._quantities[sides.target[row]]
            paths.append(Path(quantity, int(self._optimum[row]), values, rises, float(2 * sides.allowed[row])))
        return paths

    def _at_even_steps(self, rows: Ints) -> Trail:
        """Return fits between the estimate and the limit, and one beyond it."""
        shares = np.tile(DRAWN, len(rows))
        rows = rows.repeat(len(DRAWN))
        wanted = np.where(self._outcome[rows] == Outcome.LIMIT, shares != 1, shares <= 1)
        rows = rows[wanted]
        positions = self._estimate[rows] + shares[wanted] * (self._limit - self._estimate)[rows]
        fits = self._refitted(rows, positions)
        return Trail(rows, fits.q, fits.objective, fits.target)[fits.converged & np.isfinite(fits.objective)]
