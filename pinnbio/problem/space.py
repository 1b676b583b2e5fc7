"""The coordinates in which parameters are searched."""

from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from pinnbio.shapes import Flags, Floats, Ints

FARTHEST = 200.0  # no coordinate goes beyond this, so no value overflows


def values_at(q: Any, unit: Any, signed: Any, xp: ModuleType = np) -> Any:
    """Return the values at the coordinates `q`, in NumPy or in torch, without regard to bounds."""
    return unit * xp.where(signed, xp.sinh(q), xp.exp(q))


def slope_at(values: Any, unit: Any, signed: Any, xp: ModuleType = np) -> Any:
    """Return d value / d q at these values, in NumPy or in torch."""
    return xp.where(signed, xp.hypot(values, unit), values)


def units_of(start: Floats, low: Floats, high: Floats) -> Floats:
    """Return each parameter's size: that of its start, or for a start of 0, a tenth of its bounds and at most 1."""
    reach = np.maximum(np.abs(low), np.abs(high))
    return np.where(start != 0, np.abs(start), np.minimum(reach / 10, 1.0))


@dataclass(frozen=True, eq=False)
class Space:
    """value = unit * exp(q) for a positive parameter, and unit * sinh(q) for a `signed` one, which may be 0 or less.

    Either way a step of 1 in q is a factor of e far from zero, so one step size and one spread serve all.
    """

    start: Floats
    low: Floats
    high: Floats
    signed: Flags
    unit: Floats

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """The lowest and the highest coordinates."""
        return self.coordinates(self.low), np.minimum(self.coordinates(self.high), FARTHEST)

    @cached_property
    def centre(self) -> Floats:
        """The coordinates of the start."""
        return self.coordinates(self.start)

    def coordinates(self, values: Floats) -> Floats:
        scaled = values / self.unit
        with np.errstate(all="ignore"):
            return np.maximum(np.where(self.signed, np.arcsinh(scaled), np.log(scaled)), -FARTHEST)

    def values(self, q: Floats) -> Floats:
        q = np.minimum(np.maximum(q, -FARTHEST), FARTHEST)
        return np.minimum(np.maximum(values_at(q, self.unit, self.signed), self.low), self.high)

    def slope(self, values: Floats) -> Floats:
        """Return d value / d q."""
        return slope_at(values, self.unit, self.signed)

    def box(self, factor: float) -> tuple[Floats, Floats]:
        """Return the lowest and highest coordinates within `factor` of the start and within the bounds."""
        low, high = self.bounds
        return np.maximum(self.centre - np.log(factor), low), np.minimum(self.centre + np.log(factor), high)

    def only(self, places: Ints) -> "Space":
        return Space(self.start[places], self.low[places], self.high[places], self.signed[places], self.unit[places])
