"""Integration by SciPy's LSODA between two stops, where only the states can set off a switch."""

import math
import threading
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pinnbio.ode.check.experiment import Others
from pinnbio.ode.check.printing import Function
from pinnbio.ode.check.system import CannotCheck, System
from pinnbio.shapes import Floats

MOST_STEPS = 100_000  # between two times that were asked for, or two crossings: about a second's worth
MOST_STACKED_STEPS = 5000  # enough for stiff transients. A stack that needs more is cheaper taken apart.
LEAST_STEPS = 50  # over an interval with surfaces, so that a quiet stretch does not lead to a step that skips one
STUCK_STEPS = 500  # no sound run keeps one step size for this long
TIME_STEP = 1e-7  # of the interval's length, for the slope of a surface that moves in time
_ONE_AT_A_TIME = threading.Lock()  # before SciPy 1.17, LSODA keeps its state in global variables


@dataclass(frozen=True)
class Interval:
    """Time is counted from `begin` here. Formulas see times from `earliest` to `latest`, clear of any switch there."""

    system: System
    others: Others
    begin: float
    length: float
    earliest: float
    latest: float
    rtol: float
    atol: Floats
    sizes: Floats  # of the states, as far as they are known
    stack: tuple[int, ...] = ()  # the shape of the stack of experiments whose states these are

    def clock(self, elapsed: float) -> float:
        return min(max(self.begin + elapsed, self.earliest), self.latest)

    def evaluate(self, function: Function, elapsed: float, state: Floats) -> list[float]:
        time = self.clock(elapsed)
        return function(time, state.tolist(), self.others(time))


def _smooth_rates(interval: Interval) -> Callable[[float, Floats], Any]:
    rates = interval.system.rates
    others = interval.others(interval.begin)
    if interval.stack:
        return lambda elapsed, state: rates.of_stack(interval.stack, interval.clock(elapsed), state, others)
    if interval.system.varies_in_time:
        return partial(interval.evaluate, rates)
    return rates.of_states(others)


def integrate_smooth(interval: Interval, state: Floats, elapsed: Floats) -> Floats:
    """Return the states at the rising times `elapsed`, the last of which ends an interval without surfaces.

    LSODA limits the largest error among the states, and not their mean. So each experiment of a stack is solved at
    least as exactly as it would be alone. Their Jacobian is banded, since none acts on another.
    """
    from scipy.integrate import odeint

    band = len(interval.system.equations.states) - 1 if interval.stack else None
    with _ONE_AT_A_TIME, warnings.catch_warnings(action="ignore"):
        states, report = odeint(
            _smooth_rates(interval),
            state,
            np.append(0, elapsed),
            tfirst=True,
            rtol=interval.rtol,
            atol=interval.atol,
            tcrit=elapsed[-1:],
            ml=band,
            mu=band,
            mxstep=MOST_STACKED_STEPS if interval.stack else MOST_STEPS,
            full_output=True,
        )
    # odeint can report success after stopping short.
    arrived = report["message"] == "Integration successful." and report["tcur"][-1] >= elapsed[-1] * (1 - 1e-12)
    if not (arrived and np.isfinite(states).all()):
        raise CannotCheck
    return np.asarray(states[1:])


class Regime:
    """The smooth flow that holds from a point on, until a surface is crossed.

    Where the flows on both sides lead into a surface that has just been crossed, the states slide along it. They
    follow the mixture of the two flows that stays on it, as in Filippov's convention.
    """

    def __init__(self, interval: Interval, elapsed: float, state: Floats, before: "Regime | None") -> None:
        self._interval = interval
        self._sides = np.sign(self.gaps(elapsed, state))
        if not np.isfinite(self._sides).all():
            raise CannotCheck
        candidates = [] if before is None else np.flatnonzero(self._sides != before._sides).tolist()
        attracting = [surface for surface in candidates if self._attracts(surface, elapsed, state)]
        if len(attracting) > 1:
            raise CannotCheck
        self._sliding = attracting[0] if attracting else None
        self._sides[attracting] = np.nan  # so that it counts as crossed for the next regime

    def gaps(self, elapsed: float, state: Floats) -> Floats:
        return np.array(self._interval.evaluate(self._interval.system.surfaces, elapsed, state))

    def _flow(self, sides: Floats, elapsed: float, state: Floats) -> Floats:
        interval = self._interval
        time = interval.clock(elapsed)
        return np.array(interval.system.rates(time, state.tolist(), interval.others(time) + sides.tolist()))

    def _both_flows(self, surface: int, elapsed: float, state: Floats) -> tuple[Floats, Floats]:
        """Return the rates [2, X] below and above a surface, and how fast [2] its gap grows under each."""
        interval = self._interval
        sides = np.tile(self._sides, (2, 1))
        sides[:, surface] = (-1, 1)
        flows = np.array([self._flow(one, elapsed, state) for one in sides])
        speeds = flows @ interval.evaluate(interval.system.normals[surface], elapsed, state)
        earlier = elapsed - TIME_STEP * interval.length
        later = elapsed + TIME_STEP * interval.length
        passed = interval.clock(later) - interval.clock(earlier)
        if passed > 0:
            speeds += (self.gaps(later, state)[surface] - self.gaps(earlier, state)[surface]) / passed
        return flows, speeds

    def _attracts(self, surface: int, elapsed: float, state: Floats) -> bool:
        below, above = self._both_flows(surface, elapsed, state)[1]
        return bool(below > 0 > above)

    def rates(self, elapsed: float, state: Floats) -> Floats:
        if self._sliding is None:
            return self._flow(self._sides, elapsed, state)
        flows, (below, above) = self._both_flows(self._sliding, elapsed, state)
        share_above = below / (below - above) if below != above else 0.0
        return np.asarray(flows[0] + share_above * (flows[1] - flows[0]))

    def clearances(self, elapsed: float, state: Floats) -> Floats:
        """Return the size of each gap, or 0 for one that the states are on."""
        return np.nan_to_num(self._sides * self.gaps(elapsed, state))

    def holds(self, elapsed: float, state: Floats) -> bool:
        kept = np.sign(self.gaps(elapsed, state)) == self._sides
        if self._sliding is not None:
            kept[self._sliding] = self._attracts(self._sliding, elapsed, state)
        return bool(kept.all())


