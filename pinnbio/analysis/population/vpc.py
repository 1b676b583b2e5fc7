"""The rows of vpc.csv: a visual predictive check, which sets the data's percentiles against those of simulated trials.

Where subjects differ in doses or covariates, each value is first corrected by the typical subject's prediction for it,
as in Bergstrand, Hooker, Wallin and Karlsson (2011).
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pinnbio.analysis.population.diagnostics import abscissae
from pinnbio.analysis.rows import Part
from pinnbio.data.measurements import Measurements
from pinnbio.population.arms import Arms
from pinnbio.population.draws import quantiles
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Flags, Floats, Ints, rows_of
from pinnbio.uncertainty.freedom import TAILS

PERCENTILES = {"5th percentile": 0.05, "median": 0.5, "95th percentile": 0.95}
CENSORED = {"share below the limit": -1, "share above the limit": 1}
AMONG_TRIALS = np.array([0.5, *TAILS])
MOST_BINS = 12  # which a panel has room for
PER_BIN = 12  # measurements that a bin should have
LEAST_SHARED = 4  # measurements at each time, on average, from which every time is a bin of its own
MOST_SHARED_TIMES = 24  # that are each a bin. No protocol has many more visits.
LEEWAY = 1 / 3  # of a bin, by which an edge may move to reach a gap between the samples
CLEAR_GAP = 3  # times the widest gap within a visit, from which a gap separates two visits
MOST_LEVELS = 12  # of `per` that are checked apart


def _visits(along: Floats, least: int) -> Ints | None:
    """Return each measurement's visit, if the times lie in at least so many tight clusters, as planned visits do."""
    times = np.unique(along)
    gaps = np.diff(times)
    widest_first = np.argsort(-gaps)
    for count in range(min(MOST_SHARED_TIMES, len(gaps)), max(least, 2) - 1, -1):
        between = widest_first[: count - 1]
        if gaps[between[-1]] >= CLEAR_GAP * gaps[widest_first[count - 1]]:
            visits = np.searchsorted(np.sort(times[between]), along)
            if np.bincount(visits).min() >= LEAST_SHARED:
                return visits
    return None


def binned(along: Floats) -> Ints:
    """Return each measurement's bin: its time or its visit, if subjects share those.

    Otherwise bins have about equal counts, and their edges lie in the widest gaps nearby.
    """
    times, rank, counts = np.unique(along, return_inverse=True, return_counts=True)
    if len(times) <= min(MOST_SHARED_TIMES, len(along) / LEAST_SHARED):
        return rank
    bins = min(MOST_BINS, len(along) // PER_BIN)
    visits = _visits(along, least=bins // 2)
    if visits is not None:
        return visits
    before = counts.cumsum()[:-1]  # the measurements before each gap
    gaps = np.diff(times)
    edges = set()
    for edge in range(1, bins):
        distance = np.abs(before * bins / len(along) - edge)
        near = np.flatnonzero(distance <= max(LEEWAY, distance.min()))
        edges.add(times[near[gaps[near].argmax()]])
    return np.searchsorted(sorted(edges), along)


def _corrected(values: Floats, typical: Floats, is_signed: bool) -> Floats:
    """Return one bin's values [..., R] as if each had the bin's median typical prediction."""
    middle = np.median(typical)
    if is_signed:
        return np.asarray(values + middle - typical)
    return np.asarray(values * np.divide(middle, typical, out=np.ones_like(typical), where=middle * typical > 0))


class _Stratum:
    """One observable at one level of `per`. The measurements count as trial 0, and are treated like the rest."""

    def __init__(self, data: Measurements, limits: Floats, trials: Floats, typical: Floats | None) -> None:
        """`limits` [2, R] are the detection limits. The `typical` predictions [R] correct the values, if given."""
        self._typical = typical
        self._limits = {-1: limits[0], 1: limits[1]}
        self._values = np.vstack([data.value, trials]).clip(*limits)
        self._censored = {name: side for name, side in CENSORED.items() if (data.censoring == side).any()}
        self.statistics = [*PERCENTILES, *self._censored]

    def in_bin(self, rows: Ints) -> Floats:
        """Return the statistics [statistics, trials] of these measurements."""
        values = self._values[:, rows]
        solved = np.count_nonzero(~np.isnan(values), axis=1).clip(1)
        shares = [(values == self._limits[side][rows]).sum(axis=1) / solved for side in self._censored.values()]
        if self._typical is not None:
            values = _corrected(values, self._typical[rows], is_signed=self._typical.min() < 0)
        return np.vstack([quantiles(values, np.array(list(PERCENTILES.values()))), *shares])


def _level_name(problem: Problem, columns: list[str], conditions: Floats) -> str:
    model = problem.model
    return ", ".join(f"{name} = {model.label(name, conditions[model.condition(name)])}" for name in columns)


def _strata(problem: Problem, arms: Arms, is_usable: Flags) -> Iterator[tuple[dict[str, Any], Ints]]:
    """Yield the labels and the measurements of each observable at each level of `per`."""
    data = problem.data
    is_split = 0 < arms.levels.max() < MOST_LEVELS
    level = arms.levels[data.experiment] if is_split else np.zeros(len(data), dtype=np.intp)
    for rows in rows_of(data.observable * MOST_LEVELS + level):
        rows = rows[is_usable[rows]]
        if len(rows):
            name = _level_name(problem, arms.per if is_split else [], data.conditions[rows[0]])
            yield {"observable": problem.model.observables[data.observable[rows[0]]], "level": name}, rows


def vpc_parts(problem: Problem, arms: Arms, trials: Floats, typical: Floats) -> list[Part]:
    """Return the check, given simulated `trials` [trials, R] and the typical subject's predictions [R]."""
    data = problem.data
    along = abscissae(problem)
    parts = []
    for labels, rows in _strata(problem, arms, np.isfinite(along) & np.isfinite(typical)):
        is_corrected = bool(np.ptp(arms.treatments[data.experiment[rows]]) > 0)
        own_typical = typical[rows] if is_corrected else None
        stratum = _Stratum(data[rows], data.detection_limits[:, rows], trials[:, rows], own_typical)
        bins = rows_of(binned(along[rows]))
        statistics = np.stack([stratum.in_bin(own) for own in bins], axis=1)  # [statistics, bins, trials]
        simulated, low, high = quantiles(statistics[..., 1:], AMONG_TRIALS)
        places = [np.sort(along[rows[own]]) for own in bins]
        for number, name in enumerate(stratum.statistics):
            part = labels | {"statistic": name, "corrected": is_corrected and name in PERCENTILES}
            part["middle"] = np.array([own[len(own) // 2] for own in places])
            part["first"] = np.array([own[0] for own in places])
            part["last"] = np.array([own[-1] for own in places])
            part["count"] = np.array([len(own) for own in places])
            part["observed"] = statistics[number, :, 0]
            parts.append(part | {"simulated": simulated[number], "low": low[number], "high": high[number]})
    return parts
