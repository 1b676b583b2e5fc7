"""The Gauss-Newton normal equations of the collocation problem, collected without forming its Jacobian J.

A residual depends on the weights only through the states at its own point. So the block of JᵀJ for the weights of two
states is a sum over the points of a product of two neurons times a number, which is called a factor here. A pair of
states has these factors, in this order:

- 2 for the first state's value times the second's, at the segment's start and at its end,
- M for the same on the grid,
- M for the first state's slope times the second's value on the grid,
- M for their slopes,
- T for their values at the data.

The border has the products of the weights' columns with those of the parameters and, last, with the residuals. The
corner has the same for the parameters' columns. The links join a segment's start to the end of the one before it.
"""

from pinnbio.collocation.kernels.algebra import add_product, long_dot
from pinnbio.collocation.kernels.structs import INITIAL, PHYSICS, Expressions, Member
from pinnbio.compiled.structs import Matrix, Vector, as_matrix, kernel
from pinnbio.compiled.workspace import fill

AT_START = 0
AT_END = 1
ENDS = 2  # the factors, and the rows of the pulls, that come before those of the grid


@kernel
def begin_segment(member: Member, segment: int) -> None:
    """Clear a segment's equations, and put the damping on their diagonal."""
    training = member.training
    states = training.code.states
    slots = training.code.slots
    points = training.neurons.points
    factors = training.factors[member.row][segment * states * states * training.factor_count :]
    fill(factors, states * states * training.factor_count, 0.0)
    member.factors = as_matrix(factors, training.factor_count)
    corner = training.corner[member.row][segment * slots * (slots + 1) :]
    fill(corner, slots * (slots + 1), 0.0)
    member.corner = as_matrix(corner, slots + 1)
    fill(member.pulls[0], (ENDS + 2 * points + member.tables.times) * (slots + 1) * states, 0.0)
    fill(training.links[member.row][segment * states * states :], states * states, 0.0)

    # The neurons are orthogonal on the grid, so the same factor at every point makes a multiple of the identity.
    damping = training.damping[member.row] / (training.segments * points)
    for state in range(states):
        diagonal = member.factors[state * states + state]
        fill(diagonal[ENDS:], points, damping)
        fill(diagonal[ENDS + 2 * points :], points, member.term_weights[PHYSICS])


@kernel
def add_products(
    member: Member, expressions: Expressions, formula: int, term: int, factors: Vector, pulls: Vector
) -> None:
    """Add the products of one residual's entries with each other, given where its point's factors and pulls begin."""
    states = member.training.code.states
    factor_count = member.training.factor_count
    columns = expressions.columns
    entries = member.entries
    first = expressions.first_entry[formula]
    first_other = expressions.first_other[formula]
    end = expressions.first_entry[formula + 1]
    weight = member.term_weights[term]
    for entry in range(first, first_other):
        state = columns[entry]
        weighted = weight * entries[entry]
        for other in range(first, first_other):
            factors[(state * states + columns[other]) * factor_count] += weighted * entries[other]
        for other in range(first_other, end):
            pulls[(columns[other] - states) * states + state] += weighted * entries[other]
    for entry in range(first_other, end - 1):
        row = member.corner[columns[entry] - states]
        weighted = weight * entries[entry]
        for other in range(first_other, end):
            row[columns[other] - states] += weighted * entries[other]


@kernel
def _add_own_products(
    member: Member, expressions: Expressions, state: int, term: int, by_state: Vector, stride: int, pulls: Vector
) -> None:
    """Add the products of a residual's entries with its derivative of 1 by its own state's slope or start."""
    states = member.training.code.states
    columns = expressions.columns
    weight = member.term_weights[term]
    first_other = expressions.first_other[state]
    for entry in range(expressions.first_entry[state], first_other):
        by_state[columns[entry] * stride] += weight * member.entries[entry]
    for entry in range(first_other, expressions.first_entry[state + 1]):
        pulls[(columns[entry] - states) * states + state] += weight * member.entries[entry]


@kernel
def add_defect(member: Member, state: int, point: int) -> None:
    """Add a residual of the physics, which is a state's slope less its rate."""
    training = member.training
    rates = training.code.rates
    of_value = ENDS + point
    of_slope = of_value + training.neurons.points
    add_products(member, rates, state, PHYSICS, member.factors[0][of_value:], member.pulls[of_value])
    factors = member.factors[state * training.code.states][of_slope:]
    _add_own_products(member, rates, state, PHYSICS, factors, training.factor_count, member.pulls[of_slope])


@kernel
def add_start(member: Member, state: int, segment: int) -> None:
    """Add a residual of a segment's start. Its formula's states are those at the end of the segment before."""
    training = member.training
    states = training.code.states
    starts = training.code.starts
    earlier_factors = training.factors[member.row][max(segment - 1, 0) * states * states * training.factor_count :]
    add_products(member, starts, state, INITIAL, earlier_factors[AT_END:], member.pulls[AT_END])
    links = training.links[member.row][(segment * states + state) * states :]
    _add_own_products(member, starts, state, INITIAL, links, 1, member.pulls[AT_START])
    member.factors[state * states + state, AT_START] += member.term_weights[INITIAL]


@kernel
def _add_pulls(member: Member, segment: int, first: int, neurons: Matrix, count: int) -> None:
    """Add some rows of the pulls, times the neurons that they belong to, to a segment's border."""
    training = member.training
    width = training.neurons.width
    rows = (training.code.slots + 1) * training.code.states
    border = as_matrix(training.border[member.row][segment * rows * width :], width)
    add_product(border, as_matrix(member.pulls[first], rows), neurons, count, rows, width)


@kernel
def finish_border(member: Member, segment: int) -> None:
    training = member.training
    neurons = training.neurons
    points = neurons.points
    length = (training.code.slots + 1) * training.code.states * neurons.width
    fill(training.border[member.row][segment * length :], length, 0.0)
    _add_pulls(member, segment, AT_START, neurons.value, 1)
    _add_pulls(member, segment, ENDS, neurons.value, points)
    _add_pulls(member, segment, ENDS + points, neurons.slope, points)
    data_neurons = as_matrix(member.tables.data_neurons[segment], neurons.width)
    _add_pulls(member, segment, ENDS + 2 * points, data_neurons, member.tables.times)
    if segment % training.segments_per_experiment:
        _add_pulls(member, segment - 1, AT_END, as_matrix(neurons.value[points - 1], neurons.width), 1)


@kernel
def unresolved_squares(member: Member) -> float:
    """Return the sum of squares of the part of a segment's defects that the neurons cannot express."""
    neurons = member.training.neurons
    states = member.training.code.states
    fill(member.projection[0], states * neurons.width, 0.0)
    add_product(member.projection, member.defects, neurons.value, neurons.points, states, neurons.width)
    squares = 0.0
    for point in range(neurons.points):
        for state in range(states):
            expressed = long_dot(member.projection[state], neurons.value[point], neurons.width) / neurons.points
            remainder = member.defects[point, state] - expressed
            squares += remainder * remainder
    return squares
