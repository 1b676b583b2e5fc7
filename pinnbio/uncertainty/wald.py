"""Linear error propagation from the sensitivities at an optimum."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri, stdtrit

from pinnbio.ode.formulas import SolverError
from pinnbio.optimize.objective import Objective
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Flags, Floats, Ints

NO_EFFECT = 1e-7  # a relative change in an output that is the solver's error, not a parameter's doing
SINGULAR = 1e-7  # a singular value of the normalised Jacobian, relative to the largest, that counts as 0
LEAKAGE = 1e-4  # the share of a gradient in undetermined directions that makes its quantity undetermined
EXACT = 1e-11
LEVEL = 0.975


@dataclass(frozen=True)
class Freedom:
    """How well the noise behind an estimate is known: as if from `count` measurements, `left` of them spare."""

    count: float = np.inf
    left: float = np.inf

    @property
    def quantile(self) -> float:
        return float(stdtrit(self.left, LEVEL) if np.isfinite(self.left) else ndtri(LEVEL))

    @property
    def threshold(self) -> float:
        """Of twice the rise in a profile. From F where an SD is estimated, and chi-square where it is known."""
        square = self.quantile**2
        return float(self.count * np.log1p(square / self.left)) if np.isfinite(self.left) else square


class _Directions:
    """The directions among the `live` parameters, split into determined and undetermined ones."""

    def __init__(self, root: Floats, live: Flags) -> None:
        self.live, root = live, root[:, live]
        self.norms = np.linalg.norm(root, axis=0)
        left, singular, right = np.linalg.svd(root / self.norms, full_matrices=len(root) < len(self.norms))
        rank = int((singular > SINGULAR * singular.max(initial=0)).sum())
        self.rows, self.root, self.null = left[:, :rank], right[:rank].T / singular[:rank], right[rank:].T


class Wald:
    """At `parameters` [P], which must be an optimum. Gradients are by the parameters' values.

    A parameter that its bound holds is `pinned`, and the others' errors are those with it held there.
    """

    def __init__(self, problem: Problem, parameters: Floats) -> None:
        self.problem, self.parameters, self.objective = problem, parameters, Objective(problem)
        searched, data, noise = problem.model.searched, problem.data, problem.noise
        self.point = point = self.objective.at(problem.coordinates(parameters), EXACT, expected=True)
        self._size, slope = np.maximum(np.abs(parameters), problem.space.unit), problem.space.slope(parameters)
        self.root = np.zeros((len(point.root), len(parameters)))
        self.root[:, searched] = point.root / slope[searched]
        largest = np.zeros(len(problem.model.observables))
        np.maximum.at(largest, data.observable, np.abs(data.value))
        sd = noise.sd(noise.transformed(point.score.predicted), point.score.scale)
        magnitude = np.where(noise.logged, 1, largest[data.observable]) / sd
        live = np.asarray(
            self._effective(self.root, np.append(magnitude, np.zeros(len(self.root) - len(data)))).any(axis=0)
        )

        self.pinned = live & self._held_by_bounds()
        self._whole = _Directions(self.root, live)
        self.pools = self._estimated()
        # Estimating the parameters uses up part of each SD's data. A control that is 1 by definition adds none.
        free = _Directions(self.root, live & ~self.pinned) if self.pinned.any() else self._whole
        leverage = np.square(free.rows[: len(data)]).sum(axis=1)
        self.spare = 1 - leverage - noise.censored * np.clip(1 - leverage, 0, 1) - self._trivial()
        self.left = [float(self.spare[rows].sum()) for rows in self.pools]
        self.available = all(left > 0.5 for left in self.left)
        self.scale = point.score.scale.copy()  # of each measurement's noise, without the bias of the most likely one
        for rows, left in zip(self.pools, self.left, strict=True) if self.available else ():
            factor = np.sqrt((~noise.censored[rows]).sum() / left)
            self.root[rows] /= factor
            self.scale[rows] *= factor
        self._whole = _Directions(self.root, live) if self.pools else self._whole
        self.directions = _Directions(self.root, live & ~self.pinned) if self.pinned.any() else self._whole

    def _held_by_bounds(self) -> Flags:
        """Those [P] that the data push against a bound, and that are at it or, if it is 0, too small to matter."""
        space, values, pull = self.problem.space, self.parameters, np.zeros(len(self.parameters))
        pull[self.problem.model.searched] = self.point.gradient
        pull, effect = pull / space.slope(values), np.linalg.norm(self.root, axis=0)
        gap = np.abs(values - np.where(pull > 0, space.low, space.high))
        with np.errstate(all="ignore"):
            near = (gap * effect < 0.01) & (gap < 0.01 * np.maximum(space.unit * (space.low <= 0), np.abs(values)))
        return np.asarray(near & (np.abs(pull) > 0.01 * effect) & self.problem.model.named)

    def _estimated(self) -> list[Ints]:
        """The sets of measurements whose noise has a scale that the data give."""
        model, observable = self.problem.model, self.problem.data.observable
        pools = [pool.rows for pool in (*self.problem.noise.pools, *self.objective.scales.values())]
        fitted = [one for one, place in model.sd_output.items() if self._has_own_parameter(place)]
        rest = np.setdiff1d(np.flatnonzero(np.isin(observable, fitted)), np.concatenate([[], *pools]))
        return pools + [rest] * bool(len(rest))

    def _has_own_parameter(self, output: int) -> bool:
        search, count = self.problem.model.search, len(self.problem.model.observables)
        return bool(
            search.outputs[output].free_symbols & set(search.parameters) - search.upstream(search.outputs[:count])
        )

    def _trivial(self) -> Flags:
        trivial = np.zeros(len(self.problem.data), dtype=bool)
        for place, observable in enumerate(self.problem.model.spec.observables.values()):
            if observable.normalised:
                trivial |= self.problem.controls(place) & (self.problem.data.value == 1)
        return trivial

    def _effective(self, gradients: Floats, magnitude: Floats) -> Flags:
        return np.asarray(~(np.abs(gradients) * self._size <= NO_EFFECT * magnitude[..., None]))

    def _loadings(self, gradients: Floats, magnitude: Floats) -> Floats:
        """The error of each quantity along each of some independent directions, NaN if it is undetermined."""
        effective = self._effective(gradients, magnitude)
        only_pinned = gradients.ndim == 1 and not (effective & ~self.pinned).any()
        directions = self._whole if only_pinned else self.directions
        live = (gradients * effective.any(axis=-1, keepdims=True))[..., directions.live] / directions.norms
        leaks = np.linalg.norm(live @ directions.null, axis=-1) > LEAKAGE * np.linalg.norm(live, axis=-1)
        undetermined = leaks | effective[..., ~self._whole.live].any(axis=-1) | (not self.available)
        return np.where(
            undetermined[..., None],
            np.nan,
            np.append(live @ directions.root, 0 * live[..., :1].sum(-1, keepdims=True), -1),
        )

    def se(self, gradients: Floats, magnitude: Floats) -> Floats:
        """The standard errors of quantities of this size with these gradients [..., P], NaN where undetermined."""
        return np.asarray(np.linalg.norm(self._loadings(gradients, magnitude), axis=-1))

    def shares(self, gradient: Floats | None) -> Floats:
        """The share of a quantity's variance, or of a typical one's, that is due to each row of `root`."""
        whole = self._whole
        weights = np.square(whole.rows).sum(axis=1)
        if gradient is not None and np.isfinite(gradient).all():
            own = np.square(whole.rows @ (gradient[whole.live] / whole.norms @ whole.root))
            weights = own if own.any() else weights
        return np.asarray(weights / (weights.sum() or 1))

    def freedom(self, gradient: Floats | None = None) -> Freedom:
        """With several SDs, each counts by its share of the quantity's variance, as in Satterthwaite's rule."""
        shares = self.shares(gradient)
        share = np.array([shares[rows].sum() for rows in self.pools])
        if not (self.available and share.sum() > 1e-6):
            return Freedom()
        counts = np.array([(~self.problem.noise.censored[rows]).sum() for rows in self.pools])
        count = 1 / np.sum(share**2 / counts)
        used_by_others = np.sum(share * (counts - self.left - share) / counts)
        return Freedom(count, max(count * (1 - used_by_others) - 1, 1.0))

    @cached_property
    def tolerance(self) -> float:
        """The solver's loosest whose error stays far below the noise, which is tiny for exact data."""
        exact, p = self.point.score, self.parameters[self.problem.model.searched]
        weight = self.problem.noise.slopes(exact, expected=True).root
        for rtol in (1e-6, 1e-7, 1e-8, 1e-9, 1e-10):
            with suppress(SolverError):
                if np.linalg.norm(weight * (self.objective.score(p, rtol).predicted - exact.predicted)) < 2e-3:
                    return rtol
        return EXACT

    @property
    def fitted(self) -> float:
        """The effective number of parameters, which smoothing and priors lower."""
        return float(np.square(self._whole.rows[: len(self.problem.data)]).sum())

    @property
    def null(self) -> Floats:
        """[P, directions] in the values of parameters that each have an effect, along which the fit stays."""
        null = np.zeros((len(self.parameters), self._whole.null.shape[1]))
        null[self._whole.live] = self._whole.null / self._whole.norms[:, None]
        return null
