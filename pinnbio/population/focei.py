"""First-order conditional estimation with interaction, as NONMEM defines it (Wang, 2007).

It is Laplace's approximation around each subject's mode, with Fisher's information in place of the curvature.
"""

import numpy as np

from pinnbio.population.cohort import SubjectPoints
from pinnbio.population.marginal import EffectPosteriors, MarginalPoint, MixedModel
from pinnbio.population.modes import nearest_modes
from pinnbio.population.sites import Sites
from pinnbio.shapes import Floats

STEP = 1e-4  # of the differences along each entry. The solver's error is smooth, and so cancels in them.
LEAST_BEND = 0.1  # of the prior's curvature. A mode that is flatter than this lies at a corner or on a saddle.


class Focei:
    """The marginal likelihood by FOCEi, with its exact gradient."""

    def __init__(self, mixed: MixedModel) -> None:
        self.mixed = mixed

    def _derivatives(self, modes: SubjectPoints, weights: Floats) -> tuple[Floats, Floats]:
        """Return the true curvature [N, Q, Q], and the gradient [N, Q] of the information summed with `weights`."""
        mixed = self.mixed
        subjects, entries = np.nonzero(modes.curvature.diagonal(axis1=1, axis2=2))
        moved = modes.entries[subjects]
        moved[np.arange(len(entries)), entries] += STEP
        nearby = mixed.cohort.at(mixed.unknowns.links, subjects, moved)
        is_solved = np.isfinite(nearby.value)
        nearby = nearby[is_solved]
        subjects = subjects[is_solved]
        entries = entries[is_solved]
        curvature = modes.curvature.copy()
        curvature[subjects, entries] = (nearby.gradient - modes.gradient[subjects]) / STEP
        gradient = np.zeros(modes.gradient.shape)
        change = nearby.curvature - modes.curvature[subjects]
        gradient[subjects, entries] = (change * weights[subjects]).sum(axis=(1, 2)) / STEP
        return 0.5 * (curvature + curvature.mT), gradient

    def at_modes(self, theta: Floats, modes: SubjectPoints) -> MarginalPoint:
        """Return the point with these modes. Its gradient follows them, by the implicit function theorem."""
        mixed = self.mixed
        sites = Sites(modes.entries, modes.gradient, modes.curvature)
        conditional = mixed.conditional(theta, sites)
        loadings = conditional.loadings
        posteriors = EffectPosteriors(sites, modes.effects, conditional.covariance)
        shares = modes.with_prior + conditional.half_log_determinant
        if not np.isfinite(shares).all():
            return MarginalPoint(theta, np.inf, np.inf, np.zeros(len(theta)), shares, posteriors)

        curvature, by_entries = self._derivatives(modes, 0.5 * loadings @ conditional.covariance @ loadings.T)
        identity = np.eye(loadings.shape[1])
        is_smooth = np.linalg.eigvalsh(loadings.T @ curvature @ loadings + identity)[:, 0] > LEAST_BEND
        loaded = np.where(is_smooth[:, None, None], curvature @ loadings, conditional.loaded)
        # At a corner the mode is not level, and what is left of its gradient moves with it too.
        unlevel = (modes.gradient + by_entries) @ loadings + modes.effects
        adjoint = np.linalg.solve(loadings.T @ loaded + identity, unlevel[..., None])[..., 0]
        by_centres = modes.gradient + by_entries - np.matvec(loaded, adjoint)
        by_loadings = by_centres.T @ modes.effects - modes.gradient.T @ adjoint
        by_loadings += (conditional.loaded @ conditional.covariance).sum(axis=0)
        return mixed.point(theta, shares, by_centres, by_loadings, posteriors)

    def at(self, theta: Floats, near: EffectPosteriors | None = None) -> MarginalPoint:
        return self.at_modes(theta, nearest_modes(self.mixed, theta, near))

    def renewed(self, point: MarginalPoint) -> tuple["Focei", MarginalPoint]:
        """Return this likelihood and the point as they are. Unlike a quadrature, it has nothing to adapt."""
        return self, point
