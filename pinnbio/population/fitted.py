"""A population at its estimates: the likelihood there, and what follows for each subject."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pinnbio.data.measurements import Measurements
from pinnbio.population.cohort import Cohort, SubjectPoints
from pinnbio.population.curvature import Curvature
from pinnbio.population.entries import EVERY_OCCASION
from pinnbio.population.focei import Focei
from pinnbio.population.marginal import EffectPosteriors, MarginalPoint, MixedModel
from pinnbio.population.modes import descend, nearest_modes
from pinnbio.population.newton import MarginalLikelihood
from pinnbio.population.quadrature import Quadrature
from pinnbio.population.rules import rule
from pinnbio.population.sampler import SubjectSampler
from pinnbio.population.sites import Sites
from pinnbio.population.unknowns import Unknowns
from pinnbio.shapes import Floats, Ints

FEW_NODES = 3000  # in all subjects together, which take a few hundredths of a second


@dataclass(frozen=True)
class Fitted:
    """A mixed model with its marginal likelihood at the estimates."""

    mixed: MixedModel
    point: MarginalPoint  # whose value is infinite if some subject could not be solved
    rung: Ints | None = None  # of each subject's quadrature, or None for FOCEi
    is_converged: bool = True
    error: float = 0.0  # of the integration, in log-likelihood
    curvature: Curvature | None = None  # if the descent has found it on its way

    @property
    def theta(self) -> Floats:
        return self.point.theta

    @property
    def parameters(self) -> Floats:
        """The typical values [P]."""
        return self.mixed.unknowns.parameters(self.theta)

    def quick_likelihood(self, members: Ints | None = None) -> MarginalLikelihood:
        """Return a likelihood of the same kind that is cheap enough to evaluate often, for all or some subjects."""
        members = self.mixed.everyone if members is None else members
        mixed = MixedModel(self.mixed.cohort.only(members), self.mixed.unknowns)
        if self.rung is None:
            return Focei(mixed)
        dimensions = len(mixed.cohort.entries.effect)
        nodes = sum(len(rule(dimensions, rung).weights) for rung in self.rung.tolist())
        rung = self.rung[members] if nodes <= FEW_NODES else np.zeros(len(members), dtype=np.intp)
        return Quadrature(mixed, self.theta, self.point.posteriors[members], rung)

    @cached_property
    def modes(self) -> SubjectPoints:
        """Each subject at its most likely effects."""
        mixed = self.mixed
        modes = descend(mixed, self.theta, mixed.everyone, self.point.posteriors.mean)
        return modes if np.isfinite(modes.value).all() else nearest_modes(mixed, self.theta, self.point.posteriors)

    @cached_property
    def etas(self) -> Floats:
        """The effects [N, D] at those modes, on their links' scales and no longer standardised."""
        return self.modes.effects @ self.mixed.own_factor(self.theta).T

    def etas_of(self, codes: Ints, conditions: Floats) -> Floats:
        """Return the effects [S, effects] of the subjects with these codes, in these experiments [S, C].

        Those of a subject or an occasion that the fit has not seen are 0.
        """
        cohort = self.mixed.cohort
        entries = cohort.entries
        effects = self.mixed.unknowns.effects
        subject = cohort.codes.searchsorted(codes).clip(max=len(cohort) - 1)
        etas = np.zeros((len(codes), len(effects)))
        for column, (place, occasion) in enumerate(zip(entries.effect, entries.occasion, strict=True)):
            applies = cohort.codes[subject] == codes
            if occasion != EVERY_OCCASION:
                level = conditions[:, cohort.problem.model.condition(effects[place].column)]
                applies &= entries.levels[subject, column] == level
            etas[applies, place] = self.etas[subject[applies], column]
        return etas

    def predicted(self, data: Measurements) -> Floats:
        """Return what each subject's own curve gives [R] for measurements that need not have been fitted."""
        problem = self.mixed.cohort.problem
        sampler = SubjectSampler(problem, problem.model.search, *data.places, data.subject_of_places)
        parameters = self.mixed.unknowns.individuals(self.theta, self.etas_of(sampler.owner, sampler.conditions))
        outputs, _ = sampler.solve(sampler.slots_from(parameters)[None])
        return data.pick(outputs[0])

    def saved(self) -> dict[str, Any]:
        """Return plain values and arrays, which a checkpoint can hold."""
        posteriors = self.point.posteriors
        plain_posteriors = vars(posteriors) | {"sites": vars(posteriors.sites)}
        return {
            "sizes": self.mixed.unknowns.sizes,
            "point": vars(self.point) | {"posteriors": plain_posteriors},
            "curvature": None if self.curvature is None else vars(self.curvature),
            "rest": {"rung": self.rung, "is_converged": self.is_converged, "error": self.error},
        }

    @classmethod
    def restored(cls, cohort: Cohort, saved: dict[str, Any]) -> "Fitted":
        """Return the fit of this cohort that was `saved`."""
        plain = saved["point"]["posteriors"]
        posteriors = EffectPosteriors(Sites(**plain["sites"]), plain["mean"], plain["covariance"])
        point = MarginalPoint(**saved["point"] | {"posteriors": posteriors})
        curvature = None if saved["curvature"] is None else Curvature(**saved["curvature"])
        mixed = MixedModel(cohort, Unknowns(cohort.problem, saved["sizes"]))
        return cls(mixed, point, curvature=curvature, **saved["rest"])
