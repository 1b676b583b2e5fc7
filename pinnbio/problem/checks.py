"""Refusing measurements that cannot be fitted as they are meant."""

import numpy as np

from pinnbio.data.inputs import samples_in
from pinnbio.data.measurements import Measurements
from pinnbio.errors import InputError
from pinnbio.model.dates import is_clock
from pinnbio.problem.dosing import rests_at_zero
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, Ints, distinct_rows, rows_of

FARTHEST_ORIGIN = 10  # data spans. Times that begin later than this are more likely years than durations.
DIFFERENT = 0.2  # the mean distance of an input's replicates from their mean, over their size, beyond mere noise
UNEVEN = 1.15  # the longest gap between increments over the shortest, which allows for calendar months
NORMALISED = (0.7, 1.4)  # where a noisy control still averages if the values were divided by it

# One level is fitted to a control. It may not vary by a third of that level, nor follow a clear trend of a tenth.
CONTROL_SPREAD = 1 / 3
CONTROL_TREND = 0.1
CLEAR_TREND = 0.001  # a p-value


def check(problem: Problem) -> None:
    """Raise an error with the cause and the remedy if the problem cannot be fitted as it stands."""
    if not problem.data:
        raise InputError(f"{problem.table.origin} has no measurement for it that can be used.")
    if problem.model.spec.states:
        _check_times(problem)
    for place, (name, observable) in enumerate(problem.model.spec.observables.items()):
        if observable.relative_to:
            _check_control(problem, name, problem.data[problem.controls(place)])
        if observable.increments:
            _check_increments(problem, name, problem.data[problem.data.observable == place])
    if problem.data.censoring.all():
        raise InputError("Every value lies beyond a detection limit, so there is nothing to fit. Add measured ones.")
    check_inputs(problem)
    _check_equilibration(problem)


def check_inputs(problem: Problem) -> None:
    """Replicates of an input are averaged, which is right only if they are of one signal."""
    inputs = problem.inputs
    if inputs is None:
        return
    for conditions in problem.data.experiments:
        own = samples_in(problem.model, inputs, conditions)
        signals = problem.signals(conditions)
        for place, name in enumerate(problem.model.spec.inputs):
            samples = own[own.observable == place]
            scatter = np.abs(samples.value - signals[place].at(samples.time)).sum()
            if scatter > DIFFERENT * np.abs(samples.value).sum():
                raise InputError(
                    f"The input '{name}' has quite different values at the same times, as separate subjects would. "
                    "Tell them apart with each=COLUMN, or name that column under 'conditions' and 'levels'."
                )


def _check_equilibration(problem: Problem) -> None:
    """Refuse an `equilibrate` that would do nothing, where a steady state under repeated doses must be meant."""
    spec = problem.model.spec
    repeats = any(dose.every and not dose.steady for dose in spec.doses)
    if spec.equilibrate and repeats and not problem.table.options.first_rules and rests_at_zero(problem.model):
        raise InputError(
            "'equilibrate' finds the steady state before any dose, and in this model that is 0. If the doses have "
            "been given for long, remove it and add 'steady: true' to the dose. Otherwise just remove it."
        )


def _check_times(problem: Problem) -> None:
    model = problem.model
    source = problem.table.origin
    origin = model.initial_time
    first = problem.data.time.min()
    last = problem.data.time.max()
    if first < origin:
        message = (
            f"{source} has a measurement at time {first:g}, before the initial values hold at "
            f"{problem.account.origin or f'{origin:g}'}. Set 'initial_time' in the model, or remove the earlier rows."
        )
        if is_clock(problem.account.origin):
            message += " Clock times that cross midnight need their dates."
        raise InputError(message)
    if model.spec.initial_time is not None or model.spec.is_timeless or problem.doses:
        return  # Something says when the experiment began.
    if last == origin and not model.full.pre_equilibration:
        raise InputError(f"{source} has no measurement after the initial time {origin:g}. Add some.")
    if np.isfinite(first) and last > first > FARTHEST_ORIGIN * (last - first):
        raise InputError(
            f"The measurements run from {first:g} to {last:g}, far from time 0, where the initial values would "
            "hold. Say when they hold with 'initial_time' in the model, even if that is 0."
        )


def _check_control(problem: Problem, name: str, control: Measurements) -> None:
    if not control:
        return
    if problem.model.spec.observables[name].normalised:
        mean = control.value.mean()
        if not NORMALISED[0] < mean < NORMALISED[1]:
            raise InputError(
                f"'{name}' is marked 'normalised', but its control is {mean:.4g} and not 1. Divide the values "
                f"by the control, or set model.observables.{name}.normalised=false."
            )
        return
    per = problem.model.slots[f"{name}_control"].per
    level = control.conditions[:, problem.model.condition(per)] if per else np.zeros(len(control))
    controls = [control[level == one] for one in np.unique(level)]
    if any(_differ(own.experiment, own.value) for own in controls):
        raise InputError(
            f"The control of '{name}' differs between experiments, but 'relative_to' fits one control level. "
            "Divide the values by their own controls and set 'normalised: true', or use each=COLUMN."
        )
    if any(_drifts(own.time, own.value) for own in controls):
        raise InputError(
            f"The control of '{name}' changes with time, but 'relative_to' fits one control level. Divide "
            "the values by the control at the same time and set 'normalised: true', or drop 'relative_to' "
            "and multiply the formula by a scale parameter."
        )


def _means(group: Ints, value: Floats) -> Floats:
    return np.bincount(group, value) / np.bincount(group)


def _differ(experiment: Ints, value: Floats) -> bool:
    means = _means(experiment, value)
    return bool(np.ptp(means) > CONTROL_SPREAD * abs(means.mean()))


def _drifts(time: Floats, value: Floats) -> bool:
    """Return whether the values vary much over time, or follow a clear trend."""
    means = _means(np.unique(time, return_inverse=True)[1], value)
    level = abs(means.mean())
    if len(means) < 2 or np.ptp(means) <= CONTROL_TREND * level:
        return False
    if means.std(ddof=1) > CONTROL_SPREAD * level:
        return True
    from scipy.stats import linregress  # This is slow to import, and few fits come so far.

    return bool(len(time) > 2 and linregress(time, value).pvalue < CLEAR_TREND)


def _check_increments(problem: Problem, name: str, data: Measurements) -> None:
    origin = problem.model.initial_time
    if ((data.time == origin) & (data.value != 0)).any():
        raise InputError(
            f"'{name}' has an increment at the initial time itself, when nothing can have changed yet. "
            "Set 'initial_time' to the start of the first period."
        )
    if problem.model.spec.observables[name].window:
        return
    _, series = distinct_rows(np.column_stack([data.experiment, data.subject]))
    for rows in rows_of(series):
        own = data[rows]
        gaps = (own.time - own.since)[own.since > origin]
        if len(gaps) and gaps.max() > UNEVEN * gaps.min():
            raise InputError(
                f"The increments of '{name}' are from {gaps.min():g} to {gaps.max():g} apart. Say how long each "
                f"one lasts, as in 'window: {gaps.min():g}', or add an empty row for each period without a value."
            )
