"""The zeros and turning points of a function of time, found by looking at it on ever finer grids."""

from collections.abc import Callable, Sequence

import numpy as np

from pinnbio.ode.check.system import CannotCheck
from pinnbio.shapes import Floats, Ints

Curve = Callable[[Floats], Floats]

# The points of each grid in turn. No count is a multiple of another, so a period cannot hide from two of them.
GRIDS = (1009, 4273, 18_133, 76_963, 326_663)
ROUNDING = 1e-12  # a relative change between neighbours that is no rise or fall
ZOOM_POINTS = 33
ZOOMS = 14  # each narrows a bracket 16 times or more, which leaves the width of a float


def _turning_points(values: Floats) -> Ints:
    """Return the places at which a rise or a fall ends."""
    changes = np.diff(values)
    trend = np.where(np.abs(changes) > ROUNDING * np.abs(values[1:]), np.sign(changes), 0)
    return 1 + np.flatnonzero((trend[:-1] != 0) & (trend[1:] != trend[:-1]))


def _resolving_grid(curve: Curve, begin: float, end: float, corners: Sequence[float]) -> tuple[Floats, Floats]:
    """Return the first grid that shows no more turning points than the one before it, and the values on it."""
    seen = None
    for count in GRIDS:
        grid = np.union1d(np.linspace(begin, end, count), np.clip(corners, begin, end))
        values = curve(grid)
        turns = len(_turning_points(values))
        if seen is not None and turns == seen:
            return grid, values
        seen = turns
    raise CannotCheck


def _zoomed(curve: Curve, left: Floats, right: Floats) -> tuple[Floats, Floats]:
    """Return even grids [brackets, ZOOM_POINTS] between these ends, and the values on them."""
    grids = np.linspace(left, right, ZOOM_POINTS, axis=1)
    return grids, curve(grids.ravel()).reshape(grids.shape)


def _extremes(curve: Curve, left: Floats, right: Floats, direction: Floats) -> Floats:
    """Return the time of the largest value of `direction` times the curve in each bracket."""
    rows = np.arange(len(left))
    for _ in range(ZOOMS):
        grids, values = _zoomed(curve, left, right)
        best = (direction[:, None] * values).argmax(axis=1)
        left = grids[rows, np.maximum(best - 1, 0)]
        right = grids[rows, np.minimum(best + 1, ZOOM_POINTS - 1)]
    return grids[rows, best]


def _zeros(curve: Curve, left: Floats, right: Floats) -> Floats:
    """Return the first time in each bracket at which the curve's sign is no longer that of the left end."""
    rows = np.arange(len(left))
    for _ in range(ZOOMS):
        grids, values = _zoomed(curve, left, right)
        changed = np.sign(values) != np.sign(values[:, :1])
        changed[:, -1] = True
        first = np.maximum(changed.argmax(axis=1), 1)
        left = grids[rows, first - 1]
        right = grids[rows, first]
    return right


def landmarks(curve: Curve, begin: float, end: float, corners: Sequence[float]) -> list[float]:
    """Return the times of the curve's turning points and zeros. Its `corners` are known beforehand.

    The turning points come first, because a peak that barely passes 0 has both its zeros between two grid points.
    """

    def defined(times: Floats) -> Floats:
        return np.nan_to_num(curve(times), nan=0, posinf=1e300, neginf=-1e300)

    grid, values = _resolving_grid(defined, begin, end, corners)
    turns = _turning_points(values)
    extremes = _extremes(defined, grid[turns - 1], grid[turns + 1], np.sign(values[turns] - values[turns - 1]))
    grid = np.union1d(grid, extremes)
    crossings = np.flatnonzero(np.diff(np.sign(defined(grid))))
    return [*extremes.tolist(), *_zeros(defined, grid[crossings], grid[crossings + 1]).tolist()]
