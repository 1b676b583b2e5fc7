"""Solves the normal equations for a step in the weights and the coordinates.

Experiments share only the parameters. So each experiment's weights are eliminated first, which leaves a small system
in the coordinates: the Schur complement. Within an experiment the segments form a block-tridiagonal system, which
block Gaussian elimination (the Thomas algorithm) solves at a cost linear in their number.
"""

from pinnbio.collocation.normal import NormalEquations
from pinnbio.device import Array, Device


class _Elimination:
    """Solves the weights' blocks for the columns of the border. It overwrites those blocks and the border.

    `border` and `solved` [B, E, X*H, slots + 1] are the columns and the solutions after forward elimination.
    """

    def __init__(self, normal: NormalEquations, device: Device) -> None:
        self._links = normal.links
        if normal.links is None:
            self.border = normal.border
            self.solved = device.solve(normal.weights, normal.border)
        else:
            self._eliminate_segments(normal, normal.links, device)

    def _eliminate_segments(self, normal: NormalEquations, links: Array, device: Device) -> None:
        xp = device.xp
        by_segment = links.shape[:3]  # members, experiments, segments
        blocks = normal.weights.reshape(*by_segment, *normal.weights.shape[2:])
        borders = normal.border.reshape(*by_segment, *normal.border.shape[2:])
        columns = borders.shape[-1]
        ends = xp.broadcast_to(normal.ends, links[:, :, 0].shape)
        solutions: list[Array] = []  # of each segment: for the border's columns, then for those of `ends`
        for segment in range(links.shape[2]):
            if solutions:
                link = links[:, :, segment]
                carried = link @ (ends.mT @ solutions[-1])
                blocks[:, :, segment] -= carried[..., columns:] @ link.mT
                borders[:, :, segment] -= carried[..., :columns]
            solutions.append(device.solve(blocks[:, :, segment], xp.concatenate([borders[:, :, segment], ends], -1)))
        self.border = borders.reshape(normal.border.shape)
        self.solved = xp.stack([solution[..., :columns] for solution in solutions], 2).reshape(normal.border.shape)
        self._solved_ends = [solution[..., columns:] for solution in solutions]

    def substitute_back(self, combination: Array) -> Array:
        """Return the solution for a combination [B, E, slots + 1, 1] of the border's columns."""
        solution = self.solved @ combination
        if self._links is None:
            return solution
        solution = solution.reshape(*self._links.shape[:-1], 1)
        for segment in reversed(range(1, self._links.shape[2])):
            through_link = self._links[:, :, segment].mT @ solution[:, :, segment]
            solution[:, :, segment - 1] -= self._solved_ends[segment - 1] @ through_link
        return solution


def _sum_by_coordinate(blocks: Array, binding: Array | None, count: int, device: Device) -> Array:
    """Add up the segments' blocks [B, E, slots, slots + 1] to one system [B, K, K + 1] in `count` coordinates."""
    if binding is None:
        return blocks.sum(1)
    columns = device.xp.concatenate([binding, device.xp.full_like(binding[..., :1], count)], -1)
    members = device.put(range(len(blocks)))[:, None, None]
    total = device.zeros(len(blocks), count, count + 1)
    for segment in range(blocks.shape[1]):
        total[members, binding[:, segment, :, None], columns[:, segment, None]] += blocks[:, segment]
    return total


def damped_step(normal: NormalEquations, q: Array, low: Array, high: Array, device: Device) -> tuple[Array, Array]:
    """Return the steps in the weights and in the coordinates `q` [B, K], which stay between `low` and `high`.

    A coordinate on a bound is held there while the gradient pushes it outwards.
    """
    xp = device.xp
    count = q.shape[1]
    elimination = _Elimination(normal, device)
    by_segment = normal.corner - elimination.border[..., :-1].mT @ elimination.solved
    schur = _sum_by_coordinate(by_segment, normal.binding, count, device)

    gradient = schur[..., -1]
    free = ~xp.where(gradient > 0, q <= low, q >= high)
    curvature = schur[..., :-1] * (free[:, :, None] & free[:, None])
    curvature += normal.damping[:, None, None] * xp.eye(count, dtype=q.dtype, device=device.name)
    uphill = device.solve(curvature, (gradient * free)[..., None])[..., 0]
    # No coordinate moves by more than 1, a factor of e in its parameter, over which the linear model is fair.
    shortening = 1 / xp.amax(abs(uphill), 1).clip(min=1)[:, None]
    q_step = xp.minimum(xp.maximum(q - uphill * shortening, low), high) - q

    combination = device.zeros(*normal.corner.shape[:2], normal.corner.shape[-1], 1)
    if normal.binding is None:
        combination[..., :-1, 0] = q_step[:, None]
    else:
        members = device.put(range(len(q)))[:, None, None]
        combination[..., :-1, 0] = q_step[members, normal.binding]
    combination[..., -1, 0] = shortening
    return -elimination.substitute_back(combination), q_step
