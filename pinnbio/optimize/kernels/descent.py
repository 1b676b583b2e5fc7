"""A trust-region Gauss-Newton descent within bounds.

It takes any value with a gradient and a curvature, which is what a likelihood of counts, of detection limits or of
estimated SDs gives. As in NL2SOL (Dennis, Gay and Welsch, 1981), the curvature that large residuals add is learned
from the gradients, and is used while it predicts better.
"""

import math

from pinnbio.compiled.structs import Matrix, Vector, kernel
from pinnbio.compiled.workspace import (
    Workspace,
    all_finite,
    clipped,
    copy,
    dot,
    fill,
    larger,
    must_stop,
    smaller,
    take,
    take_indices,
    take_matrix,
)
from pinnbio.ode.kernels import status
from pinnbio.optimize.kernels.objective import evaluate, keep_predictions
from pinnbio.optimize.kernels.structs import Descent, Evaluator, Point
from pinnbio.optimize.kernels.trust_region import best_step

FIRST_RADIUS = 1.0  # a factor of e
LONGEST_STEP = 8.0
LEAST_STEP = 0.1  # times the solver's tolerance: a shorter step changes only the solver's error
POOR_STEP = 0.25  # of the predicted decrease, below which the radius shrinks
GOOD_STEP = 0.75  # and above which it grows
SHRINKING = 0.35
# A trial point whose solution takes far more steps than the present one's is not worth waiting for.
STEP_FACTOR = 4
EXTRA_STEPS = 500
# A descent is given up if this many steps close less than this share of the gap to its rival.
RECENT_STEPS = 8
LEAST_PACE = 0.05
# They crawl along a flat valley if they gain less than this much log-likelihood, and move this far in coordinates. A
# shorter way must gain less by its square. So near a minimum, only standard errors over a factor of 10 look flat.
CRAWLING_GAIN = 1e-3
CRAWLING_DISTANCE = 0.1
# A step that promised less than this began on a valley's floor. If it failed, the valley has probably bent away.
ON_THE_FLOOR = 1.0
MOST_CORRECTIONS = 4
CORRECTION = 0.25  # of the step's length: enough to get back down, and too little to undo the step


@kernel
def set_up_point(point: Point, workspace: Workspace, count: int) -> None:
    point.q = take(workspace, count)
    point.gradient = take(workspace, count)
    point.curvature = take_matrix(workspace, count, count)
    point.target = 0.0
    point.target_gradient = take(workspace, count)


@kernel
def set_up_descent(descent: Descent, workspace: Workspace, count: int) -> None:
    descent.coordinates = count
    descent.free = take_indices(workspace, count)
    descent.learned = take_matrix(workspace, count, count)
    descent.factor = take_matrix(workspace, count, count)
    descent.step = take(workspace, count)
    descent.planned = take(workspace, count)
    descent.bend = take(workspace, count)
    descent.free_step = take(workspace, count)
    descent.first_scratch = take(workspace, count + status.FAILURE_NUMBERS)
    descent.second_scratch = take(workspace, count)
    descent.third_scratch = take(workspace, count)
    descent.recent_values = take(workspace, RECENT_STEPS)
    descent.recent_points = take_matrix(workspace, RECENT_STEPS, count)


@kernel
def _is_blocked(descent: Descent, point: Point, k: int, direction: float) -> bool:
    at_low = point.q[k] <= descent.low[k]
    at_high = point.q[k] >= descent.high[k]
    return (at_low and at_high) or (at_low and direction < 0.0) or (at_high and direction > 0.0)


@kernel
def _choose_step(descent: Descent, point: Point, with_learned: bool, radius: float) -> float:
    """Write a step of the coordinates that no bound holds, and return what `best_step` returns."""
    descent.free_count = 0
    for k in range(descent.coordinates):
        if not _is_blocked(descent, point, k, -point.gradient[k]):
            descent.free[descent.free_count] = k
            descent.free_count += 1
    predicted = best_step(descent, point, with_learned, radius)
    kept = 0
    for i in range(descent.free_count):
        k = descent.free[i]
        if not _is_blocked(descent, point, k, descent.step[k]):
            descent.free[kept] = k
            kept += 1
    if predicted > 0.0 and 0 < kept < descent.free_count:
        descent.free_count = kept
        best_step(descent, point, with_learned, radius)
    return predicted


