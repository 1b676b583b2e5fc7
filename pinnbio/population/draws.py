"""Draws that stand for a population, and their quantiles."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri
from sympy import prime

from pinnbio.shapes import Floats

LEAST_SOLVED = 0.9  # of the draws. With more failures, those that are left would not show the tails.


@cache
def even_normals(count: int, dimensions: int) -> Floats:
    """Return standard normal draws [count, dimensions] that are spread more evenly than chance would spread them.

    They are Richtmyer's points in opposite pairs, stretched to have exactly the standard covariance.
    """
    steps = np.sqrt([float(prime(axis + 1)) for axis in range(dimensions)])
    half = ndtri(np.outer(np.arange(1, count // 2 + 1), steps) % 1)
    variances, axes = np.linalg.eigh(half.T @ half / len(half))
    half = half @ (axes / np.sqrt(variances)) @ axes.T
    return np.concatenate([half, -half])


def quantiles(draws: Floats, shares: ArrayLike) -> Floats:
    """Return the quantiles [shares, ...] of draws [..., count] by Hazen's rule, leaving out those that are NaN."""
    ordered = np.sort(draws, axis=-1)
    solved = np.count_nonzero(~np.isnan(ordered), axis=-1, keepdims=True)
    last = np.maximum(solved - 1, 0)
    position = (solved * np.asarray(shares) - 0.5).clip(0, last)
    rank = position.astype(np.intp)
    below = np.take_along_axis(ordered, rank, axis=-1)
    above = np.take_along_axis(ordered, np.minimum(rank + 1, last), axis=-1)
    with np.errstate(invalid="ignore"):
        found = np.where(above == below, below, below + (position - rank) * (above - below))
    return np.moveaxis(np.where(solved >= LEAST_SOLVED * draws.shape[-1], found, np.nan), -1, 0)
