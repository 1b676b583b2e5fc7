"""From the optima that a search found to the modes of a density, by Newton's method.

The two differ, since a density has the Jacobian of its coordinates, and the SDs and weak priors that a fit has not.
"""

import numpy as np

from pinnbio.shapes import Floats
from pinnbio.uncertainty.posterior.density import Density, Ellipsoid, Mode, masses

FIRST_SPREAD = 1e-3  # of each coordinate, before any curvature is known
DIFFERENCE = 0.1  # standard deviations: far above the solver's error, and well within the peak
MOST_GROWTH = 30.0  # of a spread in one iteration, since a curvature near 0 is mostly error
WIDEST = 10.0  # spread in any direction, which is that of the weakest prior
SETTLED = 2.0  # the factor within which every spread must have stayed for the curvature to count as known
LEAST_GAIN = 0.01  # in log-density. A peak that is found this well is a tenth of a standard deviation off.
MOST_ITERATIONS = 40  # The point is then used as it is, since the samplers learn the shape too.
STEP_LENGTHS = 2.0 ** -np.arange(8)  # of Newton's step, all tried at once
SAME_MODE = 2.0  # standard deviations: two normal peaks that are nearer than this merge into one
NEGLIGIBLE_MASS = 1e-5  # which leaves room for Laplace's approximation to be a hundred times off


def _with_curvature(density: Density, guess: Ellipsoid) -> tuple[Ellipsoid, bool]:
    """Return the spread that the curvature gives at a guess's centre, and whether it is near the guess's own.

    The curvature comes from central differences of the gradient, along the guess's axes.
    """
    size = len(guess.centre)
    steps = DIFFERENCE * guess.factor.T
    values, gradients = density.with_gradient(guess.centre + np.vstack([steps, -steps]))
    is_solved = np.isfinite(values).reshape(2, size).all(axis=0)
    if not is_solved.all():
        return Ellipsoid(guess.centre, guess.factor * np.where(is_solved, 1, DIFFERENCE)), False
    curvature = guess.by_z(gradients[size:] - gradients[:size]) / (2 * DIFFERENCE)
    eigenvalues, axes = np.linalg.eigh((curvature + curvature.T) / 2)
    growth = np.maximum(np.abs(eigenvalues), MOST_GROWTH**-2) ** -0.5
    directions, spreads, _ = np.linalg.svd(guess.factor @ axes * growth)
    found = Ellipsoid(guess.centre, directions * np.minimum(spreads, WIDEST))
    changes = np.linalg.svd(found.standardised(guess.centre + guess.factor.T), compute_uv=False)
    return found, bool(np.abs(np.log(changes)).max() < np.log(SETTLED))


def _climbed(density: Density, start: Floats, known: list[Mode]) -> Mode | None:
    """Return the mode above a start, or None if it cannot be solved or leads to one that is `known`."""
    ellipsoid = Ellipsoid(start, FIRST_SPREAD * np.eye(len(start)))
    height = -np.inf
    for _ in range(MOST_ITERATIONS):
        centre = ellipsoid.centre[None]
        if any(mode.ellipsoid.squared_distances(centre)[0] < SAME_MODE**2 for mode in known):
            return None
        (height,), gradient = density.with_gradient(centre)
        if height == -np.inf:
            return None
        ellipsoid, is_settled = _with_curvature(density, ellipsoid)
        trials = centre + STEP_LENGTHS[:, None] * ellipsoid.offsets(ellipsoid.by_z(gradient))
        gains = density.at(trials) - density.at(centre)
        if is_settled and not gains.max() > LEAST_GAIN:
            break
        if gains.max() > 0:
            ellipsoid = Ellipsoid(trials[gains.argmax()], ellipsoid.factor)
    return Mode(ellipsoid, float(height))


def modes_from(density: Density, starts: Floats) -> list[Mode]:
    """Return the distinct modes above the starts [N, D], heaviest first, without those of negligible mass."""
    modes: list[Mode] = []
    for start in starts:
        mode = _climbed(density, start, modes)
        if mode is not None:
            modes.append(mode)
    if not modes:
        return []
    modes.sort(key=lambda mode: -mode.log_mass)
    return [mode for mode, mass in zip(modes, masses(modes), strict=True) if mass > NEGLIGIBLE_MASS]
