"""The walk through one experiment: to its steady state if it has one, and then from stop to stop."""

from collections.abc import Iterable
from itertools import filterfalse

import numpy as np

from pinnbio.model.equations import Jump
from pinnbio.ode.check.dosing import OF_THE_MODEL, Action, FreshStart, Series, Start, periods_ahead, rows_before
from pinnbio.ode.check.experiment import Experiment, Others, Stop
from pinnbio.ode.check.interval import Interval, Regime, Steps, integrate_regime, integrate_smooth
from pinnbio.ode.check.system import CannotCheck
from pinnbio.shapes import Flags, Floats, Ints

# Relative tolerances, and absolute ones as a share of each state's size. Fits solve to about 1e-8.
TOLERANCES = {"quick": (1e-9, 1e-13), "careful": (1e-11, 1e-100)}
OVERRATED = 1e3  # a state that stays this many times below its guessed size is solved again, at the size that it had
MOST_CROSSINGS = 3000  # of surfaces, and firings of events, in one experiment: a few seconds' worth
SETTLED = 1e-7  # the relative change of a steady state while time grows tenfold
NEGLIGIBLE = 1e-10  # a change of this share of the largest state, which is the noise of one that settles at 0
LEAST_SETTLING = 4  # factors of ten times the span of the curves that slow processes get to show at all
LONGEST_SETTLING = 14
PERIODIC = 1e-9  # the relative change over one period of doses, at which their steady state is reached
MOST_PERIODS = 3000  # a few seconds' worth


def observed_curves(
    experiment: Experiment, times: Floats, typical: float | Floats, careful: bool, steps: Steps | None = None
) -> Floats:
    """Return the outputs [T, N], or [T, n, N] of a stack. `steps` takes the place of SciPy's integrator.

    A state that starts at 0 is first taken to reach its experiment's size `typical`.
    """
    system = experiment.system
    state_count = len(system.equations.states)
    rtol, share = TOLERANCES["careful" if careful else "quick"]
    rows_seen, times = rows_before(experiment.doses, times)
    stops = experiment.stops(float(times[-1]))
    initial = np.abs(experiment.initial(system.origin, experiment.others(system.origin)))
    sizes = np.where(initial > 0, initial, np.repeat(typical, state_count))
    states = _Walk(experiment, rtol, share, sizes, steps).through(stops, times, rows_seen)
    peaks = np.abs(states).max(axis=0)
    overrated = (peaks > 0) & (peaks * OVERRATED < sizes)
    if overrated.any() and not careful:
        # Far down a chain, a state can be so small that only its neighbours' errors show.
        sizes = np.where(overrated, np.maximum(peaks, share * sizes), sizes)
        states = _Walk(experiment, rtol, share, sizes, steps).through(stops, times, rows_seen)
    columns = np.moveaxis(states.reshape(len(times), *experiment.shape, state_count), -1, 0)
    grid = np.add.outer(times, np.zeros(experiment.shape))
    return system.outputs.along(grid, columns, experiment.others(times))


def _precedes_samples(action: Action) -> bool:
    """Events do, and so does the steady state of the model file's doses."""
    return action.jump.seen if isinstance(action, Series) else action.row == OF_THE_MODEL


