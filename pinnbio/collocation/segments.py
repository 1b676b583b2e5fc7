"""Cuts experiments into segments of time over which the solution is smooth.

A network cannot follow a jump or a corner, so each segment has output weights of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pinnbio.collocation.layer import Warp
from pinnbio.data.inputs import Signal, with_inputs
from pinnbio.model.equations import free_symbols
from pinnbio.ode.formulas import SolverError, formulas_of
from pinnbio.ode.sampler import Sampler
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
class Segment:
    """A span of one experiment's time. Positions in it run from 0 to 1."""

    conditions: Floats
    signals: Sequence[Signal]
    warp: Warp
    is_first: bool = True  # in its experiment
    jump_counts: tuple[int, ...] = ()  # how often each of the equations' jumps happens at its start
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
    jumps: list[tuple[float, int]]  # each jump's time, and its place in the equations' jumps
    signals: Sequence[Signal]


def _schedule(problem: Problem, conditions: Floats, samples: Floats) -> tuple[list[tuple[float, int]], list[float]]:
    """Return one experiment's schedule at the start values, up to the last of the rising times `samples`.

    That is the time and the place in `equations.jumps` of each jump, and the times at which a rate switches.
    """
    model = problem.model
    equations = model.search
    p = problem.searched.start
    ((times, places),) = Sampler.grid(problem, equations, samples, conditions[None]).jumps(p)
    jumps = list(zip(times.tolist(), places.tolist(), strict=True))
    if equations.inputs or not equations.breakpoints:
        return jumps, []
    blank = np.zeros((1, len(equations.states)))
    own_p = p[model.binding(equations, conditions[None])]
    switches = formulas_of(equations, tuple(equations.breakpoints))(model.initial_time, blank, own_p, conditions[None])
    return jumps, switches.ravel().tolist()


def _plan(problem: Problem, experiment: int, last_time: float) -> _Plan:
    """Cut an experiment at its jumps, its switches and its inputs' sharpest corners, up to its last measurement."""
    data = problem.data
    equations = problem.model.search
    begin = problem.model.initial_time
    conditions = data.experiments[experiment]
    signals = problem.signals(conditions)
    measured = data.time[np.isfinite(data.time) & (data.experiment == experiment)]
    end = float(measured.max()) if (measured > begin).any() else last_time
    try:
        jumps, switches = _schedule(problem, conditions, np.union1d([begin, end], measured))
    except SolverError:
        # The schedule may be impossible only at the start values. If it always is, the solver says so later.
        return _Plan([begin, end], [], signals)

    times = {begin, end}
    times.update(time for time, _ in jumps)
    for signal in signals:
        times.update(signal.sharpest(MAX_CORNERS).tolist())
    # A switch whose time is estimated would move away from its boundary in training.
    if not free_symbols(equations.breakpoints) & set(equations.parameters):
        times.update(switches)
    rising = np.array(sorted(time for time in times if begin <= time <= end))
    distinct = np.append(True, np.diff(rising) > SAME_TIME * (end - begin))
    return _Plan(rising[distinct][: MAX_SEGMENTS + 1].tolist(), jumps, signals)


def _split_longest(boundaries: Sequence[float], count: int) -> list[float]:
    """Halve the longest segment until there are `count` of them."""
    boundaries = list(boundaries)
    while len(boundaries) <= count:
        longest = int(np.diff(boundaries).argmax())
        boundaries.insert(longest + 1, (boundaries[longest] + boundaries[longest + 1]) / 2)
    return boundaries


def _rows_within(problem: Problem, begin: float, end: float, jumps: Sequence[int], is_first: bool) -> Flags:
    """Return which measurements [R] have a time in a segment that starts with these jumps.

    A sample at a dose's time is read before the dose, and one at an event's time after the event.
    """
    time = problem.data.time
    includes_begin = any(problem.model.search.jumps[jump].seen for jump in jumps) if jumps else is_first
    after_begin = time >= begin if includes_begin else time > begin
    return after_begin & (time <= end)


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
        whole = [Segment(conditions, (), warp) for conditions in data.experiments]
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
            due = [jump for time, jump in plan.jumps if abs(time - begin) <= tolerance]
            rows = (data.experiment == experiment) & _rows_within(problem, begin, end, due, is_first=rank == 0)
            segment_of_row[rows] = len(segments)
            segments.append(
                Segment(
                    conditions=data.experiments[experiment],
                    signals=plan.signals,
                    warp=Warp.fitted(begin, end, data.time[rows]),
                    is_first=rank == 0,
                    jump_counts=tuple(due.count(jump) for jump in range(len(equations.jumps))),
                    is_whole=False,
                )
            )
    return segments, segment_of_row
