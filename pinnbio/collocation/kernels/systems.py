"""Sums one segment's factors, which `normal.py` describes, to the matrix of its weights."""

from pinnbio.collocation.kernels.algebra import TILE_COLUMNS, add_product
from pinnbio.collocation.kernels.normal import AT_END, AT_START, ENDS
from pinnbio.collocation.kernels.structs import Systems
from pinnbio.compiled.blocks import Four, One, Sixteen, Sized, read_block, write_block
from pinnbio.compiled.structs import Matrix, Struct, Vector, as_matrix, kernel
from pinnbio.compiled.workspace import fill


class Pair(Struct):
    """The part [H, H] of the matrix that belongs to a pair of states."""

    memory: Vector
    stride: int
    width: int
    is_diagonal: bool  # then only its upper triangle is needed
    strip: Matrix  # [points, TILE_COLUMNS] scratch memory


@kernel
def _are_zero(factors: Vector, count: int) -> bool:
    point = 0
    while point < count and factors[point] == 0.0:
        point += 1
    return point == count


@kernel
def _weigh(target: Vector, factor: float, row: Vector, other_factor: float, other: Vector, kind: type[Sized]) -> None:
    write_block(target, factor * read_block(row, kind) + other_factor * read_block(other, kind))


@kernel
def _add_sum(pair: Pair, neurons: Matrix, factors: Vector, others: Matrix, other_factors: Vector, count: int) -> None:
    """Add up, over some points, the neurons times themselves and the neurons times the others, each by its factors."""
    if _are_zero(factors, count) and _are_zero(other_factors, count):
        return
    for first in range(0, pair.width, TILE_COLUMNS):
        columns = min(TILE_COLUMNS, pair.width - first)
        for point in range(count):
            target = pair.strip[point]
            row = neurons[point][first:]
            other = others[point][first:]
            if columns == TILE_COLUMNS:
                _weigh(target, factors[point], row, other_factors[point], other, Sixteen)
            else:
                in_fours = columns - columns % 4
                for i in range(0, in_fours, 4):
                    _weigh(target[i:], factors[point], row[i:], other_factors[point], other[i:], Four)
                for i in range(in_fours, columns):
                    _weigh(target[i:], factors[point], row[i:], other_factors[point], other[i:], One)
        rows = first + columns if pair.is_diagonal else pair.width
        add_product(as_matrix(pair.memory[first:], pair.stride), neurons, pair.strip, count, rows, columns)


@kernel
def write_matrix(systems: Systems, row: int, memory: Vector, pair: Pair, zeros: Vector) -> None:
    """Write the upper triangle of one system's matrix, whose rows are as far apart as the pair's."""
    states = systems.states
    width = systems.neurons.width
    points = systems.neurons.points
    value = systems.neurons.value
    slope = systems.neurons.slope
    at_end = as_matrix(value[points - 1], width)
    at_data = as_matrix(systems.data_neurons[row], width)
    factors = as_matrix(systems.factors[row], ENDS + 3 * points + systems.times)
    fill(memory, states * width * pair.stride, 0.0)
    for i in range(states):
        for j in range(i, states):
            pair.memory = memory[(i * pair.stride + j) * width :]
            pair.is_diagonal = i == j
            own = factors[i * states + j]
            mirrored = factors[j * states + i]
            _add_sum(pair, value, own[AT_START:], value, zeros, 1)
            _add_sum(pair, at_end, own[AT_END:], at_end, zeros, 1)
            _add_sum(pair, value, own[ENDS:], slope, mirrored[ENDS + points :], points)
            _add_sum(pair, slope, own[ENDS + 2 * points :], value, own[ENDS + points :], points)
            _add_sum(pair, at_data, own[ENDS + 3 * points :], at_data, zeros, systems.times)
