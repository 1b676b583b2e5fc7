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


@dataclass(frozen=True)
class Space:
    """value = unit * exp(q) for a positive parameter, and unit * sinh(q) for one that may be zero or negative.

    Either way a step of 1 in q is a factor of e far from zero, so one step size and one spread serve all.
    """

    start: Floats
    low: Floats
    high: Floats
    linear: Flags | bool = False  # positive parameters that take the second form too

    @cached_property
    def signed(self) -> Flags:
        return (self.low < 0) | (self.start == 0) | self.linear

    @cached_property
    def unit(self) -> Floats:
        reach = np.maximum(np.abs(self.low), np.abs(self.high))
        return np.where(self.start != 0, np.abs(self.start), np.minimum(reach / 10, 1.0))

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        return self.coordinates(self.low).clip(-FARTHEST), self.coordinates(self.high).clip(max=FARTHEST)

    @cached_property
    def centre(self) -> Floats:
        return self.coordinates(self.start)

    def coordinates(self, values: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.where(self.signed, np.arcsinh(values / self.unit), np.log(values / self.unit)).clip(-FARTHEST)

    def values(self, q: Floats) -> Floats:
        q = np.minimum(np.maximum(q, -FARTHEST), FARTHEST)
        return np.minimum(np.maximum(values_at(q, self.unit, self.signed), self.low), self.high)

    def slope(self, values: Floats) -> Floats:
        """d value / d q."""
        return slope_at(values, self.unit, self.signed)

    def box(self, factor: float) -> tuple[Floats, Floats]:
        """The coordinates within `factor` of the start and within the bounds."""
        low, high = self.bounds
        return np.maximum(self.centre - np.log(factor), low), np.minimum(self.centre + np.log(factor), high)

    def only(self, places: Ints) -> "Space":
        return Space(self.start[places], self.low[places], self.high[places], self.signed[places])
