"""One step of Dormand and Prince's explicit method."""

import math

from pinnbio.compiled.structs import kernel
from pinnbio.ode.kernels.structs import Solver
from pinnbio.ode.kernels.vectors import combine


@kernel
def explicit_step(solver: Solver, step: float) -> None:
    """Write the next state and its error, given the present rates in the first stage. The last gets the next rates."""
    system = solver.system
    tableau = system.explicit
    last = tableau.stages - 1
    for stage in range(1, tableau.stages):
        state = solver.next_state if stage == last else solver.stage_state
        combine(state, solver.state, step, tableau.weights[stage], solver.stages, stage, system.length)
        system.rates(solver.time + tableau.nodes[stage] * step, state, solver.numbers, solver.stages[stage])
    combine(solver.error, solver.zeros, step, tableau.error, solver.stages, tableau.stages, system.length)


@kernel
def explicit_stiffness(solver: Solver, step: float) -> float:
    """Estimate the step times the fastest rate from the last two stages, which share their time.

    This is the test of Hairer and Wanner (1996, section IV.2), with each state measured by its allowed error.
    """
    last = solver.system.explicit.stages - 1
    rate_change = 0.0
    state_change = 0.0
    for i in range(solver.system.states):
        weight = 1.0 / solver.allowed[i]
        rate_gap = weight * (solver.stages[last, i] - solver.stages[last - 1, i])
        state_gap = weight * (solver.next_state[i] - solver.stage_state[i])
        rate_change += rate_gap * rate_gap
        state_change += state_gap * state_gap
    return step * math.sqrt(rate_change / state_change) if state_change > 0.0 else 0.0
