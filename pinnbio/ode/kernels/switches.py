"""What happens at an instant: switches change their modes, and events fire.

When the parameters move the instant, the sensitivities cross it in three steps. They gain the rates times the
instant's own sensitivities, its delay, and so follow the state to the moved instant. They go through each jump by the
chain rule. Then they lose the new rates times the delay (Galán, Feehery and Barton, 1999).
"""

import math

from pinnbio.compiled.structs import Vector, kernel
from pinnbio.compiled.workspace import all_finite, copy, fill, sign
from pinnbio.ode.kernels import status
from pinnbio.ode.kernels.accuracy import first_not_finite, note_jump
from pinnbio.ode.kernels.roots import UNCHANGED, mode_of
from pinnbio.ode.kernels.structs import Solver

MOST_FIRINGS = 1000  # at one instant, past which events are setting each other off in a circle


@kernel
def _is_present_delay(solver: Solver, delay: Vector) -> bool:
    is_same = True
    for j in range(solver.system.width):
        is_same = is_same and delay[j] == solver.delay[j]
    return is_same


@kernel
def set_delay(solver: Solver, delay: Vector) -> None:
    """Make the sensitivities those of the state at an instant that has this delay."""
    system = solver.system
    if _is_present_delay(solver, delay):
        return
    system.rates(solver.time, solver.state, solver.numbers, solver.slope)
    for i in range(system.states):
        row = solver.state[system.first_sensitivity + i * system.width :]
        for j in range(system.width):
            row[j] += solver.slope[i] * (delay[j] - solver.delay[j])
    copy(delay, solver.delay, system.width)


@kernel
def _read_gaps(solver: Solver) -> Vector:
    solver.system.watch(solver.time, solver.state, solver.numbers, solver.watched[0])
    return solver.watched[0]


@kernel
def hold_switches(solver: Solver) -> None:
    """Note the gaps before anything changes, and end each sliding motion. `leave_roots` takes up those that go on."""
    if solver.system.switch_count:
        copy(_read_gaps(solver), solver.gap, solver.system.switch_count)
    for switch in range(solver.system.switch_count):
        mode_of(solver, switch)[1] = False


@kernel
def update_switches(solver: Solver) -> None:
    """Give each gap that has changed since it was noted the mode of its sign. One switch may change the next."""
    for _ in range(solver.system.switch_count):
        gaps = _read_gaps(solver)
        is_settled = True
        for switch in range(solver.system.switch_count):
            if gaps[switch] != solver.gap[switch]:
                mode = mode_of(solver, switch)
                is_settled = is_settled and mode[0] == sign(gaps[switch])
                mode[0] = sign(gaps[switch])
                solver.gap[switch] = gaps[switch]
                solver.offset[switch] = 0.0
                solver.has_own_delay[switch] = False
        if is_settled:
            return


@kernel
def restart_switches(solver: Solver) -> None:
    """Set every mode afresh, for a state or a time that does not follow from the last."""
    for switch in range(solver.system.switch_count):
        solver.gap[switch] = math.nan
        fill(mode_of(solver, switch), 2, 0.0)
    update_switches(solver)


@kernel
def apply_jump(solver: Solver, jump: int) -> None:
    system = solver.system
    copy(solver.state, solver.scratch, system.length)
    system.jumps[jump].change(solver.time, solver.scratch, solver.numbers, solver.state)
    culprit = first_not_finite(solver, solver.state)
    if culprit >= 0:
        solver.status = status.JUMP_NOT_FINITE
        solver.culprit = culprit
    note_jump(solver)


@kernel
def arm_events(solver: Solver) -> None:
    """Let events fire from now on. One whose trigger is true already fires at once, unless it says otherwise."""
    system = solver.system
    solver.has_events = system.event_count > 0
    system.triggers(solver.time, solver.state, solver.numbers, solver.was_true)
    for event in range(system.event_count):
        if system.fires_at_start[event]:
            solver.was_true[event] = 0.0


