"""What Python gives the default network's kernels.

A segment's points are its M collocation points and then its T sampling times. The columns of a formula's derivatives
are the X states, then the parameters' slots, and last the formula's own value.
"""

from pinnbio.compiled.structs import Formula, Indices, Matrix, Struct, Structs, Vector

# The terms of the loss.
DATA = 0
PHYSICS = 1
INITIAL = 2
TERM_COUNT = 3


class Expressions(Struct):
    """One term's formulas. Each has entries: its derivatives that are not always 0, by rising column, and its value."""

    values: Formula  # writes only each formula's last entry
    linearised: Formula  # writes all entries
    first_entry: Indices  # [formulas + 1]
    first_other: Indices  # [formulas] the first entry that is no derivative by a state
    columns: Indices  # of each entry


class ModelCode(Struct):
    """A model's machine code. Its `state` is the states and then the conditions. Its `numbers` begin with the slots."""

    prepare: Formula  # computes what depends on the parameters alone
    outputs: Expressions
    rates: Expressions
    starts: Expressions  # a segment's first state, from the last state of the segment before it
    states: int
    slots: int
    observables: int
    conditions: int  # with the inputs
    start_flags: int  # the further conditions that only `starts` read
    numbers: int
    most_entries: int


class Neurons(Struct):
    """The layer at the collocation points."""

    value: Matrix  # [M, H]
    slope: Matrix
    width: int
    points: int


class Tables(Struct):
    """One problem's targets, with a row for each segment."""

    times: int  # T
    time: Matrix  # [E, M + T]
    time_slope: Matrix  # [E, M] by position
    conditions: Matrix  # [E, (M + T) * conditions]
    start_flags: Matrix
    is_tied: Indices  # [E] whether a segment's start is tied to a value
    data_neurons: Matrix  # [E, T * H]
    value: Matrix  # [E, O * T]
    weight: Matrix
    binding: Indices  # [E * slots] the coordinate in each slot
    is_hidden: Indices  # [X] whether a state has no measurements
    unit: Vector  # [K]
    is_signed: Indices


class Training(Struct):
    """The training of a batch, with a row for each member."""

    code: ModelCode
    neurons: Neurons
    tables: Structs[Tables]
    segments: int
    segments_per_experiment: int
    coordinates: int
    low: Matrix  # [B, K]
    high: Matrix
    levels: int
    physics_weights: Vector  # [levels]

    weights: Matrix  # [B, E * X * H] which give the states in units of their scales
    scale: Matrix  # [B, X]
    q: Matrix
    damping: Vector
    level: Indices  # the place of its physics weight
    spent: Indices  # how many of the places it has used up, also by waiting at one
    steps: Indices
    is_running: Indices  # whether it has normal equations, and so a step to take. None has at first.
    history: Matrix  # [B, (levels + 1) * TERM_COUNT] the unweighted losses before each step and after the last
    roughness: Vector  # the part of the physics loss that varies too fast for any network of this width to remove

    # The normal equations, which `normal.py` describes.
    factor_count: int
    factors: Matrix  # [B, E * X * X * factor_count]
    border: Matrix  # [B, E * (slots + 1) * X * H]
    corner: Matrix  # [B, E * slots * (slots + 1)]
    links: Matrix  # [B, E * X * X]
    solved: Matrix  # the weights' equations, solved for each row of the border


class Member(Struct):
    """The row that a thread works on, and its scratch memory."""

    training: Training
    tables: Tables
    row: int
    term_weights: Vector  # [TERM_COUNT] on the sums of squares

    curves: Matrix  # [2 * M + T, X] in one segment: the values on the grid, the slopes there, the values at the data
    last_state: Vector  # [X] of the segment before
    arguments: Vector
    numbers: Vector
    chain: Vector  # the chain rule's factor on each column
    entries: Vector
    defects: Matrix  # [M, X] the residuals of the physics

    factors: Matrix  # [X * X, factor_count] of the segment
    corner: Matrix
    pulls: Matrix  # [2 + 2 * M + T, (slots + 1) * X] what each row of neurons adds to the border
    projection: Matrix  # [X, H]

    schur: Matrix  # [K + 1, K] the curvature, and then the gradient
    q_step: Vector
    weight_step: Vector
    tried_q: Vector
    tried_weights: Vector
    tried_losses: Matrix  # [step sizes, TERM_COUNT]
    panel: Vector  # for the factorisation


class Systems(Struct):
    """Linear systems in one segment's weights, which are given by their factors."""

    neurons: Neurons
    states: int
    times: int
    right_sides: int
    is_wanted: Indices  # [systems]
    data_neurons: Matrix  # [systems, T * H]
    factors: Matrix  # [systems, X * X * factor_count]
    solutions: Matrix  # [systems, right_sides * X * H] which hold the right-hand sides at first
