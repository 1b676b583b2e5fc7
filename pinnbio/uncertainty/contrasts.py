"""Comparing each level of `per` with the first."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pinnbio.shapes import Floats
from pinnbio.uncertainty.quantities import Interval, Quantity


@dataclass(frozen=True, eq=False)
class Contrast(Quantity):
    """The ratio of one quantity to another, or their difference if they may be negative."""

    compared: Quantity
    reference: Quantity

    def at(self, parameters: Floats) -> tuple[float, Floats]:
        values, gradients = self.at_each(parameters[None])
        return float(values[0]), gradients[0]

    def at_each(self, parameters: Floats) -> tuple[Floats, Floats]:
        compared, compared_gradients = self.compared.at_each(parameters)
        reference, reference_gradients = self.reference.at_each(parameters)
        if not self.positive:
            return compared - reference, compared_gradients - reference_gradients
        with np.errstate(all="ignore"):
            ratio = compared / reference
            return ratio, (compared_gradients - ratio[:, None] * reference_gradients) / reference[:, None]

    @property
    def positive(self) -> bool:
        return self.compared.positive and self.reference.positive

    @property
    def reaches_data(self) -> bool:
        return self.compared.reaches_data and self.reference.reaches_data

    @property
    def kind(self) -> str:
        return "ratio" if self.positive else "difference"

    @property
    def null(self) -> float:
        """Its value if the two levels are the same."""
        return 1.0 if self.positive else 0.0


@dataclass(frozen=True)
class Comparison:
    """What the data say of a contrast. The interval and `p` are corrected for the others with its reference."""

    contrast: Contrast
    interval: Interval
    p: float


def contrasts_among(quantities: Sequence[Quantity]) -> list[Contrast]:
    """Return the contrast of each quantity with the first that differs from it only in its levels of `per`."""
    references: dict[str, Quantity] = {}
    contrasts = []
    for quantity in quantities:
        if not quantity.level:
            continue
        reference = references.setdefault(quantity.family, quantity)
        if reference is not quantity:
            contrasts.append(Contrast(quantity.family, quantity.unit, quantity.problem, quantity, reference))
    return contrasts


def family_sizes(contrasts: Sequence[Contrast]) -> Floats:
    """Return how many contrasts share each one's reference."""
    counts = Counter(contrast.name for contrast in contrasts)
    return np.array([counts[contrast.name] for contrast in contrasts], dtype=float)


def sidak(p: Floats | float, count: Floats) -> Floats:
    """Return the chance that any of `count` tests is as extreme as `p`, by Šidák's (1967) correction.

    With 1 / count it gives the level for each test that leaves all of them together the level `p`.
    """
    with np.errstate(divide="ignore"):
        return np.asarray(-np.expm1(count * np.log1p(-np.asarray(p))))
