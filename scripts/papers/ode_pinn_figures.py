"""The counterparts of the ODE-PINN paper's figures. Its models have no units."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pinnbio.report.style import COLOURS, DASHES, panels
from scripts.papers.folders import read

TIME = "time (arbitrary units)"
VARIABLE_STYLES = (("#0072B2", "o"), ("#D55E00", "s"), ("#009E73", "^"))  # a colour and a marker for each
LOSS_STYLES = {"data": ("black", "-"), "physics": ("#CC79A7", "--"), "validation": ("#E69F00", ":")}
ROUNDING = 1e-15  # a relative error of 0 is drawn here, since a log axis has no place for it


def _draw_losses(axes: Axes, history: pd.DataFrame) -> None:
    first_member = history[(history["seed"] == history["seed"].min()) & (history["kind"] == "loss")]
    for name, (colour, dash) in LOSS_STYLES.items():
        loss = first_member[first_member["name"] == name]
        if len(loss):
            axes.semilogy(loss["step"], loss["value"], dash, color=colour, linewidth=1.2, label=f"{name} loss")
    axes.set(title="first member", xlabel="epoch", ylabel="loss (scaled states)")


def forward(folder: Path) -> Figure:
    """Draw the network against the solution at each snapshot, then at the test points, and then its losses."""
    snapshots = read(folder, "snapshots").query("kind == 'observable'")
    points = read(folder, "residuals")
    epochs = snapshots["epoch"].unique()
    variables = list(snapshots["variable"].unique())
    columns = 3 if len(epochs) == 4 else 4
    figure, (*by_epoch, test, loss) = panels(len(epochs) + 2, columns, (3.1, 2.5))

    for variable, (colour, marker) in zip(variables, VARIABLE_STYLES, strict=False):
        solution = points[points["observable"] == variable].sort_values("time")
        for axes, epoch in zip(by_epoch, epochs, strict=True):
            curve = snapshots[(snapshots["epoch"] == epoch) & (snapshots["variable"] == variable)]
            axes.plot(
                curve["time"],
                curve["value"],
                color=colour,
                linewidth=2.5,
                marker=marker,
                markevery=40,
                label=f"network, {variable}",
            )
            axes.plot(solution["time"], solution["observed"], "--", color="black", linewidth=1, label="solution")
            axes.set(title=f"epoch {epoch}")
        held_out = solution[solution["set"] == "test"]
        test.plot(held_out["time"], held_out["predicted"], marker, color=colour, markersize=5)
        test.plot(solution["time"], solution["observed"], "--", color="black", linewidth=1)
    test.set(title="test points")
    for axes in (*by_epoch, test):
        axes.set(xlabel=TIME, ylabel=f"{', '.join(variables)} (arbitrary units)")
    _draw_losses(loss, read(folder, "history"))
    return figure


def inverse(folder: Path, truth: pd.Series) -> Figure:
    """Draw each parameter's course in training, and the losses."""
    history = read(folder, "history", "paper")
    figure, (*by_parameter, loss) = panels(len(truth) + 1, 3, (3.2, 2.6))
    for axes, (name, value) in zip(by_parameter, truth.items(), strict=True):
        for _, member in history[history["name"] == name].groupby("seed"):
            axes.plot(member["step"], member["value"], color=COLOURS["paper"], linewidth=1, label="members")
        axes.axhline(value, color="black", linestyle="--", linewidth=1, label="true value")
        unit = "arbitrary units" if name == "K" else "1/time"
        axes.set(xlabel="epoch of Adam, then of L-BFGS", ylabel=f"{name} ({unit})")
    _draw_losses(loss, history)
    return figure


def tuning(errors: Mapping[str, Mapping[str, pd.Series]]) -> Figure:
    """Draw the members' parameter errors, given by setting and by its value, on one scale that includes 1%."""
    all_percent = 100 * pd.concat([members for by_value in errors.values() for members in by_value.values()])
    bottom = min(0.5, all_percent.min() / 1.5)
    top = max(2, 1.5 * all_percent.max())
    figure, all_axes = panels(len(errors), 2, (3.8, 2.7))
    for axes, (setting, by_value) in zip(all_axes, errors.items(), strict=True):
        for place, members in enumerate(by_value.values()):
            x = [place] * len(members)
            axes.semilogy(x, 100 * members, "o", color=COLOURS["paper"], alpha=0.7, label="members")
        axes.axhline(1, color="black", linestyle="--", linewidth=1, label="1%")
        axes.set_xticks(range(len(by_value)), list(by_value))
        axes.set(xlabel=setting, ylabel="largest parameter error (%)")
        axes.set(xlim=(-0.5, len(by_value) - 0.5), ylim=(bottom, top))
    return figure


def _error_over_time(folder: Path) -> pd.Series:
    """Return the worst state's gap from the solver, over its largest value, at each time after the first."""
    states = read(folder, "predictions").query("kind == 'state'")
    largest = states["ode"].abs().groupby(states["variable"]).transform("max")
    gap = (states["value"] - states["ode"]).abs() / largest
    return gap.groupby(states["time"]).max().clip(ROUNDING).iloc[1:]


def solves(folders: Mapping[str, Path]) -> Figure:
    """Draw the errors of the true forward solves, whose folders are given by "MODEL, METHOD"."""
    models = list(dict.fromkeys(label.split(", ")[0] for label in folders))
    figure, all_axes = panels(len(models))
    for axes, model in zip(all_axes, models, strict=True):
        for method, label, dash in (("paper", "Table 1's network", "--"), ("pinn", "default method", DASHES["pinn"])):
            axes.semilogy(_error_over_time(folders[f"{model}, {method}"]), dash, color=COLOURS[method], label=label)
        axes.set(title=model, xlabel=TIME, ylabel="error over the largest value")
    return figure
