"""Steady states: of a model that is left to itself, and of one that has had the same doses for ever.

Either is reached by integrating, while the clock that formulas read stands still. Newton's method would be quicker,
but it can end in a steady state that the model never comes to. In a linear model one period of doses is an affine map,
and squaring that again and again passes through the very states that integrating would.
"""

import math

from pinnbio.compiled.structs import kernel
from pinnbio.compiled.workspace import add_multiple, copy, fill, larger, smaller
from pinnbio.ode.kernels import records, status, switches
from pinnbio.ode.kernels.accuracy import ROUNDING, SHALLOW, first_not_finite, note_jump
from pinnbio.ode.kernels.affine import apply_map, square_map
from pinnbio.ode.kernels.follow import follow
from pinnbio.ode.kernels.structs import ADDED_STEADY, EARLIER_DOSE, RESET, Solver

SETTLED = 1e-6  # the relative change of a steady state while time grows tenfold, from LONG_RUN time scales on
LONG_RUN = 1e4  # a shorter run must change less, in proportion, or a slow drift would pass for a steady state
NOISE = 10.0  # times the error that is allowed a state near 0: a change that says nothing
MOST_DECADES = 13
WITHIN_DECADE = 0.37  # a further check at this share of a run, which an oscillation's period will not divide too
MOST_SETTLING_STEPS = 500_000  # a model that needs more is oscillating
FIRST_PERIODS = 4.0
MOST_DOUBLINGS = 12  # to 16,384 doses: a half-life of about 400 of them
LAST_CHANGE = 0.1  # of the tolerance's root, since doubling the doses squares what is left of the approach
MOST_SQUARINGS = 26  # to a half-life of about a million doses, past which rounding would pass for elimination
UNIT_DOSES = 100.0  # times a state's peak in one period: so much of it that the doses do not blur what it becomes


@kernel
def set_clock(solver: Solver, time: float, is_running: bool) -> None:
    """Let formulas see the solver's own time, or else always this one."""
    clock = solver.numbers[solver.system.places.clock :]
    clock[0] = 0.0 if is_running else time
    clock[1] = 1.0 if is_running else 0.0


@kernel
def restart(solver: Solver, time: float) -> None:
    """Go on from this time with a state that does not follow from the last step."""
    solver.time = time
    solver.step = 0.0
    note_jump(solver)
    switches.restart_switches(solver)


@kernel
def _change(solver: Solver) -> float:
    """Return the largest relative difference from `earlier_state`, of a state or a sensitivity."""
    system = solver.system
    noise = NOISE * larger(solver.tolerance * SHALLOW, ROUNDING)
    largest = 0.0
    for i in range(system.states):
        size = abs(solver.state[i]) + SETTLED * solver.peak[i]
        change = (abs(solver.state[i] - solver.earlier_state[i]) - noise * solver.peak[i]) / size
        row = system.first_sensitivity + i * system.width
        for j in range(row, row + system.width):
            own = abs(solver.state[j] - solver.earlier_state[j]) / (abs(solver.state[j]) + solver.peak[i]) - noise
            change = larger(change, own)
        if change > largest:
            largest = change
            solver.culprit = i
    return largest


@kernel
def _settle(solver: Solver) -> None:
    run = solver.schedule.time_scale
    follow(solver, run, False)
    for _ in range(MOST_DECADES):
        run *= 10.0
        copy(solver.state, solver.earlier_state, solver.system.length)
        follow(solver, WITHIN_DECADE * run, False)
        change = _change(solver)
        follow(solver, run, False)
        change = larger(change, _change(solver))
        if solver.status != status.OK or change <= SETTLED * smaller(1.0, run / LONG_RUN / solver.schedule.time_scale):
            return
    solver.status = status.NO_STEADY_STATE


@kernel
def equilibrate(solver: Solver, clock: float) -> None:
    """Take the state to its steady state, with formulas seeing this time, and no records or samples."""
    queued = solver.queued
    end_sample = solver.end_sample
    most_steps = solver.most_steps
    solver.queued = 0
    solver.end_sample = 0
    solver.most_steps = min(most_steps, solver.steps + MOST_SETTLING_STEPS)
    set_clock(solver, clock, False)
    restart(solver, 0.0)
    solver.is_settling = True
    solver.is_stiff = True
    _settle(solver)
    solver.is_settling = False
    solver.is_stiff = False
    solver.evidence = 0
    if solver.status in (status.STEP_LIMIT, status.STEP_TOO_SMALL):
        solver.status = status.NO_STEADY_STATE
    solver.queued = queued
    solver.end_sample = end_sample
    solver.most_steps = most_steps


@kernel
def _queue_earlier_doses(solver: Solver, first: int, end: int, now: float, length: float) -> float:
    """Queue the doses that were given over this length of time before now, and return the time of the first.

    One without a period is the start of a constant infusion.
    """
    solver.queued = 0
    for record in range(first, end):
        records.time_record(solver, record)
        period = solver.period[record]
        if period > 0.0:
            solver.repeat[record] = -math.ceil(length / period)
            solver.end_repeat[record] = 0.0
        else:
            solver.first_due[record] = now - length
            solver.repeat[record] = 0.0
            solver.end_repeat[record] = 1.0
        records.push(solver, record)
    return smaller(records.next_due(solver), now - length)