Path = Callable[[Any], Floats]  # the states within one step, as LSODA interpolates them
# Yields each step from a time and a state to the end of an interval, as its path and its two ends.
Steps = Callable[[Interval, Regime, float, Floats], Iterator[tuple[Path, float, float]]]


def _closest_approaches(regime: Regime, path: Path, left: float, right: float) -> list[float]:
    """Return the times within a step at which a gap has its least size, where that is at neither end."""
    from scipy.optimize import minimize_scalar

    def clearance(share: float, surface: Any = ...) -> Any:
        elapsed = left + share * (right - left)
        return regime.clearances(elapsed, path(elapsed))[surface]

    nudge = 1e-3
    turning = (clearance(nudge) < clearance(0)) & (clearance(1 - nudge) < clearance(1))
    shares = [
        minimize_scalar(clearance, bounds=(0, 1), args=(surface,), options={"xatol": 1e-9}).x
        for surface in np.flatnonzero(turning)
    ]
    return sorted(left + share * (right - left) for share in shares)


def _end_of_regime(regime: Regime, path: Path, left: float, right: float) -> float | None:
    """Return the first time in a step at which the regime no longer holds, by bisection, or None if it lasts."""
    suspects = [*_closest_approaches(regime, path, left, right), right]
    broken = [elapsed for elapsed in suspects if not regime.holds(elapsed, path(elapsed))]
    if not broken:
        return None
    right = broken[0]
    for _ in range(np.finfo(float).nmant):
        middle = (left + right) / 2
        if not left < middle < right:
            break
        if regime.holds(middle, path(middle)):
            left = middle
        else:
            right = middle
    return right


def _steps(interval: Interval, regime: Regime, start: float, state: Floats) -> Iterator[tuple[Path, float, float]]:
    """Yield each step from `start` to the end of the interval, as its path and its two ends."""
    from scipy.integrate import BDF, LSODA

    def rates(since_start: float, state: Floats) -> Floats:
        return regime.rates(start + since_start, state)

    remaining = interval.length - start
    options = {"max_step": interval.length / LEAST_STEPS, "rtol": interval.rtol, "atol": interval.atol}
    solver = LSODA(rates, 0, state, remaining, **options)
    marked_size = 0.0
    for number in range(1, MOST_STEPS):
        solver.step()
        if solver.status == "failed" or not np.isfinite(solver.y).all():
            break
        finished = solver.status == "finished"
        reached = interval.length if finished else start + solver.t
        yield _shifted(solver.dense_output(), start), start + solver.t_old, reached
        if finished:
            return
        if number % STUCK_STEPS == 0:
            # Started where the fast states have settled, LSODA may miss the stiffness and repeat one tiny step.
            is_stuck = math.isclose(solver.step_size, marked_size, rel_tol=1e-6)
            marked_size = solver.step_size
            if is_stuck:
                solver = BDF(rates, solver.t, solver.y, remaining, **options)
    raise CannotCheck


def _shifted(path: Path, start: float) -> Path:
    return lambda elapsed: path(elapsed - start)


def integrate_regime(
    interval: Interval, regime: Regime, start: float, state: Floats, elapsed: Floats, steps: Steps | None
) -> tuple[list[Floats], float, Floats]:
    """Follow a regime from `start`, and return the states at those of the times `elapsed` that come before its end.

    The time of its end, which may be that of the interval, and the state there are returned as well.
    """
    passed: list[Floats] = []
    with _ONE_AT_A_TIME, warnings.catch_warnings(action="ignore"):
        for path, left, right in (steps or _steps)(interval, regime, start, state):
            end = _end_of_regime(regime, path, left, right)
            reached = right if end is None else end
            passed += [path(time) for time in elapsed[len(passed) : elapsed.searchsorted(reached)]]
            if end is not None:
                break
        return passed, reached, path(reached)
