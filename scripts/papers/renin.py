"""The claims of the renin paper."""

from pathlib import Path

import numpy as np
import pandas as pd

from scripts.papers import renin_figures
from scripts.papers.claims import Claims, read, show
from scripts.papers.renin_runs import Run, Runs
from scripts.papers.statistics import compare, residual_moments, residual_tests

RESIDUALS, FITTED = np.array([0.0243, -0.0235, -0.0335, 0.0075]), np.array([0.976, 0.938, 0.880, 0.907])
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
SOBOL = {
    "k_translation": 0.577,
    "k_synth_renin": 0.494,
    "k_secretion": 0.370,
    "k_deg_renin": 0.328,
    "IC50": 0.028,
    "h": 0.003,
}
R2, ERROR, MEMBERS = 0.05, 0.01, 2  # tolerances: about the paper's own spread between members


def _fit(claims: Claims, runs: Runs) -> None:
    paper, default = runs.paper, runs.equal
    observed = paper.table("residuals")
    claims.near("Table 4: normalised medians", [1, 0.915, 0.847, 0.915], observed["observed"], 0.001)
    claims.untestable(
        "Table 4: p-values against control", [0.0039, 0.0039, 0.0391], None, "The replicates are not published."
    )
    columns = {"SW 0.3": (paper, 0.803, 0.024, 0.022), "SW 0.5": (runs.weights["0.5"], 0.759, 0.027, 0.025)}
    for label, (run, r2, *errors) in (columns | {"ODE fit": (runs.ode, -0.220, 0.060, 0.052)}).items():
        note = "Fitted from time 0 at each dose, the ODE reaches the best R² of any monotone curve." * (run is runs.ode)
        claims.near(f"Table 6: R², {label}", r2, run.metrics["r2"], R2, default.metrics["r2"], note)
        ours, theirs = (one.metrics[["rmse", "mae"]].tolist() for one in (run, default))
        claims.near(f"Table 6: RMSE and MAE, {label}", errors, ours, ERROR, theirs)
    note = "An R² above 0.81 needs a curve that rises with dose, which no solution of Equations 1 to 9 does."
    claims.near("Table 6: R², best member", 0.891, paper.best["r2"], R2, default.metrics["r2"], note)
    goals = paper.metrics[["r2", "rmse"]].tolist()
    rule = "R² is at least 0.70 and RMSE at most 0.028"
    claims.check(
        "Table 6: goals",
        [0.70, 0.028],
        goals,
        goals[0] >= 0.7 and goals[1] <= 0.028,
        rule,
        default.metrics[["r2", "rmse"]],
    )
    for name, published in (("aic", [3.2, 245.3]), ("bic", [43.8, 256.8])):
        ours = [run.metrics[name] for run in (paper, Run(paper.folder, "de"))]
        note = "Only differences of these criteria have a meaning, and with four points they say little."
        rule = "the network's is lower than the ODE fit's by more than 2"
        claims.check(
            f"Table 6: {name.upper()}, network and ODE fit",
            published,
            ours,
            ours[0] < ours[1] - 2,
            rule,
            runs.default.metrics[name],
            note,
        )
    claims.near(
        "Figure 4: response at 24 h", FITTED, observed["predicted"], 0.02, runs.default.table("residuals")["predicted"]
    )
    ends = [run.curves("renin").loc[[0, 48]].to_numpy().T.ravel() for run in (paper, runs.default)]
    note = "Each dose at 0 h and 48 h. Equation 6 has secreted renin grow from 0, which these flat curves do not."
    claims.near(
        "Figure 5: time courses", [0.981, 0.969, 0.941, 0.933, 0.880, 0.880, 0.903, 0.909], ends[0], 0.03, ends[1], note
    )
    gap = paper.metrics["ode_mismatch"]
    rule = "the ODE at the networks' parameters is within 5% of their curves"
    claims.check(
        "Section 4.8: the curves are consistent with the ODE",
        "yes",
        gap,
        gap < 0.05,
        rule,
        runs.default.metrics["ode_mismatch"],
    )
    losses = {
        "data": 0.016,
        "physics": 4.6e-5,
        "initial": 1e-4,
        "synthetic": 0.008,
        "biological": 0.002,
        "parameter": 0.003,
    }
    for name, value in (losses | {"total": 0.04}).items():
        final = paper.chosen[f"loss.{name}"].median()
        claims.check(f"Section 4.2: final {name} loss", value, final, 1 / 3 < final / value < 3, "within a factor of 3")


