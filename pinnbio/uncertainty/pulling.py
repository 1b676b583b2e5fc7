"""Descents under a penalty on a target that only Python can work out, such as a contrast or the peak of a curve.

All rows take their steps together, by the method of Levenberg and Marquardt.
"""

from collections.abc import Callable

import numpy as np

from pinnbio.problem.space import Space
from pinnbio.shapes import Floats, Ints
from pinnbio.uncertainty.fits import Fits, Pulls
from pinnbio.uncertainty.likelihood import GAIN, MOST_SOLVES, Likelihood
from pinnbio.uncertainty.quadratic import RIDGE, ROUNDING, without

LONGEST_STEP = 3.0  # in any coordinate
DAMPING_FACTOR = 4.0  # by which the damping falls after a step that gains, and rises after one that does not

# From the targets' numbers [B] and coordinates [B, K] to their values [B] and gradients [B, K].
TargetsAt = Callable[[Ints, Floats], tuple[Floats, Floats]]


def pulled(likelihood: Likelihood, pulls: Pulls, targets_at: TargetsAt) -> Fits:
    """Return the best fits with each row's target pulled to its position."""
    space = likelihood.space
    fits = _evaluated(likelihood, pulls.start, pulls.target, targets_at)
    damping = np.zeros(len(pulls))
    rows = np.flatnonzero(np.isfinite(fits.objective))
    for _ in range(MOST_SOLVES):
        q = fits.q[rows]
        value, gradient, curvature = _penalised(fits[rows], pulls[rows])
        step = _step(space, q, gradient, curvature, damping[rows])
        decrease = -(gradient * step).sum(axis=1) / 2
        going = decrease > GAIN
        fits.converged[rows[~going]] = True
        if not going.any():
            break
        rows = rows[going]
        step = step[going] / np.maximum(np.abs(step[going]).max(axis=1, keepdims=True) / LONGEST_STEP, 1)
        trial = _evaluated(likelihood, (q[going] + step).clip(*space.bounds), pulls.target[rows], targets_at)
        gains = _penalised(trial, pulls[rows])[0] < value[going]
        fits[rows[gains]] = trial[gains]
        halving = 2 * decrease[going] / np.square(step).sum(axis=1)  # the damping that about halves this step
        raised = np.maximum(DAMPING_FACTOR * damping[rows], halving)
        damping[rows] = np.where(gains, damping[rows] / DAMPING_FACTOR, raised)
    return fits


def _evaluated(likelihood: Likelihood, q: Floats, target: Ints, targets_at: TargetsAt) -> Fits:
    values, gradients = targets_at(target, q)
    fits = likelihood.at(q).with_target(values, gradients)
    fits.objective[~(np.isfinite(values) & np.isfinite(gradients).all(axis=1))] = np.inf
    fits.converged[:] = False
    return fits


def _penalised(fits: Fits, pulls: Pulls) -> tuple[Floats, Floats, Floats]:
    """Return the objective plus the penalty, with its gradient and curvature."""
    with np.errstate(all="ignore"):
        miss = (pulls.scales.position(fits.target) - pulls.position) / pulls.slack
        slope = fits.target_gradient / (pulls.scales.slope(fits.target) * pulls.slack)[:, None]
        curvature = fits.curvature + slope[:, :, None] * slope[:, None, :]
        return fits.objective + miss**2 / 2, fits.gradient + miss[:, None] * slope, curvature


def _step(space: Space, q: Floats, gradient: Floats, curvature: Floats, damping: Floats) -> Floats:
    """Return the damped Newton step of the coordinates that neither it nor the gradient pushes against a bound."""
    low, high = space.bounds
    ridge = RIDGE**2 + damping[:, None] + ROUNDING * curvature.diagonal(axis1=1, axis2=2)
    damped = curvature + ridge[:, :, None] * np.eye(q.shape[1])
    held = ((q <= low) & (gradient > 0)) | ((q >= high) & (gradient < 0))
    while True:
        step = -np.linalg.solve(without(damped, held), (gradient * ~held)[..., None])[..., 0]
        blocked = ((q <= low) & (step < 0)) | ((q >= high) & (step > 0))
        if not (blocked & ~held).any():
            return np.asarray(step)
        held |= blocked
