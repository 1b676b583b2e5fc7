"""A run's figures. Each function returns None where the run has nothing for it to show."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pinnbio.analysis.curves import COLUMNS, condition_columns, spans_decades
from pinnbio.analysis.group import GroupResult
from pinnbio.problem.measurements import Measurements
from pinnbio.report import groups
from pinnbio.report.style import COLOURS, DASHES, MARKERS, MOST_PANELS, panels, plain
from pinnbio.study import Result

MOST_LABELS, MOST_MEMBERS = 10, 50


def _points(axes: Axes, x: np.ndarray, data: Measurements, colour: object, label: str | None = None) -> None:
    few = len(data) <= 40
    sd = data.sd if few and np.isfinite(data.sd).any() else None
    look: dict[str, Any] = {
        "markersize": 5 if few else 2.5,
        "markeredgecolor": "black" if few else "none",
        "markeredgewidth": 0.6,
    }
    axes.errorbar(
        x,
        data.value,
        sd,
        fmt="o",
        color=colour,
        elinewidth=1,
        zorder=4 if few else 1,
        alpha=1 if few else 0.5,
        label=label,
        **look,
    )


def _curve(axes: Axes, x: pd.Series, curve: pd.DataFrame, colour: object, label: str | None, dash: str = "-") -> None:
    axes.plot(x, curve["value"], dash, color=colour, label=label)
    if curve["low"].notna().mean() > 0.95:  # scraps of a band would suggest that the gaps are certain
        axes.fill_between(x, curve["low"], curve["high"], color=colour, alpha=0.15, linewidth=0)


def time_courses(result: GroupResult) -> Figure | None:
    model, data, method = result.problem.model, result.problem.data, result.shown
    table = result.predictions[result.predictions["method"] == method]
    repeated = {name for name, seen in model.spec.observables.items() if seen.value == name and not seen.relative_to}
    wanted = [("observable", name) for name in model.observables]
    wanted += [("state", name) for name in model.states if name not in repeated]
    curves = dict(iter(table.groupby(["kind", "variable"])))
    wanted = [key for key in wanted if key in curves][:MOST_PANELS]
    if not wanted:
        return None
    figure, all_axes = panels(len(wanted), 4 if len(wanted) > 6 else 3)
    colours = (
        colormaps["viridis"](np.linspace(0, 0.85, len(data.experiments))) if model.conditions else [COLOURS[method]]
    )
    headers, early = condition_columns(result.problem, COLUMNS), data.time[data.time > model.initial_time]
    for axes, (kind, name) in zip(all_axes, wanted, strict=True):
        part = curves[kind, name]
        for experiment, (setting, colour) in enumerate(zip(data.experiments, colours, strict=True)):
            curve = part[(part[headers] == setting).all(axis=1)]
            levels = [
                f"{c} = {v:g} {model.spec.units.get(c, '')}".strip()
                for c, v in zip(model.conditions, setting, strict=True)
            ]
            labelled = experiment in np.linspace(0, len(colours) - 1, MOST_LABELS).round()  # colours run in this order
            _curve(axes, curve["time"], curve, colour, plain(", ".join(levels)) if labelled else None)
            if curve["ode"].notna().any():
                axes.plot(curve["time"], curve["ode"], "--", color=colour, linewidth=1)
            if kind == "observable":
                seen = data[(data.experiment == experiment) & (data.observable == model.observables.index(name))]
                _points(axes, seen.time, seen, colour)
                if test := result.problem.test:
                    rows = (test.setting == setting).all(axis=1) & (test.observable == model.observables.index(name))
                    axes.plot(test.time[rows], test.value[rows], "x", color=colour, markersize=5, label="held out")
        unit = (model.spec.observables if kind == "observable" else model.spec.states)[name].unit
        axes.set(
            xlabel=plain("time", model.spec.time_unit),
            ylabel=plain(f"state {name}" if kind == "state" and name in model.observables else name, unit),
        )
        if model.initial_time == 0 and np.median(early) < 0.02 * early.max():
            axes.set_xscale("log", nonpositive="mask")
            axes.set_xlim(left=early.min() / 2)
    if table["ode"].notna().any():
        all_axes[0].plot([], [], "--", color="black", linewidth=1, label="the ODE at the same parameters")
    figure.suptitle(f"Time courses from {method}" + ": REJECTED members, no answer" * (result.answer is None))
    return figure


def dose_response(result: GroupResult) -> Figure | None:
    model, data, table = result.problem.model, result.problem.data, result.dose_response
    if result.dose is None or table.empty:
        return None
    place, headers = model.condition(result.dose), condition_columns(result.problem, COLUMNS)
    alike = np.delete(data.setting == table[headers].to_numpy()[0], place, axis=1).all(axis=1)
    last, levels = data[alike & (data.time == data.time.max())], data.setting[:, place]
    figure, all_axes = panels(min(len(model.observables), MOST_PANELS))
    for observable, (axes, name) in enumerate(zip(all_axes, model.observables, strict=False)):
        seen = last[last.observable == observable]
        _points(
            axes, seen.setting[:, place], seen, "black", "measured" + " ± stated SD" * bool(np.isfinite(seen.sd).any())
        )
        for method, curve in table[table["variable"] == name].groupby("method", sort=False):
            _curve(axes, curve[headers[place]], curve, COLOURS[str(method)], str(method), DASHES[str(method)])
        if spans_decades(levels):
            linear = 10 ** np.floor(np.log10(levels[levels > 0].min()))
            axes.set_xscale("symlog", linthresh=linear, linscale=0.7)
            axes.set_xlim(0.7 * levels.min() - 0.2 * linear, 1.4 * levels.max())
        axes.set_xlabel(plain(result.dose, model.spec.units.get(result.dose, "")))
        axes.set_ylabel(plain(name, model.spec.observables[name].unit))
    held = [f"{name} = {table[header].iloc[0]:g}" for name, header in zip(model.conditions, headers, strict=True)]
    del held[place]
    figure.suptitle(plain(", ".join([f"Response at time {data.time.max():g} {model.spec.time_unit}".strip(), *held])))
    return figure


def losses(result: GroupResult) -> Figure | None:
    table = result.history[result.history["kind"] == "loss"]
    if table.empty:
        return None
    method = table["method"].iloc[0]
    terms = list(table[table["method"] == method].groupby("name", sort=False))
    figure, all_axes = panels(len(terms), 4, (3.0, 2.2))
    for axes, (term, part) in zip(all_axes, terms, strict=True):
        for _, member in list(part.groupby("seed"))[:MOST_MEMBERS]:
            axes.plot(
                member["step"],
                member["value"].where(member["value"] > 0),
                color=COLOURS[method],
                alpha=0.5,
                linewidth=0.9,
            )
        scale = "log" if (part["value"] > 0).any() else "linear"
        axes.set(xlabel="step" if method == "pinn" else "epoch", ylabel=plain(str(term)), yscale=scale)
    figure.suptitle(f"Unweighted losses of each {method} member")
    return figure


def lodo(result: GroupResult) -> Figure | None:
    if result.lodo.empty:
        return None
    spec, condition, observables = (
        result.problem.model.spec,
        str(result.settings.lodo),
        result.lodo.groupby("observable"),
    )
    figure, all_axes = panels(min(len(observables), MOST_PANELS), 2, (6.0, 3.4))
    for axes, (name, part) in zip(all_axes, observables, strict=False):
        errors = (
            part.groupby(["method", "held_out"], sort=False)["error"].mean().unstack().reindex(part["method"].unique())
        )
        errors = errors.sort_index(axis=1).rename(columns="{:g}".format)
        errors["mean of\ncompared"] = part[part["compared"]].groupby("method")["error"].mean(skipna=False)
        for rank, (method, row) in enumerate(errors.iterrows()):
            x = np.arange(len(row)) + 0.7 * (rank + 0.5) / len(errors) - 0.35
            label = "mean of the others" if method == "mean" else str(method)
            axes.vlines(x, 0, row, color=COLOURS[str(method)], linewidth=2)
            axes.plot(x, row, MARKERS[str(method)], color=COLOURS[str(method)], label=label)
        axes.set_xticks(range(errors.shape[1]), errors.columns, rotation=90 * (errors.shape[1] > MOST_LABELS))
        axes.set_xlabel(plain(f"held-out {condition}", spec.units.get(condition, "")))
        axes.set_ylabel(plain(f"error in {name}", spec.observables[str(name)].unit))
        axes.set_ylim(bottom=0)
    figure.suptitle("Absolute error on levels left out of the fit")
    return figure


def gates(result: GroupResult) -> Figure | None:
    ensemble = result.fits[result.settings.method]
    members, judgements = ensemble.members[:MOST_MEMBERS], ensemble.judgements[:MOST_MEMBERS]
    checks = list(dict.fromkeys(name for said in judgements for name in [*said.gates, *said.reasons]))
    rows = {plain(name): [name not in said.reasons for said in judgements] for name in checks}
    rows = {name.replace("diverged", "finished"): passed for name, passed in rows.items()}
    rows["accepted"] = [said.accepted for said in judgements]
    if ensemble.method.solved:
        best = {member.seed for member in ensemble.chosen}
        rows["in the best optimum"] = [member.seed in best for member in members]
    figure, (axes,) = panels(1, 1, (2.5 + 0.35 * len(members), 1.4 + 0.32 * len(rows)))
    passed = np.array(list(rows.values()))
    for where, marker, colour, label in ((passed, "o", "#0072B2", "yes"), (~passed, "X", "#D55E00", "no")):
        check, member = np.nonzero(where)
        axes.scatter(member, check, s=70, marker=marker, color=colour, label=label)
    axes.set_xticks(range(len(members)), [str(member.seed) for member in members], rotation=90)
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set(xlabel="seed", ylim=(len(rows) - 0.4, -0.6))
    figure.suptitle(f"Members of {ensemble.method.name} against the gates")
    return figure


def draw_all(result: Result) -> dict[str, Figure]:
    if result.problem.layout.each:
        drawn = {draw.__name__: draw(result) for draw in (groups.time_courses, groups.estimates)}
    else:
        drawn = {draw.__name__: draw(result.groups[0]) for draw in (dose_response, time_courses, lodo, gates, losses)}
    figures = {name: figure for name, figure in drawn.items() if figure}
    for figure in figures.values():
        figure.suptitle(figure.get_suptitle() + " (simulated data)" * result.problem.simulated)
    return figures
