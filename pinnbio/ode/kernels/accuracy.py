"""How large an error each state may have, in a way that does not depend on its units.

A state is solved to the relative tolerance from a thousandth of its peak upwards. One whose small values matter,
or that can grow back from them, is `deep`, and is followed much further down. That a state is far smaller than was
guessed, or that another one does grow out of a trough, shows only afterwards. The experiment is then solved again.
"""

import math

from pinnbio.compiled.structs import Vector, kernel
from pinnbio.compiled.workspace import all_finite, fill, larger, smaller
from pinnbio.ode.kernels.structs import Solver

SHALLOW = 1e-3  # of its peak, down to which an ordinary state has the full relative tolerance
DEEP = 1e-30  # and a deep one: further than any assay reaches, or than one cell is from a whole population
ROUNDING = 1e-14  # of its peak: the least error asked of an ordinary state, whose rate may be a small difference
LEAST_SHALLOW = 1e-4  # of the guessed size: the same for a state that is still rising from 0
LEAST_DEEP = 1e-9
TOO_SMALL = 1e-2  # of what was resolved: a peak or a trough below this has lost too many digits
REGROWN = 1e-2  # of its peak, at which a state that was in a trough matters again
LARGEST_REFINEMENT = 1e-12  # of the least size, in one pass. A state may be nothing but rounding.
SENSITIVITY_SLACK = 100.0  # they mostly steer a search, and their errors mostly follow those of the states
# In a very stiff model, rounding limits the sensitivities long before the states, and no step is short enough. So each
# stiff step that fails by them alone loosens their tolerance a little, as far as a search can bear.
LOOSENING = 1.2
LOOSEST_SENSITIVITIES = 1e-3
TINY_STEP = 1e-9  # of the time so far
TINY = 1e-300


@kernel
def guess_sizes(solver: Solver) -> None:
    """Give each state that starts at 0 the size of the smallest one that does not, or else that of the data."""
    guess = solver.schedule.typical_size
    for i in range(solver.system.states):
        if solver.state[i] != 0.0:
            guess = smaller(guess, abs(solver.state[i]))
    for i in range(solver.system.states):
        if solver.least_size[i] == 0.0:
            size = abs(solver.state[i]) if solver.state[i] != 0.0 else guess
            solver.least_size[i] = size * (LEAST_DEEP if solver.schedule.is_relative[i] else LEAST_SHALLOW)


@kernel
def reset_accuracy(solver: Solver) -> None:
    """Forget what was learned about the states of the last experiment."""
    fill(solver.least_size, solver.system.states, 0.0)
    for i in range(solver.system.states):
        solver.is_deep[i] = solver.schedule.is_relative[i] or solver.system.is_sensitive[i]


@kernel
def forget_history(solver: Solver) -> None:
    for i in range(solver.system.states):
        solver.peak[i] = 0.0
        solver.in_trough[i] = False
        solver.has_regrown[i] = False
    solver.sensitivity_slack = SENSITIVITY_SLACK


@kernel
def note_jump(solver: Solver) -> None:
    """Note the states after a jump. What a dose lifts out of a trough owes nothing to its value there."""
    for i in range(solver.system.states):
        solver.peak[i] = larger(solver.peak[i], abs(solver.state[i]))
        solver.in_trough[i] = False


@kernel
def note_step(solver: Solver) -> None:
    for i in range(solver.system.states):
        size = abs(solver.state[i])
        peak = larger(solver.peak[i], size)
        solver.peak[i] = peak
        if solver.state[i] < -SHALLOW * peak:  # a signed state passes through 0, and does not dwell near it
            solver.is_deep[i] = solver.schedule.is_relative[i]
        if size < TOO_SMALL * SHALLOW * peak:
            solver.in_trough[i] = True
        elif solver.in_trough[i] and size > REGROWN * peak:
            solver.has_regrown[i] = True


