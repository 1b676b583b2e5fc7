"""The renin paper's claims on what each part of its recipe does, and on the model's sensitivity."""

from collections.abc import Iterable

import pandas as pd

from scripts.papers.claims import Claims, show
from scripts.papers.renin_fit import R2_TOLERANCE
from scripts.papers.renin_runs import Fit, Runs
from scripts.papers.statistics import SIGNIFICANCE, compare

TWO_MEMBERS = 0.2  # as a share of the ten: a smaller difference in how many are accepted is the luck of the seeds
ROUNDING = 1e-9  # of a difference between two such shares

SHARES_ACCEPTED = {"0.2": 0.2, "0.3": 0.5, "0.5": 0.4}  # by synthetic weight
MANN_WHITNEY = {"r2": (10, 1.0, 0.38), "rmse": (10, 1.0, -0.41), "IC50 gap": (7, 0.556, -0.41)}  # U, p and Cohen's d
TOTAL_SOBOL_INDICES = {
    "k_translation": 0.577,
    "k_synth_renin": 0.494,
    "k_secretion": 0.370,
    "k_deg_renin": 0.328,
    "IC50": 0.028,
    "h": 0.003,
}


def _r2(fits: Iterable[Fit]) -> list[float]:
    return [fit.metrics["r2"] for fit in fits]


def _accepted(fits: Iterable[Fit]) -> str:
    return show([fit.accepted for fit in fits])


def _synthetic_weight(claims: Claims, runs: Runs) -> None:
    fits = runs.synthetic_weights
    for weight, published in SHARES_ACCEPTED.items():
        claims.near(
            f"Table 10: share accepted, SW {weight}",
            published=published,
            reproduced=fits[weight].share_accepted,
            default=runs.default.share_accepted,
            tolerance=TWO_MEMBERS + ROUNDING,
        )
    r2 = pd.Series(_r2(fits.values()), index=list(fits))
    claims.check(
        "Table 10: SW 0.3 fits best",
        published="yes",
        reproduced=r2,
        holds=r2["0.3"] > r2.drop("0.3").max() + 0.01,
        rule="its R² exceeds both others' by 0.01",
    )
    tests = len(MANN_WHITNEY)
    for column, published_test in MANN_WHITNEY.items():
        test = compare(fits["0.3"].chosen[column].to_numpy(), fits["0.5"].chosen[column].to_numpy())
        claims.check(
            f"Supplement: SW 0.3 against 0.5, {column}",
            published=published_test,
            reproduced=(test.u, test.p, test.cohen_d),
            holds=test.p >= SIGNIFICANCE / tests,
            rule=f"the difference is likewise not significant at the Bonferroni level {SIGNIFICANCE}/{tests}",
            note=f"U, p and Cohen's d. Mean difference {test.difference:.3g} "
            f"(bootstrap {test.low:.3g} to {test.high:.3g}).",
        )


def _ramps(claims: Claims, runs: Runs) -> None:
    both = runs.ramps["both"]
    for ramp, only_the_other in (("Equation 17", "Eq. 18"), ("Equation 18", "Eq. 17")):
        without = runs.ramps[only_the_other]
        claims.check(
            f"Supplement: the ramp of {ramp} helps",
            published="5/10, 9/10",
            reproduced=_accepted([without, both]),
            holds=both.share_accepted - without.share_accepted > TWO_MEMBERS - ROUNDING,
            rule="at least 2 more members of 10 are accepted with the ramp",
            note=f"Without, then with. R²: {show(_r2([without, both]))}. We keep the main text's gates.",
        )


def _sizes(claims: Claims, runs: Runs) -> None:
    def sweep(label: str, fits: dict[str, Fit], published: list[float]) -> None:
        note = f"Accepted: {_accepted(fits.values())}."
        claims.near(f"Supplement: R² with {label}", published, _r2(fits.values()), R2_TOLERANCE, note=note)

    sweep("3, 4, 5 layers", runs.depths, published=[0.702, 0.759, 0.762])
    sweep("256, 512, 1024 points", runs.collocation_points, published=[0.735, 0.773, 0.728])


def _physics(claims: Claims, runs: Runs) -> None:
    pair = [runs.paper, runs.no_physics]
    with_physics, without = _r2(pair)
    claims.check(
        "Section 4.5: the physics improves the fit",
        published="yes",
        reproduced=[with_physics, without],
        holds=with_physics > without + 0.01,
        rule="R² falls by 0.01 without it",
        note=f"R² with the physics, then at weight 0. Accepted: {_accepted(pair)}.",
    )


def _sensitivity(claims: Claims, runs: Runs) -> None:
    names = list(TOTAL_SOBOL_INDICES)
    claims.near(
        "Supplement: total Sobol indices",
        published=list(TOTAL_SOBOL_INDICES.values()),
        reproduced=runs.sobol.set_index("parameter")["total"][names],
        tolerance=0.1,
        note=f"For {show(names)}. Ours start from the steady state of each sample, with the Hill term on the dose.",
    )


def _variants(claims: Claims, runs: Runs) -> None:
    for name, fit in runs.variants.items():
        claims.untestable(
            f"Variant: {name}, R² and LODO error",
            default=fit.metrics[["r2", "lodo_error"]],
            reason="Not in the paper's text.",
        )


def add_claims(claims: Claims, runs: Runs) -> None:
    _synthetic_weight(claims, runs)
    _ramps(claims, runs)
    _sizes(claims, runs)
    _physics(claims, runs)
    _sensitivity(claims, runs)
    _variants(claims, runs)
