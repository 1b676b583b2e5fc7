"""Does the model fit? Tests of the residuals for a pattern, for their size, and for single wild points.

A series is one observable's testable measurements in one group. Series [S] of one length are tested together.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, stdtr

from pinnbio.analysis.patterns import LEAST_FREEDOM, curves_of, pattern_test, shared_pattern_test
from pinnbio.problem.stack import Stack, shape_of, stack_of
from pinnbio.shapes import Flags, Floats, Ints, in_batches
from pinnbio.uncertainty.subjects import SubjectScatter
from pinnbio.uncertainty.wald import Wald

# The chance that each kind of test flags a correct model, over all observables together. They add up to 5%.
LEVELS = {"pattern": 0.02, "size": 0.01, "outlier": 0.02}
FULLY_FITTED = 1e-6  # residual degrees of freedom of a measurement that the fit follows wherever it lies
LEAST_COUNT = 0.5  # an expected count below which a residual is nowhere near normal
LEAST_VARIANCE = 1e-16  # of standardised residuals, which only rounding keeps from 0
FAR_OFF = 2.0  # SDs from the curve, within which no point is an outlier


class Check(NamedTuple):
    """One row of diagnostics.csv."""

    test: str
    observable: str
    statistic: float = np.nan
    p: float = np.nan
    verdict: str = "too_few_points"


@dataclass(frozen=True)
class Diagnostics:
    """The checks of one optimum's residuals."""

    checks: list[Check]
    standardised: Floats  # [R] observed minus predicted values, in SDs
    outliers: Flags  # [R]


def _squares_without_each(residuals: Floats, spare: Floats, basis: Floats) -> Floats:
    """Return, for each point [..., n], the others' sum of squares in the linear fit that leaves it out.

    `basis` spans the sensitivities, and `spare` is 1 less the leverage. The textbook's shortcut, which subtracts the
    point's own share from the total, needs residuals that are orthogonal to the basis. They are not at the end of an
    open valley, nor for one of several observables, and it may then leave nothing and make any point look wild.
    """
    gap = residuals / spare  # of each point from the fit to the others
    leverage = np.square(basis).sum(axis=-1)
    # Without point i, residual j grows by gap[i] * H[j, i], where H = basis @ basis.T is the hat matrix.
    cross_terms = 2 * gap * np.matvec(basis, np.vecmat(residuals, basis))
    growth = gap**2 * (basis @ (basis.mT @ basis) * basis).sum(axis=-1)
    own = (residuals + leverage * gap) ** 2
    return np.asarray(np.square(residuals).sum(axis=-1, keepdims=True) + cross_terms + growth - own)


def _size_test(residuals: Floats, freedom: Floats) -> tuple[Floats, Floats]:
    """Compare the residuals [S, n] with their known SDs, by the chi-square test of goodness of fit."""
    degrees = freedom.sum(axis=1)
    degrees[degrees.round() < 1] = np.nan
    total = np.square(residuals).sum(axis=1)
    return np.sqrt(total / degrees), chdtrc(degrees, total)


def _outlier_test(residuals: Floats, freedom: Floats, basis: Floats, is_estimated: Flags) -> tuple[Floats, Floats]:
    """Return the externally studentised residuals [S, n], and their p-values with Bonferroni's correction.

    A point near the curve counts only by its plain distance, however much the fit may lean on it.
    """
    degrees = freedom.sum(axis=1, keepdims=True) - 1
    degrees[degrees < LEAST_FREEDOM] = np.nan
    squares = residuals**2
    rest = _squares_without_each(residuals, freedom, basis)
    t = np.sqrt(squares / freedom / np.maximum(rest / degrees, LEAST_VARIANCE))
    variance_of_others = (squares.sum(axis=1, keepdims=True) - squares) / degrees
    least_variance = np.where(is_estimated, LEAST_VARIANCE, 1)  # A stated SD is 1 here.
    distance = np.sqrt(squares / np.maximum(variance_of_others, least_variance))
    t = np.where(distance < FAR_OFF, distance, t)
    return t, np.minimum(2 * residuals.shape[1] * stdtr(degrees, -t), 1)


class _Series(NamedTuple):
    """Some series of one length."""

    group: Ints  # [S]
    observable: Ints  # [S]
    rows: Ints  # [S, n]

    def of(self, array: np.ndarray) -> np.ndarray:
        """Return their entries [S, n, ...] of a stack's array [G, R, ...]."""
        return np.asarray(array[self.group[:, None], self.rows])


