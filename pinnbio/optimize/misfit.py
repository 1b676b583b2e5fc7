"""How good a fit looks by its residuals alone, whatever the likelihood makes of them."""

import numpy as np

from pinnbio.optimize.member import Member

FAIR_FIT = 0.25  # the unexplained share of the variance, which no curve gets below by averaging over an oscillation
PATTERN = 0.3  # a correlation of neighbouring residuals, below which they look like noise


def misfit_of(member: Member) -> tuple[float, float]:
    """Return the share of the variance that a fit leaves unexplained, and how neighbouring residuals correlate.

    Each observable counts by its own variance, and replicates count as their mean.
    """
    assert member.score is not None
    data = member.problem.data
    noise = member.problem.noise
    order = np.lexsort((data.time, data.observable, data.experiment))
    is_new_place = np.zeros(len(data), dtype=bool)
    for key in (data.time[order], data.observable[order], data.experiment[order]):
        is_new_place[1:] |= key[1:] != key[:-1]
    place = is_new_place.cumsum()
    weight = noise.guessed_sd[order] ** -2.0
    observable = data.observable[order]
    means = np.bincount(observable, weight * noise.measured[order]) / np.maximum(
        np.bincount(observable, weight), 1e-300
    )
    variance = np.bincount(observable, weight * (noise.measured[order] - means[observable]) ** 2)
    weight /= np.maximum(variance, np.bincount(observable))[observable]  # a level observable varies by its noise
    residuals = np.bincount(place, weight * member.score.residuals[order]) / np.sqrt(np.bincount(place, weight))
    squares = float(residuals @ residuals)
    return squares / len(np.unique(observable)), float(residuals[1:] @ residuals[:-1]) / (squares or 1.0)
