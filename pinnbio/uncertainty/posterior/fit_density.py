"""The posterior density of one fit: the likelihood with all its constants, times the priors."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pinnbio.ode.sampler import Sampler, Solutions
from pinnbio.optimize.objective import Objective, sd_outputs_of
from pinnbio.shapes import Floats, Ints
from pinnbio.uncertainty.posterior.parameters import FitUnknowns

NUMBERS_AT_ONCE = 10**6  # of the solver's results, which then stay in the processor's cache or near it


def _finite(log_density: Floats) -> Floats:
    return np.where(np.isfinite(log_density), log_density, -np.inf)


@dataclass(frozen=True)
class FitDensity:
    """A fit's posterior density. Its likelihood has the power `weight`, which is below 1 for pooled subjects."""

    layout: FitUnknowns
    rtol: float
    weight: float = 1.0

    def with_tolerance(self, rtol: float) -> "FitDensity":
        return replace(self, rtol=rtol)

    @cached_property
    def _sampler(self) -> Sampler:
        return Objective(self.layout.problem).sampler

    @cached_property
    def _formulas(self) -> tuple[Ints, Ints]:
        """The measurements whose SD is a formula, and the outputs that give it."""
        problem = self.layout.problem
        rows = np.flatnonzero(problem.noise.by_formula)
        return rows, sd_outputs_of(problem)[rows]

    def _blocks(self, points: Floats, stride: int) -> list[Floats]:
        size = max(NUMBERS_AT_ONCE // (len(self._sampler.time) * len(self._sampler.equations.outputs) * stride), 1)
        return [points[first : first + size] for first in range(0, len(points), size)]

    def _predicted_and_scales(self, solutions: Solutions, values: Floats) -> tuple[Floats, Floats]:
        """Return what each measurement sees [B, R], and the scale of its noise."""
        problem = self.layout.problem
        predicted = np.ascontiguousarray(problem.data.pick(solutions.values.transpose(1, 2, 0)).T)
        scale = np.empty(predicted.shape)
        scale[:] = np.asarray(problem.noise.struct.stated_scale)
        rows, outputs = self._formulas
        scale[:, rows] = solutions.values[:, rows, outputs]
        for pool, own in zip(problem.noise.pools, values[:, self.layout.scales].T, strict=True):
            scale[:, pool.rows] = own[:, None]
        return predicted, scale

    def _at(self, points: Floats) -> Floats:
        layout = self.layout
        located = layout.located(points)
        solutions = self._sampler.batch(located.values[:, layout.searched], rtol=self.rtol)
        predicted, scale = self._predicted_and_scales(solutions, located.values)
        nll = layout.problem.noise.nll_of_many(predicted, scale)
        nll[np.isnan(predicted).any(axis=1)] = np.inf
        return _finite(located.log_prior - self.weight * nll)

    def at(self, points: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.concatenate([self._at(block) for block in self._blocks(points, 1)])

    def predictions(self, points: Floats) -> tuple[Floats, Floats]:
        """Return what each measurement sees [B, R] at some points, and the scale of its noise."""
        values = self.layout.unknowns.values(points)
        solutions = self._sampler.batch(values[:, self.layout.searched], rtol=self.rtol)
        return self._predicted_and_scales(solutions, values)

    def _by_parameters(self, derivatives: Floats, by_value: Floats, by_sd: Floats) -> Floats:
        """Return a gradient [B, K], given the outputs' derivatives and the slopes [B, R] by values and by SDs."""
        problem = self.layout.problem
        terms = by_value.T[..., None] * problem.data.pick(derivatives.transpose(1, 2, 0, 3))  # [R, B, slots]
        rows, outputs = self._formulas
        terms[rows] += (by_sd[:, rows, None] * derivatives[:, rows, outputs]).swapaxes(0, 1)
        count = len(self.layout.searched)
        if terms.shape[-1] == count:
            return np.asarray(terms.sum(axis=0))
        places = self._sampler.binding[: len(terms), None] + count * np.arange(len(by_value))[:, None]
        sums = np.bincount(places.ravel(), terms.ravel(), len(by_value) * count)
        return np.asarray(sums, dtype=float).reshape(-1, count)

    def _with_gradient(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the log-densities [B] and their gradients [B, D] at one block of points."""
        layout = self.layout
        noise = layout.problem.noise
        located = layout.located(points)
        searched = layout.searched
        solutions = self._sampler.batch(located.values[:, searched], located.slopes[:, searched], self.rtol)
        predicted, scale = self._predicted_and_scales(solutions, located.values)
        nll, by_value, by_log_scale = noise.slopes_of_many(predicted, scale)
        by_q = np.zeros(points.shape)
        by_q[:, searched] = self._by_parameters(solutions.derivatives, by_value, by_log_scale / scale)
        for column, pool in enumerate(noise.pools, layout.scales.start):
            by_q[:, column] = by_log_scale[:, pool.rows].sum(axis=1)
        gradient = located.prior_gradient - self.weight * by_q * located.stretches
        is_solved = np.asarray(np.isfinite(gradient).all(axis=1))
        log_density = np.where(is_solved, located.log_prior - self.weight * nll, -np.inf)
        return _finite(log_density), np.where(is_solved[:, None], gradient, 0.0)

    def with_gradient(self, points: Floats) -> tuple[Floats, Floats]:
        stride = 1 + len(self._sampler.equations.parameters)
        with np.errstate(all="ignore"):
            found = [self._with_gradient(block) for block in self._blocks(points, stride)]
        return np.concatenate([values for values, _ in found]), np.concatenate([gradient for _, gradient in found])
