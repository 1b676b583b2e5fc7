"""The entry points that a posterior needs: likelihoods at given scales of noise, and priors, for many rows at once."""

from pinnbio.compiled.library import entry_point
from pinnbio.compiled.structs import Matrix, Struct, Vector
from pinnbio.compiled.workspace import Workspace, is_full, take, take_struct
from pinnbio.problem.kernels import noise, priors
from pinnbio.problem.kernels.noise import Match, Observations
from pinnbio.problem.kernels.priors import Laws


class Likelihoods(Struct):
    """Each row is one set of predicted values, with the scales of their noise."""

    data: Observations
    predicted: Matrix
    scale: Matrix
    nll: Vector
    wants_slopes: bool
    slope: Matrix  # by the predicted value
    scale_slope: Matrix  # by the logarithm of the scale


@entry_point
def likelihood_rows(job: Likelihoods, workspace: Workspace, first_row: int, end_row: int) -> None:
    match = take_struct(workspace, Match)
    match.mean = take(workspace, job.data.count)
    match.curvature = take(workspace, job.data.count)
    match.scale_curvature = take(workspace, job.data.count)
    if is_full(workspace):
        return
    for row in range(first_row, end_row):
        match.predicted = job.predicted[row]
        match.scale = job.scale[row]
        noise.transform(job.data, match)
        job.nll[row] = noise.total_nll(job.data, match)
        if job.wants_slopes:
            match.slope = job.slope[row]
            match.scale_slope = job.scale_slope[row]
            noise.write_slopes(job.data, match, True)
            noise.write_dispersion_slopes(job.data, match)
    workspace.row = end_row


class PriorDensities(Struct):
    """Each row has a value for each of the laws."""

    laws: Laws
    values: Matrix
    nll: Matrix
    slope: Matrix


@entry_point
def prior_rows(job: PriorDensities, workspace: Workspace, first_row: int, end_row: int) -> None:
    for row in range(first_row, end_row):
        for place in range(job.laws.count):
            job.nll[row, place] = priors.nll(job.laws, place, job.values[row, place])
            job.slope[row, place] = priors.slope(job.laws, place, job.values[row, place])
    workspace.row = end_row
