"""Experiments that have not been done: combinations of levels, and tables without measurements."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pinnbio.data.layout import RECORD_COLUMNS, Layout, names_in
from pinnbio.data.names import matches
from pinnbio.data.reading import TableReading
from pinnbio.data.records import record_columns
from pinnbio.data.settings import TableOptions
from pinnbio.data.table import Table
from pinnbio.errors import InputError, suggest
from pinnbio.model import dates
from pinnbio.model.dosing import RecordsSpec
from pinnbio.model.model import Model
from pinnbio.model.spec import ModelSpec
from pinnbio.problem.checks import check_inputs
from pinnbio.problem.dosing import checked_for
from pinnbio.problem.groups import split
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats

MAX_EXPERIMENTS = 10_000  # more than anyone would read, so it is taken for a mistake in the levels


def combined(model: Model, known: Floats, levels: Mapping[str, Sequence[Any]], key: str) -> Floats:
    """Return the conditions [E, C] of every combination of the `levels`.

    Conditions without new levels take their values from each of the `known` experiments in turn. `key` is the setting
    that gave the levels, for messages.
    """
    unknown = [name for name in levels if name not in model.conditions]
    if unknown:
        raise InputError(f"{key}: '{unknown[0]}' is no condition. {suggest(unknown[0], model.conditions)}")
    combinations = math.prod(len(own) for own in levels.values())
    if combinations == 0 or combinations * len(known) > MAX_EXPERIMENTS:
        raise InputError(f"{key} must give from 1 to {MAX_EXPERIMENTS:,} experiments. Change its levels.")
    if not model.conditions:
        return known

    columns = [model.condition(name) for name in levels]
    codes = [[_code(model, name, level, key) for level in own] for name, own in levels.items()]
    blocks = []
    for combination in product(*codes):
        block = known.copy()
        block[:, columns] = combination
        blocks.append(block)
    return np.unique(np.concatenate(blocks), axis=0)


def _code(model: Model, condition: str, level: object, key: str) -> float:
    """Return the number that stands for a level: the level itself, or its code if the condition has named levels."""
    labels = model.labels.get(condition)
    if labels is not None:
        found = matches(str(level), list(labels.values()))
        if not found:
            raise InputError(f"{key}.{condition}: '{level}' is no level. {suggest(str(level), labels.values())}")
        return list(labels)[found[0]]
    try:
        value = float(str(level))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{key}.{condition}: '{level}' is not a number. Give a list, such as [0,1,10].")
    return value


def _read(problem: Problem, source: Path | pd.DataFrame, measured: bool) -> tuple[Table, Layout]:
    """Return a further table, and the part of the problem's layout that applies to it."""
    spec = problem.model.spec
    needed = {"time", *spec.experiment_columns, *spec.inputs, *RECORD_COLUMNS}
    if measured:
        needed.update(names_in(spec))
    options = TableOptions(clock="m:ss" if problem.account.minutes_first else problem.layout.options.clock)
    layout = Layout(
        {name: header for name, header in problem.layout.columns.items() if name in needed}, options=options
    )
    table = layout.read(source, spec)
    absent = {name for name in RECORD_COLUMNS if table.find(layout.header(name)) is None}
    columns = {name: header for name, header in layout.columns.items() if name not in absent}
    each = [name for name in problem.layout.each if table.find(name) is not None]
    return table, replace(layout, columns=columns, each=each)


def has_measurements(problem: Problem, source: Path | pd.DataFrame) -> bool:
    """Tell whether a further table has values of any of the problem's observables."""
    table, layout = _read(problem, source, measured=True)
    return layout.has_values(table, problem.model.spec)


def planned_in(problem: Problem, source: Path | pd.DataFrame, measured: bool = False) -> list[Problem]:
    """Read the times, conditions, inputs and doses of a further table, as the problem's own were.

    Its observables are read only if it is `measured`, and it need not have all of them. If the table has the columns
    of `each`, there is a problem for each of its groups.
    """
    spec = problem.model.spec
    table, layout = _read(problem, source, measured)
    has_amounts = "amt" in record_columns(table, spec, layout)
    has_doses = has_amounts and bool(spec.records or spec.dosing) and not spec.doses
    if has_amounts and not has_doses and problem.table.find(problem.layout.header("amt")) is None:
        raise InputError(
            f"{table.origin} has dose records, but the fit did not take its doses from a table. "
            "Remove them, and give new doses with predict.doses."
        )
    if measured and spec.records and not has_doses:
        raise InputError(f"{table.origin} has measurements, but not the doses behind them. Add their rows, with 'amt'.")
    table = replace(table, options=layout.options.model_copy(update={"doses": has_doses}))
    if has_doses or problem.layout.is_population:
        subjects = [name for name in problem.layout.replicates or ["id"] if table.find(name) is not None]
        layout = replace(layout, replicates=[name for name in subjects if not matches(name, layout.each)])

    as_fitted = _counting_as_fitted(problem, table, layout, has_doses)
    if measured:
        as_fitted = layout.present(as_fitted, table)
    read = TableReading(table, as_fitted, layout, planned=not measured)
    if read.scheduled:
        model = problem.with_schedules(_with_fitted_routes(read.scheduled.records, spec), read.scheduled.labels).model
        contents = checked_for(model, read.table, read.scheduled)
        planned = replace(problem, model=model, data=contents.data, inputs=contents.inputs, doses=contents.doses)
    else:
        model = problem.model.at_levels(read.labels, problem.data.experiments) if spec.subjects else problem.model
        planned = replace(problem, model=model, data=read.data, inputs=read.inputs, doses=None)
    places = np.array([problem.model.observables.index(name) for name in as_fitted.observables])
    planned = replace(planned, data=replace(planned.data, observable=places[planned.data.observable]), test=None)
    groups = split(replace(planned, table=read.table, layout=layout, account=read.account))
    for group in groups:
        check_inputs(group)
    return groups


def _with_fitted_routes(records: RecordsSpec, fitted: ModelSpec) -> RecordsSpec:
    """Add the routes of the fit's doses, so that the equations keep every parameter that was fitted."""
    routes = dict(fitted.records.routes) if fitted.records else {}
    for state, own in records.routes.items():
        routes[state] = list(dict.fromkeys([*routes.get(state, []), *own]))
    return records.model_copy(update={"routes": routes})


def _counting_as_fitted(problem: Problem, table: Table, layout: Layout, has_doses: bool) -> ModelSpec:
    """Return a model that codes levels and counts time as the fitted one does. New doses may be for new subjects."""
    model = problem.model
    spec = model.spec.with_records(None) if has_doses else model.spec
    origin = problem.account.origin  # the date or the clock time that the fit counted from, if any
    time_column = layout.time_column(table, spec)
    times = pd.Series([], dtype=str) if time_column is None else table.cells[time_column]
    has_dates = times.map(dates.is_date).any()
    if has_dates and not dates.is_date(origin):
        raise InputError(f"{table.origin} has dates, but the fit has no single date to count from. Give elapsed times.")
    counts_from_origin = origin and (has_dates or times.map(dates.is_clock).any())
    levels = {name: list(labels.values()) for name, labels in model.labels.items() if name in spec.experiment_columns}
    if spec.records is None:  # The table then has all that a subject needs, so its subjects may be new ones.
        levels = {name: own for name, own in levels.items() if name not in spec.subjects}
    return spec.model_copy(update={"levels": levels, "initial_time": origin if counts_from_origin else spec.origin})