@kernel
def fire_events(solver: Solver) -> bool:
    """Fire each event whose trigger has turned true, and those that it sets off, and tell whether there was any."""
    system = solver.system
    firings = 0
    while solver.has_events and solver.status == status.OK:
        system.triggers(solver.time, solver.state, solver.numbers, solver.is_true)
        earlier = firings
        for event in range(system.event_count):
            if solver.is_true[event] > solver.was_true[event]:
                apply_jump(solver, system.events[event])
                firings += 1
            solver.was_true[event] = solver.is_true[event]
        if firings == earlier:
            break
        update_switches(solver)
        if firings > MOST_FIRINGS:
            solver.status = status.CHATTER
            solver.culprit = solver.last_crossed
    return firings > 0


@kernel
def _speed(solver: Solver, switch: int, mode: float) -> float:
    """Return how fast a switch's gap changes in this mode, which it keeps."""
    mode_of(solver, switch)[0] = mode
    solver.system.speeds(solver.time, solver.state, solver.numbers, solver.watched[1])
    return solver.watched[1, switch]


@kernel
def _note_delay(solver: Solver, switch: int) -> None:
    """Note how the parameters move the root at which a switch arrives."""
    system = solver.system
    delay = solver.own_delay[switch]
    speed = _speed(solver, switch, mode_of(solver, switch)[0])
    system.gaps(solver.time, solver.state, solver.numbers, solver.timing)
    for j in range(system.width):
        delay[j] = -solver.timing[switch * (1 + system.width) + 1 + j] / speed
    solver.has_own_delay[switch] = all_finite(delay, system.width)


@kernel
def _take_own_delay(solver: Solver, switch: int) -> None:
    """Turn to a switch's own instant. Roots that meet by chance move apart, so each is crossed with its own delay."""
    if solver.has_own_delay[switch] and not _is_present_delay(solver, solver.own_delay[switch]):
        fire_events(solver)
        set_delay(solver, solver.own_delay[switch])


@kernel
def arrive_at_root(solver: Solver) -> None:
    """Begin the instant at which the last step found a root."""
    system = solver.system
    solver.last_crossed = solver.crossed
    solver.crossings += 1
    for switch in range(system.switch_count if system.width else 0):
        # The rates do not jump where a sliding motion ends, so the delay of that instant has no effect.
        if solver.next_mode[switch] != UNCHANGED and not mode_of(solver, switch)[1]:
            _note_delay(solver, switch)
    _take_own_delay(solver, solver.crossed)
    hold_switches(solver)
    for switch in range(system.switch_count):
        if solver.next_mode[switch] != UNCHANGED:
            _take_own_delay(solver, switch)
            mode_of(solver, switch)[0] = solver.next_mode[switch]
    update_switches(solver)
    fire_events(solver)


@kernel
def _leave_root(solver: Solver, switch: int) -> None:
    """Send a switch to the side that its gap moves to. If both sides send it back, the state slides along it."""
    mode = mode_of(solver, switch)
    mode[1] = False
    slides = solver.system.can_slide[switch] and _speed(solver, switch, 1.0) < 0.0 < _speed(solver, switch, -1.0)
    side = 0.0 if slides else sign(_speed(solver, switch, 0.0))
    # A branch such as x log(x) has no value at the root itself. Its switch changes once the gap has left 0.
    mode[0] = side if math.isfinite(_speed(solver, switch, side)) else 0.0
    mode[1] = slides
    solver.offset[switch] = 0.0 if slides else solver.gap[switch]


@kernel
def leave_roots(solver: Solver) -> None:
    """End an instant: each switch that is at its root moves on, which may fire further events."""
    count = solver.system.switch_count
    for _ in range(MOST_FIRINGS):
        for switch in range(count):
            if mode_of(solver, switch)[0] == 0.0:
                _take_own_delay(solver, switch)
            if mode_of(solver, switch)[0] == 0.0:  # unless an event has just moved it
                _leave_root(solver, switch)
                update_switches(solver)
            solver.has_own_delay[switch] = False
        for switch in range(count):  # a later switch may have ended a sliding motion, or begun one
            if solver.system.can_slide[switch] and mode_of(solver, switch)[0] == 0.0:
                _leave_root(solver, switch)
        if not fire_events(solver) or solver.status != status.OK:
            return
        for switch in range(count):
            mode_of(solver, switch)[1] = False
    solver.status = status.CHATTER
    solver.culprit = solver.last_crossed
