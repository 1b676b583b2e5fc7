"""Two places where a rate turns too sharply for any error estimate: at a state of 0, and at the start of a step."""

from pinnbio.compiled.structs import kernel
from pinnbio.compiled.workspace import copy, larger
from pinnbio.ode.kernels.accuracy import first_not_finite
from pinnbio.ode.kernels.roots import EPSILON
from pinnbio.ode.kernels.structs import Solver

SINGULAR_RATE = 1e100  # a negative power of 0 saturates above this
NUDGE = 64 * EPSILON  # of the time: enough digits for the first steps beyond it
LEAST_NUDGE = 1e-40  # of the time scale. A rate like t^-0.7 has moved its state by 1e-12 so far.
INTEGRABLE = 1e-3  # of a state's size. A rate that moves it further within the nudge is like 1/t, and has no integral.


@kernel
def passes_through_zero(solver: Solver, end: float) -> bool:
    """Tell whether the step to `end` took a state below 0 although its rate at 0 would hold it there.

    A saturated term such as V x/(K + x) with a small K is level on both sides of 0, so no stage sees it turn. A state
    that is below 0 by less than its allowed error is put back on 0.
    """
    system = solver.system
    has_fallen = False
    for i in range(system.states):
        has_fallen = has_fallen or solver.next_state[i] < 0.0 <= solver.state[i]
    if not has_fallen:
        return False
    at_zero = solver.scratch
    copy(solver.next_state, at_zero, system.length)
    for i in range(system.states):
        if solver.next_state[i] < 0.0 <= solver.state[i]:
            at_zero[i] = 0.0
    system.rates(end, at_zero, solver.numbers, solver.slope)
    for i in range(system.states):
        if solver.next_state[i] < 0.0 <= solver.state[i] and solver.slope[i] >= 0.0:
            if solver.next_state[i] < -solver.allowed[i]:
                solver.culprit = i
                return True
            solver.next_state[i] = 0.0
    if not solver.is_stiff:
        system.rates(end, solver.next_state, solver.numbers, solver.stages[system.explicit.stages - 1])
    return False


@kernel
def _is_singular(solver: Solver) -> bool:
    solver.culprit = first_not_finite(solver, solver.stages[0])
    for i in range(solver.system.states):
        if abs(solver.stages[0, i]) > SINGULAR_RATE:
            solver.culprit = i
    return solver.culprit >= 0


@kernel
def start_rates(solver: Solver) -> bool:
    """Write the present rates to the first stage, and tell whether they are finite.

    A rate may have no value at the one instant at which it sets in, as a Weibull hazard or a ratio of two states that
    leave 0 together. The solution then starts a moment later.
    """
    system = solver.system
    rates = solver.stages[0]
    system.rates(solver.time, solver.state, solver.numbers, rates)
    if not _is_singular(solver):
        return True
    nudge = NUDGE * abs(solver.time) + LEAST_NUDGE * solver.schedule.time_scale
    for i in range(system.states):
        if abs(rates[i]) < SINGULAR_RATE:
            solver.state[i] += nudge * rates[i]
    system.rates(solver.time + nudge, solver.state, solver.numbers, rates)
    if _is_singular(solver):
        return False
    for i in range(system.states):
        if not nudge * abs(rates[i]) < INTEGRABLE * larger(solver.peak[i], solver.schedule.typical_size):
            solver.culprit = i
            return False
    solver.time += nudge
    solver.step = nudge
    return True
