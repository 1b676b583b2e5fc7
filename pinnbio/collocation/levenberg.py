"""Levenberg-Marquardt on the collocation problem, while the physics weight rises. Each member has its own damping."""

from dataclasses import dataclass

import numpy as np

from pinnbio.collocation.equations import Collocation, Normal
from pinnbio.device import Array, Device
from pinnbio.shapes import Floats

STEP_SIZES = (1.0, 0.3, 0.1)
FIRST_DAMPING, DAMPING_CHANGES = 1e-2, (0.2, 2.0, 2.0, 10.0)  # by the size of step taken or, last, by none
LEAVING = 0.15  # the share of a batch that must have ended before it shrinks
SETTLING = 5  # steps before a hidden state's curve says more about its size than the first guess did
CALM, SKIP = 0.05, 4  # a step in q below CALM moves a member SKIP places along the schedule
ROUGH = 0.1  # the share of the physics loss that is roughness, from which more weight would only bend the curve
INITIAL_WEIGHT = 10.0  # of the initial values, until the physics weight passes it


@dataclass(frozen=True)
class Trained:
    """One member's network."""

    weights: Floats  # [E, X, H] in the states' own units
    q: Floats
    history: Floats  # [steps + 1, 3] the loss terms before each step and after the last
    roughness: float  # if the network was too narrow for more physics weight, and else 0

    @property
    def loss(self) -> float:
        return total if (total := float(self.history[-1].sum())) < np.inf else np.inf


@dataclass
class _State:
    """Of the members [B] that are still in the batch."""

    weights: Array
    q: Array
    low: Array
    high: Array
    damping: Array
    roughness: Array
    level: Array  # the place of its physics weight in the schedule
    position: Array  # and the share of the schedule that it has used up
    steps: Array
    history: Array  # [B, schedule + 1, 3]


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


def _advance(problem: Collocation, own: _State, emphases: Array, sizes: Array, change: Array) -> None:
    """One step of each member that is running.

    A member whose step changes little has converged at its weight, and skips ahead. One whose network is too narrow
    for more weight stays at its own, and ends once it has converged there.
    """
    xp, last, members = problem.device.xp, len(emphases) - 1, problem.device.put(np.arange(len(own.q)))
    running, emphasis = own.position <= last, emphases[own.level.clip(max=last)]
    weights = problem.rescale(own.weights, running & (own.steps >= SETTLING))
    normal = problem.linearise(weights, own.q, emphasis, own.damping)
    dw, dq = _step(normal, own.q, (own.low, own.high), problem.device)
    tried_weights, tried_q = weights + sizes[..., None, None] * dw.reshape(weights.shape), own.q + sizes * dq
    terms = xp.concatenate([problem.terms(tried_weights, tried_q), normal.terms[None]])
    cost = (terms * emphasis).sum(-1)
    cost = xp.where(cost < np.inf, cost, np.inf)
    best = cost[:-1].argmin(0)
    moved = running & (cost[best, members] < cost[-1])
    own.weights = xp.where(moved[:, None, None, None], tried_weights[best, members], weights)
    own.q, taken = xp.where(moved[:, None], tried_q[best, members], own.q), xp.where(moved, best, -1)
    own.history[members, own.steps] = normal.terms
    own.steps += running
    own.history[members, own.steps] = terms[taken, members]

    calm = (xp.amax(abs(dq), 1) < CALM) & (own.damping < FIRST_DAMPING) & (cost[0] < 1.01 * cost[-1])
    rough = normal.roughness > ROUGH * normal.terms[:, 1]
    own.damping = (own.damping * change[taken]).clip(1e-10, 1e6)
    own.roughness = xp.where(running, normal.roughness * rough, own.roughness)
    own.position += xp.where(calm, xp.where(rough, last + 1, SKIP), 1)
    own.level += xp.where(calm, SKIP, 1) * ~rough


@np.errstate(all="ignore")
def train(problem: Collocation, weights: Floats, q: Floats, limits: Floats, schedule: Floats) -> list[Trained]:
    """Train through the `schedule` of physics weights, keeping q within its `limits` [2, B, K]."""
    device, places, zeros, trained = problem.device, np.arange(len(q)), np.zeros(len(q), int), {}
    first = (weights, q, *limits, zeros + FIRST_DAMPING, zeros + 0.0, zeros, zeros, zeros)
    own = _State(*map(device.put, [*first, np.zeros((len(q), len(schedule) + 1, 3))]))
    emphases = device.put(np.column_stack([np.ones_like(schedule), schedule, schedule.clip(INITIAL_WEIGHT)]))
    sizes, change = device.put(STEP_SIZES)[:, None, None], device.put(DAMPING_CHANGES)
    while len(places):
        _advance(problem, own, emphases, sizes, change)
        if (done := device.get(own.position) >= len(schedule)).mean() >= LEAVING:
            unscaled = own.weights * problem.scale[..., 0, 0].T[:, None, :, None]
            parts = [device.get(part)[done] for part in (unscaled, own.q, own.history, own.steps, own.roughness)]
            for place, final, found, history, steps, roughness in zip(places[done], *parts, strict=True):
                trained[place] = Trained(final, found, history[: steps + 1], float(roughness))
            places, kept = places[~done], device.put(np.flatnonzero(~done))
            own = _State(*(array[kept] for array in vars(own).values()))
            problem.keep(kept)
    return [trained[place] for place in range(len(q))]
