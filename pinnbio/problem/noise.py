"""The noise of the measurements, with each scale stated, given by a formula, or estimated."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinnbio.compiled.rows import run_rows
from pinnbio.data.measurements import Measurements
from pinnbio.model.spec import ModelSpec
from pinnbio.problem.families import FAMILIES, Family
from pinnbio.problem.kernels.densities import Likelihoods, likelihood_rows
from pinnbio.problem.kernels.families import BINOMIAL, NEGATIVE_BINOMIAL, NORMAL, POISSON
from pinnbio.problem.kernels.noise import LEAST_SHARE, Match, Observations, Pools, Scoring, score_rows
from pinnbio.shapes import Flags, Floats, Ints

SD_FLOOR = 1e-6  # of the largest value: above the solver's error, so that exact fits tie at a finite likelihood
SOLVER_ERROR = 3 * SD_FLOOR  # of the largest value: a residual that is no more than that
GUESSED_NOISE = 0.1  # of the measurements' own SD, which is mostly the curve's
LEAST_VARIATION = 0.01  # of their largest value, for measurements that hardly vary


@dataclass(frozen=True)
class Score:
    """How a model's values meet the measurements [R]."""

    predicted: Floats
    residuals: Floats  # model minus measurement, on the noise model's scale. 0 where both lie beyond a limit.
    scale: Floats
    nll: float


@dataclass(frozen=True)
class Slopes:
    """The derivative of each measurement's negative log-likelihood [R], and Fisher's information."""

    by_value: Floats  # of the model
    value_information: Floats
    by_scale: Floats  # by its logarithm
    scale_information: Floats


@dataclass(frozen=True)
class Pool:
    """Measurements that share one estimate of the scale."""

    rows: Ints
    family: Family
    floor: float
    censored: bool


def pools_struct(pools: Sequence[Pool]) -> Pools:
    return Pools(
        count=len(pools),
        first=np.array([0, *(len(pool.rows) for pool in pools)]).cumsum(),
        rows=np.concatenate([np.empty(0, dtype=np.int64), *(pool.rows for pool in pools)]),
        floor=np.array([pool.floor for pool in pools], dtype=float),
        is_censored=np.array([pool.censored for pool in pools], dtype=np.int64),
    )


