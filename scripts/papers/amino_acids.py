"""The claims of the paper on plasma amino acids in pigs."""

from pathlib import Path

import pandas as pd

from scripts.papers import amino_acids_figures as figures
from scripts.papers.amino_acids_runs import Study
from scripts.papers.claims import Claims, show

DIVERGED = 0.3  # the paper's rule: an RMSE above this share of the mean concentration


def _wins(tests: pd.DataFrame) -> tuple[int, int, str]:
    """The network's significant wins and losses after correction, and all the counts in words."""
    lower = tests["paper"] < tests["nls"]
    counts = [int((side & (tests[p] < 0.05)).sum()) for p in ("p", "p_holm") for side in (lower, ~lower)]
    return counts[0], counts[3], "{} wins and {} losses of {n}; corrected, {} and {}".format(*counts, n=len(tests))


def _compare(claims: Claims, study: Study, who: str) -> None:
    means, tests = study.errors.mean(), []
    label = f"{who}, {'simulated' if study.simulated else 'measured'}"

    def errors(sampling: str, points: str) -> str:
        network, ode, nls = means[sampling, points][["paper", "paper's ODE", "nls"]]
        medians = show(study.errors[sampling, points][["paper", "paper's ODE", "nls"]].median())
        words = f"network {network:.3g}, the ODE at its parameters {ode:.3g}, least squares {nls:.3g}"
        return f"Mean RMSE in µmol/L: {words}. Medians: {medians}."

    fit = means["dense", "fit"]
    alike = abs(fit["paper"] / fit["nls"] - 1) < 0.1
    claims.check(
        f"Figure 2: dense fits are nearly identical ({label})",
        "yes",
        fit[["paper", "nls"]],
        alike,
        "the mean RMSEs are within 10%",
        fit["pinn"],
    )
    points = study.table("dense", "residuals").query("method == 'paper'")
    r = points["observed"].corr(points["predicted"])
    claims.check(f"Figure 2C: predicted against observed ({label})", "excellent", r, r > 0.95, "r is over 0.95")
    for sampling, figure, published, least in (
        ("dense", 3, "18 wins of 24", 12),
        ("sparse", 5, "2 wins of 24, no loss", 1),
    ):
        tests.append(study.paired_tests(sampling, "fit"))
        wins, losses, words = _wins(tests[-1])
        note = "On the fitted samples, a network beats converged least squares only by leaving the ODE. "
        note += errors(sampling, "fit")
        rule = f"there are {least} or more uncorrected wins and no corrected loss"
        claims.check(
            f"Figure {figure}: paired t-tests, {sampling} ({label})",
            published,
            words,
            wins >= least and not losses,
            rule,
            means[sampling, "fit", "pinn"],
            note,
        )
    for scored, words in (("test", "the samples left out"), ("truth", "the noise-free curve"))[: 1 + study.simulated]:
        tests.append(study.paired_tests("sparse", scored))
        own = means["sparse", scored]
        rule = "its mean RMSE is the lower by 5%, with no corrected loss"
        better = own["paper"] < 0.95 * own["nls"] and not _wins(tests[-1])[1]
        claims.check(
            f"Section 4.1: the network is better when sparse, on {words} ({label})",
            "yes",
            _wins(tests[-1])[2],
            better,
            rule,
            own["pinn"],
            errors("sparse", scored),
        )
    if study.simulated:
        dense, sparse = (means[sampling, "truth"] for sampling in ("dense", "sparse"))
        rule, ratio = "the error from the noise-free curve grows by under 20%", sparse / dense
        claims.check(
            f"Section 4.2: 7 samples do about as well as 16 ({label})",
            "yes",
            ratio["paper"],
            ratio["paper"] < 1.2,
            rule,
            ratio["pinn"],
            "Sparse over dense.",
        )
    claims.tables[f"{who}_tests"] = pd.concat(tests)
    figures.draw(claims, study, who, label)


def _starts(claims: Claims, study: Study) -> None:
    scan = study.scan()
    far = scan[scan["offset"].abs() > 25]
    failed = {method: (part["error"] > DIVERGED) for method, part in scan.groupby("method")}
    counts = {method: f"{flags.sum()} of {len(flags)} diverge" for method, flags in failed.items()}
    share = (far["error"][far["method"] == "nls"] > DIVERGED).mean()
    note = "The curve is linear in every parameter but the rate."
    claims.check(
        "Figure 6: least squares fails beyond ±25%",
        "frequently",
        counts["nls"],
        share >= 0.1,
        "10% of those starts diverge",
        counts["pinn"],
        note,
    )
    claims.check(
        "Figure 6: the network does not",
        "flat",
        counts["paper"],
        failed["paper"].mean() < 0.05,
        "under 5% diverge",
        counts["pinn"],
    )
    figure = figures.starts(scan, DIVERGED)
    figure.suptitle("Pigs, simulated" if study.simulated else "Pigs, measured")
    claims.figure("starts", "Figure 6: error against the offset of the starting values.", figure)


def judge(out: Path) -> Claims:
    pigs = Study(out / "pigs")
    lead = "Physics-Informed Neural Networks for Modeling Postprandial Plasma Amino Acids Kinetics in Pigs. "
    lead += (
        "The pigs here are SIMULATED, so a verdict speaks of the methods and not of the paper's animals."
        * pigs.simulated
    )
    claims = Claims("amino_acids", "The amino-acid paper", lead)
    _compare(claims, pigs, "pigs")
    lysine = pigs.errors["sparse", "fit"].query("diet == 'FAA' and amino_acid == 'Lys'").mean()
    item, ours = "Figure 4: RMSE for Lys on FAA, network and least squares", lysine[["paper", "nls"]]
    if pigs.simulated:
        claims.untestable(item, [22.44, 24.25], ours, "The paper's measurements are not available.", lysine["pinn"])
    else:
        claims.near(item, [22.44, 24.25], ours, 2.5, lysine["pinn"])
    names = ["C_0", "AUC", "lambda", "C_delta"]
    estimates = pigs.table("sparse", "members").groupby(["diet", "amino_acid", "method"], sort=False)[names].median()
    claims.tables["pigs_parameters"] = estimates.reset_index()
    claims.untestable(
        "Table S1: parameters from sparse samples",
        None,
        f"medians of {show(names)}",
        "Not in the text. Ours are in pigs_parameters.csv.",
    )
    _starts(claims, pigs)
    if (out / "humans" / "reference_sparse.done").exists():
        _compare(claims, Study(out / "humans"), "humans")
    return claims
