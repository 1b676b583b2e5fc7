"""The likelihood of residuals: normal, with each SD stated or estimated."""

import numpy as np

from pinnbio.problem.measurements import Measurements
from pinnbio.problem.spec import ModelSpec
from pinnbio.shapes import Floats

SD_FLOOR = 1e-6  # of the largest value: above the solver's error, so that exact fits tie at a finite likelihood


class Noise:
    """Measurements without a stated SD fall into groups, each of which shares one estimate."""

    def __init__(self, spec: ModelSpec, data: Measurements) -> None:
        self.stated = data.sd
        pooled = np.array([observable.sd == "pooled" for observable in spec.observables.values()])
        label = np.where(pooled[data.observable], -1, data.observable)
        estimated = np.isnan(data.sd)
        self.groups = [np.flatnonzero(estimated & (label == one)) for one in np.unique(label[estimated])]
        self._sizes = [np.abs(data.value[rows]).max() or 1.0 for rows in self.groups]
        self._spreads = [data.value[rows].std() for rows in self.groups]

    @property
    def reweights(self) -> bool:
        """Whether the estimates change the measurements' weights relative to each other."""
        return bool(self.groups) and len(self.groups[0]) < len(self.stated)

    @property
    def first_guess(self) -> Floats:
        """SDs [R] from the measurements alone."""
        sd = self.stated.copy()
        for rows, size, spread in zip(self.groups, self._sizes, self._spreads, strict=True):
            sd[rows] = 0.1 * max(spread, 0.01 * size)
        return sd

    def sd(self, residuals: Floats) -> Floats:
        """The most likely SDs [R]."""
        sd = self.stated.copy()
        for rows, size in zip(self.groups, self._sizes, strict=True):
            sd[rows] = np.maximum(np.sqrt(residuals[rows] @ residuals[rows] / len(rows)), SD_FLOOR * size)
        return sd

    def nll(self, residuals: Floats) -> float:
        """The negative log-likelihood at the most likely SDs."""
        with np.errstate(all="ignore"):
            sd = self.sd(residuals)
            value = 0.5 * np.sum((residuals / sd) ** 2 + np.log(2 * np.pi)) + np.log(sd).sum()
        return float(value) if np.isfinite(value) else np.inf
