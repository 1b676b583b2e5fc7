"""What all ways of integrating out the random effects share: the step from subjects to the population, and priors."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pinnbio.optimize.objective import Objective
from pinnbio.population.cohort import Cohort
from pinnbio.population.sites import Conditional, Sites
from pinnbio.population.unknowns import Unknowns
from pinnbio.shapes import Floats, Rows

STEP = 1e-4  # of the differences of the loadings, which are plain trigonometry, and so right to about 1e-8


class MixedModel:
    """A cohort with its unknowns. At `theta`, a subject's entries are its `centres + loadings @ effects`."""

    def __init__(self, cohort: Cohort, unknowns: Unknowns) -> None:
        self.cohort = cohort
        self.unknowns = unknowns
        self.typical = cohort.typical
        self.everyone = np.arange(len(cohort))
        self.spreads = slice(unknowns.sds.start, unknowns.count)  # the coordinates that the loadings depend on

    def centres(self, theta: Floats) -> Floats:
        """Return each subject's entries [N, Q] without its random effects."""
        return theta[self.typical]

    def own_factor(self, theta: Floats) -> Floats:
        """Return the factor [..., D, D] that turns one subject's standardised effects into its effects."""
        return self.cohort.entries.own_factor(self.unknowns.factor(theta))

    def loadings(self, theta: Floats) -> Floats:
        """Return what each standardised effect adds to each entry [..., Q, D]."""
        return self.cohort.entries.incidence @ self.own_factor(theta)

    def conditional(self, theta: Floats, sites: Sites) -> Conditional:
        return Conditional(sites, self.centres(theta), self.loadings(theta))

    def _nearby_loadings(self, theta: Floats) -> Floats:
        """Return the loadings [..., 2, spreads, Q, D] a small step below and above `theta`, along each spread."""
        steps = STEP * np.eye(theta.shape[-1])[self.spreads]
        return self.loadings(theta[..., None, None, :] + np.array([-steps, steps]))

    def gradients(self, theta: Floats, by_centres: Floats, by_loadings: Floats) -> Floats:
        """Return gradients [B, U] by `theta` [B, U], given those by the centres [B, N, Q] and loadings [B, Q, D]."""
        sums = [np.bincount(self.typical.ravel(), own.ravel(), theta.shape[1]) for own in by_centres]
        gradients = np.array(sums, dtype=float)
        nearby = self._nearby_loadings(theta)
        gradients[:, self.spreads] = np.einsum("bsqd,bqd->bs", nearby[:, 1] - nearby[:, 0], by_loadings) / (2 * STEP)
        return gradients

    def gradient(self, theta: Floats, by_centres: Floats, by_loadings: Floats) -> Floats:
        """Return the gradient [U] by one `theta`, given those by the centres [N, Q] and the loadings [Q, D]."""
        return np.asarray(self.gradients(theta[None], by_centres[None], by_loadings[None])[0])

    def typical_information(self, conditional: Conditional) -> Floats:
        """Return Fisher's information [U, U] about the typical coordinates in the linear mixed model."""
        count = self.unknowns.count
        pairs = self.typical[:, :, None] * count + self.typical[:, None, :]
        sums = np.bincount(pairs.ravel(), conditional.information.ravel(), count * count)
        return sums.astype(float).reshape(count, count)

    def information(self, theta: Floats, sites: Sites) -> Floats:
        """Return a positive stand-in [U, U] for the curvature, from the linear mixed model.

        It is Fisher's information. Since that vanishes at an SD of 0 or a correlation of 1, the curvature that comes
        from the covariance bending there is added.
        """
        conditional = self.conditional(theta, sites)
        information = self.typical_information(conditional)
        nearby = self._nearby_loadings(theta)
        below, above = nearby @ nearby.mT
        weighted = (conditional.information[:, None] @ ((above - below) / (2 * STEP))).swapaxes(0, 1)
        flat = weighted.reshape(len(weighted), -1)
        flat_transposed = weighted.mT.reshape(len(weighted), -1)
        score = conditional.score
        by_covariance = 0.5 * (conditional.information.sum(axis=0) - score.T @ score)
        bend = (above + below - 2 * conditional.loadings @ conditional.loadings.T) / STEP**2
        bending = (bend * by_covariance).sum(axis=(1, 2)).clip(0)
        information[self.spreads, self.spreads] = 0.5 * flat @ flat_transposed.T + np.diag(bending)
        return information + self.prior(theta)[2]

    def variance_errors(self, theta: Floats, sites: Sites) -> Floats:
        """Return the standard error of each effect's variance in the linear mixed model, if all else were known."""
        entries = self.cohort.entries
        information = self.conditional(theta, sites).information
        own = entries.incidence.T @ information @ entries.incidence
        alike = np.square(own).sum(axis=0) * (entries.effect[:, None] == entries.effect)
        with np.errstate(divide="ignore"):
            return np.asarray((0.5 * np.bincount(entries.effect, alike.sum(axis=1))) ** -0.5)

    @cached_property
    def _priors_alone(self) -> Objective:
        """The problem's objective without its measurements, which leaves the priors."""
        problem = self.cohort.problem
        objective = Objective(replace(problem))
        fit = objective.struct
        no_pools = fit.scales.replaced(count=0)
        no_data = fit.data.replaced(count=0, constant=0.0, pools=no_pools)
        # A definition's prior is read off a solve, and no other needs one.
        schedule = fit.schedule if problem.priors.definitions else fit.schedule.replaced(experiments=0)
        objective.struct = fit.replaced(schedule=schedule, data=no_data, scales=no_pools)
        return objective

    def prior(self, theta: Floats) -> tuple[float, Floats, Floats]:
        """Return the penalty that the model file's priors put on the typical values, its gradient and its curvature."""
        unknowns = self.unknowns
        problem = self.cohort.problem
        gradient = np.zeros(len(theta))
        curvature = np.zeros((len(theta), len(theta)))
        if not problem.priors:
            return 0.0, gradient, curvature
        own = unknowns.searched
        links = unknowns.links[own]
        values = links.values(theta[own])
        fits = self._priors_alone.batch(problem.searched.coordinates(values)[None])
        chain = links.slopes(theta[own]) / problem.searched.slope(values)
        gradient[own] = chain * fits.gradient[0]
        curvature[own, own] = chain[:, None] * fits.curvature[0] * chain
        return float(fits.value[0]), gradient, curvature

    def point(
        self, theta: Floats, shares: Floats, by_centres: Floats, by_loadings: Floats, posteriors: "EffectPosteriors"
    ) -> "MarginalPoint":
        """Return the point at which the subjects have these shares [N] of the negative log-likelihood."""
        nll = float(shares.sum()) + self.cohort.constant
        penalty, by_penalty, _ = self.prior(theta)
        gradient = self.gradient(theta, by_centres, by_loadings) + by_penalty
        value = nll + penalty if np.isfinite([nll + penalty, *gradient]).all() else np.inf
        return MarginalPoint(theta, value, nll, gradient, shares, posteriors)


@dataclass(frozen=True)
class EffectPosteriors(Rows):
    """The mean [N, D] and covariance of each subject's standardised effects, given its own measurements."""

    sites: Sites
    mean: Floats
    covariance: Floats


@dataclass(frozen=True)
class MarginalPoint:
    """The marginal likelihood at one `theta`."""

    theta: Floats
    value: float  # what is minimised: `nll` plus any priors. It is infinite if a subject could not be solved.
    nll: float
    gradient: Floats
    shares: Floats  # [N] of `nll`
    posteriors: EffectPosteriors
