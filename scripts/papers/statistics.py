"""The papers' statistics, from SciPy and statsmodels."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import stats
from statsmodels.sandbox.stats.runs import runstest_1samp
from statsmodels.stats.diagnostic import het_breuschpagan
from statsmodels.stats.stattools import durbin_watson

from pinnbio.shapes import Floats

SIGNIFICANCE = 0.05
RESAMPLES = 10_000  # of a bootstrap, which leaves 250 beyond either limit


def _runs_test(residuals: Floats) -> tuple[float, ...]:
    """Return z and p of the Wald-Wolfowitz test on the residuals' signs, or NaN if all have the same sign."""
    if np.ptp(np.sign(residuals)) == 0:
        return np.nan, np.nan
    return tuple(runstest_1samp(residuals, cutoff=0, correction=False))


def residual_tests(residuals: Floats, fitted: Floats) -> dict[str, tuple[float, ...]]:
    """Return each test's statistic, and its p-value if it has one."""
    line = np.column_stack([np.ones_like(fitted), fitted])
    with warnings.catch_warnings(action="ignore"):  # that there are too few points, which the claims say
        return {
            "Shapiro-Wilk": tuple(stats.shapiro(residuals)),
            "Jarque-Bera": tuple(stats.jarque_bera(residuals)),
            "Durbin-Watson": (durbin_watson(residuals),),
            "runs": _runs_test(residuals),
            "Breusch-Pagan": het_breuschpagan(residuals, line)[:2],
        }


def residual_moments(residuals: Floats) -> dict[str, tuple[float, ...]]:
    """Describe the residuals by the population formulas, as the renin paper's Table 9 does."""
    return {
        "mean and SD": (residuals.mean(), residuals.std()),
        "least and most": (residuals.min(), residuals.max()),
        "quartiles": tuple(np.percentile(residuals, [25, 50, 75])),
        "skewness and excess kurtosis": (stats.skew(residuals), stats.kurtosis(residuals)),
    }


@dataclass(frozen=True)
class Comparison:
    """How two samples differ."""

    u: float = np.nan
    p: float = np.nan
    cohen_d: float = np.nan
    difference: float = np.nan  # of the means
    low: float = np.nan  # the difference's 95% confidence interval
    high: float = np.nan


def _difference_of_means(a: Floats, b: Floats, axis: int = 0) -> Floats:
    return a.mean(axis) - b.mean(axis)


def compare(a: Floats, b: Floats) -> Comparison:
    """Compare by a two-sided Mann-Whitney test, with a percentile bootstrap for the difference of the means."""
    if min(len(a), len(b)) < 2:
        return Comparison()
    test = stats.mannwhitneyu(a, b)
    difference = float(_difference_of_means(a, b))
    pooled_sd = np.sqrt((len(a) * a.var() + len(b) * b.var()) / (len(a) + len(b) - 2))
    bootstrap = stats.bootstrap((a, b), _difference_of_means, n_resamples=RESAMPLES, method="percentile", rng=0)
    return Comparison(test.statistic, test.pvalue, difference / pooled_sd, difference, *bootstrap.confidence_interval)