@kernel
def step_error(solver: Solver) -> float:
    """Return the largest error of the last step over what is allowed, and note the state that has it."""
    system = solver.system
    shallow = larger(solver.tolerance * SHALLOW, ROUNDING)
    solver.state_error = math.inf
    worst = 0.0
    worst_of_states = 0.0
    for i in range(system.states):
        size = larger(abs(solver.state[i]), abs(solver.next_state[i]))
        floor = solver.peak[i] * (solver.tolerance * DEEP if solver.is_deep[i] else shallow)
        if solver.peak[i] < solver.least_size[i]:
            floor = solver.tolerance * solver.least_size[i]
        allowed = larger(solver.tolerance * size, floor) + TINY
        solver.allowed[i] = allowed
        ratio = abs(solver.error[i]) / allowed
        row = system.first_sensitivity + i * system.width
        largest = 0.0
        total_error = 0.0
        for j in range(row, row + system.width):
            largest = larger(largest, abs(solver.next_state[j]))
            total_error += abs(solver.error[j])
        if not (ratio + total_error + size < math.inf):
            solver.culprit = i
            return math.inf
        worst_of_states = larger(worst_of_states, ratio)
        ratio = larger(ratio, total_error / (solver.sensitivity_slack * larger(allowed, solver.tolerance * largest)))
        if ratio > worst:
            worst = ratio
            solver.culprit = i
    solver.state_error = worst_of_states
    return worst


@kernel
def note_rejection(solver: Solver, step: float) -> None:
    """Give up accuracy that no step can reach.

    A deep state that forces a tiny step is running out in a finite time, as a tank does.
    """
    if step < TINY_STEP * abs(solver.time - solver.schedule.origin):
        solver.is_deep[solver.culprit] = False
    may_loosen = solver.sensitivity_slack * solver.tolerance < LOOSEST_SENSITIVITIES
    if solver.is_stiff and solver.state_error <= 1.0 and may_loosen:
        solver.sensitivity_slack *= LOOSENING


@kernel
def first_step(solver: Solver) -> float:
    """Return a step in which no state changes by more than a little of its size, given the rates in the first stage."""
    fastest = TINY
    for i in range(solver.system.states):
        size = larger(solver.peak[i], solver.least_size[i] / LEAST_SHALLOW) + TINY
        fastest = larger(fastest, abs(solver.stages[0, i]) / size)
    return math.sqrt(math.sqrt(solver.tolerance)) / fastest


@kernel
def refine_accuracy(solver: Solver, has_failed: bool) -> bool:
    """Ask more of each state that the last pass did not resolve, and tell whether there was any.

    A state that dips below 0 in a trough can run away from there, so after a failure every trough counts.
    """
    is_refined = False
    for i in range(solver.system.states):
        if not has_failed and 0.0 < solver.peak[i] < TOO_SMALL * solver.least_size[i]:
            solver.least_size[i] = larger(LEAST_SHALLOW * solver.peak[i], LARGEST_REFINEMENT * solver.least_size[i])
            is_refined = True
        if not solver.is_deep[i] and (solver.has_regrown[i] or (has_failed and solver.in_trough[i])):
            solver.is_deep[i] = True
            is_refined = True
    return is_refined


@kernel
def relax_accuracy(solver: Solver) -> bool:
    """Make every state an ordinary one of its first guessed size, and tell whether any was deep."""
    was_deep = False
    for i in range(solver.system.states):
        was_deep = was_deep or solver.is_deep[i] != 0
        solver.is_deep[i] = False
        solver.least_size[i] = 0.0
    return was_deep


@kernel
def first_not_finite(solver: Solver, vector: Vector) -> int:
    """Return the first state whose entry or sensitivities in a state vector are not finite, or -1."""
    system = solver.system
    for i in range(system.states):
        row = vector[system.first_sensitivity + i * system.width :]
        if not (math.isfinite(vector[i]) and all_finite(row, system.width)):
            return i
    return -1
