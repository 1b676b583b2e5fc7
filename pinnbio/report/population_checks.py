"""The figures that check a population model against its data."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pinnbio.analysis.population.vpc import CENSORED, PERCENTILES, binned
from pinnbio.analysis.residuals import RESIDUAL_COLUMNS
from pinnbio.model.entries import ObservableSpec
from pinnbio.report.abscissa import Abscissa
from pinnbio.report.panel import Panel
from pinnbio.report.style import (
    BLUE,
    MOST_PANELS,
    MOST_POINTS,
    VERMILION,
    add_key,
    grid_columns,
    panels,
    plain,
    set_name,
    some_of,
)
from pinnbio.report.trust import draw_normal_range
from pinnbio.result import Result
from pinnbio.shapes import Floats

WIDE_RANGE = 100.0  # the ratio between the ends of positive values from which a log axis shows them better
BAND_ALPHA = 0.25
MANY_RESIDUALS = 300  # from which they are drawn small


def _is_wide(values: Floats, observable: ObservableSpec) -> bool:
    """Tell whether an observable's values call for a log axis."""
    values = values[np.isfinite(values)]
    return bool(len(values) and values.min() > 0 and (observable.logged or values.max() > WIDE_RANGE * values.min()))


def _by_observable(result: Result, panels_each: int) -> list[tuple[str, pd.DataFrame]]:
    table = Abscissa(result.problem).as_time(result.residuals, RESIDUAL_COLUMNS)
    if "population" not in table:
        return []
    observables = [(str(name), rows) for name, rows in table.groupby("observable", sort=False)]
    return observables[: MOST_PANELS // panels_each]


def agreement(result: Result) -> Figure | None:
    """Draw the measurements against the typical subject's predictions, and against each subject's own."""
    observables = _by_observable(result, panels_each=2)
    if not observables:
        return None
    figure, all_axes = panels(2 * len(observables), columns=2, size=(3.6, 3.3))
    for number, (name, rows) in enumerate(observables):
        observable = result.problem.model.spec.observables[name]
        values = rows[["observed", "predicted", "population"]].to_numpy(float)
        values = values[np.isfinite(values)]
        is_log = _is_wide(rows[["observed", "predicted"]].to_numpy(float), observable)
        ends = [values[values > 0].min() if is_log else values.min(), values.max()]
        predictions = {"population": "typical prediction", "predicted": "subject's own prediction"}
        for axes, (column, words) in zip(all_axes[2 * number :], predictions.items(), strict=False):
            Panel(axes, has_limits=False).points(rows[column], rows, BLUE, bars=False)
            axes.plot(ends, ends, color="black", linewidth=0.8, label="equality")
            axes.set(xlabel=plain(words, observable.unit), ylabel=plain(f"measured {name}", observable.unit))
            if is_log:
                axes.set_xscale("log", nonpositive="mask")
                axes.set_yscale("log")
    return figure


def _draw_residuals(axes: Axes, along: Floats, errors: Floats) -> None:
    is_known = np.isfinite(along) & np.isfinite(errors)
    along = along[is_known]
    errors = errors[is_known]
    shown = some_of(len(errors), MOST_POINTS)
    size = 3.5 if len(errors) < MANY_RESIDUALS else 2
    axes.plot(along[shown], errors[shown], "o", color=BLUE, markersize=size, markeredgewidth=0, alpha=0.6)
    draw_normal_range(axes)
    if len(errors):
        bins = pd.DataFrame({"along": along, "error": errors}).groupby(binned(along))
        axes.plot(bins["along"].median(), bins["error"].mean(), color=VERMILION, label="local mean")


def residuals(result: Result) -> Figure | None:
    """Draw CWRES and NPDE against time and the typical prediction, and IWRES against time and the subject's own."""
    observables = _by_observable(result, panels_each=6)
    if not observables:
        return None
    abscissa = Abscissa(result.problem)
    figure, all_axes = panels(6 * len(observables), columns=3)
    kinds = {
        "CWRES": ("cwres", "population", "typical prediction"),
        "NPDE": ("npde", "population", "typical prediction"),
        "IWRES": ("standardised", "predicted", "subject's own prediction"),
    }
    for number, (name, rows) in enumerate(observables):
        observable = result.problem.model.spec.observables[name]
        for place, (kind, (column, prediction, words)) in enumerate(kinds.items(), 6 * number):
            over_time = all_axes[place]
            over_prediction = all_axes[place + len(kinds)]
            errors = rows[column].to_numpy(float)
            _draw_residuals(over_time, rows["time"].to_numpy(float), errors)
            over_time.set(xlabel=abscissa.label, ylabel=plain(f"{kind} of {name}"))
            abscissa.scale(over_time, rows["time"].to_numpy(float))
            _draw_residuals(over_prediction, rows[prediction].to_numpy(float), errors)
            over_prediction.set(xlabel=plain(words, observable.unit), ylabel=plain(f"{kind} of {name}"))
            if _is_wide(rows[prediction].to_numpy(float), observable):
                over_prediction.set_xscale("log")
    return figure


def _draw_statistic(axes: Axes, rows: pd.DataFrame, is_tail: bool) -> None:
    """Draw one statistic of the data over the range that it has in 95% of the simulated trials."""
    colour = BLUE if is_tail else VERMILION
    middle = rows["middle"].to_numpy(float)
    low = rows["low"].to_numpy(float)
    high = rows["high"].to_numpy(float)
    if len(rows) > 1:
        axes.fill_between(middle, low, high, color=colour, alpha=BAND_ALPHA, linewidth=0)
    else:
        axes.vlines(middle, low, high, color=colour, alpha=BAND_ALPHA, linewidth=12)
    words = "5th and 95th percentiles" if is_tail else rows["statistic"].iloc[0]
    axes.plot(middle, rows["observed"], "--" if is_tail else "-", marker=".", color=colour, label=f"measured {words}")
    add_key(axes, f"simulated {words}", colour, BAND_ALPHA)
    outside = rows[(rows["observed"] < low) | (rows["observed"] > high)]
    if len(outside):
        look: dict[str, Any] = {"markerfacecolor": "none", "markeredgecolor": "black", "markersize": 7}
        axes.plot(outside["middle"], outside["observed"], "o", label="outside the simulations' 95%", **look)


def predictive_check(result: Result) -> Figure | None:
    """Draw vpc.csv, with a panel for each observable at each level, and another for its share beyond a limit."""
    table = result.vpc
    if table.empty:
        return None
    abscissa = Abscissa(result.problem)
    groups = list(table.columns[: len(result.problem.layout.each)])
    is_share = table["statistic"].isin(list(CENSORED))
    strata = list(table.groupby([*groups, "level", "observable", is_share], sort=False))[:MOST_PANELS]
    figure, all_axes = panels(len(strata), grid_columns(len(strata)), size=(3.8, 3.0))
    for axes, ((*labels, name, of_shares), rows) in zip(all_axes, strata, strict=True):
        observable = result.problem.model.spec.observables[str(name)]
        for statistic, own in rows.groupby("statistic", sort=False):
            _draw_statistic(axes, own, is_tail=statistic in PERCENTILES and statistic != "median")
        words = f"corrected {name}" if rows["corrected"].any() else str(name)
        axes.set_ylabel(plain(f"share of {name} beyond a limit") if of_shares else plain(words, observable.unit))
        axes.set_xlabel(abscissa.label)
        abscissa.scale(axes, rows["middle"].to_numpy(float))
        if not of_shares and _is_wide(rows[["observed", "simulated"]].to_numpy(float), observable):
            axes.set_yscale("log")
        set_name(axes, ", ".join(str(label) for label in labels if label))
    return figure
