"""Each subject's conditional modes: the random effects that its measurements make most likely."""

import math

import numpy as np

from pinnbio.optimize.descent import Precision
from pinnbio.population.cohort import EXACT_MODE, ROUGH_MODE, SubjectPoints
from pinnbio.population.marginal import EffectPosteriors, MixedModel
from pinnbio.shapes import Floats, Ints

FARTHEST_GUESS = 6.0  # SDs. Where the linear model puts a mode beyond this, it is not to be believed.
DRAWS = 32  # from the population, among which a subject that cannot be solved looks for effects at which it can
DRAW_WIDTH = 2.0  # SDs
OUTSKIRTS = 2.5  # SDs along each effect, from where other modes are sought. Few subjects lie beyond.
MOST_OUTSKIRTS = 16  # starts for one subject
WORST = 0.05  # the share of the subjects that also start from the draws
BETTER = 0.01  # in log-likelihood, by which another mode must win


def descend(
    mixed: MixedModel, theta: Floats, subjects: Ints, starts: Floats, precision: Precision = EXACT_MODE
) -> SubjectPoints:
    centres = mixed.centres(theta)[subjects]
    return mixed.cohort.modes(mixed.unknowns.links, subjects, centres, mixed.loadings(theta), starts, precision)


def _draws(dimensions: int) -> Floats:
    return DRAW_WIDTH * np.random.default_rng(0).normal(size=(DRAWS, dimensions))


def _best_draws(mixed: MixedModel, theta: Floats, subjects: Ints) -> Floats:
    """Return for each of these subjects the most likely of some effects [D] from a wide population."""
    loadings = mixed.loadings(theta)
    draws = _draws(loadings.shape[1])
    entries = (mixed.centres(theta)[subjects, None] + draws @ loadings.T).reshape(-1, len(loadings))
    values = mixed.cohort.at(mixed.unknowns.links, subjects.repeat(DRAWS), entries, ROUGH_MODE.rtol).value
    return np.asarray(draws[(values.reshape(-1, DRAWS) + 0.5 * np.square(draws).sum(axis=1)).argmin(axis=1)])


def nearest_modes(mixed: MixedModel, theta: Floats, near: EffectPosteriors | None = None) -> SubjectPoints:
    """Return each subject's mode, searching from where it was `near` this point, or else from no effects."""
    starts = np.zeros((len(mixed.cohort), len(mixed.cohort.entries.effect)))
    if near is not None:
        guess = mixed.conditional(theta, near.sites).mean
        is_believable = np.abs(guess).max(axis=1) < np.maximum(FARTHEST_GUESS, 2 * np.abs(near.mean).max(axis=1))
        starts = np.where(is_believable[:, None], guess, near.mean)
    modes = descend(mixed, theta, mixed.everyone, starts)
    failed = np.flatnonzero(np.isinf(modes.value))
    if len(failed):
        modes[failed] = descend(mixed, theta, failed, _best_draws(mixed, theta, failed))
    return modes


def _other_starts(mixed: MixedModel, modes: SubjectPoints) -> tuple[Ints, Floats]:
    """Return subjects, each with a start: on the outskirts along every axis, and at random for those that fit worst."""
    cohort = mixed.cohort
    count, dimensions = modes.effects.shape
    axes = OUTSKIRTS * np.eye(dimensions)[: MOST_OUTSKIRTS // 2]
    measurements = np.diff(cohort.first_measurement)[cohort.members]
    misfit = modes.with_prior - measurements * np.median(modes.with_prior / measurements)
    worst = np.argsort(-misfit, kind="stable")[: math.ceil(WORST * count)]
    subjects = np.append(mixed.everyone.repeat(2 * len(axes)), worst.repeat(DRAWS))
    return subjects, np.vstack([np.tile([*axes, *-axes], (count, 1)), np.tile(_draws(dimensions), (len(worst), 1))])


def better_modes(mixed: MixedModel, theta: Floats, near: EffectPosteriors) -> SubjectPoints | None:
    """Return each subject's best mode, if that of some subject is not the one `near` this point."""
    modes = descend(mixed, theta, mixed.everyone, near.mean)
    subjects, starts = _other_starts(mixed, modes)
    ends = descend(mixed, theta, subjects, starts, ROUGH_MODE)
    order = np.lexsort([ends.with_prior, subjects])
    best = order[subjects[order].searchsorted(mixed.everyone)]
    hopeful = np.flatnonzero(ends.with_prior[best] < modes.with_prior - BETTER)
    rivals = descend(mixed, theta, hopeful, ends.effects[best[hopeful]])
    is_better = rivals.with_prior < modes.with_prior[hopeful] - BETTER
    modes[hopeful[is_better]] = rivals[is_better]
    return modes if is_better.any() else None
