"""The step to a target's confidence limit, by the quadratic model of the objective around a fit.

The fits that such a model accepts form an ellipsoid, and the step leads to its extreme along the target's gradient,
as in Venzon and Moolgavkar (1988). For a linear model it is exact.
"""

from dataclasses import dataclass

import numpy as np

from pinnbio.problem.space import Space
from pinnbio.shapes import Flags, Floats, Ints, Rows
from pinnbio.uncertainty.fits import Fits, advanced

RIDGE = 0.02  # a faint curvature's root, which keeps steps along flat directions finite
DORMANT = 0.02  # in standard errors: what a factor of e in a dormant parameter does to the fit, at most
FAINTEST = 1e-7  # such an effect that is the solver's error
ROUNDING = 1e-14  # of a curvature, added to it so that rounding cannot make its matrix singular
RESOLVED = 1e12  # the largest variance inflation by collinear parameters that rounding leaves meaningful


@dataclass
class Steps(Rows):
    step: Floats  # [B, K]
    gain: Floats  # in the target. It is negative from a rejected fit, and NaN if the model accepts no fit at all.
    dormant: Flags  # [B, K]
    resolved: Flags  # whether rounding leaves the result meaningful

    def taken(self, q: Floats, share: Floats, longest: Floats, space: Space) -> Floats:
        """Return the coordinates after this `share` [B] of each step, none of which moves by more than `longest`."""
        with np.errstate(invalid="ignore"):
            step = self.step * share[:, None]
        step[~np.isfinite(step)] = 0
        moved = advanced(q, step, space.signed) - q
        moved = np.where(space.signed, moved, moved.clip(-longest[:, None], longest[:, None]))
        # A dormant parameter acts through its value or its inverse, so the step is a multiple of that.
        waking = self.dormant & ~space.signed
        moved = np.where(waking, np.sign(step) * np.log1p(np.abs(step)), moved)
        return np.asarray((q + moved).clip(*space.bounds))


def without(curvature: Floats, held: Flags) -> Floats:
    """Return the matrices [B, K, K] with the rows and columns of the `held` coordinates taken from the identity."""
    free = ~held
    return np.asarray(curvature * (free[:, :, None] & free[:, None, :]) + held[:, :, None] * np.eye(held.shape[1]))


def _extreme(descent: Floats, ascent: Floats, gradient: Floats, slope: Floats, room: Floats) -> Floats:
    """Return the step, given the inverse curvature times the objective's `gradient` and times the target's `slope`."""
    variance = (slope * ascent).sum(axis=1)
    radius_squared = 2 * room + (gradient * descent).sum(axis=1)
    multiplier = np.where(variance > 0, np.sqrt(radius_squared / variance), 0)
    return np.asarray(multiplier[:, None] * ascent - descent)


class QuadraticModels:
    """The quadratic models around some fits.

    A parameter that has run so far towards zero or infinity that it no longer matters is dormant. Its logarithm
    then hides that it may be needed again, so it gets no ridge, and may move back but no further.
    """

    def __init__(self, fits: Fits, space: Space) -> None:
        self._fits = fits
        self._space = space
        solved = np.isfinite(fits.objective)
        self._curvature = np.where(solved[:, None, None], fits.curvature, 0)
        self._diagonal = self._curvature.diagonal(axis1=1, axis2=2).copy()
        self._dormant = self._diagonal < DORMANT**2
        ridge = np.where(self._dormant, RIDGE**2 * self._diagonal + FAINTEST**2, RIDGE**2 + ROUNDING * self._diagonal)
        self._curvature += ridge[:, :, None] * np.eye(fits.q.shape[1])
        self._covariance = np.linalg.inv(self._curvature)

    def steps(self, fit: Ints, slope: Floats, level: Floats, count: Floats) -> Steps:
        """Return the steps from the fits number `fit` [B] that most raise targets with the gradients `slope` [B, K].

        The objective may reach `level`. Its SD is estimated from `count` measurements.
        """
        gradient = self._fits.gradient[fit]
        covariance = self._covariance[fit]
        with np.errstate(all="ignore"):
            # With an estimated SD, it is the sum of squares that is quadratic, and the objective is its logarithm.
            room = count / 2 * np.expm1(2 * (level - self._fits.objective[fit]) / count)
            descent, ascent = (covariance @ np.stack([gradient, slope], axis=2)).transpose(2, 0, 1)
            step = _extreme(descent, ascent, gradient, slope, room)

            no_fall, no_rise = self._barriers(fit, slope)
            held = np.zeros(step.shape, dtype=bool)
            while True:
                blocked = ~held & ((no_fall & ~(step >= 0)) | (no_rise & ~(step <= 0)))
                rows = np.flatnonzero(blocked.any(axis=1))
                if not len(rows):
                    break
                held |= blocked
                both = np.stack([gradient[rows], slope[rows]], axis=2) * ~held[rows, :, None]
                curvature = without(self._curvature[fit[rows]], held[rows])
                descent[rows], ascent[rows] = np.linalg.solve(curvature, both).transpose(2, 0, 1)
                step[rows] = _extreme(descent[rows], ascent[rows], gradient[rows], slope[rows], room[rows])
            resolved = (self._diagonal[fit] * ascent**2).sum(axis=1) <= RESOLVED * (slope * ascent).sum(axis=1)
            return Steps(step, (slope * step).sum(axis=1), self._dormant[fit], resolved)

    def _barriers(self, fit: Ints, slope: Floats) -> tuple[Flags, Flags]:
        """Return which coordinates [B, K] cannot fall, and which cannot rise."""
        q = self._fits.q[fit]
        low, high = self._space.bounds
        typical_error = (np.abs(slope) / np.sqrt(1 + self._diagonal[fit])).max(axis=1, keepdims=True)
        spent = self._dormant[fit] & (np.abs(slope) <= DORMANT * typical_error)
        below_start = q < self._space.centre
        return (q <= low) | (spent & below_start), (q >= high) | (spent & ~below_start)
