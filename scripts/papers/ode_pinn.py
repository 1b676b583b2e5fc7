"""The claims of the paper on tumor growth, gene expression and an epidemic. All of its data are simulated.

Each claim's `rule` puts its condition into words.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from pinnbio.user_files import read_yaml
from scripts.papers import ode_pinn_figures as figures
from scripts.papers.claims import Claims
from scripts.papers.folders import read, sweep_folders

GOOD_FIT = 0.02  # a test RMSE below this share of the largest value cannot be seen in the paper's plots
GOOD_ESTIMATE = 0.01  # the same for a parameter's relative error


@dataclass(frozen=True)
class _Model:
    """What the paper shows of one model."""

    name: str
    forward_figure: int
    flat_from: int  # the epoch from which the forward problem's loss is flat
    stops_at: int
    inverse_figure: int
    settles_at: int  # the epoch from which the inverse problem's parameters stay put


@dataclass(frozen=True)
class _Tuning:
    """A setting that the paper varies, in our sweep `tune_NAME`."""

    name: str
    key: str
    label: str
    chosen: str  # by the paper


MODELS = (
    _Model("tumor", forward_figure=4, flat_from=500, stops_at=1033, inverse_figure=5, settles_at=1000),
    _Model("gene", forward_figure=7, flat_from=800, stops_at=2506, inverse_figure=8, settles_at=10_000),
    _Model("sir", forward_figure=9, flat_from=2000, stops_at=3175, inverse_figure=10, settles_at=7500),
)
TUNINGS = (
    _Tuning("depth", "paper.depth", "hidden layers", chosen="3"),
    _Tuning("rate", "paper.learning_rate", "learning rate", chosen="0.001"),
    _Tuning("activation", "paper.activation", "activation", chosen="gelu"),
    _Tuning("weight", "loss.physics", "physics weight, at data weight 0.7", chosen="0.3"),
)


def _test_error(folder: Path) -> float:
    """Return the RMSE on the test points, over the largest value."""
    rmse = read(folder, "metrics", "paper")["test_rmse"].iloc[0]
    return float(rmse / read(folder, "residuals")["observed"].max())


def _parameter_errors(folder: Path, truth: pd.Series) -> pd.Series:
    """Return each member's largest relative error in a parameter."""
    estimates = read(folder, "members", "paper")[truth.index]
    return (estimates / truth - 1).abs().max(axis=1)


def _first_flat_epoch(losses: pd.DataFrame) -> float:
    """Return the first epoch at which one member's loss is within 10 times its lowest."""
    is_flat = losses["value"] < 10 * losses["value"].min()
    return float(losses["step"][is_flat].min())


def _forward(claims: Claims, folder: Path, model: _Model, solves: Mapping[str, Path]) -> None:
    heading = f"Figure {model.forward_figure}: {model.name}"
    error = _test_error(folder)
    claims.check(
        f"{heading}, the forward fit generalises",
        published="yes",
        reproduced=error,
        holds=error < GOOD_FIT,
        rule=f"the test RMSE is under {GOOD_FIT:.0%} of the largest value",
    )
    by_member = read(folder, "history").query("name == 'total'").groupby("seed")
    flat_from = by_member.apply(_first_flat_epoch).median()
    claims.check(
        f"{heading}, epoch from which the loss is flat",
        published=model.flat_from,
        reproduced=flat_from,
        holds=flat_from <= model.flat_from,
        rule="the loss is within 10 times its lowest by that epoch",
    )
    claims.untestable(
        f"{heading}, epoch of stopping",
        published=model.stops_at,
        reproduced=by_member["step"].max() + 1,
        reason="It depends on unpublished random weights. Our patience watches validation points, not the test set.",
    )

    def gap_from_solver(method: str) -> float:
        return float(read(solves[f"{model.name}, {method}"], "metrics")["ode_mismatch"].max())

    claims.untestable(
        f"True forward solve: {model.name}, gap from the solver",
        reproduced=gap_from_solver("paper"),
        default=gap_from_solver("pinn"),
        reason="The paper's forward runs are trained on the solution. "
        "These use the equations and the initial state alone.",
    )
    claims.figure(f"{model.name}_forward", f"{heading}, the forward problem (simulated data).", figures.forward(folder))