@kernel
def _quadratic_form(matrix: Matrix, vector: Vector, count: int) -> float:
    total = 0.0
    for k in range(count):
        total += vector[k] * dot(matrix[k], vector, count)
    return total


@kernel
def predicted_decrease(descent: Descent, point: Point, with_learned: bool) -> float:
    count = descent.coordinates
    curvature = _quadratic_form(point.curvature, descent.step, count)
    if with_learned:
        curvature += _quadratic_form(descent.learned, descent.step, count)
    return -dot(point.gradient, descent.step, count) - 0.5 * curvature


@kernel
def learn(descent: Descent, before: Point, after: Point) -> bool:
    """Update the learned curvature, and tell whether it would have predicted this step better."""
    count = descent.coordinates
    step = descent.step
    missing = descent.first_scratch  # the change of the gradient that the plain curvature does not explain
    along = descent.second_scratch
    bent = descent.third_scratch
    for k in range(count):
        step[k] = after.q[k] - before.q[k]
    for k in range(count):
        along[k] = after.gradient[k] - before.gradient[k]
        missing[k] = along[k] - 0.5 * (dot(before.curvature[k], step, count) + dot(after.curvature[k], step, count))
        bent[k] = dot(descent.learned[k], step, count)
    plain_error = after.value - before.value + predicted_decrease(descent, before, False)
    learned_term = dot(step, bent, count)
    sizing = smaller(1.0, abs(dot(step, missing, count) / learned_term))
    if not dot(along, step, count) > 0.0:
        copy(step, along, count)
    normaliser = 1.0 / dot(along, step, count)
    for k in range(count):
        along[k] *= normaliser
        missing[k] -= sizing * bent[k]
    overlap = dot(missing, step, count)
    for k in range(count):
        missing[k] -= 0.5 * overlap * along[k]
    for k in range(count):
        row = descent.learned[k]
        for j in range(count):
            row[j] = sizing * row[j] + missing[k] * along[j] + along[k] * missing[j]
    if not all_finite(missing, count):
        fill(descent.learned[0], count * count, 0.0)
        return False
    return abs(plain_error - 0.5 * learned_term) < abs(plain_error)


@kernel
def _is_hopeless(descent: Descent, evaluator: Evaluator, point: Point, place: int) -> bool:
    """Tell whether the steps since the recent point at this place were too slow to catch up with the rival."""
    job = evaluator.job
    if not job.has_rivals:
        return False
    return descent.recent_values[place] - point.value < LEAST_PACE * (point.value - job.rival_values[evaluator.row])


@kernel
def _is_crawling(descent: Descent, point: Point, place: int) -> bool:
    """Tell whether the steps since the recent point at this place have followed a flat valley."""
    squares = 0.0
    for k in range(descent.coordinates):
        moved = point.q[k] - descent.recent_points[place, k]
        squares += moved * moved
    share = smaller(squares / (CRAWLING_DISTANCE * CRAWLING_DISTANCE), 1.0)
    return descent.recent_values[place] - point.value < share * CRAWLING_GAIN


@kernel
def _note_progress(descent: Descent, evaluator: Evaluator, point: Point, steps_taken: int) -> bool:
    """Note the point after a step, and tell whether the recent steps were worth going on from."""
    place = steps_taken % RECENT_STEPS
    is_too_slow = False
    if steps_taken > RECENT_STEPS:
        is_crawling = evaluator.job.ends_in_valleys and _is_crawling(descent, point, place)
        is_too_slow = is_crawling or _is_hopeless(descent, evaluator, point, place)
    descent.recent_values[place] = point.value
    copy(point.q, descent.recent_points[place], descent.coordinates)
    return not is_too_slow


