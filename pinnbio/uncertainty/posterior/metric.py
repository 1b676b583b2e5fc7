"""Learning the metric of Hamiltonian Monte Carlo from draws and the gradients at them.

For a normal distribution, the gradients' covariance is the inverse of the draws'. The geometric mean of the two
estimates needs far fewer draws than either. It minimises Fisher's divergence, as the sampler nutpie's metric does.
"""

import numpy as np

from pinnbio.shapes import Floats
from pinnbio.uncertainty.posterior.density import Ellipsoid

OLD_DRAWS = 5.0  # that the old metric counts for. It stays as it was in the directions that no draw has explored.
LEAST_DRAWS = 20  # in a region, below which they would add only noise to its metric


def _power(matrix: Floats, exponent: float) -> Floats:
    eigenvalues, axes = np.linalg.eigh(matrix)
    return np.asarray(axes * np.abs(eigenvalues) ** exponent @ axes.T)


def _factor(z: Floats, forces: Floats) -> Floats:
    """Return a factor of the geometric mean of the draws' covariance and the inverse of the gradients'."""
    ridge = OLD_DRAWS * np.eye(z.shape[1])
    of_forces = forces.T @ forces + ridge
    root = _power(of_forces, 0.5)
    return _power(of_forces, -0.5) @ _power(root @ (z.T @ z + ridge) @ root, 0.25)


def learnt(old: Ellipsoid, points: Floats, gradients: Floats) -> Ellipsoid:
    """Return the ellipsoid that fits these draws [B, D], or the old one if they are too few."""
    if len(points) < LEAST_DRAWS:
        return old
    centre = points.mean(axis=0)
    z = old.standardised(points)
    z -= z.mean(axis=0)
    forces = old.by_z(gradients)
    forces -= forces.mean(axis=0)
    count = len(old.factor)
    ratios = (np.square(z).sum(axis=0) + OLD_DRAWS) / (np.square(forces).sum(axis=0) + OLD_DRAWS)
    factor = _factor(z[:, :count], forces[:, :count])
    return Ellipsoid(centre, old.factor @ factor, old.rest * ratios[count:] ** 0.25)
