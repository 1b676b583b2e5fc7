"""States, outputs and their forward sensitivities, by SciPy's LSODA."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.integrate import ODEintWarning, odeint
from sympy import Expr

from pinnbio.problem.codegen import ARRAYS, function_of
from pinnbio.problem.equations import TIME, Equations, Sparse, free_symbols
from pinnbio.shapes import Floats
from pinnbio.solver.rates import Rates

MAX_STEPS = 20_000  # between two output times
TOLERANCE = 1e-9


class SolverError(ArithmeticError):
    """The equations have no finite solution over the span at these parameters."""


@dataclass(frozen=True)
class Trajectory:
    """`z` [T, E, 1 + P, X] holds the states, then their derivatives by each parameter's coordinate if asked for."""

    z: Floats
    stiff: bool
    size: Floats  # [E, X] the smallest magnitudes that were solved to full relative accuracy


class Formulas:
    """Expressions of a system, evaluated on arrays whose last axis lists the states, parameters or conditions."""

    def __init__(self, equations: Equations, expressions: Sequence[Expr]) -> None:
        self._function = function_of(equations.arguments, expressions, ARRAYS)

    def __call__(self, t: Floats | float, x: Floats, p: Floats, c: Floats) -> Floats:
        with np.errstate(all="ignore"):
            values = self._function(np.float64(t), *x.T, *p, *c.T)
        result = np.empty((len(x), len(values)))
        for place, value in enumerate(values):
            result[:, place] = value
        return result


class Partials:
    """A sparse Jacobian by states and parameters, evaluated to a dense array [rows, outputs, X + P]."""

    def __init__(self, equations: Equations, entries: Sparse, outputs: int) -> None:
        self._formulas = Formulas(equations, list(entries.values()))
        self._rows, self._columns = np.array(list(entries), dtype=int).reshape(-1, 2).T
        self._shape = (outputs, len(equations.states) + len(equations.parameters))

    def __call__(self, t: Floats | float, x: Floats, p: Floats, c: Floats) -> Floats:
        dense = np.zeros((len(x), *self._shape))
        dense[:, self._rows, self._columns] = self._formulas(t, x, p, c)
        return dense


