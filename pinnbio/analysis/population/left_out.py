"""How likely the subjects that cross-validation left out are, by the population of the others."""

from collections.abc import Mapping

import numpy as np

from pinnbio.analysis.lodo import Folds
from pinnbio.population.cohort import Cohort
from pinnbio.population.fitting import PopulationFit
from pinnbio.population.marginal import MixedModel
from pinnbio.population.polishing import evaluated


def left_out_nll(cohort: Cohort, folds: Folds, outcomes: Mapping[str, PopulationFit]) -> float:
    """Return the left-out subjects' marginal negative log-likelihood, or NaN unless each fold leaves out whole ones.

    Unlike the error of the typical curve, it also judges how much the model lets subjects differ.
    """
    subject = folds.problem.data.subject
    total = 0.0 if outcomes else np.nan
    for fold, outcome in outcomes.items():
        fitted = outcome.fitted
        codes = np.unique(subject[folds.held[fold]])
        has_same_noise = len(fitted.mixed.cohort.problem.noise.pools) == len(cohort.problem.noise.pools)
        if np.isin(subject[~folds.held[fold]], codes).any() or np.isinf(fitted.point.value) or not has_same_noise:
            return np.nan
        mixed = MixedModel(cohort.only(cohort.codes.searchsorted(codes)), fitted.mixed.unknowns)
        total += evaluated(mixed, fitted.theta, is_exact=fitted.rung is not None).point.nll
    return total
