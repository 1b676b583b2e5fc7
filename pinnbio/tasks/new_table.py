"""A further table that is given to a finished fit: a plan without measurements, or the samples of new subjects."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from pinnbio.data.layout import RECORD_COLUMNS, Layout, names_in
from pinnbio.data.names import matches
from pinnbio.data.reading import TableReading
from pinnbio.data.records import record_columns
from pinnbio.data.settings import TableOptions
from pinnbio.data.table import Table
from pinnbio.errors import InputError
from pinnbio.model import dates
from pinnbio.model.dosing import RecordsSpec
from pinnbio.model.spec import ModelSpec
from pinnbio.problem.checks import check_inputs
from pinnbio.problem.dosing import checked_for
from pinnbio.problem.groups import split
from pinnbio.problem.problem import Problem


@dataclass(frozen=True)
class NewTable:
    """The table, with the settings `columns` and `table` that were given for it."""

    source: Path | pd.DataFrame
    columns: Mapping[str, str] = field(default_factory=dict)
    options: TableOptions = field(default_factory=TableOptions)


def _read(problem: Problem, new: NewTable, measured: bool) -> tuple[Table, Layout]:
    """Return the table, and the part of the problem's layout that applies to it."""
    spec = problem.model.spec
    needed = {"time", *spec.experiment_columns, *spec.inputs, *RECORD_COLUMNS}
    if measured:
        needed.update(names_in(spec))
    fitted_clock = "m:ss" if problem.account.minutes_first else problem.layout.options.clock
    options = new.options.model_copy(update={"clock": new.options.clock or fitted_clock})
    fitted_headers = {name: header for name, header in problem.layout.columns.items() if name in needed}
    layout = Layout({**fitted_headers, **new.columns}, options=options)
    table = layout.read(new.source, spec)

    # The fitted table's header gives way if this one has the model's own name instead, or lacks a dose's column.
    kept = {}
    for name, header in fitted_headers.items():
        gives_way = name in RECORD_COLUMNS or matches(name, table.headers)
        if matches(header, table.headers) or not gives_way:
            kept[name] = header
    if kept != fitted_headers:
        layout = replace(layout, columns={**kept, **new.columns})
        table = layout.read(new.source, spec)
    each = [name for name in problem.layout.each if table.find(name) is not None]
    return table, replace(layout, each=each)


def has_measurements(problem: Problem, new: NewTable) -> bool:
    """Tell whether a further table has values of any of the problem's observables."""
    table, layout = _read(problem, new, measured=True)
    return layout.has_values(table, problem.model.spec)


def planned_in(problem: Problem, new: NewTable, measured: bool = False) -> list[Problem]:
    """Read the times, conditions, inputs and doses of a further table, as the problem's own were.

    Its observables are read only if it is `measured`, and it need not have all of them. If the table has the columns
    of `each`, there is a problem for each of its groups.
    """
    spec = problem.model.spec
    table, layout = _read(problem, new, measured)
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
        subject_headers = problem.layout.replicates or ["id"]
        subjects = [name for name in subject_headers if table.find(name) is not None]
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
