"""The range of curves over all fits that the data accept: the prediction profile likelihood of Kreutz et al. (2012).

A walk for every point would be wasteful, since the fit that takes a curve farthest at one time nearly does so at the
next. So each side of each point is held by whichever known fit takes it farthest, and the quadratic model there
says how much further it could go. Only the points with most to gain are walked, and their fits then serve all.
"""

from functools import partial

import numpy as np

from pinnbio.shapes import Flags, Floats, Ints
from pinnbio.uncertainty.curves import CurveTargets, largest_sizes
from pinnbio.uncertainty.fits import Fits
from pinnbio.uncertainty.freedom import Freedom
from pinnbio.uncertainty.likelihood import Likelihood
from pinnbio.uncertainty.quadratic import QuadraticModels
from pinnbio.uncertainty.walk import NEAR_LEVEL, Outcome, Sides, Walk, outruns_rounding

# A predicted gain errs by a share that grows with its step. For these steps, in the coordinate that moves most, it
# may be these shares of the side's distance from the best curve. That leaves about 1% of the band's width.
STEP_LENGTHS = (0.01, 0.05, 0.4, 0.5)
GAINS_BELIEVED = (0.15, 0.05, 0.04, 0.015)
NEGLIGIBLE = GAINS_BELIEVED[-1]  # the share by which a fit must pass a walked limit to count
OWN_SIZE = 0.2  # of a limit near zero: the most that it may be off, so that it is right on a log axis too
INVISIBLE = 1e-4  # a relative error that four printed digits hardly show
LEAST_ERROR = 1e-7  # of a curve's size: the solver's error
NOISE = 1e-6  # of a curve's size, within which of zero a value has no sign
LOG_RANGE = 1e3  # A curve that is never negative is followed on a log scale, down to this many times less.
OPEN = 1e5  # times a curve's size, both at the estimates and at the starts, past which a side is open
RUNAWAY = 5.0  # times its size at the estimates, past which it is open if rounding blurs any further step
OVERSHOOT = 100.0  # A walk goes this many times further, so that its fit opens the neighbouring points too.
FIRST_WALKS = 64  # in the first pass. Each further pass may have twice as many.
FEW_WALKS = 16  # in the first pass: so few that walking them all is cheaper than another pass
SAMPLED_ROWS = 8  # evenly spaced ones that the first pass walks if they are unsettled, however little they gain
DESCENTS_PER_WALK = 3  # about, by which a pass is kept within the effort
MOST_PASSES = 12  # by which the walks have doubled to more than any table has points
CHUNK = 4_000_000  # numbers in the largest temporary array


def _sizes(curves: Floats) -> Floats:
    """Return the largest finite size [V] of each of the curves [R, V], or 1 if that is 0."""
    size = largest_sizes(curves)
    return np.where(size > 0, size, 1)


