"""Figures of a fit's curves: over time, over a dose, and those of its unknown functions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pinnbio.analysis.curves import COLUMNS, is_log_sampled, response_condition
from pinnbio.analysis.residuals import RESIDUAL_COLUMNS
from pinnbio.analysis.rows import condition_headers
from pinnbio.methods import METHODS, PROFILE
from pinnbio.model.model import Model
from pinnbio.report.abscissa import Abscissa, scale_dose
from pinnbio.report.limits import is_tame
from pinnbio.report.panel import Panel
from pinnbio.report.style import (
    COLOURS,
    DASHES,
    MOST_CURVES,
    MOST_LABELS,
    MOST_PANELS,
    ordered_colours,
    panels,
    plain,
    stride,
)
from pinnbio.report.text import cell
from pinnbio.result import Result
from pinnbio.shapes import Floats

Levels = tuple[Any, ...]  # an experiment's value of each condition, as the tables write it

MOST_MEASUREMENT_BANDS = 2  # in one panel. These bands are wide, and more of them would hide each other.
LOG_MARGIN = 3.0  # the factor by which a logarithmic axis reaches beyond its values
INSTANT = 1e-8  # of the last time: a gap between rows that only the two sides of a jump have


def has_limits(result: Result, method: str) -> bool:
    """Tell whether the answer's curves by this method have confidence bands, so that an empty limit is an open one."""
    is_solved = method == PROFILE.name or METHODS[method].solved
    return is_solved and result.has_answer and result.settings.intervals != "none"


def by_experiment(model: Model, table: pd.DataFrame, columns: list[str]) -> dict[Levels, pd.DataFrame]:
    """Split the rows of a table, whose own `columns` are given, by their levels of the conditions."""
    headers = condition_headers(model.conditions, columns)
    if not headers:
        return {(): table}
    return dict(iter(table.groupby(headers)))


def time_courses(result: Result) -> Figure | None:
    """Draw the answer's curves with the measurements."""
    table = result.answer_rows("predictions")
    figure = curve_panels(result, table, result.answer_rows("residuals"))
    if figure is None:
        return None
    subject = "Responses" if result.problem.model.spec.is_timeless else "Time courses"
    title = f"{subject} from {table['method'].iloc[0]}"
    figure.suptitle(title if result.has_answer else f"{title}: REJECTED members, no answer")
    return figure


def curve_panels(result: Result, table: pd.DataFrame, residuals: pd.DataFrame | None = None) -> Figure | None:
    """Draw rows of predictions.csv, in a panel for each observable and for each state that is not one itself."""
    model = result.problem.model
    abscissa = Abscissa(result.problem)
    table = abscissa.as_time(table, COLUMNS)
    if residuals is not None:
        residuals = abscissa.as_time(residuals, RESIDUAL_COLUMNS)
    curves = dict(iter(table.groupby(["kind", "variable"])))
    shown = [variable for variable in _distinct_variables(model) if variable in curves][:MOST_PANELS]
    if not shown:
        return None
    method = table["method"].iloc[0]
    experiments = list(by_experiment(model, table, COLUMNS))
    experiments = experiments[:: stride(len(experiments), MOST_CURVES)]
    labels = {levels: _experiment_label(model, levels, abscissa) for levels in experiments}
    times = np.unique((table if residuals is None else residuals)["time"].to_numpy(float))

    figure, all_axes = panels(len(shown), columns=4 if len(shown) > 6 else 3)
    for axes, (kind, name) in zip(all_axes, shown, strict=True):
        rows = curves[kind, name]
        measured = None
        if residuals is not None and kind == "observable":
            measured = residuals[residuals["observable"] == name]
        panel = Panel(axes, has_limits(result, method))
        _draw_experiments(panel, model, labels, rows, measured)
        axes.set(xlabel=abscissa.label, ylabel=_variable_label(model, kind, name))
        if abscissa.condition is None:
            _scale_time(axes, model, times[np.isfinite(times)])
        abscissa.scale(axes)
        if kind == "observable" and model.spec.observables[name].logged:
            _scale_logarithmically(axes, _apart_from_jumps(rows) if measured is None else measured["observed"])
        panel.finish()
    if table["ode"].notna().any():
        all_axes[0].plot([], [], "--", color="black", linewidth=1, label="the ODE at the same parameters")
    return figure


def _distinct_variables(model: Model) -> list[tuple[str, str]]:
    """Return the kind and the name of each observable, and of each state that no observable merely repeats."""
    observables = model.spec.observables.values()
    repeated = {one.value for one in observables if not (one.relative_to or one.increments)}
    variables = [("observable", name) for name in model.observables]
    return variables + [("state", name) for name in model.states if name not in repeated]


def _draw_experiments(
    panel: Panel, model: Model, experiments: Mapping[Levels, str], rows: pd.DataFrame, measured: pd.DataFrame | None
) -> None:
    """Draw one variable in each labelled experiment. If it was measured, those without a measurement are left out."""
    kind, name, method = rows[["kind", "variable", "method"]].iloc[0]
    curves = by_experiment(model, rows, COLUMNS)
    points = {} if measured is None else by_experiment(model, measured, RESIDUAL_COLUMNS)
    colours = ordered_colours(len(experiments), method)
    # The colours run in order, so a legend of some of them explains the rest.
    in_legend = np.linspace(0, len(experiments) - 1, MOST_LABELS).round()

    for rank, (levels, colour) in enumerate(zip(experiments, colours, strict=True)):
        if levels not in curves or (points and levels not in points):
            continue
        curve = curves[levels]
        label = experiments[levels] if rank in in_legend else None
        panel.curve(curve["time"], curve, colour, label)
        if kind == "observable" and len(experiments) <= MOST_MEASUREMENT_BANDS:
            panel.measurement_band(curve["time"], curve, colour)
        panel.band(curve["time"], curve, colour)
        if curve["ode"].notna().any():
            panel.axes.plot(curve["time"], curve["ode"], "--", color=colour, linewidth=1)
        if levels in points:
            # The SD of a logarithm is not in the axis's unit.
            panel.points(points[levels]["time"], points[levels], colour, bars=not model.spec.observables[name].logged)


