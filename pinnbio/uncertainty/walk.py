"""Following profile likelihoods outwards to their confidence limits, for many targets and both sides at once.

Each round predicts a step from the quadratic model, and corrects it by a descent with the target held. Positions
are on the target's own scale, times the side's sign, so that outwards is always upwards.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from pinnbio.problem.space import Space
from pinnbio.shapes import Flags, Floats, Ints
from pinnbio.uncertainty.fits import Fits, Pulls, Rows, Scales, advanced, step_between
from pinnbio.uncertainty.quadratic import QuadraticModels, Steps

NEAR_LEVEL = 0.08  # of the allowed rise. A fit this near to the threshold is one Newton step from the limit.
LAST_STEP = 0.04  # of the distance covered. Such a Newton step errs by about its square.
NARROW = 0.004  # of the distance covered: a bracket that is as good as the limit itself
FIRST_STRIDE = 1.0  # a factor of e. A longer first step may leave the valley.
LONGEST_STRIDE = 6.0
GROWTH = 3.0  # of the stride after a step that went well. It shrinks as much after one that was lost.
SLACK = 0.05  # of a step. A stiffer penalty slows the descent, and a softer one misses its position.
LEAST_SLACK = 1e-12  # keeps the penalty finite after a step of nothing
STALLED = 0.1  # the share of a step that a target must follow, or else it can go no further
FAR_OUTSIDE = 3.0  # times the allowed rise. A worse fit may be on another branch, so no step starts from it.
REPEATED = 0.05  # of a bracket. A step from inside that ends this near its outer end would only repeat that fit.
RETEST_AFTER = 2  # advances that cast doubt on a rejected fit, which may only have lost the valley in a long step
NARROWING = 1e3  # the growth in curvature that shows a valley to narrow without end, once rounding blurs it
CLOSE = 0.02  # A side that is given up still has a limit if a fit this close to its last accepted one was rejected.
MOST_LOST = 8  # descents on one side that fail or stop early, after which it is given up
LEAST_ROUNDS = 4  # which settle a regular limit, and are taken whatever the effort
MOST_ROUNDS = 30


class Outcome(IntEnum):
    WALKING = 0
    LIMIT = 1  # The best fit becomes too poor.
    EXTREME = 2  # The target can go no further, though the fit is still accepted.
    UNBOUNDED = 3  # The fit is accepted all the way to the end of the search.
    LOST = 4  # The solver or the descents failed before the data rejected anything.
    CUT_SHORT = 5  # The effort was spent.


@dataclass(frozen=True)
class Sides(Rows):
    """The limits to find."""

    target: Ints
    sign: Floats  # -1 for a lower limit, and 1 for an upper one
    signed: Flags
    unit: Floats
    end: Floats  # the position beyond which no limit is sought
    level: Floats  # the highest objective that the data accept
    allowed: Floats  # how far that lies above the best fit's
    count: Floats  # of the measurements that the SD is estimated from

    @property
    def scales(self) -> Scales:
        return Scales(self.signed, self.unit)

    def position(self, values: Floats) -> Floats:
        return self.sign * self.scales.position(values)

    def value(self, position: Floats) -> Floats:
        return self.scales.value(self.sign * position)

    def pulls(self, start: Floats, position: Floats, step: Floats) -> Pulls:
        """Return the requests for the best fits at these positions, which are a `step` from the nearest known."""
        return Pulls(self.target, start, self.sign * position, SLACK * step + LEAST_SLACK, self.signed, self.unit)


@dataclass(frozen=True)
class Trail(Rows):
    """The fits that a walk has met."""

    side: Ints
    q: Floats
    objective: Floats
    target: Floats


def _sharpness(fits: Fits) -> Floats:
    return np.asarray(fits.curvature.trace(axis1=1, axis2=2))


class Walk:
    """Walks from the accepted fits `origins`, one for each of the `sides`.

    Afterwards `outcome` says how each ended, `limit` is the position reached, and `farthest` is the fit there.
    """

    def __init__(self, sides: Sides, origins: Fits, space: Space, descend: Callable[[Pulls], Fits]) -> None:
        count = len(sides)
        self.sides = sides
        self.outcome = np.full(count, Outcome.WALKING)
        self.limit = sides.position(origins.target)
        self.farthest = origins[np.arange(count)]
        self.trail: list[Trail] = []
        self._space = space
        self._descend = descend
        self._origin = self.limit.copy()
        self._inner_steps = self._steps(sides, origins)
        self._outer = np.full(count, np.inf)  # the nearest position at which the best fit was rejected
        self._last_rejected = self._outer.copy()  # the same, even while it is being tested again
        self._sharpness = _sharpness(origins)
        self._stride = np.full(count, FIRST_STRIDE)
        self._advances = np.zeros(count, dtype=np.intp)  # since that rejection
        self._lost = np.zeros(count, dtype=np.intp)
        self._was_stuck = np.zeros(count, dtype=bool)  # whether the last descent left the target where it was
        self._start = origins.q.copy()  # of the next descent
        self._aim = self.limit.copy()
        self._from = self.limit.copy()  # the position that the next descent's start was predicted from

    def run(self, should_stop: Callable[[], bool], heads: Fits | None = None) -> None:
        """Walk until each side has ended, or until `should_stop`. `heads` are fits known to lie further out."""
        rows = np.arange(len(self.sides))
        if heads is None:
            self._plan(rows, self.farthest, self._inner_steps)
        else:
            self._begin_at(heads)
        for number in range(MOST_ROUNDS):
            rows = np.flatnonzero(self.outcome == Outcome.WALKING)
            if not len(rows) or (number >= LEAST_ROUNDS and should_stop()):
                break
            aim = self._aim[rows]
            step = np.maximum(np.abs(aim - self._from[rows]), LAST_STEP * self._yardstick(rows, aim))
            fits = self._descend(self.sides[rows].pulls(self._start[rows], aim, step))
            self.trail.append(Trail(rows, fits.q, fits.objective, fits.target))
            self._take(rows, fits)
        else:
            self.outcome[self.outcome == Outcome.WALKING] = Outcome.LOST
        self.outcome[self.outcome == Outcome.WALKING] = Outcome.CUT_SHORT
        gap = self._last_rejected - self.limit
        cornered = (self.outcome == Outcome.LOST) & (gap > 0) & (gap < CLOSE)
        self.outcome[cornered] = Outcome.LIMIT
        self.limit[cornered] = self._last_rejected[cornered]

    def _begin_at(self, heads: Fits) -> None:
        """Plan the first steps from these fits. They are not the best at their positions, so they reject nothing."""
        steps = self._steps(self.sides, heads)
        position = self.sides.position(heads.target)
        accepted = (heads.objective <= self.sides.level) & (position > self.limit)
        self.farthest[accepted] = heads[accepted]
        self._inner_steps[accepted] = steps[accepted]
        self.limit[accepted] = position[accepted]
        self._stride += np.fmax(position - self.limit, 0)
        self._plan(np.arange(len(heads)), heads, steps)

    def _steps(self, sides: Sides, fits: Fits) -> Steps:
        with np.errstate(all="ignore"):
            slope = fits.target_gradient * (sides.sign / sides.scales.slope(fits.target))[:, None]
        return QuadraticModels(fits, self._space).steps(np.arange(len(fits)), slope, sides.level, sides.count)

    def _yardstick(self, rows: Ints, position: Floats) -> Floats:
        """Return what errors are measured against: the distance covered, but at most a factor of e."""
        return np.minimum(np.abs(position - self._origin[rows]), 1)

    def _take(self, rows: Ints, fits: Fits) -> None:
        """Update the brackets with the latest fits, end the sides that they decide, and plan the others' steps."""
        sides = self.sides[rows]
        steps = self._steps(sides, fits)
        position = sides.position(fits.target)
        inner = self.limit[rows]
        aim = self._aim[rows]
        excess = (fits.objective - sides.level) / sides.allowed
        trusted = fits.converged & steps.resolved & np.isfinite(excess) & np.isfinite(position)

        accepted = excess <= 0
        followed = position - inner > STALLED * (aim - inner)
        advances = accepted & (position > inner)
        rejected = trusted & ~accepted
        stuck = accepted & ~followed & np.isinf(self._outer[rows])
        stalled = stuck & steps.resolved & (fits.converged | self._was_stuck[rows])
        lost = ~(accepted & followed) & ~rejected & ~stalled
        arrived = trusted & (np.abs(excess) < NEAR_LEVEL)
        arrived &= np.abs(steps.gain) < LAST_STEP * self._yardstick(rows, position)
        arrived &= position + steps.gain >= inner - NARROW * self._yardstick(rows, position)

        kept = advances | arrived
        self.farthest[rows[kept]] = fits[kept]
        self._inner_steps[rows[kept]] = steps[kept]
        self.limit[rows[kept]] = position[kept]
        self._advances[rows] = np.where(rejected, 0, self._advances[rows] + advances)
        self._outer[rows[rejected]] = np.where(position > inner, position, aim)[rejected]
        self._last_rejected[rows[rejected]] = self._outer[rows[rejected]]
        self._lost[rows] += lost
        self._was_stuck[rows] = stuck
        grown = np.minimum(self._stride[rows] * np.where(accepted, GROWTH, 1), LONGEST_STRIDE)
        self._stride[rows] = np.where(lost, (aim - inner) / GROWTH, grown)

        self.outcome[rows[self._lost[rows] >= MOST_LOST]] = Outcome.LOST
        narrowed = ~steps.resolved & (_sharpness(fits) > NARROWING * self._sharpness[rows])
        self.outcome[rows[advances & narrowed & (self._yardstick(rows, position) == 1)]] = Outcome.UNBOUNDED
        self.outcome[rows[stalled]] = Outcome.EXTREME
        self.outcome[rows[arrived]] = Outcome.LIMIT
        self.limit[rows[arrived]] = advanced(position, steps.gain, sides.signed)[arrived]

        # A step back from a fit just outside is Newton's. Every other step starts from the farthest accepted fit.
        back = advanced(position, steps.gain, sides.signed)
        inside = ~(rejected & (excess < FAR_OUTSIDE) & (back > inner) & (back < position))
        fits = fits[np.arange(len(rows))]
        fits[inside] = self.farthest[rows[inside]]
        steps[inside] = self._inner_steps[rows[inside]]
        walking = self.outcome[rows] == Outcome.WALKING
        if walking.any():
            self._plan(rows[walking], fits[walking], steps[walking])

    def _plan(self, rows: Ints, bases: Fits, steps: Steps) -> None:
        """Choose each side's next position and start, by a step from its base. End those that have no room for one."""
        sides = self.sides[rows]
        base = sides.position(bases.target)
        inner = self.limit[rows]
        outer = self._outer[rows]
        aim = np.fmin(advanced(base, steps.gain, sides.signed), np.minimum(inner + self._stride[rows], sides.end))
        aim = np.where((aim > inner) & steps.resolved, aim, np.minimum(inner + self._stride[rows], sides.end))

        overshoots = (base < outer) & (aim > outer - REPEATED * (np.minimum(outer, sides.end) - inner))
        retest = overshoots & (self._advances[rows] >= RETEST_AFTER)
        aim = np.where(overshoots & ~retest, (inner + outer) / 2, np.minimum(aim, outer))
        self._outer[rows[retest]] = np.inf

        with np.errstate(all="ignore"):
            share = step_between(base, aim, sides.signed) / steps.gain
        longest = np.maximum(2 * np.abs(aim - base), self._stride[rows].clip(FIRST_STRIDE))
        self._start[rows] = steps.taken(bases.q, share, longest, self._space)
        self._aim[rows] = aim
        self._from[rows] = base

        closed = ~retest & (outer - inner < NARROW * self._yardstick(rows, inner))
        self.outcome[rows[closed]] = Outcome.LIMIT
        self.outcome[rows[inner >= sides.end - NARROW * self._yardstick(rows, inner)]] = Outcome.UNBOUNDED
