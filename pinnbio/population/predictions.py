"""What a population predicts at its own measurements: for given subjects, and for newly drawn ones."""

from dataclasses import dataclass

import numpy as np

from pinnbio.ode.sampler import TOLERANCE
from pinnbio.optimize.kernels.structs import NONE
from pinnbio.population.marginal import MixedModel
from pinnbio.shapes import Floats

SIMULATION_TOLERANCE = 1e-4  # of the solver, which is far below any scatter between subjects
CHUNK_MEASUREMENTS = 500_000  # that are simulated at once


@dataclass(frozen=True)
class Predictions:
    """Arrays over several sets of subjects [B] and the cohort's measurements [R]. A failed solve leaves NaN."""

    values: Floats
    scales: Floats  # of the noise
    derivatives: Floats  # [B, R, Q] of the values by the entries, if they were asked for


def predictions_at(
    mixed: MixedModel, entries: Floats, linearised: bool = False, rtol: float = TOLERANCE
) -> Predictions:
    """Return the predictions for several sets of all subjects' entries [B, N, Q]."""
    cohort = mixed.cohort
    problem = cohort.problem
    data = problem.data
    sampler = cohort.sampler
    links = mixed.unknowns.links[mixed.typical[0]]
    values = links.values(entries)
    slots = (slice(None), sampler.owner[:, None], cohort.entries.binding)
    outputs, by_slots = sampler.solve(values[slots], links.slopes(entries)[slots] if linearised else None, rtol)

    scales = np.tile(np.asarray(problem.noise.struct.stated_scale), (len(entries), 1))
    for observable, output in problem.model.sd_output.items():
        rows = np.flatnonzero(data.observable == observable)
        scales[:, rows] = outputs[:, rows, output]
    estimated = cohort.scale_entry != NONE
    scales[:, estimated] = values[:, cohort.subject[estimated], cohort.scale_entry[estimated]]

    derivatives = np.zeros((len(entries), len(data), cohort.entries.count if linearised else 0))
    if linearised:
        binding = cohort.entries.binding[sampler.series[: len(data)]]
        picked = data.pick(by_slots.transpose(1, 2, 0, 3)).swapaxes(0, 1)
        np.put_along_axis(derivatives, binding[None], picked, axis=2)
    return Predictions(data.pick(outputs.transpose(1, 2, 0)).T, scales, derivatives)


def simulated(mixed: MixedModel, theta: Floats, count: int, random: np.random.Generator) -> Floats:
    """Return the measurements [count, R] of as many repeats of the study, each with new subjects and new noise."""
    problem = mixed.cohort.problem
    loadings = mixed.loadings(theta)
    trials = np.empty((count, len(problem.data)))
    size = max(CHUNK_MEASUREMENTS // len(problem.data), 1)
    for first in range(0, count, size):
        effects = random.normal(size=(min(size, count - first), len(mixed.cohort), loadings.shape[1]))
        found = predictions_at(mixed, mixed.centres(theta) + effects @ loadings.T, rtol=SIMULATION_TOLERANCE)
        is_solved = np.isfinite(found.values) & np.isfinite(found.scales)
        values = np.where(is_solved, found.values, 0)
        scales = np.where(is_solved, np.abs(found.scales), 1)
        drawn = [problem.noise.draw(random, *own) for own in zip(values, scales, strict=True)]
        trials[first : first + size] = np.where(is_solved, drawn, np.nan)
    return trials
