"""The nearest maximum of the likelihood, by trust-region least squares through the solver."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from pinnbio.problem.problem import Problem
from pinnbio.shapes import Flags, Floats
from pinnbio.solver.integrate import TOLERANCE, SolverError
from pinnbio.solver.sampler import Residuals

MAX_SOLVES = 150
MAX_REWEIGHTINGS = 30


@dataclass(frozen=True)
class Precision:
    rtol: float  # of the solver
    gain: float  # in log-likelihood, below which a step is not worth taking
    anchor: float = 0.0  # a faint pull to where a pass began, without which undetermined parameters wander


COARSE = Precision(1e-6, 1e-3, 1e-2)
FINE = Precision(TOLERANCE, 1e-7, 1e-3)  # within a two-thousandth of a standard error of the optimum


@dataclass(frozen=True)
class Optimum:
    q: Floats
    residuals: Floats
    jacobian: Floats
    nll: float


class _Converged(Exception):
    """SciPy's own tests are relative to the cost. Ours is in log-likelihood, which means the same for any data."""


class Shooting:
    def __init__(self, problem: Problem) -> None:
        self.residuals, self.noise = Residuals(problem), problem.noise
        self.space = self.residuals.space

    def at(self, q: Floats, precision: Precision = FINE) -> Optimum:
        residuals, jacobian = self.residuals.linearise(q, precision.rtol)
        return Optimum(q, residuals, jacobian, self.noise.nll(residuals))

    def refine(self, q: Floats, held: int | None = None) -> Optimum:
        """Descend from `q`, leaving the coordinate `held` as it is. Raises `SolverError` if `q` cannot be solved."""
        free = np.arange(len(q)) != held
        if not free.any():
            return self.at(q)
        # SDs estimated far from the optimum favour whichever observable happens to fit, so the first pass has none.
        point = self._descend(self.at(q, COARSE), self.noise.first_guess, free, COARSE)
        if self.noise.reweights:
            point = self._settle(point, free, COARSE)
        return self._settle(self.at(point.q), free, FINE)

    def _settle(self, point: Optimum, free: Flags, precision: Precision) -> Optimum:
        """Alternate between the parameters and the SDs."""
        for _ in range(MAX_REWEIGHTINGS if self.noise.reweights else 1):
            previous, point = point, self._descend(point, self.noise.sd(point.residuals), free, precision)
            if previous.nll - point.nll < precision.gain:
                break
        return point

    def _descend(self, start: Optimum, sd: Floats, free: Flags, precision: Precision) -> Optimum:
        """Least squares at fixed weights. The unknown is the step from `start`, so the first trust radius is 1."""
        latest = accepted = start
        anchor = precision.anchor * np.eye(free.sum())

        def weighted(point: Optimum) -> Floats:
            return np.append(point.residuals / sd, anchor @ (point.q - start.q)[free])

        def residuals(step: Floats) -> Floats:
            nonlocal latest
            q = start.q.copy()
            q[free] += step
            if step.any() and np.abs(q - accepted.q).max() < precision.rtol:
                raise _Converged
            try:
                latest = self.at(q, precision) if step.any() else start
            except SolverError:
                return np.full(len(sd) + len(step), np.inf)
            return weighted(latest)

        def jacobian(_: Floats) -> Floats:
            nonlocal accepted
            before, accepted = accepted, latest  # SciPy asks only at a point that it has just evaluated and accepted
            r, matrix = weighted(latest), np.vstack([latest.jacobian[:, free] / sd[:, None], anchor])
            negligible = 2 * precision.gain * np.mean((self.noise.sd(latest.residuals) / sd) ** 2)
            promised = np.sum((matrix @ np.linalg.lstsq(matrix, r)[0]) ** 2)
            gained = np.inf if before is latest else np.sum(weighted(before) ** 2) - r @ r
            if min(promised, gained) < negligible:
                raise _Converged
            return matrix

        low, high = ((limit - start.q)[free] for limit in self.space.bounds)
        bounds = (np.minimum(low, -1e-9), np.maximum(high, 1e-9))  # or SciPy moves the start off a bound
        with np.errstate(all="ignore"), suppress(_Converged):
            least_squares(
                residuals, np.zeros(free.sum()), jacobian, bounds, ftol=None, xtol=None, gtol=1e-15, max_nfev=MAX_SOLVES
            )
        return accepted