class Noise:
    """Its arrays have an entry for each measurement [R]. Those of a stack's data [G, R] have that shape too."""

    def __init__(self, spec: ModelSpec, data: Measurements) -> None:
        observables = list(spec.observables.values())
        self._observables = observables
        self._data = data
        self._family = np.array([FAMILIES[one.noise].code for one in observables])[data.observable]
        self.logged = np.array([one.logged for one in observables])[data.observable]
        self.by_formula = np.array([bool(one.sd_formula) for one in observables])[data.observable]
        self.counted = (self._family == POISSON) | (self._family == NEGATIVE_BINOMIAL)
        self.is_share = self._family == BINOMIAL  # of successes among some trials
        self.censored = data.censoring != 0
        self._any_logged = bool(self.logged.any())
        self._any_censored = bool(self.censored.any())
        self.measured = self.transformed(data.value)
        self._stated = np.where(self._family == POISSON, 1.0, data.sd)

    @cached_property
    def pools(self) -> list[Pool]:
        """The sets of measurements that each have one estimated scale."""
        # Pooled observables share the label -1, and any other has its own.
        labels = [-1 if one.sd == "pooled" else place for place, one in enumerate(self._observables)]
        label = np.array(labels)[self._data.observable]
        estimated = np.isnan(self._stated) & ~self.by_formula
        members = [np.flatnonzero(estimated & (label == one)) for one in sorted(set(labels))]
        return [self.pool(rows) for rows in members if len(rows)]

    def pool(self, rows: Ints) -> Pool:
        size = 1.0 if self.logged[rows[0]] else float(np.abs(self.measured[rows]).max()) or 1.0
        return Pool(rows, Family(int(self._family[rows[0]])), SD_FLOOR * size, bool(self.censored[rows].any()))

    @cached_property
    def _families(self) -> list[tuple[Family, Flags]]:
        """Each family that occurs, with its measurements."""
        codes = dict.fromkeys(self._family.ravel().tolist())
        return [(Family(code), self._family == code) for code in codes]

    @cached_property
    def _series(self) -> Ints:
        """A number for each measurement, which it shares with those of its observable and its group."""
        observable = self._data.observable
        group = np.arange(observable[..., 0].size).reshape(*observable.shape[:-1], 1)
        return np.asarray(group * len(self._observables) + observable)

    @cached_property
    def sizes(self) -> Floats:
        """For each measurement, the largest value of its observable, or 1 on a log scale."""
        largest = np.zeros(self._series.max() + 1)
        np.maximum.at(largest, self._series.ravel(), np.where(self.logged, 1, np.abs(self.measured)).ravel())
        return np.asarray(largest[self._series])

    @cached_property
    def struct(self) -> Observations:
        """The same for the kernels."""
        return Observations(
            count=len(self._data),
            value=np.ascontiguousarray(self._data.value),
            measured=np.ascontiguousarray(self.measured),
            censoring=np.ascontiguousarray(self._data.censoring),
            family=self._family,
            is_logged=self.logged.astype(np.int64),
            stated_scale=np.where(np.isnan(self._stated), 1.0, self._stated),
            guessed_sd=self.guessed_sd,
            constant=self.measured[self.logged & ~self.censored].sum(),
            pools=pools_struct(self.pools),
        )

    def transformed(self, values: Floats) -> Floats:
        """Return values on the noise model's scale."""
        if not self._any_logged:
            return values
        with np.errstate(all="ignore"):
            return np.where(self.logged, np.log(np.maximum(values, LEAST_SHARE * self._data.value)), values)

    def residuals(self, predicted: Floats) -> Floats:
        """Return the residuals [..., R], which are 0 where the model too lies beyond a detection limit."""
        residuals = self.transformed(predicted) - self.measured
        return np.where(residuals * self._data.censoring > 0, 0, residuals) if self._any_censored else residuals

    def are_within(self, residuals: Floats, share: float = SOLVER_ERROR) -> Flags:
        """Tell which residuals are within this share of their observable's size."""
        return np.asarray(np.abs(residuals) <= share * self.sizes)

    def is_within(self, score: Score, share: float = SOLVER_ERROR) -> bool:
        """Tell whether the model meets all the data to this share of their size."""
        return bool(self.are_within(score.residuals, share).all())

    def _scored(self, predicted: Floats, scale: Floats, estimates_scales: bool) -> Scoring:
        arrays = dict(zip(Match.kinds, np.empty((len(Match.kinds), len(self._data))), strict=True))
        arrays["predicted"][:] = predicted
        arrays["scale"][:] = scale
        job = Scoring(data=self.struct, match=Match(**arrays), estimates_scales=estimates_scales, nll=np.empty(1))
        run_rows(score_rows, job, 1, is_small=True)
        return job

    def score(self, predicted: Floats, formulas: Floats | None = None) -> Score:
        """Score these values, at the SDs `formulas` where the model gives some, and else at the most likely ones."""
        stated = np.asarray(self.struct.stated_scale)
        scale = np.where(self.by_formula, np.nan if formulas is None else formulas, stated)
        job = self._scored(predicted, scale, estimates_scales=True)
        return Score(predicted, self.residuals(predicted), np.array(job.match.scale), float(job.nll[0]))

    def slopes(self, score: Score) -> Slopes:
        match = self._scored(score.predicted, score.scale, estimates_scales=False).match
        return Slopes(*map(np.asarray, (match.slope, match.curvature, match.scale_slope, match.scale_curvature)))

    def nll_of_many(self, predicted: Floats, scale: Floats) -> Floats:
        """Return the negative log-likelihoods [B] of many sets of values [B, R], at the scales [B, R] as they are."""
        job = Likelihoods(data=self.struct, predicted=predicted, scale=scale, nll=np.empty(len(predicted)))
        run_rows(likelihood_rows, job, len(predicted), is_small=True)
        return np.asarray(job.nll)

    def slopes_of_many(self, predicted: Floats, scale: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the same, then its derivatives [B, R] by the values, and then those by the scales' logarithms."""
        nll = np.empty(len(predicted))
        by_value = np.empty(predicted.shape)
        by_scale = np.empty(predicted.shape)
        job = Likelihoods(
            data=self.struct,
            predicted=predicted,
            scale=scale,
            nll=nll,
            wants_slopes=True,
            slope=by_value,
            scale_slope=by_scale,
        )
        run_rows(likelihood_rows, job, len(predicted), is_small=True)
        return nll, by_value, by_scale

    def expected_counts(self, predicted: Floats) -> Floats:
        """Return each count's expected value, or that of the rarer outcome of trials. It is infinite for the rest."""
        rarer = np.minimum(predicted, 1 - predicted) / self._stated**2
        return np.select([self.counted, self.is_share], [predicted, rarer], np.inf)

    def relative_sd(self, values: Floats) -> Floats:
        """Return SDs on the noise model's scale at these values, up to one factor for each observable.

        The networks weigh residuals by these. A count has Poisson's SD, kept above 0, and other rows any stated one.
        """
        return np.where(self.counted, np.sqrt(1 + np.abs(values)), np.nan_to_num(self._data.sd, nan=1))

    @cached_property
    def variation(self) -> Floats:
        """A group's sum of squares about each observable's own mean, or NaN if that is 0."""
        series = self._series.ravel()
        means = np.bincount(series, self.measured.ravel()) / np.maximum(np.bincount(series), 1)
        deviations = self.measured - means[self._series]
        total = np.vecdot(deviations, deviations)
        return np.where(total > 0, total, np.nan)

    def r_squared(self, residuals: Floats) -> float:
        """Return the share of the `variation` that a fit explains."""
        return float(1 - residuals @ residuals / self.variation)

    def sd(self, mean: Floats, scale: Floats) -> Floats:
        """Return the SD of a measurement, on the noise model's scale."""
        variance = np.empty(mean.shape)
        for family, rows in self._families:
            variance[rows] = family.variance(mean[rows], scale[rows])
        return np.sqrt(variance)

    def draw(self, random: np.random.Generator, predicted: Floats, scale: Floats) -> Floats:
        """Return simulated values."""
        with np.errstate(all="ignore"):
            values = np.where(self.logged, np.log(predicted.clip(0)), predicted)
            for family, rows in self._families:
                values[rows] = family.draw(random, values[rows], scale[rows])
            return np.where(self.logged, np.exp(values), values)

    @cached_property
    def is_least_squares(self) -> bool:
        """Whether the likelihood is a sum of squares with known relative weights."""
        has_unknown_weights = self.by_formula.any() or any(len(pool.rows) < len(self._data) for pool in self.pools)
        return not (has_unknown_weights or self._any_censored) and bool((self._family == NORMAL).all())

    @cached_property
    def guessed_sd(self) -> Floats:
        """SDs from the measurements alone."""
        sd = self._stated.copy()
        unknown = [pool.rows for pool in self.pools]
        for observable in set(self._data.observable[self.by_formula].tolist()):
            unknown.append(np.flatnonzero(self._data.observable == observable))
        for rows in unknown:
            values = self.measured[rows]
            sd[rows] = GUESSED_NOISE * (max(values.std(), LEAST_VARIATION * np.abs(values).max()) or 1.0)
        counts = self.measured[self.counted]
        sd[self.counted] = np.sqrt(1 + counts + (GUESSED_NOISE * counts) ** 2)
        return sd
