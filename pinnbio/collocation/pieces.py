"""Cutting experiments into pieces of time over which the solution is smooth. Each piece has its own output weights."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pinnbio.collocation.layer import Warp
from pinnbio.data.inputs import Signal, with_inputs
from pinnbio.model.equations import free_symbols
from pinnbio.ode.course import Course
from pinnbio.ode.formulas import SolverError
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, Ints

MAX_PIECES = 48  # of one experiment. The network stops there, and only refinement sees the later measurements.
MAX_CORNERS = 8  # of an input, at which the network restarts. It smooths over the gentler ones.


@dataclass(frozen=True)
class Piece:
    conditions: Floats
    signals: Sequence[Signal]
    warp: Warp
    first: bool = True
    fired: tuple[int, ...] = ()  # how often each of the equations' jumps happens at its start
    whole: bool = True  # whether it spans its experiment

    def times(self, s: Floats) -> Floats:
        """At these positions. The ends lie just inside, on this side of any switch."""
        return self.warp.time(s if self.whole else s.clip(1e-9, 1 - 1e-9))

    def conditions_at(self, t: Floats) -> Floats:
        return with_inputs(self.conditions, self.signals, t)


def _stops(course: Course, ends: Floats) -> list[float]:
    equations = course.equations
    stops = {*ends.tolist(), *course.timetable(ends)}
    stops |= {t for signal in course.signals for t in signal.sharpest(MAX_CORNERS).tolist()}
    if not (course.signals or free_symbols(equations.breakpoints) & set(equations.parameters)):
        stops |= set(course.restarts(ends))
    inner = np.array(sorted(stop for stop in stops if ends[0] <= stop <= ends[-1]))
    return list(inner[np.append(True, np.diff(inner) > 1e-9 * np.ptp(ends))][: MAX_PIECES + 1])


def cut(problem: Problem) -> tuple[list[Piece], Ints]:
    """Equally many pieces for each experiment in turn, and each measurement's piece [R], or -1 if it has none."""
    model, data = problem.model, problem.data
    equations, origin, timed = model.search, model.initial_time, np.isfinite(data.time)
    last = max(data.times.max(initial=origin), origin) if (data.times > origin).any() else problem.horizon
    shared, signals = Warp.fitted(origin, last, data.times), list(map(problem.signals, data.experiments))
    if not (equations.jumps or equations.inputs or equations.breakpoints):
        return [Piece(conditions, (), shared) for conditions in data.experiments], np.where(timed, data.experiment, -1)

    values, courses, stops = problem.searched.start[model.binding(equations, data.experiments)], [], []
    for experiment, conditions in enumerate(data.experiments):
        own = data.time[timed & (data.experiment == experiment)]
        samples = np.union1d([origin, own.max() if (own > origin).any() else last], own)
        course = Course(equations, origin, conditions[None], signals[experiment], values[experiment, None])
        try:
            courses.append(course.timetable(samples))
            stops.append(_stops(course, samples[[0, -1]]))
        except SolverError:  # at the start values only, perhaps
            courses.append({})
            stops.append([origin, samples[-1]])
    count, pieces, place = max(map(len, stops)) - 1, list[Piece](), np.full(len(data), -1)
    for experiment, (conditions, timetable, edges) in enumerate(zip(data.experiments, courses, stops, strict=True)):
        while len(edges) <= count:
            longest = int(np.diff(edges).argmax())
            edges.insert(longest + 1, (edges[longest] + edges[longest + 1]) / 2)
        for rank in range(count):
            begin, end = edges[rank : rank + 2]
            due = [
                jump
                for time, jumps in timetable.items()
                if abs(time - begin) <= 1e-9 * (last - origin)
                for jump in jumps
            ]
            # A sample at a dose's time is read before it, and one at an event's time after it.
            opening = (data.time == begin) & (any(jump.seen for jump in due) if due else rank == 0)
            rows = (data.experiment == experiment) & (opening | ((data.time > begin) & (data.time <= end)))
            place[rows] = len(pieces)
            warp, fired = Warp.fitted(begin, end, data.time[rows]), tuple(map(due.count, equations.jumps))
            pieces.append(Piece(conditions, signals[experiment], warp, rank == 0, fired, whole=False))
    return pieces, place
