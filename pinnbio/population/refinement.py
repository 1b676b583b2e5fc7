"""Giving each subject as many nodes as its integral needs."""

from dataclasses import replace

import numpy as np

from pinnbio.population.marginal import MarginalPoint, MixedModel
from pinnbio.population.quadrature import Quadrature
from pinnbio.population.rules import is_sampled, rule, rungs
from pinnbio.shapes import Floats, Ints

# In log-likelihood. A subject whose share changes by less with more nodes has enough of them. The first holds where
# nodes are cheap, and the second where one node of every subject takes the work `DEAR_NODES`, or more.
SUBJECT_ERRORS = (3e-4, 4e-3)
DEAR_NODES = 30_000
MANY_SUBJECTS = 200  # from which that error must shrink as the standard errors do
# The next rule's error is at least this share of the last one's. A change that is smaller still is luck.
SAMPLING_GAIN = 0.5
GRID_GAIN = 0.1
NODE_WORK = 2e8  # that one evaluation may take, which is about a second
LEAST_GROWTH = 3.5  # But a population that is dearer than that may still have this many times its fewest nodes.


def _work_per_node(mixed: MixedModel, point: MarginalPoint) -> float:
    cohort = mixed.cohort
    before = cohort.work
    cohort.at(mixed.unknowns.links, mixed.everyone, point.posteriors.sites.entries)
    return max(cohort.work - before, 1) / len(cohort)


def refined(quadrature: Quadrature, point: MarginalPoint) -> tuple[Quadrature, Ints, float]:
    """Return a quadrature with enough nodes, the subjects that were also tried with more, and the error by those.

    A subject climbs the ladder until the next rule changes little. Those whose shares changed most climb first.
    """
    cohort = quadrature.mixed.cohort
    dimensions = len(cohort.entries.effect)
    sizes = np.array([len(rule(dimensions, rung).weights) for rung in range(rungs(dimensions))])
    work = _work_per_node(quadrature.mixed, point)
    least, most = SUBJECT_ERRORS
    tolerance = np.clip(most * work * len(cohort) / DEAR_NODES, least, most)
    tolerance /= max(np.sqrt(len(cohort) / MANY_SUBJECTS), 1)
    most_nodes = max(NODE_WORK / work, LEAST_GROWTH * sizes[0] * len(cohort))
    rung = quadrature.rung.copy()
    shares = point.shares.copy()
    posteriors = point.posteriors[np.arange(len(cohort))]
    least_gain = SAMPLING_GAIN if is_sampled(dimensions) else GRID_GAIN
    change = np.zeros(len(cohort))
    doubt = np.full(len(cohort), np.inf)
    while True:
        climbing = _climbing(doubt, tolerance, rung, sizes, most_nodes)
        if not len(climbing):
            break
        finer = quadrature.of_subjects(point.theta, climbing, rung[climbing] + 1)
        earlier = np.abs(change[climbing])
        if is_sampled(dimensions):  # Two sets of draws may agree by chance, and a third rarely does.
            earlier = np.where(rung[climbing] == 0, np.inf, earlier)
        change[climbing] = np.nan_to_num(finer.shares - shares[climbing], posinf=0)
        doubt[climbing] = np.maximum(np.abs(change[climbing]), least_gain * earlier)
        shares[climbing] = finer.shares
        rung[climbing] += 1
        posteriors[climbing] = finer.posteriors
        quadrature = quadrature.adapted(replace(point, posteriors=posteriors), rung)
    is_settled = doubt <= tolerance
    error = float(np.linalg.norm(change))
    return (
        quadrature.adapted(replace(point, posteriors=posteriors), rung - is_settled),
        np.flatnonzero(is_settled),
        error,
    )


def with_finer_shares(quadrature: Quadrature, point: MarginalPoint, subjects: Ints) -> MarginalPoint:
    """Return the point with these subjects' shares by the next rule. A descent needs less accuracy than its result."""
    if not len(subjects) or np.isinf(point.value):
        return point
    shares = point.shares.copy()
    finer = quadrature.of_subjects(point.theta, subjects, quadrature.rung[subjects] + 1).shares
    shares[subjects] = np.where(np.isfinite(finer), finer, shares[subjects])
    change = float((shares - point.shares).sum())
    return replace(point, value=point.value + change, nll=point.nll + change, shares=shares)


def _climbing(doubt: Floats, tolerance: float, rung: Ints, sizes: Ints, most_nodes: float) -> Ints:
    """Return the subjects that get the next rule."""
    wanting = np.flatnonzero((doubt > tolerance) & (rung < len(sizes) - 1))
    added = sizes[rung[wanting] + 1] - sizes[rung[wanting]]
    order = np.argsort(-doubt[wanting] / np.sqrt(added), kind="stable")
    is_affordable = added[order].cumsum() <= most_nodes - sizes[rung].sum()
    return np.sort(wanting[order][is_affordable])
