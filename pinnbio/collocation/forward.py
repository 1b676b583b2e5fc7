"""The forward problem: a layer of tanh neurons solves the equations from the initial state alone.

This is an extreme learning machine that marches through time in windows. The hidden layer is fixed, and each window
has its own output weights, found by Gauss-Newton on the collocation residuals. A window is halved until the residuals
between the collocation points are small too. No integrator takes part.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lstsq

from pinnbio.model.equations import Equations
from pinnbio.ode.course import Course, Stretch
from pinnbio.ode.formulas import SolverError, linearised
from pinnbio.shapes import Floats

# Over a short window, a few broad neurons converge faster than many sharp ones.
WIDTH = 16
SLOPE = 0.7
CENTRES = np.linspace(-2, 3, WIDTH)  # a window runs from 0 to 1
# Chebyshev points, which crowd towards the ends. The even ones train, and all of them check.
POINTS = (1 - np.cos(np.linspace(0, np.pi, 4 * WIDTH + 1))) / 2
SINGULAR = 1e-13  # broad neurons are nearly alike, so directions this weak are rounding error

DEFECT = 1e-10  # the largest error that one window may add, relative to each state's size so far
STALLED = 0.1 * DEFECT  # a step that changes the residuals by less can no longer bring them below DEFECT
MAX_STEPS = 12  # Gauss-Newton converges in a few, unless the window is too long
GROWTH = 1.5  # of a window after one that succeeded: less than the halving after a failure, so that most succeed
LEAST_WINDOWS = 4  # in an interval
LEAST_WINDOWS_IF_FORCED = 50  # or a pulse in time could fall between the points
MAX_WINDOWS = 5000  # in an interval, beyond which the solution is taken to blow up
SHORTEST_WINDOW = 1e-15  # as a share of the longest: time can no longer advance in float64
SAME_TIME = 1e-14  # the relative rounding error of a sum of windows

# A state's size is known only once it has been solved. If it stayed below this share of the size that was assumed,
# its errors were judged too leniently, and all is solved again with a smaller size.
OVERESTIMATED = 0.01
MAX_SHRINKING = 1e-8  # of a size in one pass, since a smaller peak may be only the error of that pass
MAX_PASSES = 3

# From times [T], the arguments t [T] and c [T, C + inputs] of the formulas, on this side of a switch at either end.
Arguments = Callable[[Floats], tuple[Floats, Floats]]


def _neurons(positions: Floats) -> tuple[Floats, Floats]:
    """Return the neurons [N, H], less their values at 0 so that the initial state holds exactly, and their slopes."""
    hidden = np.tanh(SLOPE * (positions[:, None] - CENTRES))
    return hidden + np.tanh(SLOPE * CENTRES), SLOPE * (1 - hidden**2)


VALUES, SLOPES = _neurons(POINTS)


class _Marcher:
    """Solves one experiment's equations over intervals in which nothing jumps or switches."""

    def __init__(self, equations: Equations, p: Floats, size: Floats) -> None:
        self._rates = linearised(equations, equations.rates)
        self._p = p
        self._assumed_size = size
        self.peak = np.zeros_like(size)  # each state's largest absolute value so far

    def advance(self, state: Floats, times: Floats, arguments: Arguments, forced: bool) -> Floats:
        """Return the states [T - 1, X] at the later times, from the `state` [X] at the first.

        `forced` says whether the rates depend on time itself.
        """
        begin = times[0]
        end = times[-1]
        rounding = SAME_TIME * abs(end)
        states = np.tile(state, (len(times), 1))
        longest = (end - begin) / (LEAST_WINDOWS_IF_FORCED if forced else LEAST_WINDOWS)
        length = longest
        windows = 0
        while end - begin > rounding:
            length = min(length, end - begin, longest)
            if length < SHORTEST_WINDOW * longest or windows > MAX_WINDOWS:
                raise SolverError(f"the solution cannot be followed past time {begin:g}")
            weights = self._train_window(begin, length, state, arguments)
            if weights is None:
                length /= 2
                continue
            inside = (times > begin) & (times <= begin + length + rounding)
            neurons, _ = _neurons((times[inside] - begin) / length)
            states[inside] = state + neurons @ weights
            curve = state + VALUES @ weights
            self.peak = np.maximum(self.peak, np.abs(curve).max(axis=0))
            state = curve[-1]
            begin += length
            length *= GROWTH
            windows += 1
        return states[1:]

    def _train_window(self, begin: float, length: float, start: Floats, arguments: Arguments) -> Floats | None:
        """Return a window's output weights [H, X] by Gauss-Newton, or None if the window is too long."""
        size = np.maximum(self._assumed_size, self.peak)
        count = len(size)
        weights = np.zeros((WIDTH, count))
        times, conditions = arguments(begin + length * POINTS)
        for _ in range(MAX_STEPS):
            rates, partials = self._rates(times, start + VALUES @ weights, self._p, conditions)
            rates = length * rates
            jacobian = length * partials[..., :count]
            if not (np.isfinite(rates).all() and np.isfinite(jacobian).all()):
                return None
            # A fast state forgets a residual that much sooner, so it can bear a larger one.
            speed = 1 + np.abs(jacobian.diagonal(axis1=1, axis2=2))
            residuals = (SLOPES @ weights - rates) / (size * speed)
            if np.abs(residuals).max() < DEFECT:
                return weights
            through_slopes = np.einsum("mh,ij->mihj", SLOPES, np.eye(count))
            through_rates = np.einsum("mh,mij->mihj", VALUES, jacobian * size / size[:, None])
            by_weights = (through_slopes - through_rates) / speed[..., None, None]
            matrix = by_weights[::2].reshape(-1, WIDTH * count)
            step = lstsq(matrix, -residuals[::2].ravel(), cond=SINGULAR, lapack_driver="gelsy")[0]
            if np.abs(matrix @ step).max() < STALLED:
                return None
            weights = weights + step.reshape(WIDTH, count) * size
        return None


def _solve(equations: Equations, p: Floats, initial: Floats, follow: Callable[[_Marcher], Floats]) -> Floats:
    """Return what `follow` makes of a marcher, once that judges each state's errors by its true size."""
    size = np.where(initial != 0, np.abs(initial), np.abs(initial).max() or 1.0)
    for _ in range(MAX_PASSES):
        marcher = _Marcher(equations, p, size)
        states = follow(marcher)
        overestimated = (marcher.peak > 0) & (marcher.peak < OVERESTIMATED * size)
        if not overestimated.any():
            break
        size = np.where(overestimated, np.maximum(marcher.peak, MAX_SHRINKING * size), size)
    return states


def forward_states(course: Course, times: Floats) -> Floats:
    """Return one experiment's states [T, X] at rising times from the initial one. Windows restart at each jump."""

    def follow(marcher: _Marcher) -> Floats:
        def advance(state: Floats, times: Floats, interval: Stretch) -> Floats:
            forced = course.equations.forced and not interval.resting
            return marcher.advance(state[0, 0], times, interval.at, forced)[:, None, None]

        return course.follow(advance, times)[:, 0, 0]

    return _solve(course.equations, course.p[0], course.start[0, 0], follow)
