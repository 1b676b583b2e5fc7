"""Batches of descents, or of plain evaluations, as one call into the kernels. `kernels/descent.py` has the method."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypedDict, Unpack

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
    first_steps: int = status.MOST_STEPS  # of the solver in one experiment, past which a descent fails
    ends_in_valleys: bool = False  # whether to stop crawling along a floor on which all fits are as good


# A random start can make a model oscillate millions of times, and is not worth a tenth of the solver's own limit.
ROUGH = Precision(1e-3, 3e-2, 1e-2, solves=60, first_steps=status.MOST_STEPS // 10)
COARSE = Precision(1e-5, 1e-3, 1e-2, solves=200, first_steps=status.MOST_STEPS // 10)
FINE = Precision(TOLERANCE, 1e-8, 1e-3, solves=400)  # within a seven-thousandth of a standard error of the optimum


@dataclass(frozen=True)
class TemporaryPriors:
    """Normal priors [B, K] on the coordinates. An infinite SD stands for none."""

    centre: Floats
    sd: Floats


class Options(TypedDict, total=False):
    """What a batch of descents [B] may be given besides its objectives, starts and precision."""

    owner: Ints  # [B] each row's objective, by default the first
    bounds: tuple[Floats, Floats]  # [B, K] in place of the parameters' own. Where both are the same, they hold.
    rough: bool  # whether to minimise least squares at guessed SDs
    priors: TemporaryPriors | None
    rivals: Floats | None  # [B] values. A descent that is too slow to catch up with its own is given up.
    targets: Targets | None
    expected: bool  # whether the curvature is Fisher's information
    keep_predictions: bool
    jacobian_factor: Floats  # [B, rows, K] of zeros, which an evaluation fills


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
    low = np.array([objective.space.bounds[0] for objective in objectives])
    high = np.array([objective.space.bounds[1] for objective in objectives])
    return low.take(owner, axis=0), high.take(owner, axis=0)


def _contiguous(values: Floats, shape: tuple[int, ...]) -> Floats:
    result = np.empty(shape)
    result[:] = values
    return result


def _optional_fields(fits: Fits, options: Options) -> dict[str, Any]:
    """Return the fields of a job that only some options need."""
    shape = fits.q.shape
    priors = options.get("priors")
    rivals = options.get("rivals")
    targets = options.get("targets")
    fields: dict[str, Any] = {}
    if options.get("keep_predictions"):
        fields.update(keeps_predictions=True, predicted=fits.predicted, scales=fits.scale, nll=fits.nll)
    if "jacobian_factor" in options:
        factor = options["jacobian_factor"]
        fields.update(keeps_factor=True, factor_height=factor.shape[-2], jacobian_factor=factor)
    if priors is not None:
        fields.update(has_temporary_priors=True, prior_centres=_contiguous(priors.centre, shape))
        fields.update(prior_weights=_contiguous(1 / priors.sd, shape))
    if rivals is not None:
        fields.update(has_rivals=True, rival_values=_contiguous(rivals, shape[:1]))
    if targets is not None:
        fields.update(targets.fields(shape[0]), target_values=fits.target, target_gradients=fits.target_gradient)
    return fields


def _job(objectives: Sequence[Compiled], starts: Floats, precision: Precision, options: Options) -> tuple[Job, Fits]:
    """Return a job for the kernels, and the fits that it will fill."""
    count, size = starts.shape
    owner = options["owner"] if "owner" in options else np.zeros(count, dtype=np.int64)
    if "bounds" in options:
        low, high = (_contiguous(one, starts.shape) for one in options["bounds"])
    else:
        low, high = _bounds(objectives, owner)
    keep_predictions = options.get("keep_predictions", False)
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
        ends_in_valleys=precision.ends_in_valleys,
        rough=options.get("rough", False),
        expected=options.get("expected", False),
        q=fits.q,
        values=fits.value,
        gradients=fits.gradient,
        curvatures=fits.curvature.reshape(count, size * size),
        failures=fits.failure,
        converged=fits.converged,
        solves=fits.solves,
        work=fits.work,
        **_optional_fields(fits, options),
    )
    return job, fits


def descend(objectives: Sequence[Compiled], starts: Floats, precision: Precision, **options: Unpack[Options]) -> Fits:
    """Descend from each of the `starts` [B, K] to the nearest minimum, on all cores."""
    job, fits = _job(objectives, starts, precision, options)
    count = len(starts)
    numbers = objectives[0].struct.system.length * objectives[0].struct.schedule.experiments
    run_rows(descend_rows, job, count, is_small=count == 1 or count * min(precision.solves, 10) * numbers < SMALL_BATCH)
    return fits


def evaluate(objectives: Sequence[Compiled], q: Floats, rtol: float, **options: Unpack[Options]) -> Fits:
    """Evaluate the objective at the points `q` [B, K]."""
    return descend(objectives, q, Precision(rtol, gain=0.0, ridge=0.0, solves=1), **options)
