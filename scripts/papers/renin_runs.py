"""Reading the renin study's run folders."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from pinnbio.shapes import Floats
from scripts.papers.claims import jobs, read

TARGETS = {"IC50": 2.88, "h": 1.92}


@dataclass(frozen=True)
class Run:
    """One method's results in one folder."""

    folder: Path
    method: str = "paper"

    def table(self, name: str) -> pd.DataFrame:
        return read(self.folder, name, self.method)

    @cached_property
    def metrics(self) -> pd.Series:
        return self.table("metrics").iloc[0]

    @cached_property
    def members(self) -> pd.DataFrame:
        """Those fitted to all doses, with their own R², RMSE and gaps from the paper's targets."""
        table, observed = self.table("members").query("fold == 'all'"), self.table("residuals")["observed"].to_numpy()
        table = table.assign(
            r2=1 - table["rss"] / (len(observed) * observed.var()), rmse=np.sqrt(table["rss"] / len(observed))
        )
        return table.assign(**{f"{name} gap": (table[name] - target).abs() for name, target in TARGETS.items()})

    @property
    def chosen(self) -> pd.DataFrame:
        return self.members[self.members["chosen"]]

    @property
    def best(self) -> pd.Series:
        return self.chosen.loc[self.chosen["rss" if self.method == "paper" else "nll"].idxmin()]

    @property
    def accepted(self) -> str:
        return f"{self.metrics['accepted']}/{self.metrics['members']}"

    @property
    def held_out(self) -> pd.Series:
        return self.table("lodo").set_index("held_out")["error"]

    def curves(self, variable: str, column: str = "value") -> pd.DataFrame:
        """A row for each time and a column for each dose."""
        table = self.table("predictions")
        return table[table["variable"] == variable].pivot(index="time", columns="dex", values=column)

    def receptor_imbalance(self) -> float:
        """The largest change in total receptor over 48 h that synthesis and decay do not explain, over its start."""
        values = self.chosen[["k_synth_GR", "k_deg_GR"]].mean()
        free, bound, nuclear = (self.curves(name).loc[:48] for name in ("GR_free", "GR_cyto", "GR_nuc"))
        total = (free + bound + nuclear).to_numpy()
        source: Floats = (values["k_synth_GR"] - values["k_deg_GR"] * (free + nuclear)).to_numpy()
        return float((np.abs(total[-1] - total[0] - np.trapezoid(source, free.index, axis=0)) / total[0]).max())


class Runs:
    def __init__(self, out: Path) -> None:
        def sweep(name: str, *keys: str) -> dict[str, Run]:
            return {label: Run(folder) for label, folder in jobs(out / name, *keys).items()}

        self.paper, self.nn, self.mean = (Run(out / "paper", method) for method in ("paper", "nn", "mean"))
        self.default, self.equal = Run(out / "default", "pinn"), Run(out / "equal_weights", "pinn")
        self.ode = Run(out / "equal_weights", "de")  # unweighted, as in the paper's Equation 21
        self.weights = dict(sorted({**sweep("synthetic_weight", "loss.synthetic"), "0.3": self.paper}.items()))
        ramps = sweep("ramp_ablation", "paper.terms.high_dose.ramp", "paper.terms.biological.ramp")
        self.ramps = dict(zip(["neither", "Eq. 18", "Eq. 17", "both"], ramps.values(), strict=True))
        self.depths, self.points = sweep("depth", "paper.depth"), sweep("collocation", "paper.terms.physics.points")
        self.no_physics, self.dropout = Run(out / "no_physics"), Run(out / "dropout")
        self.variants = {
            "Hill term on nuclear receptor": Run(out / "hill_on_receptor", "pinn"),
            "maximal effect": Run(out / "maximal_effect", "pinn"),
        }
        self.sobol = read(out / "sobol", "sensitivity")
