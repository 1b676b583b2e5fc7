"""The renin paper's claims on cross-validation, plausibility and residuals."""

import numpy as np

from scripts.papers.claims import Claims, show
from scripts.papers.renin_fit import FITTED, R2_TOLERANCE
from scripts.papers.renin_runs import SPAN, Runs
from scripts.papers.statistics import residual_moments, residual_tests

LODO_TOLERANCE = 0.05  # a third of the fall in renin that the data show
ROUNDING = 0.005  # of statistics that are worked out again from the paper's rounded residuals

RESIDUALS = np.array([0.0243, -0.0235, -0.0335, 0.0075])  # the paper's, at each dose
TABLE_8 = {
    "Shapiro-Wilk": (0.931, 0.601),
    "Jarque-Bera": (0.478, 0.787),
    "Durbin-Watson": (1.752,),
    "runs": (-1.22, 0.221),
}
TABLE_9 = {
    "mean and SD": (-0.0063, 0.0233),
    "least and most": (-0.0335, 0.0243),
    "quartiles": (-0.0260, -0.0080, 0.0117),
    "skewness and excess kurtosis": (0.121, -1.677),
}

# The gates of the built-in model, applied to the last 12 hours of a run to 480 h.
LATE_HOURS = 468
MOST_LATE_SD = 0.06
MOST_RENIN = 1.8


def _cross_validation(claims: Claims, runs: Runs) -> None:
    plain = runs.plain_network
    claims.near("Table 7: plain network, training R²", 0.973, plain.metrics["r2"], R2_TOLERANCE)
    claims.near("Table 7: plain network, LODO errors", [0.065, 0.050, 0.107, 0.233], plain.held_out, LODO_TOLERANCE)
    claims.near(
        "Section 4.10: LODO errors",
        published=[0.076, 0.060, 0.089, 0.728],
        reproduced=runs.paper.held_out,
        default=runs.default.held_out,
        tolerance=LODO_TOLERANCE,
        note="At doses 0, 0.3, 3 and 30. The default method has no fold at the control.",
    )
    claims.near(
        "Table 7: mean LODO error, PINN and plain network",
        published=[0.238, 0.114],
        reproduced=[runs.paper.held_out.mean(), plain.held_out.mean()],
        default=runs.default.held_out.mean(),
        tolerance=LODO_TOLERANCE,
        note=f"Predicting the mean of the other doses errs by {runs.mean_of_others.held_out.mean():.3f}.",
    )
    claims.untestable(
        "LODO on the treated doses, PINN and ODE fit",
        reproduced=[runs.paper.metrics["lodo_error"], runs.weighted_ode.metrics["lodo_error"]],
        default=runs.default.metrics["lodo_error"],
        reason="The paper gives none for the ODE.",
    )


def _plausibility(claims: Claims, runs: Runs) -> None:
    passes = runs.paper.chosen.filter(like="gate.").all(axis=1)
    claims.check(
        "Section 4.11: accepted members pass all six checks",
        published="yes",
        reproduced=f"{passes.sum()}/{len(passes)}",
        default=runs.default.accepted,
        holds=passes.all(),
        rule="all do",
    )
    imbalance = runs.paper.receptor_imbalance()
    claims.check(
        "Section 3.5: receptor mass balance",
        published="announced",
        reproduced=imbalance,
        default=runs.default.receptor_imbalance(),
        holds=imbalance < 0.05,
        rule=f"it closes within 5% over {SPAN} h",
    )
    late = runs.paper.curves("renin").loc[LATE_HOURS:]
    claims.check(
        "Section 3.5: the long run, at 480 h",
        published="stable",
        reproduced=late.iloc[-1],
        default=runs.default.curves("renin").iloc[-1],
        holds=late.std().max() <= MOST_LATE_SD and late.max(axis=None) <= MOST_RENIN,
        rule="the curves pass the range and steadiness gates there",
    )


def _dropout(claims: Claims, runs: Runs) -> None:
    dropout = runs.dropout
    claims.untestable(
        "Equation 19: Monte Carlo dropout",
        reproduced=dropout.curves("renin", "high").loc[24] - dropout.curves("renin").loc[24],
        reason="The paper gives no result. Ours are 1.96 SD at each dose; dropout gives the parameters no spread. "
        f"Trained with it, the networks reach R² {dropout.metrics['r2']:.2f}.",
    )


def _residuals(claims: Claims, runs: Runs) -> None:
    """Compare the residuals, and check the paper's statistics against its own residuals, with ours beside them."""
    ours = runs.paper.table("residuals")
    default = runs.default.table("residuals")
    claims.near("Figure 6: residuals", RESIDUALS, ours["residual"], tolerance=0.02, default=default["residual"])

    our_tests = residual_tests(ours["residual"].to_numpy(), ours["predicted"].to_numpy())
    default_tests = residual_tests(default["residual"].to_numpy(), default["predicted"].to_numpy())
    for name, recomputed in residual_tests(RESIDUALS, FITTED).items():
        note = f"From the paper's residuals; ours give {show(our_tests[name])}."
        if name == "runs":
            note += " Their signs, + - - +, make three runs, for which z is 0."
        if name in TABLE_8:
            claims.near(f"Table 8: {name}", TABLE_8[name], recomputed, ROUNDING, default_tests[name], note)
        else:
            claims.untestable(
                f"Section 3.5: {name}",
                published="announced",
                reproduced=recomputed,
                default=default_tests[name],
                reason=f"The paper gives no result. {note}",
            )

    our_moments = residual_moments(ours["residual"].to_numpy())
    default_moments = residual_moments(default["residual"].to_numpy())
    for name, recomputed in residual_moments(RESIDUALS).items():
        note = f"From the paper's residuals; ours give {show(our_moments[name])}."
        claims.near(f"Table 9: {name}", TABLE_9[name], recomputed, ROUNDING, default_moments[name], note)


def add_claims(claims: Claims, runs: Runs) -> None:
    _cross_validation(claims, runs)
    _plausibility(claims, runs)
    _dropout(claims, runs)
    _residuals(claims, runs)
