"""Rules that integrate against the standard normal law, in a ladder from few nodes to many."""

from dataclasses import dataclass
from functools import cache, reduce

import numpy as np
from scipy.special import ndtri

from pinnbio.shapes import Floats

MOST_GRID_DIMENSIONS = 4  # In more, even three nodes along each axis are dearer than as many quasi-random ones.
ORDERS = {1: (7, 15, 48, 192), 2: (5, 7, 11, 24, 48), 3: (3, 4, 6, 9, 14), 4: (3, 4, 5, 7)}  # nodes along each axis
SAMPLE_SIZES = (64, 128, 256, 512, 1024, 2048, 4096)  # powers of 2, at which Sobol's points are balanced
LEAST_SAMPLES_PER_DIMENSION = 8  # from which a covariance can be told
MOST_HERMITE_ORDER = 15  # A likelihood that needs more has corners or long tails, which even steps follow better.
REACH = 5.6  # SDs, of those steps
LEAST_WEIGHT = 1e-7  # of a grid's largest. The corners beyond it lie six SDs out.
WIDENING = 0.4  # over the root of the dimensions: the draws are wider by this, and lose about a quarter of their worth


@dataclass(frozen=True)
class Rule:
    """A weighted sum over nodes that stands for the mean under the standard normal law."""

    nodes: Floats  # [nodes, D]
    weights: Floats  # which sum to 1


def _grid(dimensions: int, order: int) -> Rule:
    """Return the product of Gauss-Hermite rules, or of trapezoid rules if the order is high."""
    if order <= MOST_HERMITE_ORDER:
        nodes, weights = np.polynomial.hermite_e.hermegauss(order)
    else:
        nodes = np.linspace(-REACH, REACH, order)
        weights = np.exp(-0.5 * nodes**2)
    grid = np.stack(np.meshgrid(*[nodes] * dimensions, indexing="ij"), axis=-1).reshape(-1, dimensions)
    product = reduce(np.multiply.outer, [weights] * dimensions).ravel()
    kept = product > LEAST_WEIGHT * product.max()
    return Rule(grid[kept], product[kept] / product[kept].sum())


def _draws(dimensions: int, count: int) -> Rule:
    """Return Sobol's points in opposite pairs, for importance sampling from a somewhat wider normal law.

    They are then stretched to have exactly the covariance of the standard law, so a normal posterior has no error.
    """
    from scipy.stats import qmc  # This is slow to import, and few populations have so many effects.

    width = 1 + WIDENING / np.sqrt(dimensions)
    half = width * ndtri(qmc.Sobol(dimensions, rng=np.random.default_rng(0)).random(count // 2))
    nodes = np.concatenate([half, -half])
    weights = np.exp(-0.5 * np.square(nodes).sum(axis=1) * (1 - width**-2))
    weights /= weights.sum()
    variances, axes = np.linalg.eigh((weights * nodes.T) @ nodes)
    return Rule(nodes @ (axes / np.sqrt(variances)) @ axes.T, weights)


def _sample_sizes(dimensions: int) -> list[int]:
    return [size for size in SAMPLE_SIZES if size >= LEAST_SAMPLES_PER_DIMENSION * dimensions] or [SAMPLE_SIZES[-1]]


def is_sampled(dimensions: int) -> bool:
    """Tell whether so many effects are integrated by importance sampling, and not on a grid."""
    return dimensions > MOST_GRID_DIMENSIONS


def rungs(dimensions: int) -> int:
    """Return the height of the ladder."""
    return len(_sample_sizes(dimensions) if is_sampled(dimensions) else ORDERS[dimensions])


@cache
def rule(dimensions: int, rung: int) -> Rule:
    """Return the rule on this rung of the ladder, where 0 has the fewest nodes."""
    if not is_sampled(dimensions):
        return _grid(dimensions, ORDERS[dimensions][rung])
    return _draws(dimensions, _sample_sizes(dimensions)[rung])
