"""A problem's own unknowns, which are its parameters and the SDs of its noise, with all their priors."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from pinnbio.model.distributions import Distribution
from pinnbio.problem.kernels.families import NEGATIVE_BINOMIAL
from pinnbio.problem.kernels.noise import LEAST_DISPERSION
from pinnbio.problem.noise import Pool
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, Ints
from pinnbio.uncertainty.posterior.definitions import DefinedPriors
from pinnbio.uncertainty.posterior.priors import BoundedPrior, Source, weak_prior
from pinnbio.uncertainty.posterior.unknowns import Located, SampledSpace, Unknown

LINEAR_WITHIN = 10.0  # times its size, a signed parameter's coordinate is its value, which keeps a regression normal
BEND_WIDTHS = 2.0  # standard errors, over which a coordinate bends away from a bound
SHARPEST_BEND = 0.005  # since the curvature at a bound can be far greater than anywhere else
HALF_NORMAL = Distribution(kind="normal", centre=0.0, sd=1.0)  # of a relative spread, which is rarely above 2


def drawn_places(problem: Problem) -> Ints:
    """Return the places of the parameters that are drawn: those that reach the data, and any others with priors."""
    has_prior = [one.prior is not None for one in problem.model.parameters.values()]
    return np.union1d(problem.model.searched, np.flatnonzero(has_prior))


def _parameter(problem: Problem, place: int, estimate: float, width: float) -> Unknown:
    """Return a parameter as an unknown, with its own prior or a weak one. Its standard error is `width`."""
    space = problem.space
    name, parameter = list(problem.model.parameters.items())[place]
    low = float(space.low[place])
    high = float(space.high[place])
    signed = bool(space.signed[place])
    size = max(float(space.unit[place]), abs(estimate))
    if parameter.prior is None:
        prior = weak_prior(float(space.start[place]), low, high, size if signed else None)
    else:
        prior = BoundedPrior(parameter.prior, Source.MODEL, low, high)
    unit = LINEAR_WITHIN * size if signed else float(space.unit[place])
    # A valley turns a corner where a bound bends it. One that turns within its own width is easy to follow.
    bend = BEND_WIDTHS * width / (math.hypot(estimate, unit) if signed else estimate)
    return Unknown(name, low, high, unit, signed, prior, bend=float(np.clip(bend, SHARPEST_BEND, 1)))


def _scale(problem: Problem, pool: Pool) -> Unknown:
    name = problem.scale_name(pool)
    if pool.family.code == NEGATIVE_BINOMIAL:
        prior = BoundedPrior(HALF_NORMAL, Source.DEFAULT, LEAST_DISPERSION)
        return Unknown(name, LEAST_DISPERSION, math.inf, 1.0, False, prior)
    guess = float(f"{problem.noise.guessed_sd[pool.rows[0]]:.1g}")
    return Unknown(name, pool.floor, math.inf, guess, False, weak_prior(guess, pool.floor, math.inf), is_noise=True)


class FitUnknowns:
    """The `unknowns` are the parameters at `places`, the scale of each pool of the noise, and any `further` ones."""

    def __init__(
        self, problem: Problem, estimates: Floats, further: Sequence[Unknown] = (), widths: Floats | None = None
    ) -> None:
        """The `widths` [P] are the standard errors that the parameters would each have if all others were known."""
        self.problem = problem
        self.places = drawn_places(problem)
        self.searched = np.searchsorted(self.places, problem.model.searched)  # the columns [K] of those parameters
        self.scales = slice(len(self.places), len(self.places) + len(problem.noise.pools))
        self._defined = DefinedPriors(problem, estimates)
        unknowns = []
        for place in self.places.tolist():
            width = math.inf if widths is None else float(widths[place])
            unknown = _parameter(problem, place, float(estimates[place]), width)
            unknowns.append(replace(unknown, prior=None) if place in self._defined.replaced else unknown)
        self.unknowns = SampledSpace([*unknowns, *(_scale(problem, pool) for pool in problem.noise.pools), *further])
        self._smoothing = np.vstack([np.empty((0, len(self.searched))), *problem.priors.smoothing.values()])

    @property
    def priors(self) -> Mapping[str, BoundedPrior]:
        return {one.name: one.prior for one in self.unknowns.all if one.prior} | self._defined.priors

    def parameters(self, values: Floats) -> Floats:
        """Return all the parameters [B, P], given the unknowns. Those that are not drawn keep their starts."""
        parameters = np.tile(self.problem.space.start, (len(values), 1))
        parameters[:, self.places] = values[:, : len(self.places)]
        return parameters

    def point(self, parameters: Floats, others: Floats) -> Floats:
        """Return the point [U] of all the parameters [P], and of the other unknowns' values."""
        return np.asarray(self.unknowns.points(np.append(parameters[self.places], others)[None])[0])

    def located(self, points: Floats) -> Located:
        """Return the unknowns at some points, with the priors of definitions and the smoothness of functions too."""
        located = self.unknowns.located(points)
        if not len(self._defined) and not len(self._smoothing):
            return located
        differences = located.values[:, self.searched] @ self._smoothing.T
        log_prior = located.log_prior - np.square(differences).sum(axis=1) / 2
        by_values = np.zeros(points.shape)
        by_values[:, self.searched] = -differences @ self._smoothing
        if len(self._defined):
            log_density, gradient = self._defined.at(self.parameters(located.values))
            log_prior += log_density
            by_values[:, : len(self.places)] += gradient[:, self.places]
        prior_gradient = located.prior_gradient + by_values * located.slopes * located.stretches
        return replace(located, log_prior=log_prior, prior_gradient=prior_gradient)
