"""The marginal likelihood itself, by adaptive quadrature (Naylor and Smith, 1982) or importance sampling.

Each subject's nodes are laid over its posterior, by the mean and covariance that were last found for it. As `theta`
moves, they move as the posterior of the linear mixed model does. The result is a smooth function of `theta` with an
exact gradient, and it has no error at all for a model that is linear in its effects.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from pinnbio.population.cohort import TOLERANCE
from pinnbio.population.marginal import EffectPosteriors, MarginalPoint, MixedModel
from pinnbio.population.rules import Rule, rule
from pinnbio.population.sites import Conditional, Sites
from pinnbio.shapes import Floats, Ints

CHUNK_NUMBERS = 2_000_000  # in the curvatures of the nodes that are held at once
LEAST_VARIANCE = 0.2  # of the nodes' own: however few of them carry the weight, the next ones are not much narrower


@dataclass(frozen=True)
class Integrals:
    """What the nodes of some subjects [n] give."""

    shares: Floats
    by_centres: Floats
    by_loadings: Floats  # summed over these subjects
    posteriors: EffectPosteriors


def _rotations(mixed: MixedModel) -> Floats:
    """Return a fixed rotation [N, D, D] for each subject's nodes, so that the subjects' errors cancel and do not add.

    They go by the subjects' measurements, since an answer must not depend on their names.
    """
    cohort = mixed.cohort
    dimensions = len(cohort.entries.effect)
    rank = np.bincount(cohort.subject, cohort.problem.data.value).argsort(kind="stable").argsort()
    rotations, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(len(rank), dimensions, dimensions)))
    return np.asarray(rotations[rank[cohort.members]])


def _moments(weights: Floats, own: Rule) -> tuple[Floats, Floats]:
    """Return the posterior's mean [n, D] and covariance among the nodes, trusting few effective nodes only in part."""
    count, dimensions = own.nodes.shape
    mean = weights @ own.nodes
    deviations = own.nodes - mean[:, None]
    covariance = (weights[:, None] * deviations.mT) @ deviations
    efficiency = 1 / (np.square(weights) / own.weights).sum(axis=1)
    doubt = (1 - efficiency).clip(0) * dimensions
    trust = efficiency * count / (efficiency * count + doubt)
    variances, axes = np.linalg.eigh(covariance)
    variances = np.maximum(1 + trust[:, None] * (variances - 1), LEAST_VARIANCE)
    return mean, (axes * variances[:, None]) @ axes.mT


