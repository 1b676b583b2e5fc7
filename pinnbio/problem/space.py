"""The coordinates in which parameters are searched."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinnbio.shapes import Flags, Floats, Ints

FARTHEST = 200.0  # no coordinate goes beyond this, so no value overflows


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
        return np.minimum(np.maximum(self.unit * np.where(self.signed, np.sinh(q), np.exp(q)), self.low), self.high)

    def slope(self, values: Floats) -> Floats:
        """d value / d q."""
        return np.where(self.signed, np.hypot(values, self.unit), values)

    def box(self, factor: float) -> tuple[Floats, Floats]:
        """The coordinates within `factor` of the start and within the bounds."""
        low, high = self.bounds
        return np.maximum(self.centre - np.log(factor), low), np.minimum(self.centre + np.log(factor), high)

    def only(self, places: Ints) -> "Space":
        return Space(self.start[places], self.low[places], self.high[places], self.signed[places])
