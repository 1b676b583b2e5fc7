"""A population's bands from its draws: of the typical curve, of a new subject's, and of a measurement of that."""

import math
from itertools import cycle

import numpy as np

from pinnbio.population.draws import even_normals
from pinnbio.population.individual import Individual
from pinnbio.population.stated import theta_of
from pinnbio.population.unknowns import Unknowns
from pinnbio.population.variables import Variables, observable_scales
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats
from pinnbio.uncertainty.curves import LOOSEST_TOLERANCE
from pinnbio.uncertainty.population.bands import ranges
from pinnbio.uncertainty.posterior.draws import MOST_UNSOLVED, NUMBERS_AT_ONCE, Draws, median_and_limits

NEW_SUBJECTS = 1024  # each from a draw of its own, which puts the ends of their range within a tenth of an SD
POPULATIONS = 64  # draws under each of which one subject is fitted anew. Its own data mostly matter far more.
OWN_DRAWS = 512  # of the subject under each, among which its share is chosen
LEAST_DRAWS = 1000  # of the typical curve, where all of them would not fit in memory


def typical_curves(draws: Draws, variables: Variables, best: Floats) -> Floats:
    """Return the median and the limits [3, R, V] of the typical subject's curves, or the `best` fit's without any."""
    step = math.ceil(len(draws.parameters) / max(NUMBERS_AT_ONCE // best.size, LEAST_DRAWS))
    curves = variables.at(draws.parameters[::step, None], LOOSEST_TOLERANCE)[..., : variables.count]
    is_solved = ~np.asarray(np.isnan(curves).all(axis=2)).any(axis=1)
    if is_solved.mean() >= 1 - MOST_UNSOLVED:
        curves = curves[is_solved]
    found = median_and_limits(curves.transpose(1, 2, 0))
    found[0] = np.where(np.isnan(found[0]), best, found[0])
    return found


def _spaced_thetas(draws: Draws, unknowns: Unknowns, count: int) -> dict[int, Floats]:
    """Return `theta` at up to so many evenly spaced draws, by their places."""
    places = np.linspace(0, len(draws.parameters) - 1, count).astype(int).tolist()
    return {place: theta_of(unknowns, {name: own[place] for name, own in draws.columns.items()}) for place in places}


def subject_draws(
    draws: Draws, unknowns: Unknowns, subject: Problem, conditions: Floats, count: int
) -> tuple[Floats, Floats]:
    """Return about so many draws [B, S, P] of one subject's parameters, and the scales [B, O] of the noise.

    Each is of the subject's effects given its own measurements, in a population that is itself a draw.
    """
    random = np.random.default_rng(0)
    share = 2 * math.ceil(count / POPULATIONS / 2)  # which is even, since the noise is drawn in pairs
    parameters = []
    scales = []
    for theta in _spaced_thetas(draws, unknowns, POPULATIONS).values():
        individual = Individual(subject, unknowns, theta)
        if individual.is_solved:
            parameters.append(random.choice(individual.drawn(conditions, OWN_DRAWS), share, replace=False))
            scales.append(np.tile(observable_scales(unknowns, theta), (share, 1)))
    return np.concatenate(parameters), np.concatenate(scales)


def new_subjects(draws: Draws, unknowns: Unknowns, variables: Variables) -> tuple[Floats, Floats]:
    """Return the limits [2, R, V] of a new subject's curves, and then those of its measurements."""
    thetas = _spaced_thetas(draws, unknowns, NEW_SUBJECTS)
    noise, *effects = even_normals(NEW_SUBJECTS, 1 + len(unknowns.effects)).T
    parameters = []
    scales = []
    for own, (draw, theta) in zip(np.transpose(effects), cycle(thetas.items())):
        subject = draws.parameters[draw].copy()
        searched = unknowns.problem.model.searched
        subject[searched] = unknowns.individuals(theta, unknowns.factor(theta) @ own)[searched]
        parameters.append(subject)
        scales.append(observable_scales(unknowns, theta))
    return ranges(variables, np.array(parameters)[:, None], np.array(scales), noise)
