"""The numbers that are sampled, their coordinates without bounds, and their priors as a density of those."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit

from pinnbio.problem.laws import laws_struct, log_densities
from pinnbio.problem.space import FARTHEST, Space
from pinnbio.shapes import Floats
from pinnbio.uncertainty.posterior.priors import BoundedPrior

INSIDE = 1e-4  # the gap to a bound that a start gets, in units of its bend


@dataclass(frozen=True)
class Unknown:
    """One number that is sampled, with its bounds, its scale and its prior."""

    name: str
    low: float
    high: float
    unit: float  # as in `Space`
    signed: bool
    prior: BoundedPrior | None  # None where a definition's prior stands in for it
    is_noise: bool = False  # whether it is an SD that the model file has no parameter for
    bend: float = 1.0  # the distance from a bound, in q, within which a point bends away from q


@dataclass(frozen=True)
class Located:
    """The unknowns [B, U] at some points. A search's coordinates q lie between the points and the values."""

    values: Floats
    slopes: Floats  # d value / d q
    stretches: Floats  # d q / d point
    log_prior: Floats  # [B] per unit of the points, and so with the Jacobian
    prior_gradient: Floats  # by the points


class SampledSpace:
    """A point is q itself away from any bounds, so that a straight valley of the search stays straight.

    Near the bounds a and b it bends: q = point + softplus(a - point) - softplus(point - b), in units of the `bend`.
    """

    def __init__(self, unknowns: Sequence[Unknown]) -> None:
        self.all = list(unknowns)
        low = np.array([one.low for one in unknowns], dtype=float)
        high = np.array([one.high for one in unknowns], dtype=float)
        unit = np.array([one.unit for one in unknowns], dtype=float)
        self._space = Space(unit, low, high, np.array([one.signed for one in unknowns], dtype=bool), unit)
        least, most = self._space.bounds
        self._bounded = np.flatnonzero((least > -FARTHEST) | (most < FARTHEST))
        self._bend = np.array([one.bend for one in unknowns])[self._bounded]
        self._least = least[self._bounded] / self._bend
        self._most = most[self._bounded] / self._bend
        priors = [one.prior for one in unknowns if one.prior]
        self._with_priors = np.flatnonzero([one.prior is not None for one in unknowns])
        self._laws = laws_struct([prior.law for prior in priors])
        self._constant = np.log(-np.expm1(self._least - self._most)).sum() - sum(prior.log_mass for prior in priors)

    def __len__(self) -> int:
        return len(self.all)

    def _q(self, points: Floats) -> Floats:
        if not len(self._bounded):
            return points
        own = points[:, self._bounded] / self._bend
        q = points.copy()
        q[:, self._bounded] += self._bend * (log_expit(self._most - own) - log_expit(own - self._least))
        return q

    def values(self, points: Floats) -> Floats:
        return self._space.values(self._q(points))

    def points(self, values: Floats) -> Floats:
        """Return the points [B, U] of these values, which are first moved off any bound."""
        points = self._space.coordinates(values)
        gap = INSIDE * np.minimum(self._most - self._least, 1)
        q = (points[:, self._bounded] / self._bend).clip(self._least + gap, self._most - gap)
        points[:, self._bounded] = self._bend * (q + np.log(np.expm1(self._least - q) / np.expm1(q - self._most)))
        return points

    def located(self, points: Floats) -> Located:
        """Return the unknowns at some points [B, U], with the log-prior there and its gradient."""
        q = self._q(points)
        values = self._space.values(q)
        slopes = self._space.slope(values)
        log_density, by_values = log_densities(self._laws, values[:, self._with_priors])
        log_prior = log_density.sum(axis=1) + np.log(slopes).sum(axis=1) + self._constant
        gradient = values / slopes  # of the logarithm of the slope, for exp and for sinh alike
        gradient[:, self._with_priors] += by_values * slopes[:, self._with_priors]
        stretches = np.ones(points.shape)
        if len(self._bounded):
            own = points[:, self._bounded] / self._bend
            above = own - self._least
            below = self._most - own
            log_stretches = log_expit(above) + log_expit(below)
            log_prior += log_stretches.sum(axis=1)
            stretches[:, self._bounded] = -np.expm1(self._least - self._most) * np.exp(log_stretches)
            gradient *= stretches
            gradient[:, self._bounded] += (expit(-above) - expit(-below)) / self._bend
        log_prior[~(np.abs(q).max(axis=1) < FARTHEST)] = -np.inf
        return Located(values, slopes, stretches, log_prior, gradient)