class _Tests:
    """The tests of a stack. Each kind has a statistic and a p-value [G, O], which are NaN with too few points."""

    def __init__(self, walds: Sequence[Wald]) -> None:
        stack = Stack([wald.problem for wald in walds])
        noise = stack.noise
        score = stack_of([wald.point.score for wald in walds])
        self._walds = walds
        self._stack = stack
        scale = np.array([wald.scale for wald in walds])
        self._standardised = -score.residuals / noise.sd(noise.transformed(score.predicted), scale)
        self._freedom = np.array([wald.residual_freedom for wald in walds])
        self._basis = np.array([wald.directions.rows for wald in walds])
        self._has_estimated_sd = np.array([wald.has_estimated_sd for wald in walds])
        curves = [curves_of(wald.problem) for wald in walds]
        self._curve = np.array([curve for curve, _ in curves])
        self._time = np.array([time for _, time in curves])
        self._subjects = {g: wald.subjects for g, wald in enumerate(walds) if wald.subjects is not None}

        # The residuals of an exact fit are the solver's error, which is smooth.
        self._is_exact = np.asarray(noise.are_within(score.residuals).all(axis=1))
        rare_counts = noise.expected_counts(score.predicted) < LEAST_COUNT
        self._testable = ~noise.censored & (self._freedom > FULLY_FITTED) & ~rare_counts & ~self._is_exact[:, None]
        laws = [observable.noise for observable in stack.model.spec.observables.values()]
        self._is_normal = np.array([law in ("normal", "lognormal") for law in laws])
        self._levels = {test: level / len(laws) for test, level in LEVELS.items()}

        shape = (len(walds), len(laws))
        self._results = {test: np.full((*shape, 2), np.nan) for test in LEVELS}
        self._has_known_sd = np.ones(shape, dtype=bool)
        self._outliers = np.zeros(self._freedom.shape, dtype=bool)

    def _series(self) -> list[_Series]:
        """Return the series that have testable measurements, with those of one length together."""
        observables = len(self._is_normal)
        group, row = np.nonzero(self._testable)
        number = group * observables + self._stack.data.observable[group, row]
        row = row[number.argsort(kind="stable")]
        lengths = np.bincount(number)
        starts = lengths.cumsum() - lengths
        found = []
        for length in set(lengths.tolist()) - {0}:
            alike = np.flatnonzero(lengths == length)
            found.append(_Series(*np.divmod(alike, observables), row[starts[alike, None] + np.arange(length)]))
        return found

    def _pooled(self, series: _Series) -> list[tuple[int, SubjectScatter]]:
        """Return the places of the series that pool several subjects, each with the scatter between those."""
        return [(place, self._subjects[g]) for place, g in enumerate(series.group.tolist()) if g in self._subjects]

    def _record(self, test: str, series: _Series, statistic: Floats, p: Floats) -> None:
        self._results[test][series.group, series.observable] = np.column_stack([statistic, p])

    def _test_patterns(self, series: _Series) -> None:
        arrays = [series.of(array) for array in (self._standardised, self._basis, self._curve, self._time)]
        self._record("pattern", series, *pattern_test(*arrays))
        for place, _ in self._pooled(series):
            g = series.group[place]
            subject = self._stack.data.subject[g, series.rows[place]]
            residuals, sensitivities, curve, time = (array[place] for array in arrays)
            result = shared_pattern_test(residuals, sensitivities, curve, time, subject)
            self._results["pattern"][g, series.observable[place]] = result

    def _test_sizes(self, series: _Series) -> None:
        is_known = ~series.of(self._has_estimated_sd).any(axis=1)
        self._has_known_sd[series.group, series.observable] = is_known
        if not is_known.any():
            return
        residuals = series.of(self._standardised)
        freedom = series.of(self._freedom)
        # The SDs are those of the noise, and not of the differences between subjects.
        for place, subjects in self._pooled(series):
            residuals[place] = subjects.within_residuals[series.rows[place]]
            freedom[place] = subjects.within_freedom[series.rows[place]]
        self._record("size", series, *_size_test(residuals, freedom))

    def _test_outliers(self, series: _Series) -> None:
        """Among pooled subjects, a point must also be far off its own subject's curve."""
        arrays = (self._standardised, self._freedom, self._basis, self._has_estimated_sd)
        t, p = _outlier_test(*map(series.of, arrays))
        for place, subjects in self._pooled(series):
            p[place] = np.maximum(p[place], subjects.outlier_p_values(series.rows[place]))
        is_wild = (p < self._levels["outlier"]) & self._is_normal[series.observable, None]
        self._outliers[series.group[:, None], series.rows] = is_wild
        self._record("outlier", series, t.max(axis=1), p.min(axis=1))

    def _check(self, test: str, name: str, statistic: float, p: float) -> Check:
        if math.isnan(p):
            return Check(test, name)
        return Check(test, name, statistic, p, "flagged" if p < self._levels[test] else "passed")

    def diagnostics(self) -> list[Diagnostics]:
        for series in self._series():
            self._test_patterns(series)
            self._test_sizes(series)
            self._test_outliers(series)
        names = self._stack.model.observables
        results = {test: array.tolist() for test, array in self._results.items()}
        found = []
        for g, observable in enumerate(self._stack.data.observable.tolist()):
            checks = []
            for place in sorted(set(observable)):
                if self._is_exact[g]:
                    checks.append(Check("pattern", names[place], verdict="passed"))
                    continue
                applies = {"pattern": True, "size": self._has_known_sd[g, place], "outlier": self._is_normal[place]}
                checks += [
                    self._check(test, names[place], *results[test][g][place]) for test in LEVELS if applies[test]
                ]
            found.append(Diagnostics(checks, self._standardised[g], self._outliers[g]))
        return found


def _shape(wald: Wald) -> Hashable:
    return shape_of(wald.problem), wald.directions.rows.shape


def diagnostics_of(walds: Sequence[Wald]) -> list[Diagnostics]:
    """Test the residuals at each of these optima."""
    return in_batches(lambda alike: _Tests(alike).diagnostics(), walds, key=_shape)
