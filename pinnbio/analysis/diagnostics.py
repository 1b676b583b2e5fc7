"""Does the model fit? Tests of the residuals for a pattern, for their size, and for single wild points."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, fdtrc, stdtr

from pinnbio.shapes import Flags, Floats, Ints, rows_of
from pinnbio.uncertainty.wald import Wald

# The chance that each kind of test flags a correct model, over all observables together.
LEVELS = {"pattern": 0.02, "size": 0.01, "outlier": 0.02}
LEAST_FREEDOM = 3
MOST_COLUMNS = 400  # parameters, past which the test of a pattern is not worth its cost


@dataclass(frozen=True)
class Check:
    test: str
    observable: str
    statistic: float = np.nan
    p: float = np.nan
    verdict: str = "too_few_points"


def _basis(matrix: Floats) -> Floats:
    left, singular, _ = np.linalg.svd(matrix, full_matrices=False)
    return np.asarray(left[:, singular > 1e-8])


class Diagnostics:
    """`standardised` [R] are observed minus predicted values, in SDs."""

    def __init__(self, wald: Wald) -> None:
        self._wald, self._data, noise, score = wald, wald.problem.data, wald.problem.noise, wald.point.score
        self.standardised = -score.residuals / noise.sd(noise.transformed(score.predicted), wald.scale)
        self.outliers: Flags = np.zeros(len(self._data), dtype=bool)
        self._estimated = np.isin(np.arange(len(self._data)), np.concatenate([[], *wald.pools]))
        self._usable = ~noise.censored & (wald.spare > 1e-6) & ~(noise.counted & (score.predicted < 0.5))
        self._exact = noise.is_within(score)
        self.checks = [check for place in np.unique(self._data.observable) for check in self._of(int(place))]

    def _judged(self, test: str, name: str, statistic: float, p: float) -> Check:
        flagged = p < LEVELS[test] / len(self._wald.problem.model.observables)
        return Check(test, name, statistic, p, "flagged" if flagged else "passed")

    def _of(self, observable: int) -> Iterator[Check]:
        name, spec = list(self._wald.problem.model.spec.observables.items())[observable]
        rows = np.flatnonzero((self._data.observable == observable) & self._usable)
        if self._exact:  # the residuals are the solver's error, which is smooth
            yield Check("pattern", name, verdict="passed")
            return
        yield self._pattern(name, rows)
        left, known = float(self._wald.spare[rows].sum()), not self._estimated[rows].any()
        if known:
            total = float(np.square(self.standardised[rows]).sum())
            yield (
                self._judged("size", name, (total / left) ** 0.5, float(chdtrc(left, total)))
                if left > 0.5
                else Check("size", name)
            )
        if spec.noise in ("normal", "lognormal"):
            yield self._outliers(name, rows, left) if left >= LEAST_FREEDOM + 1 else Check("outlier", name)

    def _pattern(self, name: str, rows: Ints) -> Check:
        """The F test of adding a few cosines in the rank of time to each experiment's curve.

        With replicates, the scatter between them is the yardstick, as in the classical test of lack of fit.
        """
        slopes = self._wald.directions.rows[rows]
        if not len(rows) or slopes.shape[1] > MOST_COLUMNS:
            return Check("pattern", name)
        both, added = np.column_stack([slopes, self.standardised[rows]]), 0
        rough = both.copy()
        for series in rows_of(np.unique(self._data.experiment[rows], return_inverse=True)[1]):
            rank = np.unique(self._data.time[rows][series], return_inverse=True)[1]
            count = min(rank.max() + 1, max(1, min(len(series) // 3, 4 + int(len(series) ** 0.5), 40)))
            cosines = _basis(np.cos(np.outer((rank + 0.5) / (rank.max() + 1), np.pi * np.arange(count))))
            rough[series] -= cosines @ (cosines.T @ both[series])
            added += cosines.shape[1]
        (before, fitted), (after, still) = (
            (
                float(np.square(part[:, -1] - (basis := _basis(part[:, :-1])) @ (basis.T @ part[:, -1])).sum()),
                basis.shape[1],
            )
            for part in (both, rough)
        )
        gained, left = added + still - fitted, len(rows) - added - still
        if gained < 1 or left < LEAST_FREEDOM or not after > 0:
            return Check("pattern", name)
        ratio = max(before - after, 0) / gained / (after / left)
        return self._judged("pattern", name, ratio, float(fdtrc(gained, left, ratio)))

    def _outliers(self, name: str, rows: Ints, left: float) -> Check:
        """Externally studentised residuals, with Bonferroni's correction."""
        squares = self.standardised[rows] ** 2
        own = squares / self._wald.spare[rows]
        t = np.sqrt(own / np.maximum((squares.sum() - own) / (left - 1), 1e-12 * own.max() + 1e-300))
        p = np.minimum(2 * len(rows) * stdtr(left - 1, -t), 1) + (own < 4) * ~self._estimated[rows]
        self.outliers[rows] = p < LEVELS["outlier"] / len(self._wald.problem.model.observables)
        return self._judged("outlier", name, float(t.max()), min(float(p.min()), 1))
