"""Figures for a run of many groups."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pinnbio.analysis.curves import COLUMNS, spans_decades
from pinnbio.problem.problem import Problem
from pinnbio.report.curves import by_experiment, draw_curve, draw_points
from pinnbio.report.style import COLOURS, MOST_PANELS, panels, plain
from pinnbio.result import Result

MOST_MARKS = 1000


def group_panels(problem: Problem, table: pd.DataFrame, residuals: pd.DataFrame | None = None) -> Figure | None:
    """The first observable, in groups spread evenly over the table."""
    model, labels, name = problem.model, list(table.columns[: len(problem.layout.each)]), problem.model.observables[0]
    curves = table[(table["kind"] == "observable") & (table["variable"] == name)].groupby(labels, sort=False)
    if not (keys := [tuple(key) for key in curves.head(1)[labels].to_numpy()]):
        return None
    shown = [keys[place] for place in np.linspace(0, len(keys) - 1, min(len(keys), MOST_PANELS)).astype(int)]
    figure, all_axes = panels(len(shown), 4, (3.0, 2.2))
    for axes, key in zip(all_axes, shown, strict=True):
        for curve in by_experiment(model, curves.get_group(key), COLUMNS).values():
            draw_curve(axes, curve["time"], curve, COLOURS[curve["method"].iloc[0]], None)
        if residuals is not None:
            seen = residuals[(residuals[labels] == list(key)).all(axis=1) & (residuals["observable"] == name)]
            draw_points(axes, seen["time"], seen, "black", bars=False)
        axes.set_title(plain(", ".join(key)), fontsize="medium")
    figure.supxlabel(plain("time", model.spec.time_unit))
    figure.supylabel(plain(name, model.spec.observables[name].unit))
    figure.suptitle(f"{len(shown)} of {len(keys)} groups")
    return figure


def time_courses(result: Result) -> Figure | None:
    return group_panels(result.problem, result.answer_rows("predictions"), result.answer_rows("residuals"))


def estimates(result: Result) -> Figure | None:
    parameters = list(result.parameters.groupby("parameter", sort=False))[:MOST_PANELS]
    if not parameters:
        return None
    figure, all_axes = panels(len(parameters), 4, (3.0, 2.4))
    for axes, (name, part) in zip(all_axes, parameters, strict=True):
        part = part.sort_values("estimate").assign(rank=np.arange(1, len(part) + 1))[:: 1 + len(part) // MOST_MARKS]
        values, colour = part["estimate"].to_numpy(float), COLOURS[result.settings.method]
        axes.plot(values, part["rank"], ".", color=colour)
        scale = "log" if values[0] > 0 and spans_decades(values) else "linear"
        axes.set(xlabel=plain(str(name), part["unit"].iloc[0]), ylabel="rank of the group", xscale=scale)
        # Neither one wild group nor one wide interval may hide the rest.
        if scale == "linear" and 0 < 30 * (typical := float(np.median(np.abs(values)))) < np.abs(values).max():
            axes.set_xscale("symlog", linthresh=10 ** np.ceil(np.log10(typical)))
            axes.locator_params("x", numticks=5)
        axes.set_xlim(axes.get_xlim())
        axes.hlines(part["rank"], part["low"], part["high"], color=colour, alpha=0.25, linewidth=0.8)
    figure.suptitle("Estimates across the groups")
    return figure
