"""The forward problem: a layer of tanh neurons solves the equations from the initial state alone.

It marches in windows. Each window has its own output weights, found by Gauss-Newton on the collocation residuals,
and is halved until the residuals between the collocation points are small too. No integrator takes part.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.linalg import lstsq

from pinnbio.problem.equations import Equations
from pinnbio.shapes import Floats
from pinnbio.solver.integrate import Formulas, Partials, SolverError, solver_of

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


@dataclass(frozen=True)
class Window:
    begin: float
    length: float
    start: Floats  # [X]
    weights: Floats  # [H, X]

    def at(self, times: Floats) -> Floats:
        return self.start + _layer((times - self.begin) / self.length)[0] @ self.weights


class ForwardNetwork:
    """One experiment, at the parameters `p` and the conditions `c` [1, C]."""

    def __init__(self, equations: Equations, p: Floats, c: Floats, span: Floats) -> None:
        self._p, self._c, self._solver = p, c, solver_of(equations)
        self._rates = Formulas(equations, equations.rates)
        self._partials = Partials(equations, equations.rate_jacobian, len(equations.states))
        start = self._solver.initial(span[0], np.zeros((1, len(equations.states))), p, c)[0]
        size = np.where(start != 0, np.abs(start), np.abs(start).max() or 1.0)
        for _ in range(3):  # the size of a state that starts at 0 is known only once it has been solved
            self.windows = self._march(start, size, span)
            peak = np.abs([window.start + _VALUE @ window.weights for window in self.windows]).max(axis=(0, 1))
            if not (too_coarse := (peak > 0) & (peak < 0.01 * size)).any():
                break
            size = np.where(too_coarse, np.maximum(peak, 1e-8 * size), size)

    def _march(self, state: Floats, size: Floats, span: Floats) -> list[Window]:
        windows: list[Window] = []
        for begin, end in pairwise(self._solver.restarts(self._p, self._c, span)):
            length = longest = (end - begin) / (50 if self._solver.forced else 4)  # or a pulse could go unseen
            while end - begin > 1e-14 * abs(end):
                length = min(length, end - begin, longest)
                if length < 1e-15 * longest or len(windows) > MAX_WINDOWS:
                    raise SolverError(f"the solution cannot be followed past time {begin:g}")
                weights = self._train(begin, length, state, size)
                if weights is None:
                    length /= 2
                    continue
                windows.append(Window(begin, length, state, weights))
                curve = state + _VALUE @ weights
                begin, length, state, size = (
                    begin + length,
                    1.5 * length,
                    curve[-1],
                    np.maximum(size, np.abs(curve).max(0)),
                )
        return windows

    def _train(self, begin: float, length: float, start: Floats, size: Floats) -> Floats | None:
        """A window's weights, or None if it is too long."""
        count, weights = len(size), np.zeros((WIDTH, len(size)))
        times = begin + length * _POINTS.clip(1e-13, 1 - 1e-13)  # on this side of a switch at either end
        for _ in range(MAX_STEPS):
            x = start + _VALUE @ weights
            rates = length * self._rates(times, x, self._p, self._c)
            jacobian = length * self._partials(times, x, self._p, self._c)[..., :count]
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

    def states(self, times: Floats) -> Floats:
        """[T, X], for rising times."""
        parts = np.split(times, np.searchsorted(times, [window.begin for window in self.windows[1:]]))
        return np.concatenate([window.at(part) for window, part in zip(self.windows, parts, strict=True)])

    def outputs(self, times: Floats) -> Floats:
        return self._solver.outputs(times, self.states(times), self._p, self._c)
