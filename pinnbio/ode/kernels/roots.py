"""Finding what a step would pass over: the roots of the switches' gaps, and arguments that change too fast.

Each watched function is read at five even times of the step. The quartic through those values lies between its
Bernstein coefficients, which settles most steps at once. Where it does not, the function is also read at each turning
point of the quartic, so that a window which opens and closes between two readings is still found.
"""

import math

from pinnbio.compiled.structs import Vector, kernel
from pinnbio.compiled.workspace import clipped, larger, sign, smaller
from pinnbio.ode.kernels.interpolant import interpolate
from pinnbio.ode.kernels.structs import MODE_NUMBERS, Solver

READINGS = 5
SPARE_ROW = READINGS  # of `Solver.watched`, for a reading at any other time
MISFIT = 0.05  # of a quartic's range: how far the function itself may stray from it
SCANS = 16  # parts of a step that are searched for a turning point, of which a quartic has three
EPSILON = 2.0**-52
MOST_ITERATIONS = 200  # of the root finder, which bisects in every third and so needs at most 160
UNCHANGED = 2.0  # in place of a mode

Quartic = tuple[float, float, float, float, float]


@kernel
def mode_of(solver: Solver, switch: int) -> Vector:
    """Return a switch's two numbers: its mode, and whether the state slides along it."""
    return solver.numbers[solver.system.places.modes + MODE_NUMBERS * switch :]


@kernel
def _read(solver: Solver, time: float, end: float, row: int) -> None:
    interpolate(solver, time, end, solver.scratch, solver.system.first_sensitivity)
    solver.system.watch(time, solver.scratch, solver.numbers, solver.watched[row])


@kernel
def _time_at(solver: Solver, share: float, end: float) -> float:
    return end if share == 1.0 else solver.time + share * (end - solver.time)


@kernel
def read_watched(solver: Solver, end: float) -> None:
    for row in range(READINGS):
        _read(solver, _time_at(solver, row / (READINGS - 1), end), end, row)


@kernel
def _bernstein(solver: Solver, column: int, offset: float) -> Quartic:
    """Return the Bernstein coefficients of the quartic through one watched function's readings, less an offset."""
    first = solver.watched[0, column] - offset
    early = solver.watched[1, column] - offset
    middle = solver.watched[2, column] - offset
    late = solver.watched[3, column] - offset
    last = solver.watched[4, column] - offset
    second = (-13.0 * first + 48.0 * early - 36.0 * middle + 16.0 * late - 3.0 * last) / 12.0
    third = (13.0 * first - 64.0 * early + 120.0 * middle - 64.0 * late + 13.0 * last) / 18.0
    fourth = (-3.0 * first + 16.0 * early - 36.0 * middle + 48.0 * late - 13.0 * last) / 12.0
    return first, second, third, fourth, last


@kernel
def _lowest(quartic: Quartic) -> float:
    return smaller(smaller(smaller(quartic[0], quartic[1]), smaller(quartic[2], quartic[3])), quartic[4])


@kernel
def _highest(quartic: Quartic) -> float:
    return larger(larger(larger(quartic[0], quartic[1]), larger(quartic[2], quartic[3])), quartic[4])


@kernel
def guard_excess(solver: Solver) -> float:
    """Return the largest change of a guarded argument in this step, over what it may be."""
    system = solver.system
    excess = 0.0
    for guard in range(system.guard_count):
        quartic = _bernstein(solver, system.switch_count + guard, 0.0)
        if math.isfinite(quartic[2]):  # a logarithm of time is infinite at 0
            reach = system.guard_reach[guard]
            change = clipped(_highest(quartic), -reach, reach) - clipped(_lowest(quartic), -reach, reach)
            excess = larger(excess, change / system.guard_change[guard])
    return excess


@kernel
def _is_rising(quartic: Quartic, share: float) -> bool:
    rest = 1.0 - share
    early = rest * (quartic[1] - quartic[0]) + 3.0 * share * (quartic[2] - quartic[1])
    late = 3.0 * rest * (quartic[3] - quartic[2]) + share * (quartic[4] - quartic[3])
    return rest * rest * early + share * share * late > 0.0


@kernel
def _turning_point(quartic: Quartic, low: float, high: float) -> float:
    """Return the share of the step at which a quartic turns between two others, by bisection, or else -1."""
    rises_at_first = _is_rising(quartic, low)
    if rises_at_first == _is_rising(quartic, high):
        return -1.0
    while high - low > EPSILON:
        middle = (low + high) / 2.0
        if _is_rising(quartic, middle) == rises_at_first:
            low = middle
        else:
            high = middle
    return high


@kernel
def _column_of(solver: Solver, switch: int) -> int:
    """Return what is watched for a switch: its gap, or while the state slides along it, what holds it there."""
    system = solver.system
    return switch + system.switch_count + system.guard_count if mode_of(solver, switch)[1] else switch


