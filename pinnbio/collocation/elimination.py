"""Solves the normal equations of the weights, which is nearly all of a step's arithmetic, on the run's device.

Within an experiment the segments form a block-tridiagonal system, which block Gaussian elimination (the Thomas
algorithm) solves at a cost linear in their number. `kernels/normal.py` describes the factors, the border and the links.
"""

from collections.abc import Callable

import numpy as np

from pinnbio.collocation.kernels.batch import solve_systems
from pinnbio.collocation.kernels.normal import AT_START, ENDS
from pinnbio.collocation.kernels.structs import Systems
from pinnbio.collocation.layer import Layer
from pinnbio.compiled.rows import run_rows
from pinnbio.device import Array, Device
from pinnbio.shapes import Floats, Ints

SMALL_BATCH = 5e7  # systems times their size cubed: about 2 ms, below which other threads would save little

# It takes which systems are wanted [S], their neurons at the data [S, T, H], their factors [S, X, X, F] and their
# right-hand sides [S, sides, X, H], and returns the solutions. Those are NaN where a matrix is not positive definite.
Solver = Callable[[Ints, Floats, Floats, Floats], Floats]


def is_small(systems: int, size: int) -> bool:
    """Tell whether so many systems, each in `size` weights, are too little work to share among threads."""
    return systems * size**3 < SMALL_BATCH


def solve_in_kernels(layer: Layer, is_wanted: Ints, data_neurons: Floats, factors: Floats, sides: Floats) -> Floats:
    """Be a `Solver` on the CPU."""
    count, right_sides, states, width = sides.shape
    solutions = sides.copy()
    systems = Systems(
        neurons=layer.neurons,
        states=states,
        times=data_neurons.shape[1],
        right_sides=right_sides,
        is_wanted=is_wanted,
        data_neurons=np.ascontiguousarray(data_neurons).reshape(count, -1),
        factors=np.ascontiguousarray(factors).reshape(count, -1),
        solutions=solutions.reshape(count, -1),
    )
    run_rows(solve_systems, systems, count, is_small(count, states * width))
    return solutions


def solve_in_torch(
    device: Device, layer: Layer, is_wanted: Ints, data_neurons: Floats, factors: Floats, sides: Floats
) -> Floats:
    """Be a `Solver` on one of PyTorch's devices."""
    torch = device.xp
    wanted = np.flatnonzero(is_wanted)
    _, right_sides, states, width = sides.shape
    value = device.put(layer.value)
    slope = device.put(layer.slope)
    at_ends = device.put(layer.value[[0, -1]])
    at_data = device.put(data_neurons[wanted])[:, None, None]
    lengths = [ENDS, layer.points, layer.points, layer.points, at_data.shape[-2]]
    on_ends, on_values, on_slope_value, on_slopes, on_data = device.put(factors[wanted]).split(lengths, dim=-1)

    def summed(left: Array, factor: Array, right: Array) -> Array:
        return (left.mT * factor[..., None, :]) @ right

    mixed = summed(slope, on_slope_value, value)  # [S, X, X, H, H]
    blocks = mixed + mixed.transpose(1, 2).mT
    blocks += summed(at_ends, on_ends, at_ends)
    blocks += summed(value, on_values, value)
    blocks += summed(slope, on_slopes, slope)
    blocks += summed(at_data, on_data, at_data)

    matrices = blocks.transpose(2, 3).reshape(len(wanted), states * width, states * width)
    columns = device.put(sides[wanted]).flatten(2).mT
    triangles, failed = torch.linalg.cholesky_ex(matrices)
    solved = torch.cholesky_solve(columns, triangles).where(failed[:, None, None] == 0, np.nan)
    solutions = sides.copy()
    solutions[wanted] = device.get(solved.mT).reshape(len(wanted), right_sides, states, width)
    return solutions


def solve_experiments(
    solve: Solver, layer: Layer, is_wanted: Ints, data_neurons: Floats, factors: Floats, border: Floats, links: Floats
) -> Floats:
    """Solve for each row of the border. The arrays' first axes count the experiments and their segments."""
    _, segments, sides, states, _ = border.shape
    if segments == 1:
        return solve(is_wanted, data_neurons[:, 0], factors[:, 0], border[:, 0])[:, None]

    at_start = layer.value[0]
    at_end = layer.value[-1]
    # Each segment is also solved for a pull on each state's end, which is how the next segment acts on it.
    end_pulls = np.broadcast_to(np.eye(states)[..., None] * at_end, (len(border), states, states, layer.width))
    solutions: list[Floats] = []
    for segment in range(segments):
        own_sides = np.concatenate([border[:, segment], end_pulls], axis=1)
        if solutions:
            link = links[:, segment]
            carried = solutions[-1] @ at_end @ link.mT  # [experiments, sides + X, X]
            factors[:, segment, :, :, AT_START] -= link @ carried[:, sides:]
            own_sides[:, :sides] -= carried[:, :sides, :, None] * at_start
        solutions.append(solve(is_wanted, data_neurons[:, segment], factors[:, segment], own_sides))

    solved = np.stack([solution[:, :sides] for solution in solutions], axis=1)
    for segment in reversed(range(1, segments)):
        on_end = solved[:, segment] @ at_start @ links[:, segment]  # [experiments, sides, X]
        solved[:, segment - 1] -= np.einsum("esi,eijh->esjh", on_end, solutions[segment - 1][:, sides:])
    return solved
