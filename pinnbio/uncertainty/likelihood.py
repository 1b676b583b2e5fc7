"""Descents with a target held, in batches."""

from collections.abc import Callable

import numpy as np

from pinnbio.optimize import descent
from pinnbio.optimize.descent import Precision, descend, evaluate
from pinnbio.optimize.objective import Objective
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Flags, Floats, Ints
from pinnbio.uncertainty.fits import Fits, Pulls
from pinnbio.uncertainty.quadratic import RIDGE, ROUNDING, without

GAIN = 5e-4  # in log-likelihood. A descent that ends this far above its minimum moves a limit by 0.01% of its distance.
MOST_STEPS = 40
LONGEST_STEP = 3.0
FIRST_DAMPING = 0.1  # a curvature that shortens only steps along directions that the data hardly determine

# From the targets' numbers [B] and coordinates [B, K] to their values [B] and gradients [B, K].
TargetsAt = Callable[[Ints, Floats], tuple[Floats, Floats]]


class Likelihood:
    """A problem's objective, at the solver's tolerance `rtol`. `work` counts the solver's effort."""

    def __init__(self, problem: Problem, rtol: float, effort: float) -> None:
        self.problem = problem
        self.space = problem.searched
        self._objective = Objective(problem)
        self._rtol = rtol
        self.evaluations = 0

        self._work = 0
        self._effort = effort
        self._allowance = effort

    def is_spent(self) -> bool:
        return self._work > self._allowance

    def renew(self) -> None:
        self._allowance = self._work + self._effort / 4

    def parameters(self, q: Floats) -> Floats:
        """Return the values [B, P] of all the parameters at the coordinates [B, K]."""
        values = np.tile(self.problem.space.start, (len(q), 1))
        values[:, self.problem.model.searched] = self.space.values(q)
        return values

    def by_coordinates(self, gradients: Floats, q: Floats) -> Floats:
        """Turn gradients [B, P] by the parameters' values into gradients [B, K] by the coordinates."""
        return np.asarray(gradients[:, self.problem.model.searched] * self.space.slope(self.space.values(q)))

    def at(self, q: Floats) -> Fits:
        """Return the fits at these very coordinates [B, K], without a target."""
        return self._counted(evaluate([self._objective], q, self._rtol, bounds=(q, q)), np.ones(len(q), dtype=bool))

    def _counted(self, fits: descent.Fits, converged: Flags) -> Fits:
        self.evaluations += int(fits.solves.sum())
        self._work += int(fits.work.sum())
        return Fits(fits.q, fits.value, fits.gradient, fits.curvature, converged, fits.target, fits.target_gradient)

    def minimised(self, starts: Floats) -> Fits:
        """Return the nearest optima to the `starts` [B, K]."""
        return self.held(starts, np.full(len(starts), -1))

    def held(self, starts: Floats, coordinate: Ints) -> Fits:
        """Return the best fits near the `starts` [B, K] with one coordinate [B] of each held, which is their target."""
        is_held = np.arange(starts.shape[1]) == coordinate[:, None]
        low, high = (np.where(is_held, starts, bound) for bound in self.space.bounds)
        found = descend([self._objective], starts, Precision(self._rtol, GAIN, RIDGE, MOST_STEPS), bounds=(low, high))
        fits = self._counted(found, found.converged != 0)
        q = fits.q
        rows = np.arange(len(q))
        values = self.space.values(q)
        fits.target[:] = values[rows, coordinate]
        fits.target_gradient[rows, coordinate] = self.space.slope(values)[rows, coordinate]
        return fits

    def pulled(self, pulls: Pulls, targets_at: TargetsAt) -> Fits:
        """Return the best fits under a penalty on any targets, by the method of Levenberg and Marquardt."""
        fits = self._with_targets(pulls.start, pulls.target, targets_at)
        damping = np.zeros(len(pulls))
        converged = np.zeros(len(pulls), dtype=bool)
        rows = np.flatnonzero(np.isfinite(fits.objective))
        for _ in range(MOST_STEPS):
            own = fits[rows]
            value, gradient, curvature = _penalised(own, pulls[rows])
            newton = self._step(own.q, gradient, curvature, 0 * damping[rows])
            converged[rows] = -(gradient * newton).sum(axis=1) / 2 < GAIN
            step = self._step(own.q, gradient, curvature, damping[rows])
            going = ~converged[rows]
            rows = rows[going]
            if not len(rows):
                break
            trial = self._with_targets((own.q + step)[going].clip(*self.space.bounds), pulls.target[rows], targets_at)
            better = _penalised(trial, pulls[rows])[0] < value[going]
            fits[rows[better]] = trial[better]
            stiffness = -(gradient * step).sum(axis=1)[going] / np.square(step[going]).sum(axis=1)
            damping[rows] = np.where(better, damping[rows] / 3, np.maximum(4 * damping[rows], stiffness))
        fits.converged[:] = converged
        return fits

    def _with_targets(self, q: Floats, target: Ints, targets_at: TargetsAt) -> Fits:
        values, gradients = targets_at(target, q)
        fits = self.at(q).with_target(values, gradients)
        fits.objective[~(np.isfinite(values) & np.isfinite(gradients).all(axis=1))] = np.inf
        return fits

    def _step(self, q: Floats, gradient: Floats, curvature: Floats, damping: Floats) -> Floats:
        low, high = self.space.bounds
        held = ((q <= low) & (gradient > 0)) | ((q >= high) & (gradient < 0))
        ridge = RIDGE**2 + damping[:, None] + ROUNDING * curvature.diagonal(axis1=1, axis2=2)
        damped = without(curvature + ridge[:, :, None] * np.eye(q.shape[1]), held)
        step = -np.linalg.solve(damped, (gradient * ~held)[..., None])[..., 0]
        return np.asarray(step / np.maximum(np.abs(step).max(axis=1, keepdims=True) / LONGEST_STEP, 1))


def _penalised(fits: Fits, pulls: Pulls) -> tuple[Floats, Floats, Floats]:
    """Return the objective plus the penalty, with its gradient and curvature."""
    with np.errstate(all="ignore"):
        miss = (pulls.scales.position(fits.target) - pulls.position) / pulls.slack
        slope = fits.target_gradient / (pulls.scales.slope(fits.target) * pulls.slack)[:, None]
        curvature = fits.curvature + slope[:, :, None] * slope[:, None, :]
        return fits.objective + miss**2 / 2, fits.gradient + miss[:, None] * slope, curvature
