"""What one problem asks of the default network: its data on the network's time axis, and first guesses at its states.

In this package the axis E counts segments: those of the first experiment, then those of the second, and so on.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinnbio.collocation.layer import SKETCH
from pinnbio.collocation.segments import NO_SEGMENT, cut_into_segments
from pinnbio.ode.formulas import SolverError
from pinnbio.ode.sampler import Sampler
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Flags, Floats, Ints, rows_of

# The widest network has far fewer neurons than this, so a segment's further times are averaged with their neighbours.
# The refinement through the solver still sees every measurement.
MAX_TIMES = 512
# A network cannot follow relative errors in values below this share of an observable's peak.
SMALLEST_SHARE = 1e-3
# An observable counts as varying by at least this share of its size, or a flat one would outweigh all others.
LEAST_VARIATION = 0.05
ROUGH_TOLERANCE = 1e-4  # of a solution that serves only as a first guess
NEGLIGIBLE_SIZE = 1e-100  # a state that stays below this is in effect 0, and gives no scale


@dataclass(frozen=True)
class Guess:
    """Two first guesses at a member's states [E, X, len(SKETCH)]. In both, a measured state follows its data."""

    flat: Floats  # hidden states stay at their initial values
    solved: Floats  # hidden states follow the solution at the member's start
    scale: Floats  # [X] each state's size


def _totals_of_series(origin: float, begin: Floats, end: Floats, increments: Floats) -> Floats:
    """Return the total since `origin` at the end of each interval, given the increment over each.

    Where no interval covers a span, its rate is interpolated: on a log scale if all rates are positive.
    """
    middles, interval = np.unique((begin + end) / 2, return_inverse=True)
    measured_rates = np.bincount(interval, increments / (end - begin)) / np.bincount(interval)
    edges = np.unique([origin, *begin, *end])
    between_edges = (edges[1:] + edges[:-1]) / 2
    if (measured_rates > 0).all():
        rates = np.exp(np.interp(between_edges, middles, np.log(measured_rates)))
    else:
        rates = np.interp(between_edges, middles, measured_rates)
    totals = np.append(0, (rates * np.diff(edges)).cumsum())
    return np.interp(end, edges, totals)


def _running_totals(problem: Problem, values: Floats) -> Floats:
    """Return the values [R], with those that are increments added up from the initial time."""
    data = problem.data
    totals = values.copy()
    increments = np.flatnonzero((data.time > data.since) & np.isfinite(data.time))
    if not len(increments):
        return totals
    labels = data.experiment * len(problem.model.observables) + data.observable
    _, series = np.unique(labels[increments], return_inverse=True)
    for part in rows_of(series):
        rows = increments[part]
        totals[rows] = _totals_of_series(problem.model.initial_time, data.since[rows], data.time[rows], values[rows])
    return totals


def _time_slots(times: Floats, segment: Ints) -> Ints:
    """Return each measurement's place [R] among the distinct times of its segment, of which at most MAX_TIMES stay."""
    slot = np.zeros(len(times), dtype=int)
    _, *rows_by_segment = rows_of(segment - NO_SEGMENT)
    for rows in rows_by_segment:
        distinct, rank = np.unique(times[rows], return_inverse=True)
        slot[rows] = rank * min(len(distinct), MAX_TIMES) // max(len(distinct), 1)
    return slot


def _precisions(problem: Problem, values: Floats, kept: Flags) -> Floats:
    """Return the squared weights [R] under which a flat line through each observable costs 1."""
    data = problem.data
    noise = problem.noise
    relative_sd = noise.relative_sd(values)
    precision = np.zeros(len(data))
    for observable in np.unique(data.observable[kept]):
        rows = kept & (data.observable == observable)
        y = values[rows]
        peak = np.abs(y).max() or 1.0
        # The network fits y and not its logarithm, and an SD on a log scale is a share of y.
        sd = relative_sd[rows] * np.where(noise.logged[rows], np.maximum(y, SMALLEST_SHARE * peak), 1)
        weight = sd**-2.0
        if (noise.logged | noise.counted)[rows].any():
            variation = float(np.sqrt(np.cov(y, aweights=weight, ddof=0)))
            size = np.sqrt(weight @ y**2 / weight.sum())
        else:
            variation = y.std()
            size = peak
        variation = max(variation, LEAST_VARIATION * size) or 1.0
        precision[rows] = weight / (weight.sum() * variation**2)
    return precision


