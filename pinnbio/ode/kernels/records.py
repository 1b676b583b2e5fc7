"""An experiment's records in the order of their times, which the parameters may move.

Each record waits in a binary heap with its next time, and goes back there for as long as it repeats.
"""

import math

from pinnbio.compiled.structs import kernel
from pinnbio.compiled.workspace import copy, fill, larger, smaller
from pinnbio.ode.kernels import status
from pinnbio.ode.kernels.interpolant import slack
from pinnbio.ode.kernels.structs import CORNER, EARLIER_DOSE, INPUT_NUMBERS, JUMP, RECORD_TIME, Solver

ENDLESS = 1e17  # a count from which a dose repeats for ever


@kernel
def kind_of(solver: Solver, record: int) -> int:
    return solver.schedule.record_kind[solver.first_record + record]


@kernel
def rank_of(solver: Solver, record: int) -> int:
    return solver.schedule.record_rank[solver.first_record + record]


@kernel
def jump_of(solver: Solver, record: int) -> int:
    return solver.schedule.record_jump[solver.first_record + record]


@kernel
def record_count(solver: Solver) -> int:
    return solver.schedule.first_record[solver.experiment + 1] - solver.first_record


@kernel
def _comes_first(solver: Solver, one: int, other: int) -> bool:
    if abs(solver.due[one] - solver.due[other]) > slack(solver, solver.due[one]):
        return solver.due[one] < solver.due[other]
    if rank_of(solver, one) != rank_of(solver, other):
        return rank_of(solver, one) < rank_of(solver, other)
    return one < other


@kernel
def push(solver: Solver, record: int) -> None:
    """Queue a record for its next time, if it has one."""
    if solver.repeat[record] >= solver.end_repeat[record]:
        return
    solver.due[record] = solver.first_due[record] + solver.repeat[record] * solver.period[record]
    place = solver.queued
    solver.queued += 1
    while place > 0 and _comes_first(solver, record, solver.queue[(place - 1) // 2]):
        solver.queue[place] = solver.queue[(place - 1) // 2]
        place = (place - 1) // 2
    solver.queue[place] = record


@kernel
def pop(solver: Solver) -> int:
    """Take the first record from the queue."""
    queue = solver.queue
    first = queue[0]
    solver.queued -= 1
    moved = queue[solver.queued]
    place = 0
    while 2 * place + 1 < solver.queued:
        child = 2 * place + 1
        if child + 1 < solver.queued and _comes_first(solver, queue[child + 1], queue[child]):
            child += 1
        if not _comes_first(solver, queue[child], moved):
            break
        queue[place] = queue[child]
        place = child
    queue[place] = moved
    return first


@kernel
def next_due(solver: Solver) -> float:
    return solver.due[solver.queue[0]] if solver.queued else math.inf


@kernel
def load_record(solver: Solver, record: int) -> None:
    """Put a record's numbers where formulas read them."""
    schedule = solver.schedule
    numbers = schedule.record_numbers[solver.first_record + record]
    copy(numbers, solver.numbers[solver.system.places.record :], schedule.record_width)


@kernel
def time_record(solver: Solver, record: int) -> float:
    """Work out a record's first time and its period, and return how often it happens."""
    if kind_of(solver, record) not in (JUMP, CORNER, EARLIER_DOSE):
        solver.first_due[record] = solver.schedule.record_numbers[solver.first_record + record, RECORD_TIME]
        solver.period[record] = 0.0
        return 1.0
    load_record(solver, record)
    system = solver.system
    system.jumps[jump_of(solver, record)].timing(solver.time, solver.state, solver.numbers, solver.timing)
    solver.first_due[record] = solver.timing[0]
    solver.period[record] = solver.timing[1 + system.width]
    return math.floor(smaller(solver.timing[2 * (1 + system.width)], ENDLESS) + 0.5)


@kernel
def delay_record(solver: Solver, record: int) -> None:
    """Write the sensitivities of a record's next time to `next_delay`."""
    width = solver.system.width
    fill(solver.next_delay, width, 0.0)
    if solver.system.jumps[jump_of(solver, record)].moves:
        solver.system.jumps[jump_of(solver, record)].timing(solver.time, solver.state, solver.numbers, solver.timing)
        for j in range(width):
            solver.next_delay[j] = solver.timing[1 + j] + solver.repeat[record] * solver.timing[2 + width + j]


@kernel
def turn_corner(solver: Solver, record: int) -> None:
    system = solver.system
    place = system.places.inputs + INPUT_NUMBERS * (jump_of(solver, record) - system.first_input)
    copy(solver.schedule.record_numbers[solver.first_record + record][1:], solver.numbers[place:], INPUT_NUMBERS)


@kernel
def queue_records(solver: Solver, end: float) -> None:
    """Queue the experiment's records, which are needed up to this time, and give the inputs their initial values."""
    origin = solver.schedule.origin
    solver.queued = 0
    solver.cancelled_below = 0
    jumps = 0.0
    for record in range(record_count(solver)):
        kind = kind_of(solver, record)
        count = time_record(solver, record)
        first = solver.first_due[record]
        period = solver.period[record]
        solver.repeat[record] = 0.0
        solver.end_repeat[record] = count
        # A corner of high rank waits for the samples at its time.
        if kind == CORNER and (first < origin or (first == origin and rank_of(solver, record) < 0)):
            turn_corner(solver, record)
            continue
        if not (math.isfinite(first + period + count) and (period > 0.0 or count <= 1.0)):
            solver.status = status.BAD_TIMING
        elif first < origin - slack(solver, origin) and count > 0.0:
            solver.status = status.EARLY_JUMP
        elif kind == JUMP:
            jumps += larger(0.0, smaller(count, (end - first) / period + 1.0))
        if kind != EARLIER_DOSE:
            push(solver, record)
    if jumps > status.MOST_JUMPS and solver.status == status.OK:
        solver.status = status.JUMP_LIMIT
