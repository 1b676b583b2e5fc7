"""The forward problem: a layer of tanh neurons solves the equations from the initial state alone.

This is an extreme learning machine that marches through time in windows. The hidden layer is fixed, and each window
has its own output weights, found by Gauss-Newton on the collocation residuals. A window is halved until the residuals
between the collocation points are small too. No integrator takes part. The way through doses, switches and events is
that of `ode/check`, with windows in the place of SciPy's steps.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.linalg import lstsq

from pinnbio.model.equations import Equations
from pinnbio.ode.check.experiment import Experiment
from pinnbio.ode.check.interval import Interval, Path, Regime
from pinnbio.ode.check.system import CannotCheck, system_of
from pinnbio.ode.check.walk import observed_curves
from pinnbio.ode.formulas import SolverError, linearised
from pinnbio.problem.problem import Problem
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


def _neurons(positions: Floats) -> tuple[Floats, Floats]:
    """Return the neurons [N, H], less their values at 0 so that the initial state holds exactly, and their slopes."""
    hidden = np.tanh(SLOPE * (positions[:, None] - CENTRES))
    return hidden + np.tanh(SLOPE * CENTRES), SLOPE * (1 - hidden**2)


VALUES, SLOPES = _neurons(POINTS)


def _train_window(
    interval: Interval, regime: Regime, begin: float, length: float, start: Floats, size: Floats
) -> Floats | None:
    """Return a window's output weights [H, X] by Gauss-Newton, or None if the window is too long."""
    equations = interval.system.equations
    count = len(size)
    weights = np.zeros((WIDTH, count))
    elapsed = (begin + length * POINTS).tolist()
    times = [interval.clock(one) for one in elapsed]
    p, conditions = np.hsplit(np.array([interval.others(time) for time in times]), [len(equations.parameters)])
    for _ in range(MAX_STEPS):
        states = start + VALUES @ weights
        rates = length * np.array([regime.rates(*point) for point in zip(elapsed, states, strict=True)])
        partials = linearised(equations, equations.rates)(np.array(times), states, p, conditions)[1]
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


def _within_window(begin: float, length: float, start: Floats, weights: Floats, elapsed: float) -> Floats:
    neurons, _ = _neurons(np.array([(elapsed - begin) / length]))
    return np.asarray(start + neurons[0] @ weights)


def _windows(interval: Interval, regime: Regime, begin: float, state: Floats) -> Iterator[tuple[Path, float, float]]:
    """Yield each window from `begin` to the end of the interval, as its path and its two ends."""
    size = np.maximum(interval.sizes, np.abs(state))
    longest = interval.length / (LEAST_WINDOWS_IF_FORCED if interval.system.varies_in_time else LEAST_WINDOWS)
    length = longest
    windows = 0
    while length > SHORTEST_WINDOW * longest and windows < MAX_WINDOWS:
        is_last = begin + length >= interval.length * (1 - SAME_TIME)
        length = interval.length - begin if is_last else length
        weights = _train_window(interval, regime, begin, length, state, size)
        if weights is None:
            length /= 2
            continue
        end = interval.length if is_last else begin + length
        yield partial(_within_window, begin, length, state, weights), begin, end
        if is_last:
            return
        curve = state + VALUES @ weights
        size = np.maximum(size, np.abs(curve).max(axis=0))
        state = curve[-1]
        begin = end
        length = min(GROWTH * length, longest)
        windows += 1
    raise SolverError(f"the solution cannot be followed past time {interval.clock(begin):g}")


def forward_outputs(problem: Problem, equations: Equations, p: Floats, conditions: Floats, times: Floats) -> Floats:
    """Return the outputs [T, N] of the experiment with these conditions, at rising times from the initial one."""
    system = system_of(equations, problem.model.initial_time)
    own_p = p[problem.model.binding(equations, conditions[None])[0]]
    experiment = Experiment.of(problem, system, own_p, conditions)
    try:
        return observed_curves(experiment, times, problem.typical, careful=False, steps=_windows)
    except CannotCheck:
        raise SolverError("they switch without end, or reach no steady state") from None
