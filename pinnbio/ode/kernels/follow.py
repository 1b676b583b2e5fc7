"""Following an experiment's queue of records: integrating up to each instant, and going through what happens there."""

from pinnbio.compiled.structs import kernel
from pinnbio.compiled.workspace import copy, smaller
from pinnbio.ode.kernels import records, status, switches
from pinnbio.ode.kernels.integrate import integrate
from pinnbio.ode.kernels.interpolant import record_sample, slack
from pinnbio.ode.kernels.structs import CORNER, EARLIER_DOSE, JUMP, Solver

FINISHED = -1  # in place of a record
CHATTERING_STEPS = 4  # for each root. With fewer, it is a switch that has used up the steps, and not the rates.


@kernel
def _apply(solver: Solver, record: int) -> None:
    """Carry out a jump or a corner, and queue it again if it repeats."""
    records.load_record(solver, record)
    records.delay_record(solver, record)
    switches.set_delay(solver, solver.next_delay)
    switches.hold_switches(solver)
    if records.kind_of(solver, record) == CORNER:
        records.turn_corner(solver, record)
    else:
        switches.apply_jump(solver, records.jump_of(solver, record))
        # Doses tend to be alike, so the step that suited the last one is tried again.
        if solver.opening_step > 0.0:
            solver.step = smaller(solver.step, solver.opening_step)
        solver.is_opening = True
    switches.update_switches(solver)
    switches.fire_events(solver)
    solver.repeat[record] += 1.0
    records.push(solver, record)


@kernel
def _read_sample(solver: Solver) -> None:
    """Write a sample at this instant. Its own time is fixed, so its sensitivities leave out the instant's delay."""
    copy(solver.delay, solver.kept_delay, solver.system.width)
    switches.set_delay(solver, solver.zeros)
    record_sample(solver, solver.schedule.sample_time[solver.next_sample], solver.state)
    switches.set_delay(solver, solver.kept_delay)


@kernel
def _is_cancelled(solver: Solver, record: int) -> bool:
    is_dose = records.kind_of(solver, record) in (JUMP, EARLIER_DOSE)
    return is_dose and 0 <= records.rank_of(solver, record) < solver.cancelled_below


@kernel
def _go_through_instant(solver: Solver, with_records: bool) -> int:
    """Take the samples and records of the present time in order. Return any record that restarts the experiment."""
    schedule = solver.schedule
    now = solver.time + slack(solver, solver.time)
    while solver.status == status.OK:
        has_record = with_records and records.next_due(solver) <= now
        has_sample = solver.next_sample < solver.end_sample and schedule.sample_time[solver.next_sample] <= now
        if has_sample and has_record:
            has_sample = schedule.sample_rank[solver.next_sample] < records.rank_of(solver, solver.queue[0])
        if has_sample:
            _read_sample(solver)
        elif has_record:
            record = records.pop(solver)
            if records.kind_of(solver, record) not in (JUMP, CORNER, EARLIER_DOSE):
                switches.set_delay(solver, solver.zeros)
                return record
            if not _is_cancelled(solver, record):
                _apply(solver, record)
        else:
            break
    return FINISHED


@kernel
def follow(solver: Solver, end: float, with_last_records: bool) -> int:
    """Advance to the time `end` and return FINISHED, or return an earlier record that restarts the experiment."""
    solver.crossed = -1
    switches.fire_events(solver)
    while solver.status == status.OK:
        is_last = solver.time >= end - slack(solver, end)
        record = _go_through_instant(solver, with_last_records or not is_last)
        if record != FINISHED:
            return record
        if not is_last:
            switches.leave_roots(solver)
        switches.set_delay(solver, solver.zeros)
        if is_last or solver.status != status.OK:
            break
        integrate(solver, smaller(end, records.next_due(solver)))
        if solver.crossed >= 0 and solver.status == status.OK:
            switches.arrive_at_root(solver)
    if solver.status == status.STEP_LIMIT and CHATTERING_STEPS * solver.crossings > solver.steps:
        solver.status = status.CHATTER
        solver.culprit = solver.last_crossed
    return FINISHED
