"""Finding what an unknown function can make up for.

If a function can undo any change in a parameter, only the wish for a smooth function holds that parameter. Limits
from that wish would be narrow and wrong, so neither the parameter nor anything that moves with it gets any.
"""

import numpy as np

from pinnbio.shapes import Flags, Floats
from pinnbio.uncertainty.directions import directions_of
from pinnbio.uncertainty.wald import Wald

ROUGH = 0.3  # of a function's size: steps between neighbouring knots that ask for hardly any smoothness
MOSTLY = 0.5  # the share of a parameter's variance that must come from so weak a wish, for that to be what holds it
PARTLY = 0.2  # the share of another quantity's variance from which it is said to move with such a parameter


class Smoothing:
    """Finds the estimates that rest on smoothness, by weakening it and seeing whose variance then comes from it."""

    def __init__(self, wald: Wald) -> None:
        problem = wald.problem
        priors = problem.priors
        self._held = np.zeros((0, 0))  # an orthonormal basis of the loadings of the parameters that smoothness holds
        if not priors.smoothing:
            return
        jacobian = wald.jacobian.copy()
        first = len(jacobian) - sum(len(rows) for rows in priors.smoothing.values())
        self._rows = slice(first, None)
        for name, rows in priors.smoothing.items():
            rough = ROUGH * np.abs(wald.parameters[problem.model.coefficients(name)]).max()
            jacobian[first : first + len(rows)] /= max(rough / priors.roughness[name], 1)
            first += len(rows)
        (self._directions,) = directions_of(jacobian[None], wald.all_directions.live[None])
        loadings = self._unit_loadings(np.eye(len(wald.parameters))[problem.model.named])
        self._held = np.linalg.qr(loadings[self._share(loadings) > MOSTLY].T)[0]

    def _unit_loadings(self, gradients: Floats) -> Floats:
        loadings = np.nan_to_num(self._directions.loadings(gradients))
        lengths = np.linalg.norm(loadings, axis=-1, keepdims=True)
        return np.asarray(loadings / np.where(lengths > 0, lengths, 1))

    def _share(self, loadings: Floats) -> Floats:
        return np.asarray(np.square(loadings @ self._directions.rows[self._rows].T).sum(axis=-1))

    def decides(self, gradients: Floats) -> Flags:
        """Return which of the quantities with these gradients [..., P] rest on smoothness and not on the data."""
        if not self._held.size:
            return np.zeros(gradients.shape[:-1], dtype=bool)
        loadings = self._unit_loadings(gradients)
        moves_along = np.square(loadings @ self._held).sum(axis=-1)
        return np.asarray((moves_along > PARTLY) & (self._share(loadings) > PARTLY))
