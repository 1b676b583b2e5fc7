"""The counterparts of the renin paper's figures."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

from pinnbio.report.style import COLOURS, MARKERS, panels
from pinnbio.report.tasks import indices
from scripts.papers.claims import Claims
from scripts.papers.renin_runs import Run, Runs

DOSE, RENIN = "dexamethasone (mg/dL)", "renin (fold of control)"
NAMES = {
    "paper": "paper's recipe",
    "pinn": "default method",
    "nn": "plain network",
    "de": "ODE fit",
    "mean": "mean of the others",
}


def _look(method: str) -> dict[str, Any]:
    return {"color": COLOURS[method], "marker": MARKERS[method], "label": NAMES[method], "linestyle": "none"}


def comparison(runs: Runs) -> Figure:
    figure, (fit, error, mean, each) = panels(4, 2, (4.0, 2.9))
    shown = [runs.paper, runs.nn, Run(runs.paper.folder, "de"), runs.default, runs.mean]
    for place, run in enumerate(shown):
        look, held = _look(run.method), run.held_out
        if run is not runs.mean:
            fit.plot(place, run.metrics["r2"], **look)
            error.plot(place, run.metrics["rmse"], **look)
        mean.plot(place, held[held.index > 0].mean(), **look)
        each.plot(np.searchsorted([0, 0.3, 3, 30], held.index) + 0.12 * (place - 2), held, **look)
    for axes, label in (
        (fit, "R² at 24 h"),
        (error, "RMSE at 24 h (fold)"),
        (mean, "mean error on held-out\ntreated doses (fold)"),
    ):
        axes.set(ylabel=label, xlim=(-0.5, 4.5), ylim=(0, 1.15 * max(axes.get_ylim()[1], 1e-3)))
        axes.set_xticks(range(5), ["recipe", "plain", "ODE", "default", "mean"])
    for axes in (fit, error):
        axes.set_xlim(right=3.5)
    each.set(xlabel=f"held-out {DOSE}", ylabel="error (fold)", ylim=(0, None))
    each.set_xticks(range(4), ["0", "0.3", "3", "30"])
    return figure


def pareto(runs: Runs) -> Figure:
    figure, (axes,) = panels(1)
    members = runs.paper.members
    gap, accepted = members["IC50 gap"] + members["h gap"], members["accepted"]
    axes.plot(gap[accepted], members["r2"][accepted], "o", color=COLOURS["paper"], label="accepted")
    axes.plot(gap[~accepted], members["r2"][~accepted], "x", color="#777777", label="rejected")
    ranked = members[accepted].assign(gap=gap).sort_values("gap")
    front = ranked[ranked["r2"] >= ranked["r2"].cummax()]
    axes.step(front["gap"], front["r2"], where="post", color=COLOURS["paper"], linewidth=1, label="Pareto front")
    axes.set(xlabel="|IC50 - 2.88 mg/dL| + |h - 1.92|", ylabel="R² of the member")
    return figure


def _response(axes: Axes, runs: Mapping[str, Run]) -> None:
    for place, (label, run) in enumerate(runs.items()):
        curve, colour = run.table("dose_response"), ["#D55E00", "#0072B2", "#009E73"][place]
        axes.plot(curve["dex"], curve["value"], ["-", "--", ":"][place], color=colour, label=label)
        if run.method == "paper":
            axes.fill_between(curve["dex"], curve["low"], curve["high"], color=colour, alpha=0.2, linewidth=0)


def dose_response(runs: Runs, curves: Mapping[str, Run]) -> Figure:
    figure, (axes,) = panels(1)
    _response(axes, curves)
    data = runs.default.table("residuals")
    axes.errorbar(data["dex"], data["observed"], data["sd"], fmt="o", color="black", capsize=2, label="median ± SE")
    axes.set_xscale("symlog", linthresh=0.1, linscale=0.7)
    axes.set(xlabel=DOSE, ylabel=f"{RENIN} at 24 h", xlim=(-0.02, 45))
    return figure


def time_courses(runs: Runs, until: float) -> Figure:
    figure, all_axes = panels(3)
    parts = [
        ("The paper's recipe", runs.paper.curves("renin"), RENIN),
        ("The ODE at its parameters", runs.paper.curves("renin", "ode"), "secreted renin (model units)"),
        ("The default method", runs.default.curves("renin"), RENIN),
    ]
    for axes, (title, curves, label) in zip(all_axes, parts, strict=True):
        for dose, colour, dash in zip(
            curves, colormaps["viridis"]([0, 0.3, 0.6, 0.85]), ["-", "--", "-.", ":"], strict=True
        ):
            axes.plot(curves[dose].loc[:until], dash, color=colour, linewidth=1.8, label=f"{dose:g} mg/dL")
        axes.set(title=title, xlabel="time (h)", ylabel=label)
    return figure


def residuals(runs: Runs) -> Figure:
    figure, (plain, standard, quantiles) = panels(3)
    for run in (runs.paper, runs.default):
        values, look = run.table("residuals")["residual"].to_numpy(), _look(run.method)
        plain.plot(values, **look)
        standard.plot(values / values.std(), **look)
        quantiles.plot(*stats.probplot(stats.zscore(values), fit=False), **look)
    for axes, label in ((plain, "observed - predicted (fold)"), (standard, "residual over the residuals' SD")):
        axes.axhline(0, color="black", linewidth=0.6)
        axes.set_xticks(range(4), ["0", "0.3", "3", "30"])
        axes.set(xlabel=DOSE, ylabel=label)
    quantiles.axline((0, 0), slope=1, color="black", linewidth=0.6)
    quantiles.set(xlabel="normal quantile", ylabel="standardised residual")
    return figure


def members(sweeps: Mapping[str, Mapping[str, Run]]) -> Figure:
    figure, all_axes = panels(len(sweeps), 2, (4.0, 2.9))
    for axes, (name, sweep) in zip(all_axes, sweeps.items(), strict=True):
        for place, run in enumerate(sweep.values()):
            x, accepted = place + np.linspace(-0.2, 0.2, len(run.members)), run.members["accepted"]
            axes.plot(
                x[accepted], run.members["r2"][accepted], "o", color=COLOURS["paper"], markersize=4, label="accepted"
            )
            axes.plot(x[~accepted], run.members["r2"][~accepted], "x", color="#777777", markersize=5, label="rejected")
        axes.set_xticks(range(len(sweep)), [f"{label}\n({run.accepted})" for label, run in sweep.items()])
        axes.set(xlabel=f"{name} (accepted)", ylabel="R² of each member")
    return figure


def losses(runs: Runs) -> Figure:
    history, names = runs.paper.table("history"), ["data", "physics", "initial", "parameter", "synthetic", "biological"]
    figure, all_axes = panels(len(names), 3, (3.2, 2.3))
    for axes, name in zip(all_axes, names, strict=True):
        for _, member in history[history["name"] == name].groupby("seed"):
            axes.semilogy(member["step"], member["value"], color=COLOURS["paper"], alpha=0.5, linewidth=0.8)
        axes.set(xlabel="epoch", ylabel=f"{name} loss")
    return figure


def draw(claims: Claims, runs: Runs) -> None:
    main = {
        "paper's recipe ± 1.96 SD": runs.paper,
        "default method": runs.default,
        "default, equal weights": runs.equal,
    }
    ablations = {
        "ramps": runs.ramps,
        "physics weight": {"0": runs.no_physics, "5": runs.paper},
        "hidden layers": runs.depths,
        "collocation points": runs.points,
    }
    claims.figure("comparison", "Figure 2: fit and held-out error.", comparison(runs))
    claims.figure("pareto", "Figure 3: each member's fit against its distance from the targets.", pareto(runs))
    claims.figure("dose_response", "Figure 4: the dose response.", dose_response(runs, main))
    claims.figure(
        "time_courses", "Figure 5: time courses, with the ODE's solution beside them.", time_courses(runs, 48)
    )
    claims.figure("residuals", "Figure 6: residuals and their Q-Q plot.", residuals(runs))
    claims.figure("losses", "Section 4.2: each member's unweighted losses.", losses(runs))
    claims.figure("synthetic_weight", "Table 10: the synthetic weight.", members({"synthetic weight": runs.weights}))
    claims.figure("ablations", "The supplement's ablations, and the run without physics.", members(ablations))
    claims.figure("long_run", "Section 3.5: the long run.", time_courses(runs, np.inf))
    claims.figure(
        "dropout", "Equation 19: Monte Carlo dropout.", dose_response(runs, {"100 passes ± 1.96 SD": runs.dropout})
    )
    claims.figure("variants", "Two variants of the model, with equal weights.", dose_response(runs, runs.variants))
    claims.figure("sobol", "The supplement's Sobol indices, at 24 h and 3 mg/dL.", indices(runs.sobol))
