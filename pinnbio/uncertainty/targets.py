"""Quantities as the targets of walks: their scales, their ends, and the descents that hold them."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from pinnbio.model.equations import Equations
from pinnbio.ode.sampler import Sampler
from pinnbio.optimize.targets import NONE, Source
from pinnbio.shapes import Floats, Ints
from pinnbio.uncertainty.fits import Fits, Pulls, Scales
from pinnbio.uncertainty.likelihood import Likelihood, Outputs
from pinnbio.uncertainty.pulling import pulled
from pinnbio.uncertainty.quantities import Definition, Parameter, Quantity
from pinnbio.uncertainty.wald import Wald
from pinnbio.uncertainty.walk import Sides

REACH = 14.0  # a factor of a million beyond both the estimate and the start, past which there is no limit
KINDS = {Parameter: 0, Definition: 1}  # Each kind of quantity has its own way of being held.
OTHER_KIND = 2

_reaching = lru_cache(maxsize=128)(Equations.reaching)


def _at_starts(quantities: Sequence[Quantity]) -> Floats:
    return np.array([quantity.at_each(quantity.problem.space.start[None])[0][0] for quantity in quantities])


def scales_of(quantities: Sequence[Quantity], wald: Wald) -> Scales:
    """Return a log scale for each positive quantity, and for a signed one a scale that is linear around zero."""
    signed = []
    units = []
    for quantity in quantities:
        value, gradient = quantity.at(wald.parameters)
        unit = abs(value)
        is_signed = not (quantity.positive and value > 0)
        if is_signed:  # An estimate that happens to lie near zero says nothing of the quantity's size.
            start = abs(_at_starts([quantity])[0]) or np.inf
            unit = float(np.fmax(unit, np.fmin(wald.se(gradient, np.array(0.0)), start)))
        signed.append(is_signed)
        units.append(unit if 0 < unit < np.inf else 1.0)
    return Scales(np.array(signed, dtype=bool), np.array(units))


def sides_of(quantities: Sequence[Quantity], wald: Wald, floor: float, threshold: Floats, count: Floats) -> Sides:
    """Return the lower and the upper side of each quantity in turn. `floor` is the best fit's objective."""
    target = np.arange(len(quantities)).repeat(2)
    sign = np.tile([-1.0, 1.0], len(quantities))
    scales = scales_of(quantities, wald)[target]
    start = np.nan_to_num(scales.position(_at_starts(quantities)[target]), posinf=0, neginf=0)
    farthest = np.where(scales.signed, np.abs(start), np.maximum(sign * start, 0)) + REACH
    bound = sign * scales.position(np.ravel([quantity.bounds for quantity in quantities]))
    allowed = threshold[target] / 2
    end = np.fmin(farthest, bound)
    return Sides(target, sign, scales.signed, scales.unit, end, floor + allowed, allowed, count[target])


class QuantityTargets:
    """Evaluates and pulls the `quantities`, each of which is the target with the number of its place."""

    def __init__(self, likelihood: Likelihood, quantities: Sequence[Quantity]) -> None:
        self._likelihood = likelihood
        self._quantities = quantities
        self._kind = np.array([KINDS.get(type(quantity), OTHER_KIND) for quantity in quantities])
        self._coordinate = np.array([one.coordinate if isinstance(one, Parameter) else -1 for one in quantities])

    def values(self, q: Floats) -> Floats:
        """Return every quantity [B, N] at the coordinates [B, K]."""
        parameters = self._likelihood.parameters(q)
        values = np.empty((len(q), len(self._quantities)))
        for place, quantity in enumerate(self._quantities):
            values[:, place] = quantity.at_each(parameters)[0]
        return values

    def at(self, targets: Ints, q: Floats) -> tuple[Floats, Floats]:
        """Return each row's own target [B], and its gradient [B, K] by the coordinates."""
        parameters = self._likelihood.parameters(q)
        values = np.empty(len(q))
        gradients = np.empty(parameters.shape)
        for target in np.unique(targets).tolist():
            own = targets == target
            values[own], gradients[own] = self._quantities[target].at_each(parameters[own])
        return values, self._likelihood.by_coordinates(gradients, q)

    def descend(self, pulls: Pulls) -> Fits:
        """Hold each parameter exactly, and pull any other quantity by a penalty."""
        kind = self._kind[pulls.target]
        ways = (self._held, self._pulled_in_kernels, self._pulled_in_python)
        if (kind == kind[0]).all():
            return ways[kind[0]](pulls)
        parts = [ways[one](pulls[kind == one]) for one in sorted(set(kind.tolist()))]
        return Fits.joined(parts)[np.argsort(np.argsort(kind, kind="stable"))]

    def _pulled_in_python(self, pulls: Pulls) -> Fits:
        return pulled(self._likelihood, pulls, self.at)

    def _pulled_in_kernels(self, pulls: Pulls) -> Fits:
        return self._likelihood.pulled(pulls, self._definitions)

    @cached_property
    def _definitions(self) -> Outputs:
        """The definitions, as outputs at the initial time. Other quantities get places that are never used."""
        problem = self._likelihood.problem
        derived = {place: one.derived for place, one in enumerate(self._quantities) if isinstance(one, Definition)}
        formulas = tuple(dict.fromkeys(one.formula for one in derived.values()))
        time = np.full(len(derived), problem.model.initial_time)
        conditions = np.array([one.conditions for one in derived.values()])
        sampler = Sampler(problem, _reaching(problem.model.search, formulas), time, conditions)
        output, sample, earlier_sample = np.full((3, len(self._quantities)), NONE)
        output[list(derived)] = [formulas.index(one.formula) for one in derived.values()]
        sample[list(derived)] = sampler.sample
        return Outputs([Source(problem, sampler)], output, sample, earlier_sample)

    def _held(self, pulls: Pulls) -> Fits:
        """Return the best fits with each row's parameter held exactly at its position."""
        space = self._likelihood.space
        coordinate = self._coordinate[pulls.target]
        own = space.only(coordinate)
        starts = pulls.start.copy()
        goals = own.coordinates(pulls.scales.value(pulls.position))
        starts[np.arange(len(pulls)), coordinate] = goals.clip(*own.bounds)
        return self._likelihood.held(starts, coordinate)
