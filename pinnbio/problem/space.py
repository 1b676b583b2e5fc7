"""The coordinates in which parameters are searched."""

from dataclasses import dataclass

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

    @property
    def signed(self) -> Flags:
        return (self.low < 0) | (self.start == 0)

    @property
    def unit(self) -> Floats:
        reach = np.maximum(np.abs(self.low), np.abs(self.high))
        return np.where(self.start != 0, np.abs(self.start), np.minimum(reach / 10, 1.0))

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        return self.coordinates(self.low), self.coordinates(self.high)

    def coordinates(self, values: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.where(self.signed, np.arcsinh(values / self.unit), np.log(values / self.unit))

    def values(self, q: Floats) -> Floats:
        q = q.clip(-FARTHEST, FARTHEST)
        return (self.unit * np.where(self.signed, np.sinh(q), np.exp(q))).clip(self.low, self.high)

    def slope(self, values: Floats) -> Floats:
        """d value / d q."""
        return np.where(self.signed, np.hypot(values, self.unit), values)

    def box(self, factor: float) -> tuple[Floats, Floats]:
        """The coordinates within `factor` of the start and within the bounds."""
        centre, (low, high) = self.coordinates(self.start), self.bounds
        return np.maximum(centre - np.log(factor), low), np.minimum(centre + np.log(factor), high)

    def draw(self, seed: int, factor: float) -> Floats:
        """A member's starting values: log-uniform within `factor` of the start."""
        return self.values(np.random.default_rng(seed).uniform(*self.box(factor)))

    def only(self, places: Ints) -> "Space":
        return Space(self.start[places], self.low[places], self.high[places])
