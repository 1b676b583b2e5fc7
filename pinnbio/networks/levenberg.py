"""Levenberg-Marquardt on the collocation problem, while the physics weight rises. Each member has its own damping."""

from dataclasses import dataclass

import numpy as np

from pinnbio.device import Array, Device
from pinnbio.networks.collocation import Collocation, Normal
from pinnbio.shapes import Floats, Ints

STEP_SIZES = (1.0, 0.3, 0.1)
FIRST_DAMPING = 1e-2
SETTLING = 5  # steps before a hidden state's curve says more about its size than the first guess did
CALM, SKIP = 0.05, 4  # a step in q below CALM moves a member SKIP places along the schedule
ROUGH = 0.1  # the share of the physics loss that is roughness, from which more weight would only bend the curve
INITIAL_WEIGHT = 10.0  # of the initial values, until the physics weight passes it


@dataclass(frozen=True)
class Trained:
    weights: Floats  # [B, E, X, H] in the states' own units
    q: Floats  # [B, K]
    history: Floats  # [B, steps, 3] the loss terms before each step and after the last
    roughness: Floats  # [B] if that ended the rise of the physics weight, and else 0
    steps: Ints  # [B] after which a member's history only repeats


class _Elimination:
    """Solves for the weights: a block for each experiment, or a chain of blocks for its pieces."""

    def __init__(self, normal: Normal, device: Device) -> None:
        self._normal, self._xp = normal, device.xp
        if (links := normal.links) is None:
            self.border, self.solved = normal.border, device.solve(normal.weights, normal.border)
            return
        pieces, count = links.shape[2], normal.border.shape[-1]
        blocks, borders = (part.reshape(*links.shape[:3], *part.shape[2:]) for part in (normal.weights, normal.border))
        ends, solved = self._xp.broadcast_to(normal.ends, links[:, :, 0].shape), list[Array]()
        for piece in range(pieces):
            if piece:
                carried = links[:, :, piece] @ (ends.mT @ solved[-1])
                blocks[:, :, piece] -= carried[..., count:] @ links[:, :, piece].mT
                borders[:, :, piece] -= carried[..., :count]
            solved.append(device.solve(blocks[:, :, piece], self._xp.concatenate([borders[:, :, piece], ends], -1)))
        self.border, self._by_end = borders.reshape(normal.border.shape), [own[..., count:] for own in solved]
        self.solved = self._xp.stack([own[..., :count] for own in solved], 2).reshape(normal.border.shape)

    def back(self, pull: Array) -> Array:
        steps, links = self.solved @ pull, self._normal.links
        if links is not None:
            steps = steps.reshape(*links.shape[:-1], 1)
            for piece in reversed(range(1, links.shape[2])):
                steps[:, :, piece - 1] -= self._by_end[piece - 1] @ (links[:, :, piece].mT @ steps[:, :, piece])
        return steps


def _summed(blocks: Array, binding: Array | None, count: int, device: Device) -> Array:
    """The pieces' blocks [B, E, slots, slots + 1] as one system [B, K, K + 1]."""
    if binding is None:
        return blocks.sum(1)
    columns = device.xp.concatenate([binding, device.xp.full_like(binding[..., :1], count)], -1)
    total, members = device.zeros(len(blocks), count, count + 1), device.put(range(len(blocks)))[:, None, None]
    for piece in range(blocks.shape[1]):
        total[members, binding[:, piece, :, None], columns[:, piece, None]] += blocks[:, piece]
    return total


def _step(normal: Normal, q: Array, limits: tuple[Array, Array], device: Device) -> tuple[Array, Array]:
    """The damped step. Each experiment's weights are eliminated first, which leaves a small system in q."""
    xp, (low, high), binding = device.xp, limits, normal.binding
    elimination = _Elimination(normal, device)
    schur = _summed(normal.corner - elimination.border[..., :-1].mT @ elimination.solved, binding, q.shape[1], device)
    gradient = schur[..., -1]
    free = ~xp.where(gradient > 0, q <= low, q >= high)
    curvature = schur[..., :-1] * (free[:, :, None] & free[:, None])
    curvature += normal.damping[:, None, None] * xp.eye(q.shape[1], dtype=q.dtype, device=device.name)
    dq = device.solve(curvature, (gradient * free)[..., None])[..., 0]
    shrink = 1 / xp.amax(abs(dq), 1).clip(min=1)[:, None]  # no parameter moves by more than a factor of e
    dq = xp.minimum(xp.maximum(q - dq * shrink, low), high) - q
    pull = device.zeros(*normal.corner.shape[:2], normal.corner.shape[-1], 1)
    pull[..., :-1, 0] = dq[:, None] if binding is None else dq[device.put(range(len(q)))[:, None, None], binding]
    pull[..., -1, 0] = shrink
    return -elimination.back(pull), dq


@np.errstate(all="ignore")
def train(problem: Collocation, weights: Array, q: Array, limits: tuple[Array, Array], schedule: Floats) -> Trained:
    """Train through the `schedule` of physics weights, keeping q within its limits.

    A member whose step changes little has converged at that weight, and skips ahead. One whose network is too narrow
    for more weight stays at its own, and ends once it has converged there.
    """
    device, xp = problem.device, problem.device.xp
    members, last = device.put(range(len(q))), len(schedule) - 1
    sizes, damping = device.put(STEP_SIZES)[:, None, None], device.put([FIRST_DAMPING] * len(q))
    change = device.put([0.2, 2.0, 2.0, 10.0])  # of the damping, by the size taken or, last, by none
    emphases = device.put(np.column_stack([np.ones_like(schedule), schedule, schedule.clip(INITIAL_WEIGHT)]))
    level, position, steps, roughness, history = 0 * members, 0 * members, 0 * members, 0 * damping, list[Array]()
    while (running := position <= last).any():
        emphasis = emphases[level.clip(max=last)]
        if len(history) >= SETTLING:
            weights = problem.rescale(weights, running)
        normal = problem.linearise(weights, q, emphasis, damping)
        dw, dq = _step(normal, q, limits, device)
        tried_weights, tried_q = weights + sizes[..., None, None] * dw.reshape(weights.shape), q + sizes * dq
        terms = problem.terms(tried_weights, tried_q)
        cost, before = (terms * emphasis).sum(-1), (normal.terms * emphasis).sum(-1)
        cost, before = xp.where(cost < np.inf, cost, np.inf), xp.where(before < np.inf, before, np.inf)
        best = cost.argmin(0)
        moved = running & (cost[best, members] < before)
        weights = xp.where(moved[:, None, None, None], tried_weights[best, members], weights)
        q = xp.where(moved[:, None], tried_q[best, members], q)
        calm = (xp.amax(abs(dq), 1) < CALM) & (damping < FIRST_DAMPING) & (cost[0] < 1.01 * before)
        damping = (damping * change[xp.where(moved, best, -1)]).clip(1e-10, 1e6)
        rough = normal.roughness > ROUGH * normal.terms[:, 1]
        roughness = xp.where(running, normal.roughness * rough, roughness)
        position += xp.where(calm, xp.where(rough, last + 1, SKIP), 1)
        level += xp.where(calm, SKIP, 1) * ~rough
        steps += running
        history.append(normal.terms)
    history.append(xp.where(moved[:, None], terms[best, members], normal.terms))
    unscaled = weights * problem.scale[..., 0, 0].T[:, None, :, None]
    return Trained(*map(device.get, (unscaled, q, xp.stack(history, 1), roughness, steps)))
