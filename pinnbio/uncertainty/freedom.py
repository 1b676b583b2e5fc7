"""Degrees of freedom, and the critical values and p-values that follow from them."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from pinnbio.shapes import Floats, Rows

ALPHA = 0.05  # the chance that an interval or a band misses the truth
TAILS = (ALPHA / 2, 1 - ALPHA / 2)  # the shares of a law that lie below an interval's two limits
KNOWN = 1e9  # degrees of freedom that stand for a known SD: Student's t is then normal to nine digits


def student_quantile(degrees: Floats, alpha: Floats | float = ALPHA) -> Floats:
    """Return the value that Student's t exceeds, in size, with the chance `alpha`."""
    if np.ndim(alpha) == 0 and np.size(degrees) > 1 and degrees.min() == degrees.max():  # as along most curves
        return np.full(degrees.shape, -stdtrit(degrees.flat[0], alpha / 2))
    return np.asarray(-stdtrit(degrees, alpha / 2))


@dataclass
class Freedom(Rows):
    """How well the noise behind each of some estimates is known. Every field is an array over the estimates.

    Without subjects, the two variance ratios are the same, and so are all three degrees of freedom.
    """

    count: Floats  # of the measurements that the SD is estimated from
    residual: Floats  # degrees of freedom of that SD
    design_effect: Floats  # the variance by the scatter between subjects, over that for independent measurements
    between: Floats  # degrees of freedom of the design effect
    noise_effect: Floats  # the same ratio by the scatter within subjects, which is the least that it can truly be
    within: Floats  # degrees of freedom of the noise effect

    @property
    def variance_ratio(self) -> Floats:
        """The factor on a variance that was worked out for independent measurements."""
        return np.maximum(self.design_effect, self.noise_effect)

    def critical_value(self, alpha: Floats | float = ALPHA) -> Floats:
        """Return the half-width of a linear model's interval, in standard errors for independent measurements."""
        between = student_quantile(self.between, alpha) * np.sqrt(self.design_effect)
        if self.within is self.between and self.noise_effect is self.design_effect:
            return between
        within = student_quantile(self.within, alpha) * np.sqrt(self.noise_effect)
        return np.maximum(between, within)

    def threshold(self, alpha: Floats | float = ALPHA) -> Floats:
        """Return the most that twice the loss in log-likelihood may be, for a fit that the data accept.

        This is the F test of Bates and Watts (1988), which becomes the chi-square test where the SD is known.
        """
        return np.asarray(self.count * np.log1p(self.critical_value(alpha) ** 2 / self.residual))

    def statistic(self, rise: Floats) -> Floats:
        """Return the t statistic that stands for this `rise`, which is twice a loss in log-likelihood."""
        with np.errstate(over="ignore"):
            return np.asarray(np.sqrt(self.residual * np.expm1(np.maximum(rise, 0) / self.count)))

    def p_value(self, statistic: Floats) -> Floats:
        """Return the `alpha` at which the critical value equals this statistic."""
        with np.errstate(all="ignore"):
            between = 2 * stdtr(self.between, -statistic / np.sqrt(self.design_effect))
            within = 2 * stdtr(self.within, -statistic / np.sqrt(self.noise_effect))
        return np.asarray(np.fmax(between, within))
