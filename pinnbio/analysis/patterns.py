"""Testing residuals for a pattern, by the F test of adding a few cosines in the rank of time to each curve.

With replicates, the scatter between them is the yardstick, as in the classical test of lack of fit.
"""

from functools import lru_cache
from itertools import pairwise

import numpy as np
from scipy.special import fdtrc

from pinnbio.analysis.curves import axis_of
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, Ints, distinct_rows, places_by
from pinnbio.uncertainty.subjects import shared_effect

LEAST_FREEDOM = 3  # residual degrees of freedom, below which the yardstick of a test is itself mostly chance
MOST_PARAMETERS = 400  # past which the test is not worth its cost
MOST_COSINES = 40  # for one curve. Finer wiggles are no pattern that a model could be expected to follow.
NEGLIGIBLE = 1e-8  # a singular value that only rounding keeps from 0, where columns have a length of about 1


def curves_of(problem: Problem) -> tuple[Ints, Floats]:
    """Return the curve that each measurement [R] lies on, and where along it."""
    data = problem.data
    axis = axis_of(problem)
    if axis is None:
        return data.experiment, data.time
    # A dose response runs along the dose, through experiments that differ in nothing else.
    place = problem.model.condition(axis)
    _, curve = distinct_rows(np.delete(data.conditions, place, axis=1))
    return curve, data.conditions[:, place]


def _basis(matrix: Floats) -> Floats:
    """Return orthonormal columns that span those of the matrix."""
    left, singular, _ = np.linalg.svd(matrix, full_matrices=False)
    return np.asarray(left[:, singular > NEGLIGIBLE])


@lru_cache(maxsize=64)
def _smooth_basis(ranks: tuple[int, ...]) -> Floats:
    """Return a few orthonormal cosines in these ranks, which count the distinct times from 0."""
    distinct = max(ranks) + 1
    # Two thirds of the points stay for the yardstick, and a longer series gets more cosines only slowly.
    wanted = min(len(ranks) // 3, 4 + int(len(ranks) ** 0.5), MOST_COSINES)
    count = min(distinct, max(wanted, 1))
    return _basis(np.cos(np.outer((np.array(ranks) + 0.5) / distinct, np.pi * np.arange(count))))


def _regress(columns: Floats) -> tuple[Floats, Ints]:
    """Regress the last of the columns [S, n, N] on the others. Return the residual sums of squares, and the ranks."""
    left, singular, _ = np.linalg.svd(columns[..., :-1], full_matrices=False)
    is_real = singular > NEGLIGIBLE
    basis = left * is_real[:, None]
    target = columns[..., -1:]
    residuals = target - basis @ (basis.mT @ target)
    return np.square(residuals).sum(axis=(1, 2)), is_real.sum(axis=1)


def _curves_by_ranks(curve: Ints, time: Floats) -> dict[tuple[int, ...], Ints]:
    """Return the rows [curves, n], in the order of time, of the curves whose times have each sequence of ranks."""
    order = np.lexsort((time, curve))
    starts = np.flatnonzero(np.diff(curve[order], prepend=-1))
    lengths = np.diff(starts, append=len(order))
    sorted_time = time[order]
    rank = np.append(0, np.cumsum(sorted_time[1:] != sorted_time[:-1]))
    ranks = (rank - rank[starts].repeat(lengths)).tolist()
    sequences = (tuple(ranks[start:end]) for start, end in pairwise([*starts.tolist(), len(order)]))
    return {own: order[starts[alike, None] + np.arange(len(own))] for own, alike in places_by(sequences).items()}


def _without_smooth_part(columns: Floats, curve: Ints, time: Floats) -> tuple[Floats, Ints]:
    """Return the columns [S, n, N] less what each curve's cosines explain, and how many cosines [S] each series has."""
    count, length, width = columns.shape
    own_curve = curve + (curve.max() + 1) * np.arange(count)[:, None]  # which no other series has
    rough = columns.reshape(-1, width).copy()
    cosines = np.zeros(count, dtype=np.intp)
    for ranks, rows in _curves_by_ranks(own_curve.ravel(), time.ravel()).items():
        basis = _smooth_basis(ranks)
        rough[rows] -= basis @ (basis.T @ rough[rows])
        np.add.at(cosines, rows[:, 0] // length, basis.shape[1])
    return rough.reshape(columns.shape), cosines


def pattern_test(residuals: Floats, sensitivities: Floats, curve: Ints, time: Floats) -> tuple[Floats, Floats]:
    """Return F and its p-value for each series of residuals [S, n], or NaN where it has too few points."""
    ratio = np.full(len(residuals), np.nan)
    if not residuals.size or sensitivities.shape[2] > MOST_PARAMETERS:
        return ratio, ratio
    columns = np.dstack([sensitivities, residuals])
    rough, cosines = _without_smooth_part(columns, curve, time)
    rss_model, model_rank = _regress(columns)
    rss_extended, rough_rank = _regress(rough)
    added = cosines + rough_rank - model_rank
    freedom = residuals.shape[1] - cosines - rough_rank
    is_testable = (added >= 1) & (freedom >= LEAST_FREEDOM) & (rss_extended > 0)
    gain = np.maximum(rss_model - rss_extended, 0)
    np.divide(gain * freedom, rss_extended * added, out=ratio, where=is_testable)
    return ratio, fdtrc(added, freedom, ratio)


def shared_pattern_test(
    residuals: Floats, sensitivities: Floats, curve: Ints, time: Floats, subject: Ints
) -> tuple[float, float]:
    """Test one series [n] for a pattern that pooled subjects share, with their scatter as the yardstick.

    The experiments that have one subject each count as one curve, since no scatter shows within any of them.
    """
    if not len(residuals) or sensitivities.shape[1] > MOST_PARAMETERS:
        return np.nan, np.nan
    curves_of_pairs = np.unique(np.column_stack([curve, subject]), axis=0)[:, 0]
    curve = np.where(np.bincount(curves_of_pairs)[curve] > 1, curve, -1)
    blocks = []
    for one in np.unique(curve):
        on_it = curve == one
        _, ranks = np.unique(time[on_it], return_inverse=True)
        own = _smooth_basis(tuple(ranks.tolist()))
        blocks.append(np.zeros((len(residuals), own.shape[1])))
        blocks[-1][on_it] = own
    cosines = np.hstack(blocks)
    fitted = _basis(sensitivities)
    added = _basis(cosines - fitted @ (fitted.T @ cosines))
    if not 0 < added.shape[1] <= MOST_PARAMETERS:
        return np.nan, np.nan
    return shared_effect(fitted, added, residuals, subject)
