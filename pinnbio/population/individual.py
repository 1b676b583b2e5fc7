"""What one subject's own measurements say of its parameters, once the population's values are known."""

import numpy as np

from pinnbio.errors import InputError
from pinnbio.population.cohort import Cohort
from pinnbio.population.draws import even_normals
from pinnbio.population.entries import EVERY_OCCASION
from pinnbio.population.marginal import MixedModel
from pinnbio.population.polishing import evaluated
from pinnbio.population.unknowns import Unknowns
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats

PROPOSALS_PER_DRAW = 4  # so that resampling repeats few of them
CELL = 0.25  # SDs: the side of the cells by which proposals are put in order
WIDENING = 1.0  # over the root of the dimensions, by which the proposals are wider than the subject's own law


def _in_population(problem: Problem, unknowns: Unknowns) -> MixedModel:
    """Return a subject as a cohort of one. It may lack some of the observables whose noise the population estimates."""
    cohort = Cohort(problem)
    fitted = unknowns.problem
    place_of: dict[int, int] = {}
    for place, pool in enumerate(fitted.noise.pools, unknowns.searched.stop):
        place_of |= dict.fromkeys(np.unique(fitted.data.observable[pool.rows]).tolist(), place)
    pools = cohort.problem.noise.pools
    for entry, pool in enumerate(pools, cohort.entries.count - len(pools)):
        observable = cohort.problem.data.observable[pool.rows[0]]
        if observable not in place_of:
            name = problem.model.observables[observable]
            raise InputError(f"The fit had no measurement of {name}, so its noise is unknown. Leave it out.")
        cohort.entries.typical[:, entry] = place_of[observable]
    return MixedModel(cohort, unknowns)


class Individual:
    """The one subject whose measurements `problem` has, in a population that has these `unknowns` and `theta`."""

    def __init__(self, problem: Problem, unknowns: Unknowns, theta: Floats) -> None:
        self._theta = theta
        self._mixed = _in_population(problem, unknowns)
        self._fitted = evaluated(self._mixed, theta, is_exact=True)

    @property
    def is_solved(self) -> bool:
        return bool(np.isfinite(self._fitted.point.nll))

    def _effects(self, count: int) -> Floats:
        """Return draws [count, D] of the standardised effects given the measurements, by importance resampling."""
        mixed = self._mixed
        posteriors = self._fitted.point.posteriors
        dimensions = posteriors.mean.shape[1]
        normals = even_normals(PROPOSALS_PER_DRAW * count, dimensions)
        normals = normals[np.lexsort((normals // CELL).T)]  # With neighbours together, resampling adds little scatter.
        variances, axes = np.linalg.eigh(posteriors.covariance[0])
        spread = (1 + WIDENING / np.sqrt(dimensions)) * axes * np.sqrt(variances.clip(0))
        proposals = posteriors.mean + normals @ spread.T
        entries = mixed.centres(self._theta) + proposals @ mixed.loadings(self._theta).T
        nll = mixed.cohort.at(mixed.unknowns.links, np.zeros(len(entries), dtype=np.intp), entries).value
        log_weights = 0.5 * (np.square(normals) - np.square(proposals)).sum(axis=1) - nll
        cumulative = np.exp(log_weights - log_weights.max()).cumsum()
        return np.asarray(proposals[cumulative.searchsorted((np.arange(count) + 0.5) / count * cumulative[-1])])

    def _parameters(self, effects: Floats, unseen: Floats, conditions: Floats) -> Floats:
        """Return the parameters [B, S, P] in these experiments [S, C]. A new occasion has the effects `unseen`."""
        cohort = self._mixed.cohort
        entries = cohort.entries
        unknowns = self._mixed.unknowns
        own = effects @ self._mixed.own_factor(self._theta).T
        etas = unseen[:, None].repeat(len(conditions), axis=1)
        for column, (place, occasion) in enumerate(zip(entries.effect, entries.occasion, strict=True)):
            applies = np.ones(len(conditions), dtype=bool)
            if occasion != EVERY_OCCASION:
                levels = conditions[:, cohort.problem.model.condition(unknowns.effects[place].column)]
                applies = levels == entries.levels[0, column]
            etas[:, applies, place] = own[:, column, None]
        return unknowns.individuals(self._theta, etas)

    def likeliest(self, conditions: Floats) -> Floats:
        """Return the most likely parameters [1, S, P] in these experiments [S, C]."""
        unseen = np.zeros((1, len(self._mixed.unknowns.effects)))
        return self._parameters(self._fitted.modes.effects, unseen, conditions)

    def drawn(self, conditions: Floats, count: int) -> Floats:
        """Return draws [count, S, P] of the subject's parameters in these experiments [S, C]."""
        unknowns = self._mixed.unknowns
        normals = np.random.default_rng(0).permutation(even_normals(count, len(unknowns.effects)))
        return self._parameters(self._effects(count), normals @ unknowns.factor(self._theta).T, conditions)
