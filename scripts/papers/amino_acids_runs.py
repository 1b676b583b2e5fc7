"""Reading the amino-acid study's run folders, for pigs or for people."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.stats.multitest import multipletests

from scripts.papers.claims import read

KEYS = ["diet", "amino_acid", "subject"]


class Study:
    """`errors` has a row for each curve, and its RMSE in columns (sampling, points, model)."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.simulated = json.loads((folder / "dense" / "run.json").read_bytes())["simulated"]
        parts = {}
        for sampling, default in (("dense", "reference"), ("sparse", "reference_sparse")):
            table = pd.concat([self.table(sampling, "residuals"), self.table(default, "residuals")])
            ode = table[table["method"] == "paper"]
            table = pd.concat([table, ode.assign(method="paper's ODE", predicted=ode["ode"])])
            gaps = {name: part.assign(gap=part["predicted"] - part["observed"]) for name, part in table.groupby("set")}
            if self.simulated:
                truth = pd.read_csv(folder / "dense" / "data.csv")
                known = table.merge(truth.rename(columns={"animal": "subject"})[[*KEYS, "time", "C_true"]])
                gaps["truth"] = known.assign(gap=known["predicted"] - known["C_true"])
            for points, part in gaps.items():
                squares = part.assign(gap=part["gap"] ** 2).groupby([*KEYS, "method"], sort=False)["gap"]
                parts[sampling, points] = np.sqrt(squares.mean(skipna=False)).unstack(sort=False)
        self.errors = pd.concat(parts, axis=1).sort_index(axis=1)

    def table(self, run: str, name: str) -> pd.DataFrame:
        table = read(self.folder / run, name)
        return table.rename(columns=dict(zip(table.columns, KEYS, strict=False)))

    def paired_tests(self, sampling: str, points: str) -> pd.DataFrame:
        """For each diet and amino acid: the network's RMSE against least squares', with Holm's correction."""
        rows = []
        for (diet, acid), pair in (
            self.errors[sampling, points][["paper", "nls"]].dropna().groupby(KEYS[:2], sort=False)
        ):
            p = stats.ttest_rel(pair["paper"], pair["nls"]).pvalue if len(pair) > 1 else 1.0
            rows.append({"diet": diet, "amino_acid": acid, "n": len(pair), **pair.mean(), "p": p})
        table = pd.DataFrame(rows).assign(sampling=sampling, points=points)
        return table.assign(p_holm=multipletests(table["p"].fillna(1), method="holm")[1])

    def scan(self) -> pd.DataFrame:
        """Each start's RMSE on all samples, over the mean concentration. A member that failed has infinity."""
        members, points = self.table("starts", "members"), self.table("starts", "residuals").query("method == 'nls'")
        curves = points.groupby(KEYS).agg(
            n=("set", "size"), held=("set", lambda sets: (sets == "test").sum()), level=("observed", "mean")
        )
        table = members.join(curves, on=KEYS)
        rmse = np.sqrt((table["rss"] + table["held"] * table["test_rmse"] ** 2) / table["n"])
        return table.assign(
            offset=100 * (table["seed"] / table["seed"].max() - 0.5), error=(rmse / table["level"]).fillna(np.inf)
        )