def _parameters(claims: Claims, runs: Runs) -> None:
    paper, names = runs.paper, ["IC50", "h"]
    answer = read(runs.default.folder, "parameters").set_index("parameter")
    default, note = answer["estimate"][names], "Both start at 3 and 2, move slowly and are pulled to 2.88 and 1.92."
    for label, run, published in (("SW 0.3", paper, [2.925, 1.950]), ("SW 0.5", runs.weights["0.5"], [2.930, 1.981])):
        claims.near(f"Table 5: IC50 and h, {label}", published, run.chosen[names].mean(), 0.15, default, note)
    claims.near("Table 5: IC50 and h, best member", [2.904, 1.934], paper.best[names].tolist(), 0.15, default)
    claims.near("Table 5: IC50 and h, ODE fit", [3.12, 2.31], runs.ode.best[names].tolist(), 0.45, default)
    gaps = paper.chosen[["IC50 gap", "h gap"]].mean()
    claims.near(
        "Table 5: gaps from the targets, SW 0.3",
        [0.045, 0.030],
        gaps,
        0.05,
        note="The published gaps are plain differences.",
    )
    verdicts = answer["verdict"][names]
    note = "The spread is that of members that share a start, as the paper itself cautions."
    spread = paper.chosen[names].std(ddof=0)
    claims.check(
        "Table 5: ± as a precision",
        [0.012, 0.009],
        spread,
        (verdicts == "identified").all(),
        "the data determine both",
        verdicts,
        note,
    )
    correlation = paper.chosen["r2"].corr(paper.chosen["IC50 gap"] + paper.chosen["h gap"], method="spearman")
    claims.near(
        "Figure 3: range of accepted members' R²",
        [0.734, 0.891],
        paper.chosen["r2"].agg(["min", "max"]),
        R2,
        note=f"Rank correlation with the gap: {correlation:.2f}.",
    )
    rates = {
        "k_nuclear": 3.95,
        "k_deg_renin": 1.15,
        "k_secretion": 1.51,
        "k_synth_renin": 1.31,
        "k_translation": 2.28,
        "k_deg_GR": 1.12,
    }
    reason = f"The data determine none of {', '.join(rates)}; ours stay near their starts."
    claims.untestable(
        "Section 5.1: rates",
        list(rates.values()),
        paper.chosen[list(rates)].mean(),
        reason,
        set(answer["verdict"][list(rates)]).pop(),
    )
    ic50, h = paper.chosen[names].mean()
    claims.check(
        "Section 3.5: literature ranges",
        "announced",
        [ic50, h],
        1 <= ic50 <= 10 and 1 <= h <= 3,
        "IC50 is in 1-10 and h in 1-3",
        default,
    )


def _validation(claims: Claims, runs: Runs) -> None:
    paper, nn, default = runs.paper, runs.nn, runs.default
    claims.near("Table 7: plain network, training R²", 0.973, nn.metrics["r2"], R2)
    claims.near("Table 7: plain network, LODO errors", [0.065, 0.050, 0.107, 0.233], nn.held_out, 0.05)
    note = "At doses 0, 0.3, 3 and 30. The default method has no fold at the control."
    claims.near("Section 4.10: LODO errors", [0.076, 0.060, 0.089, 0.728], paper.held_out, 0.05, default.held_out, note)
    means = [run.held_out.mean() for run in (paper, nn)]
    note = f"Predicting the mean of the other doses errs by {runs.mean.held_out.mean():.3f}."
    claims.near(
        "Table 7: mean LODO error, PINN and plain network", [0.238, 0.114], means, 0.05, default.held_out.mean(), note
    )
    ours = [run.metrics["lodo_error"] for run in (paper, Run(paper.folder, "de"))]
    claims.untestable(
        "LODO on the treated doses, PINN and ODE fit",
        None,
        ours,
        "The paper gives none for the ODE.",
        default.metrics["lodo_error"],
    )
    gates = paper.chosen.filter(like="gate.")
    claims.check(
        "Section 4.11: accepted members pass all six checks",
        "yes",
        f"{gates.all(axis=1).sum()}/{len(gates)}",
        gates.all(axis=None),
        "all do",
        default.accepted,
    )
    imbalance = paper.receptor_imbalance()
    claims.check(
        "Section 3.5: receptor mass balance",
        "announced",
        imbalance,
        imbalance < 0.05,
        "it closes within 5% over 48 h",
        default.receptor_imbalance(),
    )
    late = [run.curves("renin").loc[468:] for run in (paper, default)]
    steady = late[0].std().max() <= 0.06 and late[0].max(axis=None) <= 1.8
    claims.check(
        "Section 3.5: the long run, at 480 h",
        "stable",
        late[0].iloc[-1],
        steady,
        "the curves pass the range and steadiness gates there",
        late[1].iloc[-1],
    )
    thinned = runs.dropout.curves("renin", "high").loc[24] - runs.dropout.curves("renin").loc[24]
    reason = "The paper gives no result. Ours are 1.96 SD at each dose; dropout gives the parameters no spread."
    reason += f" Trained with it, the networks reach R² {runs.dropout.metrics['r2']:.2f}."
    claims.untestable("Equation 19: Monte Carlo dropout", None, thinned, reason)