class _Walk:
    def __init__(self, experiment: Experiment, rtol: float, share: float, sizes: Floats, steps: Steps | None) -> None:
        self._experiment = experiment
        self._system = experiment.system
        self._rtol = rtol
        self._sizes = sizes
        self._atol = share * sizes
        self._steps = steps
        self._triggered: list[bool] | None = None  # whether each event's comparison holds, once events can fire
        self._crossings = 0
        self._span = 1.0  # of the curves
        self._first_live_row = 0  # A reset ends the doses of the records before it.

    def through(self, stops: list[Stop], times: Floats, rows_seen: Ints) -> Floats:
        """Return the states [T, X].

        A sample at a stop is read after its events, and before its doses but for those of the first `rows_seen` rows.
        """
        self._span = float(times[-1]) - self._system.origin or 1.0
        state = self._first_state()
        self._triggered = self._triggered_at_first(state)
        states = np.empty((len(times), len(state)))
        done = 0
        for stop, following in zip(stops, [*stops[1:], None], strict=True):
            slack = self._experiment.slack(stop.time)
            here = times.searchsorted(stop.time + 4 * slack, side="right")
            moment = float(times[here - 1]) if here > done else stop.time  # a sample's time is free of rounding
            state = self._fire(moment, state)
            for action in filter(_precedes_samples, stop.actions):
                state = self._carry_out(action, moment, state)
            state = self._fire(moment, state)
            states[done:here] = state
            just_after = max(moment, stop.time) + slack
            state = self._fire(just_after, state)  # only now does a comparison such as t > 5 hold
            for action in filterfalse(_precedes_samples, stop.actions):
                state = self._carry_out(action, stop.time, state)
                if action.row != OF_THE_MODEL:
                    states[done:here][rows_seen[done:here] > action.row] = state
            if following is None:
                break
            state = self._fire(just_after, state)

            latest = following.time - self._experiment.slack(following.time)
            done = int(max(here, times.searchsorted(latest)))
            length = following.time - stop.time
            interval = self._interval(self._experiment.others, stop.time, length, just_after, latest)
            path = self._integrate(interval, state, np.append(times[here:done] - stop.time, length))
            states[here:done] = path[:-1]
            state = path[-1]
        return states

    def _interval(self, others: Others, begin: float, length: float, earliest: float, latest: float) -> Interval:
        stack = self._experiment.shape
        return Interval(
            self._system, others, begin, length, earliest, latest, self._rtol, self._atol, self._sizes, stack
        )

    def _first_state(self) -> Floats:
        """Return the initial values, or the steady state that they lead to if the experiment starts from that."""
        experiment = self._experiment
        system = self._system
        origin = system.origin
        wanted, *conditions = experiment.before_solving(system.pre_equilibration) or [False]
        if not wanted:
            return experiment.initial(origin, experiment.others(origin))
        others = [*experiment.parameters.tolist(), *conditions]
        key = tuple(others)
        if key not in experiment.steady_states:
            experiment.steady_states[key] = self._settled(experiment.initial(origin, others), origin, others)
        return experiment.steady_states[key]

    def _after(self, length: float, state: Floats, time: float, others: list[float]) -> Floats:
        """Return the state so much later, while the clock that formulas read stands still at `time`."""
        standstill = self._interval(lambda _: others, time, length, time, time)
        return self._integrate(standstill, state, np.array([length]))[-1] if length > 0 else state

    def _settled(self, state: Floats, time: float, others: list[float], held: Flags | bool = False) -> Floats:
        for decade in range(LONGEST_SETTLING):
            before = state
            state = np.where(held, before, self._after(self._span * 10.0**decade, state, time, others))
            is_level = np.allclose(state, before, rtol=SETTLED, atol=NEGLIGIBLE * np.abs(state).max())
            if is_level and decade >= LEAST_SETTLING:
                return state
        raise CannotCheck

    def _carry_out(self, action: Action, time: float, state: Floats) -> Floats:
        if isinstance(action, Series):
            is_cancelled = 0 <= action.row < self._first_live_row
            return state if is_cancelled else self._jump([action.jump], time, state, action.numbers)
        initial = self._experiment.initial(time, self._experiment.others(time))
        steady = self._dosed_for_ever(initial, action) if action.earlier else initial
        if action.kind == Start.ADDED:
            return state + steady - initial
        self._first_live_row = action.row
        return steady

    def _dosed_for_ever(self, state: Floats, start: FreshStart) -> Floats:
        """Return the state that one period of the earlier doses leads back to, by going through period after period."""
        time = start.time
        others = self._experiment.others(time)
        is_tally = np.array(self._system.equations.tallies)
        period = start.earlier[0].every
        if any(series.every != period for series in start.earlier):
            raise CannotCheck
        if period == 0:
            for series in start.earlier:
                state = self._jump([series.jump], time, state, series.numbers)
            return self._settled(state, time, others, held=is_tally)
        in_turn = sorted(start.earlier, key=lambda series: (series.first - time) % period)
        longest_wait = max(periods_ahead(series, time) for series in in_turn)
        for cycle in range(MOST_PERIODS):
            before = state
            reached = 0.0
            for series in in_turn:
                phase = (series.first - time) % period
                state = self._after(phase - reached, state, time, others)
                reached = phase
                if cycle >= periods_ahead(series, time):
                    state = self._jump([series.jump], time, state, series.numbers)
            state = np.where(is_tally, before, self._after(period - reached, state, time, others))
            if cycle > longest_wait and np.allclose(state, before, PERIODIC, NEGLIGIBLE * np.abs(state).max()):
                return state
        raise CannotCheck

    def _integrate(self, interval: Interval, state: Floats, elapsed: Floats) -> Floats:
        """Return the states at the times `elapsed`, the last of which ends the interval."""
        if not self._system.surface_count and self._steps is None:
            return integrate_smooth(interval, state, elapsed)
        passed: list[Floats] = []
        regime = None
        reached = 0.0
        while reached < interval.length:
            if regime is not None:
                self._count_crossing()
            regime = Regime(interval, reached, state, regime)
            more, reached, state = integrate_regime(
                interval, regime, reached, state, elapsed[len(passed) :], self._steps
            )
            passed += more
            state = self._fire(interval.clock(reached), state)
        return np.array([*passed, state])

    def _count_crossing(self) -> None:
        self._crossings += 1
        if self._crossings > MOST_CROSSINGS:
            raise CannotCheck

    def _comparisons(self, time: float, state: Floats) -> list[bool]:
        return [value > 0 for value in self._system.triggers(time, state.tolist(), self._experiment.others(time))]

    def _triggered_at_first(self, state: Floats) -> list[bool]:
        """Return the comparisons as they count before the initial time, so that one which holds then may fire."""
        holding = self._comparisons(self._system.origin, state) if self._system.triggered else []
        return [holds and not jump.fires_at_start for jump, holds in zip(self._system.triggered, holding, strict=True)]

    def _fire(self, time: float, state: Floats) -> Floats:
        """Return the state after the events whose comparisons have turned true, and after those that they set off."""
        while self._triggered:
            holding = self._comparisons(time, state)
            changes = zip(self._system.triggered, self._triggered, holding, strict=True)
            due = [jump for jump, held, holds in changes if holds and not held]
            self._triggered = holding
            if not due:
                break
            self._count_crossing()
            state = self._jump(due, time, state, self._experiment.no_record)
        return state

    def _jump(self, jumps: Iterable[Jump], time: float, state: Floats, record: list[float]) -> Floats:
        others = [*self._experiment.others(time), *record]
        for jump in jumps:
            state = self._system.after[jump].of_stack(self._experiment.shape, time, state, others)
        return state
