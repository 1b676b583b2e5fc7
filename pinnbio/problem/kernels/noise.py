"""How a model's values meet the measurements: the likelihood, the most likely scales of noise, and the slopes."""

import math

from pinnbio.compiled.library import entry_point
from pinnbio.compiled.structs import Indices, Struct, Vector, kernel
from pinnbio.compiled.workspace import Workspace, larger, smaller
from pinnbio.problem.kernels import families
from pinnbio.problem.kernels.families import LAPLACE, NEGATIVE_BINOMIAL, NORMAL, POISSON

LEAST_SHARE = 1e-30  # of a measurement: on a log scale, a model's value is no smaller
LEAST_DISPERSION = 1e-3  # a negative binomial is then Poisson's law
MOST_DISPERSION = 30.0  # nearly every count is then 0
CENSORED_REACH = 100.0  # times the scale that the limits would give as measurements, below which the best one lies
SCALE_PRECISION = 1e-6  # of its logarithm, which leaves the likelihood exact to 1e-12 for each measurement
GOLDEN = (math.sqrt(5.0) - 1.0) / 2.0
MEAN_STEP = 1e-3  # standard deviations: the step of the differences that give a censored value's slopes
SCALE_STEP = 1e-4  # the same for the logarithm of a scale, at which a central difference is exact to about 1e-8
LEAST_STEPPED_MEAN = 1e3 * families.LEAST_MEAN  # A count's step shrinks with its mean, and this keeps it above 0.
LEAST_ROUGH_FACTOR = 1e-5  # of the guessed SDs, so that an exact fit has a finite value


class Pools(Struct):
    """Sets of measurements that share one unknown factor on their scales."""

    count: int
    first: Indices  # of each pool among the rows, and then the number of all
    rows: Indices
    floor: Vector  # the least scale
    is_censored: Indices


class Observations(Struct):
    """The measurements of one problem, each with the law of its noise."""

    count: int
    value: Vector
    measured: Vector  # the same on the scale of the noise
    censoring: Vector
    family: Indices
    is_logged: Indices
    stated_scale: Vector  # 1 where the scale is estimated
    guessed_sd: Vector
    constant: float  # from the density of log y to that of y
    pools: Pools  # whose scale is estimated


class Match(Struct):
    """A number for each measurement. The slopes are those of its negative log-likelihood."""

    predicted: Vector
    mean: Vector  # the same on the scale of the noise
    scale: Vector
    slope: Vector  # by the predicted value
    curvature: Vector
    scale_slope: Vector  # by the logarithm of the scale
    scale_curvature: Vector


@kernel
def transform(data: Observations, match: Match) -> None:
    """Write each predicted value on the scale of its noise, as the mean."""
    for row in range(data.count):
        value = match.predicted[row]
        match.mean[row] = math.log(larger(value, LEAST_SHARE * data.value[row])) if data.is_logged[row] else value


@kernel
def _chain(data: Observations, match: Match, row: int) -> float:
    """Return the derivative of the mean by the predicted value."""
    if not data.is_logged[row]:
        return 1.0
    value = match.predicted[row]
    return 1.0 / value if value > LEAST_SHARE * data.value[row] else 0.0


@kernel
def _row_nll(data: Observations, row: int, mean: float, scale: float, log_scale: float) -> float:
    if data.censoring[row]:
        return -families.log_tail(data.family[row], data.measured[row], mean, scale, data.censoring[row])
    return families.nll(data.family[row], data.measured[row], mean, scale, log_scale)


@kernel
def _pool_nll(data: Observations, match: Match, pools: Pools, pool: int, log_factor: float) -> float:
    """Return a pool's negative log-likelihood at a factor on its scales, up to a constant."""
    factor = math.exp(log_factor)
    total = 0.0
    for place in range(pools.first[pool], pools.first[pool + 1]):
        row = pools.rows[place]
        total += _row_nll(data, row, match.mean[row], factor * match.scale[row], log_factor)
    return total


@kernel
def _search_factor(data: Observations, match: Match, pools: Pools, pool: int, least: float, most: float) -> float:
    """Return the most likely factor between two others, by golden-section search on its logarithm."""
    outer = math.log(least)
    other_outer = math.log(most)
    inner = outer + GOLDEN * (other_outer - outer)
    at_inner = _pool_nll(data, match, pools, pool, inner)
    while abs(other_outer - outer) > SCALE_PRECISION:
        trial = outer + GOLDEN * (inner - outer)
        at_trial = _pool_nll(data, match, pools, pool, trial)
        if at_trial < at_inner:
            other_outer = inner
            inner = trial
            at_inner = at_trial
        else:
            outer = other_outer
            other_outer = trial
    return math.exp(inner)


@kernel
def best_factor(data: Observations, match: Match, pools: Pools, pool: int) -> float:
    """Return the most likely factor on a pool's scales."""
    first = pools.first[pool]
    end = pools.first[pool + 1]
    family = data.family[pools.rows[first]]
    if family == NEGATIVE_BINOMIAL:
        return _search_factor(data, match, pools, pool, LEAST_DISPERSION, MOST_DISPERSION)
    total = 0.0
    largest_scale = 0.0
    for place in range(first, end):
        row = pools.rows[place]
        residual = (match.mean[row] - data.measured[row]) / match.scale[row]
        total += residual * residual if family == NORMAL else abs(residual)
        largest_scale = larger(largest_scale, match.scale[row])
    least = pools.floor[pool] / largest_scale
    factor = larger(math.sqrt(total / (end - first)) if family == NORMAL else total / (end - first), least)
    if pools.is_censored[pool] and math.isfinite(factor):
        return _search_factor(data, match, pools, pool, least, CENSORED_REACH * factor)
    return factor


