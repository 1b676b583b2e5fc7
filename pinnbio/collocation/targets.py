"""What one problem asks of the default network: its data on the network's time axis, and its states' sizes."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinnbio.collocation.layer import SKETCH
from pinnbio.collocation.pieces import cut
from pinnbio.ode.formulas import SolverError
from pinnbio.ode.sampler import Sampler
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, rows_of

MAX_TIMES = 512  # beyond this, neighbouring times are averaged; refinement still sees every measurement
SMALLEST_SHARE = 1e-3  # of an observable's peak, below which a network cannot follow relative errors


@dataclass(frozen=True)
class Guess:
    flat: Floats  # [E, X, len(SKETCH)] hidden states stay at their initial values
    solved: Floats  # hidden states follow the solution at the member's start
    scale: Floats  # [X]


def _running_totals(problem: Problem, values: Floats) -> Floats:
    """The values [R], with increments added up from the initial time. A gap's pace lies between its neighbours'."""
    data, totals = problem.data, values.copy()
    counted = np.flatnonzero((data.time > data.since) & np.isfinite(data.time))
    series = np.unique(
        (data.experiment * len(problem.model.observables) + data.observable)[counted], return_inverse=True
    )[1]
    for rows in (counted[part] for part in rows_of(series) if len(part)):
        begin, end = data.since[rows], data.time[rows]
        edges = np.unique([problem.model.initial_time, *begin, *end])
        middles, rank = np.unique((begin + end) / 2, return_inverse=True)
        pace = np.bincount(rank, values[rows] / (end - begin)) / np.bincount(rank)
        at, steady = (edges[1:] + edges[:-1]) / 2, (pace > 0).all()
        pace = np.exp(np.interp(at, middles, np.log(pace))) if steady else np.interp(at, middles, pace)
        gains = pace * np.diff(edges)
        totals[rows] = np.interp(end, edges, np.append(0, gains.cumsum()))
    return totals


class Targets:
    """`time` is [E, T]; `value` and `weight` are [E, O, T], with weight 0 where nothing was measured. E counts pieces.

    Every noise model is approximated by weighted least squares, and replicates enter as their mean. Each observable's
    weights are scaled so that a flat line through it costs 1.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, data, noise = problem, problem.data, problem.noise
        self.pieces, piece = cut(problem)
        self.per_experiment = len(self.pieces) // len(data.experiments)
        slot, kept = np.zeros(len(data), dtype=int), piece >= 0
        for rows in rows_of(piece + 1)[1:]:
            times, rank = np.unique(data.time[rows], return_inverse=True)
            slot[rows] = rank * min(len(times), MAX_TIMES) // max(len(times), 1)
        self._values = np.where(data.censoring < 0, data.value - np.abs(data.value) / 2, data.value)
        value, precision = _running_totals(problem, self._values), np.zeros(len(data))
        for observable in np.unique(data.observable[kept]):
            rows = kept & (data.observable == observable)
            y, peak, sd = value[rows], np.abs(value[rows]).max() or 1.0, np.nan_to_num(data.sd[rows], nan=1)
            sd = sd * np.where(noise.logged[rows], np.maximum(y, SMALLEST_SHARE * peak), 1)
            weight = (sd * np.where(noise.counted[rows], np.sqrt(1 + np.abs(y)), 1)) ** -2.0
            relative = (noise.logged | noise.counted)[rows].any()
            spread = np.sqrt(np.cov(y, aweights=weight, ddof=0)) if relative else y.std()
            floor = 0.05 * (np.sqrt(weight @ y**2 / weight.sum()) if relative else peak)
            precision[rows] = weight / (weight.sum() * (max(spread, floor) or 1.0) ** 2)

        self._precision, self._place = precision, (piece.clip(0), data.observable, slot)
        self._shape = (len(self.pieces), len(problem.model.observables), slot.max() + 1)
        self._mass, count = self._total(precision), self._total(kept.astype(float)).sum(axis=1)
        self.weight, self.value = np.sqrt(self._mass), self._mean(value)
        ends = np.array([[one.warp.origin + one.warp.span] for one in self.pieces])
        self.time = np.where(count > 0, self._total(np.where(kept, data.time, 0)).sum(axis=1) / count.clip(1), ends)

    def _total(self, values: Floats) -> Floats:
        sums = np.zeros(self._shape)
        np.add.at(sums, self._place, values)
        return sums

    def _mean(self, values: Floats) -> Floats:
        return self._total(self._precision * values) / np.where(self._mass > 0, self._mass, 1)

    def misfit(self, predicted: Floats) -> tuple[float, float]:
        """For a curve with these values [R]: the data term per observable, and how neighbouring residuals correlate."""
        gap = predicted - self._values
        gap = self.weight * self._mean(_running_totals(self.problem, gap) if self.problem.windows else gap)
        gap = gap[self.weight > 0]
        return float(gap @ gap / self._shape[1]), float(gap[1:] @ gap[:-1] / (gap @ gap or 1))

    @cached_property
    def _sketcher(self) -> Sampler:
        settings = np.array([piece.conditions for piece in self.pieces]).repeat(len(SKETCH), axis=0)
        times = np.concatenate([piece.times(SKETCH) for piece in self.pieces])
        return Sampler(self.problem, self.problem.model.collocated, times, settings)

    @cached_property
    def _through_data(self) -> Floats:
        """[E, X, len(SKETCH)] each measured state's line through its data, and NaN for the rest."""
        equations = self.problem.model.collocated
        curves = np.full((len(self.pieces), len(equations.states), len(SKETCH)), np.nan)
        for observable, output in enumerate(equations.outputs):
            measured = self.weight[:, observable] > 0
            for e in np.flatnonzero(measured.any(axis=1)) if output in equations.states else ():
                at, values = (
                    self.pieces[e].warp.position(self.time[e, measured[e]]),
                    self.value[e, observable, measured[e]],
                )
                curves[e, equations.states.index(output)] = np.interp(SKETCH, at, values)
        return curves

    @cached_property
    def sizes(self) -> Floats:
        """The measured states' largest values [X], and 0 for hidden states."""
        return np.nan_to_num(np.abs(self._through_data)).max(axis=(0, 2))

    def guess(self, p: Floats) -> Guess:
        """For a member that starts at `p`. A measured state follows its data in both sets of curves."""
        flat, solved, scale = sketch(self.problem, self._sketcher, p, self.sizes)
        equations = self.problem.model.collocated
        if equations.jumps or equations.pre_equilibration or not np.isfinite(self._sketcher.outputs(flat, p)).all():
            flat = solved  # or states that start at 0 would give a ratio or a logarithm no value
        curves = np.stack([flat, solved]).reshape(2, len(self.time), len(SKETCH), -1).swapaxes(2, 3)
        curves = np.where(np.isnan(self._through_data), curves, self._through_data)
        return Guess(curves[0], curves[1], scale)


def sketch(problem: Problem, sampler: Sampler, p: Floats, size: Floats | None = None) -> tuple[Floats, Floats, Floats]:
    """The states [rows, X] held at their initial values and roughly solved at `p`, and each state's size [X].

    A size comes from the state's measurements, or else from the rough solution.
    """
    flat = solved = np.nan_to_num(sampler.initial(p), posinf=0, neginf=0)
    if size is None:
        size = np.array([np.abs(problem.measured(state).value).max(initial=0) for state in sampler.equations.states])
    if not size.all():
        with suppress(SolverError):
            solved = sampler.states(p, rtol=1e-4)[:, 0]
        size = np.where(size > 0, size, np.abs(solved).max(axis=0))
    return flat, solved, np.where(size > 1e-100, size, problem.typical)
