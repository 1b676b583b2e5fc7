"""The rows of predictions.csv, dose_response.csv and snapshots.csv: each method's curves, with their bands."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pinnbio.analysis.curves import (
    BAND_COLUMNS,
    BRIEF_TIMES,
    CURVE_TIMES,
    GROUP_TIMES,
    NORMAL_QUANTILE,
    RESPONSE_LEVELS,
    along_axis,
    band_columns,
    curve_parts,
    curve_times,
    drawn_columns,
    response_condition,
    response_rows,
    with_jumps,
)
from pinnbio.analysis.ensemble import Ensemble, curves_of
from pinnbio.analysis.group import Shown, by_turn
from pinnbio.analysis.rows import Part
from pinnbio.ode.curves import over_windows, windowed, with_window_starts
from pinnbio.shapes import Floats, places_by
from pinnbio.uncertainty.posterior.draws import Draws

Rows = tuple[Floats, Floats]  # times [R] and conditions [R, C]


class _Course(NamedTuple):
    """One fit's curves."""

    time: Floats
    conditions: Floats
    columns: dict[str, Floats]  # each [R, V]


def _grid(fit: Ensemble, until: float | None = None, brief: bool = False) -> tuple[Floats, Floats]:
    """Return the times [R] and conditions [R, C] at which a fit's curves are reported."""
    problem = fit.problem
    if problem.model.spec.is_timeless:
        return along_axis(problem, BRIEF_TIMES if brief else RESPONSE_LEVELS)
    count = GROUP_TIMES if problem.labels else CURVE_TIMES
    if brief:
        count = BRIEF_TIMES
    measured = np.union1d(problem.data.times, problem.test.times) if problem.test else problem.data.times
    times = curve_times(problem.model.initial_time, problem.horizon, tuple(measured.tolist()), count, until)
    return with_jumps(problem, fit.parameters, times, problem.data.experiments)


def _network_band(fit: Ensemble, values: Floats, time: Floats, conditions: Floats) -> dict[str, Floats]:
    """Return a band from dropout, or else from the spread of the members. It allows for no noise."""
    sample = [thinned for member in fit.chosen for thinned in member.thinned]
    if not sample and not fit.exploratory:
        sample = [member.curves for member in fit.chosen]
    if not sample:
        return {}
    sd = np.std([windowed(fit.problem, curves)(time, conditions) for curves in sample], axis=0, ddof=1)
    return {"low": values - NORMAL_QUANTILE * sd, "high": values + NORMAL_QUANTILE * sd}


def _columns(shown: Shown, values: Floats, rows: Rows, with_states: bool) -> dict[str, Floats]:
    """Return the numeric columns [R, V] of a fit whose curves have these values."""
    fit = shown.fit
    problem = fit.problem
    bands = shown.group.bands_for(fit)
    if not fit.method.solved:
        return {"value": values, "ode": windowed(problem, fit.ode_curves)(*rows), **_network_band(fit, values, *rows)}
    if bands is None:
        return {"value": values}
    limits = bands.of_curves(problem, values, *rows, with_states)
    return drawn_columns(limits) if isinstance(bands, Draws) else {"value": values, **band_columns(limits)}


def _has_leading_curves(shown: Shown) -> bool:
    """Tell whether another method has reached the answer's optimum, and so has the answer's curves."""
    group = shown.group
    return shown.fit is not group.leading and shown.fit.has_optimum_of(group.leading) and group.posterior is None


def _courses(
    every: Sequence[Shown], rows_of: Callable[[Shown], Rows], with_states: bool, advance: Callable[[float], None]
) -> dict[Ensemble, _Course]:
    distinct = [shown for shown in every if not _has_leading_curves(shown)]
    if not distinct:
        advance(1)
    rows = [rows_of(shown) for shown in distinct]
    needed = [with_window_starts(shown.fit.problem, *own) for shown, own in zip(distinct, rows, strict=True)]
    courses = {}
    for shown, own, curves in zip(distinct, rows, curves_of([shown.fit for shown in distinct], needed), strict=True):
        values = over_windows(shown.fit.problem, curves)
        courses[shown.fit] = _Course(*own, _columns(shown, values, own, with_states))
        advance(1 / len(distinct))
    for shown in every:
        if shown.fit not in courses:
            leading = courses[shown.group.leading]
            courses[shown.fit] = leading._replace(columns={"value": leading.columns["value"]})
    return courses


def _joined_parts(alike: Sequence[Shown], courses: Sequence[_Course]) -> list[Part]:
    """Return a part for each variable, given the courses of one method, which have the same columns."""
    fit = alike[0].fit
    time = np.concatenate([course.time for course in courses])
    conditions = np.concatenate([course.conditions for course in courses])
    group = np.repeat([shown.number for shown in alike], [len(course.time) for course in courses])
    columns = {name: np.concatenate([course.columns[name] for course in courses]) for name in courses[0].columns}
    return curve_parts(fit.problem, fit.method.name, time, conditions, group, **columns)


def _parts(every: Sequence[Shown], courses: dict[Ensemble, _Course], with_states: bool) -> list[Part]:
    parts = []
    for turn in by_turn(every):
        for places in places_by(tuple(courses[shown.fit].columns) for shown in turn).values():
            alike = [turn[place] for place in places]
            first_variable = 0 if with_states else len(alike[0].fit.problem.model.states)
            parts += _joined_parts(alike, [courses[shown.fit] for shown in alike])[first_variable:]
    return parts


def time_courses(every: Sequence[Shown], brief: bool, advance: Callable[[float], None]) -> list[Part]:
    """Return the rows of predictions.csv. `advance` hears of each share that is done, since bands can take long."""

    def rows_of(shown: Shown) -> Rows:
        return _grid(shown.fit, shown.group.settings.until, brief)

    return _parts(every, _courses(every, rows_of, True, advance), with_states=True)


def dose_responses(every: Sequence[Shown]) -> list[Part]:
    """Return the observables along a condition, in the groups where one varies."""
    along = {shown.number: response_condition(shown.group.problem, shown.group.settings.lodo) for shown in every}
    conditions = {number: condition for number, condition in along.items() if condition}

    def rows_of(shown: Shown) -> Rows:
        return response_rows(shown.fit.problem, conditions[shown.number])

    varied = [shown for shown in every if shown.number in conditions]
    return _parts(varied, _courses(varied, rows_of, False, lambda _: None), with_states=False)


def snapshots(fit: Ensemble) -> list[Part]:
    """Return the mean network's curves at each of the epochs that were kept."""
    problem = fit.problem
    parts = []
    for epoch in fit.chosen[0].snapshots:
        time, conditions = _grid(fit)
        curves = [windowed(problem, member.snapshots[epoch])(time, conditions) for member in fit.chosen]
        for part in curve_parts(problem, fit.method.name, time, conditions, value=np.mean(curves, axis=0)):
            without_bands = {name: column for name, column in part.items() if name not in (*BAND_COLUMNS, "ode")}
            parts.append(without_bands | {"epoch": epoch})
    return parts
