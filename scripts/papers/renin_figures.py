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
from scripts.papers.renin_runs import SPAN, Fit, Runs

DOSES = (0, 0.3, 3, 30)
DOSE = "dexamethasone (mg/dL)"
RENIN = "renin (fold of control)"
METHOD_NAMES = {
    "paper": "paper's recipe",
    "pinn": "default method",
    "nn": "plain network",
    "de": "ODE fit",
    "mean": "mean of the others",
}
REJECTED_COLOUR = "#777777"
RESPONSE_STYLES = (("#D55E00", "-"), ("#0072B2", "--"), ("#009E73", ":"))  # a colour and a dash for each curve
DOSE_COLOURS = colormaps["viridis"]([0, 0.3, 0.6, 0.85])
DOSE_DASHES = ("-", "--", "-.", ":")


def _points_of(fit: Fit) -> dict[str, Any]:
    """Return the style of a method's points."""
    method = fit.method
    return {"color": COLOURS[method], "marker": MARKERS[method], "label": METHOD_NAMES[method], "linestyle": "none"}


def _label_doses(axes: Axes) -> None:
    """Label the places 0, 1, 2 and 3 with the doses."""
    axes.set_xticks(range(len(DOSES)), [f"{dose:g}" for dose in DOSES])


def comparison(runs: Runs) -> Figure:
    """Draw each method's fit, and its errors on the doses that were left out."""
    fitted = {"recipe": runs.paper, "plain": runs.plain_network, "ODE": runs.weighted_ode, "default": runs.default}
    validated = fitted | {"mean": runs.mean_of_others}
    figure, (r2, rmse, mean_error, by_dose) = panels(4, 2, (4.0, 2.9))
    for place, fit in enumerate(fitted.values()):
        r2.plot(place, fit.metrics["r2"], **_points_of(fit))
        rmse.plot(place, fit.metrics["rmse"], **_points_of(fit))
    for place, fit in enumerate(validated.values()):
        errors = fit.held_out
        side_by_side = 0.12 * (place - len(validated) // 2)
        mean_error.plot(place, errors[errors.index > 0].mean(), **_points_of(fit))
        by_dose.plot(np.searchsorted(DOSES, errors.index) + side_by_side, errors, **_points_of(fit))

    def label(axes: Axes, quantity: str, methods: list[str]) -> None:
        top = 1.15 * max(axes.get_ylim()[1], 1e-3)
        axes.set_xticks(range(len(methods)), methods)
        axes.set(ylabel=quantity, xlim=(-0.5, len(methods) - 0.5), ylim=(0, top))

    label(r2, "R² at 24 h", list(fitted))
    label(rmse, "RMSE at 24 h (fold)", list(fitted))
    label(mean_error, "mean error on held-out\ntreated doses (fold)", list(validated))
    by_dose.set(xlabel=f"held-out {DOSE}", ylabel="error (fold)", ylim=(0, None))
    _label_doses(by_dose)
    return figure


def pareto(runs: Runs) -> Figure:
    """Draw each member's fit against its parameters' distance from the targets."""
    members = runs.paper.members
    members = members.assign(gap=members["IC50 gap"] + members["h gap"])
    accepted = members[members["accepted"]]
    rejected = members[~members["accepted"]]
    by_gap = accepted.sort_values("gap")
    front = by_gap[by_gap["r2"] >= by_gap["r2"].cummax()]

    figure, (axes,) = panels(1)
    axes.plot(accepted["gap"], accepted["r2"], "o", color=COLOURS["paper"], label="accepted")
    axes.plot(rejected["gap"], rejected["r2"], "x", color=REJECTED_COLOUR, label="rejected")
    axes.step(front["gap"], front["r2"], where="post", color=COLOURS["paper"], linewidth=1, label="Pareto front")
    axes.set(xlabel="|IC50 - 2.88 mg/dL| + |h - 1.92|", ylabel="R² of the member")
    return figure


def dose_response(runs: Runs, fits: Mapping[str, Fit]) -> Figure:
    """Draw the data with these fits' dose responses, given by their labels. Networks get their bands."""
    figure, (axes,) = panels(1)
    for (label, fit), (colour, dash) in zip(fits.items(), RESPONSE_STYLES, strict=False):
        curve = fit.table("dose_response")
        axes.plot(curve["dex"], curve["value"], dash, color=colour, label=label)
        if fit.method == "paper":
            axes.fill_between(curve["dex"], curve["low"], curve["high"], color=colour, alpha=0.2, linewidth=0)
    data = runs.default.table("residuals")
    axes.errorbar(data["dex"], data["observed"], data["sd"], fmt="o", color="black", capsize=2, label="median ± SE")
    axes.set_xscale("symlog", linthresh=0.1, linscale=0.7)
    axes.set(xlabel=DOSE, ylabel=f"{RENIN} at 24 h", xlim=(-0.02, 45))
    return figure


def time_courses(runs: Runs, until: float) -> Figure:
    """Draw renin over time at each dose: the recipe's, the ODE's at its parameters, and the default method's."""
    parts = [
        ("The paper's recipe", runs.paper.curves("renin"), RENIN),
        ("The ODE at its parameters", runs.paper.curves("renin", "ode"), "secreted renin (model units)"),
        ("The default method", runs.default.curves("renin"), RENIN),
    ]
    figure, all_axes = panels(len(parts))
    for axes, (title, curves, quantity) in zip(all_axes, parts, strict=True):
        for dose, colour, dash in zip(curves, DOSE_COLOURS, DOSE_DASHES, strict=True):
            axes.plot(curves[dose].loc[:until], dash, color=colour, linewidth=1.8, label=f"{dose:g} mg/dL")
        axes.set(title=title, xlabel="time (h)", ylabel=quantity)
    return figure


def residuals(runs: Runs) -> Figure:
    """Draw the residuals by dose, plain and standardised, and their Q-Q plot."""
    figure, (plain, standardised, quantiles) = panels(3)
    for fit in (runs.paper, runs.default):
        values = fit.table("residuals")["residual"].to_numpy()
        plain.plot(values, **_points_of(fit))
        standardised.plot(values / values.std(), **_points_of(fit))
        quantiles.plot(*stats.probplot(stats.zscore(values), fit=False), **_points_of(fit))
    for axes, quantity in ((plain, "observed - predicted (fold)"), (standardised, "residual over the residuals' SD")):
        axes.axhline(0, color="black", linewidth=0.6)
        _label_doses(axes)
        axes.set(xlabel=DOSE, ylabel=quantity)
    quantiles.axline((0, 0), slope=1, color="black", linewidth=0.6)
    quantiles.set(xlabel="normal quantile", ylabel="standardised residual")
    return figure


def members_by_setting(sweeps: Mapping[str, Mapping[str, Fit]]) -> Figure:
    """Draw every member's R², with a panel for each setting and a column for each of its values."""
    figure, all_axes = panels(len(sweeps), 2, (4.0, 2.9))
    for axes, (setting, fits) in zip(all_axes, sweeps.items(), strict=True):
        for place, fit in enumerate(fits.values()):
            r2 = fit.members["r2"]
            accepted = fit.members["accepted"]
            x = place + np.linspace(-0.2, 0.2, len(r2))
            axes.plot(x[accepted], r2[accepted], "o", color=COLOURS["paper"], markersize=4, label="accepted")
            axes.plot(x[~accepted], r2[~accepted], "x", color=REJECTED_COLOUR, markersize=5, label="rejected")
        axes.set_xticks(range(len(fits)), [f"{value}\n({fit.accepted})" for value, fit in fits.items()])
        axes.set(xlabel=f"{setting} (accepted)", ylabel="R² of each member")
    return figure


def losses(runs: Runs) -> Figure:
    """Draw each member's losses in training."""
    history = runs.paper.table("history")
    names = ["data", "physics", "initial", "parameter", "synthetic", "biological"]
    figure, all_axes = panels(len(names), 3, (3.2, 2.3))
    for axes, name in zip(all_axes, names, strict=True):
        for _, member in history[history["name"] == name].groupby("seed"):
            axes.semilogy(member["step"], member["value"], color=COLOURS["paper"], alpha=0.5, linewidth=0.8)
        axes.set(xlabel="epoch", ylabel=f"{name} loss")
    return figure


def draw(claims: Claims, runs: Runs) -> None:
    """Add all the figures."""
    main = {
        "paper's recipe ± 1.96 SD": runs.paper,
        "default method": runs.default,
        "default, equal weights": runs.unweighted_default,
    }
    weights = {"synthetic weight": runs.synthetic_weights}
    ablations = {
        "ramps": runs.ramps,
        "physics weight": {"0": runs.no_physics, "5": runs.paper},
        "hidden layers": runs.depths,
        "collocation points": runs.collocation_points,
    }
    dropout = {"100 passes ± 1.96 SD": runs.dropout}
    add = claims.figure
    add("comparison", "Figure 2: fit and held-out error.", comparison(runs))
    add("pareto", "Figure 3: each member's fit against its distance from the targets.", pareto(runs))
    add("dose_response", "Figure 4: the dose response.", dose_response(runs, main))
    add("time_courses", "Figure 5: time courses, with the ODE's solution beside them.", time_courses(runs, SPAN))
    add("residuals", "Figure 6: residuals and their Q-Q plot.", residuals(runs))
    add("losses", "Section 4.2: each member's unweighted losses.", losses(runs))
    add("synthetic_weight", "Table 10: the synthetic weight.", members_by_setting(weights))
    add("ablations", "The supplement's ablations, and the run without physics.", members_by_setting(ablations))
    add("long_run", "Section 3.5: the long run.", time_courses(runs, np.inf))
    add("dropout", "Equation 19: Monte Carlo dropout.", dose_response(runs, dropout))
    add("variants", "Two variants of the model, with equal weights.", dose_response(runs, runs.variants))
    add("sobol", "The supplement's Sobol indices, at 24 h and 3 mg/dL.", indices(runs.sobol))
