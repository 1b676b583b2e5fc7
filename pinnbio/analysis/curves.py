"""The columns of the tables of curves, and the times and conditions at which curves are reported."""

from functools import lru_cache

import numpy as np

from pinnbio.analysis.rows import GROUP, Part, condition_headers
from pinnbio.ode.formulas import SolverError
from pinnbio.ode.sampler import Sampler
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, Ints

COLUMNS = ["method", "kind", "variable", "time", "value", "low", "high", "ode", "prediction_low", "prediction_high"]
NUMBER_COLUMNS = COLUMNS[4:]
BAND_COLUMNS = ["low", "high", "prediction_low", "prediction_high"]
SNAPSHOT_COLUMNS = ["method", "kind", "variable", "time", "value", "epoch"]

CURVE_TIMES = 241  # enough for a smooth curve across a page
GROUP_TIMES = 61  # for a group's small panel
BRIEF_TIMES = 11  # with so many groups that their curves would fill the disk
BESIDE_A_JUMP = 1e-9  # of the last time: well beyond rounding, and far too little to see
RESPONSE_LEVELS = 61
SAME_TIME = 1e-9  # a relative gap between two times that only rounding explains
NORMAL_QUANTILE = 1.96  # of a 95% band
DECADES = 20  # the ratio of the largest to the smallest positive value from which a log axis reads better
CROWDED = 0.02  # the share of the span within which half of the times must lie to call for a log axis


def spans_decades(values: Floats) -> bool:
    positive = values[values > 0]
    return bool(values.min() >= 0 and len(positive) > 1 and positive.max() >= DECADES * positive.min())


def is_log_sampled(elapsed: Floats) -> bool:
    """Return whether most of these times since the initial one crowd at the start."""
    later = elapsed[elapsed > 0]
    return bool(len(later) and np.median(later) < CROWDED * later.max())


def band_columns(limits: Floats) -> dict[str, Floats]:
    return dict(zip(BAND_COLUMNS, limits, strict=True))


def drawn_columns(curves: Floats) -> dict[str, Floats]:
    """Return the columns of a posterior's median curves, which come first, and of their bands."""
    return {"value": curves[0], **band_columns(curves[1:])}


def curve_parts(
    problem: Problem, method: str, time: Floats, conditions: Floats, group: Ints | None = None, /, **columns: Floats
) -> list[Part]:
    """Return rows of predictions.csv, as a part for each variable, given its numeric columns as arrays [R, V]."""
    model = problem.model
    places = dict(zip(condition_headers(model.conditions, COLUMNS), model.written(conditions), strict=True))
    places["time"] = time
    if group is not None:
        places[GROUP] = group
    parts = []
    for place, name in enumerate(model.variables):
        defined = ~np.isnan(columns["value"][:, place])
        is_whole = defined.all()  # The variables then share their times and conditions, which saves memory.
        kind = "state" if place < len(model.states) else "observable"
        part: Part = {"method": method, "kind": kind, "variable": name}
        for header, column in places.items():
            part[header] = column if is_whole else column[defined]
        for header in NUMBER_COLUMNS:
            part[header] = columns[header][defined, place] if header in columns else np.nan
        parts.append(part)
    return parts


def beside_jumps(problem: Problem, parameters: Floats | None, times: list[Floats], experiments: Floats) -> list[Floats]:
    """Return each experiment's rising times, with one more on both sides of each jump so that peaks are drawn whole."""
    equations = problem.model.full
    if not equations.jumps:
        return times
    counts = np.array([len(own) for own in times])
    sampler = Sampler(problem, equations, np.concatenate(times), experiments.repeat(counts, axis=0))
    try:
        timetables = sampler.timetables(problem.space.start if parameters is None else parameters)
    except SolverError:
        return times
    found = []
    for own, experiment in zip(times, sampler.experiment[counts.cumsum() - counts], strict=True):
        timetable = timetables[experiment]
        gap = BESIDE_A_JUMP * np.abs(own).max()
        other_side = np.where(timetable.is_seen, -gap, gap)
        sides = np.append(timetable.time, timetable.time + other_side).clip(own[0], own[-1])
        found.append(np.union1d(own, sides))
    return found


