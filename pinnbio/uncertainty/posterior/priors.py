"""Each unknown's prior: the model file's, or else a weak one."""

import math
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import cached_property
from typing import Any

import numpy as np

from pinnbio.model.distributions import Beta, Cauchy, Distribution, Gamma, Prior, Range
from pinnbio.shapes import Floats

WEAK_LOG_SD = 9.2  # a factor of 10,000, so that a start in the wrong units costs next to nothing
WEAK_SD = 1000.0  # times the size of a parameter that may be negative
CENTRAL_SHARES = np.array([0.16, 0.84])  # between which a normal distribution spans two SDs


class Source(StrEnum):
    """Where a prior comes from."""

    MODEL = auto()  # the model file
    BOUNDS = auto()  # it is even between two bounds
    WEAK = auto()  # it is meant to decide nothing
    DEFAULT = auto()  # it keeps a spread plausible where the data cannot tell that from 0


def _scipy_law(law: Prior, least: float) -> Any:
    """Return the same distribution in SciPy's form. A correlation's beta law reaches down to the `least` value, -1."""
    from scipy import stats  # This is slow to import, and only a posterior needs it.

    if isinstance(law, Cauchy):
        return stats.cauchy(law.centre, law.scale)
    if isinstance(law, Gamma):
        return stats.gamma(law.shape, scale=1 / law.rate)
    if isinstance(law, Beta):
        return stats.beta(law.a, law.b, loc=min(least, 0), scale=1 - min(least, 0))
    if isinstance(law, Range):
        low, high = law.between
        return stats.uniform(low, high - low) if law.kind == "uniform" else stats.loguniform(low, high)
    if law.kind == "lognormal":
        return stats.lognorm(law.sd, scale=law.centre)
    if law.kind == "loglaplace":
        return stats.loglaplace(1 / law.sd, scale=law.centre)
    return stats.norm(law.centre, law.sd) if law.kind == "normal" else stats.laplace(law.centre, law.sd)


@dataclass(frozen=True)
class BoundedPrior:
    """A law, cut off at the bounds."""

    law: Prior
    source: Source
    low: float = -math.inf
    high: float = math.inf

    @cached_property
    def _scipy(self) -> Any:
        return _scipy_law(self.law, least=self.low)

    @cached_property
    def _is_upper_tail(self) -> bool:
        """Whether shares are counted from above, which keeps those of a far tail from rounding to 0."""
        return self.low > self.law.centre

    @cached_property
    def _shares_at_bounds(self) -> Floats:
        shares = self._scipy.sf if self._is_upper_tail else self._scipy.cdf
        with np.errstate(all="ignore"):
            return np.asarray(shares([self.low, self.high]))

    @property
    def log_mass(self) -> float:
        """The logarithm of the law's share that lies within the bounds."""
        return math.log(max(np.ptp(self._shares_at_bounds), np.finfo(float).tiny))

    def quantiles(self, shares: Floats) -> Floats:
        first, last = self._shares_at_bounds
        inverse = self._scipy.isf if self._is_upper_tail else self._scipy.ppf
        return np.asarray(inverse(first + shares * (last - first)))

    def density(self, values: Floats) -> Floats:
        is_inside = (values >= self.low) & (values <= self.high)
        return np.where(is_inside, np.exp(self._scipy.logpdf(values) - self.log_mass), 0.0)

    def share_decided(self, draws: Floats) -> float:
        """Return how much of what is known of a value was known beforehand, from 0 to 1.

        It is the prior's precision over the posterior's, which is the prior's weight where both are normal. Widths
        are those of the central 68%, on the log scale for a law of the logarithm. Under any other law, a value that
        cannot be negative is judged on the scale where the data narrowed it more, since "close to 0" is knowledge too.
        """
        limits = np.array([np.quantile(draws, CENTRAL_SHARES), self.quantiles(CENTRAL_SHARES)])
        scales = []
        with np.errstate(all="ignore"):
            if not self.law.kind.startswith("log"):
                scales.append(limits)
            if self.low >= 0 or not scales:
                scales.append(np.log(limits))
            after, before = np.ptp(scales, axis=2).T
            return float(np.minimum((after / before).min() ** 2, 1.0))


def weak_prior(centre: float, low: float, high: float, signed_size: float | None = None) -> BoundedPrior:
    """Return the prior of an unknown that the model file gives none. Only one that may be 0 or less has a size."""
    if math.isfinite(low) and math.isfinite(high):
        even = Range(kind="loguniform" if low > 0 else "uniform", between=(low, high))
        return BoundedPrior(even, Source.BOUNDS, low, high)
    if signed_size is None:
        return BoundedPrior(Distribution(kind="lognormal", centre=centre, sd=WEAK_LOG_SD), Source.WEAK, low, high)
    # Rounding up to a power of ten keeps the prior from following the last digits of an estimate.
    sd = WEAK_SD * 10.0 ** math.ceil(math.log10(signed_size))
    return BoundedPrior(Distribution(kind="normal", centre=centre, sd=sd), Source.WEAK, low, high)
