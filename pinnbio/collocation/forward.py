"""The forward problem: a layer of tanh neurons solves the equations from the initial state alone.

It marches in windows. Each window has its own output weights, found by Gauss-Newton on the collocation residuals,
and is halved until the residuals between the collocation points are small too. No integrator takes part.
"""

import numpy as np
from scipy.linalg import lstsq

from pinnbio.ode.course import Course, Stretch
from pinnbio.ode.formulas import SolverError, linearised
from pinnbio.shapes import Floats

WIDTH, SLOPE = 16, 0.7  # few, broad neurons: over a short window they converge faster than many sharp ones
DEFECT = 1e-10  # the largest error that one window may add, relative to each state's size so far
MAX_STEPS, MAX_WINDOWS = 12, 5000

_CENTRES = np.linspace(-2, 3, WIDTH)
_POINTS = (1 - np.cos(np.linspace(0, np.pi, 4 * WIDTH + 1))) / 2  # the even ones train, and all of them check


def _layer(s: Floats) -> tuple[Floats, Floats]:
    """The neurons, less their values at 0 so that the initial state holds exactly, and their slopes."""
    hidden = np.tanh(SLOPE * (s[:, None] - _CENTRES))
    return hidden + np.tanh(SLOPE * _CENTRES), SLOPE * (1 - hidden**2)


_VALUE, _RATE = _layer(_POINTS)


class ForwardNetwork:
    """One experiment's `states` [T, X] at rising times from the initial one. Windows restart at each jump."""

    def __init__(self, course: Course, times: Floats) -> None:
        self._course, self._rates = course, linearised(course.equations, course.equations.rates)
        start = course.start[0, 0]
        size = np.where(start != 0, np.abs(start), np.abs(start).max() or 1.0)
        for _ in range(3):  # the size of a state that starts at 0 is known only once it has been solved
            self._size, self._peak = size, 0 * size
            self.states = course.follow(self._advance, times)[:, 0, 0]
            if not (too_coarse := (self._peak > 0) & (self._peak < 0.01 * size)).any():
                break
            size = np.where(too_coarse, np.maximum(self._peak, 1e-8 * size), size)

    def _advance(self, state: Floats, times: Floats, stretch: Stretch) -> Floats:
        begin, end, state, z = times[0], times[-1], state[0, 0], np.tile(state, (len(times), 1, 1, 1))
        forced, windows = self._course.equations.forced and not stretch.resting, 0
        length = longest = (end - begin) / (50 if forced else 4)  # or a pulse could go unseen
        while end - begin > 1e-14 * abs(end):
            length, size = min(length, end - begin, longest), np.maximum(self._size, self._peak)
            if length < 1e-15 * longest or windows > MAX_WINDOWS:
                raise SolverError(f"the solution cannot be followed past time {begin:g}")
            weights = self._train(begin, length, state, size, stretch)
            if weights is None:
                length /= 2
                continue
            inside = (times > begin) & (times <= (begin + length) + 1e-14 * abs(end))
            z[inside, 0, 0] = state + _layer((times[inside] - begin) / length)[0] @ weights
            curve = state + _VALUE @ weights
            self._peak = np.maximum(self._peak, np.abs(curve).max(axis=0))
            begin, length, state, windows = begin + length, 1.5 * length, curve[-1], windows + 1
        return z[1:]

    def _train(self, begin: float, length: float, start: Floats, size: Floats, stretch: Stretch) -> Floats | None:
        """A window's weights, or None if it is too long."""
        count, weights = len(size), np.zeros((WIDTH, len(size)))
        times, c = stretch.at(begin + length * _POINTS)  # on this side of a switch at either end
        for _ in range(MAX_STEPS):
            x = start + _VALUE @ weights
            rates, partials = self._rates(times, x, self._course.p[0], c)
            rates, jacobian = length * rates, length * partials[..., :count]
            if not (np.isfinite(rates).all() and np.isfinite(jacobian).all()):
                return None
            pace = 1 + np.abs(jacobian.diagonal(axis1=1, axis2=2))  # a fast state forgets its residual that much sooner
            residuals = (_RATE @ weights - rates) / (size * pace)
            if np.abs(residuals).max() < DEFECT:
                return weights
            coupling = np.einsum("mh,mij->mihj", _VALUE, jacobian * size / size[:, None])
            matrix = (np.einsum("mh,ij->mihj", _RATE, np.eye(count)) - coupling) / pace[..., None, None]
            matrix = matrix[::2].reshape(-1, WIDTH * count)
            step = lstsq(matrix, -residuals[::2].ravel(), cond=1e-13, lapack_driver="gelsy")[0]
            if np.abs(matrix @ step).max() < 0.1 * DEFECT:
                return None
            weights = weights + step.reshape(WIDTH, count) * size
        return None
