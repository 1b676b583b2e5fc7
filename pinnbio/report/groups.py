"""Figures for a run of many groups."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pinnbio.analysis.curves import COLUMNS, spans_decades
from pinnbio.analysis.residuals import RESIDUAL_COLUMNS
from pinnbio.report.abscissa import Abscissa
from pinnbio.report.curves import by_experiment, has_limits
from pinnbio.report.limits import (
    WILD_ON_LINEAR,
    WILD_ON_LOG,
    Ends,
    draw_intervals,
    mark_off_axis,
    typical_range,
    widened,
)
from pinnbio.report.panel import Panel
from pinnbio.report.style import COLOURS, MOST_PANELS, panels, plain, stride
from pinnbio.result import Result
from pinnbio.shapes import Floats

GRID_COLUMNS = 4
MOST_ESTIMATES = 1000  # in one panel, which has fewer rows of pixels than that


def time_courses(result: Result) -> Figure | None:
    """Draw the answers' curves with the measurements."""
    return group_panels(result, result.answer_rows("predictions"), result.answer_rows("residuals"))


def group_panels(result: Result, table: pd.DataFrame, residuals: pd.DataFrame | None = None) -> Figure | None:
    """Draw the first observable from rows of predictions.csv, in groups spread evenly over the table."""
    model = result.problem.model
    name = model.observables[0]
    abscissa = Abscissa(result.problem)
    table = abscissa.as_time(table, COLUMNS)
    if residuals is not None:
        residuals = abscissa.as_time(residuals, RESIDUAL_COLUMNS)
    label_columns = list(table.columns[: len(result.problem.layout.each)])
    curves = table[(table["kind"] == "observable") & (table["variable"] == name)].groupby(label_columns, sort=False)
    groups = [tuple(labels) for labels in curves.head(1)[label_columns].to_numpy()]
    if not groups:
        return None
    places = np.linspace(0, len(groups) - 1, min(len(groups), MOST_PANELS)).astype(int)

    figure, all_axes = panels(len(places), columns=GRID_COLUMNS, size=(3.0, 2.2))
    for axes, place in zip(all_axes, places, strict=True):
        labels = groups[place]
        rows = curves.get_group(labels)
        method = rows["method"].iloc[0]
        panel = Panel(axes, has_limits(result, method))
        for curve in by_experiment(model, rows, COLUMNS).values():
            panel.curve(curve["time"], curve, COLOURS[method])
            panel.measurement_band(curve["time"], curve, COLOURS[method])
            panel.band(curve["time"], curve, COLOURS[method])
        if residuals is not None:
            in_group = (residuals[label_columns] == list(labels)).all(axis=1)
            measured = residuals[in_group & (residuals["observable"] == name)]
            panel.points(measured["time"], measured, "black", bars=False)
        axes.set_title(plain(", ".join(labels)), fontsize="medium")
        abscissa.scale(axes)
        panel.finish()
    for axes in all_axes[-GRID_COLUMNS:]:  # one label for the whole figure would collide with its legend
        axes.set_xlabel(abscissa.label)
    figure.supylabel(plain(name, model.spec.observables[name].unit))
    figure.suptitle(f"{len(places)} of {len(groups)} groups")
    return figure


def estimates(result: Result) -> Figure | None:
    """Draw each parameter's estimates across the groups, in rising order, with their intervals."""
    table = result.parameters
    table = table[np.isfinite(table["estimate"].astype(float))]
    parameters = list(table.groupby("parameter", sort=False))[:MOST_PANELS]
    if not parameters:
        return None
    figure, all_axes = panels(len(parameters), columns=GRID_COLUMNS, size=(3.0, 2.4))
    for axes, (name, rows) in zip(all_axes, parameters, strict=True):
        _draw_estimates(axes, rows, COLOURS[result.settings.method])
        axes.set(xlabel=plain(str(name), rows["unit"].iloc[0]), ylabel="rank of the group")
    figure.suptitle("Estimates across the groups")
    return figure


def _draw_estimates(axes: Axes, rows: pd.DataFrame, colour: str) -> None:
    """Draw one parameter's rows of parameters.csv."""
    rows = rows.sort_values("estimate").assign(rank=np.arange(1, len(rows) + 1))
    tame_from, tame_to = _tame_range(rows)
    rows = rows[:: stride(len(rows), MOST_ESTIMATES)]
    values, ranks, low, high = rows[["estimate", "rank", "low", "high"]].to_numpy(float).T

    tame = (values >= tame_from) & (values <= tame_to)
    logarithmic = bool(tame.any() and values[tame].min() > 0 and spans_decades(values[tame]))
    axes.set_xscale("log" if logarithmic else "linear")
    axes.plot(values[tame], ranks[tame], ".", color=colour)
    left, right = widened(axes.get_xlim(), np.concatenate([low[tame], high[tame]]), logarithmic)
    axes.set_xlim(left, right)
    margin = max(0.5, 0.03 * ranks[-1])
    axes.set_ylim(1 - margin, ranks[-1] + margin)
    axes.locator_params("y", integer=True)
    if not logarithmic:
        axes.locator_params("x", nbins=4)

    has_interval = (rows["verdict"] != "").to_numpy()
    if has_interval.any():
        draw_intervals(axes, ranks[has_interval], low[has_interval], high[has_interval], colour, alpha=0.3)
    in_view = (values >= left) & (values <= right)
    axes.plot(values[in_view & ~tame], ranks[in_view & ~tame], ".", color=colour)
    mark_off_axis(axes, "left", ranks[values < left], "black")
    mark_off_axis(axes, "right", ranks[values > right], "black")


def _tame_range(rows: pd.DataFrame) -> Ends:
    """Return the range of estimates that may set the axis. An estimate without both limits may lie anywhere."""
    identified = rows[rows["verdict"] == "identified"]
    values: Floats = (identified if len(identified) else rows)["estimate"].to_numpy(float)
    low, high = typical_range(values)
    if low > 0:
        return low / WILD_ON_LOG, high * WILD_ON_LOG
    reach = WILD_ON_LINEAR * max(abs(low), abs(high))
    return -reach, reach
