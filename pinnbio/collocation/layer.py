"""The default network's hidden layer: tanh neurons, fixed and evenly laid out over warped time.

Only the output weights are trained, as in an extreme learning machine, so a curve is linear in them.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from pinnbio.device import Array, Device
from pinnbio.shapes import Floats

# A neuron's slope times the gap to its neighbour. Sharper neurons give rippled curves, and broader ones are so alike
# that rounding decides their weights.
SHARPNESS = 0.3
OVERHANG = 4  # neurons beyond each end, without which the ends are resolved far worse than the middle
# There are more collocation points than neurons, so that a curve cannot evade the physics between the points.
POINTS_PER_NEURON = 2
EXTRA_POINTS = 16
# The points are a blend of even and Chebyshev spacing: denser at the ends, where the neurons are freest.
EVEN_SHARE = 0.7
CHEBYSHEV_SHARE = 0.3
TABULATED = 32  # a width up to which the products of all neurons fit in the cache, and repay many members
SKETCH = np.linspace(0, 1, 129)  # the positions at which first guesses are drawn

BENDS = np.logspace(-1, 12, 53)  # the warps to choose from: from nearly even time to a log scale over twelve decades
ENOUGH_TIMES = 1000  # to choose a warp by


@dataclass(frozen=True)
class Warp:
    """Maps time to the position s = log(1 + bend * u) / log(1 + bend), where u and s run from 0 to 1 over the span.

    Even steps in s crowd towards early times as `bend` grows. The layer is the same for every table, so members
    with different sampling times can share a batch.
    """

    origin: float
    span: float
    bend: float

    @classmethod
    def fitted(cls, origin: float, end: float, times: Floats) -> "Warp":
        """Return the warp from `origin` to `end` under which the sampling times are most even."""
        times = np.union1d(times[times > origin], [end])
        even = np.arange(1, len(times) + 1) / len(times)
        stride = 1 + len(times) // ENOUGH_TIMES
        bends = BENDS[:, None]
        positions = np.log1p(bends * (times[::stride] - origin) / (end - origin)) / np.log1p(bends)
        unevenness = np.square(positions - even[::stride]).sum(axis=1)
        return cls(origin, float(end - origin), float(BENDS[unevenness.argmin()]))

    def position(self, times: Floats) -> Floats:
        return np.log1p(self.bend * (times - self.origin) / self.span) / np.log1p(self.bend)

    def time(self, positions: Floats) -> Floats:
        return self.origin + self.span * np.expm1(positions * np.log1p(self.bend)) / self.bend

    def time_slope(self, positions: Floats) -> Floats:
        """Return d time / d position."""
        return self.span * np.log1p(self.bend) * np.exp(positions * np.log1p(self.bend)) / self.bend


class Layer:
    """`value` and `slope` [M, H] are the neurons and their derivatives by position at the collocation points `grid`.

    The last neuron is a constant. Neighbouring neurons are nearly alike, so a QR factorisation mixes them to be
    orthonormal on the grid.
    """

    def __init__(self, width: int, device: Device) -> None:
        self.device = device
        self.width = width
        self.points = POINTS_PER_NEURON * width + EXTRA_POINTS
        even = np.linspace(0, 1, self.points)
        self.grid = EVEN_SHARE * even + CHEBYSHEV_SHARE / 2 * (1 - np.cos(np.pi * even))

        gaps = width - 2 - 2 * OVERHANG  # between the neurons' centres, from position 0 to 1
        self._centres = (np.arange(width - 1) - OVERHANG) / gaps
        self._steepness = SHARPNESS * gaps
        neurons = self._unmixed(self.grid)
        self._mixing = np.linalg.inv(np.linalg.qr(neurons, mode="r")) * self.points**0.5
        value = neurons @ self._mixing
        slope = self._steepness * (1 - neurons**2) @ self._mixing
        self.value = device.put(value)
        self.slope = device.put(slope)
        self._transposed = device.put(np.stack([value.T, slope.T]).copy())

        interpolation = (1 - np.abs(SKETCH[:, None] - self.grid) / SKETCH[1]).clip(0)  # from SKETCH to the grid
        self.projection = interpolation @ value / self.points  # from a curve on SKETCH to its weights
        # From a curve on the grid to the part of it that the neurons cannot express.
        self.remainder = device.put(np.eye(self.points) - value @ value.T / self.points)

        # The parts [H, H] of the normal equations that no model changes.
        self.identity = device.put(np.eye(width))
        self.slope_products = device.put(slope.T @ slope)
        self.start_products = device.put(np.outer(value[0], value[0]))

    def _unmixed(self, positions: Floats) -> Floats:
        hidden = np.tanh(self._steepness * (positions[..., None] - self._centres))
        return np.concatenate([hidden, np.ones_like(hidden[..., :1])], axis=-1)

    def at(self, positions: Floats) -> Floats:
        """Return the neurons [..., H] at any positions."""
        return self._unmixed(positions) @ self._mixing

    @cached_property
    def _product_table(self) -> Array:
        """Each pair of neurons' value * value, slope * value and value * slope at each point [3 * M, H * H]."""
        pairs = ((self.value, self.value), (self.slope, self.value), (self.value, self.slope))
        products = [first[:, :, None] * second[:, None] for first, second in pairs]
        return self.device.xp.concatenate(products).reshape(3 * self.points, -1)

    def products(self, value_value: Array, slope_value: Array, value_slope: Array) -> Array:
        """Sum each pair of neurons' three products over the grid, under these factors [..., M], to [..., H, H]."""
        xp = self.device.xp
        leading = value_value.shape[:-1]
        if self.width <= TABULATED and math.prod(leading) > self.width / 2:
            factors = xp.concatenate([value_value, slope_value, value_slope], -1).reshape(-1, 3 * self.points)
            return (factors @ self._product_table).reshape(*leading, self.width, self.width)
        value, slope = self._transposed
        weighted = value_value[..., None, :] * value
        weighted += slope_value[..., None, :] * slope
        total = weighted.reshape(-1, self.points) @ self.value
        xp.multiply(value_slope[..., None, :], value, out=weighted)
        total += weighted.reshape(-1, self.points) @ self.slope
        return total.reshape(*leading, self.width, self.width)


@lru_cache(maxsize=8)
def layer_of(width: int, device: Device) -> Layer:
    """Return the layer of this width, which is built once."""
    return Layer(width, device)
