"""A trust-region Gauss-Newton descent within bounds.

SciPy's least squares takes only sums of squares. This takes any value with a gradient and a root of its curvature,
which is what a likelihood of counts, of detection limits or of estimated SDs gives.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pinnbio.shapes import Flags, Floats
from pinnbio.solver.formulas import SolverError
from pinnbio.solver.integrate import TOLERANCE
from pinnbio.solver.objective import Point

LONGEST_STEP = 8.0


@dataclass(frozen=True)
class Precision:
    rtol: float  # of the solver
    gain: float  # in log-likelihood, below which a step is not worth taking
    anchor: float  # a faint curvature in every direction, without which undetermined parameters wander
    solves: int = 200


COARSE = Precision(1e-6, 1e-3, 1e-2)
FINE = Precision(TOLERANCE, 1e-7, 1e-3)  # within a two-thousandth of a standard error of the optimum


class _Bowl:
    """The quadratic model around a point, in the coordinates that are `free`."""

    def __init__(self, point: Point, free: Flags, anchor: float) -> None:
        self.free, root = free, point.root[:, free]
        if len(root) > 4 * root.shape[1] + 200:
            root = np.linalg.qr(root, mode="r")
        _, singular, self._axes = np.linalg.svd(root, full_matrices=False)
        self._pull, self._curvature = self._axes @ point.gradient[free], singular**2 + anchor**2
        self.promise = 0.5 * float(self._pull @ (self._pull / self._curvature))

    def step(self, radius: float) -> Floats:
        """The best step of about this length or less, by Newton's method on the damping."""
        damping = 0.0
        for _ in range(20):
            along = self._pull / (self._curvature + damping)
            if not (length := float(along @ along) ** 0.5) > 1.05 * radius:
                break
            damping += (length / radius - 1) * length**2 / float(along @ (along / (self._curvature + damping)))
        step = np.zeros(len(self.free))
        step[self.free] = -along @ self._axes
        return step


def descend(
    evaluate: Callable[[Floats], Point],
    point: Point,
    bounds: tuple[Floats, Floats],
    precision: Precision,
    stop: Callable[[Point], bool] = lambda _: False,
) -> Point:
    """The nearest minimum, or the first point at which `stop` says so."""
    (low, high), radius, bowl = bounds, 1.0, None
    for _ in range(precision.solves):
        q = point.q
        if bowl is None:
            free = ~(((q <= low) & (point.gradient > 0)) | ((q >= high) & (point.gradient < 0)) | (low == high))
            if stop(point) or not free.any() or (bowl := _Bowl(point, free, precision.anchor)).promise < precision.gain:
                break
        with np.errstate(all="ignore"):
            step = bowl.step(radius)
            blocked = ((q <= low) & (step < 0)) | ((q >= high) & (step > 0))
            if blocked.any() and (bowl.free & ~blocked).any():
                step = _Bowl(point, bowl.free & ~blocked, precision.anchor).step(radius)
        length, step = float(step @ step) ** 0.5, np.minimum(np.maximum(q + step, low), high) - q
        if not length > 0.1 * precision.rtol:
            break
        expected, gain = -point.gradient @ step - 0.5 * np.square(point.root @ step).sum(), -np.inf
        try:
            if expected > 0:
                trial = evaluate(q + step)
                gain = point.value - trial.value
        except SolverError:
            pass
        if gain < 0.25 * expected or expected <= 0:
            radius = 0.25 * length
        elif gain > 0.75 * expected:
            radius = min(max(radius, 2 * length), LONGEST_STEP)
        if gain > 0:
            point, bowl = trial, None
        # A small gain from a step that the radius did not cut short, or that went as expected only because it was.
        if 0 < expected < precision.gain and abs(gain) < precision.gain and not gain > 0.75 * expected:
            break
    return point
