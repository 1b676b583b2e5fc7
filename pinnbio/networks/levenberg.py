"""Levenberg-Marquardt on the collocation problem, while the physics weight rises. Each member has its own damping."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pinnbio.networks.collocation import Collocation, Normal

STEP_SIZES = (1.0, 0.3, 0.1)
FIRST_DAMPING = 1e-2
SETTLING = 5  # steps before a hidden state's curve says more about its size than the first guess did
CALM, SKIP = 0.05, 4  # a step in q below CALM moves a member SKIP places along the schedule
INITIAL_WEIGHT = 10.0  # of the initial values, until the physics weight passes it


@dataclass(frozen=True)
class Trained:
    weights: Tensor  # [B, E, X, H] in the states' own units
    q: Tensor  # [B, K]
    history: Tensor  # [B, steps, 3] the loss terms before each step and after the last
    roughness: Tensor  # [B]
    steps: Tensor  # [B] after which a member's history only repeats


class _Elimination:
    """Cholesky's factors of the weights' matrix: a block for each experiment, or a chain of blocks for its pieces."""

    def __init__(self, normal: Normal) -> None:
        pieces = 1 if normal.links is None else normal.links.shape[2]
        blocks, borders = (part.unflatten(1, (-1, pieces)).unbind(2) for part in (normal.weights, normal.border))
        self._factors: list[Tensor] = []
        self._links: list[Tensor] = []
        reduced: list[Tensor] = []
        for piece, (block, border) in enumerate(zip(blocks, borders, strict=True)):
            if piece and normal.links is not None:
                link = torch.linalg.solve_triangular(self._factors[-1], normal.links[:, :, piece].mT, upper=False)
                block, border = block - link.mT @ link, border - link.mT @ reduced[-1]
                self._links.append(link)
            self._factors.append(torch.linalg.cholesky_ex(block)[0])
            reduced.append(torch.linalg.solve_triangular(self._factors[-1], border, upper=False))
        self.reduced = torch.stack(reduced, dim=2).flatten(1, 2)

    def back(self, pull: Tensor) -> Tensor:
        steps: list[Tensor] = []
        for piece, own in reversed(list(enumerate(pull.unflatten(1, (-1, len(self._factors))).unbind(2)))):
            own = own - self._links[piece] @ steps[-1] if steps else own
            steps.append(torch.linalg.solve_triangular(self._factors[piece].mT, own, upper=True))
        return torch.stack(steps[::-1], dim=2).flatten(1, 2)


def _summed(blocks: Tensor, binding: Tensor | None, count: int) -> Tensor:
    """The pieces' blocks [B, E, slots, slots + 1] as one system [B, K, K + 1]."""
    if binding is None:
        return blocks.sum(1)
    columns = torch.cat([binding, torch.full_like(binding[..., :1], count)], dim=-1)
    places = (binding[..., None] * (count + 1) + columns[..., None, :]).flatten(1)
    return (
        blocks.new_zeros(len(blocks), count * (count + 1))
        .scatter_add_(1, places, blocks.flatten(1))
        .view(-1, count, count + 1)
    )


def _step(normal: Normal, damping: Tensor, q: Tensor, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
    """The damped step. Each experiment's weights are eliminated first, which leaves a small system in q."""
    normal.weights.diagonal(dim1=-2, dim2=-1).add_(damping[:, None, None] / normal.weights.shape[1])
    elimination, binding = _Elimination(normal), normal.binding
    reduced = elimination.reduced
    schur = _summed(normal.corner - reduced[..., :-1].mT @ reduced, binding, q.shape[1])
    gradient = schur[..., -1]
    free = ~(((q <= low) & (gradient > 0)) | ((q >= high) & (gradient < 0)))
    curvature = schur[..., :-1] * (free[:, :, None] & free[:, None]) + torch.diag_embed(damping[:, None].expand_as(q))
    dq = -torch.linalg.solve_ex(curvature, gradient * free)[0]
    shrink = 1 / dq.abs().amax(1, keepdim=True).clamp_min(1)  # no parameter moves by more than a factor of e
    dq = (q + dq * shrink).clamp(low, high) - q
    own = dq[:, None] if binding is None else dq.gather(1, binding.flatten(1)).view_as(binding)
    return -elimination.back(
        reduced @ torch.cat([own, shrink[:, None].expand(-1, own.shape[1], 1)], dim=2)[..., None]
    ), dq


def train(problem: Collocation, weights: Tensor, q: Tensor, low: Tensor, high: Tensor, schedule: Tensor) -> Trained:
    """Train through the `schedule` of physics weights, keeping q within its limits.

    A member whose step changes little has converged at that weight, and skips ahead.
    """
    members, last = torch.arange(len(q), device=q.device), len(schedule) - 1
    sizes, damping = q.new_tensor(STEP_SIZES), torch.full_like(q[:, 0], FIRST_DAMPING)
    change = q.new_tensor([0.2, 2.0, 2.0, 10.0])  # of the damping, by the size taken or, last, by none
    emphases = torch.stack([torch.ones_like(schedule), schedule, schedule.clamp_min(INITIAL_WEIGHT)], dim=1)
    position, steps, history = torch.zeros_like(members), torch.zeros_like(members), []
    while (running := position <= last).any():
        emphasis = emphases[position.clamp_max(last)]
        weights = problem.rescale(weights, running & (steps >= SETTLING))
        normal = problem.linearise(weights, q, emphasis)
        dw, dq = _step(normal, damping, q, low, high)
        tried_weights = torch.cat([weights + sizes.view(-1, 1, 1, 1, 1) * dw.view_as(weights), weights[None]])
        tried_q = torch.cat([q + sizes.view(-1, 1, 1) * dq, q[None]])
        terms = torch.cat([problem.terms(tried_weights[:-1], tried_q[:-1]), normal.terms[None]])
        cost = (terms * emphasis).sum(-1).nan_to_num(nan=torch.inf, posinf=torch.inf)
        least, taken = cost[:-1].min(0)
        taken = taken.where(running & (least < cost[-1]), len(sizes))
        weights, q = tried_weights[taken, members], tried_q[taken, members]
        calm = (dq.abs().amax(1) < CALM) & (damping < FIRST_DAMPING) & (cost[0] < 1.01 * cost[-1])
        damping = (damping * change[taken]).clamp(1e-10, 1e6)
        position += torch.where(calm, SKIP, 1)
        steps += running
        history.append(normal.terms)
    history.append(terms[taken, members])
    roughness = problem.roughness(weights, q)
    return Trained(weights * problem.scale.permute(1, 2, 0, 3), q, torch.stack(history, dim=1), roughness, steps)
