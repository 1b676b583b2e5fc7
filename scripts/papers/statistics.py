"""The papers' statistics, from SciPy and statsmodels."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import stats
from statsmodels.sandbox.stats.runs import runstest_1samp
from statsmodels.stats.diagnostic import het_breuschpagan
from statsmodels.stats.stattools import durbin_watson

from pinnbio.shapes import Floats

RESAMPLES = 10_000


def residual_tests(residuals: Floats, fitted: Floats) -> dict[str, tuple[float, ...]]:
    """Each test's statistic, and its p-value if it has one."""
    with warnings.catch_warnings(action="ignore"):  # of so few points, which the claims say
        return {
            "Shapiro-Wilk": tuple(stats.shapiro(residuals)),
            "Jarque-Bera": tuple(stats.jarque_bera(residuals)),
            "Durbin-Watson": (durbin_watson(residuals),),
            "runs": runstest_1samp(residuals, cutoff=0, correction=False)
            if np.ptp(np.sign(residuals))
            else (np.nan,) * 2,
            "Breusch-Pagan": het_breuschpagan(residuals, np.c_[np.ones_like(fitted), fitted])[:2],
        }


def residual_moments(residuals: Floats) -> dict[str, tuple[float, ...]]:
    """By the population formulas, as in the renin paper's Table 9."""
    return {
        "mean and SD": (residuals.mean(), residuals.std()),
        "least and most": (residuals.min(), residuals.max()),
        "quartiles": tuple(np.percentile(residuals, [25, 50, 75])),
        "skewness and excess kurtosis": (stats.skew(residuals), stats.kurtosis(residuals)),
    }


@dataclass(frozen=True)
class Comparison:
    u: float = np.nan
    p: float = np.nan
    cohen_d: float = np.nan
    difference: float = np.nan
    low: float = np.nan
    high: float = np.nan


def compare(a: Floats, b: Floats) -> Comparison:
    """A two-sided Mann-Whitney test, with a bootstrap interval for the difference of the means."""
    if min(len(a), len(b)) < 2:
        return Comparison()

    def difference(x: Floats, y: Floats, axis: int = 0) -> Floats:
        return x.mean(axis) - y.mean(axis)

    pooled = np.sqrt((len(a) * a.var() + len(b) * b.var()) / (len(a) + len(b) - 2))
    low, high = stats.bootstrap(
        (a, b), difference, n_resamples=RESAMPLES, method="percentile", rng=0
    ).confidence_interval
    test, gap = stats.mannwhitneyu(a, b), float(difference(a, b))
    return Comparison(test.statistic, test.pvalue, gap / pooled, gap, low, high)
