"""A trust-region Gauss-Newton descent within bounds.

SciPy's least squares takes only sums of squares. This takes any value with a gradient and a root of its curvature,
which is what a likelihood of counts, of detection limits or of estimated SDs gives. As in NL2SOL, the curvature that
large residuals add is learned from the gradients, and is used while it predicts better.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pinnbio.ode.formulas import SolverError
from pinnbio.ode.integrate import TOLERANCE
from pinnbio.optimize.objective import Point
from pinnbio.shapes import Flags, Floats

LONGEST_STEP = 8.0


@dataclass(frozen=True)
class Precision:
    rtol: float  # of the solver
    gain: float  # in log-likelihood, below which a step is not worth taking
    anchor: float  # a faint curvature in every direction, without which undetermined parameters wander
    solves: int = 200


ROUGH = Precision(1e-4, 1e-2, 1e-2, solves=60)
COARSE = Precision(1e-5, 1e-3, 1e-2)
FINE = Precision(TOLERANCE, 1e-7, 1e-3)  # within a two-thousandth of a standard error of the optimum


class _Bowl:
    """The quadratic model around a point, in the coordinates that are `free`, with any `learned` curvature."""

    def __init__(self, point: Point, free: Flags, anchor: float, learned: Floats | None) -> None:
        self.free, root = free, point.root[:, free]
        if len(root) > 4 * root.shape[1] + 200:
            root = np.asarray(np.linalg.qr(root, mode="r"))
        _, singular, self._axes = np.linalg.svd(root, full_matrices=False)
        self._pull, self._curvature = self._axes @ point.gradient[free], singular**2 + anchor**2
        self.promise = 0.5 * float(self._pull @ (self._pull / self._curvature))
        if learned is not None:
            bends, axes = np.linalg.eigh(root.T @ root + learned[np.ix_(free, free)])
            self._axes, self._pull, self._curvature = axes.T, point.gradient[free] @ axes, np.abs(bends) + anchor**2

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


def _free(point: Point, bounds: tuple[Floats, Floats]) -> Flags:
    (low, high), q = bounds, point.q
    return np.asarray(~(((q <= low) & (point.gradient > 0)) | ((q >= high) & (point.gradient < 0)) | (low == high)))


def gain_nearby(point: Point, bounds: tuple[Floats, Floats]) -> float:
    """What a step of a tenth would gain, by the curvature here."""
    step = _Bowl(point, free, FINE.anchor, None).step(0.1) if (free := _free(point, bounds)).any() else 0 * point.q
    return float(-point.gradient @ step - 0.5 * np.square(point.root @ step).sum())


def _learn(learned: Floats, before: Point, after: Point) -> tuple[Floats, bool]:
    """Dennis, Gay and Welsch's update, and whether the learned curvature would have predicted this step better."""
    step, change = after.q - before.q, after.gradient - before.gradient
    plain, bent = before.root @ step, learned @ step
    miss = after.value - before.value - before.gradient @ step - 0.5 * plain @ plain
    missing = change - 0.5 * (plain @ before.root + (after.root @ step) @ after.root)
    shrink = min(1.0, abs(float(step @ missing)) / (abs(float(step @ bent)) or 1.0))
    along = change if change @ step > 1e-12 else step
    rest, along = missing - shrink * bent, along / (along @ step)
    half = np.outer(rest - 0.5 * (rest @ step) * along, along)
    learned = shrink * learned + half + half.T
    return (
        (learned, bool(abs(miss - 0.5 * step @ bent) < abs(miss)))
        if np.isfinite(learned).all()
        else (np.zeros_like(half), False)
    )


def descend(
    evaluate: Callable[[Floats], Point],
    point: Point,
    bounds: tuple[Floats, Floats],
    precision: Precision,
    stop: Callable[[Point], bool] = lambda _: False,
) -> Point:
    """The nearest minimum, or the first point at which `stop` says so."""
    (low, high), radius, bowl = bounds, 1.0, None
    learned, trusted = np.zeros((len(low), len(low))), False
    with np.errstate(all="ignore"):
        for _ in range(precision.solves):
            q, extra = point.q, learned if trusted else None
            if bowl is None:
                free = _free(point, bounds)
                if stop(point) or not free.any():
                    break
                if (bowl := _Bowl(point, free, precision.anchor, extra)).promise < precision.gain:
                    break
            step = bowl.step(radius)
            blocked = ((q <= low) & (step < 0)) | ((q >= high) & (step > 0))
            if blocked.any() and (bowl.free & ~blocked).any():
                step = _Bowl(point, bowl.free & ~blocked, precision.anchor, extra).step(radius)
            length, step = float(step @ step) ** 0.5, np.minimum(np.maximum(q + step, low), high) - q
            expected = -point.gradient @ step - 0.5 * (
                np.square(point.root @ step).sum() + trusted * step @ learned @ step
            )
            if trusted and not expected > precision.gain:  # only the plain model may end the descent
                trusted, bowl = False, _Bowl(point, bowl.free, precision.anchor, None)
                continue
            if not length > 0.1 * precision.rtol:
                break
            try:
                trial = evaluate(q + step) if expected > 0 else None
            except SolverError:
                trial = None
            gain = -np.inf if trial is None else point.value - trial.value
            if not gain > 0.25 * expected:
                radius = 0.35 * length
            elif gain > 0.75 * expected:
                radius = min(max(radius, 2 * length), LONGEST_STEP)
            if trial is not None and gain > 0:
                (learned, trusted), point, bowl = _learn(learned, point, trial), trial, None
            # A step that promised little ends the descent, unless it did as promised and so may grow.
            if 0 < expected < precision.gain and abs(gain) < precision.gain and not gain > 0.75 * expected:
                break
    return point
