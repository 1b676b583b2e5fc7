"""What the objective and the descent work on. Coordinates are those of `problem/space.py`."""

from pinnbio.compiled.structs import Indices, Matrix, Struct, Structs, Vector
from pinnbio.compiled.workspace import Workspace
from pinnbio.ode.kernels.structs import Schedule, Solver, System
from pinnbio.problem.kernels.noise import Match, Observations, Pools
from pinnbio.problem.kernels.priors import Laws

NONE = -1  # in place of an index

# The columns of a target's whole numbers, and of its real ones.
SOURCE, SAMPLE, EARLIER_SAMPLE, OUTPUT, IS_SIGNED = range(5)
TARGET_INDICES = 5
UNIT, GOAL, STIFFNESS, PULL = range(4)


class Prior(Struct):
    """The model file's priors, and the differences that keep unknown functions smooth."""

    laws: Laws  # of parameters, and then of definitions
    count: int
    is_per_log: Indices  # whether a law's density counts per unit of the logarithm
    centre: Vector
    parameter_count: int
    coordinate: Indices  # of each of those parameters
    sample: Indices  # at which each of those definitions is an output
    output: Indices
    smoothing_count: int
    smoothing: Matrix  # rows that act on the values


class Fit(Struct):
    """One problem."""

    system: System
    schedule: Schedule
    coordinates: int
    unit: Vector
    is_signed: Indices
    least_value: Vector
    most_value: Vector
    data: Observations
    sample: Indices  # of each measurement
    earlier_sample: Indices  # from which an increment counts
    output: Indices
    sd_output: Indices
    scales: Pools  # the measurements of each parameter that is nothing but a factor on their SDs
    scale_coordinate: Indices
    prior: Prior


class Source(Struct):
    """Equations whose outputs can be targets, with their samples."""

    system: System
    schedule: Schedule
    count: int  # of the parameters that they take
    values: Vector  # for those that are not searched
    coordinate: Indices  # of each of the others


class Point(Struct):
    """Coordinates, and the objective with all penalties there."""

    q: Vector
    value: float
    nll: float
    gradient: Vector
    curvature: Matrix  # Gauss and Newton's
    target: float  # on its own scale
    target_gradient: Vector
    steps: int  # of its longest experiment


class Job(Struct):
    """Each row is one descent, or with `most_solves` of 1, one evaluation. All have equally many coordinates."""

    fits: Structs[Fit]
    fit_of_row: Indices
    starts: Matrix
    low: Matrix
    high: Matrix
    tolerance: float
    least_gain: float
    ridge: float
    most_solves: int
    first_steps: int  # the most that an experiment may take, at the start or after any step
    ends_in_valleys: bool
    rough: bool
    expected: bool
    has_temporary_priors: bool
    prior_centres: Matrix
    prior_weights: Matrix  # the reciprocals of their SDs
    has_rivals: bool
    rival_values: Vector  # a descent that is too slow to catch up with its rival is given up
    has_targets: bool
    sources: Structs[Source]
    target_indices: Indices
    target_numbers: Matrix

    q: Matrix
    values: Vector  # without the penalties of a temporary prior or a target, as are the next two
    gradients: Matrix
    curvatures: Matrix  # each row is a square matrix
    target_values: Vector
    target_gradients: Matrix
    failures: Matrix
    converged: Indices
    solves: Indices
    work: Indices
    keeps_predictions: bool  # in the next three
    predicted: Matrix
    scales: Matrix
    nll: Vector
    keeps_factor: bool
    factor_height: int
    jacobian_factor: Matrix  # [rows * factor_height, K]


class Evaluator(Struct):
    """All that one row's evaluations change. `objective.set_up` gives it its memory."""

    workspace: Workspace
    job: Job
    row: int
    fit: Fit
    solver: Solver
    target_solver: Solver
    has_target: bool
    values: Vector
    slopes: Vector
    source_values: Vector
    source_slopes: Vector
    results: Matrix
    target_results: Matrix
    match: Match
    columns: Indices  # the coordinate of each of an output's derivatives, in the present experiment
    derivatives: Vector
    own_gradient: Vector  # of the present experiment, by those columns
    own_curvature: Matrix
    factor_rows: int  # that have been written


class Descent(Struct):
    """All that one descent changes."""

    coordinates: int
    ridge: float
    low: Vector
    high: Vector
    free: Indices
    free_count: int
    learned: Matrix  # the curvature that large residuals add
    factor: Matrix
    step: Vector
    planned: Vector  # where the step would have led by itself
    bend: Vector  # how far a valley's floor lies from the end of a straight step of length 1 along it
    free_step: Vector
    first_scratch: Vector
    second_scratch: Vector
    third_scratch: Vector
    recent_values: Vector
    recent_points: Matrix
