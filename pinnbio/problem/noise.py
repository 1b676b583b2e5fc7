"""The likelihood of the measurements, with each scale of noise stated, given by a formula, or estimated."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize_scalar

from pinnbio.data.measurements import Measurements
from pinnbio.model.spec import COUNTS, ModelSpec
from pinnbio.problem.families import FAMILIES, Family
from pinnbio.shapes import Flags, Floats, Ints

SD_FLOOR = 1e-6  # of the largest value: above the solver's error, so that exact fits tie at a finite likelihood
DISPERSIONS = (1e-3, 30.0)  # the range of a negative binomial's s
LEAST_SHARE = 1e-30  # of a measurement: on a log scale, a model's value is no smaller


@dataclass(frozen=True)
class Score:
    """How a model's values meet the measurements [R]."""

    predicted: Floats
    residuals: Floats  # model minus measurement, on the noise model's scale. 0 where both lie beyond a limit.
    scale: Floats
    nll: float


@dataclass(frozen=True)
class Slopes:
    """Of each measurement's nll [R], by the model's value. The last two are by the logarithm of its scale."""

    gradient: Floats
    root: Floats  # of the curvature
    by_scale: Floats
    scale_root: Floats


@dataclass(frozen=True)
class Pool:
    """Measurements that share one estimate of the scale."""

    rows: Ints
    family: Family
    floor: float
    censored: bool