def _residuals(claims: Claims, runs: Runs) -> None:
    tables = [run.table("residuals") for run in (runs.paper, runs.default)]
    ours, default = (residual_tests(table["residual"].to_numpy(), table["predicted"].to_numpy()) for table in tables)
    claims.near("Figure 6: residuals", RESIDUALS, tables[0]["residual"], 0.02, tables[1]["residual"])
    for name, value in residual_tests(RESIDUALS, FITTED).items():
        note = f"From the paper's residuals; ours give {show(ours[name])}."
        note += " Their signs, + - - +, make three runs, for which z is 0." * (name == "runs")
        if name in TABLE_8:
            claims.near(f"Table 8: {name}", TABLE_8[name], value, 0.005, default[name], note)
        else:
            claims.untestable(
                f"Section 3.5: {name}", "announced", value, f"The paper gives no result. {note}", default[name]
            )
    ours, default = (residual_moments(table["residual"].to_numpy()) for table in tables)
    for name, value in residual_moments(RESIDUALS).items():
        claims.near(
            f"Table 9: {name}",
            TABLE_9[name],
            value,
            0.005,
            default[name],
            f"From the paper's residuals; ours give {show(ours[name])}.",
        )


def _ablations(claims: Claims, runs: Runs) -> None:
    def rate(run: Run) -> float:
        return float(run.metrics["accepted"] / run.metrics["members"])

    for weight, share in (("0.2", 0.2), ("0.3", 0.5), ("0.5", 0.4)):
        claims.near(
            f"Table 10: share accepted, SW {weight}",
            share,
            rate(runs.weights[weight]),
            MEMBERS / 10 + 1e-9,
            rate(runs.default),
        )
    scores = pd.Series({weight: run.metrics["r2"] for weight, run in runs.weights.items()})
    claims.check(
        "Table 10: SW 0.3 fits best",
        "yes",
        scores,
        scores["0.3"] > scores.drop("0.3").max() + 0.01,
        "its R² exceeds both others' by 0.01",
    )
    for column, published in (("r2", (10, 1.0, 0.38)), ("rmse", (10, 1.0, -0.41)), ("IC50 gap", (7, 0.556, -0.41))):
        test = compare(*(runs.weights[weight].chosen[column].to_numpy() for weight in ("0.3", "0.5")))
        note = (
            f"U, p and Cohen's d. Mean difference {test.difference:.3g} (bootstrap {test.low:.3g} to {test.high:.3g})."
        )
        rule = "the difference is likewise not significant at the Bonferroni level 0.05/3"
        claims.check(
            f"Supplement: SW 0.3 against 0.5, {column}",
            published,
            (test.u, test.p, test.cohen_d),
            test.p >= 0.05 / 3,
            rule,
            note=note,
        )
    for ramp, off in (("Equation 17", "Eq. 18"), ("Equation 18", "Eq. 17")):
        pair = [runs.ramps[off], runs.ramps["both"]]
        note = f"Without, then with. R²: {show([run.metrics['r2'] for run in pair])}. We keep the main text's gates."
        rule = "at least 2 more members of 10 are accepted with the ramp"
        claims.check(
            f"Supplement: the ramp of {ramp} helps",
            "5/10, 9/10",
            [run.accepted for run in pair],
            rate(pair[1]) - rate(pair[0]) > 0.19,
            rule,
            note=note,
        )
    for label, sweep, reported in (
        ("3, 4, 5 layers", runs.depths, [0.702, 0.759, 0.762]),
        ("256, 512, 1024 points", runs.points, [0.735, 0.773, 0.728]),
    ):
        note = f"Accepted: {show([run.accepted for run in sweep.values()])}."
        claims.near(
            f"Supplement: R² with {label}", reported, [run.metrics["r2"] for run in sweep.values()], R2, note=note
        )
    pair = [runs.paper, runs.no_physics]
    with_physics, without = (run.metrics["r2"] for run in pair)
    note = f"R² with the physics, then at weight 0. Accepted: {show([run.accepted for run in pair])}."
    claims.check(
        "Section 4.5: the physics improves the fit",
        "yes",
        [with_physics, without],
        with_physics > without + 0.01,
        "R² falls by 0.01 without it",
        note=note,
    )
    total = runs.sobol.set_index("parameter")["total"]
    note = f"For {', '.join(SOBOL)}. Ours start from the steady state of each sample, with the Hill term on the dose."
    claims.near("Supplement: total Sobol indices", list(SOBOL.values()), total[list(SOBOL)], 0.1, note=note)
    for name, run in runs.variants.items():
        claims.untestable(
            f"Variant: {name}, R² and LODO error",
            None,
            None,
            "Not in the paper's text.",
            run.metrics[["r2", "lodo_error"]],
        )


def judge(out: Path) -> Claims:
    lead = (
        "Modeling Glucocorticoid-Induced Renin Regulation from Sparse Data Using Physics-Informed Neural Networks. "
        "'reproduced' is the paper's recipe with all six residuals. 'default_method' is pinn: with equal weights "
        "for Table 6's errors, and otherwise weighted by the standard errors."
    )
    claims, runs = Claims("renin", "The renin paper", lead), Runs(out)
    for part in (_fit, _parameters, _validation, _residuals, _ablations, renin_figures.draw):
        part(claims, runs)
    return claims
