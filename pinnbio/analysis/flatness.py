"""Recognising data in which nothing happens, such as an empty well's. A model then fits only their noise."""

import numpy as np
from scipy.special import fdtrc

from pinnbio.analysis.diagnostics import Diagnostics
from pinnbio.uncertainty.assessment import Assessment
from pinnbio.uncertainty.wald import Wald

POOR_R2 = 0.5  # below which a curve leaves more of the variation than it explains
# The p-value from which a change is believed. It is strict, since a plate has hundreds of wells, and since a curve
# that may bend at any time gains more from noise than the F distribution allows for.
CHANCE = 1e-4


def _gain_over_flat_line(wald: Wald, diagnostics: Diagnostics) -> float:
    """Return by how much the fit lowers the sum of squares, in SDs, below that of each observable's mean."""
    measured = wald.problem.noise.measured
    _, observable = np.unique(wald.problem.data.observable, return_inverse=True)
    weights = diagnostics.sd**-2
    means = np.bincount(observable, weights * measured) / np.bincount(observable, weights)
    return float(weights @ (measured - means[observable]) ** 2 - diagnostics.standardised @ diagnostics.standardised)


def is_flat(wald: Wald, diagnostics: Diagnostics, assessment: Assessment | None) -> bool:
    """Return whether a flat line for each observable fits as well as the model, and leaves only noise.

    This is the F test of nested models. A poor fit to data that do change is told apart by its residuals.
    """
    problem = wald.problem
    data = problem.data
    r2 = problem.noise.r_squared(wald.point.score.residuals)
    if r2 >= POOR_R2 or len(data.times) * len(data.experiments) < 2:
        return False
    added = len(problem.model.searched) - len(np.unique(data.observable))
    if added < 1:
        return False
    if added == 1 and assessment is not None and all(one.verdict == "identified" for one in assessment.intervals):
        return False  # A single rate has been measured, however near to 0 it is.
    if np.isnan(r2):  # Every value is the same.
        return True
    tests = [check for check in diagnostics.checks if check.test != "outlier"]
    if not all(check.p > CHANCE for check in tests):  # A test with too few points fails here too.
        return False
    ratio = max(_gain_over_flat_line(wald, diagnostics), 0) / added
    return bool(fdtrc(added, wald.spare.sum(), ratio) > CHANCE)