def _inverse(claims: Claims, folder: Path, model: _Model, truth: pd.Series) -> None:
    heading = f"Figure {model.inverse_figure}: {model.name}"
    trace = read(folder, "history", "paper").query("kind == 'parameter'")
    trace = trace.assign(error=(trace["value"] / trace["name"].map(truth) - 1).abs())
    adam = trace[trace["step"] < read_yaml(folder / "config.yaml")["paper"]["epochs"]]
    last_epoch = adam[adam["step"] == adam["step"].max()]
    after_adam = last_epoch.groupby("name")["error"].mean().max()

    estimates = read(folder, "members", "paper")[truth.index].mean()
    claims.check(
        f"{heading}, {', '.join(truth.index)}",
        published=truth,
        reproduced=estimates,
        default=read(folder, "members", "pinn")[truth.index].mean(),
        holds=(estimates / truth - 1).abs().max() < GOOD_ESTIMATE,
        rule=f"all are within {GOOD_ESTIMATE:.0%}",
        note=f"The networks alone, after L-BFGS. At the end of the paper's Adam epochs they are {after_adam:.2%} off.",
    )
    settles_at = trace[trace["error"] > 0.05].groupby("seed")["step"].max().median()
    claims.check(
        f"{heading}, epoch of settling",
        published=model.settles_at,
        reproduced=settles_at,
        holds=settles_at <= model.settles_at,
        rule="all stay within 5% from that epoch on",
        note="Ours are learned on a log scale.",
    )
    figure = figures.inverse(folder, truth)
    claims.figure(f"{model.name}_inverse", f"{heading}, the inverse problem (simulated data).", figure)


def _tuning(claims: Claims, out: Path, truth: pd.Series) -> None:
    errors = {}
    for tuning in TUNINGS:
        folders = sweep_folders(out / f"tune_{tuning.name}", tuning.key)
        errors[tuning.label] = {value: _parameter_errors(folder, truth) for value, folder in folders.items()}
        medians = pd.Series({value: members.median() for value, members in errors[tuning.label].items()})
        claims.check(
            f"Section 4: best {tuning.label}",
            published=tuning.chosen,
            reproduced=[f"{value}: {error:.2%}" for value, error in medians.items()],
            holds=medians[tuning.chosen] < max(GOOD_ESTIMATE, 2 * medians.min()),
            rule=f"its parameter error is under {GOOD_ESTIMATE:.0%}, or within twice the best",
        )
        if tuning.name == "activation":
            worst = medians.idxmax()
            claims.check(
                "Section 4: worst activation",
                published="sigmoid",
                reproduced=worst,
                holds=worst == "sigmoid",
                rule="it is the same",
            )
    caption = "Section 4: Table 1's settings varied, on the tumor's inverse problem."
    claims.figure("tuning", caption, figures.tuning(errors))


def _poor_setup(claims: Claims, out: Path) -> None:
    folder = out / "poor_setup"
    error = _test_error(folder)
    claims.check(
        "Figure 6: the poor set-up fails",
        published="yes",
        reproduced=error,
        holds=error > GOOD_FIT,
        rule=f"its test error after 4000 epochs is over {GOOD_FIT:.0%} of the largest value",
        note=f"Table 1's set-up gives {_test_error(out / 'tumor_forward'):.2g}.",
    )
    claims.figure("poor_setup", "Figure 6: the deliberately poor set-up (simulated data).", figures.forward(folder))


def judge(out: Path) -> Claims:
    summary = (
        "Using Physics-Informed Neural Networks for Modeling Biological and Epidemiological Dynamical Systems. "
        "All data are simulated without noise. 'reproduced' is the mean of three networks of Table 1, with scaled "
        "states and an 80/20 split. The paper gives no errors, so most rules are ours."
    )
    claims = Claims("ode_pinn", "The ODE-PINN paper", summary)
    solves = sweep_folders(out / "solve", "model", "method")
    inverses = sweep_folders(out / "inverse", "model")

    def true_parameters(model: str) -> pd.Series:
        return read(solves[f"{model}, pinn"], "truth").set_index("parameter")["value"].astype(np.float64)

    for model in MODELS:
        _forward(claims, out / f"{model.name}_forward", model, solves)
        _inverse(claims, inverses[model.name], model, true_parameters(model.name))
    _tuning(claims, out, true_parameters("tumor"))
    _poor_setup(claims, out)
    claims.figure("solve", "The true forward solve, against the solver.", figures.solves(solves))
    return claims