class Quadrature:
    """Nodes that suit the effects' `posteriors` at `theta`. Each subject's rule is its `rung` among `rules.rule`."""

    def __init__(
        self,
        mixed: MixedModel,
        theta: Floats,
        posteriors: EffectPosteriors,
        rung: Ints,
        rotations: Floats | None = None,
    ) -> None:
        self.mixed = mixed
        self.rung = rung
        self._sites = posteriors.sites
        self._rotations = _rotations(mixed) if rotations is None else rotations
        # The posterior's mean and factor, in the standard units of the linear mixed model's.
        conditional = mixed.conditional(theta, posteriors.sites)
        to_standard = conditional.precision_factor.mT
        self._shift = np.matvec(to_standard, posteriors.mean - conditional.mean)
        variances, axes = np.linalg.eigh(to_standard @ posteriors.covariance @ conditional.precision_factor)
        sds = np.sqrt(variances.clip(np.finfo(float).tiny))
        self._shape = (axes * sds[:, None]) @ axes.mT @ self._rotations
        self._log_volume = np.log(sds).sum(axis=1)

    def adapted(self, point: MarginalPoint, rung: Ints | None = None) -> "Quadrature":
        return Quadrature(
            self.mixed, point.theta, point.posteriors, self.rung if rung is None else rung, self._rotations
        )

    def renewed(self, point: MarginalPoint) -> tuple["Quadrature", MarginalPoint]:
        """Return the quadrature that suits a point, and the point by that one, unless a subject then fails."""
        adapted = self.adapted(point)
        again = adapted.at(point.theta)
        return (adapted, again) if np.isfinite(again.value) else (self, point)

    def _integrals(self, theta: Floats, subjects: Ints, own: Rule) -> Integrals:
        """Return the integrals of some subjects by one rule, with their exact gradients."""
        mixed = self.mixed
        centres = mixed.centres(theta)[subjects]
        loadings = mixed.loadings(theta)
        conditional = Conditional(self._sites[subjects], centres, loadings)
        shape = self._shape[subjects]
        standard = self._shift[subjects, None] + own.nodes @ shape.mT  # [n, nodes, D]
        effects = conditional.mean[:, None] + standard @ conditional.covariance_factor.mT
        entries = centres[:, None] + effects @ loadings.T
        count, nodes, width = entries.shape
        points = mixed.cohort.at(mixed.unknowns.links, subjects.repeat(nodes), entries.reshape(-1, width), TOLERANCE)

        log_weights = np.log(own.weights) + 0.5 * np.square(own.nodes).sum(axis=1)
        log_weights = log_weights - points.value.reshape(count, nodes) - 0.5 * np.square(effects).sum(axis=2)
        with np.errstate(all="ignore"):
            log_sum = logsumexp(log_weights, axis=1)
            weights = np.where(np.isfinite(log_sum)[:, None], np.exp(log_weights - log_sum[:, None]), own.weights)
        shares = conditional.half_log_determinant - self._log_volume[subjects] - log_sum

        weighted = weights[..., None] * points.gradient.reshape(count, nodes, width)
        sites = Sites(
            entries=(weights[:, None] @ entries)[:, 0],
            gradient=weighted.sum(axis=1),
            curvature=(weights[:, None] @ points.curvature.reshape(count, nodes, -1)).reshape(count, width, width),
        )
        mean, covariance = _moments(weights, own)
        to_effects = conditional.covariance_factor @ shape
        posteriors = EffectPosteriors(
            sites,
            mean=conditional.mean
            + np.matvec(conditional.covariance_factor, self._shift[subjects] + np.matvec(shape, mean)),
            covariance=to_effects @ covariance @ to_effects.mT,
        )
        by_effects = weighted @ loadings + weights[..., None] * effects
        # The nodes move with the conditional law, which gives one part of the gradient.
        by_centres, by_loadings = conditional.backwards(by_effects.sum(axis=1), by_effects.mT @ standard)
        by_loadings += weighted.reshape(-1, width).T @ effects.reshape(count * nodes, -1)
        return Integrals(shares, sites.gradient + by_centres, by_loadings, posteriors)

    def _chunks(self, theta: Floats, subjects: Ints, rung: Ints) -> Iterator[tuple[Ints, Integrals]]:
        """Yield places among the subjects, with the integrals there."""
        entries = self.mixed.cohort.entries
        for level in np.unique(rung).tolist():
            own = rule(len(entries.effect), level)
            places = np.flatnonzero(rung == level)
            size = max(CHUNK_NUMBERS // (len(own.nodes) * entries.count**2), 1)
            for first in range(0, len(places), size):
                chunk = places[first : first + size]
                yield chunk, self._integrals(theta, subjects[chunk], own)

    def of_subjects(self, theta: Floats, subjects: Ints, rung: Ints) -> Integrals:
        """Return the integrals of some subjects, by the rules on these rungs."""
        places, parts = zip(*self._chunks(theta, subjects, rung), strict=True)
        order = np.concatenate(places).argsort()
        return Integrals(
            shares=np.concatenate([part.shares for part in parts])[order],
            by_centres=np.concatenate([part.by_centres for part in parts])[order],
            by_loadings=np.sum([part.by_loadings for part in parts], axis=0),
            posteriors=EffectPosteriors.joined([part.posteriors for part in parts])[order],
        )

    def at(self, theta: Floats, near: EffectPosteriors | None = None) -> MarginalPoint:
        """Return the point at `theta`. The nodes are fixed, so what was found `near` it is not needed."""
        whole = self.of_subjects(theta, self.mixed.everyone, self.rung)
        return self.mixed.point(theta, whole.shares, whole.by_centres, whole.by_loadings, whole.posteriors)