class Targets:
    """A problem's measurements as a weighted least-squares problem, which stands in for every noise model.

    `time` is [E, T]. `value` and `weight` are [E, O, T], with weight 0 where nothing was measured. Replicates enter
    as their mean, and increments as their running total.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        data = problem.data
        self.segments, segment = cut_into_segments(problem)
        self.segments_per_experiment = len(self.segments) // len(data.experiments)
        kept = segment != NO_SEGMENT
        slot = _time_slots(data.time, segment)
        self._cells = (segment.clip(0), data.observable, slot)
        self._shape = (len(self.segments), len(problem.model.observables), slot.max() + 1)

        # A value below a detection limit is taken as half of the limit.
        self._measured = np.where(data.censoring < 0, data.value - np.abs(data.value) / 2, data.value)
        totals = _running_totals(problem, self._measured)
        self._precision = _precisions(problem, totals, kept)
        self._cell_precision = self._sum_by_cell(self._precision)
        self.weight = np.sqrt(self._cell_precision)
        self.value = self._mean_by_cell(totals)

        count = self._sum_by_cell(kept.astype(float)).sum(axis=1)
        mean_time = self._sum_by_cell(np.where(kept, data.time, 0)).sum(axis=1) / count.clip(1)
        ends = np.array([[one.warp.origin + one.warp.span] for one in self.segments])
        self.time = np.where(count > 0, mean_time, ends)

    def _sum_by_cell(self, values: Floats) -> Floats:
        """Add up values [R] by segment, observable and time."""
        sums = np.zeros(self._shape)
        np.add.at(sums, self._cells, values)
        return sums

    def _mean_by_cell(self, values: Floats) -> Floats:
        """Average values [R] by segment, observable and time, weighted by their precisions."""
        return self._sum_by_cell(self._precision * values) / np.where(self._cell_precision > 0, self._cell_precision, 1)

    def misfit(self, predicted: Floats) -> tuple[float, float]:
        """Return the data loss per observable of a curve with these values [R], and its residuals' autocorrelation."""
        errors = predicted - self._measured
        if self.problem.windows:
            errors = _running_totals(self.problem, errors)
        residuals = (self.weight * self._mean_by_cell(errors))[self.weight > 0]
        sum_of_squares = residuals @ residuals
        autocorrelation = residuals[1:] @ residuals[:-1] / (sum_of_squares or 1)
        return float(sum_of_squares / len(self.problem.model.observables)), float(autocorrelation)

    @cached_property
    def _sketch_sampler(self) -> Sampler:
        """The solver at the positions SKETCH of every segment."""
        conditions = np.array([segment.conditions for segment in self.segments]).repeat(len(SKETCH), axis=0)
        times = np.concatenate([segment.times(SKETCH) for segment in self.segments])
        return Sampler(self.problem, self.problem.model.collocated, times, conditions)

    @cached_property
    def _interpolated_data(self) -> Floats:
        """Each measured state's line through its data [E, X, len(SKETCH)], and NaN for the other states."""
        equations = self.problem.model.collocated
        curves = np.full((len(self.segments), len(equations.states), len(SKETCH)), np.nan)
        for observable, output in enumerate(equations.outputs):
            if output not in equations.states:
                continue
            state = equations.states.index(output)
            measured = self.weight[:, observable] > 0
            for segment in np.flatnonzero(measured.any(axis=1)):
                slots = measured[segment]
                positions = self.segments[segment].warp.position(self.time[segment, slots])
                curves[segment, state] = np.interp(SKETCH, positions, self.value[segment, observable, slots])
        return curves

    @cached_property
    def sizes(self) -> Floats:
        """The measured states' largest values [X], and 0 for hidden states."""
        return np.nan_to_num(np.abs(self._interpolated_data)).max(axis=(0, 2))

    def guess(self, p: Floats) -> Guess:
        """Return the first guesses of a member that starts at the parameters `p`."""
        equations = self.problem.model.collocated
        sampler = self._sketch_sampler
        flat, solved, scale = sketch(self.problem, sampler, p, self.sizes)
        # Initial values say nothing of dosed or equilibrated states, and zeros leave a ratio or a logarithm no value.
        if equations.jumps or equations.pre_equilibration or not np.isfinite(sampler.outputs(flat, p)).all():
            flat = solved
        return Guess(self._following_data(flat), self._following_data(solved), scale)

    def _following_data(self, states: Floats) -> Floats:
        """Turn the sampler's rows [rows, X] into curves [E, X, len(SKETCH)], with the data for measured states."""
        curves = states.reshape(len(self.segments), len(SKETCH), -1).swapaxes(1, 2)
        return np.where(np.isnan(self._interpolated_data), curves, self._interpolated_data)


def sketch(problem: Problem, sampler: Sampler, p: Floats, size: Floats | None = None) -> tuple[Floats, Floats, Floats]:
    """Return the states [rows, X] held at their initial values, the same roughly solved at `p`, and their sizes [X].

    A state's size comes from its measurements, or else from the rough solution. If all states are measured, or the
    solver fails, the initial values stand in for that solution.
    """
    flat = np.nan_to_num(sampler.initial(p), posinf=0, neginf=0)
    solved = flat
    if size is None:
        size = np.array([np.abs(problem.measured(state).value).max(initial=0) for state in sampler.equations.states])
    if not size.all():
        with suppress(SolverError):
            solved = sampler.states(p, rtol=ROUGH_TOLERANCE)
        size = np.where(size > 0, size, np.abs(solved).max(axis=0))
    return flat, solved, np.where(size > NEGLIGIBLE_SIZE, size, problem.typical)
