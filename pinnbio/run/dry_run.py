"""What solving the model a few times shows to be wrong, before it is fitted."""

from dataclasses import replace

import numpy as np

from pinnbio.errors import InputError
from pinnbio.model.equations import free_symbols
from pinnbio.ode.formulas import SolverError
from pinnbio.ode.sampler import Sampler
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Flags

CLEAR_SHARE = 0.25  # of an observable's peak: a value that is plainly not 0


def check_doses(problem: Problem) -> None:
    search, data = problem.model.search, problem.data
    if not search.jumps or free_symbols(part for jump in search.jumps for part in jump.timing) & set(search.parameters):
        return
    for block, course in Sampler(problem, search, data.time, data.conditions).courses(problem.searched.start):
        try:
            course.timetable(block.times[np.isfinite(block.times)])
        except SolverError as error:
            raise InputError(f"The doses cannot be given: {error}. Check them and their columns.") from None


def _always_zero(problem: Problem) -> Flags:
    """The measurements [R] at which the model is exactly 0, whether its parameters are small or large."""
    data, space, search = problem.data, problem.searched, problem.model.search
    zero, sampler = np.ones(len(data), dtype=bool), Sampler(problem, search, *data.places)
    timings = free_symbols(part for jump in search.jumps for part in jump.timing)
    if timings & set(search.parameters) or search.has_moving_jump:
        zero &= data.time == problem.model.initial_time
    try:
        for shift in (-12, 0, 0.3):
            zero &= zero.any() and data.pick(sampler.values(space.values(space.centre + shift), rtol=1e-3)) == 0
    except SolverError:
        return zero & False
    return zero


def without_impossible(problem: Problem) -> tuple[Problem, list[str]]:
    """Before anything happens, a model may be 0 whatever its parameters. Returns what is left to fit, and notes."""
    data, spec = problem.data, problem.model.spec
    logged = np.array([one.logged for one in spec.observables.values()])[data.observable]
    if not (spec.doses or logged.any()) or not (zero := _always_zero(problem)).any():
        return problem, []
    peak = np.zeros(len(spec.observables))
    np.maximum.at(peak, data.observable, np.abs(data.value))
    clear = data[zero & (np.abs(data.value) > CLEAR_SHARE * peak[data.observable]) & (data.censoring >= 0)]
    if zero.all():
        raise InputError(
            "The model is 0 at every measurement, whatever its parameters. Check the initial values, and that each "
            "dose comes before the samples and has its amount in every row of its experiment."
        )
    if clear and problem.account.origin and spec.initial_time is None:
        raise InputError(
            f"Times count from the first date, when the model is still 0, but the table has {clear.value[0]:g} then. "
            "Say when the experiment began, as in 'initial_time: 2024-03-01 08:00'."
        )
    notes = [
        f"The model must be 0 at time {time:g}, where the table has {value:g}. A sample at a dose's time is read "
        "before the dose: if it was taken after, give it a slightly later time."
        for time, value in zip(clear.time[: bool(spec.doses)], clear.value, strict=False)
    ]
    if count := np.count_nonzero(zero & logged):
        notes.append(
            f"Left out {count} measurement(s) where the model must be 0, which no noise on a log scale explains."
        )
    return replace(problem, data=data[~(zero & logged)]), notes