@kernel
def rescale(match: Match, pools: Pools, pool: int, factor: float) -> None:
    for place in range(pools.first[pool], pools.first[pool + 1]):
        match.scale[pools.rows[place]] *= factor


@kernel
def estimate_scales(data: Observations, match: Match) -> None:
    for pool in range(data.pools.count):
        rescale(match, data.pools, pool, best_factor(data, match, data.pools, pool))


@kernel
def total_nll(data: Observations, match: Match) -> float:
    """Return the negative log-likelihood, or infinity where it has no value."""
    total = data.constant
    scale = 1.0
    log_scale = 0.0
    for row in range(data.count):
        if match.scale[row] != scale:  # neighbours mostly share theirs, and a logarithm is dear
            scale = match.scale[row]
            log_scale = math.log(scale)
        total += _row_nll(data, row, match.mean[row], scale, log_scale)
    return total if math.isfinite(total) else math.inf


@kernel
def _scale_slope(data: Observations, row: int, mean: float, scale: float) -> float:
    """Return a censored value's or a count's slope by the logarithm of the scale, by central differences."""
    narrower = _row_nll(data, row, mean, scale * math.exp(-SCALE_STEP), 0.0)
    wider = _row_nll(data, row, mean, scale * math.exp(SCALE_STEP), 0.0)
    return (wider - narrower) / (2.0 * SCALE_STEP)


@kernel
def _censored_slopes(data: Observations, match: Match, row: int) -> None:
    """Write a censored value's slopes by central differences, which serve every family."""
    mean = match.mean[row]
    scale = match.scale[row]
    step = MEAN_STEP / math.sqrt(families.information(data.family[row], mean, scale))
    if data.family[row] >= POISSON:
        step = smaller(step, MEAN_STEP * (abs(mean) + LEAST_STEPPED_MEAN))
    below = _row_nll(data, row, mean - step, scale, 0.0)
    above = _row_nll(data, row, mean + step, scale, 0.0)
    match.slope[row] = (above - below) / (2.0 * step)
    match.curvature[row] = larger((above - 2.0 * _row_nll(data, row, mean, scale, 0.0) + below) / (step * step), 0.0)
    match.scale_slope[row] = _scale_slope(data, row, mean, scale)
    match.scale_curvature[row] = 0.0


@kernel
def _measured_slopes(data: Observations, match: Match, row: int, expected: bool) -> None:
    family = data.family[row]
    y = data.measured[row]
    mean = match.mean[row]
    scale = match.scale[row]
    slope = families.slope(family, y, mean, scale)
    curvature = families.information(family, mean, scale) if expected else families.curvature(family, y, mean, scale)
    match.slope[row] = slope
    match.curvature[row] = curvature
    match.scale_slope[row] = 1.0 - (mean - y) * slope  # for the laws that only shift and scale
    match.scale_curvature[row] = 1.0 if family == LAPLACE else 2.0


@kernel
def write_slopes(data: Observations, match: Match, expected: bool) -> None:
    """Write the slopes. With `expected`, the curvature is Fisher's information."""
    for row in range(data.count):
        if data.censoring[row]:
            _censored_slopes(data, match, row)
        else:
            _measured_slopes(data, match, row, expected)
        if data.is_logged[row]:
            chain = _chain(data, match, row)
            match.slope[row] *= chain
            match.curvature[row] *= chain * chain


@kernel
def write_dispersion_slopes(data: Observations, match: Match) -> None:
    """Write the slopes by the scale of each negative binomial, which only a search or a sampler of it needs.

    The curvature is that of a normal law with the same variance.
    """
    for row in range(data.count):
        if data.family[row] == NEGATIVE_BINOMIAL:
            mean = match.mean[row]
            scale = match.scale[row]
            extra = scale * scale * abs(mean)
            match.scale_slope[row] = _scale_slope(data, row, mean, scale)
            match.scale_curvature[row] = 2.0 * (extra / (1.0 + extra)) ** 2


@kernel
def rough_nll(data: Observations, match: Match) -> float:
    """Return least squares at the guessed SDs times one fitted factor, and write its slopes.

    SDs that are estimated far from the optimum favour whichever observable happens to fit. This has no such optima.
    """
    squares = 0.0
    for row in range(data.count):
        residual = (match.mean[row] - data.measured[row]) / data.guessed_sd[row]
        weight = _chain(data, match, row) / data.guessed_sd[row]
        if residual * data.censoring[row] > 0.0:  # the model lies beyond the limit too
            residual = 0.0
            weight = 0.0
        squares += residual * residual
        match.slope[row] = weight * residual
        match.curvature[row] = weight * weight
    variance = larger(squares / data.count, LEAST_ROUGH_FACTOR**2)
    for row in range(data.count):
        match.slope[row] /= variance
        match.curvature[row] /= variance
    return 0.5 * (data.count * math.log(variance) + squares / variance)


class Scoring(Struct):
    """One set of predicted values and their scales, from Python."""

    data: Observations
    match: Match
    estimates_scales: bool
    nll: Vector


@entry_point
def score_rows(job: Scoring, workspace: Workspace, first_row: int, end_row: int) -> None:
    transform(job.data, job.match)
    if job.estimates_scales:
        estimate_scales(job.data, job.match)
    job.nll[0] = total_nll(job.data, job.match)
    write_slopes(job.data, job.match, True)
    workspace.row = end_row
