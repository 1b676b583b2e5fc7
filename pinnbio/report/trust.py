"""Figures of how far a fit can be trusted: its profiles and its residuals."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from scipy.interpolate import PchipInterpolator

from pinnbio.report.curves import MOST_POINTS
from pinnbio.report.style import COLOURS, MOST_PANELS, panels, plain
from pinnbio.result import Result


def _draw_profile(axes: Axes, path: pd.DataFrame, logged: bool) -> None:
    """The signed root of the rise is nearly straight, so few points give the curve between them."""
    path = path.drop_duplicates("value").sort_values("value")
    x, rise = path["value"].to_numpy(), path["rise"].to_numpy()
    root = np.sqrt(rise) * np.where(np.arange(len(x)) < rise.argmin(), -1, 1)
    place = np.log(x) if logged else x
    if len(x) > 1 and (np.diff(place) > 0).all():
        between = np.linspace(place[0], place[-1], 200)
        axes.plot(
            np.exp(between) if logged else between, PchipInterpolator(place, root)(between) ** 2, color=COLOURS["pinn"]
        )
    axes.plot(x, rise, ".", color=COLOURS["pinn"])


def profiles(result: Result) -> Figure | None:
    parts, estimates = (
        list(result.profiles.groupby("parameter", sort=False))[:MOST_PANELS],
        result.parameters.set_index("parameter"),
    )
    if not parts:
        return None
    figure, all_axes = panels(len(parts), 4, (3.0, 2.3))
    for axes, (name, part) in zip(all_axes, parts, strict=True):
        row, threshold = estimates.loc[name], part["threshold"].iloc[0]
        logged = part["value"].min() > 0 and part["value"].max() > 20 * part["value"].min()
        for _, path in part.groupby("optimum"):
            _draw_profile(axes, path, logged)
        axes.axhline(threshold, color="black", linestyle="--", linewidth=1, label="95% threshold")
        axes.plot(row["estimate"], 0, "o", color=COLOURS["paper"], label="estimate")
        axes.set(
            xlabel=plain(str(name), row["unit"]),
            xscale="log" if logged else "linear",
            ylim=(-0.08 * threshold, 1.5 * threshold),
        )
        axes.xaxis.set(
            major_locator=LogLocator(numticks=5) if logged else MaxNLocator(3), minor_formatter=NullFormatter()
        )
        axes.set_title(row["verdict"].replace("_", " "), fontsize="medium")
    figure.supylabel("2 \N{MULTIPLICATION SIGN} loss in log-likelihood", fontsize="medium")
    figure.suptitle("Profiles")
    return figure


def residuals(result: Result) -> Figure | None:
    table = result.answer_rows("residuals")
    if "standardised" not in table or not (
        parts := list(table.dropna(subset="standardised").groupby("observable", sort=False))[:MOST_PANELS]
    ):
        return None
    figure, all_axes = panels(len(parts))
    for axes, (name, part) in zip(all_axes, parts, strict=True):
        wild, shown = part[part["outlier"].astype(bool)], part[:: 1 + len(part) // MOST_POINTS]
        axes.plot(
            shown["time"],
            shown["standardised"],
            "o",
            color=COLOURS["pinn"],
            markersize=4 if len(part) < 200 else 1.5,
            alpha=0.7,
        )
        if len(wild):
            axes.plot(wild["time"], wild["standardised"], "X", color=COLOURS["paper"], label="outlier")
        for level, dash in ((-1.96, "--"), (0, "-"), (1.96, "--")):
            axes.axhline(level, color="black", linestyle=dash, linewidth=0.7)
        axes.set(xlabel=plain("time", result.problem.model.spec.time_unit), ylabel=plain(f"residual of {name}", "SDs"))
    figure.suptitle("Residuals")
    return figure
