"""Refusing measurements that cannot be fitted as they are meant."""

import numpy as np

from pinnbio.errors import InputError
from pinnbio.model.dates import is_clock
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, Ints

FARTHEST_ORIGIN = 10  # data spans
DIFFERENT = 0.2  # the mean distance of replicates from their mean, over their size
UNEVEN = 1.15  # the longest gap between increments over the shortest, which allows for calendar months


def check(problem: Problem) -> None:
    if not problem.data:
        raise InputError(f"{problem.table.origin} has no measurement for it that can be used.")
    _check_times(problem)
    _check_controls(problem)
    _check_increments(problem)
    _check_limits(problem)
    check_inputs(problem)


def check_inputs(problem: Problem) -> None:
    """Replicates of an input are averaged, which is right only if they are of one signal."""
    if (inputs := problem.inputs) is None:
        return
    for conditions in problem.data.experiments:
        own = inputs[(inputs.conditions == conditions).all(axis=1)]
        for place, (name, signal) in enumerate(
            zip(problem.model.spec.inputs, problem.signals(conditions), strict=True)
        ):
            samples = own[own.observable == place]
            scatter = np.abs(samples.value - signal.at(samples.time)).sum()
            if scatter > DIFFERENT * np.abs(samples.value).sum():
                raise InputError(
                    f"The input '{name}' has quite different values at the same times, as separate subjects would. "
                    "Tell them apart with each=COLUMN, or name that column under 'conditions' and 'levels'."
                )


def _check_times(problem: Problem) -> None:
    time, model, source = problem.data.time, problem.model, problem.table.origin
    first, last, origin = time.min(), time.max(), model.initial_time
    if first < origin:
        raise InputError(
            f"{source} has a measurement at time {first:g}, before the initial values hold at "
            f"{problem.account.origin or f'{origin:g}'}. Set 'initial_time' in the model, or remove the earlier rows."
            + " Clock times that cross midnight need their dates."
            * is_clock(problem.account.origin)
        )
    if last == origin and model.spec.initial_time is None and not model.full.pre_equilibration:
        raise InputError(f"{source} has no measurement after the initial time {origin:g}. Add some.")
    if model.spec.initial_time is None and np.isfinite(first) and last > first > FARTHEST_ORIGIN * (last - first):
        raise InputError(
            f"The measurements run from {first:g} to {last:g}, far from time 0, where the initial values would "
            "hold. Say when they hold with 'initial_time' in the model, even if that is 0."
        )


def _check_controls(problem: Problem) -> None:
    for place, (name, observable) in enumerate(problem.model.spec.observables.items()):
        if not (observable.relative_to and (control := problem.data[problem.controls(place)])):
            continue
        if observable.normalised and not 0.7 < (mean := control.value.mean()) < 1.4:
            raise InputError(
                f"'{name}' is marked 'normalised', but its control is {mean:.4g} and not 1. Divide the values "
                f"by the control, or set model.observables.{name}.normalised=false."
            )
        per = None if observable.normalised else problem.model.slots[f"{name}_control"].per
        level = control.conditions[:, problem.model.condition(per)] if per else np.zeros(len(control))
        levels = [] if observable.normalised else [control[level == one] for one in np.unique(level)]
        if any(_differ(own.experiment, own.value) for own in levels):
            raise InputError(
                f"The control of '{name}' differs between experiments, but 'relative_to' fits one control level. "
                "Divide the values by their own controls and set 'normalised: true', or use each=COLUMN."
            )
        if any(_drifts(own.time, own.value) for own in levels):
            raise InputError(
                f"The control of '{name}' changes with time, but 'relative_to' fits one control level. Divide "
                "the values by the control at the same time and set 'normalised: true', or drop 'relative_to' "
                "and multiply the formula by a scale parameter."
            )


def _differ(experiment: Ints, value: Floats) -> bool:
    means = np.bincount(experiment, value) / np.bincount(experiment)
    return bool(np.ptp(means) > abs(means.mean()) / 3)


def _drifts(time: Floats, value: Floats) -> bool:
    """Whether values vary over time by a third of their level, or follow a clear trend of a tenth of it."""
    rank = np.unique(time, return_inverse=True)[1]
    means = np.bincount(rank, value) / np.bincount(rank)
    if len(means) < 2 or np.ptp(means) <= 0.1 * abs(means.mean()):
        return False
    from scipy.stats import linregress

    return bool(means.std(ddof=1) > abs(means.mean()) / 3 or (len(time) > 2 and linregress(time, value).pvalue < 0.001))


def _check_increments(problem: Problem) -> None:
    origin = problem.model.initial_time
    for place, (name, observable) in enumerate(problem.model.spec.observables.items()):
        if not observable.increments:
            continue
        data = problem.data[problem.data.observable == place]
        if ((data.time == origin) & (data.value != 0)).any():
            raise InputError(
                f"'{name}' has an increment at the initial time itself, when nothing can have changed yet. "
                "Set 'initial_time' to the start of the first period."
            )
        for experiment in range(0 if observable.window else len(data.experiments)):
            gaps = (data.time - data.since)[(data.experiment == experiment) & (data.since > origin)]
            if len(gaps) and gaps.max() > UNEVEN * gaps.min():
                raise InputError(
                    f"The increments of '{name}' are from {gaps.min():g} to {gaps.max():g} apart. Say how long each "
                    f"one lasts, as in 'window: {gaps.min():g}', or add an empty row for each period without a value."
                )


def _check_limits(problem: Problem) -> None:
    if problem.data.censoring.all():
        raise InputError("Every value lies beyond a detection limit, so there is nothing to fit. Add measured ones.")