class Noise:
    def __init__(self, spec: ModelSpec, data: Measurements) -> None:
        def flags(values: list[bool]) -> Flags:
            return np.array(values)[data.observable]

        specs, self._data = list(spec.observables.values()), data
        self.logged, self.counted = flags([one.logged for one in specs]), flags([one.noise in COUNTS for one in specs])
        self.by_formula, self.censored = flags([bool(one.sd_formula) for one in specs]), data.censoring != 0
        self._any_log, self._any_censored = bool(self.logged.any()), bool(self.censored.any())
        self.measured = self.transformed(data.value)
        self._constant = float(self.measured[self.logged & ~self.censored].sum())  # from log y's density to y's
        families = [FAMILIES[one.noise] for one in specs]
        parts = {one: np.flatnonzero(flags([other is one for other in families])) for one in dict.fromkeys(families)}
        self._parts = [(family, slice(None) if len(parts) == 1 else rows) for family, rows in parts.items()]
        self._stated = np.where(flags([one.noise == "poisson" for one in specs]), 1.0, data.sd)
        label = np.where(flags([one.sd == "pooled" for one in specs]), -1, data.observable)
        estimated = np.isnan(self._stated) & ~self.by_formula
        self.pools = [self.pool(np.flatnonzero(estimated & (label == one))) for one in np.unique(label[estimated])]

    def pool(self, rows: Ints) -> Pool:
        family = next(family for family, own in self._parts if rows[0] in np.arange(len(self._data))[own])
        size = 1.0 if self.logged[rows[0]] else np.abs(self.measured[rows]).max() or 1.0
        return Pool(rows, family, SD_FLOOR * size, bool(self.censored[rows].any()))

    def transformed(self, values: Floats) -> Floats:
        """Values [R] on the noise model's scale."""
        if not self._any_log:
            return values
        with np.errstate(all="ignore"):
            return np.where(self.logged, np.log(np.maximum(values, LEAST_SHARE * self._data.value)), values)

    def _chain(self, predicted: Floats) -> Floats | float:
        """The derivative of `transformed`."""
        if not self._any_log:
            return 1.0
        return np.where(
            self.logged, (predicted > LEAST_SHARE * self._data.value) / np.where(predicted > 0, predicted, 1), 1
        )

    def _one_sided(self, residuals: Floats) -> Floats:
        return np.where(residuals * self._data.censoring > 0, 0, residuals) if self._any_censored else residuals

    def residuals(self, predicted: Floats) -> Floats:
        return self._one_sided(self.transformed(predicted) - self.measured)

    def is_within(self, score: Score, share: float = 3 * SD_FLOOR) -> bool:
        """Whether the model meets the data to this share of their size. By default, to the solver's error."""
        size = np.zeros(self._data.observable.max() + 1)
        np.maximum.at(size, self._data.observable, np.where(self.logged, 1, np.abs(self.measured)))
        return bool((np.abs(score.residuals) <= share * size[self._data.observable]).all())

    def _each_nll(self, family: Family, rows: Ints | slice, m: Floats, s: Floats) -> Floats:
        """`m` and `s` are those of the `rows`."""
        y = self.measured[rows]
        nll = family.nll(y, m, s)
        if self._any_censored:
            hidden = self.censored[rows]
            nll[hidden] = -family.log_tail(y[hidden], m[hidden], s[hidden], self._data.censoring[rows][hidden])
        return nll

    def best_scale(self, pool: Pool, m: Floats, shape: Floats | None = None) -> float:
        """The most likely factor on the scales `shape` of a pool, by default ones, given transformed values [R]."""
        m, shape = m[pool.rows], np.ones(len(pool.rows)) if shape is None else shape
        found = pool.family.best_scale((m - self.measured[pool.rows]) / shape)
        if found is not None and not (pool.censored and np.isfinite(found)):
            return max(found, pool.floor / shape.max())
        ends = DISPERSIONS if found is None else (pool.floor / shape.max(), 100 * max(found, pool.floor))
        search = minimize_scalar(
            lambda log: self._each_nll(pool.family, pool.rows, m, np.exp(log) * shape).sum(),
            bounds=np.log(ends),
            options={"xatol": 1e-6},
        )
        return float(np.exp(search.x))

    def score(self, predicted: Floats, formulas: Floats | None = None) -> Score:
        """At the SDs `formulas` [R] where the model gives some, and at the most likely ones where it estimates them."""
        m = self.transformed(predicted)
        scale = self._stated.copy() if formulas is None else np.where(self.by_formula, formulas, self._stated)
        with np.errstate(all="ignore"):
            for pool in self.pools:
                scale[pool.rows] = self.best_scale(pool, m)
            nll = sum(self._each_nll(family, rows, m[rows], scale[rows]).sum() for family, rows in self._parts)
        nll = float(nll + self._constant) if np.isfinite(nll) else np.inf
        return Score(predicted, self._one_sided(m - self.measured), scale, nll)

    def slopes(self, score: Score, expected: bool = False) -> Slopes:
        """With `expected`, the curvature is Fisher's information."""
        m, y, s = self.transformed(score.predicted), self.measured, score.scale
        gradient, curvature, by_scale, scale_curvature = np.zeros((4, len(m)))
        for family, rows in self._parts:
            gradient[rows] = family.slope(y[rows], m[rows], s[rows])
            curvature[rows] = (
                family.information(m[rows], s[rows]) if expected else family.curvature(y[rows], m[rows], s[rows])
            )
            if self.by_formula.any():
                by_scale[rows], scale_curvature[rows] = (
                    family.scale_slope(y[rows], m[rows], s[rows]),
                    family.scale_information,
                )
            if self._any_censored:  # by differences, which serve every family
                rows = np.intersect1d(np.arange(len(m))[rows], np.flatnonzero(self.censored))
                step = 1e-3 * np.minimum(
                    family.variance(m[rows], s[rows]) ** 0.5, np.where(self.counted, np.abs(m) + 1e-9, np.inf)[rows]
                )
                less, mid, more = (self._each_nll(family, rows, m[rows] + k * step, s[rows]) for k in (-1, 0, 1))
                gradient[rows] = (more - less) / (2 * step)
                curvature[rows] = ((more - 2 * mid + less) / step**2).clip(0)
                less, more = (self._each_nll(family, rows, m[rows], s[rows] * np.exp(k)) for k in (-1e-4, 1e-4))
                by_scale[rows], scale_curvature[rows] = (more - less) / 2e-4, 0
        chain = self._chain(score.predicted)
        return Slopes(gradient * chain, np.sqrt(curvature) * chain, by_scale, np.sqrt(scale_curvature))

    def relative_sd(self, values: Floats) -> Floats:
        """Return SDs [R] on the noise model's scale at these values, up to one factor for each observable.

        The networks weigh residuals by these. A count has Poisson's SD, kept above 0, and other rows any stated one.
        """
        return np.where(self.counted, np.sqrt(1 + np.abs(values)), np.nan_to_num(self._data.sd, nan=1))

    def r_squared(self, residuals: Floats) -> float:
        """The share of the variance, about each observable's own mean, that a fit explains."""
        observable = self._data.observable
        means = np.bincount(observable, self.measured) / np.bincount(observable).clip(1)
        total = np.square(self.measured - means[observable]).sum()
        return float(1 - residuals @ residuals / total) if total > 0 else np.nan

    def sd(self, m: Floats, scale: Floats) -> Floats:
        """The SD [R] of a measurement, on the noise model's scale."""
        variance = np.empty(len(m))
        for family, rows in self._parts:
            variance[rows] = family.variance(m[rows], scale[rows])
        return np.sqrt(variance)

    def draw(self, random: np.random.Generator, predicted: Floats, scale: Floats) -> Floats:
        """Simulated values [R]."""
        with np.errstate(all="ignore"):
            values = np.where(self.logged, np.log(predicted.clip(0)), predicted)
            for family, rows in self._parts:
                values[rows] = family.draw(random, values[rows], scale[rows])
            return np.where(self.logged, np.exp(values), values)

    @property
    def plain(self) -> bool:
        """Whether the likelihood is least squares with known relative weights, so that `rough` has nothing to add."""
        weighted = bool(self.by_formula.any()) or (bool(self.pools) and len(self.pools[0].rows) < len(self._data))
        return not (weighted or self._any_censored) and [family for family, _ in self._parts] == [FAMILIES["normal"]]

    @cached_property
    def guessed_sd(self) -> Floats:
        """SDs [R] from the measurements alone."""
        sd, value = self._stated.copy(), self.measured
        formulas = [
            np.flatnonzero(self.by_formula & (self._data.observable == one))
            for one in np.unique(self._data.observable[self.by_formula])
        ]
        for rows in [*(pool.rows for pool in self.pools), *formulas]:
            sd[rows] = 0.1 * (max(value[rows].std(), 0.01 * np.abs(value[rows]).max()) or 1.0)
        sd[self.counted] = np.sqrt(1 + value + (0.1 * value) ** 2, where=self.counted, out=sd.copy())[self.counted]
        return sd

    def rough(self, predicted: Floats) -> tuple[Score, Slopes]:
        """Least squares at the guessed SDs, times one fitted factor. It has no false optima that SDs create."""
        residuals = self.residuals(predicted)
        weighted = residuals / self.guessed_sd
        factor = max(float(weighted @ weighted / len(weighted)) ** 0.5, 1e-5)
        root = self._chain(predicted) / (factor * self.guessed_sd)
        if self._any_censored:
            root = root * ((residuals != 0) | ~self.censored)
        nll = len(weighted) * np.log(factor) + 0.5 * weighted @ weighted / factor**2
        return Score(predicted, residuals, self.guessed_sd, nll), Slopes(
            root * weighted / factor, root, 0 * root, 0 * root
        )