def with_jumps(
    problem: Problem, parameters: Floats | None, times: Floats, experiments: Floats
) -> tuple[Floats, Floats]:
    """Return rows at the `times` in each experiment, and on both sides of each jump."""
    own_times = beside_jumps(problem, parameters, [times] * len(experiments), experiments)
    return np.concatenate(own_times), experiments.repeat([len(own) for own in own_times], axis=0)


@lru_cache(maxsize=4)  # Groups mostly share their times.
def curve_times(origin: float, horizon: float, samples: tuple[float, ...], count: int, until: float | None) -> Floats:
    """Return even times, with more near the start if the samples crowd there, and the measured ones if they are few."""
    times = np.linspace(origin, horizon, count)
    measured = np.array(samples)
    if is_log_sampled(measured - origin):
        earliest = measured[measured > origin][0] - origin
        early = np.geomspace(earliest / 2, times[1] - origin, count // 2)[:-1]
        times = np.union1d(times, origin + early)
    if 0 < len(measured) < count:
        apart = np.abs(times[:, None] - measured).min(axis=1) > SAME_TIME * (times - origin)
        times = np.union1d(times[apart], measured)
    if until is not None and until > horizon:
        times = np.union1d(times, np.linspace(horizon, until, count))
    return times


def response_condition(problem: Problem, preferred: object) -> str | None:
    """Return the condition that a dose response runs along: the `preferred` one, or the one with the most levels."""
    model = problem.model
    data = problem.data
    if model.spec.is_timeless:
        return axis_of(problem)
    if len(data.experiments) < 2 or not len(data.times):
        return None
    if model.spec.inputs or model.labels or model.spec.uses("per"):  # These have no meaning between two levels.
        return None
    levels = {name: len(np.unique(column)) for name, column in zip(model.conditions, data.experiments.T, strict=True)}
    varied = [name for name, count in levels.items() if count > 1]
    return str(preferred) if preferred in varied else max(varied, key=levels.__getitem__)


def axis_of(problem: Problem) -> str | None:
    """Return the condition that takes the place of time in a timeless model: the numeric one with the most levels."""
    model = problem.model
    if not model.spec.is_timeless:
        return None
    per_columns = {slot.per for slot in model.slots.values()}
    numeric = [name for name in model.spec.conditions if name not in model.labels and name not in per_columns]
    counts = {name: len(np.unique(problem.data.experiments[:, model.condition(name)])) for name in numeric}
    return max(counts, key=counts.__getitem__, default=None)


def along_axis(problem: Problem, count: int = RESPONSE_LEVELS) -> tuple[Floats, Floats]:
    """Return the times [R] and conditions [R, C] of a timeless model's curves, one for each set of other conditions."""
    conditions = problem.data.experiments
    axis = axis_of(problem)
    if axis is not None:
        place = problem.model.condition(axis)
        others = np.delete(conditions, place, axis=1)
        curves = []
        for held in np.unique(others, axis=0):
            measured = np.unique(conditions[(others == held).all(axis=1), place])
            levels = _response_levels(measured, count)
            curves.append(np.insert(np.tile(held, (len(levels), 1)), place, levels, axis=1))
        conditions = np.concatenate(curves)
    return np.full(len(conditions), problem.model.initial_time), conditions


def _response_levels(measured: Floats, count: int = RESPONSE_LEVELS) -> Floats:
    """Return levels evenly spaced on the axis that they will be drawn on, and the measured ones if they are few."""
    kept = measured if len(measured) <= RESPONSE_LEVELS else measured[[0, -1]]
    if not spans_decades(measured):
        return np.union1d(np.linspace(measured[0], measured[-1], count), kept)
    lowest = measured[measured > 0][0]
    if measured[0] == 0:  # A further decade shows the curve level off towards the control.
        lowest /= 10
    return np.union1d(np.geomspace(lowest, measured[-1], count), kept)


def response_rows(problem: Problem, condition: str) -> tuple[Floats, Floats]:
    """Return the times [R] and conditions [R, C] over the range of one condition, at the last measured time.

    The other conditions take the values that were measured with the most levels of it.
    """
    data = problem.data
    place = problem.model.condition(condition)
    others, counts = np.unique(np.delete(data.experiments, place, axis=1), axis=0, return_counts=True)
    levels = _response_levels(np.unique(data.conditions[:, place]))
    conditions = np.insert(np.tile(others[counts.argmax()], (len(levels), 1)), place, levels, axis=1)
    return np.full(len(levels), data.times[-1]), conditions
