"""The default network's hidden layer: tanh neurons, fixed and evenly laid out over warped time."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from pinnbio.device import Array, Device
from pinnbio.shapes import Floats

SHARPNESS = 0.3  # a neuron's slope times the gap to its neighbour
OVERHANG = 4  # neurons beyond each end, without which the ends are resolved far worse than the middle
POINTS_PER_NEURON = 2
TABULATED = 32  # a width up to which the products of all neurons fit in the cache, and repay many members
SKETCH = np.linspace(0, 1, 129)  # the positions at which first guesses are drawn


@dataclass(frozen=True)
class Warp:
    """s = log(1 + bend * u) / log(1 + bend), where u and s both run from 0 to 1 over the span.

    Even steps in s crowd towards early times as `bend` grows. The layer is the same for every table, so members
    with different sampling times can share a batch.
    """

    origin: float
    span: float
    bend: float

    @classmethod
    def fitted(cls, origin: float, end: float, times: Floats) -> "Warp":
        """The warp from `origin` to `end` under which the sampling times are most even."""
        times = np.union1d(times[times > origin], [end])
        even, bends = np.arange(1, len(times) + 1) / len(times), np.logspace(-1, 12, 53)[:, None]
        shown = slice(None, None, 1 + len(times) // 1000)
        positions = np.log1p(bends * (times[shown] - origin) / (end - origin)) / np.log1p(bends)
        return cls(
            origin, float(end - origin), float(bends[np.square(positions - even[shown]).sum(axis=1).argmin(), 0])
        )

    def position(self, t: Floats) -> Floats:
        return np.log1p(self.bend * (t - self.origin) / self.span) / np.log1p(self.bend)

    def time(self, s: Floats) -> Floats:
        return self.origin + self.span * np.expm1(s * np.log1p(self.bend)) / self.bend

    def pace(self, s: Floats) -> Floats:
        """dt/ds."""
        return self.span * np.log1p(self.bend) * np.exp(s * np.log1p(self.bend)) / self.bend


class Layer:
    """`value` and `rate` [M, H] are the neurons and their slopes at the collocation points `grid`.

    Neighbouring neurons are nearly alike, so they are mixed to be orthonormal on the grid.
    """

    def __init__(self, width: int, device: Device) -> None:
        self.device, self.width, self.points = device, width, POINTS_PER_NEURON * width + 16
        even = np.linspace(0, 1, self.points)
        self.grid = 0.7 * even + 0.15 * (1 - np.cos(np.pi * even))  # denser at the ends, where the neurons are freest
        gaps = width - 2 - 2 * OVERHANG
        self._centres, self._slope = (np.arange(width - 1) - OVERHANG) / gaps, SHARPNESS * gaps
        neurons = self._neurons(self.grid)
        self.mixing = np.linalg.inv(np.linalg.qr(neurons, mode="r")) * self.points**0.5
        value, rate = neurons @ self.mixing, self._slope * (1 - neurons**2) @ self.mixing
        hats = (1 - np.abs(SKETCH[:, None] - self.grid) / SKETCH[1]).clip(0)
        self.projection = hats @ value / self.points  # from a curve on SKETCH to weights
        # This keeps what the neurons cannot express of a curve.
        self.roughening = device.put(np.eye(self.points) - value @ value.T / self.points)
        self.value, self.rate, self.identity = device.put(value), device.put(rate), device.put(np.eye(width))
        self.stiffness, self.anchor = device.put(rate.T @ rate), device.put(np.outer(value[0], value[0]))
        self._neurons_first = device.put(np.stack([value.T, rate.T]).copy())

    @cached_property
    def _table(self) -> Array:
        pairs = ((self.value, self.value), (self.rate, self.value), (self.value, self.rate))
        return self.device.xp.concatenate([a[:, :, None] * b[:, None] for a, b in pairs]).reshape(3 * self.points, -1)

    def products(self, both: Array, left: Array, right: Array) -> Array:
        """[..., H, H]: sums over the grid of value*value, rate*value and value*rate, under these weights [..., M]."""
        value, rate = self._neurons_first
        if self.width <= TABULATED and math.prod(both.shape[:-1]) > self.width / 2:
            weights = self.device.xp.concatenate([both, left, right], -1).reshape(-1, 3 * self.points)
            return (weights @ self._table).reshape(*both.shape[:-1], self.width, self.width)
        mixed = both[..., None, :] * value
        mixed += left[..., None, :] * rate
        total = mixed.reshape(-1, self.points) @ self.value
        total += self.device.xp.multiply(right[..., None, :], value, out=mixed).reshape(-1, self.points) @ self.rate
        return total.reshape(*mixed.shape[:-1], -1)

    def _neurons(self, s: Floats) -> Floats:
        hidden = np.tanh(self._slope * (s[..., None] - self._centres))
        return np.concatenate([hidden, np.ones_like(hidden[..., :1])], axis=-1)

    def at(self, s: Floats) -> Floats:
        """The mixed neurons [..., H] at any positions."""
        return self._neurons(s) @ self.mixing


@lru_cache(maxsize=8)
def layer_of(width: int, device: Device) -> Layer:
    return Layer(width, device)
