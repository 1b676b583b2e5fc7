"""The laws of noise: their variances, and drawing from them. Their likelihoods are in `kernels/families.py`.

`mean` is the model's value and `scale` that of the noise, each after any logarithm.
"""

from dataclasses import dataclass

import numpy as np

from pinnbio.problem.kernels.families import BINOMIAL, LAPLACE, LEAST_MEAN, NEGATIVE_BINOMIAL, NORMAL, POISSON
from pinnbio.shapes import Floats


@dataclass(frozen=True)
class Family:
    """One law of noise."""

    code: int  # by which the kernels know it

    def variance(self, mean: Floats, scale: Floats) -> Floats:
        if self.code == NORMAL:
            return scale**2
        if self.code == LAPLACE:
            return 2 * scale**2
        if self.code == BINOMIAL:
            return scale**2 * np.maximum(np.abs(mean * (1 - mean)), LEAST_MEAN)
        poisson = np.maximum(np.abs(mean), LEAST_MEAN)
        return poisson if self.code == POISSON else poisson + (scale * mean) ** 2

    def information(self, mean: Floats, scale: Floats) -> Floats:
        """Return Fisher's information about the mean."""
        return (2 if self.code == LAPLACE else 1) / self.variance(mean, scale)

    def draw(self, random: np.random.Generator, mean: Floats, scale: Floats) -> Floats:
        if self.code == NORMAL:
            return mean + scale * random.normal(size=mean.shape)
        if self.code == LAPLACE:
            return mean + scale * random.laplace(size=mean.shape)
        if self.code == BINOMIAL:
            trials = np.round(scale**-2.0)
            return np.asarray(random.binomial(trials.astype(np.int64), mean.clip(0, 1)) / trials)
        rate = np.maximum(mean, 0)
        if self.code == NEGATIVE_BINOMIAL:
            rate = rate * random.gamma(scale**-2.0, scale**2, mean.shape)
        return random.poisson(rate).astype(float)


FAMILIES = {
    "normal": Family(NORMAL),
    "lognormal": Family(NORMAL),
    "laplace": Family(LAPLACE),
    "loglaplace": Family(LAPLACE),
    "poisson": Family(POISSON),
    "negative_binomial": Family(NEGATIVE_BINOMIAL),
    "binomial": Family(BINOMIAL),
}
