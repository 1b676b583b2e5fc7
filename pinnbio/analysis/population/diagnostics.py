"""Tests of a population's residuals: for a pattern in time, and for outliers."""

import numpy as np
from scipy.special import chdtrc, ndtri

from pinnbio.analysis.curves import axis_of
from pinnbio.analysis.rows import Part, from_records
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Flags, Floats

MOST_BINS = 8  # More would spread a smooth pattern over too many degrees of freedom.
LEAST_PER_BIN = 5  # measurements, so that one wild value does not make a pattern
PATTERN_LEVEL = 0.005  # The errors are only uncorrelated, and not independent, so the test is held to a low level.
VISIBLE = 0.15  # in SDs: a smaller pattern is found only in thousands of subjects, and shows in no figure
MOST_CENSORED = 0.03  # of a bin. With more, the values that remain are a visibly high or low selection.
OUTLIER_LEVEL = 0.01  # the chance that a right model has any outlier


def abscissae(problem: Problem) -> Floats:
    """Return each measurement's time [R], or its level of the condition that takes the place of time."""
    axis = axis_of(problem)
    return problem.data.time if axis is None else problem.data.conditions[:, problem.model.condition(axis)]


def _pattern(axis: Floats, errors: Floats) -> dict[str, float | str]:
    """Test whether the errors have the mean 0 in each bin of the axis. A censored value's error is NaN."""
    count = min(MOST_BINS, len(errors) // LEAST_PER_BIN)
    edges = np.unique(np.quantile(axis, np.arange(1, count) / count, method="lower")) if count > 1 else np.empty(0)
    _, own_bin = np.unique(edges.searchsorted(axis), return_inverse=True)
    censored = np.bincount(own_bin, np.isnan(errors)) / np.bincount(own_bin)
    is_tested = np.isfinite(errors) & (censored[own_bin] <= MOST_CENSORED)
    errors = errors[is_tested]
    _, own_bin, sizes = np.unique(own_bin[is_tested], return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return {"statistic": np.nan, "p": np.nan, "verdict": "too_few_points"}
    squares = float((np.bincount(own_bin, errors) ** 2 / sizes).sum())
    p = float(chdtrc(len(sizes), squares))
    is_flagged = p < PATTERN_LEVEL and squares > VISIBLE**2 * len(errors)
    return {"statistic": squares, "p": p, "verdict": "flagged" if is_flagged else "passed"}


def pattern_parts(problem: Problem, npde: Floats) -> list[Part]:
    """Return the rows of diagnostics.csv, one for each measured observable."""
    data = problem.data
    along = abscissae(problem)
    records = []
    for place in np.unique(data.observable):
        own = data.observable == place
        outcome = _pattern(along[own], npde[own])
        records.append({"test": "pattern", "observable": problem.model.observables[place], **outcome})
    return from_records(records)


def outliers(problem: Problem, standardised: Floats) -> Flags:
    """Tell which measurements lie too far from their subject's curve. Only normal noise has so sure a tail."""
    kinds = np.array([observable.noise for observable in problem.model.spec.observables.values()])
    is_normal = np.isin(kinds, ["normal", "lognormal"])[problem.data.observable]
    return np.asarray(is_normal & (np.abs(standardised) > -ndtri(OUTLIER_LEVEL / 2 / len(standardised))))
