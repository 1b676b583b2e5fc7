"""Cuts experiments into segments of time over which the solution is smooth.

A network cannot follow a jump or a corner, so each segment has output weights of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sympy import Expr

from pinnbio.collocation.layer import Warp
from pinnbio.data.inputs import Signal, with_inputs
from pinnbio.model.equations import Equations, free_symbols
from pinnbio.ode.formulas import SolverError, formulas_of
from pinnbio.ode.kernels.structs import RESET
from pinnbio.ode.sampler import Sampler
from pinnbio.ode.schedule import Records
from pinnbio.ode.timetable import Timetable
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Flags, Floats, Ints

# The cost of a step grows with the segments. The network stops after this many of one experiment, and only the
# refinement through the solver sees the later measurements.
MAX_SEGMENTS = 48
# An input may have hundreds of corners. The network restarts at the sharpest, and smooths over the rest.
MAX_CORNERS = 8
# Times closer than this share of the span differ only by rounding, and are one boundary.
SAME_TIME = 1e-9
# A segment's ends are evaluated this far inside it, so that formulas see this side of a switch at the boundary.
INSIDE = 1e-9
NO_SEGMENT = -1  # of a measurement that the network does not see


@dataclass(frozen=True)
class Start:
    """Where a segment's first state comes from."""

    is_initial: bool = True  # from the initial values, and not from the end of the segment before
    is_steady: bool = False  # from a steady state, which the network leaves to the data
    jump_counts: tuple[int, ...] = ()  # how often each of the equations' jumps then happens
    record_numbers: tuple[float, ...] = ()  # the `record_columns` of each jump that has a route, in turn


@dataclass(frozen=True)
class Segment:
    """A span of one experiment's time. Positions in it run from 0 to 1."""

    conditions: Floats
    signals: Sequence[Signal]
    warp: Warp
    start: Start
    is_whole: bool = True  # whether the model is smooth throughout, so that no experiment is cut

    def times(self, positions: Floats) -> Floats:
        """Return the times at these positions."""
        if not self.is_whole:
            positions = positions.clip(INSIDE, 1 - INSIDE)
        return self.warp.time(positions)

    def conditions_at(self, times: Floats) -> Floats:
        """Return the conditions, then the inputs, at each of these times [T, C + inputs]."""
        return with_inputs(self.conditions, self.signals, times)


@dataclass(frozen=True)
class _Plan:
    """Where one experiment is cut."""

    boundaries: list[float]  # rising, with both ends
    timetable: Timetable | None
    signals: Sequence[Signal]
    rows: Ints  # its measurements at finite times
    ranks: Ints  # theirs among the records at their times


def _at_start_values(problem: Problem, conditions: Floats, formulas: Sequence[Expr]) -> list[float]:
    """Return the values of formulas of the parameters and the conditions in one experiment."""
    if not formulas:
        return []
    model = problem.model
    equations = model.search
    p = problem.searched.start[model.binding(equations, conditions[None])]
    states = np.zeros((1, len(equations.states)))
    arguments = np.append(conditions, np.zeros(len(equations.inputs)))[None]
    return formulas_of(equations, tuple(formulas))(model.initial_time, states, p, arguments).ravel().tolist()


def _plan(problem: Problem, experiment: int, last_time: float) -> _Plan:
    """Cut an experiment at its jumps, its switches and its inputs' sharpest corners, up to its last measurement.

    Times and lags that are estimated keep their start values here. The refinement through the solver moves them.
    """
    data = problem.data
    equations = problem.model.search
    begin = problem.model.initial_time
    conditions = data.experiments[experiment]
    signals = problem.signals(conditions)
    if equations.input_lags:
        signals = list(map(Signal.delayed, signals, _at_start_values(problem, conditions, equations.input_lags)))
    rows = np.flatnonzero(np.isfinite(data.time) & (data.experiment == experiment))
    end = float(data.time[rows].max()) if (data.time[rows] > begin).any() else last_time
    sampler = Sampler.grid(problem, equations, np.append(data.instants[rows], end), conditions[None])
    ranks = np.asarray(sampler.schedule.sample_rank)[sampler.sample[:-1]]
    try:
        (timetable,) = sampler.timetables(problem.searched.start)
    except SolverError:
        # The schedule may be impossible only at the start values. If it always is, the solver says so later.
        return _Plan([begin, end], None, signals, rows, ranks)

    times = {begin, end, *timetable.time.tolist()}
    for signal in signals:
        times.update(signal.sharpest(MAX_CORNERS).tolist())
    # A switch whose time is estimated would move away from its boundary in training.
    if not free_symbols(equations.breakpoints) & set(equations.parameters):
        times.update(_at_start_values(problem, conditions, equations.breakpoints))
    rising = np.array(sorted(time for time in times if begin <= time <= end))
    distinct = np.append(True, np.diff(rising) > SAME_TIME * (end - begin))
    return _Plan(rising[distinct][: MAX_SEGMENTS + 1].tolist(), timetable, signals, rows, ranks)


