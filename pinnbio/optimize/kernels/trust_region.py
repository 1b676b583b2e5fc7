"""The best step within a radius on a quadratic model, by the method of Moré and Sorensen (1983)."""

import math

from pinnbio.compiled.structs import Matrix, Vector, kernel
from pinnbio.compiled.workspace import add_multiple, dot, fill
from pinnbio.optimize.kernels.structs import Descent, Point

ROUNDING = 1e-14  # of each diagonal entry, which is added to it so that rounding leaves the curvature positive
OVERSHOOT = 1.05  # of the radius, by which a step is short enough
MOST_DAMPINGS = 20


@kernel
def _factorise(descent: Descent, point: Point, with_learned: bool, damping: float) -> bool:
    """Write the upper Cholesky factor of the free coordinates' curvature, and tell whether that is positive."""
    count = descent.free_count
    factor = descent.factor
    for i in range(count):
        k = descent.free[i]
        for j in range(i, count):
            factor[i, j] = point.curvature[k, descent.free[j]]
            if with_learned:
                factor[i, j] += descent.learned[k, descent.free[j]]
        factor[i, i] += damping + descent.ridge * descent.ridge + ROUNDING * count * point.curvature[k, k]
    for i in range(count):
        row = factor[i]
        if not row[i] > 0.0:
            return False
        reciprocal = 1.0 / math.sqrt(row[i])
        for j in range(i, count):
            row[j] *= reciprocal
        for j in range(i + 1, count):
            if row[j] != 0.0:  # parameters of different levels share no measurement
                add_multiple(factor[j][j:], -row[j], row[j:], count - j)
    return True


@kernel
def _solve_transposed(factor: Matrix, vector: Vector, count: int) -> None:
    for i in range(count):
        vector[i] /= factor[i, i]
        add_multiple(vector[i + 1 :], -vector[i], factor[i][i + 1 :], count - i - 1)


@kernel
def _solve(factor: Matrix, vector: Vector, count: int) -> None:
    for i in range(count - 1, -1, -1):
        vector[i] = (vector[i] - dot(factor[i][i + 1 :], vector[i + 1 :], count - i - 1)) / factor[i, i]


@kernel
def best_step(descent: Descent, point: Point, with_learned: bool, radius: float) -> float:
    """Write the step, and return the decrease that the model predicts for a step of any length.

    Return -1 if the model has no minimum.
    """
    count = descent.free_count
    step = descent.free_step
    whitened = descent.first_scratch
    damping = 0.0
    predicted = 0.0
    for attempt in range(MOST_DAMPINGS):
        if not _factorise(descent, point, with_learned, damping):
            return -1.0
        for i in range(count):
            step[i] = -point.gradient[descent.free[i]]
        _solve_transposed(descent.factor, step, count)
        if attempt == 0:
            predicted = 0.5 * dot(step, step, count)
        _solve(descent.factor, step, count)
        length = math.sqrt(dot(step, step, count))
        if not length > OVERSHOOT * radius:
            break
        for i in range(count):
            whitened[i] = step[i] / length
        _solve_transposed(descent.factor, whitened, count)
        damping += (length / radius - 1.0) / dot(whitened, whitened, count)
    fill(descent.step, descent.coordinates, 0.0)
    for i in range(count):
        descent.step[descent.free[i]] = step[i]
    return predicted
