"""A population's residuals: around each subject's own curve, and whitened for the scatter between subjects."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from pinnbio.population.fitted import Fitted
from pinnbio.population.predictions import predictions_at, simulated
from pinnbio.problem.noise import Score
from pinnbio.shapes import Flags, Floats, Ints

LONGEST_BLOCK = 100  # of one subject's measurements that are whitened together, since that costs their cube
TRIALS = 200  # that are simulated. With fewer, the ranks would be too coarse to show a tail.
LEAST_SOLVED = 0.5  # of the trials, without which a measurement has too few to be ranked among
RIDGE = 1e-9  # of each variance, which keeps a covariance from few trials positive


def _inverse_root(covariance: Floats) -> Floats:
    """Return the symmetric inverse square root of each matrix."""
    variances, axes = np.linalg.eigh(covariance)
    least = np.finfo(float).eps * variances[:, -1:]
    return np.asarray((axes / np.sqrt(np.maximum(variances, least))[:, None]) @ axes.mT)


class Residuals:
    """A fit's residuals [R], in the cohort's order. A censored value has no whitened residual."""

    def __init__(self, fitted: Fitted, seed: int) -> None:
        self._fitted = fitted
        self._seed = seed
        mixed = fitted.mixed
        self._cohort = mixed.cohort
        self._noise = mixed.cohort.problem.noise
        self._own = predictions_at(mixed, fitted.modes.entries[None], linearised=True)
        self._typical = predictions_at(mixed, mixed.centres(fitted.theta)[None])
        self.individual = self._own.values[0]
        self.population = self._typical.values[0]
        self._mean = self._noise.transformed(self.individual)
        self._sd = self._noise.sd(self._mean, self._own.scales[0])

    @property
    def score(self) -> Score:
        """How the subjects' own curves meet the measurements, with the marginal likelihood."""
        residuals = self._noise.residuals(self.individual)
        return Score(self.individual, residuals, self._own.scales[0], self._fitted.point.nll)

    @property
    def standardised(self) -> Floats:
        """Each measurement less its subject's curve, in SDs of the noise. Pharmacometricians call it IWRES."""
        return np.where(self._noise.censored, np.nan, (self._noise.measured - self._mean) / self._sd)

    def _blocks(self, usable: Flags) -> Iterator[Ints]:
        """Yield rows [blocks, length] of single subjects in the order of time, with all blocks of a length together."""
        cohort = self._cohort
        data = cohort.problem.data
        rows = np.lexsort([data.time, cohort.sampler.series[: len(data)]])
        rows = rows[usable[rows]]
        subject = cohort.subject[rows]
        rank = np.arange(len(rows)) - subject.searchsorted(subject)
        firsts = np.flatnonzero(rank % LONGEST_BLOCK == 0)
        lengths = np.diff(firsts, append=len(rows))
        for length in np.unique(lengths).tolist():
            yield rows[firsts[lengths == length, None] + np.arange(length)]

    @property
    def cwres(self) -> Floats:
        """The conditional weighted residuals of Hooker, Staatz and Karlsson (2007), with interaction."""
        fitted = self._fitted
        noise = self._noise
        with np.errstate(all="ignore"):
            chain = np.where(noise.logged, 1 / self.individual, 1.0)
            by_effects = np.nan_to_num(chain[:, None] * self._own.derivatives[0], posinf=0, neginf=0)
        by_effects = by_effects @ fitted.mixed.loadings(fitted.theta)
        gap = noise.measured - self._mean + (by_effects * fitted.modes.effects[self._cohort.subject]).sum(axis=1)
        whitened = np.full(len(gap), np.nan)
        for rows in self._blocks(~noise.censored & np.isfinite(gap + self._sd)):
            covariance = by_effects[rows] @ by_effects[rows].mT
            covariance += self._sd[rows, None] ** 2 * np.eye(rows.shape[1])
            whitened[rows] = np.matvec(_inverse_root(covariance), gap[rows])
        return whitened

    @cached_property
    def trials(self) -> Floats:
        """Simulated repeats [trials, R] of the study, with new subjects. A value that could not be solved is NaN."""
        return simulated(self._fitted.mixed, self._fitted.theta, TRIALS, np.random.default_rng(self._seed))

    @property
    def npde(self) -> Floats:
        """The normalised prediction distribution errors of Brendel and others (2006). Ties are broken at random."""
        noise = self._noise
        random = np.random.default_rng(self._seed)
        errors = np.full(len(self.individual), np.nan)
        trials = self.trials
        is_ranked = ~noise.censored & (np.isfinite(trials).mean(axis=0) > LEAST_SOLVED)
        for rows in self._blocks(is_ranked):
            own = trials[:, rows].transpose(1, 2, 0)  # [blocks, length, trials]
            with np.errstate(all="ignore"):
                own = np.where(noise.logged[rows][..., None], np.log(own), own)
            is_solved = np.asarray(np.isfinite(own).all(axis=1, keepdims=True))
            count = is_solved.sum(axis=2, keepdims=True).clip(1)
            # The measurements count as one more trial, so that they and the trials are whitened alike.
            own = np.concatenate([noise.measured[rows][..., None], np.where(is_solved, own, 0)], axis=2)
            is_counted = np.concatenate([np.ones_like(is_solved[..., :1]), is_solved], axis=2)
            own = (own - own.sum(axis=2, keepdims=True) / (count + 1)) * is_counted
            own /= np.linalg.norm(own, axis=2, keepdims=True).clip(np.finfo(float).tiny)
            factor = np.linalg.cholesky(own @ own.mT + RIDGE * np.eye(rows.shape[1]))
            whitened = np.linalg.inv(factor) @ own
            below = ((whitened[..., 1:] < whitened[..., :1]) & is_solved).sum(axis=2)
            tied = ((whitened[..., 1:] == whitened[..., :1]) & is_solved).sum(axis=2)
            errors[rows] = ndtri((below + 0.5 + tied * random.random(below.shape)) / (count[..., 0] + 1))
        return errors
