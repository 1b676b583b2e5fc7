"""Recognising data in which nothing happens, such as an empty well's. A model then fits only their noise."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import fdtrc

from pinnbio.analysis.ensemble import Ensemble
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, Ints

POOR_R2 = 0.5  # below which a curve leaves more of the variation than it explains
# The p-value from which a change is believed. It is strict, since a plate has hundreds of wells, and since a curve
# that may bend at any time gains more from noise than the F distribution allows for.
CHANCE = 1e-4
# The power of the slow frequencies over that of the fast ones from which a series has a trend. In a hundred points,
# noise reaches it by about that chance. In fewer it does so more often, which errs on the side of a change.
TREND = 3.5
LEAST_POINTS = 8  # With fewer, a periodogram has too few frequencies to compare.
DENSE = 50  # evenly spaced times, among which any oscillation that stands out from the noise shows in the periodogram
EVEN = 1.1  # the largest gap between two times over the smallest, within which they count as evenly spaced


def added_parameters(problem: Problem) -> int:
    """Count the parameters that the model has beyond those of a flat line for each measured observable."""
    return len(problem.model.searched) - len(np.unique(problem.data.observable))


def _series(problem: Problem) -> Iterator[tuple[Ints, Floats, Floats]]:
    """Yield each observable's rows, their weights, and their weighted gaps from its mean on the noise model's scale."""
    data = problem.data
    every_weight = np.where(np.isnan(data.sd), 1.0, 1 / data.sd)
    for observable in sorted(set(data.observable.tolist())):
        rows = np.flatnonzero(data.observable == observable)
        weights = every_weight[rows]
        values = problem.noise.measured[rows]
        values = values - values[0]  # so that equal values have gaps of exactly 0
        mean = values @ weights**2 / (weights @ weights)
        yield rows, weights, weights * (values - mean)


def _is_white_noise(gaps: Floats) -> bool:
    """Return whether the periodogram shows neither a trend nor, by Fisher's g test, one strong frequency.

    The values are in the order of their experiments and then of time, so experiments that differ make a trend too.
    """
    if len(gaps) < LEAST_POINTS:
        return False
    if not gaps.any():
        return True
    power = np.abs(np.fft.rfft(gaps)[1:]) ** 2
    if len(gaps) % 2 == 0:  # The last frequency then has a cosine and no sine, and would reach large values too often.
        power[-1] /= 2
    slow_count = math.isqrt(len(power) - 1)
    has_trend = power[:slow_count].mean() >= TREND * power[slow_count:].mean()
    largest_share = power.max() / power.sum()
    p = len(power) * (1 - largest_share) ** (len(power) - 1)
    return bool(p > CHANCE and not has_trend)


def is_plainly_noise(problem: Problem) -> bool:
    """Return whether the data are so dense, and so like noise, that no search could find a curve in them."""
    times = problem.data.times
    if len(times) < DENSE:
        return False
    steps = np.diff(times)
    if steps.max() > EVEN * steps.min():
        return False
    return all(len(rows) >= DENSE and _is_white_noise(gaps) for rows, _, gaps in _series(problem))


def is_flat(fit: Ensemble) -> bool:
    """Return whether the data look like noise, and a flat line for each observable fits them as well as the model.

    The second is the F test of nested models.
    """
    problem = fit.problem
    if fit.score is None or problem.noise.r_squared(fit.score.residuals) >= POOR_R2:
        return False
    added = added_parameters(problem)
    if added < 1 or len(problem.data.times) * len(problem.data.experiments) < 2:  # The model itself cannot change.
        return False
    for rows, weights, gaps in _series(problem):
        if not _is_white_noise(gaps):
            return False
        rss = np.square(weights * fit.score.residuals[rows]).sum()
        gain = gaps @ gaps - rss
        freedom = max(len(rows) - 1 - added, 1)
        if gain > 0 and not fdtrc(added, freedom, gain / added / (rss / freedom)) > CHANCE:
            return False
    return True
