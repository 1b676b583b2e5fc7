"""Figures for the tasks that fit nothing."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pinnbio.analysis.curves import COLUMNS, condition_columns
from pinnbio.problem.problem import Problem
from pinnbio.report.style import COLOURS, MOST_PANELS, panels, plain


def solution(problem: Problem, predictions: pd.DataFrame) -> Figure:
    spec, method = problem.model.spec, predictions["method"].iloc[0]
    states = list(predictions[predictions["kind"] == "state"].groupby("variable", sort=False))[:MOST_PANELS]
    figure, all_axes = panels(len(states))
    for axes, (name, part) in zip(all_axes, states, strict=True):
        for _, curve in part.groupby(["method", *condition_columns(problem, COLUMNS)]):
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
        where = ", ".join(f"{key} {level:g}" for key, level in zip(keys[1:], levels, strict=True))
        axes.set_title(plain(f"{name}: {where}"), fontsize="medium")
    figure.suptitle("Sobol indices")
    return figure