@kernel
def _side_of(solver: Solver, switch: int) -> float:
    """Return the sign that the watched function has until it crosses."""
    return 1.0 if mode_of(solver, switch)[1] else mode_of(solver, switch)[0]


@kernel
def _value(solver: Solver, switch: int, row: int) -> float:
    return solver.watched[row, _column_of(solver, switch)] - solver.offset[switch]


@kernel
def _has_crossed(solver: Solver, switch: int, value: float) -> bool:
    """Tell whether a value lies past the root. The root itself counts, unless the step began there."""
    side = _side_of(solver, switch)
    if side == 0.0:
        return abs(value) > 0.0
    return side * value < 0.0 or (value == 0.0 and _value(solver, switch, 0) != 0.0)


@kernel
def _locate(solver: Solver, switch: int, low: float, high: float, end: float) -> float:
    """Return the first time past the root between two times, to the last digit, by the Illinois method."""
    _read(solver, low, end, SPARE_ROW)
    at_low = _value(solver, switch, SPARE_ROW)
    _read(solver, high, end, SPARE_ROW)
    at_high = _value(solver, switch, SPARE_ROW)
    resolution = EPSILON * EPSILON * (end - solver.time)  # near the time 0, digits never run out
    last_moved = 0
    for iteration in range(MOST_ITERATIONS):
        middle = low + (high - low) / 2.0
        if not (low < middle < high and high - low > resolution) or (at_high == 0.0 and iteration > 0):
            break
        time = low + (high - low) * at_low / (at_low - at_high)
        least_move = 0.75 * EPSILON * abs(time)
        time = clipped(time, low + least_move, high - least_move)
        if not low < time < high or iteration % 3 == 2:
            time = middle
        _read(solver, time, end, SPARE_ROW)
        value = _value(solver, switch, SPARE_ROW)
        if _has_crossed(solver, switch, value):
            high = time
            at_high = value
            at_low *= 0.5 if last_moved > 0 else 1.0
            last_moved = 1
        else:
            low = time
            at_low = value
            at_high *= 0.5 if last_moved < 0 else 1.0
            last_moved = -1
    return high


@kernel
def _first_root(solver: Solver, switch: int, end: float) -> float:
    """Return the time of a switch's first root in this step, or infinity."""
    quartic = _bernstein(solver, _column_of(solver, switch), solver.offset[switch])
    lowest = _lowest(quartic)
    highest = _highest(quartic)
    side = _side_of(solver, switch)
    clearance = lowest if side > 0.0 else -highest
    if (side != 0.0 and clearance > MISFIT * (highest - lowest)) or (lowest == 0.0 and highest == 0.0):
        return math.inf
    safe = solver.time
    scans_per_reading = SCANS // (READINGS - 1)
    for scan in range(1, SCANS + 1):
        turn = _turning_point(quartic, (scan - 1) / SCANS, scan / SCANS)
        if turn > 0.0:
            time = _time_at(solver, turn, end)
            _read(solver, time, end, SPARE_ROW)
            if _has_crossed(solver, switch, _value(solver, switch, SPARE_ROW)):
                return _locate(solver, switch, safe, time, end)
            safe = time
        if scan % scans_per_reading == 0:
            time = _time_at(solver, scan / SCANS, end)
            if _has_crossed(solver, switch, _value(solver, switch, scan // scans_per_reading)):
                return _locate(solver, switch, safe, time, end)
            safe = time
    return math.inf


@kernel
def find_crossing(solver: Solver, end: float) -> float:
    """Return the time of the first root in this step, or its end. Note whose it is, and the modes that follow it.

    A switch that arrives at its root gets the mode 0. One that began there takes the side that it has moved to, unless
    it has been away and come back. So does one whose gap changes sign through a pole.
    """
    first = math.inf
    solver.crossed = -1
    for switch in range(solver.system.switch_count):
        root = _first_root(solver, switch, end)
        if root < first:
            first = root
            solver.crossed = switch
    if solver.crossed < 0:
        return end
    _read(solver, (solver.time + first) / 2.0, end, 1)
    _read(solver, first, end, SPARE_ROW)
    for switch in range(solver.system.switch_count):
        value = _value(solver, switch, SPARE_ROW)
        solver.next_mode[switch] = UNCHANGED
        if _has_crossed(solver, switch, value):
            was_away = _value(solver, switch, 0) != 0.0 or _side_of(solver, switch) * _value(solver, switch, 1) > 0.0
            is_pole = abs(value) > larger(abs(_value(solver, switch, 0)), abs(_value(solver, switch, 1)))
            arrives = (was_away and not is_pole) or mode_of(solver, switch)[1] != 0.0
            solver.next_mode[switch] = 0.0 if arrives else sign(value)
    return first
