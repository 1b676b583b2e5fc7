"""One member's step of Levenberg-Marquardt (Marquardt, 1963), while the weight of the physics rises."""

import math

from pinnbio.collocation.kernels.algebra import long_dot, scale_by
from pinnbio.collocation.kernels.residuals import write_losses
from pinnbio.collocation.kernels.step import write_step
from pinnbio.collocation.kernels.structs import DATA, INITIAL, PHYSICS, TERM_COUNT, Member
from pinnbio.compiled.structs import Vector, kernel
from pinnbio.compiled.workspace import add_multiple, clipped, copy, larger

# Trying a shorter step costs far less than solving again with more damping, so each step is tried at three sizes.
STEP_SIZES = (1.0, 0.3, 0.1)
# The factor on the damping after a step of each of those sizes and, last, after none of them lowered the loss.
DAMPING_FACTORS = (0.2, 2.0, 2.0, 10.0)
NO_STEP = len(STEP_SIZES)
FIRST_DAMPING = 1e-2  # small beside the loss of a flat line, which is 1
LEAST_DAMPING = 1e-10  # keeps the equations positive definite where a parameter has no effect
MOST_DAMPING = 1e6  # steps are nil by then, and more would only take longer to undo

INITIAL_WEIGHT = 10.0  # of the initial values, until the physics weight passes it
STEPS_BEFORE_RESCALING = 5  # after which a hidden state's curve says more about its size than the first guess did
MAX_RESCALING = 3.0  # of a scale in one step, so that one wild curve cannot throw it far off

# A member has converged at its physics weight if its damping is low, no coordinate would move this far, and the full
# step would raise the loss by less than this factor. It then skips this many places among the weights.
SMALL_STEP = 0.05
SMALL_RISE = 1.01
SKIP = 4
# If this share of the physics loss is roughness, the network is too narrow: more weight would only bend the curve.
TOO_ROUGH = 0.1


@kernel
def _physics_weight(member: Member) -> float:
    return member.training.physics_weights[member.training.level[member.row]]


@kernel
def _cost(member: Member, losses: Vector) -> float:
    """Return the weighted sum of the terms' losses, which is infinite if it is not a number."""
    weight = _physics_weight(member)
    cost = losses[DATA] + weight * losses[PHYSICS] + larger(weight, INITIAL_WEIGHT) * losses[INITIAL]
    return math.inf if math.isnan(cost) else cost


@kernel
def _present_losses(member: Member) -> Vector:
    return member.training.history[member.row][member.training.steps[member.row] * TERM_COUNT :]


@kernel
def _rescale(member: Member, state: int) -> None:
    """Let a hidden state's scale follow its curve. The state could otherwise shrink to evade the physics."""
    training = member.training
    neurons = training.neurons
    weights = training.weights[member.row][state * neurons.width :]
    size = training.code.states * neurons.width
    peak = 0.0
    for segment in range(training.segments):
        for point in range(neurons.points):
            peak = larger(peak, abs(long_dot(weights[segment * size :], neurons.value[point], neurons.width)))
    factor = clipped(peak, 1.0 / MAX_RESCALING, MAX_RESCALING)
    training.scale[member.row, state] *= factor
    for segment in range(training.segments):
        scale_by(weights[segment * size :], 1.0 / factor, neurons.width)


@kernel
def linearise(member: Member) -> None:
    """Write a member's normal equations, at its damping and its physics weight."""
    training = member.training
    row = member.row
    if training.steps[row] >= STEPS_BEFORE_RESCALING:
        for state in range(training.code.states):
            if member.tables.is_hidden[state]:
                _rescale(member, state)
    member.term_weights[DATA] = 1.0
    member.term_weights[PHYSICS] = _physics_weight(member) / (training.segments * training.neurons.points)
    member.term_weights[INITIAL] = larger(_physics_weight(member), INITIAL_WEIGHT) / training.segments
    write_losses(member, training.weights[row], training.q[row], _present_losses(member), True)


@kernel
def _move(member: Member, weights: Vector, q: Vector, size: float) -> None:
    training = member.training
    add_multiple(weights, size, member.weight_step, training.segments * training.code.states * training.neurons.width)
    add_multiple(q, size, member.q_step, training.coordinates)


@kernel
def _best_size(member: Member) -> int:
    """Try the step at each size, and return the place of the one that lowers the cost the most, or NO_STEP."""
    training = member.training
    weight_count = training.segments * training.code.states * training.neurons.width
    best = NO_STEP
    least_cost = _cost(member, _present_losses(member))
    for place in range(NO_STEP):
        copy(training.weights[member.row], member.tried_weights, weight_count)
        copy(training.q[member.row], member.tried_q, training.coordinates)
        _move(member, member.tried_weights, member.tried_q, STEP_SIZES[place])
        write_losses(member, member.tried_weights, member.tried_q, member.tried_losses[place], False)
        cost = _cost(member, member.tried_losses[place])
        if cost < least_cost:
            best = place
            least_cost = cost
    return best


@kernel
def _raise_physics_weight(member: Member, physics_loss: float, converged: bool) -> None:
    """Move a member on to its next weight, or further if it has converged.

    A member whose network is too narrow for more weight stays at its own, and ends once it has converged there.
    """
    training = member.training
    row = member.row
    if training.roughness[row] > TOO_ROUGH * physics_loss:
        training.spent[row] += training.levels if converged else 1
        return
    places = SKIP if converged else 1
    training.roughness[row] = 0.0
    training.spent[row] += places
    training.level[row] += places


@kernel
def take_step(member: Member) -> None:
    """Take the step that the solved normal equations give, at the size that lowers the cost the most."""
    training = member.training
    row = member.row
    before = _present_losses(member)
    longest = write_step(member)
    best = NO_STEP if math.isnan(longest) else _best_size(member)
    converged = (
        longest < SMALL_STEP
        and training.damping[row] < FIRST_DAMPING
        and _cost(member, member.tried_losses[0]) < SMALL_RISE * _cost(member, before)
    )
    if best != NO_STEP:
        _move(member, training.weights[row], training.q[row], STEP_SIZES[best])
    training.steps[row] += 1
    copy(before if best == NO_STEP else member.tried_losses[best], _present_losses(member), TERM_COUNT)
    training.damping[row] = clipped(training.damping[row] * DAMPING_FACTORS[best], LEAST_DAMPING, MOST_DAMPING)
    _raise_physics_weight(member, before[PHYSICS], converged)
