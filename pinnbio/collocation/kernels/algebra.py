"""Products and Cholesky's factorisation of matrices that are too small for a library's set-up to repay."""

import math

from pinnbio.compiled.blocks import Four, One, Sixteen, Sized, read_block, total, write_block
from pinnbio.compiled.structs import Matrix, Vector, as_matrix, kernel
from pinnbio.compiled.workspace import add_multiple

TILE_ROWS = 4  # a tile of a product is kept in registers, and this is as much as they hold
TILE_COLUMNS = 16


@kernel
def long_dot(first: Vector, second: Vector, count: int) -> float:
    """Return the scalar product, several numbers at a time."""
    result = 0.0
    done = count - count % 16
    if done:
        sums = read_block(first, Sixteen) * read_block(second, Sixteen)
        for i in range(16, done, 16):
            sums += read_block(first[i:], Sixteen) * read_block(second[i:], Sixteen)
        result = total(sums)
    while done + 4 <= count:
        result += total(read_block(first[done:], Four) * read_block(second[done:], Four))
        done += 4
    for i in range(done, count):
        result += first[i] * second[i]
    return result


@kernel
def _add_tile(
    target: Matrix, left: Matrix, right: Matrix, depth: int, row: int, column: int, kind: type[Sized]
) -> None:
    first = read_block(target[row][column:], kind)
    second = read_block(target[row + 1][column:], kind)
    third = read_block(target[row + 2][column:], kind)
    fourth = read_block(target[row + 3][column:], kind)
    for k in range(depth):
        factors = left[k][row:]
        block = read_block(right[k][column:], kind)
        first += factors[0] * block
        second += factors[1] * block
        third += factors[2] * block
        fourth += factors[3] * block
    write_block(target[row][column:], first)
    write_block(target[row + 1][column:], second)
    write_block(target[row + 2][column:], third)
    write_block(target[row + 3][column:], fourth)


@kernel
def _add_strip(
    target: Matrix, left: Matrix, right: Matrix, depth: int, rows: int, column: int, kind: type[Sized]
) -> None:
    """Add one block of columns of the product."""
    in_tiles = rows - rows % TILE_ROWS
    for row in range(0, in_tiles, TILE_ROWS):
        _add_tile(target, left, right, depth, row, column, kind)
    for row in range(in_tiles, rows):
        sums = read_block(target[row][column:], kind)
        for k in range(depth):
            sums += left[k, row] * read_block(right[k][column:], kind)
        write_block(target[row][column:], sums)


@kernel
def add_product(target: Matrix, left: Matrix, right: Matrix, depth: int, rows: int, columns: int) -> None:
    """Add the transpose of `left` [depth, rows] times `right` [depth, columns] to `target` [rows, columns]."""
    in_sixteens = columns - columns % 16
    in_fours = columns - columns % 4
    for column in range(0, in_sixteens, 16):
        _add_strip(target, left, right, depth, rows, column, Sixteen)
    for column in range(in_sixteens, in_fours, 4):
        _add_strip(target, left, right, depth, rows, column, Four)
    for column in range(in_fours, columns):
        _add_strip(target, left, right, depth, rows, column, One)


@kernel
def scale_by(vector: Vector, factor: float, count: int) -> None:
    in_fours = count - count % 4
    for i in range(0, in_fours, 4):
        write_block(vector[i:], factor * read_block(vector[i:], Four))
    for i in range(in_fours, count):
        vector[i] *= factor


@kernel
def factorise(memory: Vector, stride: int, size: int, scratch: Vector) -> bool:
    """Overwrite a matrix's upper triangle with its Cholesky factor, and tell whether it is positive definite.

    This is the left-looking method, a few rows at a time. It spoils the lower triangle. The matrix's rows are `stride`
    apart, and `scratch` holds TILE_ROWS numbers for each.
    """
    matrix = as_matrix(memory, stride)
    negated = as_matrix(scratch, TILE_ROWS)
    for first in range(0, size, TILE_ROWS):
        end = min(first + TILE_ROWS, size)
        for k in range(first):
            for i in range(first, end):
                negated[k, i - first] = -matrix[k, i]
        # Whole tiles are quicker than their parts, so the product may begin left of the diagonal.
        column = first - first % TILE_COLUMNS
        panel = as_matrix(matrix[first][column:], stride)
        add_product(panel, negated, as_matrix(memory[column:], stride), first, end - first, size - column)
        for i in range(first, end):
            row = matrix[i]
            if not row[i] > 0.0:
                return False
            scale_by(row[first:], 1.0 / math.sqrt(row[i]), size - first)
            for later in range(i + 1, end):
                add_multiple(matrix[later][first:], -row[later], row[first:], size - first)
    return True


@kernel
def solve_factorised(factor: Matrix, sides: Matrix, count: int, size: int) -> None:
    """Overwrite `count` right-hand sides with their solutions, given the upper Cholesky factor of the matrix.

    Each number of a solution waits for the one before it, so the sides take turns.
    """
    for i in range(size):
        reciprocal = 1.0 / factor[i, i]
        for side in range(count):
            sides[side, i] *= reciprocal
            add_multiple(sides[side][i + 1 :], -sides[side, i], factor[i][i + 1 :], size - i - 1)
    for i in range(size - 1, -1, -1):
        reciprocal = 1.0 / factor[i, i]
        for side in range(count):
            known = long_dot(factor[i][i + 1 :], sides[side][i + 1 :], size - i - 1)
            sides[side, i] = (sides[side, i] - known) * reciprocal
