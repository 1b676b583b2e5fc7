"""The SDs and correlations of a population's random effects, as unknowns with priors."""

import math

import numpy as np

from pinnbio.model.distributions import Beta, Distribution
from pinnbio.population.unknowns import Unknowns
from pinnbio.shapes import Floats
from pinnbio.uncertainty.posterior.priors import BoundedPrior, Source
from pinnbio.uncertainty.posterior.unknowns import Unknown

SHAPE = 2.0  # of the correlations' prior. It is the least whole number that keeps them from -1 and 1.
LEAST_START = 0.05  # of an SD, in coordinates, since the best fit's may be 0
MOST_START = 0.9  # of a correlation, likewise


def _sd_prior(layout: Unknowns, effect: int, estimate: float) -> BoundedPrior:
    """Return the model file's prior of an SD, or else a half-normal that is at least twice as wide as its estimate."""
    stated = layout.effects[effect].spread.prior
    if stated is not None:
        return BoundedPrior(stated, Source.MODEL, max(stated.support[0], 0.0), stated.support[1])
    width = layout.effect_unit[effect] * math.ceil(max(2 * estimate, 1))
    return BoundedPrior(Distribution(centre=0.0, sd=float(f"{width:.2g}")), Source.DEFAULT, 0.0)


class Spreads:
    """The `unknowns` are the SDs that are not fixed, and then each partial correlation, moved to between 0 and 1.

    Beta priors on those give the correlations the prior of Lewandowski, Kurowicka and Joe (2009).
    """

    def __init__(self, layout: Unknowns, fitted: Floats) -> None:
        self._layout = layout
        # The same covariance, with positive SDs and with angles between minus and plus a right angle.
        self._fitted = layout.theta(
            layout.parameters(fitted), layout.scales(fitted), layout.sd_values(fitted), layout.correlations(fitted)
        )
        self._effects = np.flatnonzero(layout.is_free[layout.sds])
        self._units = layout.effect_unit[self._effects]
        self.places = np.append(layout.sds.start + self._effects, np.arange(layout.count)[layout.angles])  # in theta
        self.unknowns: list[Unknown] = []
        self.priors: dict[str, BoundedPrior] = {}  # of what is reported
        for effect, unit in zip(self._effects.tolist(), self._units.tolist(), strict=True):
            name = layout.effects[effect].name
            prior = _sd_prior(layout, effect, self._fitted[layout.sds][effect])
            self.unknowns.append(Unknown(name, prior.low, prior.high, unit, False, prior))
            self.priors[name] = prior
        for name, (first, _) in zip(layout.correlation_names, layout.pairs, strict=True):
            earlier = sum(pair[1] == first for pair in layout.pairs)  # in its block, as are the later ones
            later = sum(pair[0] == first for pair in layout.pairs)
            partial = SHAPE + (later - 1) / 2
            prior = BoundedPrior(Beta(kind="beta", a=partial, b=partial), Source.DEFAULT, 0.0, 1.0)
            self.unknowns.append(Unknown(name, 0.0, 1.0, 1.0, False, prior))
            whole = partial + earlier / 2
            self.priors[name] = BoundedPrior(Beta(kind="beta", a=whole, b=whole), Source.DEFAULT, -1.0, 1.0)

    @property
    def start(self) -> Floats:
        """The unknowns' values near the best fit."""
        sds = np.maximum(self._fitted[self._layout.sds][self._effects], LEAST_START) * self._units
        partial = np.sin(self._fitted[self._layout.angles]).clip(-MOST_START, MOST_START)
        return np.append(sds, (1 + partial) / 2)

    def theta(self, values: Floats) -> tuple[Floats, Floats]:
        """Return `theta` [B, U] with these values of the unknowns, and its derivative by each at the `places`."""
        sds, shares = np.split(values, [len(self._effects)], axis=1)
        theta = np.tile(self._fitted, (len(values), 1))
        theta[:, self.places] = np.hstack([sds / self._units, np.arcsin(2 * shares - 1)])
        return theta, np.hstack([np.ones(sds.shape) / self._units, (shares * (1 - shares)) ** -0.5])

    def reported(self, theta: Floats) -> dict[str, Floats]:
        """Return the SDs and the correlations [B] by their names."""
        layout = self._layout
        sds = layout.sd_values(theta)
        columns = {one.name: sds[:, place] for place, one in enumerate(layout.effects) if one.is_reported}
        correlations = layout.correlations(theta)
        for name, (first, second) in zip(layout.correlation_names, layout.pairs, strict=True):
            columns[name] = correlations[:, first, second]
        return columns
