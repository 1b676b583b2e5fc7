"""Figures of curves, drawn from rows of predictions.csv."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pinnbio.analysis.curves import COLUMNS, is_log_sampled, response_condition, spans_decades
from pinnbio.analysis.residuals import RESIDUAL_COLUMNS
from pinnbio.analysis.rows import condition_headers
from pinnbio.model.model import Model
from pinnbio.report.style import COLOURS, DASHES, MOST_PANELS, panels, plain
from pinnbio.report.text import cell
from pinnbio.result import Result

MOST_LABELS, MOST_CURVES, MOST_POINTS = 10, 60, 5000
BANDS = (("prediction_low", "prediction_high", 0.1), ("low", "high", 0.22))


def draw_points(
    axes: Axes, x: pd.Series, seen: pd.DataFrame, colour: object, label: str | None = None, bars: bool = True
) -> None:
    """`seen` are rows of residuals.csv."""
    few = len(seen) <= 40
    look: dict[str, Any] = {
        "markersize": 5 if few else 2.5,
        "markeredgecolor": "black" if few else "none",
        "markeredgewidth": 0.6,
    }
    look |= {"color": colour, "elinewidth": 1, "zorder": 4 if few else 1, "alpha": 1 if few else 0.5}
    kinds = seen["limit"].where(seen["set"] == "fit", "test") if "limit" in seen else seen["set"].replace("fit", "")
    for kind, (marker, name) in {
        "": ("o", label),
        "below": ("v", "below a limit"),
        "above": ("^", "above a limit"),
        "test": ("X", "held out"),
    }.items():
        if len(rows := seen[kinds == kind][:: 1 + len(seen) // MOST_POINTS]):
            sd = rows["sd"] if few and bars and rows["sd"].notna().any() else None
            axes.errorbar(x[rows.index], rows["observed"], sd, fmt=marker, label=name, **look)


def draw_curve(
    axes: Axes, x: pd.Series, curve: pd.DataFrame, colour: object, label: str | None, dash: str = "-", bands: int = 2
) -> None:
    axes.plot(x, curve["value"], dash, color=colour, label=label, marker="." if len(curve) < 8 else "")
    for low, high, alpha in BANDS[2 - bands :]:
        if low in curve and curve[low].notna().mean() > 0.9:  # scraps of a band would suggest that the gaps are certain
            axes.fill_between(x, curve[low], curve[high], color=colour, alpha=alpha, linewidth=0)


def by_experiment(model: Model, table: pd.DataFrame, columns: list[str]) -> dict[tuple[Any, ...], pd.DataFrame]:
    headers = condition_headers(model.conditions, columns)
    return dict(iter(table.groupby(headers))) if headers else {(): table}


def _scale_axes(axes: Axes, model: Model, kind: str, name: str, times: np.ndarray, values: pd.Series) -> None:
    if model.initial_time == 0 and is_log_sampled(times):
        axes.set_xscale("log", nonpositive="mask")
        axes.set_xlim(left=times[times > 0].min() / 2)
    if kind == "observable" and model.spec.observables[name].logged and len(values := values[values > 0]):
        axes.set_yscale("log", nonpositive="mask")
        axes.set_ylim(values.min() / 3, values.max() * 3)


def _apart_from_jumps(curve: pd.DataFrame) -> pd.Series:
    """The values, but for those an instant after a jump. Rising from 0, they would stretch a log axis."""
    return curve["value"][~curve["time"].diff().between(0, 1e-8 * curve["time"].abs().max())]


def curve_panels(model: Model, table: pd.DataFrame, residuals: pd.DataFrame | None = None) -> Figure | None:
    """A panel for each observable and each state that is not one."""
    repeated = {one.value for one in model.spec.observables.values() if not (one.relative_to or one.increments)}
    wanted = [
        *(("observable", name) for name in model.observables),
        *(("state", name) for name in model.states if name not in repeated),
    ]
    curves = dict(iter(table.groupby(["kind", "variable"])))
    if not (wanted := [key for key in wanted if key in curves][:MOST_PANELS]):
        return None
    figure, all_axes = panels(len(wanted), 4 if len(wanted) > 6 else 3)
    levels = list(by_experiment(model, table, COLUMNS))
    levels = levels[:: 1 + len(levels) // MOST_CURVES]
    colours = (
        colormaps["viridis"](np.linspace(0, 0.85, len(levels)))
        if len(levels) > 1
        else [COLOURS[table["method"].iloc[0]]]
    )
    times = np.unique((table if residuals is None else residuals)["time"].to_numpy(float))
    for axes, (kind, name) in zip(all_axes, wanted, strict=True):
        own = by_experiment(model, curves[kind, name], COLUMNS)
        seen = residuals[residuals["observable"] == name] if residuals is not None and kind == "observable" else None
        points = {} if seen is None else by_experiment(model, seen, RESIDUAL_COLUMNS)
        for rank, (level, colour) in enumerate(zip(levels, colours, strict=True)):
            if level not in own or (points and level not in points):
                continue
            words = [
                f"{c} = {cell(v, 6)} {model.spec.units.get(c, '')}".strip()
                for c, v in zip(model.conditions, level, strict=True)
            ]
            labelled = rank in np.linspace(0, len(levels) - 1, MOST_LABELS).round()  # colours run in this order
            curve = own[level]
            draw_curve(
                axes,
                curve["time"],
                curve,
                colour,
                plain(", ".join(words)) if labelled else None,
                bands=1 + (len(levels) <= 2),
            )
            if curve["ode"].notna().any():
                axes.plot(curve["time"], curve["ode"], "--", color=colour, linewidth=1)
            if level in points:
                draw_points(
                    axes, points[level]["time"], points[level], colour, bars=not model.spec.observables[name].logged
                )
        unit = (model.spec.observables if kind == "observable" else model.spec.states)[name].unit
        axes.set(
            xlabel=plain("time", model.spec.time_unit),
            ylabel=plain(f"state {name}" if kind == "state" and name in model.observables else name, unit),
        )
        _scale_axes(
            axes,
            model,
            kind,
            name,
            times[np.isfinite(times)],
            _apart_from_jumps(curves[kind, name]) if seen is None else seen["observed"],
        )
    if table["ode"].notna().any():
        all_axes[0].plot([], [], "--", color="black", linewidth=1, label="the ODE at the same parameters")
    return figure


def time_courses(result: Result) -> Figure | None:
    table = result.answer_rows("predictions")
    if figure := curve_panels(result.problem.model, table, result.answer_rows("residuals")):
        figure.suptitle(
            f"Time courses from {table['method'].iloc[0]}" + ": REJECTED members, no answer" * (not result.has_answer)
        )
    return figure


def dose_response(result: Result) -> Figure | None:
    model, table, dose = (
        result.problem.model,
        result.dose_response,
        response_condition(result.problem, result.settings.lodo),
    )
    if dose is None or table.empty:
        return None
    place, headers, own = (
        model.condition(dose),
        condition_headers(model.conditions, COLUMNS),
        condition_headers(model.conditions, RESIDUAL_COLUMNS),
    )
    seen, levels, time = (
        result.answer_rows("residuals"),
        result.problem.data.conditions[:, place],
        table["time"].iloc[0],
    )
    alike = np.delete(seen[own].to_numpy() == table[headers].to_numpy()[0], place, axis=1).all(axis=1)
    last = seen[alike & (seen["time"] == time)]
    figure, all_axes = panels(min(len(model.observables), MOST_PANELS))
    for axes, (name, observable) in zip(all_axes, model.spec.observables.items(), strict=False):
        rows = last[last["observable"] == name]
        bars = bool(rows["sd"].notna().any()) and not observable.logged
        draw_points(axes, rows[own[place]], rows, "black", "measured" + " ± stated SD" * bars, bars)
        for method, curve in table[table["variable"] == name].groupby("method", sort=False):
            draw_curve(
                axes, curve[headers[place]], curve, COLOURS[str(method)], str(method), DASHES[str(method)], bands=1
            )
        if spans_decades(levels):
            linear = 10 ** np.floor(np.log10(levels[levels > 0].min()))
            axes.set_xscale("symlog", linthresh=linear, linscale=0.7)
            axes.set_xlim(0.7 * levels.min() - 0.2 * linear, 1.4 * levels.max())
        axes.set(xlabel=plain(dose, model.spec.units.get(dose, "")), ylabel=plain(name, observable.unit))
    held = [
        f"{name} = {cell(table[header].iloc[0], 6)}"
        for name, header in zip(model.conditions, headers, strict=True)
        if name != dose
    ]
    figure.suptitle(plain(", ".join([f"Response at time {time:g} {model.spec.time_unit}".strip(), *held])))
    return figure


def functions(result: Result) -> Figure | None:
    specs = result.problem.model.spec.functions
    if result.functions.empty:
        return None
    figure, all_axes = panels(min(len(specs), MOST_PANELS))
    groups = list(result.by_group("functions").items())[:MOST_CURVES]
    colours = colormaps["viridis"](np.linspace(0, 0.85, len(groups))) if len(groups) > 1 else [COLOURS["pinn"]]
    for axes, (name, function) in zip(all_axes, specs.items(), strict=False):
        for (labels, table), colour in zip(groups, colours, strict=True):
            curve, label = table[table["function"] == name], plain(", ".join(labels)) * (len(groups) <= MOST_LABELS)
            draw_curve(axes, curve["at"], curve, colour, label or None, bands=int(len(groups) <= MOST_LABELS))
        axes.set(xlabel=plain("time" if function.of == "t" else function.of), ylabel=plain(name, function.unit))
    figure.suptitle("Unknown functions")
    return figure
