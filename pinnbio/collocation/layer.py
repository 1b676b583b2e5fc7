"""The default network's hidden layer: tanh neurons, fixed and evenly laid out over warped time.

Only the output weights are trained, as in an extreme learning machine, so a curve is linear in them.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from pinnbio.collocation.kernels.structs import Neurons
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


def _orthonormalising(columns: Floats) -> Floats:
    """Return the matrix that mixes columns to be orthogonal, each with a mean square of 1."""
    return np.linalg.inv(np.linalg.qr(columns, mode="r")) * len(columns) ** 0.5


class Layer:
    """`value` and `slope` [M, H] are the neurons and their derivatives by position at the collocation points `grid`.

    The last neuron is a constant. Neighbouring neurons are nearly alike, so a QR factorisation mixes them to be
    orthonormal on the grid. A second one removes the rounding errors of the first.
    """

    def __init__(self, width: int) -> None:
        self.width = width
        self.points = POINTS_PER_NEURON * width + EXTRA_POINTS
        even = np.linspace(0, 1, self.points)
        self.grid = EVEN_SHARE * even + CHEBYSHEV_SHARE / 2 * (1 - np.cos(np.pi * even))

        gaps = width - 2 - 2 * OVERHANG  # between the neurons' centres, from position 0 to 1
        self._centres = (np.arange(width - 1) - OVERHANG) / gaps
        self._steepness = SHARPNESS * gaps
        neurons = self._unmixed(self.grid)
        self._mixing = _orthonormalising(neurons)
        self._remixing = _orthonormalising(neurons @ self._mixing)
        self.value = self._mixed(neurons)
        self.slope = self._mixed(self._steepness * (1 - neurons**2))
        self.neurons = Neurons(value=self.value, slope=self.slope, width=width, points=self.points)

        interpolation = (1 - np.abs(SKETCH[:, None] - self.grid) / SKETCH[1]).clip(0)  # from SKETCH to the grid
        self.projection = interpolation @ self.value / self.points  # from a curve on SKETCH to its weights

    def _unmixed(self, positions: Floats) -> Floats:
        hidden = np.tanh(self._steepness * (positions[..., None] - self._centres))
        return np.concatenate([hidden, np.ones_like(hidden[..., :1])], axis=-1)

    def _mixed(self, neurons: Floats) -> Floats:
        return neurons @ self._mixing @ self._remixing

    def at(self, positions: Floats) -> Floats:
        """Return the neurons [..., H] at any positions."""
        return self._mixed(self._unmixed(positions))


@lru_cache(maxsize=8)
def layer_of(width: int) -> Layer:
    """Return the layer of this width, which is built once."""
    return Layer(width)
