"""Minimising a marginal likelihood: Fisher's scoring, with the secant corrections of BFGS, in a trust region."""

from collections import deque
from collections.abc import Callable
from typing import Protocol, Self

import numpy as np

from pinnbio.population.marginal import EffectPosteriors, MarginalPoint, MixedModel
from pinnbio.shapes import Flags, Floats

FIRST_RADIUS = 1.0  # a factor of e
LONGEST_STEP = 2.0  # A longer one would leave the subjects' last modes too far behind to start from.
LEAST_RADIUS = 1e-5  # below which a step changes the likelihood by less than the solver's error
POOR_STEP = 0.25  # of the predicted decrease, below which the radius shrinks
GOOD_STEP = 0.75  # and above which it grows
SHRINKING = 0.3  # of the radius, after a poor step
RIDGE = 1e-6  # a faint curvature in every direction, without which undetermined coordinates wander
SECANTS = 12  # that are remembered. Older ones describe another place.
LEAST_SECANT = 0.2  # of the curvature so far, below which a secant is damped, as Powell (1978) advises
OVERSHOOT = 1.05  # of the radius, by which a step is short enough
MOST_DAMPINGS = 30  # iterations for the length of a step, which usually takes three
# A descent is given up if this many steps close less than this share of the gap to its rival.
RECENT_STEPS = 2
LEAST_PACE = 0.2


class MarginalLikelihood(Protocol):
    """A way of integrating out the random effects: `Focei` or `Quadrature`."""

    mixed: MixedModel

    def at(self, theta: Floats, near: EffectPosteriors | None = None) -> MarginalPoint:
        """Return the point at `theta`, helped by what was found `near` it."""

    def renewed(self, point: MarginalPoint) -> tuple[Self, MarginalPoint]:
        """Return the likelihood as it is best worked out near a point, and that point by it."""


# A further term: its value, gradient and curvature at some theta.
Penalty = Callable[[Floats], tuple[float, Floats, Floats]]


def no_penalty(theta: Floats) -> tuple[float, Floats, Floats]:
    return 0.0, np.zeros(len(theta)), np.zeros((len(theta), len(theta)))


def _step_within(curvature: Floats, gradient: Floats, radius: float) -> tuple[Floats, float]:
    """Return the best step within a radius (Moré and Sorensen, 1983), and the decrease for a step of any length."""
    eigenvalues, axes = np.linalg.eigh(curvature)
    eigenvalues = np.abs(eigenvalues) + RIDGE
    slopes = gradient @ axes
    damping = 0.0
    for _ in range(MOST_DAMPINGS):
        step = -slopes / (eigenvalues + damping)
        length = np.linalg.norm(step)
        if not length > OVERSHOOT * radius:
            break
        damping += (length / radius - 1) * length**2 / (step**2 / (eigenvalues + damping)).sum()
    return axes @ step, float(0.5 * (slopes**2 / eigenvalues).sum())


class Minimiser:
    """A trust-region descent that keeps its secants, so that one on a finer likelihood profits from a coarser.

    Given a `curvature`, it corrects that in place of Fisher's information. Given the value of a `rival`, it gives
    up a descent that is too slow to catch up with that.
    """

    def __init__(self, curvature: Floats | None = None, rival: float = np.inf) -> None:
        self.rival = rival
        self._base = curvature
        self._secants: deque[tuple[Floats, Floats]] = deque(maxlen=SECANTS)
        self.is_converged = False
        self.has_met_failure = False  # whether the last descent tried a point at which some subject had no solution

    def curvature(self, mixed: MixedModel, point: MarginalPoint) -> Floats:
        """Return the curvature [U, U] at a point, with the damped BFGS update for each remembered secant."""
        curvature = mixed.information(point.theta, point.posteriors.sites) if self._base is None else self._base.copy()
        for step, change in self._secants:
            bent = curvature @ step
            expected = step @ bent
            seen = step @ change
            if not expected > 0:
                continue
            if seen < LEAST_SECANT * expected:
                share = (1 - LEAST_SECANT) * expected / (expected - seen)
                change = share * change + (1 - share) * bent
            curvature += np.outer(change, change) / (step @ change) - np.outer(bent, bent) / expected
        return curvature

    def _is_hopeless(self, values: list[float]) -> bool:
        if len(values) <= 2 * RECENT_STEPS:
            return False
        return values[-1 - RECENT_STEPS] - values[-1] < LEAST_PACE * (values[-1] - self.rival)

    def descend(
        self,
        likelihood: MarginalLikelihood,
        point: MarginalPoint,
        gain: float,
        evaluations: int,
        penalty: Penalty = no_penalty,
    ) -> MarginalPoint:
        """Return the lowest point found, once a step would `gain` less than this, or the evaluations are spent."""
        unknowns = likelihood.mixed.unknowns
        radius = FIRST_RADIUS
        self.is_converged = False
        self.has_met_failure = False
        curvature = None
        values = [point.value]
        for _ in range(evaluations):
            if curvature is None:
                extra, extra_gradient, extra_curvature = penalty(point.theta)
                gradient = point.gradient + extra_gradient
                curvature = self.curvature(likelihood.mixed, point) + extra_curvature
                free = unblocked(point.theta, -gradient, unknowns.low, unknowns.high)
            step = np.zeros(len(gradient))
            step[free], most_decrease = _step_within(curvature[np.ix_(free, free)], gradient[free], radius)
            theta = (point.theta + step).clip(unknowns.low, unknowns.high)
            step = theta - point.theta
            predicted = -gradient @ step - 0.5 * step @ curvature @ step
            if most_decrease < gain or radius < LEAST_RADIUS:
                self.is_converged = True
                break
            length = float(np.linalg.norm(step))
            if not predicted > 0:  # A bound cut the step short.
                radius *= SHRINKING
                continue
            trial = likelihood.at(theta, point.posteriors)
            decrease = point.value + extra - trial.value - penalty(theta)[0]
            self.has_met_failure |= not np.isfinite(decrease)
            if not decrease > POOR_STEP * predicted:
                radius = SHRINKING * min(length, radius)
            elif decrease > GOOD_STEP * predicted:
                radius = min(max(radius, 2 * length), LONGEST_STEP)
            if decrease > 0:
                self._secants.append((step, trial.gradient - point.gradient))
                point = trial
                values.append(point.value)
                if self._is_hopeless(values):
                    break
                curvature = None
            # A step that promised little ends the descent, unless it did as promised and so may grow.
            may_grow = decrease > GOOD_STEP * predicted and length < LONGEST_STEP / 2
            if predicted < gain and decrease < gain and not may_grow:
                self.is_converged = True
                break
        return point


def unblocked(theta: Floats, direction: Floats, low: Floats, high: Floats) -> Flags:
    """Tell which coordinates can move in this direction."""
    return (low < high) & ~((theta <= low) & (direction < 0)) & ~((theta >= high) & (direction > 0))
