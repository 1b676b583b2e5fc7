"""A mixture of Student's distributions that learns the shape of a posterior from weighted points.

It is refitted by expectation and maximisation, as in Cappé et al. (2008), "Adaptive importance sampling in general
mixture classes". It gains a component where it falls most short, as in Raftery and Bao's (2010) incremental sampling.
"""

import math
from dataclasses import dataclass

import numpy as np

from pinnbio.shapes import Floats
from pinnbio.uncertainty.posterior.density import Ellipsoid, nearest


@dataclass(frozen=True)
class _Layer:
    """One of the two distributions that share each component's ellipsoid."""

    share: float
    degrees: float
    width: float

    def log_density(self, squared_distances: Floats, size: int) -> Floats:
        power = (self.degrees + size) / 2
        spread = self.degrees * self.width**2
        constant = math.lgamma(power) - math.lgamma(self.degrees / 2) - size / 2 * math.log(math.pi * spread)
        return math.log(self.share) + constant - power * np.log1p(squared_distances / spread)


CORE = _Layer(share=0.9, degrees=12.0, width=1.0)  # nearly normal
# This one falls off more slowly than a posterior, so it visits what the core has not yet learnt of.
HALO = _Layer(share=0.1, degrees=4.0, width=1.5)
LEAST_WEIGHT = 0.02  # of a component, so that it is visited often enough to learn its shape
ITERATIONS = 4  # of one refit. Each starts from the last, so it need not converge.
NEW_WEIGHT = 0.1  # of a new component: enough proposals for it to find its shape
NEW_WIDTH = 0.7  # of the nearest component's
POINTS_PER_DIMENSION = 25  # the effective points that each component needs


@dataclass(frozen=True)
class Mixture:
    """Weighted components, each a core and a halo on one ellipsoid."""

    components: list[Ellipsoid]
    weights: Floats

    @classmethod
    def of(cls, components: list[Ellipsoid], weights: Floats) -> "Mixture":
        raised = np.maximum(weights, LEAST_WEIGHT)
        return cls(components, raised / raised.sum())

    @property
    def size(self) -> int:
        return len(self.components[0].centre)

    def draw(self, random: np.random.Generator, count: int) -> Floats:
        """Return independent points [count, D]."""
        in_halo = random.random(count) < HALO.share
        degrees = np.where(in_halo, HALO.degrees, CORE.degrees)
        radii = np.where(in_halo, HALO.width, CORE.width) * np.sqrt(degrees / random.chisquare(degrees))
        points = radii[:, None] * random.standard_normal((count, self.size))
        chosen = random.choice(len(self.weights), count, p=self.weights)
        for number, component in enumerate(self.components):
            own = chosen == number
            points[own] = component.centre + component.offsets(points[own])
        return points

    def _by_component(self, points: Floats, layers: tuple[_Layer, ...]) -> tuple[Floats, Floats]:
        """Return each component's density [C, B] in these layers, over a unit [B] whose logarithm comes second."""
        distances = np.array([component.squared_distances(points) for component in self.components])
        heights = np.log(self.weights) - [component.log_volume for component in self.components]
        logs = np.array([layer.log_density(distances, self.size) for layer in layers]) + heights[:, None]
        log_unit = logs.max(axis=(0, 1))
        return np.exp(logs - log_unit).sum(axis=0), log_unit

    def log_density(self, points: Floats) -> Floats:
        densities, log_unit = self._by_component(points, (CORE, HALO))
        return np.asarray(np.log(densities.sum(axis=0)) + log_unit)

    def has_room(self, effective_points: float) -> bool:
        """Return whether so many points could fit one more component."""
        return effective_points > POINTS_PER_DIMENSION * self.size * (len(self.components) + 1)

    def with_component_at(self, point: Floats) -> "Mixture":
        neighbour = self.components[nearest(self.components, point[None])[0]]
        components = [*self.components, Ellipsoid(point, NEW_WIDTH * neighbour.factor)]
        return Mixture.of(components, np.append((1 - NEW_WEIGHT) * self.weights, NEW_WEIGHT))

    def refitted(self, points: Floats, counts: Floats) -> "Mixture":
        """Return the mixture for points [B, D] that are each worth `counts` [B] independent draws."""
        mixture = self
        for _ in range(ITERATIONS):
            densities, _ = mixture._by_component(points, (CORE,))
            shares = counts * densities / densities.sum(axis=0)
            components = [_moments(old, points, own) for old, own in zip(mixture.components, shares, strict=True)]
            mixture = Mixture.of(components, shares.sum(axis=1) / counts.sum())
        return mixture


def _moments(old: Ellipsoid, points: Floats, counts: Floats) -> Ellipsoid:
    """Return the mean and spread of some points. The `old` ones count as a few points more, so that none collapses."""
    size = len(old.centre)
    z = old.standardised(points)
    total = counts.sum() + size
    mean = counts @ z / total
    covariance = (z.T * counts @ z + size * np.eye(size)) / total - np.outer(mean, mean)
    return Ellipsoid(old.centre + old.offsets(mean), old.factor @ np.linalg.cholesky(covariance))
