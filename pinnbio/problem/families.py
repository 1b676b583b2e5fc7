"""The laws of noise. `y` is a measurement, `m` the model's value and `s` a scale, each after any logarithm."""

from abc import ABC, abstractmethod

import numpy as np
from scipy import special

from pinnbio.shapes import Floats

LEAST_MEAN = 1e-12  # of a count, so that the solver's error around 0 leaves the likelihood finite


class Family(ABC):
    scale_information = 2.0  # about log s, from one measurement

    @abstractmethod
    def nll(self, y: Floats, m: Floats, s: Floats) -> Floats: ...

    @abstractmethod
    def slope(self, y: Floats, m: Floats, s: Floats) -> Floats:
        """d nll / d m."""

    @abstractmethod
    def variance(self, m: Floats, s: Floats) -> Floats: ...

    @abstractmethod
    def log_tail(self, y: Floats, m: Floats, s: Floats, side: Floats) -> Floats:
        """The log-probability of a value below `y` where `side` is -1, and above it where `side` is 1."""

    @abstractmethod
    def draw(self, random: np.random.Generator, m: Floats, s: Floats) -> Floats: ...

    def information(self, m: Floats, s: Floats) -> Floats:
        """Fisher's, about m."""
        return 1 / self.variance(m, s)

    def curvature(self, y: Floats, m: Floats, s: Floats) -> Floats:
        """The stand-in for d² nll / d m² that steers a search."""
        return self.information(m, s)

    def scale_slope(self, y: Floats, m: Floats, s: Floats) -> Floats:
        """d nll / d log s, for a law that only shifts and scales."""
        return 1 - (m - y) * self.slope(y, m, s)

    def best_scale(self, residuals: Floats) -> float | None:
        """The most likely s, if it has a closed form."""
        return None


class Normal(Family):
    def nll(self, y: Floats, m: Floats, s: Floats) -> Floats:
        return 0.5 * ((m - y) / s) ** 2 + np.log(s * (2 * np.pi) ** 0.5)

    def slope(self, y: Floats, m: Floats, s: Floats) -> Floats:
        return (m - y) / s**2

    def variance(self, m: Floats, s: Floats) -> Floats:
        return s**2

    def log_tail(self, y: Floats, m: Floats, s: Floats, side: Floats) -> Floats:
        return np.asarray(special.log_ndtr(side * (m - y) / s))

    def draw(self, random: np.random.Generator, m: Floats, s: Floats) -> Floats:
        return m + s * random.normal(size=m.shape)

    def best_scale(self, residuals: Floats) -> float:
        return float(residuals @ residuals / len(residuals)) ** 0.5


class Laplace(Family):
    scale_information = 1.0
    _CORNER = 1e-5  # within this many scales of 0, the slope turns smoothly

    def nll(self, y: Floats, m: Floats, s: Floats) -> Floats:
        return np.abs(m - y) / s + np.log(2 * s)

    def slope(self, y: Floats, m: Floats, s: Floats) -> Floats:
        return (m - y) * self.curvature(y, m, s)

    def curvature(self, y: Floats, m: Floats, s: Floats) -> Floats:
        return 1 / (s * np.maximum(np.abs(m - y), self._CORNER * s))

    def variance(self, m: Floats, s: Floats) -> Floats:
        return 2 * s**2

    def information(self, m: Floats, s: Floats) -> Floats:
        return s**-2.0

    def log_tail(self, y: Floats, m: Floats, s: Floats, side: Floats) -> Floats:
        z = side * (m - y) / s
        return np.where(z < 0, z - np.log(2), np.log1p(-0.5 * np.exp(-np.abs(z))))

    def draw(self, random: np.random.Generator, m: Floats, s: Floats) -> Floats:
        return m + s * random.laplace(size=m.shape)

    def best_scale(self, residuals: Floats) -> float:
        return float(np.abs(residuals).mean())


class Poisson(Family):
    def nll(self, y: Floats, m: Floats, s: Floats) -> Floats:
        return np.asarray(np.abs(m) - y * np.log(np.maximum(m, LEAST_MEAN)) + special.gammaln(y + 1))

    def slope(self, y: Floats, m: Floats, s: Floats) -> Floats:
        return np.where(m > LEAST_MEAN, (m - y) / self.variance(m, s), -1.0 * (m < 0))

    def variance(self, m: Floats, s: Floats) -> Floats:
        return np.maximum(np.abs(m), LEAST_MEAN)

    def _at_most(self, count: Floats, m: Floats, s: Floats) -> tuple[Floats, Floats]:
        """P(Y <= count), and 1 less that."""
        return special.gammaincc(count + 1, m), special.gammainc(count + 1, m)

    def log_tail(self, y: Floats, m: Floats, s: Floats, side: Floats) -> Floats:
        count, m = np.where(side < 0, np.ceil(y) - 1, np.floor(y)), np.maximum(m, LEAST_MEAN)
        share = np.where(side < 0, *self._at_most(count, m, s))
        # Where a tail is too small for a float, its first term is nearly all of it.
        return np.where(share > 1e-290, np.log(share), -self.nll(count + (side > 0), m, s))

    def draw(self, random: np.random.Generator, m: Floats, s: Floats) -> Floats:
        return random.poisson(np.maximum(m, 0)).astype(float)


class NegativeBinomial(Poisson):
    """The variance is m + (s m)²."""

    def nll(self, y: Floats, m: Floats, s: Floats) -> Floats:
        size, mean = s**-2.0, np.maximum(m, LEAST_MEAN)
        ways = -np.log(size + y) - special.betaln(size, y + 1)
        return np.asarray((size + y) * np.log1p(mean / size) - y * np.log(mean / size) - ways - np.minimum(m, 0))

    def variance(self, m: Floats, s: Floats) -> Floats:
        return super().variance(m, s) + (s * m) ** 2

    def _at_most(self, count: Floats, m: Floats, s: Floats) -> tuple[Floats, Floats]:
        arguments = (count + 1, s**-2.0, m / (m + s**-2.0))
        return special.betaincc(*arguments), special.betainc(*arguments)

    def draw(self, random: np.random.Generator, m: Floats, s: Floats) -> Floats:
        return super().draw(random, np.maximum(m, 0) * random.gamma(s**-2.0, s**2, m.shape), s)


FAMILIES: dict[str, Family] = {
    "normal": (_normal := Normal()),
    "lognormal": _normal,
    "laplace": (_laplace := Laplace()),
    "loglaplace": _laplace,
    "poisson": Poisson(),
    "negative_binomial": NegativeBinomial(),
}
