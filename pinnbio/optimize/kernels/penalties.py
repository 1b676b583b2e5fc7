"""What is added to the likelihood: priors, temporary priors, and the pull on a target."""

import math

from pinnbio.compiled.structs import Vector, kernel
from pinnbio.compiled.workspace import add_multiple, all_finite, dot, fill
from pinnbio.ode.kernels import status
from pinnbio.ode.kernels.experiment import bind, report, solve
from pinnbio.ode.kernels.structs import Schedule, System
from pinnbio.optimize.kernels import structs
from pinnbio.optimize.kernels.structs import NONE, TARGET_INDICES, Evaluator, Point
from pinnbio.problem.kernels import priors

LEAST_TARGET = 1e-30  # of its unit: a positive target that is smaller counts as this


@kernel
def parameter_of(system: System, schedule: Schedule, experiment: int, column: int) -> int:
    """Return the parameter to which one of an output's derivatives refers, or NONE for one that is only padding."""
    binding = schedule.binding[experiment * system.parameters :]
    if column >= system.width:
        return binding[system.static[column - system.width]]
    return binding[system.dynamic[column]] if column < system.dynamic_count else NONE


@kernel
def _add_row(evaluator: Evaluator, point: Point, row: Vector, slope: float, curvature: float) -> None:
    """Add a term with this slope and curvature in a function whose gradient is `row`."""
    count = evaluator.fit.coordinates
    add_multiple(point.gradient, slope, row, count)
    for k in range(count):
        if row[k] != 0.0:
            add_multiple(point.curvature[k], curvature * row[k], row, count)


@kernel
def _add_prior_row(evaluator: Evaluator, point: Point, slope: float, curvature: float) -> None:
    _add_row(evaluator, point, evaluator.derivatives, slope, curvature)
    if evaluator.job.keeps_factor:
        factor_row = evaluator.job.jacobian_factor[evaluator.row * evaluator.job.factor_height + evaluator.factor_rows]
        add_multiple(factor_row, math.sqrt(curvature), evaluator.derivatives, evaluator.fit.coordinates)
        evaluator.factor_rows += 1


@kernel
def _value_with_prior(evaluator: Evaluator, place: int, row: Vector) -> float:
    """Return the parameter or the definition that has this prior, and write its gradient."""
    fit = evaluator.fit
    prior = fit.prior
    fill(row, fit.coordinates, 0.0)
    if place < prior.parameter_count:
        k = prior.coordinate[place]
        row[k] = evaluator.slopes[k]
        return evaluator.values[k]
    sample = prior.sample[place - prior.parameter_count]
    output = evaluator.results[sample][prior.output[place - prior.parameter_count] * fit.system.stride :]
    for column in range(fit.system.stride - 1):
        k = parameter_of(fit.system, fit.schedule, fit.schedule.sample_experiment[sample], column)
        if k != NONE:
            row[k] = output[1 + column]
    return output[0]


@kernel
def add_priors(evaluator: Evaluator, point: Point) -> None:
    """Add the priors' negative log-density, less its value at their centres."""
    prior = evaluator.fit.prior
    count = evaluator.fit.coordinates
    row = evaluator.derivatives
    for place in range(prior.count):
        value = _value_with_prior(evaluator, place, row)
        point.value += priors.nll(prior.laws, place, value) - priors.nll(prior.laws, place, prior.centre[place])
        slope = priors.slope(prior.laws, place, value)
        if prior.is_per_log[place]:
            point.value -= math.log(value / prior.centre[place])
            slope -= 1.0 / value
        _add_prior_row(evaluator, point, slope, priors.curvature(prior.laws, place, value))
    for place in range(prior.smoothing_count):
        difference = dot(prior.smoothing[place], evaluator.values, count)
        point.value += 0.5 * difference * difference
        for k in range(count):
            row[k] = prior.smoothing[place, k] * evaluator.slopes[k]
        _add_prior_row(evaluator, point, difference, 1.0)


@kernel
def add_pulls(evaluator: Evaluator, point: Point, factor: float) -> None:
    """Add the penalties of the temporary prior and of the target, times a factor. With -1, they are taken out again."""
    job = evaluator.job
    for k in range(evaluator.fit.coordinates if job.has_temporary_priors else 0):
        weight = job.prior_weights[evaluator.row, k] * job.prior_weights[evaluator.row, k] * factor
        distance = point.q[k] - job.prior_centres[evaluator.row, k]
        point.value += 0.5 * weight * distance * distance
        point.gradient[k] += weight * distance
        point.curvature[k, k] += weight
    if evaluator.has_target:
        numbers = job.target_numbers[evaluator.row]
        stiffness = factor * numbers[structs.STIFFNESS]
        pull = factor * numbers[structs.PULL]
        distance = point.target - numbers[structs.GOAL]
        point.value += (pull + 0.5 * stiffness * distance) * distance
        _add_row(evaluator, point, point.target_gradient, pull + stiffness * distance, stiffness)


@kernel
def first_target_sample(evaluator: Evaluator) -> int:
    indices = evaluator.job.target_indices[evaluator.row * TARGET_INDICES :]
    return indices[structs.SAMPLE] if indices[structs.EARLIER_SAMPLE] == NONE else indices[structs.EARLIER_SAMPLE]


@kernel
def evaluate_target(evaluator: Evaluator, point: Point, most_steps: int, failure: Vector) -> None:
    """Write the target and its gradient, as a logarithm or as an inverse hyperbolic sine."""
    job = evaluator.job
    indices = job.target_indices[evaluator.row * TARGET_INDICES :]
    source = job.sources[indices[structs.SOURCE]]
    system = source.system
    solver = evaluator.target_solver
    for place in range(source.count):
        k = source.coordinate[place]
        evaluator.source_values[place] = source.values[place] if k == NONE else evaluator.values[k]
        evaluator.source_slopes[place] = 0.0 if k == NONE else evaluator.slopes[k]
    sample = indices[structs.SAMPLE]
    first = first_target_sample(evaluator)
    experiment = source.schedule.sample_experiment[sample]
    bind(solver, experiment, evaluator.source_values, evaluator.source_slopes)
    solve(solver, first, sample + 1, evaluator.target_results, most_steps)
    report(solver, failure)
    point.steps = solver.steps
    output = evaluator.target_results[sample - first][indices[structs.OUTPUT] * system.stride :]
    earlier = evaluator.target_results[0][indices[structs.OUTPUT] * system.stride :]
    earlier_weight = 0.0 if indices[structs.EARLIER_SAMPLE] == NONE else 1.0
    unit = job.target_numbers[evaluator.row, structs.UNIT]
    value = (output[0] - earlier_weight * earlier[0]) / unit
    if indices[structs.IS_SIGNED]:
        point.target = math.asinh(value)
        chain = 1.0 / (unit * math.hypot(1.0, value))
    else:
        point.target = math.log(LEAST_TARGET if value < LEAST_TARGET else value)
        chain = 0.0 if value < LEAST_TARGET else 1.0 / (unit * value)
    fill(point.target_gradient, evaluator.fit.coordinates, 0.0)
    for column in range(system.stride - 1):
        place = parameter_of(system, source.schedule, experiment, column)
        if place != NONE and source.coordinate[place] != NONE:
            derivative = output[1 + column] - earlier_weight * earlier[1 + column]
            point.target_gradient[source.coordinate[place]] = chain * derivative
    is_finite = math.isfinite(point.target) and all_finite(point.target_gradient, evaluator.fit.coordinates)
    if solver.status == status.OK and not is_finite:
        failure[0] = status.OUTPUT_NOT_FINITE
        failure[3] = NONE
