"""The objective at one point: every experiment is solved, and the likelihood is summed with its derivatives."""

import math

from pinnbio.compiled.structs import Vector, as_matrix, kernel
from pinnbio.compiled.workspace import (
    Workspace,
    add_multiple,
    all_finite,
    clipped,
    copy,
    fill,
    is_full,
    take,
    take_indices,
    take_matrix,
)
from pinnbio.ode.kernels import experiment as experiments
from pinnbio.ode.kernels import status
from pinnbio.optimize.kernels import penalties
from pinnbio.optimize.kernels.structs import NONE, SAMPLE, SOURCE, TARGET_INDICES, Evaluator, Job, Point
from pinnbio.problem.kernels import noise
from pinnbio.problem.kernels.noise import Match

LARGEST_OUTPUT = 1e100  # whose square is still a number


@kernel
def _set_up_match(match: Match, workspace: Workspace, count: int) -> None:
    match.predicted = take(workspace, count)
    match.mean = take(workspace, count)
    match.scale = take(workspace, count)
    match.slope = take(workspace, count)
    match.curvature = take(workspace, count)
    match.scale_slope = take(workspace, count)
    match.scale_curvature = take(workspace, count)


@kernel
def set_up(evaluator: Evaluator, workspace: Workspace, job: Job, row: int) -> None:
    """Give an evaluator the memory for one row. It may not be used if the workspace is then full."""
    fit = job.fits[job.fit_of_row[row]]
    system = fit.system
    evaluator.workspace = workspace
    evaluator.job = job
    evaluator.row = row
    evaluator.fit = fit
    experiments.set_up(evaluator.solver, workspace, system, fit.schedule)
    evaluator.solver.tolerance = job.tolerance
    evaluator.values = take(workspace, fit.coordinates)
    evaluator.slopes = take(workspace, fit.coordinates)
    evaluator.columns = take_indices(workspace, system.stride)
    evaluator.derivatives = take(workspace, fit.coordinates + system.stride)
    evaluator.own_gradient = take(workspace, system.stride)
    evaluator.own_curvature = take_matrix(workspace, system.stride, system.stride)
    _set_up_match(evaluator.match, workspace, fit.data.count)
    indices = job.target_indices[row * TARGET_INDICES :]
    evaluator.has_target = job.has_targets and indices[SOURCE] != NONE
    if evaluator.has_target:
        source = job.sources[indices[SOURCE]]
        experiments.set_up(evaluator.target_solver, workspace, source.system, source.schedule)
        evaluator.target_solver.tolerance = job.tolerance
        evaluator.source_values = take(workspace, source.count)
        evaluator.source_slopes = take(workspace, source.count)
    start = workspace.used
    samples = fit.schedule.first_sample[fit.schedule.experiments]
    evaluator.results = take_matrix(workspace, samples, system.output_count * system.stride)
    if evaluator.has_target:
        target_system = evaluator.target_solver.system
        samples = indices[SAMPLE] + 1 - penalties.first_target_sample(evaluator)
        evaluator.target_results = take_matrix(workspace, samples, target_system.output_count * target_system.stride)
    if not is_full(workspace):
        fill(workspace.memory[start:], workspace.used - start, 0.0)  # derivatives that are always 0 are never written


@kernel
def _set_value(evaluator: Evaluator, k: int, coordinate: float) -> None:
    """Write one parameter's value and slope, as `Space.values` and `Space.slope` give them."""
    fit = evaluator.fit
    value = fit.unit[k] * (math.sinh(coordinate) if fit.is_signed[k] else math.exp(coordinate))
    value = clipped(value, fit.least_value[k], fit.most_value[k])
    evaluator.values[k] = value
    evaluator.slopes[k] = math.hypot(value, fit.unit[k]) if fit.is_signed[k] else value