@kernel
def _move(descent: Descent, point: Point, trial: Point) -> None:
    """Put the trial one step from a point, within the bounds, and make the step the one that was really taken."""
    for k in range(descent.coordinates):
        moved = clipped(point.q[k] + descent.step[k], descent.low[k], descent.high[k])
        descent.step[k] = moved - point.q[k]
        trial.q[k] = moved


@kernel
def _try(descent: Descent, evaluator: Evaluator, point: Point, trial: Point) -> float:
    """Evaluate the trial, and return how much lower it is than the point."""
    evaluator.job.solves[evaluator.row] += 1
    evaluator.workspace.work += descent.coordinates * descent.coordinates
    is_solved = evaluate(evaluator, trial, EXTRA_STEPS + STEP_FACTOR * point.steps, descent.first_scratch)
    return point.value - trial.value if is_solved else -math.inf


@kernel
def _follow_valley(
    descent: Descent, evaluator: Evaluator, point: Point, trial: Point, length: float, predicted: float
) -> float:
    """Try a step along what may be the floor of a curved valley, and return how much lower the trial ends up.

    A straight step climbs the wall, so second-order corrections (Fletcher, 1982) take it back down. They show how the
    valley bends, and later steps allow for that from the start.
    """
    count = descent.coordinates
    copy(trial.q, descent.planned, count)
    for k in range(count):
        descent.step[k] = length * length * descent.bend[k]
    _move(descent, trial, trial)
    decrease = _try(descent, evaluator, point, trial)
    has_climbed = -math.inf < decrease < POOR_STEP * predicted
    for _ in range(MOST_CORRECTIONS if has_climbed else 0):
        if not _choose_step(descent, trial, False, CORRECTION * length) > 0.0:
            break
        _move(descent, trial, trial)
        earlier = decrease
        decrease = _try(descent, evaluator, point, trial)
        if decrease > GOOD_STEP * predicted or not decrease > earlier:
            break
    for k in range(count):
        descent.bend[k] = (trial.q[k] - descent.planned[k]) / (length * length) if decrease > 0.0 else 0.0
    return decrease


@kernel
def descend(descent: Descent, evaluator: Evaluator, point: Point, trial: Point) -> Point:
    """Descend from an evaluated point, and return it or the other one, whichever then holds the lowest."""
    job = evaluator.job
    row = evaluator.row
    count = descent.coordinates
    fill(descent.learned[0], count * count, 0.0)
    keep_predictions(evaluator, point)
    fill(descent.bend, count, 0.0)
    radius = FIRST_RADIUS
    is_trusted = False
    steps_taken = 0
    while job.solves[row] < job.most_solves and not must_stop(evaluator.workspace):
        most_decrease = _choose_step(descent, point, is_trusted, radius)
        length = math.sqrt(dot(descent.step, descent.step, count))
        _move(descent, point, trial)
        predicted = predicted_decrease(descent, point, is_trusted)
        if is_trusted and not smaller(most_decrease, predicted) > job.least_gain:
            is_trusted = False  # only the plain model may end the descent
            continue
        if most_decrease < job.least_gain or not smaller(length, radius) > LEAST_STEP * job.tolerance:
            job.converged[row] = most_decrease >= 0.0
            break
        if not predicted > 0.0:
            decrease = -math.inf
        elif predicted < ON_THE_FLOOR:
            decrease = _follow_valley(descent, evaluator, point, trial, length, predicted)
        else:
            decrease = _try(descent, evaluator, point, trial)
        if not decrease > POOR_STEP * predicted:
            radius = SHRINKING * smaller(length, radius)
        elif decrease > GOOD_STEP * predicted:
            radius = smaller(larger(radius, 2.0 * length), LONGEST_STEP)
        if decrease > 0.0:
            is_trusted = learn(descent, point, trial)
            point, trial = trial, point
            keep_predictions(evaluator, point)
            steps_taken += 1
            if not _note_progress(descent, evaluator, point, steps_taken) or point.steps > job.first_steps:
                break
        # A step that promised little ends the descent, unless it did as promised and so may grow.
        if 0.0 < predicted < job.least_gain and abs(decrease) < job.least_gain and not decrease > GOOD_STEP * predicted:
            job.converged[row] = True
            break
    return point
