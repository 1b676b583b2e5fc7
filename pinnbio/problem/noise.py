"""The noise of the measurements, with each scale stated, given by a formula, or estimated."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinnbio.compiled.rows import run_rows
from pinnbio.data.measurements import Measurements
from pinnbio.model.spec import ModelSpec
from pinnbio.problem.families import Family
from pinnbio.problem.kernels.densities import Likelihoods, likelihood_rows
from pinnbio.problem.kernels.noise import LEAST_SHARE, Match, Observations, Pools, Scoring, score_rows
from pinnbio.problem.noise_layout import RowSets, layout_of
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


def _pools_struct(sets: RowSets, pools: Sequence[Pool]) -> Pools:
    return Pools(
        count=len(pools),
        first=sets.first,
        rows=sets.rows,
        floor=np.array([pool.floor for pool in pools], dtype=float),
        is_censored=np.array([pool.censored for pool in pools], dtype=np.int64),
    )


_NO_POOLS = _pools_struct(RowSets([]), [])


def pools_struct(pools: Sequence[Pool]) -> Pools:
    """Return pools as the kernels take them."""
    return _pools_struct(RowSets([pool.rows for pool in pools]), pools) if pools else _NO_POOLS


class Noise:
    """Its arrays have an entry for each measurement [R]. Those of a stack's data [G, R] have that shape too."""

    def __init__(self, spec: ModelSpec, data: Measurements) -> None:
        layout = layout_of(spec, data)
        self._layout = layout
        self._data = data
        self.logged = layout.logged
        self.by_formula = layout.by_formula
        self.counted = layout.counted
        self.is_share = layout.is_share
        self.censored = layout.censored
        self.measured = self.transformed(data.value)
        self._stated = np.where(layout.is_poisson, 1.0, data.sd)

    @cached_property
    def pools(self) -> list[Pool]:
        """The sets of measurements that each have one estimated scale."""
        return self._pooled(self._layout.pools)

    def pool(self, rows: Ints) -> Pool:
        """Return these measurements as a pool."""
        return self._pooled(RowSets([rows]))[0]

    def _pooled(self, sets: RowSets) -> list[Pool]:
        sizes = sets.largest(self._magnitudes).tolist()
        pools = []
        for rows, size in zip(sets.sets, sizes, strict=True):
            is_censored = self._layout.any_censored and bool(self.censored[rows].any())
            pools.append(Pool(rows, Family(int(self._layout.family[rows[0]])), SD_FLOOR * (size or 1.0), is_censored))
        return pools

    @cached_property
    def _magnitudes(self) -> Floats:
        """Each measurement's absolute value, or 1 on a log scale."""
        return np.where(self.logged, 1, np.abs(self.measured))

    @cached_property
    def sizes(self) -> Floats:
        """For each measurement, the largest value of its observable, or 1 on a log scale."""
        series = self._layout.series
        largest = np.zeros(series.max() + 1)
        np.maximum.at(largest, series.ravel(), self._magnitudes.ravel())
        return np.asarray(largest[series])

    @cached_property
    def struct(self) -> Observations:
        """The measurements and their noise, as the kernels take them."""
        return Observations(
            count=len(self._data),
            value=np.ascontiguousarray(self._data.value),
            measured=np.ascontiguousarray(self.measured),
            censoring=np.ascontiguousarray(self._data.censoring),
            family=self._layout.family,
            is_logged=self.logged.astype(np.int64),
            stated_scale=np.where(self._layout.is_stated, self._stated, 1.0),
            guessed_sd=self.guessed_sd,
            constant=self.measured[self.logged & ~self.censored].sum(),
            pools=_pools_struct(self._layout.pools, self.pools),
        )

    def transformed(self, values: Floats) -> Floats:
        """Return values on the noise model's scale."""
        if not self._layout.any_logged:
            return values
        with np.errstate(all="ignore"):
            return np.where(self.logged, np.log(np.maximum(values, LEAST_SHARE * self._data.value)), values)

    def residuals(self, predicted: Floats) -> Floats:
        """Return the residuals [..., R], which are 0 where the model too lies beyond a detection limit."""
        residuals = self.transformed(predicted) - self.measured
        return np.where(residuals * self._data.censoring > 0, 0, residuals) if self._layout.any_censored else residuals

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
        return np.where(self.counted, predicted, np.where(self.is_share, rarer, np.inf))

    def relative_sd(self, values: Floats) -> Floats:
        """Return SDs on the noise model's scale at these values, up to one factor for each observable.

        The networks weigh residuals by these. A count has Poisson's SD, kept above 0, and other rows any stated one.
        """
        return np.where(self.counted, np.sqrt(1 + np.abs(values)), np.nan_to_num(self._data.sd, nan=1))

    @cached_property
    def variation(self) -> Floats:
        """A group's sum of squares about each observable's own mean, or NaN if that is 0."""
        series = self._layout.series.ravel()
        means = np.bincount(series, self.measured.ravel()) / np.maximum(np.bincount(series), 1)
        deviations = self.measured - means[self._layout.series]
        total = np.vecdot(deviations, deviations)
        return np.where(total > 0, total, np.nan)

    def r_squared(self, residuals: Floats) -> float:
        """Return the share of the `variation` that a fit explains."""
        return float(1 - residuals @ residuals / self.variation)

    def sd(self, mean: Floats, scale: Floats) -> Floats:
        """Return the SD of a measurement, on the noise model's scale."""
        variance = np.empty(mean.shape)
        for family, rows in self._layout.families:
            variance[rows] = family.variance(mean[rows], scale[rows])
        return np.sqrt(variance)

    def draw(self, random: np.random.Generator, predicted: Floats, scale: Floats) -> Floats:
        """Return simulated values."""
        with np.errstate(all="ignore"):
            values = np.where(self.logged, np.log(predicted.clip(0)), predicted)
            for family, rows in self._layout.families:
                values[rows] = family.draw(random, values[rows], scale[rows])
            return np.where(self.logged, np.exp(values), values)

    @property
    def is_least_squares(self) -> bool:
        return self._layout.is_least_squares

    @cached_property
    def guessed_sd(self) -> Floats:
        """SDs from the measurements alone."""
        sd = self._stated.copy()
        unknown = self._layout.unknown_scales
        spread = np.maximum(unknown.sd(self.measured), LEAST_VARIATION * unknown.largest(np.abs(self.measured)))
        spread[spread == 0] = 1.0
        sd[unknown.rows] = GUESSED_NOISE * spread.repeat(unknown.sizes)
        if self._layout.any_counted:
            counts = self.measured[self.counted]
            sd[self.counted] = np.sqrt(1 + counts + (GUESSED_NOISE * counts) ** 2)
        return sd