@kernel
def _solve_all(evaluator: Evaluator, point: Point, most_steps: int, failure: Vector) -> None:
    schedule = evaluator.fit.schedule
    solver = evaluator.solver
    sample_width = solver.system.output_count * solver.system.stride
    solver.has_equilibrium = False
    for experiment in range(schedule.experiments):
        first = schedule.first_sample[experiment]
        results = as_matrix(evaluator.results[first], sample_width)
        experiments.bind(solver, experiment, evaluator.values, evaluator.slopes)
        experiments.solve(solver, first, schedule.first_sample[experiment + 1], results, most_steps)
        point.steps = max(point.steps, solver.steps)
        if solver.status != status.OK:
            experiments.report(solver, failure)
            return


@kernel
def _output(evaluator: Evaluator, sample: int, output: int) -> Vector:
    """Return an output's value at a sample, followed by its derivatives."""
    return evaluator.results[sample][output * evaluator.fit.system.stride :]


@kernel
def _predict(evaluator: Evaluator, failure: Vector) -> None:
    """Write each measurement's predicted value, and its scale where that is stated or a formula."""
    fit = evaluator.fit
    match = evaluator.match
    for row in range(fit.data.count):
        sample = fit.sample[row]
        value = _output(evaluator, sample, fit.output[row])[0]
        if fit.earlier_sample[row] != NONE:
            value -= _output(evaluator, fit.earlier_sample[row], fit.output[row])[0]
        match.predicted[row] = value
        match.scale[row] = fit.data.stated_scale[row]
        if fit.sd_output[row] != NONE:
            match.scale[row] = _output(evaluator, sample, fit.sd_output[row])[0]
        if not abs(value) < LARGEST_OUTPUT:
            failure[0] = status.OUTPUT_NOT_FINITE
            failure[1] = fit.schedule.sample_time[sample]
            failure[2] = fit.schedule.sample_experiment[sample]
            failure[3] = fit.output[row]
            return


@kernel
def solve_and_predict(evaluator: Evaluator, point: Point, most_steps: int, failure: Vector) -> bool:
    """Predict the measurements at the evaluator's values and return True, or else write the failure."""
    _solve_all(evaluator, point, most_steps, failure)
    if failure[0] == status.OK:
        _predict(evaluator, failure)
    evaluator.workspace.work += evaluator.fit.data.count * evaluator.fit.system.stride
    return failure[0] == status.OK


@kernel
def _solve_scales(evaluator: Evaluator, point: Point) -> None:
    """Move each parameter that is only a factor on some SDs to its best value, unless a target depends on it."""
    fit = evaluator.fit
    job = evaluator.job
    for pool in range(fit.scales.count):
        k = fit.scale_coordinate[pool]
        if evaluator.has_target and point.target_gradient[k] != 0.0:
            continue
        factor = noise.best_factor(fit.data, evaluator.match, fit.scales, pool)
        best = clipped(point.q[k] + math.log(factor), job.low[evaluator.row, k], job.high[evaluator.row, k])
        noise.rescale(evaluator.match, fit.scales, pool, math.exp(best - point.q[k]))
        point.q[k] = best
        _set_value(evaluator, k, best)


@kernel
def _begin_experiment(evaluator: Evaluator, experiment: int) -> None:
    system = evaluator.fit.system
    for column in range(system.stride - 1):
        evaluator.columns[column] = penalties.parameter_of(system, evaluator.fit.schedule, experiment, column)
        evaluator.own_gradient[column] = 0.0
        fill(evaluator.own_curvature[column], column + 1, 0.0)


@kernel
def _end_experiment(evaluator: Evaluator, point: Point) -> None:
    """Add an experiment's sums to those of the point, by the coordinates that fill its parameters."""
    for column in range(evaluator.fit.system.stride - 1):
        k = evaluator.columns[column]
        if k == NONE:
            continue
        point.gradient[k] += evaluator.own_gradient[column]
        point.curvature[k, k] += evaluator.own_curvature[column, column]
        for other in range(column):
            j = evaluator.columns[other]
            if j != NONE:
                point.curvature[k, j] += evaluator.own_curvature[column, other]
                point.curvature[j, k] += evaluator.own_curvature[column, other]


