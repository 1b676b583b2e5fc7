"""All that a population fit reports, each as a function of `theta`, on the scale where its interval is sought."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinnbio.ode.formulas import SolverError
from pinnbio.population.kernels.subject import ARCSINH, LINEAR, LOG
from pinnbio.population.unknowns import Unknowns
from pinnbio.shapes import Floats
from pinnbio.uncertainty.population.typical import typical_quantities
from pinnbio.uncertainty.quantities import Parameter, Quantity

STEP = 1e-6  # of the differences of a correlation
AT_ZERO = 0.005  # an SD, in coordinates, below which subjects differ by less than half a percent
AT_ONE = 0.999  # a correlation that three decimals could not tell from 1


@dataclass(frozen=True, eq=False)
class Estimand(ABC):
    """A number that a population fit reports. Its position is its value on the scale of its interval."""

    unknowns: Unknowns

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    def unit(self) -> str:
        return ""

    @abstractmethod
    def position(self, theta: Floats) -> tuple[float, Floats]:
        """Return its position, which is NaN if it has no value, and the gradient [U] of that."""

    @abstractmethod
    def value(self, position: float) -> float: ...

    @abstractmethod
    def slope(self, position: float) -> float:
        """Return d value / d position."""

    @property
    def ends(self) -> tuple[float, float]:
        """The lowest and the highest position."""
        return -np.inf, np.inf

    @property
    def is_relative(self) -> bool:
        """Whether a step of 1 in its position is about a factor of e."""
        return True

    def line(self, position: float, half_width: float) -> tuple[float, float]:
        """Return the positions at the ends of a linear interval."""
        return position - half_width, position + half_width

    def at(self, theta: Floats) -> float:
        return self.value(self.position(theta)[0])


@dataclass(frozen=True, eq=False)
class Coordinate(Estimand):
    """A typical value or a scale of the noise, which is one of the coordinates."""

    place: int
    label: str
    quantity: Parameter | None = None

    @property
    def name(self) -> str:
        return self.label

    @property
    def unit(self) -> str:
        return self.quantity.unit if self.quantity else ""

    def position(self, theta: Floats) -> tuple[float, Floats]:
        return float(theta[self.place]), np.eye(1, len(theta), self.place)[0]

    def value(self, position: float) -> float:
        return float(self.unknowns.links[self.place : self.place + 1].values(np.array([position]))[0])

    def slope(self, position: float) -> float:
        return float(self.unknowns.links[self.place : self.place + 1].slopes(np.array([position]))[0])

    @property
    def ends(self) -> tuple[float, float]:
        return float(self.unknowns.low[self.place]), float(self.unknowns.high[self.place])

    def line(self, position: float, half_width: float) -> tuple[float, float]:
        """Return the positions at the ends of a linear interval, which for two kinds is linear in the value.

        One is a signed parameter, whose coordinate depends on its start. The other is a part of the noise that may as
        well be 0, to which the log scale would give a false lower limit and an absurd upper one.
        """
        if self.is_relative and half_width > 1 and self.unknowns.is_variance[self.place]:
            return -np.inf, position + np.log1p(half_width)
        if self.unknowns.links.link[self.place] != ARCSINH:
            return super().line(position, half_width)
        reach = half_width * np.cosh(position)
        return np.arcsinh(np.sinh(position) - reach), np.arcsinh(np.sinh(position) + reach)

    @property
    def is_relative(self) -> bool:
        return bool(self.unknowns.links.link[self.place] == LOG)


@dataclass(frozen=True, eq=False)
class Derived(Estimand):
    """A definition, a summary or a contrast of the typical subject. If it may be negative, `size` is its unit."""

    quantity: Quantity
    size: float = 1.0

    @property
    def name(self) -> str:
        return self.quantity.name

    @property
    def unit(self) -> str:
        return self.quantity.unit

    @cached_property
    def is_relative(self) -> bool:
        return self.quantity.positive

    def position(self, theta: Floats) -> tuple[float, Floats]:
        unknowns = self.unknowns
        own = unknowns.searched
        gradient = np.zeros(len(theta))
        try:
            value, by_values = self.quantity.at(unknowns.parameters(theta))
        except SolverError:
            return np.nan, gradient
        gradient[own] = by_values[unknowns.problem.model.searched] * unknowns.links[own].slopes(theta[own])
        if not self.is_relative:
            return value / self.size, gradient / self.size
        if value == 0:
            return -np.inf, np.zeros(len(theta))
        position = float(np.log(value)) if value > 0 else np.nan
        return position, gradient / value

    def value(self, position: float) -> float:
        return float(np.exp(position)) if self.is_relative else position * self.size

    def slope(self, position: float) -> float:
        return self.value(position) if self.is_relative else self.size


@dataclass(frozen=True, eq=False)
class EffectSd(Estimand):
    """The SD of a random effect."""

    effect: int

    @property
    def name(self) -> str:
        return self.unknowns.effects[self.effect].name

    @property
    def place(self) -> int:
        return self.unknowns.sds.start + self.effect

    @property
    def unit(self) -> str:
        unknowns = self.unknowns
        is_plain = unknowns.links.link[unknowns.effect_place[self.effect]] == LINEAR
        return unknowns.problem.model.slots[unknowns.effects[self.effect].slot].unit if is_plain else ""

    def position(self, theta: Floats) -> tuple[float, Floats]:
        return abs(float(theta[self.place])), np.copysign(np.eye(1, len(theta), self.place)[0], theta[self.place])

    def value(self, position: float) -> float:
        return position * self.slope(position)

    def slope(self, position: float) -> float:
        return float(self.unknowns.effect_unit[self.effect])

    @property
    def ends(self) -> tuple[float, float]:
        return 0.0, np.inf


@dataclass(frozen=True, eq=False)
class Correlation(Estimand):
    """The correlation of two random effects. Its position is its arcsine."""

    pair: int

    @property
    def name(self) -> str:
        return self.unknowns.correlation_names[self.pair]

    @property
    def effects(self) -> tuple[int, int]:
        return self.unknowns.pairs[self.pair]

    def lacks_variation(self, theta: Floats) -> bool:
        """Tell whether the SD of either effect is 0, which leaves their correlation without meaning."""
        sds = np.abs(theta[self.unknowns.sds])
        return bool(sds[list(self.effects)].min() < AT_ZERO)

    def position(self, theta: Floats) -> tuple[float, Floats]:
        steps = np.zeros((1 + len(theta), len(theta)))
        angles = np.arange(len(theta))[self.unknowns.angles]
        steps[1 + angles, angles] = STEP
        positions = np.arcsin(self.unknowns.correlations(theta + steps)[:, *self.effects])
        return float(positions[0]), (positions[1:] - positions[0]) / STEP

    def value(self, position: float) -> float:
        return float(np.sin(position))

    def slope(self, position: float) -> float:
        return float(np.cos(position))

    @property
    def ends(self) -> tuple[float, float]:
        return -np.pi / 2, np.pi / 2


def derived(unknowns: Unknowns, quantity: Quantity, theta: Floats) -> Derived:
    """Return a quantity as an estimand, in a size that a step of 1 in `theta` can change it by."""
    plain = Derived(unknowns, quantity)
    if quantity.positive:
        return plain
    _, gradient = plain.position(theta)
    return Derived(unknowns, quantity, float(np.linalg.norm(np.nan_to_num(gradient))) or 1.0)


def estimands_of(unknowns: Unknowns, theta: Floats) -> list[Estimand]:
    """Return all that parameters.csv reports, in its order."""
    found: list[Estimand] = []
    for quantity in typical_quantities(unknowns.problem):
        if isinstance(quantity, Parameter) and quantity.reaches_data:
            found.append(Coordinate(unknowns, quantity.coordinate, quantity.name, quantity))
        else:
            found.append(derived(unknowns, quantity, theta))
    found += [EffectSd(unknowns, effect) for effect, own in enumerate(unknowns.effects) if own.is_reported]
    found += [Correlation(unknowns, pair) for pair in range(len(unknowns.pairs))]
    for place, name in enumerate(unknowns.noise_names, unknowns.searched.stop):
        found.append(Coordinate(unknowns, place, name))
    return found
