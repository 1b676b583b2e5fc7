"""Figures for a run of many groups."""

import numpy as np
from matplotlib.figure import Figure

from pinnbio.analysis.curves import COLUMNS, condition_columns, spans_decades
from pinnbio.report.style import COLOURS, MOST_PANELS, panels, plain
from pinnbio.study import Result


def time_courses(result: Result) -> Figure | None:
    """The first observable, in groups spread evenly over the table."""
    model, answered = result.problem.model, [group for group in result.groups if group.answer]
    if not answered:
        return None
    shown = [
        answered[place] for place in np.linspace(0, len(answered) - 1, min(len(answered), MOST_PANELS)).astype(int)
    ]
    figure, all_axes = panels(len(shown), 4, (3.0, 2.2))
    name = model.observables[0]
    for axes, group in zip(all_axes, shown, strict=True):
        table, data = group.predictions, group.problem.data[group.problem.data.observable == 0]
        table = table[(table["method"] == group.shown) & (table["kind"] == "observable") & (table["variable"] == name)]
        for _, curve in table.groupby(["method", *condition_columns(group.problem, COLUMNS)]):
            axes.plot(curve["time"], curve["value"], color=COLOURS[group.shown])
            axes.fill_between(
                curve["time"], curve["low"], curve["high"], color=COLOURS[group.shown], alpha=0.15, linewidth=0
            )
        axes.plot(data.time, data.value, "o", color="black", markersize=3)
        axes.set_title(plain(", ".join(group.problem.labels.values())), fontsize="medium")
    figure.supxlabel(plain("time", model.spec.time_unit))
    figure.supylabel(plain(name, model.spec.observables[name].unit))
    figure.suptitle(f"Fits in {len(shown)} of {len(result.groups)} groups")
    return figure


def estimates(result: Result) -> Figure | None:
    parameters = list(result.parameters.groupby("parameter", sort=False))[:MOST_PANELS]
    if not parameters:
        return None
    figure, all_axes = panels(len(parameters), 4, (3.0, 2.4))
    for axes, (name, part) in zip(all_axes, parameters, strict=True):
        values = np.sort(part["estimate"].to_numpy(float))
        axes.plot(values, np.arange(1, len(values) + 1), ".", color=COLOURS[result.settings.method])
        logged = values[0] > 0 and spans_decades(values)
        axes.set(
            xlabel=plain(str(name), part["unit"].iloc[0]),
            ylabel="rank of the group",
            xscale="log" if logged else "linear",
        )
    figure.suptitle("Estimates across the groups")
    return figure