def _split_longest(boundaries: Sequence[float], count: int) -> list[float]:
    """Halve the longest segment until there are `count` of them."""
    boundaries = list(boundaries)
    while len(boundaries) <= count:
        longest = int(np.diff(boundaries).argmax())
        boundaries.insert(longest + 1, (boundaries[longest] + boundaries[longest + 1]) / 2)
    return boundaries


def _due_at(plan: _Plan, time: float, tolerance: float) -> Records:
    """Return the records that act at a boundary, in order."""
    if plan.timetable is None:
        nothing = np.empty(0, dtype=np.intp)
        return Records(nothing, nothing, nothing, np.empty((0, 0)))
    return plan.timetable.records[np.abs(plan.timetable.time - time) <= tolerance]


def _start(equations: Equations, due: Records, is_first: bool) -> Start:
    """Return the start of a segment at which these records are due."""
    fresh = np.flatnonzero(~due.is_jump)
    is_steady = bool(is_first and equations.pre_equilibration)
    if len(fresh):
        is_steady = bool(due.kind[fresh[-1]] != RESET)
        due = due[fresh[-1] + 1 :]
    width = len(equations.record_columns)
    numbers: list[float] = []
    for place, jump in enumerate(equations.jumps):
        if jump.route:
            own = due.numbers[due.jump == place, 1 : 1 + width]
            # The mean is exact for amounts, which add up. A jump that is not due gets numbers that divide safely.
            numbers += own.mean(axis=0).tolist() if len(own) else [1.0] * width
    counts = np.bincount(due.jump, minlength=len(equations.jumps))
    return Start(is_first or bool(len(fresh)), is_steady, tuple(counts.tolist()), tuple(numbers))


def _is_past(time: Floats, rank: Ints, boundary: float, due: Records, if_nothing_is_due: bool) -> Flags:
    """Return which samples come after a boundary. One at that very time does if its rank is above a jump's there."""
    ranks = due.rank[due.is_jump] if due.is_jump.any() else due.rank
    is_after = rank > ranks.min() if len(due) else if_nothing_is_due
    return (time > boundary) | ((time == boundary) & is_after)


def cut_into_segments(problem: Problem) -> tuple[list[Segment], Ints]:
    """Return the segments of each experiment in turn, and each measurement's segment [R] or NO_SEGMENT.

    All experiments get equally many segments, so that they fit in one array.
    """
    data = problem.data
    equations = problem.model.search
    origin = problem.model.initial_time
    last_time = float(data.times.max()) if (data.times > origin).any() else problem.horizon
    if not (equations.jumps or equations.inputs or equations.breakpoints):
        warp = Warp.fitted(origin, last_time, data.times)
        start = Start(is_steady=bool(equations.pre_equilibration))
        whole = [Segment(conditions, (), warp, start) for conditions in data.experiments]
        return whole, np.where(np.isfinite(data.time), data.experiment, NO_SEGMENT)

    plans = [_plan(problem, experiment, last_time) for experiment in range(len(data.experiments))]
    count = max(len(plan.boundaries) for plan in plans) - 1
    tolerance = SAME_TIME * (last_time - origin)
    segments: list[Segment] = []
    segment_of_row = np.full(len(data), NO_SEGMENT)
    for experiment, plan in enumerate(plans):
        boundaries = _split_longest(plan.boundaries, count)
        for rank in range(count):
            begin, end = boundaries[rank : rank + 2]
            due = _due_at(plan, begin, tolerance)
            time = data.time[plan.rows]
            has_begun = _is_past(time, plan.ranks, begin, due, if_nothing_is_due=rank == 0)
            is_over = _is_past(time, plan.ranks, end, _due_at(plan, end, tolerance), if_nothing_is_due=False)
            rows = plan.rows[has_begun & ~is_over]
            segment_of_row[rows] = len(segments)
            segments.append(
                Segment(
                    conditions=data.experiments[experiment],
                    signals=plan.signals,
                    warp=Warp.fitted(begin, end, data.time[rows]),
                    start=_start(equations, due, is_first=rank == 0),
                    is_whole=False,
                )
            )
    return segments, segment_of_row
