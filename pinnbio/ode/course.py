"""The course of experiments in time: their equilibration, jumps and inputs, whatever solves the stretches between."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pinnbio.data.inputs import Signal, with_inputs
from pinnbio.model.equations import TIME, Equations, Jump
from pinnbio.model.jumps import MAX_JUMPS
from pinnbio.ode.formulas import SolverError, formulas_of, linearised
from pinnbio.shapes import Floats

SAME_TIME = 1e-12  # relative: three doses 0.1 apart end at the sample at 0.3
PROBES, ZOOMS = 200, 5  # a trigger is watched at this many times, and then as often within the step that sets it off
SETTLED = 1e-6  # the relative change, while time grows tenfold, of a steady state


class MovingJump(Exception):
    """Parameters move the time of an event, by a rule too involved for forward sensitivities to follow."""


@dataclass(frozen=True)
class Stretch:
    """The conditions and inputs `c` [E, C + inputs] hold at `begin`, and the inputs move on by their `drift`."""

    begin: float
    end: float  # equal to `begin` on the way to a steady state, when `t` stands still
    c: Floats
    drift: Sequence[float]

    @property
    def resting(self) -> bool:
        return self.begin == self.end

    @property
    def inside(self) -> tuple[float, float]:
        """The least and the greatest `t` that formulas see, which lie on this side of a switch at either end."""
        if self.resting:
            return self.begin, self.end
        return self.begin + 1e-14 * abs(self.begin) + 1e-300, self.end - 1e-14 * abs(self.end) - 1e-300

    def at(self, t: Floats) -> tuple[Floats, Floats]:
        """The arguments `t` and `c` of the formulas at these times, in the first experiment."""
        t = t.clip(*self.inside)
        drift = np.append(np.zeros(self.c.shape[1] - len(self.drift)), self.drift)
        return t, self.c[0] + (t - self.begin)[:, None] * drift


# From a state [E, 1 + D, X] at times[0], the states [T - 1, E, 1 + D, X] at the later times.
Advance = Callable[[Floats, Floats, Stretch], Floats]


def is_scheduled(equations: Equations) -> bool:
    """Whether each experiment has a course of its own, and so must be solved alone."""
    return bool(equations.jumps or equations.inputs or equations.pre_equilibration)


@dataclass(frozen=True)
class Course:
    """Experiments with the `settings` [E, C] and the parameters `p` [E, slots], from the time `origin`.

    With `slope` [E, slots], d parameter / d coordinate, a state is followed by its derivatives by the D coordinates
    that move the states.
    """

    equations: Equations
    origin: float
    settings: Floats
    signals: Sequence[Signal]
    p: Floats
    slope: Floats | None = None
    steady: dict[bytes, Floats] = field(default_factory=dict)  # equilibrated states, which experiments may share

    def conditions(self, t: float) -> Floats:
        return with_inputs(self.settings[0], self.signals, np.array([t])) if self.signals else self.settings

    def _constants(self, expressions: Sequence[object], c: Floats) -> Floats:
        blank = np.zeros((len(c), len(self.equations.states)))
        return formulas_of(self.equations, tuple(expressions))(self.origin, blank, self.p, c)

    def mapped(self, expressions: Sequence[object], t: float, z: Floats, c: Floats) -> Floats:
        """The state whose values are these expressions of the state `z`."""
        if self.slope is None:
            return formulas_of(self.equations, tuple(expressions))(t, z[:, 0], self.p, c)[:, None]
        values, partials = linearised(self.equations, tuple(expressions))(t, z[:, 0], self.p, c)
        count = z.shape[-1]
        direct = (partials[..., count:] * self.slope[:, None])[..., self.equations.dynamic]
        return np.concatenate(
            [values[:, None], z[:, 1:] @ partials[..., :count].swapaxes(1, 2) + direct.swapaxes(1, 2)], axis=1
        )

    @cached_property
    def _beforehand(self) -> Floats | None:
        """The conditions under which the experiment is equilibrated, if it is."""
        values = (
            self._constants(self.equations.pre_equilibration, self.conditions(self.origin))
            if self.equations.pre_equilibration
            else None
        )
        return values[:, 1:] if values is not None and values[0, 0] else None

    @cached_property
    def start(self) -> Floats:
        equations = self.equations
        blank = np.zeros(
            (len(self.settings), 1 + len(equations.dynamic) * (self.slope is not None), len(equations.states))
        )
        c = self.conditions(self.origin) if self._beforehand is None else self._beforehand
        if not np.isfinite(start := self.mapped(equations.initial, self.origin, blank, c)).all():
            raise SolverError("an initial value is not finite")
        return start

    def timetable(self, samples: Floats) -> dict[float, list[Jump]]:
        """The jumps whose times are known, up to the last of the rising times `samples`, by time."""
        jumps, table = [jump for jump in self.equations.jumps if jump.trigger is None], dict[float, list[Jump]]()
        if not jumps:
            return table
        timings = self._constants([part for jump in jumps for part in jump.timing], self.conditions(self.origin))
        slack, total = SAME_TIME * np.abs(samples).max(), 0.0
        for jump, (first, every, count) in zip(jumps, timings.reshape(-1, 3), strict=True):
            if not (np.isfinite([first, every, count]).all() and (every > 0 or count <= 1)):
                raise SolverError("a dose or an event has no finite time, or repeats without a pause")
            if first < self.origin - slack:
                raise SolverError("a dose or an event comes before 'initial_time'")
            count = max(min(round(count), (samples[-1] + slack - first) // (every or 1) + 1), 0)
            if (total := total + count) > MAX_JUMPS:
                raise SolverError(f"an experiment has over {MAX_JUMPS:,} doses and events, which is the limit")
            times = first + every * np.arange(count)
            near = samples[np.searchsorted(samples, times - slack).clip(max=len(samples) - 1)]
            for time in np.where(np.abs(near - times) <= slack, near, times).tolist():
                table.setdefault(time, []).append(jump)
        return table

    def restarts(self, samples: Floats) -> list[float]:
        """The ends of the span, and the times between them at which a state jumps or a rate or an input turns."""
        points = [samples[0], samples[-1], *self.timetable(samples)]
        if self.equations.breakpoints:
            points += self._constants(self.equations.breakpoints, self.conditions(self.origin)).ravel().tolist()
        points += [corner for signal in self.signals for corner in signal.corners.tolist()]
        return sorted({float(point) for point in points if samples[0] <= point <= samples[-1]})

    def jumped(self, jumps: Sequence[Jump], t: float, z: Floats) -> Floats:
        for jump in jumps:
            if not np.isfinite(z := self.mapped(self.equations.after(jump), t, z, self.conditions(t))).all():
                raise SolverError("a dose or an event gives no finite value")
        return z

    def follow(self, advance: Advance, times: Floats) -> Floats:
        """The states [T, E, 1 + D, X] at rising times from the origin. The last may be infinite."""
        finite, state = times[np.isfinite(times)], self.start
        span = float(finite[-1] - finite[0]) or 1.0
        if self._beforehand is not None:
            if (key := self._beforehand.tobytes() + self.p.tobytes()) not in self.steady:
                self.steady[key] = self._settle(advance, state, self.origin, self._beforehand, span)
            state = self.steady[key]
        z, timetable, stops = np.empty((len(times), *state.shape)), self.timetable(finite), self.restarts(finite)
        watch = _Watch(self, advance) if any(jump.trigger is not None for jump in self.equations.jumps) else None
        for begin, end in zip(stops, [*stops[1:], None], strict=True):
            due, first = timetable.get(begin, []), int(finite.searchsorted(begin, "right"))
            state = self.jumped([jump for jump in due if jump.seen], begin, state)
            if finite[first - 1] == begin:
                z[first - 1] = state
            state = self.jumped([jump for jump in due if not jump.seen], begin, state)
            if end is not None:
                last = int(finite.searchsorted(end))
                stretch = Stretch(
                    begin, end, self.conditions(begin), [signal.slope_after(begin) for signal in self.signals]
                )
                piece = (watch or advance)(state, np.concatenate([[begin], finite[first:last], [end]]), stretch)
                z[first:last], state = piece[:-1], piece[-1]
        if len(finite) < len(times):
            self._refuse_late_changes(stops[-1])
            z[-1] = self._settle(advance, state, stops[-1] + 1e12 * span, self.conditions(np.inf), span)
        return z

    def _refuse_late_changes(self, last: float) -> None:
        later = self.timetable(np.array([last, last + 1e12 * max(abs(last), 1)]))
        if any(time > last for time in later) or any(jump.trigger is not None for jump in self.equations.jumps):
            raise SolverError(
                "a steady-state measurement needs every dose and event to be over by the last finite time"
            )

    def _settle(self, advance: Advance, state: Floats, time: float, c: Floats, span: float) -> Floats:
        for length in (1e4 * span, 1e8 * span, 1e12 * span):
            early, middle, state = advance(
                state, length * np.array([0, 0.1, 0.37, 1]), Stretch(time, time, c, [0.0] * len(self.signals))
            )
            size = np.abs(state[:, 0]) + 1e-6 * np.maximum(np.abs(state[:, 0]), np.abs(self.start[:, 0])).max()
            if (np.abs([early[:, 0] - state[:, 0], middle[:, 0] - state[:, 0]]) <= SETTLED * size).all():
                return state
        raise SolverError("the model reaches no steady state")


class _Watch:
    """Advances as `advance` does, but stops for each event whose trigger turns true."""

    def __init__(self, course: Course, advance: Advance) -> None:
        self._course, self._advance = course, advance
        self._jumps = [jump for jump in course.equations.jumps if jump.trigger is not None]
        self._triggers = formulas_of(course.equations, tuple(jump.trigger for jump in self._jumps))
        self._rates = formulas_of(course.equations, course.equations.rates)
        self._on: Floats | None = None
        self._fired = 0

    def _read(self, times: Floats, states: Floats, stretch: Stretch) -> Floats:
        t, c = stretch.at(times)
        return self._triggers(t, states[:, 0, 0], self._course.p[0], c)

    def _delay(self, jump: Jump, time: float, state: Floats) -> Floats:
        """The derivatives [1 + D] of the time at which this state set off an event. The first is 0."""
        course, (gap, *branches) = self._course, jump.timing[0].args
        timed = any(part.has(TIME) for part in (gap, *(value for _, value in jump.changes)))
        if timed or course.signals or set(branches) != {0, 1}:
            raise MovingJump
        partials = linearised(course.equations, (gap,))(time, state[:, 0], course.p, course.settings)[1][0, 0]
        speed = partials[: state.shape[-1]] @ self._rates(time, state[:, 0], course.p, course.settings)[0]
        return np.append(0, -course.mapped([gap], time, state, course.settings)[0, 1:, 0] / speed)

    def _fire(self, time: float, state: Floats, stretch: Stretch) -> Floats:
        """One event may set off another. Sensitivities follow the states to the moment that parameters move."""
        course, delay = self._course, None

        def drift(state: Floats) -> Floats | float:
            return 0.0 if delay is None else delay[:, None] * self._rates(time, state[:, 0], course.p, course.settings)

        while True:
            now = self._read(np.array([time]), state[None], stretch)[0]
            turned, self._on = now > (now if self._on is None else self._on), now
            if not (due := [jump for jump, on in zip(self._jumps, turned, strict=True) if on]):
                return state - drift(state)
            if course.slope is not None and delay is None and time > stretch.begin:
                delay = self._delay(due[0], time, state)
                state = state + drift(state)
            self._fired += 1
            if self._fired > MAX_JUMPS // 10:
                raise SolverError(f"events are set off over {MAX_JUMPS // 10:,} times, which is the limit")
            state = course.jumped(due, time, state)

    def _first_turn(self, state: Floats, grid: Floats, stretch: Stretch) -> tuple[Floats, int]:
        """The states on the grid, and the place of the first at which a trigger has turned true, or else 0."""
        states = np.concatenate([state[None], self._advance(state, grid, stretch)])
        on = self._read(grid, states, stretch)
        turn = int(np.append(False, (on[1:] > on[:-1]).any(axis=1)).argmax())
        self._on = on[turn - 1]
        return states, turn

    def __call__(self, state: Floats, times: Floats, stretch: Stretch) -> Floats:
        z, time, probes = np.empty((len(times), *state.shape)), times[0], np.linspace(times[0], times[-1], PROBES)
        while True:
            state = self._fire(time, state, stretch)
            z[times == time] = state
            if time >= times[-1]:
                return z[1:]
            grid = np.union1d(np.append(probes[probes > time], times[times > time]), [time])
            states, turn = self._first_turn(state, grid, stretch)
            passed = (times > time) & (times <= grid[turn - 1])
            z[passed] = states[grid.searchsorted(times[passed])]
            time, state = grid[turn or -1], states[turn or -1]
            for _ in range(ZOOMS):
                if turn:
                    before, grid = self._on, np.unique(np.linspace(grid[turn - 1], grid[turn], PROBES))
                    states, turn = self._first_turn(states[turn - 1], grid, stretch)
                    time, state, self._on = (grid[turn], states[turn], self._on) if turn else (time, state, before)