@kernel
def _add_term(evaluator: Evaluator, derivatives: Vector, slope: float, curvature: float, factor_row: int) -> None:
    """Add a term with this slope and curvature in an output that has these derivatives."""
    count = evaluator.fit.system.stride - 1
    for column in range(count):
        derivative = derivatives[column]
        evaluator.own_gradient[column] += slope * derivative
        add_multiple(evaluator.own_curvature[column], curvature * derivative, derivatives, column + 1)
    factor_row += evaluator.row * evaluator.job.factor_height
    for column in range(count if evaluator.job.keeps_factor else 0):
        k = evaluator.columns[column]
        if k != NONE:
            evaluator.job.jacobian_factor[factor_row, k] = math.sqrt(curvature) * derivatives[column]


@kernel
def add_measurements(evaluator: Evaluator, point: Point) -> None:
    """Write a point's gradient and curvature, from the slopes of the measurements."""
    fit = evaluator.fit
    fill(point.gradient, fit.coordinates, 0.0)
    fill(point.curvature[0], fit.coordinates * fit.coordinates, 0.0)
    match = evaluator.match
    experiment = NONE
    evaluator.factor_rows = fit.data.count
    for row in range(fit.data.count):
        sample = fit.sample[row]
        if fit.schedule.sample_experiment[sample] != experiment:
            if experiment != NONE:
                _end_experiment(evaluator, point)
            experiment = fit.schedule.sample_experiment[sample]
            _begin_experiment(evaluator, experiment)
        derivatives = _output(evaluator, sample, fit.output[row])[1:]
        if fit.earlier_sample[row] != NONE:
            earlier = _output(evaluator, fit.earlier_sample[row], fit.output[row])[1:]
            for column in range(fit.system.stride - 1):
                evaluator.derivatives[column] = derivatives[column] - earlier[column]
            derivatives = evaluator.derivatives
        _add_term(evaluator, derivatives, match.slope[row], match.curvature[row], row)
        if fit.sd_output[row] != NONE and not evaluator.job.rough:
            sd = _output(evaluator, sample, fit.sd_output[row])
            slope = match.scale_slope[row] / sd[0]
            _add_term(evaluator, sd[1:], slope, match.scale_curvature[row] / (sd[0] * sd[0]), evaluator.factor_rows)
            evaluator.factor_rows += 1
    if experiment != NONE:
        _end_experiment(evaluator, point)


@kernel
def _likelihood(evaluator: Evaluator, point: Point) -> float:
    data = evaluator.fit.data
    match = evaluator.match
    noise.transform(data, match)
    if evaluator.job.rough:
        return noise.rough_nll(data, match)
    _solve_scales(evaluator, point)
    noise.estimate_scales(data, match)
    noise.write_slopes(data, match, evaluator.job.expected)
    return noise.total_nll(data, match)


@kernel
def evaluate(evaluator: Evaluator, point: Point, most_steps: int, failure: Vector) -> bool:
    """Fill in a point from its coordinates and return True, or else write the failure."""
    fit = evaluator.fit
    count = fit.coordinates
    point.steps = 0
    fill(failure, status.FAILURE_NUMBERS, 0.0)
    for k in range(count):
        _set_value(evaluator, k, point.q[k])
    if evaluator.has_target:
        penalties.evaluate_target(evaluator, point, most_steps, failure)
    if failure[0] != status.OK or not solve_and_predict(evaluator, point, most_steps, failure):
        return False
    point.nll = _likelihood(evaluator, point)
    point.value = point.nll
    add_measurements(evaluator, point)
    penalties.add_priors(evaluator, point)
    penalties.add_pulls(evaluator, point, 1.0)
    is_finite = math.isfinite(point.value) and all_finite(point.gradient, count)
    for k in range(count):
        is_finite = is_finite and math.isfinite(point.curvature[k, k])
    if not is_finite:
        failure[0] = status.LIKELIHOOD_NOT_FINITE
    return is_finite


@kernel
def keep_predictions(evaluator: Evaluator, point: Point) -> None:
    """Hand over how the point that was evaluated last meets the measurements, if the job asks for that."""
    job = evaluator.job
    if job.keeps_predictions:
        copy(evaluator.match.predicted, job.predicted[evaluator.row], evaluator.fit.data.count)
        copy(evaluator.match.scale, job.scales[evaluator.row], evaluator.fit.data.count)
        job.nll[evaluator.row] = point.nll
