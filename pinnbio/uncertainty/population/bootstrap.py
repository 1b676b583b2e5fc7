"""The bootstrap of a population: refits of subjects that are drawn from the study's own, with replacement."""

from collections.abc import Callable

import numpy as np

from pinnbio.population.newton import Minimiser
from pinnbio.shapes import Floats, distinct_rows, rows_of
from pinnbio.uncertainty.population.wald import PopulationWald

GAIN = 0.01  # in log-likelihood, which is a seventh of a standard error
EVALUATIONS = 30  # for one refit, which starts about a standard error from its optimum


def refits(wald: PopulationWald, count: int, seed: int, advance: Callable[[float], None]) -> Floats:
    """Return `theta` [count, U] for so many resampled studies. Each keeps its number of subjects at each level."""
    fitted = wald.fitted
    _, stratum = distinct_rows(fitted.mixed.typical.astype(float))
    strata = rows_of(stratum)
    random = np.random.default_rng(seed)
    found = np.empty((count, len(fitted.theta)))
    for draw in range(count):
        members = np.sort(np.concatenate([random.choice(own, len(own)) for own in strata]))
        likelihood = fitted.quick_likelihood(members)
        point = likelihood.at(fitted.theta, fitted.point.posteriors[members])
        point = Minimiser().descend(likelihood, point, GAIN, EVALUATIONS, wald.levelled)
        found[draw] = point.theta
        advance(1 / count)
    return found
