"""Figures for the tasks other than fitting."""

from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pinnbio.analysis.curves import COLUMNS
from pinnbio.analysis.population.curves import FURTHER_COLUMNS, OBSERVED
from pinnbio.analysis.rows import condition_headers
from pinnbio.model.dosing import RecordsSpec
from pinnbio.problem.problem import Problem
from pinnbio.report import captions, groups
from pinnbio.report.abscissa import Abscissa
from pinnbio.report.curves import by_experiment, observable_panels, state_panels
from pinnbio.report.overlay import overlaid
from pinnbio.report.page import Plot, plots
from pinnbio.report.panel import FEW_TIMES
from pinnbio.report.roster import Roster
from pinnbio.report.style import (
    BLUE,
    COLOURS,
    MOST_PANELS,
    ORANGE,
    bar_height,
    panels,
    plain,
    shortened,
)
from pinnbio.report.text import cell
from pinnbio.result import Result


def solution(problem: Problem, predictions: pd.DataFrame) -> Figure:
    """Draw each state of the forward problem, by the network and by the solver."""
    spec = problem.model.spec
    method = predictions["method"].iloc[0]
    states = list(predictions[predictions["kind"] == "state"].groupby("variable", sort=False))[:MOST_PANELS]
    figure, all_axes = panels(len(states))
    for axes, (name, rows) in zip(all_axes, states, strict=True):
        for curve in by_experiment(problem.model, rows, COLUMNS).values():
            axes.plot(curve["time"], curve["value"], color=COLOURS[method], linewidth=2.5, label=f"network ({method})")
            axes.plot(curve["time"], curve["ode"], "--", color="black", linewidth=1, label="solver")
        axes.set(xlabel=plain("time", spec.time_unit), ylabel=plain(str(name), spec.states[str(name)].unit))
    return figure


def indices(table: pd.DataFrame) -> Figure:
    """Draw the Sobol indices in sensitivity.csv, with a panel for each output in each experiment."""
    keys = list(table.columns[: table.columns.get_loc("parameter")])  # the variable, the conditions and the time
    outputs = list(table.groupby(keys, sort=False))[:MOST_PANELS]
    figure, all_axes = panels(len(outputs), size=(3.4, bar_height(table["parameter"].nunique())))
    for axes, ((name, *levels), rows) in zip(all_axes, outputs, strict=True):
        places = np.arange(len(rows))
        axes.barh(places - 0.2, rows["total"], 0.4, color=BLUE, label="total")
        axes.barh(places + 0.2, rows["first"], 0.4, color=ORANGE, hatch="///", label="first order")
        axes.set_yticks(places, [plain(parameter) for parameter in rows["parameter"]])
        axes.set(xlabel="share of the variance", ylim=(len(rows) - 0.5, -0.5))
        where = ", ".join(f"{key} {cell(level, 6)}" for key, level in zip(keys[1:], levels, strict=True))
        axes.set_title(plain(shortened(f"{name}: {where}")), fontsize="medium")
    return figure


def _observables(result: Result, table: pd.DataFrame, residuals: pd.DataFrame | None) -> Figure | None:
    if result.problem.layout.each:
        return overlaid(Roster(result), table, residuals)
    return observable_panels(result, table, residuals)


def _with_schedules_of(table: pd.DataFrame, result: Result) -> Result:
    """Return the result with the columns that tell a prediction's subjects apart. New doses bring their own."""
    problem = result.problem
    spec = problem.model.spec
    if not (spec.records or spec.dosing or problem.layout.is_population):
        return result
    others = {*COLUMNS, *FURTHER_COLUMNS, *condition_headers(spec.with_records(None).experiment_columns, COLUMNS)}
    headers = [header for header in table.columns[len(problem.layout.each) :] if header not in others]
    records = RecordsSpec(schedules=[header.removeprefix("condition.") for header in headers])
    return replace(result, problem=problem.with_schedules(records, problem.model.labels))


def _own_measurements(table: pd.DataFrame) -> pd.DataFrame | None:
    """Return the measurements in a prediction for single subjects, in the form of residuals.csv, if it has any."""
    if OBSERVED not in table or table[OBSERVED].isna().all():
        return None
    rows = table.dropna(subset=OBSERVED).rename(columns={"variable": "observable", "value": "predicted"})
    return rows.assign(set="fit", limit="", sd=np.nan)


def _coloured_by_subject(result: Result) -> Result:
    settings = result.settings
    header = settings.figures.colour_by or result.problem.account.subjects.headers[-1]
    figures = settings.figures.model_copy(update={"colour_by": header})
    return replace(result, settings=settings.model_copy(update={"figures": figures}))


def predicted(result: Result, table: pd.DataFrame, is_forecast: bool = False) -> list[Plot]:
    """Draw a prediction from this fit: its observables, and then its hidden states or some groups by themselves.

    A forecast continues the fitted experiments. If it has enough times to make a curve, it shows their measurements.
    """
    residuals = None
    if not is_forecast or result.problem.layout.is_population:
        result = _with_schedules_of(table, result)
        residuals = _own_measurements(table)
        if result.problem.layout.is_population and "population_low" not in table and not result.problem.layout.each:
            result = _coloured_by_subject(result)
    elif Abscissa(result.problem).as_time(table, COLUMNS)["time"].nunique() >= FEW_TIMES:
        residuals = result.answer_rows("residuals")
    what = "The predicted curves" if residuals is None else "The predicted curves, with the measurements so far"
    drawn = plots("predictions", captions.observables(result, what), _observables(result, table, residuals))
    if not result.problem.layout.each:
        return drawn + plots("predicted_states", captions.states(result), state_panels(result, table))
    roster = Roster(result)
    shown = groups.evenly_chosen(np.flatnonzero(roster.among(table)), groups.room_for(roster))
    figure = groups.one_by_one(roster, shown, table, residuals)
    caption = captions.one_by_one(roster, len(shown), "from the first to the last")
    return drawn + plots("predicted_groups", caption, figure)


def designed(result: Result, samples: pd.DataFrame) -> Figure | None:
    """Draw the fitted curves, with a line at each time that a design has chosen."""
    figure = _observables(result, result.answer_rows("predictions"), None)
    if figure is None:
        return None
    times = Abscissa(result.problem).as_time(samples, ["time", "measure"])["time"].unique()
    for axes in figure.axes:
        for time in times:
            axes.axvline(time, color="black", linestyle=":", label="sample")
    return figure
