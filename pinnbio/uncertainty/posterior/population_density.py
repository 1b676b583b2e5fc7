"""The joint posterior of a population: its typical values, its spreads, and every subject's random effects.

Effects that the data pin down are best sampled as they are, and those that only the population holds are best sampled
in units of its SD. Either choice leaves a funnel for the other kind. Here each subject's effects are counted from their
mean, and in their spread, in the linear mixed model of the best fit, as in Tan's (2021) reparametrisation. That is an
exact change of variables, after which they are nearly standard normal whatever the population's values are.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pinnbio.population.fitted import Fitted
from pinnbio.population.marginal import MixedModel
from pinnbio.population.sites import Conditional
from pinnbio.shapes import Floats
from pinnbio.uncertainty.posterior.parameters import FitUnknowns
from pinnbio.uncertainty.posterior.spreads import Spreads


class SubjectEffects:
    """The subjects [N] at some values of `theta` [B, U], and of the `deviates` [B, N, D] that are sampled."""

    def __init__(self, fitted: Fitted, theta: Floats, deviates: Floats) -> None:
        centres = theta[:, fitted.mixed.typical]
        self._deviates = deviates
        self._loadings = fitted.mixed.loadings(theta)
        self._conditional = Conditional(fitted.point.posteriors.sites, centres, self._loadings[:, None])
        # These are standardised by the population's covariance.
        self.effects = self._conditional.mean + np.matvec(self._conditional.covariance_factor, deviates)
        self.entries = centres + self.effects @ self._loadings.mT

    @property
    def log_prior(self) -> Floats:
        """The log-density [B] of the effects, per unit of the deviates."""
        of_effects = -(np.square(self.effects) + math.log(2 * math.pi)).sum(axis=(1, 2)) / 2
        return np.asarray(of_effects - self._conditional.half_log_determinant.sum(axis=1))

    def backwards(self, by_entries: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the gradients of `log_prior` plus a function of the entries, given the latter's gradient.

        They are by the centres [B, N, Q], the loadings [B, Q, D] and the deviates.
        """
        by_effects = by_entries @ self._loadings - self.effects
        by_factor = by_effects[..., :, None] * self._deviates[..., None, :]
        # The conditional law takes the gradient of a negative log-density, so the signs turn twice.
        by_centres, by_loadings = self._conditional.backwards(-by_effects, -by_factor)
        by_deviates = np.vecmat(by_effects, self._conditional.covariance_factor)
        return by_entries - by_centres, by_entries.mT @ self.effects - by_loadings, by_deviates


@dataclass(frozen=True)
class PopulationDensity:
    """A point has the `layout`'s unknowns, which end with the `spreads`, and then each subject's deviates.

    A point without deviates has them at 0, where the density is nearly that of the population's values alone.
    """

    fitted: Fitted
    layout: FitUnknowns
    spreads: Spreads
    rtol: float

    def with_tolerance(self, rtol: float) -> "PopulationDensity":
        return replace(self, rtol=rtol)

    @property
    def mixed(self) -> MixedModel:
        return self.fitted.mixed

    @property
    def deviates_shape(self) -> tuple[int, int]:
        return len(self.mixed.cohort), len(self.mixed.cohort.entries.effect)

    @cached_property
    def _typical_columns(self) -> np.ndarray:
        return np.append(self.layout.searched, np.arange(len(self.layout.unknowns))[self.layout.scales])

    @cached_property
    def _constant(self) -> float:
        return self.mixed.cohort.constant

    def theta(self, values: Floats) -> tuple[Floats, Floats]:
        """Return `theta` [B, U] at these values of the unknowns, and the derivative of its spreads by theirs."""
        unknowns = self.mixed.unknowns
        theta, slopes = self.spreads.theta(values[:, self.layout.scales.stop :])
        theta[:, unknowns.typical] = unknowns.links.coordinates(values[:, self._typical_columns])
        return theta, slopes

    def subjects_at(self, theta: Floats, points: Floats) -> SubjectEffects:
        deviates = points[:, len(self.layout.unknowns) :]
        shape = (len(points), *self.deviates_shape)
        return SubjectEffects(self.fitted, theta, deviates.reshape(shape) if deviates.size else np.zeros(shape))

    def _likelihood(self, entries: Floats) -> tuple[Floats, Floats]:
        """Return the log-likelihood [B] at the entries [B, N, Q], and its gradient by them."""
        mixed = self.mixed
        count, subjects, width = entries.shape
        by_subject = entries.swapaxes(0, 1).reshape(-1, width)  # so that each subject is set up once
        points = mixed.cohort.at(mixed.unknowns.links, mixed.everyone.repeat(count), by_subject, self.rtol)
        nll = points.value.reshape(subjects, count).sum(axis=0) + self._constant
        return -nll, -points.gradient.reshape(subjects, count, width).swapaxes(0, 1)

    def _with_gradient(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the log-densities [B] and their gradients. This may raise `LinAlgError` at an absurd SD."""
        mixed = self.mixed
        own = mixed.unknowns.typical
        located = self.layout.located(points[:, : len(self.layout.unknowns)])
        theta, spread_slopes = self.theta(located.values)
        subjects = self.subjects_at(theta, points)
        log_likelihood, by_entries = self._likelihood(subjects.entries)
        by_centres, by_loadings, by_deviates = subjects.backwards(by_entries)
        by_theta = mixed.gradients(theta, by_centres, by_loadings)
        by_values = np.zeros(located.values.shape)
        by_values[:, self._typical_columns] = by_theta[:, own] / mixed.unknowns.links.slopes(theta[:, own])
        by_values[:, self.layout.scales.stop :] = by_theta[:, self.spreads.places] * spread_slopes
        gradient = located.prior_gradient + by_values * located.slopes * located.stretches
        gradient = np.hstack([gradient, by_deviates.reshape(len(points), -1)])[:, : points.shape[1]]
        return located.log_prior + subjects.log_prior + log_likelihood, gradient

    def with_gradient(self, points: Floats) -> tuple[Floats, Floats]:
        with np.errstate(all="ignore"):
            try:
                log_density, gradient = self._with_gradient(points)
            except np.linalg.LinAlgError:  # An absurd SD at one point must not fail the others.
                if len(points) == 1:
                    return np.array([-np.inf]), np.zeros(points.shape)
                each = [self.with_gradient(point[None]) for point in points]
                return np.concatenate([value for value, _ in each]), np.concatenate([own for _, own in each])
        is_solved = np.isfinite(log_density) & np.isfinite(gradient).all(axis=1)
        return np.where(is_solved, log_density, -np.inf), np.where(is_solved[:, None], gradient, 0.0)

    def at(self, points: Floats) -> Floats:
        return self.with_gradient(points)[0]