def _experiment_label(model: Model, levels: Levels, abscissa: Abscissa) -> str:
    phrases = []
    for condition, level in zip(model.conditions, levels, strict=True):
        if condition == abscissa.condition:
            continue
        unit = model.spec.units.get(condition, "")
        phrases.append(f"{condition} = {cell(level, 6)} {unit}".strip())
    return plain(", ".join(phrases))


def _variable_label(model: Model, kind: str, name: str) -> str:
    if kind == "observable":
        return plain(name, model.spec.observables[name].unit)
    unit = model.spec.states[name].unit
    return plain(f"state {name}" if name in model.observables else name, unit)


def _scale_time(axes: Axes, model: Model, times: Floats) -> None:
    """Make the time axis logarithmic if the samples crowd at its start."""
    if model.initial_time == 0 and is_log_sampled(times):
        axes.set_xscale("log", nonpositive="mask")
        axes.set_xlim(left=times[times > 0].min() / 2)


def _scale_logarithmically(axes: Axes, values: pd.Series) -> None:
    """Make the y axis logarithmic and fit it to these values, unless none of them is positive."""
    positive = values[values > 0]
    if len(positive):
        axes.set_yscale("log", nonpositive="mask")
        axes.set_ylim(positive.min() / LOG_MARGIN, positive.max() * LOG_MARGIN)


def _apart_from_jumps(curve: pd.DataFrame) -> pd.Series:
    """Return the values but for those an instant after a jump, which rise from 0 and would stretch a log axis."""
    instant = INSTANT * curve["time"].abs().max()
    follows_jump = curve["time"].diff().between(0, instant)
    return curve["value"][~follows_jump]


def dose_response(result: Result) -> Figure | None:
    """Draw each method's observables over one condition, at the last measured time."""
    model = result.problem.model
    table = result.dose_response
    dose = response_condition(result.problem, result.settings.lodo)
    if dose is None or table.empty:
        return None
    headers = dict(zip(model.conditions, condition_headers(model.conditions, COLUMNS), strict=True))
    measured_headers = dict(zip(model.conditions, condition_headers(model.conditions, RESIDUAL_COLUMNS), strict=True))
    time = table["time"].iloc[0]
    held = {name: table[header].iloc[0] for name, header in headers.items() if name != dose}

    measured = result.answer_rows("residuals")
    answer = measured["method"].iloc[0] if len(measured) else result.settings.method
    measured = measured[measured["time"] == time]
    for name, level in held.items():
        measured = measured[measured[measured_headers[name]] == level]

    figure, all_axes = panels(min(len(model.observables), MOST_PANELS))
    for axes, (name, observable) in zip(all_axes, model.spec.observables.items(), strict=False):
        panel = Panel(axes, has_limits(result, answer))
        points = measured[measured["observable"] == name]
        bars = bool(points["sd"].notna().any()) and not observable.logged
        label = "measured ± stated SD" if bars else "measured"
        panel.points(points[measured_headers[dose]], points, "black", label, bars)
        for method, curve in table[table["variable"] == name].groupby("method", sort=False):
            panel.curve(curve[headers[dose]], curve, COLOURS[method], method, DASHES[method])
            if method == answer or curve["low"].notna().all():  # a network has the band of its members
                panel.band(curve[headers[dose]], curve, COLOURS[method])
        scale_dose(axes, result.problem.data.conditions[:, model.condition(dose)])
        axes.set(xlabel=plain(dose, model.spec.units.get(dose, "")), ylabel=plain(name, observable.unit))
        panel.finish()

    phrases = [f"Response at time {time:g} {model.spec.time_unit}".strip()]
    phrases += [f"{name} = {cell(level, 6)}" for name, level in held.items()]
    figure.suptitle(plain(", ".join(phrases)))
    return figure


def functions(result: Result) -> Figure | None:
    """Draw each unknown function, with a curve for each group."""
    if result.functions.empty:
        return None
    specs = result.problem.model.spec.functions
    groups = dict(list(result.by_group("functions").items())[:MOST_CURVES])
    colours = ordered_colours(len(groups), "pinn")
    are_few = len(groups) <= MOST_LABELS

    figure, all_axes = panels(min(len(specs), MOST_PANELS))
    for axes, (name, function) in zip(all_axes, specs.items(), strict=False):
        panel = Panel(axes, has_limits(result, result.settings.method))
        curves = [table[table["function"] == name] for table in groups.values()]
        tame = is_tame(np.array([curve["value"].abs().max() for curve in curves]))
        # The tame groups are drawn first, and the ends of the axis are fixed before any wild one is.
        for place in np.argsort(~tame, kind="stable"):
            if not tame[place]:
                axes.set_ylim(axes.get_ylim())
            curve = curves[place]
            label = plain(", ".join(list(groups)[place])) if are_few else None
            panel.curve(curve["at"], curve, colours[place], label or None)
            if are_few:
                panel.band(curve["at"], curve, colours[place])
        axes.set(xlabel=plain("time" if function.of == "t" else function.of), ylabel=plain(name, function.unit))
        panel.finish()
    figure.suptitle("Unknown functions")
    return figure
