"""Which directions among the parameters the data determine, by the singular values of the Jacobian."""

from dataclasses import dataclass

import numpy as np

from pinnbio.shapes import Flags, Floats, in_batches

SINGULAR = 1e-7  # a singular value of the normalised Jacobian, relative to the largest, that counts as 0
LEAKAGE = 1e-4  # the share of a gradient in undetermined directions that makes its quantity undetermined


@dataclass(frozen=True)
class Directions:
    """The directions among the `live` parameters, split into determined and undetermined ones."""

    live: Flags  # [P]
    norms: Floats  # of the live parameters' columns
    rows: Floats  # [rows, rank] an orthonormal basis of the Jacobian's columns
    leverage: Floats  # of each row
    null: Floats  # [live, N] the undetermined directions
    covariance_factor: Floats  # [live, rank]

    def loadings(self, gradients: Floats) -> Floats:
        """Return the errors [..., rank] of quantities with these gradients [..., P], along independent directions."""
        return np.asarray(gradients[..., self.live] / self.norms @ self.covariance_factor)

    def leaks(self, gradients: Floats) -> Flags:
        """Return which of the quantities change along an undetermined direction."""
        if not self.null.size:
            return np.zeros(gradients.shape[:-1], dtype=bool)
        normalised = gradients[..., self.live] / self.norms
        undetermined = np.linalg.norm(normalised @ self.null, axis=-1)
        return np.asarray(undetermined > LEAKAGE * np.linalg.norm(normalised, axis=-1))


def _decomposed(jacobians: Floats, live: Flags) -> list[Directions]:
    """Return the directions of Jacobians [G, rows, P] that have the same live parameters [P]."""
    columns = jacobians.compress(live, axis=2)
    _, height, width = columns.shape
    norms = np.linalg.norm(columns, axis=1)
    left, singular, right = np.linalg.svd(columns / norms[:, None], full_matrices=height < width)
    is_determined = singular > SINGULAR * singular[:, :1]
    leverage = np.square(left * is_determined[:, None]).sum(axis=2)
    right = right.swapaxes(1, 2)
    factor = right[..., :height] / np.where(is_determined, singular, 1)[:, None]
    return [
        Directions(live, norms[g], left[g, :, :rank], leverage[g], right[g, :, rank:], factor[g, :, :rank])
        for g, rank in enumerate(is_determined.sum(axis=1).tolist())
    ]


def directions_of(jacobians: Floats, live: Flags) -> list[Directions]:
    """Return the directions of each of the Jacobians [G, rows, P], among its own live parameters [G, P]."""

    def decompose(places: list[int]) -> list[Directions]:
        return _decomposed(jacobians[places], live[places[0]])

    return in_batches(decompose, range(len(live)), key=lambda place: live[place].tobytes())
