"""Figures for the tasks other than fitting."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pinnbio.analysis.curves import COLUMNS
from pinnbio.analysis.rows import condition_headers
from pinnbio.problem.problem import Problem
from pinnbio.report.curves import curve_panels
from pinnbio.report.groups import group_panels
from pinnbio.report.style import COLOURS, MOST_PANELS, entitle, panels, plain
from pinnbio.report.text import cell
from pinnbio.result import Result


def solution(problem: Problem, predictions: pd.DataFrame) -> Figure:
    spec, method = problem.model.spec, predictions["method"].iloc[0]
    states = list(predictions[predictions["kind"] == "state"].groupby("variable", sort=False))[:MOST_PANELS]
    figure, all_axes = panels(len(states))
    for axes, (name, part) in zip(all_axes, states, strict=True):
        for _, curve in part.groupby(["method", *condition_headers(problem.model.conditions, COLUMNS)]):
            axes.plot(curve["time"], curve["value"], color=COLOURS[method], linewidth=2.5, label=f"network ({method})")
            axes.plot(curve["time"], curve["ode"], "--", color="black", linewidth=1, label="solver")
        axes.set(xlabel=plain("time", spec.time_unit), ylabel=plain(str(name), spec.states[str(name)].unit))
    figure.suptitle("The forward solution")
    return figure


def indices(table: pd.DataFrame) -> Figure:
    keys = list(table.columns[: list(table.columns).index("parameter")])
    outputs = list(table.groupby(keys, sort=False))[:MOST_PANELS]
    figure, all_axes = panels(len(outputs), 3, (4.2, 1.2 + 0.3 * len(outputs[0][1])))
    for axes, ((name, *levels), part) in zip(all_axes, outputs, strict=True):
        rows = np.arange(len(part))
        axes.barh(rows - 0.2, part["total"], 0.4, color="#0072B2", label="total")
        axes.barh(rows + 0.2, part["first"], 0.4, color="#E69F00", hatch="///", label="first order")
        axes.set_yticks(rows, part["parameter"])
        axes.set(xlabel="share of the variance", ylim=(len(part) - 0.5, -0.5))
        where = ", ".join(f"{key} {cell(level, 6)}" for key, level in zip(keys[1:], levels, strict=True))
        axes.set_title(plain(f"{name}: {where}"), fontsize="medium")
    figure.suptitle("Sobol indices")
    return figure


def predicted(problem: Problem, table: pd.DataFrame) -> dict[str, Figure]:
    figure = group_panels(problem, table) if problem.layout.each else curve_panels(problem.model, table)
    if figure is None:
        return {}
    title = f"Predictions in {figure.get_suptitle()}" if problem.layout.each else "Predictions"
    return {"predictions": entitle(figure, title, problem.simulated)}


def designed(result: Result, samples: pd.DataFrame) -> dict[str, Figure]:
    """The fitted curves, with a line at each chosen time."""
    figures = predicted(result.problem, result.answer_rows("predictions"))
    for figure in figures.values():
        entitle(figure, "The fit, and when to sample", result.problem.simulated)
        for axes in figure.axes:
            for time in samples["time"].unique():
                axes.axvline(time, color=COLOURS["paper"], linestyle=":", label="sample")
    return dict(zip(["design"], figures.values(), strict=False))


def compared(table: pd.DataFrame, simulated: bool) -> Figure:
    shown = {"aicc": "AICc above the best", "bic": "BIC above the best", "held_out_error": "held-out error"}
    figure, all_axes = panels(len(shown), 3, (3.4, 1.2 + 0.3 * len(table)))
    for axes, (column, label) in zip(all_axes, shown.items(), strict=True):
        values = (table[column] - table[column].min() * (column != "held_out_error")).replace(np.inf, np.nan)
        axes.bar_label(axes.barh(range(len(table)), values, color=COLOURS["pinn"], height=0.6), fmt="%.3g", padding=2)
        axes.set_yticks(range(len(table)), [plain(name) * (axes is all_axes[0]) for name in table["model"]])
        axes.set(xlabel=label, ylim=(len(table) - 0.5, -0.5))
        axes.margins(x=0.25)
    return entitle(figure, "Less is better", simulated)
