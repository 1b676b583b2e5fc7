"""One step of a Rosenbrock method, on the states and their sensitivities together.

The Jacobian of that whole system is block triangular, with the states' own Jacobian in every diagonal block. So one
sparse LU factorisation serves all of it. It does not pivot: a poor pivot shows as an error, and a shorter step makes
the diagonal dominate (Sandu and others, 1996).
"""

from pinnbio.compiled.structs import Vector, kernel
from pinnbio.compiled.workspace import add_multiple, copy, larger
from pinnbio.ode.kernels.structs import Solver
from pinnbio.ode.kernels.vectors import combine


@kernel
def _factorise(solver: Solver, shift: float) -> float:
    """Factorise `shift` times the identity minus the Jacobian, and return an estimate of the fastest rate.

    The diagonal of the factors is stored as its reciprocals.
    """
    pattern = solver.system.pattern
    factors = solver.factors
    row = solver.scratch
    fastest = 0.0
    for place in range(solver.system.states):
        state = pattern.order[place]
        diagonal = pattern.diagonal[state]
        for entry in range(pattern.row_start[state], pattern.row_end[state]):
            row[pattern.column[entry]] = -solver.jacobian[pattern.source[entry]]
        fastest = larger(fastest, abs(row[state]))
        row[state] += shift
        for entry in range(pattern.row_start[state], diagonal):
            pivot = pattern.column[entry]
            multiple = row[pivot] * factors[pattern.diagonal[pivot]]
            factors[entry] = multiple
            for above in range(pattern.diagonal[pivot] + 1, pattern.row_end[pivot]):
                row[pattern.column[above]] -= multiple * factors[above]
        fastest = larger(fastest, abs(row[state] - shift))  # an oscillation shows only here
        factors[diagonal] = 1.0 / row[state]
        for entry in range(diagonal + 1, pattern.row_end[state]):
            factors[entry] = row[pattern.column[entry]]
    return fastest


@kernel
def _eliminate(solver: Solver, rows: Vector, width: int, state: int, start: int, end: int, factor: float) -> None:
    """Subtract from one state's row the other rows times some entries of the factors, and multiply it by `factor`."""
    column = solver.system.pattern.column
    own = rows[state * width :]
    in_fours = width - width % 4
    for lane in range(0, in_fours, 4):  # four at a time, as in `combine`
        first = own[lane]
        second = own[lane + 1]
        third = own[lane + 2]
        fourth = own[lane + 3]
        for entry in range(start, end):
            other = rows[column[entry] * width + lane :]
            first -= solver.factors[entry] * other[0]
            second -= solver.factors[entry] * other[1]
            third -= solver.factors[entry] * other[2]
            fourth -= solver.factors[entry] * other[3]
        own[lane] = factor * first
        own[lane + 1] = factor * second
        own[lane + 2] = factor * third
        own[lane + 3] = factor * fourth
    for lane in range(in_fours, width):
        total = own[lane]
        for entry in range(start, end):
            total -= solver.factors[entry] * rows[column[entry] * width + lane]
        own[lane] = factor * total


@kernel
def _substitute(solver: Solver, rows: Vector, width: int) -> None:
    """Solve the factorised system in place, for right-hand sides that have `width` numbers for each state."""
    pattern = solver.system.pattern
    states = solver.system.states
    for place in range(states):
        state = pattern.order[place]
        _eliminate(solver, rows, width, state, pattern.row_start[state], pattern.diagonal[state], 1.0)
    for place in range(states - 1, -1, -1):
        state = pattern.order[place]
        diagonal = pattern.diagonal[state]
        _eliminate(solver, rows, width, state, diagonal + 1, pattern.row_end[state], solver.factors[diagonal])


@kernel
def _solve_sensitivities(solver: Solver, stage: Vector, time_step: float) -> None:
    """Finish a stage whose states are solved. Their change, and that of time, drives the sensitivities' rates."""
    system = solver.system
    first = system.first_sensitivity
    direction = solver.numbers[system.places.direction :]
    copy(stage, direction, system.states)
    direction[system.states] = time_step
    system.coupling(solver.time, solver.state, solver.numbers, solver.scratch)
    add_multiple(stage[first:], 1.0, solver.scratch[first:], system.states * system.width)
    _substitute(solver, stage[first:], system.width)


@kernel
def stiff_step(solver: Solver, step: float) -> None:
    """Write the next state and its error, and note the step's stiffness."""
    system = solver.system
    tableau = system.stiff
    system.jacobian(solver.time, solver.state, solver.numbers, solver.jacobian)
    solver.stiffness = step * _factorise(solver, 1.0 / (tableau.gammas[0] * step))
    for number in range(tableau.stages):
        stage = solver.stages[number]
        time_step = tableau.gammas[number] * step
        combine(solver.next_state, solver.state, 1.0, tableau.weights[number], solver.stages, number, system.length)
        system.rates(solver.time + tableau.nodes[number] * step, solver.next_state, solver.numbers, solver.slope)
        combine(stage, solver.slope, 1.0 / step, tableau.corrections[number], solver.stages, number, system.length)
        add_multiple(stage, time_step, solver.jacobian, system.states)
        _substitute(solver, stage, 1)
        if system.width:
            _solve_sensitivities(solver, stage, time_step)
    # The last stage starts from the solution of lower order, and is the difference between the two.
    copy(solver.stages[tableau.stages - 1], solver.error, system.length)
    add_multiple(solver.next_state, 1.0, solver.error, system.length)
