"""Figures of how far a fit can be trusted: its profiles, its residuals and its cross-validation."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pinnbio.analysis.curves import NORMAL_QUANTILE, spans_decades
from pinnbio.analysis.residuals import RESIDUAL_COLUMNS
from pinnbio.report.abscissa import Abscissa
from pinnbio.report.limits import draw_intervals, is_tame, mark_off_axis
from pinnbio.report.style import (
    BLUE,
    COLOURS,
    MARKERS,
    MOST_PANELS,
    MOST_POINTS,
    VERMILION,
    grid_columns,
    panels,
    plain,
    shortened,
    some_of,
    stride,
)
from pinnbio.report.text import cell
from pinnbio.result import Result

PROFILE_POINTS = 200  # at which the curve between a profile's own points is drawn
ALWAYS_SHOWN = 10.0  # SDs. A residual up to this size is on the axis, however small those of the other groups are.
MANY_RESIDUALS = 200  # from which they are drawn small
MOST_LEVELS = 24  # of cross-validation, side by side in one panel
CLUSTER_WIDTH = 0.7  # that the methods' marks for one level take, of the gap to the next level


def profiles(result: Result) -> Figure | None:
    """Draw each estimate's profile likelihood, with its threshold and its interval."""
    by_name = dict(iter(result.profiles.groupby("parameter")))
    parameters = [(name, by_name[name]) for name in result.parameters["parameter"] if name in by_name][:MOST_PANELS]
    if not parameters:
        return None
    estimates = result.parameters.set_index("parameter")
    figure, all_axes = panels(len(parameters), grid_columns(len(parameters)), size=(3.2, 2.2))
    for axes, (name, rows) in zip(all_axes, parameters, strict=True):
        estimate = estimates.loc[name]
        threshold = rows["threshold"].iloc[0]
        values = rows["value"].to_numpy(float)
        logarithmic = bool(values.min() > 0 and spans_decades(values))
        for _, path in rows.groupby("optimum"):
            _draw_profile(axes, path, logarithmic)
        axes.axhline(threshold, color="black", linestyle="--", linewidth=1, label="95% threshold")
        axes.plot(estimate["estimate"], 0, "o", color=VERMILION, label="estimate")
        axes.set_xscale("log" if logarithmic else "linear")

        # The interval lies under the curve, where no profile can cross it.
        axes.set_ylim(-0.25 * threshold, 1.5 * threshold)
        low, high = np.array([[estimate["low"]], [estimate["high"]]], dtype=float)
        draw_intervals(axes, np.array([-0.13 * threshold]), low, high, VERMILION, alpha=1)
        axes.set(xlabel=plain(str(name), estimate["unit"]), ylabel="rise in \N{MINUS SIGN}2 log L")
    return figure


def _draw_profile(axes: Axes, path: pd.DataFrame, logarithmic: bool) -> None:
    """Draw the points of one optimum's profile, and a curve through them.

    The curve interpolates the signed root of the rise, which is nearly straight, so that few points are enough.
    """
    best = path.groupby("value")["rise"].min()  # a value that was fitted twice has the better of its fits
    values = best.index.to_numpy(float)
    rise = best.to_numpy(float)
    places = np.log(values) if logarithmic else values
    if len(values) > 1 and (np.diff(places) > 0).all():
        signs = np.where(np.arange(len(values)) < rise.argmin(), -1, 1)
        between = np.union1d(places, np.linspace(places[0], places[-1], PROFILE_POINTS))
        root = np.interp(between, places, signs * np.sqrt(rise - rise.min()))  # Another optimum lies above 0.
        axes.plot(np.exp(between) if logarithmic else between, rise.min() + root**2, color=BLUE)
    axes.plot(values, rise, ".", color=BLUE)


