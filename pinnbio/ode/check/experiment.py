"""One experiment's values of the symbols, and the times at which its integration must stop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from pinnbio.data.inputs import Signal
from pinnbio.model.equations import Jump
from pinnbio.ode.check.printing import Function
from pinnbio.ode.check.scan import landmarks
from pinnbio.ode.check.system import CannotCheck, System
from pinnbio.shapes import Floats

SAME_TIME = 1e-12  # relative: times this close differ by rounding, as three doses 0.1 apart and a sample at 0.3 do
MOST_STOPS = 100_000  # about ten seconds' worth

Others = Callable[[Any], list[Any]]  # from a time, or an array of them, to the parameters, conditions and inputs


@dataclass
class Stop:
    """A time at which the integrator starts afresh, with the doses and the timed events that are due then."""

    time: float
    jumps: list[Jump] = field(default_factory=list)


def _value_of_input(signal: Signal, time: Any) -> Any:
    if signal.linear:
        return np.interp(time, signal.times, signal.values)
    latest = np.searchsorted(signal.times, time, side="right") - 1
    return signal.values[np.maximum(latest, 0)]


@dataclass(frozen=True)
class Experiment:
    system: System
    parameters: Floats
    conditions: Floats
    signals: Sequence[Signal]

    @cached_property
    def _constants(self) -> list[float]:
        return [*self.parameters.tolist(), *self.conditions.tolist()]

    def others(self, time: Any) -> list[Any]:
        """Return the parameters, the conditions and the inputs at this time, or at an array of times."""
        if not self.signals:
            return self._constants
        return self._constants + [_value_of_input(signal, time) for signal in self.signals]

    def slack(self, time: float) -> float:
        """Return the distance within which another time counts as this one."""
        return SAME_TIME * max(abs(time), abs(self.system.origin)) + 1e-300

    def before_solving(self, function: Function) -> list[float]:
        """Return the values of formulas that depend on no state, at the initial time."""
        origin = self.system.origin
        return function(origin, [0.0] * len(self.system.equations.states), self.others(origin))

    def stops(self, end: float) -> list[Stop]:
        """Return the stops from the initial time to `end`, with those two."""
        origin = self.system.origin
        corners = [time for signal in self.signals for time in signal.times.tolist()]
        times = [origin, end, *corners, *self.before_solving(self.system.straight_zeros)]
        for signpost in self.system.curved_signposts:
            times += landmarks(partial(self._along, signpost), origin, end, corners)
        due = self._timed_jumps(end)
        times += [time for time, _ in due]

        stops: list[Stop] = []
        for time in sorted(time for time in times if origin <= time <= end):
            if not stops or time - stops[-1].time > 4 * self.slack(time):
                stops.append(Stop(time))
        begins = np.array([stop.time for stop in stops])
        for time, jump in due:
            stops[begins.searchsorted(time, side="right") - 1].jumps.append(jump)
        return stops

    def _along(self, signpost: Function, times: Floats) -> Floats:
        return signpost.along(times, np.zeros(len(self.system.equations.states)), self.others(times))[:, 0]

    def _timed_jumps(self, end: float) -> list[tuple[float, Jump]]:
        """Return each dose and timed event up to `end` with its time, in the order of the model file."""
        origin = self.system.origin
        timings = self.before_solving(self.system.timings)
        due: list[tuple[float, Jump]] = []
        for place, jump in enumerate(self.system.timed):
            first, every, count = timings[3 * place : 3 * place + 3]
            if not (first >= origin - self.slack(origin) and np.isfinite(count)):
                raise CannotCheck
            for number in range(round(count)):
                time = first + number * every
                if time > end + self.slack(end):
                    break
                if len(due) > MOST_STOPS:
                    raise CannotCheck
                due.append((min(max(time, origin), end), jump))
        return due
