"""The default network's least-squares problem.

A member's unknowns are its output weights [E, X, H], which give its states in units of their scales, and its
coordinates q [K]. Its residuals are of three terms: the distance from the data, the defect of the equations at the
collocation points, and the distance of each segment's start from where it should be. That is the initial value, or
else where the segment before it ends, after any jump.
"""

import math

from pinnbio.collocation.kernels import normal
from pinnbio.collocation.kernels.algebra import long_dot
from pinnbio.collocation.kernels.structs import DATA, INITIAL, PHYSICS, TERM_COUNT, Expressions, Member
from pinnbio.compiled.structs import Matrix, Vector, as_matrix, kernel
from pinnbio.compiled.workspace import copy, fill


@kernel
def _draw(member: Member, weights: Vector, neurons: Matrix, count: int, first_row: int) -> None:
    """Write some rows of the curves, from one segment's weights and as many rows of neurons."""
    width = member.training.neurons.width
    for point in range(count):
        for state in range(member.training.code.states):
            member.curves[first_row + point, state] = long_dot(weights[state * width :], neurons[point], width)


@kernel
def _draw_curves(member: Member, weights: Vector, segment: int) -> None:
    neurons = member.training.neurons
    own_weights = weights[segment * member.training.code.states * neurons.width :]
    data_neurons = as_matrix(member.tables.data_neurons[segment], neurons.width)
    _draw(member, own_weights, neurons.value, neurons.points, 0)
    _draw(member, own_weights, neurons.slope, neurons.points, neurons.points)
    _draw(member, own_weights, data_neurons, member.tables.times, 2 * neurons.points)


@kernel
def _set_parameters(member: Member, q: Vector, segment: int) -> None:
    """Write a segment's parameters, as `Space.values` gives them, and the chain rule's factors."""
    code = member.training.code
    tables = member.tables
    copy(member.training.scale[member.row], member.chain, code.states)
    for slot in range(code.slots):
        k = tables.binding[segment * code.slots + slot]
        value = tables.unit[k] * (math.sinh(q[k]) if tables.is_signed[k] else math.exp(q[k]))
        member.numbers[slot] = value
        member.chain[code.states + slot] = math.hypot(value, tables.unit[k]) if tables.is_signed[k] else value
    code.prepare(0.0, member.arguments, member.numbers, member.numbers)


@kernel
def _evaluate(
    member: Member, expressions: Expressions, scaled_state: Vector, segment: int, point: int, linearising: bool
) -> None:
    """Write the entries of a term's formulas, at this state and at the time and conditions of a point."""
    code = member.training.code
    for state in range(code.states):
        member.arguments[state] = scaled_state[state] * member.chain[state]
    conditions = member.tables.conditions[segment][point * code.conditions :]
    copy(conditions, member.arguments[code.states :], code.conditions)
    function = expressions.linearised if linearising else expressions.values
    function(member.tables.time[segment, point], member.arguments, member.numbers, member.entries)


@kernel
def _to_residual(
    member: Member, expressions: Expressions, formula: int, factor: float, offset: float, linearising: bool
) -> float:
    """Turn a formula's entries into those of the residual `offset + factor * value`, and return that."""
    last = expressions.first_entry[formula + 1] - 1
    if linearising:
        for entry in range(expressions.first_entry[formula], last):
            member.entries[entry] *= factor * member.chain[expressions.columns[entry]]
    member.entries[last] = offset + factor * member.entries[last]
    return member.entries[last]


@kernel
def _data_squares(member: Member, segment: int, linearising: bool) -> float:
    code = member.training.code
    tables = member.tables
    points = member.training.neurons.points
    squares = 0.0
    for time in range(tables.times):
        _evaluate(member, code.outputs, member.curves[2 * points + time], segment, points + time, linearising)
        for observable in range(code.observables):
            weight = tables.weight[segment, observable * tables.times + time]
            if weight == 0.0:
                continue
            measured = tables.value[segment, observable * tables.times + time]
            residual = _to_residual(member, code.outputs, observable, weight, -weight * measured, linearising)
            squares += residual * residual
            if linearising:
                factors = member.factors[0][normal.ENDS + 3 * points + time :]
                pulls = member.pulls[normal.ENDS + 2 * points + time]
                normal.add_products(member, code.outputs, observable, DATA, factors, pulls)
    return squares


@kernel
def _physics_squares(member: Member, segment: int, linearising: bool) -> float:
    code = member.training.code
    points = member.training.neurons.points
    squares = 0.0
    for point in range(points):
        _evaluate(member, code.rates, member.curves[point], segment, point, linearising)
        for state in range(code.states):
            factor = -member.tables.time_slope[segment, point] / member.chain[state]
            residual = _to_residual(
                member, code.rates, state, factor, member.curves[points + point, state], linearising
            )
            squares += residual * residual
            if linearising:
                member.defects[point, state] = residual
                normal.add_defect(member, state, point)
    return squares


@kernel
def _start_squares(member: Member, segment: int, linearising: bool) -> float:
    code = member.training.code
    copy(member.tables.start_flags[segment], member.arguments[code.states + code.conditions :], code.start_flags)
    _evaluate(member, code.starts, member.last_state, segment, 0, linearising)
    squares = 0.0
    for state in range(code.states):
        factor = -1.0 / member.chain[state]
        residual = _to_residual(member, code.starts, state, factor, member.curves[0, state], linearising)
        squares += residual * residual
        if linearising:
            normal.add_start(member, state, segment)
    return squares


@kernel
def write_losses(member: Member, weights: Vector, q: Vector, losses: Vector, linearising: bool) -> None:
    """Write each term's unweighted loss and, if `linearising`, the normal equations and the roughness too."""
    training = member.training
    states = training.code.states
    points = training.neurons.points
    fill(losses, TERM_COUNT, 0.0)
    fill(member.last_state, states, 0.0)
    unresolved = 0.0
    for segment in range(training.segments):
        _set_parameters(member, q, segment)
        _draw_curves(member, weights, segment)
        if linearising:
            normal.begin_segment(member, segment)
        losses[DATA] += _data_squares(member, segment, linearising)
        losses[PHYSICS] += _physics_squares(member, segment, linearising)
        if member.tables.is_tied[segment]:
            losses[INITIAL] += _start_squares(member, segment, linearising)
        copy(member.curves[points - 1], member.last_state, states)
        if linearising:
            normal.finish_border(member, segment)
            unresolved += normal.unresolved_squares(member)

    # Each term is a mean. The data's own weights already make theirs one.
    losses[PHYSICS] /= training.segments * points
    losses[INITIAL] /= training.segments
    if linearising:
        training.roughness[member.row] = unresolved / (training.segments * points)
