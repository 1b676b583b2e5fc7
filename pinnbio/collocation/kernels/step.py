"""The damped step in the coordinates and the weights.

Experiments share only the parameters. So each experiment's weights are eliminated first, which leaves a small system
in the coordinates: the Schur complement.
"""

import math

from pinnbio.collocation.kernels.algebra import factorise, long_dot, solve_factorised
from pinnbio.collocation.kernels.structs import Member
from pinnbio.compiled.structs import as_matrix, kernel
from pinnbio.compiled.workspace import add_multiple, clipped, fill, larger

LONGEST_STEP = 1.0  # in a coordinate. That is a factor of e in its parameter, over which the linear model is fair.


@kernel
def _write_schur_complement(member: Member) -> None:
    training = member.training
    count = training.coordinates
    slots = training.code.slots
    size = training.code.states * training.neurons.width
    fill(member.schur[0], (count + 1) * count, 0.0)
    for segment in range(training.segments):
        binding = member.tables.binding[segment * slots :]
        corner = as_matrix(training.corner[member.row][segment * slots * (slots + 1) :], slots + 1)
        border = as_matrix(training.border[member.row][segment * (slots + 1) * size :], size)
        solved = as_matrix(training.solved[member.row][segment * (slots + 1) * size :], size)
        for slot in range(slots):
            for other in range(slots + 1):
                row = binding[other] if other < slots else count
                member.schur[row, binding[slot]] += corner[slot, other] - long_dot(border[slot], solved[other], size)


@kernel
def _hold_on_bounds(member: Member) -> None:
    """Take each coordinate out of the system that is on a bound while the gradient pushes it outwards."""
    training = member.training
    count = training.coordinates
    q = training.q[member.row]
    gradient = member.schur[count]
    for k in range(count):
        is_held = q[k] <= training.low[member.row, k] if gradient[k] > 0.0 else q[k] >= training.high[member.row, k]
        if is_held:
            gradient[k] = 0.0
            for other in range(count):
                member.schur[k, other] = 0.0
                member.schur[other, k] = 0.0


@kernel
def _write_weight_step(member: Member, shortening: float) -> None:
    """Write the step in the weights that goes with the step in the coordinates."""
    training = member.training
    slots = training.code.slots
    size = training.code.states * training.neurons.width
    fill(member.weight_step, training.segments * size, 0.0)
    for segment in range(training.segments):
        step = member.weight_step[segment * size :]
        solved = as_matrix(training.solved[member.row][segment * (slots + 1) * size :], size)
        for slot in range(slots):
            add_multiple(step, -member.q_step[member.tables.binding[segment * slots + slot]], solved[slot], size)
        add_multiple(step, -shortening, solved[slots], size)


@kernel
def write_step(member: Member) -> float:
    """Write the steps, which stay within the bounds, and return the longest in any coordinate.

    Return NaN if the equations are not positive definite.
    """
    training = member.training
    count = training.coordinates
    _write_schur_complement(member)
    _hold_on_bounds(member)
    for k in range(count):
        member.schur[k, k] += training.damping[member.row]
    if not factorise(member.schur[0], count, count, member.panel):
        return math.nan
    uphill = member.schur[count]
    solve_factorised(member.schur, as_matrix(uphill, count), 1, count)

    steepest = LONGEST_STEP
    for k in range(count):
        steepest = larger(steepest, abs(uphill[k]))
    shortening = LONGEST_STEP / steepest
    q = training.q[member.row]
    longest = 0.0
    for k in range(count):
        moved = clipped(q[k] - shortening * uphill[k], training.low[member.row, k], training.high[member.row, k])
        member.q_step[k] = moved - q[k]
        longest = larger(longest, abs(member.q_step[k]))
    _write_weight_step(member, shortening)
    return longest
