"""One experiment's values of the symbols, and the times at which its integration must stop."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from pinnbio.data.doses import Doses
from pinnbio.data.inputs import Signal
from pinnbio.model.equations import Jump
from pinnbio.ode.check.dosing import (
    OF_THE_MODEL,
    Action,
    FreshStart,
    Series,
    Start,
    fresh_starts,
    is_constant,
    periods_ahead,
    record_numbers,
)
from pinnbio.ode.check.printing import Function
from pinnbio.ode.check.scan import landmarks
from pinnbio.ode.check.system import CannotCheck, System
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats

SAME_TIME = 1e-12  # relative: times this close differ by rounding, as three doses 0.1 apart and a sample at 0.3 do
MOST_STOPS = 100_000  # about ten seconds' worth

Others = Callable[[Any], list[Any]]  # from a time, or an array of them, to the parameters, conditions and inputs


@dataclass
class Stop:
    """A time at which the integrator starts afresh, with the doses and the timed events that are due then."""

    time: float
    actions: list[Action] = field(default_factory=list)  # in order. A series stands for one of its jumps.


def _value_of_input(signal: Signal, time: Any) -> Any:
    if signal.kind == "linear":
        return np.interp(time, signal.times, signal.values)
    if signal.kind == "next":
        return signal.values[np.searchsorted(signal.times[:-1], time)]
    latest = np.searchsorted(signal.times, time, side="right") - 1
    return signal.values[np.maximum(latest, 0)]


@dataclass(frozen=True)
class Experiment:
    """One experiment, or a stack [n] of them that differ in their parameters and conditions, but not in their stops.

    A stack is one large system, whose states are those of each experiment in turn.
    """

    system: System
    parameters: Floats  # [slots] or [n, slots]
    conditions: Floats  # [C] or [n, C]
    measured_signals: Sequence[Signal]
    doses: Doses | None
    state_names: Sequence[str]  # which the dose records count
    # By the parameters and conditions of a pre-equilibration, which experiments often share.
    steady_states: dict[tuple[float, ...], Floats] = field(default_factory=dict)

    @classmethod
    def of(cls, problem: Problem, system: System, parameters: Floats, conditions: Floats) -> "Experiment":
        doses = problem.doses_in(conditions)
        return cls(system, parameters, conditions, problem.signals(conditions), doses, problem.model.states)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the stack, which is empty for one experiment."""
        return self.parameters.shape[:-1]

    @cached_property
    def _constants(self) -> list[Any]:
        constants = np.concatenate([self.parameters, self.conditions], axis=-1)
        return list(constants.T.copy()) if self.shape else constants.tolist()

    @cached_property
    def signals(self) -> list[Signal]:
        """The inputs as the model feels them."""
        blank = [0.0] * len(self.measured_signals)
        lags = self.system.lags(self.system.origin, self._no_states, self._constants + blank) if blank else []
        return list(map(Signal.delayed, self.measured_signals, lags))

    @property
    def _no_states(self) -> list[float]:
        return [0.0] * len(self.system.equations.states)

    @property
    def no_record(self) -> list[float]:
        """What a jump of the model file is given in place of a record's numbers."""
        return [0.0] * len(self.system.equations.record_columns)

    def others(self, time: Any) -> list[Any]:
        """Return the parameters, the conditions and the inputs at this time, or at an array of times."""
        if not self.signals:
            return self._constants
        return self._constants + [_value_of_input(signal, time) for signal in self.signals]

    def slack(self, time: float) -> float:
        """Return the distance within which another time counts as this one."""
        return SAME_TIME * max(abs(time), abs(self.system.origin)) + 1e-300

    def before_solving(self, function: Function, record: Sequence[float] = ()) -> list[float]:
        """Return the values of formulas that depend on no state, at the initial time."""
        origin = self.system.origin
        return function(origin, self._no_states, [*self.others(origin), *record])

    def initial(self, time: float, others: list[Any]) -> Floats:
        """Return the initial values, by their formulas at this time."""
        blank = np.zeros((*self.shape, len(self._no_states)))
        return self.system.initial.of_stack(self.shape, time, blank.ravel(), others)

    def stops(self, end: float) -> list[Stop]:
        """Return the stops from the initial time to `end`, with those two."""
        origin = self.system.origin
        corners = [time for signal in self.signals for time in signal.times.tolist()]
        times = [origin, end, *corners, *self.before_solving(self.system.straight_zeros)]
        for signpost in self.system.curved_signposts:
            times += landmarks(partial(self._along, signpost), origin, end, corners)
        due = self._due(end)
        times += [time for time, _ in due]

        stops: list[Stop] = []
        for time in sorted(time for time in times if origin <= time <= end):
            if not stops or time - stops[-1].time > 8 * self.slack(time):
                stops.append(Stop(time))
        begins = np.array([stop.time for stop in stops])
        for time, action in due:
            stops[begins.searchsorted(time, side="right") - 1].actions.append(action)
        return stops

    def _along(self, signpost: Function, times: Floats) -> Floats:
        return signpost.along(times, np.zeros(len(self.system.equations.states)), self.others(times))[:, 0]

    def _series(self, jump: Jump, numbers: list[float], row: int = OF_THE_MODEL) -> Series:
        first, every, count = self.before_solving(self.system.timing[jump], numbers)
        if not (first >= self.system.origin - self.slack(self.system.origin) and np.isfinite(first + count)):
            raise CannotCheck
        return Series(jump, first, every, count, numbers, row)

    def _actions(self) -> list[Action]:
        """Return the model file's doses and timed events, and then the table's, in their order."""
        own = [self._series(jump, self.no_record) for jump in self.system.timed if not jump.route]
        steady = [series for series in own if series.jump.steady]
        actions: list[Action] = [FreshStart(Start.STEADY, self.system.origin, steady)] if steady else []
        actions += own
        doses = self.doses
        if doses is None:
            return actions
        for row in range(len(doses)):
            route = (self.state_names[doses.state[row]], doses.route[row])
            jumps = [jump for jump in self.system.timed if jump.route == route and doses.count[row]]
            given = [self._series(jump, record_numbers(doses, row), row) for jump in jumps]
            actions += fresh_starts(doses, row, given)
            if is_constant(doses, row):
                given = [self._series(jump, record_numbers(doses, row, sign=-1), row) for jump in jumps]
            actions += given
        return actions

    def _due(self, end: float) -> list[tuple[float, Action]]:
        """Return all that happens up to `end`, each with its time."""
        due: list[tuple[float, Action]] = []
        for action in self._actions():
            if isinstance(action, Series):
                due += self._repeats(action, range(round(min(action.count, MOST_STOPS + 1))), end)
            elif action.time <= end + self.slack(end):
                due.append((min(action.time, end), action))
                for series in action.earlier:
                    due += self._repeats(series, range(-periods_ahead(series, action.time), 0), end)
            if len(due) > MOST_STOPS:
                raise CannotCheck
        return due

    def _repeats(self, series: Series, numbers: range, end: float) -> Iterator[tuple[float, Action]]:
        for number in numbers:
            time = series.first + number * series.every
            if time > end + self.slack(end):
                return
            yield min(max(time, self.system.origin), end), series
