"""From a population's best fit to its posterior, which covers the typical values, the spreads and the subjects."""

import math
from dataclasses import dataclass

import numpy as np

from pinnbio.optimize.member import Run
from pinnbio.population.cohort import TOLERANCE
from pinnbio.population.fitted import Fitted
from pinnbio.population.predictions import predictions_at
from pinnbio.shapes import Floats
from pinnbio.uncertainty.population.estimands import estimands_of
from pinnbio.uncertainty.population.typical import typical_quantities
from pinnbio.uncertainty.posterior.chains import Chains, Convergence
from pinnbio.uncertainty.posterior.density import Ellipsoid, Mode
from pinnbio.uncertainty.posterior.draws import Draws, predictive_limits
from pinnbio.uncertainty.posterior.parameters import FitUnknowns
from pinnbio.uncertainty.posterior.population_density import PopulationDensity
from pinnbio.uncertainty.posterior.posterior import Posterior, checked_points, drawn, modes_above, reported_draws
from pinnbio.uncertainty.posterior.spreads import Spreads

SUBJECTS_PER_EVALUATION = 10  # that count as one towards `posterior.effort`, and cost about as much as a single fit's
PLACED_AT_ONCE = 20_000  # draws times subjects, each of which takes a few small matrices


@dataclass(frozen=True)
class PopulationPosterior:
    """The posterior of all that parameters.csv lists, and the draws [S] behind individuals.csv."""

    posterior: Posterior
    theta: Floats  # [S, U]
    etas: Floats  # [S, N, D] in coordinates
    of_subjects: Convergence  # of each of their effects [N * D]


def density_of(fitted: Fitted) -> tuple[PopulationDensity, Floats]:
    """Return a population's density, and the point of its best fit, which has no deviates."""
    unknowns = fitted.mixed.unknowns
    spreads = Spreads(unknowns, fitted.theta)
    layout = FitUnknowns(fitted.mixed.cohort.problem, fitted.parameters, spreads.unknowns)
    start = layout.point(fitted.parameters, np.append(unknowns.scales(fitted.theta), spreads.start))
    return PopulationDensity(fitted, layout, spreads, TOLERANCE), start


def _with_subjects(mode: Mode, count: int) -> Mode:
    """Return a mode of the population's values, with so many standard normal deviates."""
    centre = np.append(mode.ellipsoid.centre, np.zeros(count))
    return Mode(Ellipsoid(centre, mode.ellipsoid.factor, np.ones(count)), mode.log_density)


def _subjects(density: PopulationDensity, points: Floats) -> tuple[Floats, Floats]:
    """Return `theta` [S, U] at some points, and the subjects' standardised effects [S, N, D]."""
    unknowns = density.layout.unknowns
    theta, _ = density.theta(unknowns.values(points[:, : len(unknowns)]))
    size = max(PLACED_AT_ONCE // len(density.mixed.cohort), 1)
    blocks = [slice(first, first + size) for first in range(0, len(points), size)]
    return theta, np.concatenate([density.subjects_at(theta[own], points[own]).effects for own in blocks])


def _predictive(density: PopulationDensity, chains: Chains) -> Floats:
    """Return the limits of repeats of each measurement, in the same subject."""
    mixed = density.mixed
    problem = mixed.cohort.problem
    theta, effects = _subjects(density, checked_points(chains, problem))
    entries = theta[:, mixed.typical] + effects @ mixed.loadings(theta).mT
    predictions = predictions_at(mixed, entries, rtol=density.rtol)
    return predictive_limits(problem, predictions.values, predictions.scales)


def population_posterior(fitted: Fitted, run: Run) -> PopulationPosterior:
    """Sample around a population's best fit. May raise `LeftOpen` or `NoMode`."""
    mixed = fitted.mixed
    problem = mixed.cohort.problem
    density, start = density_of(fitted)
    layout = density.layout
    count = len(layout.unknowns)
    modes = [_with_subjects(mode, math.prod(density.deviates_shape)) for mode in modes_above(density, start[None])]
    cost = max(len(mixed.cohort) / SUBJECTS_PER_EVALUATION, 1)
    density, chains, evaluations = drawn(density, layout.unknowns, modes, run, cost)

    theta, effects = _subjects(density, chains.flat)
    reported = typical_quantities(problem)
    columns = reported_draws(layout, reported, fitted.parameters, chains.flat[:, :count])
    columns |= density.spreads.reported(theta)
    best_fit = {one.name: one.at(fitted.theta) for one in estimands_of(mixed.unknowns, fitted.theta)}
    posterior = Posterior(
        draws=Draws(problem, {name: columns[name] for name in best_fit}),
        priors={**layout.priors, **density.spreads.priors},
        quantities=reported,
        best_fit=best_fit,
        predictive=_predictive(density, chains),
        sampler=chains.sampler,
        divergences=chains.divergences,
        evaluations=evaluations,
        mode=np.zeros(len(theta), dtype=np.intp),
    )
    whole = chains.convergence
    of_subjects = Convergence(whole.rhat[count:], whole.ess[count:], whole.ess_tail[count:])
    return PopulationPosterior(posterior, theta, effects @ mixed.own_factor(theta).mT, of_subjects)
