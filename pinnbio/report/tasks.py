"""Figures for the tasks other than fitting."""

from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pinnbio.analysis.curves import COLUMNS
from pinnbio.analysis.rows import condition_headers
from pinnbio.model.dosing import RecordsSpec
from pinnbio.problem.problem import Problem
from pinnbio.report.abscissa import Abscissa
from pinnbio.report.bars import bar_panels
from pinnbio.report.curves import by_experiment, curve_panels
from pinnbio.report.groups import group_panels
from pinnbio.report.style import BLUE, COLOURS, MOST_PANELS, ORANGE, VERMILION, bar_height, entitle, panels, plain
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
    figure.suptitle("The forward solution")
    return figure


def indices(table: pd.DataFrame) -> Figure:
    """Draw the Sobol indices in sensitivity.csv, with a panel for each output in each experiment."""
    keys = list(table.columns[: table.columns.get_loc("parameter")])  # the variable, the conditions and the time
    outputs = list(table.groupby(keys, sort=False))[:MOST_PANELS]
    figure, all_axes = panels(len(outputs), size=(4.2, bar_height(table["parameter"].nunique())))
    for axes, ((name, *levels), rows) in zip(all_axes, outputs, strict=True):
        places = np.arange(len(rows))
        axes.barh(places - 0.2, rows["total"], 0.4, color=BLUE, label="total")
        axes.barh(places + 0.2, rows["first"], 0.4, color=ORANGE, hatch="///", label="first order")
        axes.set_yticks(places, rows["parameter"])
        axes.set(xlabel="share of the variance", ylim=(len(rows) - 0.5, -0.5))
        where = ", ".join(f"{key} {cell(level, 6)}" for key, level in zip(keys[1:], levels, strict=True))
        axes.set_title(plain(f"{name}: {where}"), fontsize="medium")
    figure.suptitle("Sobol indices")
    return figure


def _curves(result: Result, table: pd.DataFrame) -> Figure | None:
    if result.problem.layout.each:
        return group_panels(result, table)
    return curve_panels(result, table)


def _with_schedules_of(table: pd.DataFrame, result: Result) -> Result:
    """Return the result with the columns that tell a prediction's subjects apart. New doses bring their own."""
    problem = result.problem
    spec = problem.model.spec
    if not (spec.records or spec.dosing):
        return result
    others = {*COLUMNS, *condition_headers(spec.with_records(None).settings, COLUMNS)}
    headers = [header for header in table.columns[len(problem.layout.each) :] if header not in others]
    records = RecordsSpec(schedules=[header.removeprefix("condition.") for header in headers])
    return replace(result, problem=problem.with_schedules(records, problem.model.labels))


def predicted(result: Result, table: pd.DataFrame) -> dict[str, Figure]:
    """Draw a prediction from this fit."""
    figure = _curves(_with_schedules_of(table, result), table)
    if figure is None:
        return {}
    title = f"Predictions in {figure.get_suptitle()}" if result.problem.layout.each else "Predictions"
    return {"predictions": entitle(figure, title, result.problem.simulated)}


def designed(result: Result, samples: pd.DataFrame) -> dict[str, Figure]:
    """Draw the fitted curves, with a line at each time that a design has chosen."""
    figure = _curves(result, result.answer_rows("predictions"))
    if figure is None:
        return {}
    times = Abscissa(result.problem).as_time(samples, ["time", "measure"])["time"].unique()
    for axes in figure.axes:
        for time in times:
            axes.axvline(time, color=VERMILION, linestyle=":", label="sample")
    return {"design": entitle(figure, "The fit, and when to sample", result.problem.simulated)}


def compared(ranking: pd.DataFrame, simulated: bool) -> Figure:
    """Draw the criteria in comparison.csv."""
    scores = {
        "AICc above the best": ranking["aicc"] - ranking["aicc"].min(),
        "BIC above the best": ranking["bic"] - ranking["bic"].min(),
        "held-out error": ranking["held_out_error"],
    }
    return entitle(bar_panels(list(ranking["model"]), scores, BLUE), "Less is better", simulated)
