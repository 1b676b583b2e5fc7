"""The observed curvature of a marginal likelihood, by differences of its exact gradient."""

from dataclasses import dataclass

import numpy as np

from pinnbio.model.primitives import kink
from pinnbio.population.cohort import Cohort
from pinnbio.population.marginal import MarginalPoint
from pinnbio.population.newton import MarginalLikelihood, unblocked
from pinnbio.shapes import Flags, Floats

STEP = 0.005  # of the standard error along an axis
STEP_OVER_CORNERS = 0.05  # A shorter one would feel each corner that a lag, a switch or Laplace's law makes.
LONGEST_STEP = 0.02  # in the coordinates, where a standard error is too long for the likelihood to be quadratic
LEAST_INFORMATION = 1e-3  # With less along an axis, its standard error is over thirty e-folds.
ROUNDING = 1e-10  # of the largest information
LEAST_SHARE = 0.02  # of the information that the linear mixed model expects. Less is within the differences' error.


@dataclass(frozen=True)
class Curvature:
    """The second derivatives of a marginal negative log-likelihood, and the covariance that follows from them."""

    theta: Floats  # where it was taken
    matrix: Floats  # [U, U] with any downward bend turned upward
    covariance: Floats  # [U, U] its inverse, in the directions that the data determine
    open_axes: Floats  # [U, axes] of length 1: the directions that they do not
    is_pinned: Flags  # [U] the coordinates that are held, or that a bound holds


def _has_corners(cohort: Cohort) -> bool:
    model = cohort.problem.model
    has_laplace_noise = any("laplace" in observable.noise for observable in model.spec.observables.values())
    return has_laplace_noise or model.search.has_moving_jump or any(output.has(kink) for output in model.search.outputs)


def observed_curvature(likelihood: MarginalLikelihood, point: MarginalPoint) -> Curvature:
    """Return the curvature at a point that this likelihood gave.

    The differences run along the axes of the expected information. Their error is then small beside the curvature in
    every direction, however closely the estimates are correlated.
    """
    mixed = likelihood.mixed
    unknowns = mixed.unknowns
    theta = point.theta
    expected = mixed.information(theta, point.posteriors.sites)
    free = unblocked(theta, -point.gradient, unknowns.low, unknowns.high)
    eigenvalues, free_axes = np.linalg.eigh(expected[np.ix_(free, free)])
    axes = np.zeros((len(theta), len(eigenvalues)))
    axes[free] = free_axes
    is_informed = eigenvalues > max(LEAST_INFORMATION, ROUNDING * eigenvalues.max(initial=0))
    inverse_errors = np.sqrt(eigenvalues[is_informed])
    standard = axes[:, is_informed] / inverse_errors  # each is one expected standard error long

    steps = np.minimum(STEP_OVER_CORNERS if _has_corners(mixed.cohort) else STEP, LONGEST_STEP * inverse_errors)
    relative = np.eye(len(steps))  # the observed curvature over the expected one
    for place, step in enumerate(steps):
        nearby = likelihood.at(theta + step * standard[:, place], point.posteriors)
        if np.isfinite(nearby.value):
            relative[place] = (nearby.gradient - point.gradient) @ standard / step
    # Of the two values for each pair, the one from the longer step has less of the solver's error.
    weighted = relative * steps[:, None] ** 2 / np.add.outer(steps**2, steps**2)
    sizes, rotation = np.linalg.eigh(weighted + weighted.T)
    sizes = np.abs(sizes)
    is_determined = sizes > LEAST_SHARE
    directions = standard @ rotation
    duals = (axes[:, is_informed] * inverse_errors) @ rotation
    uninformed = axes[:, ~is_informed]
    matrix = (duals * np.maximum(sizes, LEAST_SHARE)) @ duals.T + (
        uninformed * eigenvalues[~is_informed].clip(0)
    ) @ uninformed.T
    matrix[~free, ~free] = expected[~free, ~free]
    covariance = (directions[:, is_determined] / sizes[is_determined]) @ directions[:, is_determined].T
    open_axes = np.hstack([uninformed, directions[:, ~is_determined]])
    return Curvature(theta, matrix, covariance, open_axes / np.linalg.norm(open_axes, axis=0), ~free)