def residuals(result: Result) -> Figure | None:
    """Draw each observable's standardised residuals over time, or over its prediction if it has only one time."""
    abscissa = Abscissa(result.problem)
    table = abscissa.as_time(result.answer_rows("residuals"), RESIDUAL_COLUMNS)
    observables = list(table.dropna(subset="standardised").groupby("observable", sort=False))[:MOST_PANELS]
    if not observables:
        return None
    figure, all_axes = panels(len(observables), grid_columns(len(observables)))
    for axes, (name, rows) in zip(all_axes, observables, strict=True):
        largest = _largest_shown(rows, list(table.columns[: len(result.problem.layout.each)]))
        axes.set_ylabel(plain(f"residual of {name}", "SDs"))
        if rows["time"].nunique() > 1:
            _draw_residuals(axes, rows, "time", largest)
            axes.set_xlabel(abscissa.label)
            abscissa.scale(axes, rows["time"].to_numpy(float))
        else:
            _draw_residuals(axes, rows, "predicted", largest)
            axes.set_xlabel(plain(f"predicted {name}", result.problem.model.spec.observables[str(name)].unit))
    return figure


def _largest_shown(rows: pd.DataFrame, label_columns: list[str]) -> float:
    """Return the size of the largest residual that the axis shows, which no wild group decides."""
    if not label_columns:
        return np.inf
    peaks = rows["standardised"].abs().groupby([rows[column] for column in label_columns]).max().to_numpy(float)
    return max(ALWAYS_SHOWN, float(peaks[is_tame(peaks)].max()))


def _draw_residuals(axes: Axes, rows: pd.DataFrame, across: str, largest: float) -> None:
    in_view = rows[rows["standardised"].abs() <= largest]
    shown = in_view.iloc[some_of(len(in_view), MOST_POINTS)]
    size = 4 if len(rows) < MANY_RESIDUALS else 1.5
    axes.plot(shown[across], shown["standardised"], "o", color=BLUE, markersize=size, alpha=0.7)
    outliers = in_view[in_view["outlier"].astype(bool)]
    if len(outliers):
        axes.plot(outliers[across], outliers["standardised"], "X", color=VERMILION, label="outlier")
    mark_off_axis(axes, "top", rows[across][rows["standardised"] > largest].to_numpy(float), "black")
    mark_off_axis(axes, "bottom", rows[across][rows["standardised"] < -largest].to_numpy(float), "black")
    draw_normal_range(axes)


def draw_normal_range(axes: Axes) -> None:
    """Draw a line at 0, and the two between which 95% of standardised residuals should lie."""
    for level, dash in ((-NORMAL_QUANTILE, "--"), (0, "-"), (NORMAL_QUANTILE, "--")):
        axes.axhline(level, color="black", linestyle=dash, linewidth=0.7)


def lodo(result: Result) -> Figure | None:
    """Draw each method's error on each level that cross-validation left out."""
    if result.lodo.empty:
        return None
    spec = result.problem.model.spec
    left_out = str(result.settings.lodo)
    observables = result.lodo.groupby("observable")
    figure, all_axes = panels(min(len(observables), MOST_PANELS), columns=2, size=(5.0, 3.0))
    for axes, (name, rows) in zip(all_axes, observables, strict=False):
        errors = _errors_by_level(rows)
        places = np.arange(errors.shape[1])
        for rank, (method, row) in enumerate(errors.iterrows()):
            x = places + CLUSTER_WIDTH * ((rank + 0.5) / len(errors) - 0.5)
            label = "mean of the others" if method == "mean" else method
            axes.vlines(x, 0, row, color=COLOURS[method], linewidth=2)
            axes.plot(x, row, MARKERS[method], color=COLOURS[method], label=label)
        axes.set_xticks(places, errors.columns)
        axes.set_xlabel(plain(f"held-out {left_out}", spec.units.get(left_out, "")))
        axes.set_ylabel(plain(f"error in {name}", spec.observables[str(name)].unit))
        axes.set_ylim(bottom=0)
    return figure


def _errors_by_level(rows: pd.DataFrame) -> pd.DataFrame:
    """Return mean errors, with a row for each method and a column for each level, and one for the compared levels."""
    errors = rows.groupby(["method", "held_out"], sort=False)["error"].mean().unstack()
    errors = errors.reindex(rows["method"].unique()).sort_index(axis=1)
    errors = errors.iloc[:, :: stride(errors.shape[1], MOST_LEVELS)]
    errors = errors.rename(columns=lambda level: plain(shortened(cell(level, 6))))
    errors["mean of\ncompared"] = rows[rows["compared"]].groupby("method")["error"].mean(skipna=False)
    return errors
