"""The renin paper's claims on how well its networks fit, and on their parameters."""

import numpy as np

from scripts.papers.claims import Claims
from scripts.papers.folders import read
from scripts.papers.renin_runs import SPAN, Fit, Runs

# These are about the paper's own spread between members.
R2_TOLERANCE = 0.05
ERROR_TOLERANCE = 0.01

FITTED = np.array([0.976, 0.938, 0.880, 0.907])  # the paper's response to each dose, at 24 h
FINAL_LOSSES = {
    "data": 0.016,
    "physics": 4.6e-5,
    "initial": 1e-4,
    "synthetic": 0.008,
    "biological": 0.002,
    "parameter": 0.003,
    "total": 0.04,
}
HILL = ["IC50", "h"]  # the parameters of the dose response
RATES = {
    "k_nuclear": 3.95,
    "k_deg_renin": 1.15,
    "k_secretion": 1.51,
    "k_synth_renin": 1.31,
    "k_translation": 2.28,
    "k_deg_GR": 1.12,
}


def _data(claims: Claims, runs: Runs) -> None:
    observed = runs.paper.table("residuals")["observed"]
    claims.near("Table 4: normalised medians", [1, 0.915, 0.847, 0.915], observed, tolerance=0.001)
    claims.untestable(
        "Table 4: p-values against control",
        published=[0.0039, 0.0039, 0.0391],
        reason="The replicates are not published.",
    )


def _goodness_of_fit(claims: Claims, runs: Runs) -> None:
    default = runs.unweighted_default.metrics

    def column(label: str, fit: Fit, r2: float, rmse: float, mae: float, note: str = "") -> None:
        errors = ["rmse", "mae"]
        claims.near(f"Table 6: R², {label}", r2, fit.metrics["r2"], R2_TOLERANCE, default["r2"], note)
        claims.near(
            f"Table 6: RMSE and MAE, {label}", [rmse, mae], fit.metrics[errors], ERROR_TOLERANCE, default[errors]
        )

    column("SW 0.3", runs.paper, r2=0.803, rmse=0.024, mae=0.022)
    column("SW 0.5", runs.synthetic_weights["0.5"], r2=0.759, rmse=0.027, mae=0.025)
    ode_note = "Fitted from time 0 at each dose, the ODE reaches the best R² of any monotone curve."
    column("ODE fit", runs.unweighted_ode, r2=-0.220, rmse=0.060, mae=0.052, note=ode_note)
    claims.near(
        "Table 6: R², best member",
        published=0.891,
        reproduced=runs.paper.best["r2"],
        default=default["r2"],
        tolerance=R2_TOLERANCE,
        note="An R² above 0.81 needs a curve that rises with dose, which no solution of Equations 1 to 9 does.",
    )
    metrics = runs.paper.metrics
    claims.check(
        "Table 6: goals",
        published=[0.70, 0.028],
        reproduced=metrics[["r2", "rmse"]],
        default=default[["r2", "rmse"]],
        holds=metrics["r2"] >= 0.7 and metrics["rmse"] <= 0.028,
        rule="R² is at least 0.70 and RMSE at most 0.028",
    )


def _information_criteria(claims: Claims, runs: Runs) -> None:
    for criterion, published in {"aic": [3.2, 245.3], "bic": [43.8, 256.8]}.items():
        network = runs.paper.metrics[criterion]
        ode = runs.weighted_ode.metrics[criterion]
        claims.check(
            f"Table 6: {criterion.upper()}, network and ODE fit",
            published=published,
            reproduced=[network, ode],
            default=runs.default.metrics[criterion],
            holds=network < ode - 2,
            rule="the network's is lower than the ODE fit's by more than 2",
            note="Only differences of these criteria have a meaning, and with four points they say little.",
        )


