"""The linear mixed model that stands in for a population, once each subject's likelihood is taken as quadratic.

As in expectation propagation, such an approximation of one subject's likelihood is called its site.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinnbio.shapes import Floats, Rows

# Of a precision's diagonal. Exact data can make that so large that rounding would leave it without a Cholesky factor.
RIDGE = 1e-13


@dataclass(frozen=True)
class Sites(Rows):
    """Each subject's negative log-likelihood, as a quadratic around some entries."""

    entries: Floats  # [N, Q]
    gradient: Floats  # [N, Q]
    curvature: Floats  # [N, Q, Q]


class Conditional:
    """The normal law of each subject's standardised effects [N, D], given its site.

    For a batch of populations, the `centres` are [B, N, Q] and the `loadings` are [B, 1, Q, D].
    """

    def __init__(self, sites: Sites, centres: Floats, loadings: Floats) -> None:
        self.sites = sites
        self.loadings = loadings
        self.gradient_at_centres = sites.gradient + np.matvec(sites.curvature, centres - sites.entries)
        self.loaded = sites.curvature @ loadings  # [N, Q, D]
        identity = np.eye(loadings.shape[-1])
        precision = (loadings.mT @ self.loaded) * (1 + RIDGE * identity) + identity
        self.precision_factor = np.linalg.cholesky(precision)
        self.covariance_factor = np.linalg.inv(self.precision_factor).mT  # an upper triangle
        whitened = np.vecmat(np.vecmat(self.gradient_at_centres, loadings), self.covariance_factor)
        self.mean = -np.matvec(self.covariance_factor, whitened)

    @cached_property
    def covariance(self) -> Floats:
        return np.asarray(self.covariance_factor @ self.covariance_factor.mT)

    @property
    def half_log_determinant(self) -> Floats:
        """Half the logarithm [N] of the precision's determinant."""
        return np.asarray(np.log(self.precision_factor.diagonal(axis1=-2, axis2=-1)).sum(axis=-1))

    @cached_property
    def information(self) -> Floats:
        """What each subject tells of its centres [N, Q, Q], once its effects are integrated out."""
        return np.asarray(self.sites.curvature - self.loaded @ self.covariance @ self.loaded.mT)

    @property
    def score(self) -> Floats:
        """The gradient [N, Q] by the centres of each subject's negative log-likelihood, with those integrated out."""
        return np.asarray(self.gradient_at_centres + np.matvec(self.loaded, self.mean))

    def backwards(self, by_mean: Floats, by_factor: Floats) -> tuple[Floats, Floats]:
        """Return the gradients by the centres [N, Q] and by the loadings [Q, D] of a function of this law.

        The function is `half_log_determinant` plus terms whose gradients are `by_mean` [N, D] and `by_factor`
        [N, D, D], by the `covariance_factor`. The step back through Cholesky's factor is that of Murray (2016).
        """
        factor = self.covariance_factor
        identity = np.eye(factor.shape[-1])
        adjoint = np.matvec(factor, np.vecmat(by_mean, factor))
        lower_half = np.tril(by_factor.mT @ factor) * (1 - identity / 2)
        by_precision = factor @ (identity / 2 - lower_half) @ factor.mT
        by_precision -= adjoint[..., :, None] * self.mean[..., None, :]
        by_loadings = (self.loaded @ (by_precision + by_precision.mT)).sum(axis=-3)
        return -np.matvec(self.loaded, adjoint), by_loadings - self.gradient_at_centres.mT @ adjoint