class Solver:
    def __init__(self, equations: Equations) -> None:
        self.equations = equations
        self.size = len(equations.states)
        self.initial = Formulas(equations, equations.initial)
        self.outputs = Formulas(equations, equations.outputs)
        self._breakpoints = Formulas(equations, equations.breakpoints) if equations.breakpoints else None
        self._delicate = np.array([state in equations.magnified for state in equations.states])
        self.forced = TIME in free_symbols(equations.rates)
        self.rates = lru_cache(lambda sensitivities: Rates(equations, sensitivities))

    @cached_property
    def _initial_partials(self) -> Partials:
        return Partials(self.equations, self.equations.initial_jacobian, self.size)

    @cached_property
    def _output_partials(self) -> Partials:
        return Partials(self.equations, self.equations.output_jacobian, len(self.equations.outputs))

    @cached_property
    def _state_partials(self) -> tuple[Formulas, Any, Any]:
        entries = {place: value for place, value in self.equations.rate_jacobian.items() if place[1] < self.size}
        rows, columns = np.array(list(entries), dtype=int).reshape(-1, 2).T
        return Formulas(self.equations, list(entries.values())), rows - columns + self.size - 1, columns

    def solve(
        self, p: Floats, c: Floats, times: Floats, typical: float, slope: Floats | None = None, rtol: float = TOLERANCE
    ) -> Trajectory:
        """Solve the experiments `c` [E, C] as one system from `times[0]`, with sensitivities if `slope` is given.

        `slope` is d parameter / d coordinate. `typical` guesses the size of a state that starts at 0.
        """
        blank = np.zeros((len(c), self.size))
        start = self.initial(times[0], blank, p, c)[:, None]
        if slope is not None:
            by_parameter = self._initial_partials(times[0], blank, p, c)[..., self.size :] * slope
            start = np.concatenate([start, by_parameter.swapaxes(1, 2)], axis=1)
        if not np.isfinite(start).all():
            raise SolverError("an initial value is not finite")
        size = np.abs(start[:, 0])
        size = np.where(size > 0, size, size[size > 0].min(initial=typical))
        size = np.where(self._delicate, 1e-9 * size, size)
        for _ in range(4):
            trajectory = self._integrate(start, p, c, times, slope, size, rtol)
            needed = self._smallest_that_matters(np.abs(trajectory.z[:, :, 0]))
            too_coarse = (needed > 0) & (needed < 1e-3 * size)
            if not too_coarse.any():
                break
            size = np.where(too_coarse, np.maximum(1e-2 * needed, 1e-10 * size), size)
        return trajectory

    def _smallest_that_matters(self, magnitude: Floats) -> Floats:
        """A state's peak, or less: a trough that it grows out of again, or any value that an output magnifies."""
        peak_to_come = np.maximum.accumulate(magnitude[::-1])[::-1]
        peak = peak_to_come[0]
        trough = (peak_to_come > 1e-3 * peak) & (magnitude < 1e-6 * np.maximum.accumulate(magnitude))
        return np.asarray(np.where((trough | self._delicate) & (magnitude > 0), magnitude, peak).min(axis=0))

    def observe(self, t: Floats, z: Floats, p: Floats, c: Floats, slope: Floats) -> Floats:
        """The outputs' derivatives [rows, outputs, P] by the coordinates, from rows of a trajectory."""
        partials = self._output_partials(t, z[:, 0], p, c)
        with np.errstate(all="ignore"):
            return partials[..., : self.size] @ z[:, 1:].swapaxes(1, 2) + partials[..., self.size :] * slope

    def _integrate(
        self, start: Floats, p: Floats, c: Floats, times: Floats, slope: Floats | None, size: Floats, rtol: float
    ) -> Trajectory:
        rates = self.rates(slope is not None)
        function, arguments = rates.bind(p, c, p if slope is None else slope, start.size)
        # Sensitivities only steer the search, so they may be coarser than the states.
        relative = np.full(start.shape, 100 * rtol)
        relative[:, 0] = rtol
        options = {
            "rtol": relative.ravel(),
            "atol": (0.01 * relative * size[:, None]).ravel(),
            "Dfun": self._band(p, c, start.shape),
            "ml": self.size - 1,
            "mu": self.size - 1,
            "mxstep": MAX_STEPS,
            "full_output": True,
        }
        z, state, stiff = np.empty((len(times), start.size)), start.ravel(), False
        z[0] = state
        for begin, end in pairwise(self.restarts(p, c, times)):
            # LSODA cannot take a first step of a few roundings, and the state does not change over one.
            moved = begin + 1e-14 * abs(begin)
            z[(times > begin) & (times <= moved)] = state
            if end <= moved:
                continue
            inside = (times > moved) & (times <= end)
            outputs = np.concatenate([[begin], times[inside], [end]])
            longest = (end - begin) / 100 if self.forced else 0.0  # or a step could pass over a pulse
            with warnings.catch_warnings(action="ignore", category=ODEintWarning), np.errstate(all="ignore"):
                piece, report = odeint(function, state, outputs, arguments, tcrit=[end], hmax=longest, **options)
            if report["message"] != "Integration successful." or not np.isfinite(piece).all():
                rates.count(MAX_STEPS // 10 * len(c))
                raise SolverError("the solution blows up, or a rate divides by 0 or takes the logarithm of 0 or less")
            rates.count(int(report["nfe"].max()) * len(c))
            z[inside], state, stiff = piece[1:-1], piece[-1], stiff or bool((report["mused"] == 2).any())
        return Trajectory(z.reshape(-1, *start.shape), stiff, size)

    def restarts(self, p: Floats, c: Floats, times: Floats) -> list[float]:
        """The ends of the span, and the times between them at which a rate switches."""
        if self._breakpoints is None:
            return [times[0], times[-1]]
        points = np.unique(self._breakpoints(times[0], np.zeros((len(c), self.size)), p, c))
        return [times[0], *points[(points > times[0]) & (points < times[-1])], times[-1]]

    def _band(self, p: Floats, c: Floats, shape: tuple[int, ...]) -> Callable[..., Floats]:
        """The Jacobian in banded form. It omits how sensitivities depend on states: Newton's method still converges."""

        def band(z: Floats, t: float, *_: Any) -> Floats:
            formulas, diagonals, columns = self._state_partials
            packed = np.zeros((2 * self.size - 1, *shape))
            packed[diagonals, :, :, columns] = formulas(t, z.reshape(shape)[:, 0], p, c).T[..., None]
            return packed.reshape(len(packed), -1)

        return band


@lru_cache(maxsize=64)
def solver_of(equations: Equations) -> Solver:
    return Solver(equations)