class Envelope:
    """The lower and upper limits of `curves`, starting from some accepted `fits`, of which the first is the best.

    Side i is the lower one of target i, and side N + i its upper one. Values are kept times their side's sign.
    """

    def __init__(
        self, curves: CurveTargets, likelihood: Likelihood, fits: Fits, gradients: Floats, freedom: Freedom
    ) -> None:
        """`gradients` [N, P] are the targets' at the best fit, and `freedom` is theirs."""
        self.has_failed = False  # whether some side is open only because its walk was lost
        self._fits = fits  # and later those that the walks find
        self._curves = curves
        self._likelihood = likelihood
        best, at_starts = curves.values(likelihood.parameters(np.vstack([fits.q[0], likelihood.space.centre])))
        self._shape = best.shape
        self._sign = np.repeat([-1.0, 1.0], best.size)
        self._allowed = np.tile(freedom.threshold() / 2, 2)
        self._level = fits.objective[0] + self._allowed
        self._count = np.tile(freedom.count, 2)
        self._column_size = _sizes(best)
        self._size = np.tile(self._column_size, 2 * len(best))
        self._open_beyond = OPEN * np.tile(_sizes(np.vstack([best, at_starts])), 2 * len(best))
        self._nonnegative = np.ones(2 * best.size, dtype=bool)  # whether no fit has taken the side's curve below 0
        self._best = self._sign * np.tile(best.ravel(), 2)
        self._best_gradient = likelihood.by_coordinates(gradients, fits.q[:1])

        self._holder = np.zeros(2 * best.size, dtype=np.intp)  # the fit that takes each side farthest
        self._reached = self._best.copy()
        self._gradient = np.tile(self._best_gradient, (2, 1))  # of each side's target at its holder
        self._to_beat = np.zeros(2 * best.size)  # the distance from the best curve that a new holder must exceed
        self._limit = self._best.copy()
        self._shortfall = np.zeros(2 * best.size)  # the predicted gain over what may be left, so 1 or less if settled
        self._offer(0)
        self._predict(np.flatnonzero(np.isfinite(self._best)))

    @property
    def is_settled(self) -> bool:
        return not (self._shortfall > 1).any()

    def limits(self) -> Floats:
        """Return the limits [2, R, V], with NaN for an open side."""
        for number in range(MOST_PASSES):
            if self.is_settled or self._likelihood.is_spent():
                break
            self._walk(self._most_promising(2**number))
        limit = np.maximum(self._limit, self._best)
        stays_positive = self._is_floored(np.arange(len(limit)))
        limit = np.where(stays_positive, np.minimum(limit, np.maximum(self._best, 0)), limit)
        limit = np.where(limit < self._open_beyond, self._sign * limit, np.nan)
        limit[limit == 0] = 0.0  # and not minus zero
        return limit.reshape(2, *self._shape)

    def _gradients(self, fits: Ints, targets: Ints) -> Floats:
        """Return the gradients [B, K] of these targets by the coordinates, each at its own fit."""
        distinct, place = np.unique(fits, return_inverse=True)
        count = self._shape[0] * self._shape[1]
        parameters = self._likelihood.parameters(self._fits.q[distinct])
        gradients = np.empty((len(fits), parameters.shape[1]))
        together = max(CHUNK // (count * parameters.shape[1] + 1), 1)
        for first in range(0, len(distinct), together):
            own = (place >= first) & (place < first + together)
            chunk = parameters[first : first + together]
            gradients[own] = self._curves.gradients(chunk, place[own] - first, targets[own])
        space = self._likelihood.space
        slopes = space.slope(space.values(self._fits.q[distinct]))[place]
        return np.asarray(gradients[:, self._likelihood.problem.model.searched] * slopes)

    def _offer(self, first: int) -> Ints:
        """Let the fits from number `first` on take over the sides that they take further, and return those sides."""
        together = max(CHUNK // len(self._best), 1)
        for start in range(first, len(self._fits), together):
            self._compete(np.arange(start, min(start + together, len(self._fits))))
        sides = np.flatnonzero(self._holder >= max(first, 1))
        self._gradient[sides] = self._gradients(self._holder[sides], sides % len(self._best_gradient))
        return sides

    def _compete(self, fits: Ints) -> None:
        """Make each of these fits the holder of the sides that it takes further than their holders do."""
        values = self._curves.values(self._likelihood.parameters(self._fits.q[fits]))
        dips = (values < -NOISE * self._column_size).any(axis=(0, 1))
        self._nonnegative &= ~np.tile(dips, 2 * self._shape[0])
        values = values.reshape(len(values), -1)
        farthest = np.append(-np.fmin.reduce(values), np.fmax.reduce(values))
        with np.errstate(invalid="ignore"):
            sides = np.flatnonzero(np.fmax(farthest - self._best, 0) > self._to_beat)  # Only these can change hands.
            outward = self._sign[sides] * values[:, sides % values.shape[1]]
            # A fit that ended just outside the accepted ones counts for a little less.
            excess = np.maximum(self._fits.objective[fits, None] - self._level[sides], 0) / self._allowed[sides]
            merit = (outward - self._best[sides]) / (1 + excess)
        merit = np.where((excess < NEAR_LEVEL) & ~np.isnan(merit), merit, -np.inf)
        won = np.flatnonzero(merit.max(axis=0) > self._to_beat[sides])
        winners = merit[:, won].argmax(axis=0)
        self._holder[sides[won]] = fits[winners]
        self._reached[sides[won]] = outward[winners, won]
        self._to_beat[sides[won]] = merit[winners, won]

    def _tolerance(self, sides: Ints, share: Floats | float) -> Floats:
        """Return how far these limits may be off, which is mostly this share of their distance from the best curve."""
        size = np.abs(self._reached[sides])
        distance = self._reached[sides] - self._best[sides]
        near_zero = np.maximum(OWN_SIZE * size, distance / LOG_RANGE)
        tolerance = np.minimum(share * distance, np.where(self._nonnegative[sides], near_zero, np.inf))
        return np.maximum(tolerance, LEAST_ERROR * self._size[sides] + INVISIBLE * size)

    def _predict(self, sides: Ints) -> None:
        """Estimate the limits of these sides by the quadratic models at their holders."""
        holders, place = np.unique(self._holder[sides], return_inverse=True)
        fits = self._fits[holders]
        models = QuadraticModels(fits, self._likelihood.space)
        slope = self._sign[sides, None] * self._gradient[sides]
        gain = np.empty(len(sides))
        length = np.empty(len(sides))
        resolved = np.empty(len(sides), dtype=bool)
        for rows in np.array_split(np.arange(len(sides)), 1 + slope.size * slope.shape[1] // CHUNK):
            steps = models.steps(place[rows], slope[rows], self._level[sides[rows]], self._count[sides[rows]])
            gain[rows] = np.where(steps.resolved, steps.gain, np.nan)
            resolved[rows] = steps.resolved
            length[rows] = np.abs(steps.step).max(axis=1, initial=0)
        tolerance = self._tolerance(sides, np.interp(length, STEP_LENGTHS, GAINS_BELIEVED))
        shortfall = np.nan_to_num(np.abs(gain) / tolerance, nan=np.inf)
        reached = self._reached[sides]
        limit = reached + np.where((length < STEP_LENGTHS[-1]) | (shortfall > 1), gain, 0)

        # A side that has run far down a valley, until rounding blurs it, runs on to infinity or to zero.
        is_blurred = ~resolved | outruns_rounding(fits, self._fits.sharpness[:1])[place]
        is_open = reached > np.where(is_blurred, RUNAWAY * self._size[sides], self._open_beyond[sides])
        vanishes = ~resolved & self._is_floored(sides) & (RUNAWAY * reached > self._best[sides])
        self._limit[sides] = np.where(is_open, np.inf, np.where(vanishes, 0, limit))
        self._shortfall[sides] = np.where(is_open | vanishes, 0, shortfall)

    def _is_floored(self, sides: Ints) -> Flags:
        """Return which sides are lower ones of a curve that no fit has taken below zero."""
        is_lower = self._sign[sides] < 0
        return np.asarray(is_lower & self._nonnegative[sides] & (self._reached[sides] <= NOISE * self._size[sides]))

    def _most_promising(self, factor: int) -> Ints:
        """Return the unsettled sides that have more to gain than those at the rows before and after them.

        Later passes, which have a larger `factor`, add a growing share of the others.
        """
        shortfall = self._shortfall.reshape(2, *self._shape)
        peak: Flags = shortfall > 1
        affordable = max(int(self._likelihood.affordable_descents / DESCENTS_PER_WALK), 1)
        if peak.sum() <= min(FEW_WALKS * factor, affordable):
            return np.flatnonzero(peak)
        peak[:, 1:] &= shortfall[:, 1:] >= shortfall[:, :-1]
        peak[:, :-1] &= shortfall[:, :-1] >= shortfall[:, 1:]
        peak[:, :: max(self._shape[0] // (SAMPLED_ROWS * factor), 1)] = True
        sides = np.flatnonzero(peak & (shortfall > 1))
        sides = sides[np.lexsort([-self._shortfall[sides], self._holder[sides]])]
        holder = self._holder[sides]
        rank = np.arange(len(sides)) - np.searchsorted(holder, holder)  # among the sides of one holder
        return sides[np.argsort(rank, kind="stable")][: min(FIRST_WALKS * factor, affordable)]

    def _sides(self, sides: Ints) -> Sides:
        """Return the sides for a walk. Their scales are logarithmic far from zero, and linear across it."""
        best = np.abs(self._best[sides])
        size = self._size[sides]
        linear = np.maximum(best, self._reached[sides] - self._best[sides])
        unit = np.where(self._nonnegative[sides], best / LOG_RANGE, linear)
        unit = np.maximum(unit, NOISE * size)
        return Sides(
            target=sides % len(self._best_gradient),
            sign=self._sign[sides],
            signed=np.ones(len(sides), dtype=bool),
            unit=unit,
            end=np.arcsinh(OVERSHOOT * self._open_beyond[sides] / unit),
            level=self._level[sides],
            allowed=self._allowed[sides],
            count=self._count[sides],
        )

    def _walk(self, chosen: Ints) -> None:
        """Walk these sides to their limits, and offer the fits that were found to all the other sides."""
        sides = self._sides(chosen)
        best_fits = self._fits[np.zeros_like(chosen)]
        origins = best_fits.with_target(sides.sign * self._best[chosen], self._best_gradient[sides.target])
        heads = self._fits[self._holder[chosen]].with_target(sides.sign * self._reached[chosen], self._gradient[chosen])
        walk = Walk(sides, origins, self._likelihood.space, partial(self._curves.descend, self._likelihood))
        walk.run(self._likelihood.is_spent, heads)

        ended = walk.outcome != Outcome.CUT_SHORT
        closed = (walk.outcome == Outcome.LIMIT) | (walk.outcome == Outcome.EXTREME)
        limit = sides.sign * sides.value(walk.limit)
        vanishes = self._is_floored(chosen) & (limit <= 0)
        has_run_away = limit > RUNAWAY * self._size[chosen]
        self.has_failed |= bool(((walk.outcome == Outcome.LOST) & ~vanishes & ~has_run_away).any())
        self._limit[chosen[ended]] = np.select([closed, vanishes], [limit, 0], np.inf)[ended]
        self._reached[chosen[closed]] = self._limit[chosen[closed]]
        self._shortfall[chosen[ended]] = 0
        walked = chosen[ended]
        self._to_beat[walked] = self._limit[walked] - self._best[walked] + self._tolerance(walked, NEGLIGIBLE)

        first = len(self._fits)
        self._fits = Fits.joined([self._fits, walk.farthest])
        if self.is_settled and closed.all():
            return
        taken = self._offer(first)
        if len(taken):
            self._predict(taken)
