"""States and their forward sensitivities, by SciPy's LSODA."""

import warnings
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.integrate import ODEintWarning, odeint

from pinnbio.model.equations import Equations
from pinnbio.ode.course import Course, Stretch
from pinnbio.ode.formulas import SolverError
from pinnbio.ode.rates import Rates
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats

MAX_STEPS = 20_000  # between two output times
TOLERANCE = 1e-9
CALL = 100  # the cost of a call from LSODA, in the numbers that it could compute meanwhile

rates_of = lru_cache(maxsize=128)(Rates)


def compile_rates(equations: Equations, sensitivities: bool = True) -> None:
    rates = rates_of(equations, sensitivities and not equations.has_moving_jump)
    rates.function.compile()
    if len(equations.states) > 3:  # smaller systems are seldom stiff, and compile it when they need to
        rates.jacobian.compile()


@dataclass(frozen=True)
class Trajectory:
    """`z` [T, E, 1 + D, X] holds the states, then their derivatives by the coordinates if the course has slopes."""

    z: Floats
    stiff: bool
    size: Floats  # [E, X] the smallest magnitudes that were solved to full relative accuracy
    needed: Floats  # [E, X] and the smallest that matter
    work: int  # the numbers that the rates gave
    steps: int  # in its longest stretch


class _Lsoda:
    def __init__(self, course: Course, size: Floats, rtol: float, most: int) -> None:
        self._course, self._rates = course, rates_of(course.equations, course.slope is not None)
        # Sensitivities only steer the search, so they may be coarser than the states.
        relative = np.full(course.start.shape, 100 * rtol)
        relative[:, 0] = rtol
        self._rtol, self._atol = relative.ravel(), (0.01 * relative * size[:, None]).ravel()
        self.stiff, self.work, self.steps, self._most = False, 0, 0, most

    def __call__(self, state: Floats, times: Floats, stretch: Stretch) -> Floats:
        # LSODA cannot take a first step of a few roundings, and the state does not change over one.
        first = int(times.searchsorted(times[0] + 1e-14 * abs(times[0]), "right"))
        z = np.empty((len(times), *state.shape))
        z[:first] = state
        if first == len(times):
            return z[1:]
        rates, forced = self._rates, self._course.equations.forced and not stretch.resting
        function, jacobian = rates.bind(self._course, stretch)
        with warnings.catch_warnings(action="ignore", category=ODEintWarning), np.errstate(all="ignore"):
            piece, report = odeint(
                function,
                state.ravel(),
                np.concatenate([times[:1], times[first:]]),
                Dfun=jacobian,
                ml=rates.lower,
                mu=rates.upper,
                rtol=self._rtol,
                atol=self._atol,
                tcrit=times[-1:],
                hmax=(times[-1] - times[0]) / 100 if forced else 0.0,  # or a step could pass over a pulse
                mxstep=self._most,
                full_output=True,
            )
        if report["message"] != "Integration successful." or not np.isfinite(piece).all():
            rates.function.count(self._most // 4 * len(state))
            raise SolverError(
                "the solution blows up or is too stiff to follow, "
                "or a rate divides by 0 or takes the logarithm of 0 or less"
            )
        calls, self.steps = int(report["nfe"][-1]), max(self.steps, int(report["nst"][-1]))
        rates.function.count(calls * len(state))
        self.stiff, self.work = self.stiff or bool(report["nje"][-1]), self.work + calls * (state.size + CALL)
        z[first:] = piece[1:].reshape(-1, *state.shape)
        return z[1:]


@lru_cache(maxsize=128)
def _delicate(equations: Equations) -> Floats:
    return np.array([state in equations.magnified for state in equations.states])


def _smallest_that_matters(magnitude: Floats, delicate: Floats) -> Floats:
    """A state's peak, or less: a trough that it grows out of again, or any value that an output magnifies."""
    peak_to_come = np.maximum.accumulate(magnitude[::-1])[::-1]
    peak = peak_to_come[0]
    trough = (peak_to_come > 1e-3 * peak) & (magnitude < 1e-6 * np.maximum.accumulate(magnitude))
    return np.asarray(np.where(np.logical_or(trough, delicate) & (magnitude > 0), magnitude, peak).min(axis=0))


def first_sizes(course: Course, problem: Problem) -> Floats:
    """Guesses [E, X] at the smallest magnitudes that matter. Data on a log scale say how far below a peak those lie."""
    size = np.abs(course.start[:, 0])
    size = np.where(size > 0, size, size[size > 0].min(initial=problem.typical))
    least, share = problem.smallest_logged
    return np.where(_delicate(course.equations), 1e-9 * size, np.minimum(share * size, least))


def solve(course: Course, times: Floats, size: Floats, rtol: float = TOLERANCE, most: int = MAX_STEPS) -> Trajectory:
    """Solve the experiments as one system, and again if a state proves far smaller than its `size` [E, X]."""
    delicate, work = _delicate(course.equations), 0
    for _ in range(4):
        z = course.follow(lsoda := _Lsoda(course, size, rtol, most), times)
        needed = _smallest_that_matters(np.abs(z[:, :, 0]), delicate)
        trajectory = Trajectory(
            z, lsoda.stiff, size, np.where(needed > 0, needed, np.inf), work := work + lsoda.work, lsoda.steps
        )
        too_coarse = trajectory.needed < 1e-3 * size
        if not too_coarse.any():
            break
        course.steady.clear()
        size = np.where(too_coarse, np.maximum(1e-2 * needed, 1e-10 * size), size)
    return trajectory
