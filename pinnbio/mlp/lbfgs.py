"""L-BFGS (Nocedal and Wright, Numerical Optimization, chapter 7) over a batch, with a backtracking line search.

Every round evaluates one trial point per member. A member that accepts its point takes a new direction, and one that
does not shortens its step, so none waits for another.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

MEMORY = 20  # rounds that are remembered: the upper end of the textbook's range
ARMIJO = 1e-4  # the share of the predicted decrease that a step must achieve: the textbook's value
FIRST_STEP = 0.01  # a length that is short beside the weights, since nothing is known of the curvature yet
LEAST_COSINE = 1e-6  # between a step and its change of gradient, below which their product is float32's rounding
SHORTENING = 0.3  # of a step that failed
LENGTHENING = 2  # of a step that succeeded, but was too short to show any curvature

LossAndGradient = Callable[[Tensor], tuple[Tensor, Tensor]]  # from values [B, N] to losses [B] and gradients [B, N]


class Pair(NamedTuple):
    """What one round showed of the curvature."""

    step: Tensor  # [B, N]
    gradient_change: Tensor  # [B, N]
    weight: Tensor  # [B, 1] one over their product


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return torch.linalg.vecdot(a, b)[:, None]


class LBFGS:
    """Minimises from `values` [B, N]. `project` moves trial values back within their bounds, in place."""

    STATE = ("values", "loss", "gradient", "scale", "direction", "length")  # with `pairs`, all that a round changes

    def __init__(self, evaluate: LossAndGradient, values: Tensor, project: Callable[[Tensor], None]) -> None:
        self._evaluate = evaluate
        self._project = project
        self.values = values
        loss, self.gradient = evaluate(values)
        self.loss = loss[:, None]
        self.pairs: deque[Pair] = deque(maxlen=MEMORY)
        self.scale = (FIRST_STEP / _dot(self.gradient, self.gradient).sqrt()).clamp_max(1)  # of the inverse Hessian
        self.direction = -self.scale * self.gradient
        self.length = torch.ones_like(self.loss)

    def step(self) -> Tensor:
        """Do one round, and return which members [B] moved."""
        trial = self.values + self.length * self.direction
        self._project(trial)
        loss, gradient = self._evaluate(trial)
        step = trial - self.values
        moved = loss[:, None] < self.loss + ARMIJO * _dot(self.gradient, step).clamp_max(0)
        learned = self._remember(step, gradient - self.gradient, moved)

        self.values = trial.where(moved, self.values)
        self.gradient = gradient.where(moved, self.gradient)
        self.loss = loss[:, None].where(moved, self.loss)
        self.direction = self._descent_direction().where(moved, self.direction)
        after_moving = torch.where(learned, 1.0, (LENGTHENING * self.length).clamp_min(1))
        self.length = torch.where(moved, after_moving, SHORTENING * self.length)
        return moved[:, 0]

    def _remember(self, step: Tensor, change: Tensor, moved: Tensor) -> Tensor:
        """Store this round's pair, and return which members [B, 1] found a positive curvature.

        The others store a pair of weight 0, so that all members share one memory.
        """
        curvature = _dot(step, change)
        change_squared = _dot(change, change)
        lengths = (_dot(step, step) * change_squared).sqrt()
        learned = moved & (curvature > LEAST_COSINE * lengths) & (change_squared > 0)
        self.pairs.append(Pair(step.where(learned, 0), change.where(learned, 0), (1 / curvature).where(learned, 0)))
        self.scale = (curvature / change_squared).where(learned, self.scale)
        return learned

    def _descent_direction(self) -> Tensor:
        """Apply the inverse Hessian to the negative gradient, by the two-loop recursion."""
        direction = -self.gradient
        shares = []
        for pair in reversed(self.pairs):
            share = pair.weight * _dot(pair.step, direction)
            direction.addcmul_(share, pair.gradient_change, value=-1)
            shares.append(share)
        direction *= self.scale
        for pair, share in zip(self.pairs, reversed(shares), strict=True):
            direction.addcmul_(share - pair.weight * _dot(pair.gradient_change, direction), pair.step)
        return direction
