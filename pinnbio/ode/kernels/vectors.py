"""Weighted sums of a step's stages, which are most of the solver's own arithmetic."""

from pinnbio.compiled.structs import Matrix, Vector, kernel


@kernel
def combine(
    result: Vector, base: Vector, factor: float, weights: Vector, rows: Matrix, count: int, length: int
) -> None:
    """Write `base` plus `factor` times the weighted sum of the first `count` rows.

    The length is a multiple of 4. Four sums side by side become one vector instruction.
    """
    for i in range(0, length, 4):
        first = second = third = fourth = 0.0
        for j in range(count):
            row = rows[j][i:]
            first += weights[j] * row[0]
            second += weights[j] * row[1]
            third += weights[j] * row[2]
            fourth += weights[j] * row[3]
        first = base[i] + factor * first
        second = base[i + 1] + factor * second
        third = base[i + 2] + factor * third
        fourth = base[i + 3] + factor * fourth
        result[i] = first
        result[i + 1] = second
        result[i + 2] = third
        result[i + 3] = fourth
