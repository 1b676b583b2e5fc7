"""The counterparts of the amino-acid paper's figures."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pinnbio.report.style import COLOURS, DASHES, MARKERS, panels, plain
from scripts.papers.amino_acids_runs import Study
from scripts.papers.claims import Claims

NAMES = {"paper": "network", "nls": "least squares", "pinn": "default method"}


def _curves(all_axes: list[Axes], study: Study, run: str, acids: list[str]) -> None:
    """The first subject, with a panel for each amino acid and diet."""
    points, curves = study.table(run, "residuals"), study.table(run, "predictions").query("kind == 'observable'")
    cells = [(acid, diet) for acid in acids for diet in points["diet"].unique()]
    for axes, (acid, diet) in zip(all_axes, cells, strict=False):
        own = points[(points["diet"] == diet) & (points["amino_acid"] == acid)]
        own = own[own["subject"] == own["subject"].min()]
        fitted = curves.merge(own[["diet", "amino_acid", "subject"]].drop_duplicates())
        for method, curve in fitted.groupby("method", sort=False):
            axes.plot(
                curve["time"], curve["value"], DASHES[str(method)], color=COLOURS[str(method)], label=NAMES[str(method)]
            )
        for name, part in own.groupby("set"):
            face, label = ("black", "fitted samples") if name == "fit" else ("white", "samples left out")
            axes.plot(
                part["time"], part["observed"], "o", color="black", markerfacecolor=face, markersize=3.5, label=label
            )
        axes.set(title=plain(str(diet)), xlabel="time (min)", ylabel=plain(str(acid), "µmol/L"))


def dense(study: Study) -> Figure:
    points = study.table("dense", "residuals").query("method == 'paper'")
    acids = list(points["amino_acid"].unique())
    figure, (*fits, loss, agreement) = panels(points["diet"].nunique() + 2, 3, (3.2, 2.6))
    _curves(fits, study, "dense", ["Lys" if "Lys" in acids else acids[0]])
    history = study.table("dense", "history").query("name == 'total'").groupby("step")["value"]
    loss.semilogy(history.median(), color=COLOURS["paper"])
    loss.fill_between(
        history.median().index,
        history.quantile(0.1),
        history.quantile(0.9),
        color=COLOURS["paper"],
        alpha=0.2,
        linewidth=0,
    )
    loss.set(title="median and 10-90% of curves", xlabel="epoch of Adam, then of L-BFGS", ylabel="total loss (scaled)")
    agreement.plot(points["observed"], points["predicted"], ".", color=COLOURS["paper"], markersize=2, rasterized=True)
    agreement.axline((0, 0), slope=1, color="black", linewidth=0.7)
    agreement.set(title="all curves", xlabel="observed (µmol/L)", ylabel="network (µmol/L)")
    return figure


def sparse(study: Study) -> Figure:
    acids, diets = (list(study.errors.index.unique(level)) for level in ("amino_acid", "diet"))
    figure, all_axes = panels(len(acids) * len(diets), 2 * len(diets), (2.3, 2.1))
    _curves(all_axes, study, "sparse", acids)
    return figure


def errors(study: Study, sampling: str, scored: list[str]) -> Figure:
    diets = list(study.errors.index.unique("diet"))
    figure, all_axes = panels(len(diets) * len(scored), len(diets), (3.7, 2.7))
    for axes, (points, diet) in zip(all_axes, [(points, diet) for points in scored for diet in diets], strict=True):
        tests = study.paired_tests(sampling, points)
        tests = tests[tests["diet"] == diet]
        own = study.errors[sampling, points].xs(diet, level="diet").groupby("amino_acid")
        mean, se, x = own.mean().loc[tests["amino_acid"]], own.sem().loc[tests["amino_acid"]], np.arange(len(tests))
        for shift, method in ((-0.17, "paper"), (0.17, "nls")):
            label = f"{NAMES[method]}, mean ± SE"
            axes.errorbar(
                x + shift,
                mean[method],
                se[method],
                fmt=MARKERS[method],
                color=COLOURS[method],
                markersize=4.5,
                label=label,
            )
        marked = (tests["p_holm"] < 0.05).to_numpy()
        height = (mean + se.fillna(0))[["paper", "nls"]].max(axis=1) + 0.07 * mean["nls"].max()
        axes.plot(x[marked], height[marked], "*", color="black", label="corrected p < 0.05")
        axes.set_xticks(x, [plain(str(acid)) for acid in tests["amino_acid"]])
        where = {"fit": "fitted samples", "test": "samples left out"}[points]
        axes.set(title=plain(f"{diet}: {where}"), ylabel="RMSE (µmol/L)", ylim=(0, None))
    return figure


def starts(scan: pd.DataFrame, limit: float) -> Figure:
    acids = list(scan.groupby("amino_acid", sort=False))
    figure, all_axes = panels(len(acids), 4, (2.8, 2.3))
    for axes, (acid, part) in zip(all_axes, acids, strict=True):
        for method, own in part.groupby("method", sort=False):
            worst, dash = (
                own.groupby("offset")["error"].max().clip(upper=1),
                {"pinn": ":"}.get(str(method), DASHES[str(method)]),
            )
            axes.plot(
                100 * worst, dash, color=COLOURS[str(method)], linewidth=1.8, label=f"{NAMES[str(method)]}, worst diet"
            )
        axes.axhline(100 * limit, color="black", linewidth=0.7, label="the paper's limit of divergence")
        axes.set(
            title=plain(str(acid)),
            xlabel="offset of the start (%)",
            ylabel="RMSE (% of mean)",
            ylim=(0, 1.15 * axes.get_ylim()[1]),
        )
    return figure


def draw(claims: Claims, study: Study, who: str, label: str) -> None:
    drawn = {
        "dense": ("Figure 2: dense sampling", dense(study)),
        "dense_errors": ("Figure 3: errors with dense sampling", errors(study, "dense", ["fit"])),
        "sparse": ("Figure 4: sparse sampling, first subject", sparse(study)),
        "sparse_errors": ("Figure 5: errors with sparse sampling", errors(study, "sparse", ["fit", "test"])),
    }
    for name, (caption, figure) in drawn.items():
        figure.suptitle(label.capitalize())
        claims.figure(f"{who}_{name}", f"{caption} ({label}).", figure)
