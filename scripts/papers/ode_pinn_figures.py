"""The counterparts of the ODE-PINN paper's figures. Its models have no units."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pinnbio.report.style import COLOURS, DASHES, panels
from scripts.papers.claims import read

TIME, SERIES = "time (arbitrary units)", ["#0072B2", "#D55E00", "#009E73"]


def _losses(axes: Axes, history: pd.DataFrame) -> None:
    first = history[(history["seed"] == history["seed"].min()) & (history["kind"] == "loss")]
    for name, colour, dash in (("data", "black", "-"), ("physics", "#CC79A7", "--"), ("validation", "#E69F00", ":")):
        if len(part := first[first["name"] == name]):
            axes.semilogy(part["step"], part["value"], dash, color=colour, linewidth=1.2, label=f"{name} loss")
    axes.set(title="first member", xlabel="epoch", ylabel="loss (scaled states)")


def forward(folder: Path) -> Figure:
    snapshots, points = read(folder, "snapshots").query("kind == 'observable'"), read(folder, "residuals")
    epochs, names = snapshots["epoch"].unique(), list(snapshots["variable"].unique())
    figure, (*panel, test, loss) = panels(len(epochs) + 2, 3 if len(epochs) == 4 else 4, (3.1, 2.5))
    for name, colour, marker in zip(names, SERIES, "os^", strict=False):
        own = points[points["observable"] == name].sort_values("time")
        for axes, epoch in zip(panel, epochs, strict=True):
            curve = snapshots[(snapshots["epoch"] == epoch) & (snapshots["variable"] == name)]
            axes.plot(
                curve["time"],
                curve["value"],
                color=colour,
                linewidth=2.5,
                marker=marker,
                markevery=40,
                label=f"network, {name}",
            )
            axes.plot(own["time"], own["observed"], "--", color="black", linewidth=1, label="solution")
            axes.set(title=f"epoch {epoch}")
        held = own[own["set"] == "test"]
        test.plot(held["time"], held["predicted"], marker, color=colour, markersize=5)
        test.plot(own["time"], own["observed"], "--", color="black", linewidth=1)
    test.set(title="test points")
    for axes in (*panel, test):
        axes.set(xlabel=TIME, ylabel=f"{', '.join(names)} (arbitrary units)")
    _losses(loss, read(folder, "history"))
    return figure


def inverse(folder: Path, truth: pd.Series) -> Figure:
    history = read(folder, "history", "paper")
    figure, (*panel, loss) = panels(len(truth) + 1, 3, (3.2, 2.6))
    for axes, (name, value) in zip(panel, truth.items(), strict=True):
        for _, member in history[history["name"] == name].groupby("seed"):
            axes.plot(member["step"], member["value"], color=COLOURS["paper"], linewidth=1, label="members")
        axes.axhline(value, color="black", linestyle="--", linewidth=1, label="true value")
        axes.set(
            xlabel="epoch of Adam, then of L-BFGS", ylabel=f"{name} ({'arbitrary units' if name == 'K' else '1/time'})"
        )
    _losses(loss, history)
    return figure


def tuning(errors: Mapping[str, Mapping[str, pd.Series]]) -> Figure:
    figure, all_axes = panels(len(errors), 2, (3.8, 2.7))
    for axes, (label, values) in zip(all_axes, errors.items(), strict=True):
        for place, members in enumerate(values.values()):
            axes.semilogy(
                [place] * len(members), 100 * members, "o", color=COLOURS["paper"], alpha=0.7, label="members"
            )
        axes.axhline(1, color="black", linestyle="--", linewidth=1, label="1%")
        axes.set_xticks(range(len(values)), list(values))
        axes.set(xlabel=label, ylabel="largest parameter error (%)", xlim=(-0.5, len(values) - 0.5))
    everything = 100 * pd.concat([members for values in errors.values() for members in values.values()])
    for axes in all_axes:
        axes.set_ylim(min(0.5, everything.min() / 1.5), max(2, 1.5 * everything.max()))
    return figure


def solves(folders: Mapping[str, Path]) -> Figure:
    models = list(dict.fromkeys(label.split(", ")[0] for label in folders))
    figure, all_axes = panels(len(models))
    for axes, model in zip(all_axes, models, strict=True):
        for method, label, dash in (("paper", "Table 1's network", "--"), ("pinn", "default method", DASHES["pinn"])):
            table = read(folders[f"{model}, {method}"], "predictions").query("kind == 'state'")
            gap = (table["value"] - table["ode"]).abs() / table["ode"].abs().groupby(table["variable"]).transform("max")
            axes.semilogy(
                gap.groupby(table["time"]).max().clip(1e-15).iloc[1:], dash, color=COLOURS[method], label=label
            )
        axes.set(title=model, xlabel=TIME, ylabel="error over the largest value")
    return figure
