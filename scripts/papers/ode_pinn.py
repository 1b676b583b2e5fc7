"""The claims of the paper on tumor growth, gene expression and an epidemic. All of its data are simulated."""

from pathlib import Path

import numpy as np
import pandas as pd

from pinnbio.schema import read_yaml
from scripts.papers import ode_pinn_figures as figures
from scripts.papers.claims import Claims, jobs, read

# The paper's figure, the epoch from which its loss is flat, and the one at which it stops.
FORWARD = {"tumor": (4, 500, 1033), "gene": (7, 800, 2506), "sir": (9, 2000, 3175)}
INVERSE = {"tumor": (5, 1000), "gene": (8, 10_000), "sir": (10, 7500)}  # its figure, and the epoch of settling
TUNING = {
    "depth": ("paper.depth", "hidden layers", "3"),
    "rate": ("paper.learning_rate", "learning rate", "0.001"),
    "activation": ("paper.activation", "activation", "gelu"),
    "weight": ("loss.physics", "physics weight, at data weight 0.7", "0.3"),
}


def _test_error(folder: Path) -> float:
    """The RMSE on the test points, over the largest value."""
    return float(read(folder, "metrics", "paper")["test_rmse"].iloc[0] / read(folder, "residuals")["observed"].max())


def _errors(folder: Path, truth: pd.Series) -> pd.Series:
    """Each member's largest relative error in a parameter."""
    return (read(folder, "members", "paper")[truth.index] / truth - 1).abs().max(axis=1)


def _forward(claims: Claims, out: Path, model: str, solves: dict[str, Path]) -> None:
    folder, (number, flat, stop) = out / f"{model}_forward", FORWARD[model]
    solver_gap = {
        method: read(solves[f"{model}, {method}"], "metrics")["ode_mismatch"].max() for method in ("pinn", "paper")
    }
    error, rule = _test_error(folder), "the test RMSE is under 2% of the largest value"
    claims.check(f"Figure {number}: {model}, the forward fit generalises", "yes", error, error < 0.02, rule)
    total = read(folder, "history").query("name == 'total'").groupby("seed")
    levelled = total.apply(lambda one: one["step"][one["value"] < 10 * one["value"].min()].min()).median()
    rule = "the loss is within 10 times its lowest by that epoch"
    claims.check(f"Figure {number}: {model}, epoch from which the loss is flat", flat, levelled, levelled <= flat, rule)
    reason = "It depends on unpublished random weights. Our patience watches validation points, not the test set."
    claims.untestable(f"Figure {number}: {model}, epoch of stopping", stop, total["step"].max() + 1, reason)
    reason = (
        "The paper's forward runs are trained on the solution. These use the equations and the initial state alone."
    )
    claims.untestable(
        f"True forward solve: {model}, gap from the solver", None, solver_gap["paper"], reason, solver_gap["pinn"]
    )
    claims.figure(
        f"{model}_forward", f"Figure {number}: {model}, the forward problem (simulated data).", figures.forward(folder)
    )


def _inverse(claims: Claims, folder: Path, model: str, truth: pd.Series) -> None:
    number, epoch = INVERSE[model]
    found = {method: read(folder, "members", method)[truth.index].mean() for method in ("paper", "pinn")}
    error = (found["paper"] / truth - 1).abs().max()
    trace = read(folder, "history", "paper").query("kind == 'parameter'")
    trace = trace.assign(error=(trace["value"] / trace["name"].map(truth) - 1).abs())
    adam = trace[trace["step"] < read_yaml(folder / "config.yaml")["paper"]["epochs"]]
    unpolished = adam[adam["step"] == adam["step"].max()].groupby("name")["error"].mean().max()
    note = f"The networks alone, after L-BFGS. At the end of the paper's Adam epochs they are {unpolished:.2%} off."
    claims.check(
        f"Figure {number}: {model}, {', '.join(truth.index)}",
        truth,
        found["paper"],
        error < 0.01,
        "all are within 1%",
        found["pinn"],
        note,
    )
    settled = trace[trace["error"] > 0.05].groupby("seed")["step"].max().median()
    rule = "all stay within 5% from that epoch on"
    claims.check(
        f"Figure {number}: {model}, epoch of settling",
        epoch,
        settled,
        settled <= epoch,
        rule,
        note="Ours are learned on a log scale.",
    )
    claims.figure(
        f"{model}_inverse",
        f"Figure {number}: {model}, the inverse problem (simulated data).",
        figures.inverse(folder, truth),
    )


def _tuning(claims: Claims, out: Path, truth: pd.Series) -> None:
    errors = {}
    for name, (key, label, chosen) in TUNING.items():
        errors[label] = {value: _errors(folder, truth) for value, folder in jobs(out / f"tune_{name}", key).items()}
        medians = pd.Series({value: members.median() for value, members in errors[label].items()})
        listing = [f"{value}: {error:.2%}" for value, error in medians.items()]
        rule = "its parameter error is under 1%, or within twice the best"
        claims.check(f"Section 4: best {label}", chosen, listing, medians[chosen] < max(0.01, 2 * medians.min()), rule)
        if name == "activation":
            claims.check(
                "Section 4: worst activation",
                "sigmoid",
                medians.idxmax(),
                medians.idxmax() == "sigmoid",
                "it is the same",
            )
    claims.figure(
        "tuning", "Section 4: Table 1's settings varied, on the tumor's inverse problem.", figures.tuning(errors)
    )
    poor, good = (_test_error(out / name) for name in ("poor_setup", "tumor_forward"))
    rule = "its test error after 4000 epochs is over 2% of the largest value"
    claims.check(
        "Figure 6: the poor set-up fails", "yes", poor, poor > 0.02, rule, note=f"Table 1's set-up gives {good:.2g}."
    )
    claims.figure(
        "poor_setup", "Figure 6: the deliberately poor set-up (simulated data).", figures.forward(out / "poor_setup")
    )


def judge(out: Path) -> Claims:
    lead = (
        "Using Physics-Informed Neural Networks for Modeling Biological and Epidemiological Dynamical Systems. "
        "All data are simulated without noise. 'reproduced' is the mean of three networks of Table 1, with scaled "
        "states and an 80/20 split. The paper gives no errors, so most rules are ours."
    )
    claims = Claims("ode_pinn", "The ODE-PINN paper", lead)
    solves, inverses = jobs(out / "solve", "model", "method"), jobs(out / "inverse", "model")
    truths = {
        model: read(solves[f"{model}, pinn"], "truth").set_index("parameter")["value"].astype(np.float64)
        for model in FORWARD
    }
    for model, truth in truths.items():
        _forward(claims, out, model, solves)
        _inverse(claims, inverses[model], model, truth)
    _tuning(claims, out, truths["tumor"])
    claims.figure("solve", "The true forward solve, against the solver.", figures.solves(solves))
    return claims
