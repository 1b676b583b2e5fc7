"""L-BFGS over a batch, in which each member runs its own backtracking line search.

Every round evaluates one trial point per member. A member that accepts its point takes a new direction, and one that
does not shortens its step, so none waits for another.
"""

from collections import deque
from collections.abc import Callable

import torch
from torch import Tensor

MEMORY = 20
ARMIJO = 1e-4

Objective = Callable[[Tensor], tuple[Tensor, Tensor]]  # from values [B, N] to losses [B] and gradients [B, N]


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return torch.linalg.vecdot(a, b)[:, None]


class LBFGS:
    def __init__(self, objective: Objective, values: Tensor, project: Callable[[Tensor], None]) -> None:
        """`project` moves trial values back within their bounds, in place."""
        self._objective, self._project, self.values = objective, project, values
        loss, self._gradient = objective(values)
        self.loss = loss[:, None]
        self.pairs: deque[tuple[Tensor, Tensor, Tensor]] = deque(maxlen=MEMORY)
        self._scale = (0.01 / _dot(self._gradient, self._gradient).sqrt()).clamp_max(1)
        self._direction, self._step = -self._scale * self._gradient, torch.ones_like(self.loss)

    def step(self) -> Tensor:
        """One round. Returns which members [B] moved."""
        trial = self.values + self._step * self._direction
        self._project(trial)
        loss, gradient = self._objective(trial)
        s, y = trial - self.values, gradient - self._gradient
        moved = loss[:, None] < self.loss + ARMIJO * _dot(self._gradient, s).clamp_max(0)
        curvature, size = _dot(s, y), _dot(y, y)
        useful = moved & (curvature > 1e-6 * (_dot(s, s) * size).sqrt()) & (size > 0)
        # A member with nothing to remember this round stores a pair of weight 0, so that all share one memory.
        self.pairs.append((s.where(useful, 0), y.where(useful, 0), (1 / curvature).where(useful, 0)))
        self._scale = (curvature / size).where(useful, self._scale)
        self.values, self._gradient = trial.where(moved, self.values), gradient.where(moved, self._gradient)
        self.loss = loss[:, None].where(moved, self.loss)
        self._direction = self._descent().where(moved, self._direction)
        # Without curvature to learn from, the step was too short to tell, so the next one is longer.
        self._step = torch.where(moved, torch.where(useful, 1.0, (2 * self._step).clamp_min(1)), 0.3 * self._step)
        return moved[:, 0]

    def _descent(self) -> Tensor:
        direction, shares = -self._gradient, []
        for s, y, weight in reversed(self.pairs):
            shares.append(weight * _dot(s, direction))
            direction.addcmul_(shares[-1], y, value=-1)
        direction *= self._scale
        for (s, y, weight), share in zip(self.pairs, reversed(shares), strict=True):
            direction.addcmul_(share - weight * _dot(y, direction), s)
        return direction
