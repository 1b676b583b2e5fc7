"""Following profile likelihoods outwards to their confidence limits, for many targets and both sides at once.

Each round predicts a step from the quadratic model, and corrects it by a descent with the target held. Positions
are on the target's own scale, times the side's sign, so that outwards is always upwards.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pinnbio.problem.space import FARTHEST, Space
from pinnbio.shapes import Flags, Floats, Ints, Rows
from pinnbio.uncertainty.fits import Fits, Pulls, Scales, advanced, step_between
from pinnbio.uncertainty.quadratic import RIDGE, ROUNDING, QuadraticModels, Steps

NEAR_LEVEL = 0.08  # of the allowed rise. A fit this near to the threshold is one Newton step from the limit.
LAST_STEP = 0.04  # of the distance covered. Such a Newton step errs by about its square.
NARROW = 0.004  # of the distance covered: a bracket that is as good as the limit itself
FIRST_STRIDE = 1.0  # a factor of e. A longer first step may leave the valley.
LONGEST_STRIDE = 6.0  # or the distance covered, since an estimate may have run off by a hundred decades
GROWTH = 3.0  # of the stride after a step that went well. It shrinks as much after one that was lost.
SLACK = 0.05  # of a step. A stiffer penalty slows the descent, and a softer one misses its position.
LEAST_SLACK = 1e-12  # keeps the penalty finite after a step of nothing
STALLED = 0.1  # the share of a step that a target must follow, or else it can go no further
FAR_OUTSIDE = 3.0  # times the allowed rise. A worse fit may be on another branch, so no step starts from it.
REPEATED = 0.05  # of a bracket. A step from inside that ends this near its outer end would only repeat that fit.
RETEST_AFTER = 2  # advances that cast doubt on a rejected fit, which may only have lost the valley in a long step
NARROWING = 1e3  # the growth in curvature that shows a valley to narrow without end, once rounding blurs it
PLATEAU = 4.6  # a factor of a hundred. A side that is given up on a level profile after so long a walk is open.
CLOSE = 0.02  # A side that is given up still has a limit if a fit this close to its last accepted one was rejected.
EDGE_COST = 0.1  # of the allowed rise. A limit at which the edge of the search costs more is that edge's doing.
MOST_LOST = 8  # descents on one side that fail or stop early, after which it is given up
LEAST_ROUNDS = 4  # which settle a regular limit, and are taken whatever the effort
MOST_ROUNDS = 30  # of pulls. A side that needs more is creeping, and counts as lost.


class Outcome:
    """How a walk ended. These are plain numbers, which NumPy compares many times faster than an enumeration."""

    WALKING = 0
    LIMIT = 1  # The best fit becomes too poor.
    EXTREME = 2  # The target can go no further within the search, though the data do not stop it.
    UNBOUNDED = 3  # The fit is accepted all the way to the end of the search, or its profile has levelled off.
    LOST = 4  # The solver or the descents failed before the data rejected anything.
    CUT_SHORT = 5  # The effort was spent.


@dataclass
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


@dataclass
class Trail(Rows):
    """The fits that a walk has met."""

    side: Ints
    q: Floats
    objective: Floats
    target: Floats


def outruns_rounding(fits: Fits, first_sharpness: Floats) -> Flags:
    """Return which fits have grown so much sharper than a first one that rounding hides a whole step from a descent."""
    return np.asarray(fits.sharpness > np.maximum(NARROWING * first_sharpness, 1 / ROUNDING))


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
        self._origin_q = origins.q
        self._outer = np.full(count, np.inf)  # the nearest position at which the best fit was rejected
        self._last_rejected = self._outer.copy()  # the same, even while it is being tested again
        self._sharpness = origins.sharpness
        self._stride = np.full(count, FIRST_STRIDE)
        self._advances = np.zeros(count, dtype=np.intp)  # since that rejection
        self._lost = np.zeros(count, dtype=np.intp)
        self._was_stuck = np.zeros(count, dtype=bool)  # whether the last descent left the target where it was
        self._milestone = self.limit.copy()  # an accepted position, which moves on after each factor of e
        self._milestone_objective = origins.objective.copy()
        self._slope = np.full(count, np.inf)  # of the profile, between the last two milestones
        self._start = origins.q.copy()  # of the next descent
        self._aim = self.limit.copy()
        self._from = self.limit.copy()  # the position that the next descent's start was predicted from

    def run(self, should_stop: Callable[[], bool], heads: Fits | None = None) -> None:
        """Walk until each side has ended, or until `should_stop`. `heads` are fits known to lie further out."""
        rows = np.arange(len(self.sides))
        if heads is None:
            self._plan(rows, self.sides, self.farthest, self._steps(self.sides, self.farthest))
        else:
            self._begin_at(heads)
        for number in range(MOST_ROUNDS):
            rows = np.flatnonzero(self.outcome == Outcome.WALKING)
            if not len(rows) or (number >= LEAST_ROUNDS and should_stop()):
                break
            aim = self._aim[rows]
            step = np.maximum(np.abs(aim - self._from[rows]), LAST_STEP * self._yardstick(rows, aim))
            sides = self.sides[rows]
            fits = self._descend(sides.pulls(self._start[rows], aim, step))
            self.trail.append(Trail(rows, fits.q, fits.objective, fits.target))
            self._take(rows, sides, fits)
        else:
            self.outcome[self.outcome == Outcome.WALKING] = Outcome.LOST
        self.outcome[self.outcome == Outcome.WALKING] = Outcome.CUT_SHORT
        self._review()

    def _review(self) -> None:
        """Decide the lost sides that ended beside a rejected fit or on a plateau, and deny limits that the edge set."""
        gap = self._last_rejected - self.limit
        cornered = (self.outcome == Outcome.LOST) & (gap > 0) & (gap < CLOSE)
        self.outcome[cornered] = Outcome.LIMIT
        self.limit[cornered] = self._last_rejected[cornered]
        went_far = self.limit - self._origin > PLATEAU
        self.outcome[(self.outcome == Outcome.LOST) & went_far & self._has_levelled_off()] = Outcome.UNBOUNDED
        at_edge = (self.outcome == Outcome.LIMIT) & (np.abs(self.farthest.q) >= FARTHEST).any(axis=1)
        if at_edge.any():
            rows = np.flatnonzero(at_edge)
            self.outcome[rows[self._is_set_by_edge(rows)]] = Outcome.EXTREME

    def _has_levelled_off(self) -> Flags:
        """Return which profiles would stay below the threshold up to the end of the search, at their last slope.

        That slope says nothing of a fit that is heading for a bound, since the profile turns up where it gets there.
        """
        with np.errstate(invalid="ignore"):
            at_end = self.farthest.objective + self._slope * (self.sides.end - self.limit)
        q = self.farthest.q
        low, high = self._space.bounds
        rises_to_bound = (q > self._origin_q + 1) & (q < high) & (high < FARTHEST)
        falls_to_bound = (q < self._origin_q - 1) & (q > low) & (low > -FARTHEST)
        return np.asarray((at_end < self.sides.level) & ~(rises_to_bound | falls_to_bound).any(axis=1))

    def _advance(self, rows: Ints, fits: Fits, position: Floats) -> None:
        """Make these fits the farthest of their sides, and measure the slope of each that has passed a milestone."""
        self.farthest[rows] = fits
        self.limit[rows] = position
        rows = rows[position - self._milestone[rows] >= 1]
        rise = self.farthest.objective[rows] - self._milestone_objective[rows]
        self._slope[rows] = np.maximum(rise, 0) / (self.limit[rows] - self._milestone[rows])
        self._milestone[rows] = self.limit[rows]
        self._milestone_objective[rows] = self.farthest.objective[rows]

    def _is_set_by_edge(self, rows: Ints) -> Flags:
        """Return at which limits the fit would be much better if the edge of the search were twice as far.

        The gain is the edge's Lagrange multiplier: the part of the gradient that holding the target does not explain.
        """
        fits = self.farthest[rows]
        at_edge = np.abs(fits.q) >= FARTHEST
        with np.errstate(all="ignore"):
            slope = fits.target_gradient / self.sides[rows].scales.slope(fits.target)[:, None]
            multiplier = (fits.gradient * slope * ~at_edge).sum(axis=1) / np.square(slope * ~at_edge).sum(axis=1)
            push = (np.abs(fits.gradient - multiplier[:, None] * slope) * at_edge).sum(axis=1)
        return np.asarray(FARTHEST * push > EDGE_COST * self.sides.allowed[rows])

    def _begin_at(self, heads: Fits) -> None:
        """Plan the first steps from these fits. They are not the best at their positions, so they reject nothing."""
        steps = self._steps(self.sides, heads)
        position = self.sides.position(heads.target)
        accepted = (heads.objective <= self.sides.level) & (position > self.limit)
        self._advance(np.flatnonzero(accepted), heads[accepted], position[accepted])
        self._stride += np.fmax(position - self.limit, 0)
        self._plan(np.arange(len(heads)), self.sides, heads, steps)

    def _steps(self, sides: Sides, fits: Fits) -> Steps:
        with np.errstate(all="ignore"):
            slope = fits.target_gradient * (sides.sign / sides.scales.slope(fits.target))[:, None]
        return QuadraticModels(fits, self._space).steps(np.arange(len(fits)), slope, sides.level, sides.count)

    def _yardstick(self, rows: Ints, position: Floats) -> Floats:
        """Return what errors are measured against: the distance covered, but at most a factor of e."""
        return np.minimum(np.abs(position - self._origin[rows]), 1)

    def _is_blurred(self, rows: Ints, fits: Fits, steps: Steps) -> Flags:
        """Return which fits lie in a valley that has narrowed until rounding hides its floor from a descent."""
        has_narrowed = fits.sharpness > NARROWING * self._sharpness[rows]
        return (has_narrowed & ~steps.resolved) | outruns_rounding(fits, self._sharpness[rows])

    def _is_a_minimum(self, rows: Ints, fits: Fits, position: Floats) -> Flags:
        """Return which descents ended at a minimum. No true one lies a further step beyond its aim."""
        aim = self._aim[rows]
        has_strayed = position - aim > np.maximum(aim - self.limit[rows], NARROW)
        return np.asarray(fits.converged & ~has_strayed & np.isfinite(fits.objective) & np.isfinite(position))

    def _is_near_limit(self, rows: Ints, steps: Steps, position: Floats, predicted: Floats) -> Flags:
        """Return where the step to the `predicted` limit is short enough to be taken on trust."""
        yardstick = self._yardstick(rows, position)
        is_short = steps.resolved & (np.abs(steps.gain) < LAST_STEP * yardstick)
        can_move = steps.gain != 0  # Where a bound holds the target, its gain says nothing.
        covers_accepted = predicted >= self.limit[rows] - NARROW * yardstick
        return np.asarray(is_short & can_move & covers_accepted)

    def _take(self, rows: Ints, sides: Sides, fits: Fits) -> None:
        """End the sides that the latest fits decide, and plan the others' next steps."""
        steps = self._steps(sides, fits)
        position = sides.position(fits.target)
        predicted = advanced(position, steps.gain, sides.signed)
        excess = (fits.objective - sides.level) / sides.allowed
        inner = self.limit[rows]
        is_minimum = self._is_a_minimum(rows, fits, position)
        blurred = self._is_blurred(rows, fits, steps)
        # Rounding can spoil the quadratic model and yet be too small to mislead a descent, which has a ridge.
        descent_is_exact = steps.resolved | (ROUNDING * fits.sharpness < RIDGE**2)

        arrived = is_minimum & (np.abs(excess) < NEAR_LEVEL) & self._is_near_limit(rows, steps, position, predicted)
        advances = (excess <= 0) & (position > inner)
        rejected = is_minimum & descent_is_exact & ~blurred & (excess > 0)
        if not arrived.all():
            self._narrow_down(rows, fits, steps, position, excess <= 0, rejected)
        kept = advances | arrived
        self._advance(rows[kept], fits[kept], np.where(arrived, predicted, position)[kept])
        if blurred.any():  # No walk can follow such a valley much further, so a level profile must end it.
            self.outcome[rows[advances & blurred & self._has_levelled_off()[rows]]] = Outcome.UNBOUNDED
        self.outcome[rows[arrived]] = Outcome.LIMIT
        walking = self.outcome[rows] == Outcome.WALKING
        if not walking.any():
            return

        # A step back from a fit just outside is Newton's. Every other step starts from the farthest accepted fit.
        steps_back = rejected & (excess < FAR_OUTSIDE) & (predicted > inner) & (predicted < position)
        falls_back = ~(advances | steps_back)[walking]
        rows = rows[walking]
        sides = sides[walking]
        bases = fits[walking]
        steps = steps[walking]
        if falls_back.any():
            bases[falls_back] = self.farthest[rows[falls_back]]
            steps[falls_back] = self._steps(sides[falls_back], bases[falls_back])
        self._plan(rows, sides, bases, steps)

    def _narrow_down(
        self, rows: Ints, fits: Fits, steps: Steps, position: Floats, accepted: Flags, rejected: Flags
    ) -> None:
        """Update the brackets' outer ends and the strides, and end the sides that will find no limit.

        A fit that is neither accepted nor rejected comes from a descent that failed or stopped early.
        """
        inner = self.limit[rows]
        aim = self._aim[rows]
        followed = accepted & (position - inner > STALLED * (aim - inner))
        stuck = accepted & ~followed & np.isinf(self._outer[rows])
        stalled = stuck & steps.resolved & (fits.converged | self._was_stuck[rows])
        lost = ~(followed | rejected | stalled)
        self._was_stuck[rows] = stuck
        self._lost[rows] += lost
        self._advances[rows] = np.where(rejected, 0, self._advances[rows] + followed)
        self._outer[rows[rejected]] = np.where(position > inner, position, aim)[rejected]
        self._last_rejected[rows[rejected]] = self._outer[rows[rejected]]
        longest = np.maximum(inner - self._origin[rows], LONGEST_STRIDE)
        grown = np.minimum(self._stride[rows] * np.where(accepted, GROWTH, 1), longest)
        self._stride[rows] = np.where(lost, (aim - inner) / GROWTH, grown)

        self.outcome[rows[self._lost[rows] >= MOST_LOST]] = Outcome.LOST
        self.outcome[rows[stalled]] = Outcome.EXTREME

    def _plan(self, rows: Ints, sides: Sides, bases: Fits, steps: Steps) -> None:
        """Choose each side's next position and start, by a step from its base. End those that have no room for one."""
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