def _curves(claims: Claims, runs: Runs) -> None:
    def ends(fit: Fit) -> np.ndarray:
        return np.ravel(fit.curves("renin").loc[[0, SPAN]].T)

    claims.near(
        "Figure 4: response at 24 h",
        published=FITTED,
        reproduced=runs.paper.table("residuals")["predicted"],
        default=runs.default.table("residuals")["predicted"],
        tolerance=0.02,
    )
    claims.near(
        "Figure 5: time courses",
        published=[0.981, 0.969, 0.941, 0.933, 0.880, 0.880, 0.903, 0.909],
        reproduced=ends(runs.paper),
        default=ends(runs.default),
        tolerance=0.03,
        note="Each dose at 0 h and 48 h. Equation 6 has secreted renin grow from 0, which these flat curves do not.",
    )
    mismatch = runs.paper.metrics["ode_mismatch"]
    claims.check(
        "Section 4.8: the curves are consistent with the ODE",
        published="yes",
        reproduced=mismatch,
        default=runs.default.metrics["ode_mismatch"],
        holds=mismatch < 0.05,
        rule="the ODE at the networks' parameters is within 5% of their curves",
    )


def _final_losses(claims: Claims, runs: Runs) -> None:
    for name, published in FINAL_LOSSES.items():
        final = runs.paper.chosen[f"loss.{name}"].median()
        claims.check(
            f"Section 4.2: final {name} loss",
            published=published,
            reproduced=final,
            holds=1 / 3 < final / published < 3,
            rule="within a factor of 3",
        )


def _table_5(claims: Claims, runs: Runs) -> None:
    chosen = runs.paper.chosen
    answer = read(runs.default.folder, "parameters").set_index("parameter").loc[HILL]

    def column(label: str, published: list[float], reproduced: object, tolerance: float, note: str = "") -> None:
        claims.near(f"Table 5: IC50 and h, {label}", published, reproduced, tolerance, answer["estimate"], note)

    pulled = "Both start at 3 and 2, move slowly and are pulled to 2.88 and 1.92."
    column("SW 0.3", [2.925, 1.950], chosen[HILL].mean(), tolerance=0.15, note=pulled)
    column("SW 0.5", [2.930, 1.981], runs.synthetic_weights["0.5"].chosen[HILL].mean(), tolerance=0.15, note=pulled)
    column("best member", [2.904, 1.934], runs.paper.best[HILL], tolerance=0.15)
    column("ODE fit", [3.12, 2.31], runs.unweighted_ode.best[HILL], tolerance=0.45)
    claims.near(
        "Table 5: gaps from the targets, SW 0.3",
        published=[0.045, 0.030],
        reproduced=chosen[["IC50 gap", "h gap"]].mean(),
        tolerance=0.05,
        note="The published gaps are plain differences.",
    )
    claims.check(
        "Table 5: ± as a precision",
        published=[0.012, 0.009],
        reproduced=chosen[HILL].std(ddof=0),
        default=answer["verdict"],
        holds=(answer["verdict"] == "identified").all(),
        rule="the data determine both",
        note="The spread is that of members that share a start, as the paper itself cautions.",
    )


def _members(claims: Claims, runs: Runs) -> None:
    chosen = runs.paper.chosen
    answer = read(runs.default.folder, "parameters").set_index("parameter")
    correlation = chosen["r2"].corr(chosen["IC50 gap"] + chosen["h gap"], method="spearman")
    claims.near(
        "Figure 3: range of accepted members' R²",
        published=[0.734, 0.891],
        reproduced=chosen["r2"].agg(["min", "max"]),
        tolerance=R2_TOLERANCE,
        note=f"Rank correlation with the gap: {correlation:.2f}.",
    )
    claims.untestable(
        "Section 5.1: rates",
        published=list(RATES.values()),
        reproduced=chosen[list(RATES)].mean(),
        default=list(answer["verdict"][list(RATES)].unique()),
        reason=f"The data determine none of {', '.join(RATES)}; ours stay near their starts.",
    )
    ic50, h = chosen[HILL].mean()
    claims.check(
        "Section 3.5: literature ranges",
        published="announced",
        reproduced=[ic50, h],
        default=answer["estimate"][HILL],
        holds=1 <= ic50 <= 10 and 1 <= h <= 3,
        rule="IC50 is in 1-10 and h in 1-3",
    )


def add_claims(claims: Claims, runs: Runs) -> None:
    _data(claims, runs)
    _goodness_of_fit(claims, runs)
    _information_criteria(claims, runs)
    _curves(claims, runs)
    _final_losses(claims, runs)
    _table_5(claims, runs)
    _members(claims, runs)
