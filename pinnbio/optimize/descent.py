"""Batches of descents, or of plain evaluations, as one call into the kernels. `kernels/descent.py` has the method."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from pinnbio.compiled.rows import run_rows
from pinnbio.ode.kernels import status
from pinnbio.ode.sampler import TOLERANCE
from pinnbio.optimize.kernels.batch import descend_rows
from pinnbio.optimize.kernels.structs import Fit, Job
from pinnbio.optimize.targets import Targets
from pinnbio.problem.space import Space
from pinnbio.shapes import Floats, Ints

SMALL_BATCH = 2000  # solves times states, below which handing work to other threads costs more than it saves


class Compiled(Protocol):
    """What a descent needs of an objective."""

    struct: Fit
    space: Space


@dataclass(frozen=True)
class Precision:
    rtol: float  # of the solver
    gain: float  # in log-likelihood, below which a step is not worth taking
    ridge: float  # a faint curvature's root, in every direction, without which undetermined parameters wander
    solves: int
    first_steps: int = status.MOST_STEPS  # of the solver in one experiment, past which a start is given up


# A random start can make a model oscillate millions of times, and is not worth a tenth of the solver's own limit.
ROUGH = Precision(1e-4, 1e-2, 1e-2, solves=60, first_steps=status.MOST_STEPS // 10)
COARSE = Precision(1e-5, 1e-3, 1e-2, solves=200, first_steps=status.MOST_STEPS // 10)
FINE = Precision(TOLERANCE, 1e-7, 1e-3, solves=200)  # within a two-thousandth of a standard error of the optimum


@dataclass(frozen=True)
class TemporaryPriors:
    """Normal priors [B, K] on the coordinates. An infinite SD stands for none."""

    centre: Floats
    sd: Floats


@dataclass(frozen=True)
class Fits:
    """Where descents [B] ended. The objective and its derivatives are without temporary priors and targets."""

    q: Floats  # [B, K]
    value: Floats  # infinite where the start could not be solved
    gradient: Floats  # [B, K]
    curvature: Floats  # [B, K, K] by Gauss and Newton
    failure: Floats  # [B, FAILURE_NUMBERS] for `Sampler.error`
    converged: Ints
    solves: Ints
    work: Ints  # a measure of the time spent that is the same on every machine
    target: Floats  # on its own scale
    target_gradient: Floats  # [B, K]
    predicted: Floats  # [B, R] and the next two, if the predictions were kept
    scale: Floats
    nll: Floats


def _bounds(objectives: Sequence[Compiled], owner: Ints) -> tuple[Floats, Floats]:
    low, high = np.array([objective.space.bounds for objective in objectives]).swapaxes(0, 1)
    return low[owner], high[owner]


def _contiguous(values: Floats, shape: tuple[int, ...]) -> Floats:
    result = np.empty(shape)
    result[:] = values
    return result


def descend(
    objectives: Sequence[Compiled],
    starts: Floats,
    precision: Precision,
    *,
    owner: Ints | None = None,
    bounds: tuple[Floats, Floats] | None = None,
    rough: bool = False,
    priors: TemporaryPriors | None = None,
    rivals: Floats | None = None,
    targets: Targets | None = None,
    expected: bool = False,
    keep_predictions: bool = False,
    jacobian_factor: Floats | None = None,
) -> Fits:
    """Descend from each of the `starts` [B, K] to the nearest minimum, on all cores.

    Each row has the objective that `owner` [B] names, by default the first. `bounds` [B, K] replace the parameters'
    own, and hold a coordinate where both are the same. A `rough` descent minimises least squares at guessed SDs.
    A descent that is too slow to catch up with its value in `rivals` [B] is given up.
    """
    count, size = starts.shape
    owner = np.zeros(count, dtype=np.int64) if owner is None else owner
    low, high = _bounds(objectives, owner) if bounds is None else (_contiguous(one, starts.shape) for one in bounds)
    rows = max(objective.struct.data.count for objective in objectives) if keep_predictions else 0
    fits = Fits(
        q=np.empty((count, size)),
        value=np.empty(count),
        gradient=np.zeros((count, size)),
        curvature=np.zeros((count, size, size)),
        failure=np.zeros((count, status.FAILURE_NUMBERS)),
        converged=np.zeros(count, dtype=np.int64),
        solves=np.zeros(count, dtype=np.int64),
        work=np.zeros(count, dtype=np.int64),
        target=np.zeros(count),
        target_gradient=np.zeros((count, size)),
        predicted=np.zeros((count, rows)),
        scale=np.zeros((count, rows)),
        nll=np.zeros(count),
    )
    options: dict[str, Any] = {}
    if keep_predictions:
        options.update(keeps_predictions=True, predicted=fits.predicted, scales=fits.scale, nll=fits.nll)
    if jacobian_factor is not None:
        options.update(keeps_factor=True, jacobian_factor=jacobian_factor)
    if priors is not None:
        options.update(has_temporary_priors=True, prior_centres=_contiguous(priors.centre, starts.shape))
        options.update(prior_weights=_contiguous(1 / priors.sd, starts.shape))
    if rivals is not None:
        options.update(has_rivals=True, rival_values=_contiguous(rivals, (count,)))
    if targets is not None:
        options.update(targets.fields(count), target_values=fits.target, target_gradients=fits.target_gradient)
    job = Job(
        fits=[objective.struct for objective in objectives],
        fit_of_row=np.ascontiguousarray(owner),
        starts=np.ascontiguousarray(starts, dtype=float),
        low=low,
        high=high,
        tolerance=precision.rtol,
        least_gain=precision.gain,
        ridge=precision.ridge,
        most_solves=precision.solves,
        first_steps=precision.first_steps,
        rough=rough,
        expected=expected,
        q=fits.q,
        values=fits.value,
        gradients=fits.gradient,
        curvatures=fits.curvature.reshape(count, size * size),
        failures=fits.failure,
        converged=fits.converged,
        solves=fits.solves,
        work=fits.work,
        **options,
    )
    numbers = objectives[0].struct.system.length * objectives[0].struct.schedule.experiments
    run_rows(descend_rows, job, count, is_small=count == 1 or count * min(precision.solves, 10) * numbers < SMALL_BATCH)
    return fits


def evaluate(objectives: Sequence[Compiled], q: Floats, rtol: float, **options: Any) -> Fits:
    """Evaluate the objective at the points `q` [B, K], with the options of `descend`."""
    return descend(objectives, q, Precision(rtol, gain=0.0, ridge=0.0, solves=1), **options)