@kernel
def _clear_tallies(solver: Solver, now: float) -> None:
    """Put the states that only add something up back to their initial values."""
    system = solver.system
    system.initial(now, solver.zeros, solver.numbers, solver.scratch)
    for i in range(system.states):
        if solver.schedule.is_tally[i]:
            row = system.first_sensitivity + i * system.width
            solver.state[i] = solver.scratch[i]
            copy(solver.scratch[row:], solver.state[row:], system.width)


@kernel
def _share_a_period(solver: Solver, first: int, end: int) -> bool:
    """Tell whether these records repeat with one period, which no parameter moves."""
    width = solver.system.width
    for record in range(first, end):
        records.time_record(solver, record)
        if not 0.0 < solver.period[record] == solver.period[first]:
            return False
        for j in range(width):
            if solver.timing[2 + width + j] != 0.0:
                return False
    return True


@kernel
def _follow_period(solver: Solver, first: int, end: int, now: float, state: int, amount: float) -> bool:
    """Go through one period from an amount of one state alone, and tell whether its doses all fell within it."""
    fill(solver.state, solver.system.length, 0.0)
    solver.state[state] = amount
    copy(solver.saved_peak, solver.peak, solver.system.states)
    begin = _queue_earlier_doses(solver, first, end, now, solver.period[first])
    restart(solver, begin)
    follow(solver, now, False)
    return solver.status == status.OK and solver.queued == 0 and begin == now - solver.period[first]


@kernel
def _map_period(solver: Solver, first: int, end: int, now: float) -> bool:
    """Write what one period of these records does to the state, and tell whether that is an affine map."""
    system = solver.system
    if system.map_rows == 0 or not _share_a_period(solver, first, end):
        return False
    copy(solver.peak, solver.saved_peak, system.states)
    if not _follow_period(solver, first, end, now, 0, 0.0):
        return False
    of_zero = solver.period_map[system.states]
    copy(solver.state, of_zero, system.length)
    peaks = solver.earlier_state
    copy(solver.peak, peaks, system.states)
    for i in range(system.states):
        amount = UNIT_DOSES * peaks[i] if peaks[i] > 0.0 else solver.schedule.typical_size
        _follow_period(solver, first, end, now, i, amount)
        for j in range(system.length):
            solver.period_map[i, j] = (solver.state[j] - of_zero[j]) / amount
    copy(peaks, solver.peak, system.states)
    return True


@kernel
def _square_periods(solver: Solver, now: float) -> None:
    """Apply twice as many periods to the initial state each time, until the result no longer changes."""
    system = solver.system
    rows = solver.period_map
    squared = solver.squared_map
    initial = solver.next_state
    system.initial(now, solver.zeros, solver.numbers, initial)
    for squaring in range(MOST_SQUARINGS):
        copy(solver.state, solver.earlier_state, system.length)
        square_map(system, rows, squared)
        rows, squared = squared, rows
        apply_map(system, rows, initial, 1.0, solver.state)
        _clear_tallies(solver, now)
        if squaring > 0 and first_not_finite(solver, solver.state) < 0 and _change(solver) < solver.tolerance:
            return
    solver.status = status.NO_STEADY_STATE


@kernel
def _dose_for_ever(solver: Solver, first: int, end: int) -> None:
    """Give these records' earlier doses over ever longer times, until the present state no longer changes.

    Doses that a lag has kept waiting are then still in the queue.
    """
    system = solver.system
    now = solver.time
    longest_period = 0.0
    for record in range(first, end):
        longest_period = larger(longest_period, solver.period[record])
    length = FIRST_PERIODS * longest_period if longest_period > 0.0 else solver.schedule.time_scale
    set_clock(solver, now, False)
    if _map_period(solver, first, end, now) and solver.status == status.OK:
        _square_periods(solver, now)
        return
    for doubling in range(MOST_DOUBLINGS + 1):
        copy(solver.state, solver.earlier_state, system.length)
        system.initial(now, solver.zeros, solver.numbers, solver.state)
        restart(solver, _queue_earlier_doses(solver, first, end, now, length))
        follow(solver, now, False)
        _clear_tallies(solver, now)
        if solver.status == status.STEP_LIMIT:
            break
        if solver.status != status.OK:
            return
        if doubling > 0 and _change(solver) < LAST_CHANGE * math.sqrt(solver.tolerance):
            return
        length *= 2.0
    solver.status = status.NO_STEADY_STATE


@kernel
def start_afresh(solver: Solver, record: int) -> None:
    """Carry out a reset, or a record of a steady state under the earlier doses that follow it."""
    system = solver.system
    kind = records.kind_of(solver, record)
    now = solver.time
    copy(solver.state, solver.saved_state, system.length)
    system.initial(now, solver.zeros, solver.numbers, solver.state)
    add_multiple(solver.saved_state, -1.0, solver.state, system.length)
    if kind != ADDED_STEADY:
        solver.cancelled_below = records.rank_of(solver, record)
    if kind != RESET:
        end = record + 1
        while end < records.record_count(solver) and records.kind_of(solver, end) == EARLIER_DOSE:
            end += 1
        queue = solver.queue
        queued = solver.queued
        end_sample = solver.end_sample
        solver.queue = solver.earlier_queue
        solver.end_sample = 0
        _dose_for_ever(solver, record + 1, end)
        waiting = solver.queued
        solver.queue = queue
        solver.queued = queued
        solver.end_sample = end_sample
        for place in range(waiting):
            records.push(solver, solver.earlier_queue[place])
    if kind == ADDED_STEADY:
        add_multiple(solver.state, 1.0, solver.saved_state, system.length)
    set_clock(solver, now, True)
    restart(solver, now)
