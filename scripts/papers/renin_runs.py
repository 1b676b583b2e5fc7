"""Reads the renin study's run folders."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from scripts.papers.folders import read, sweep_folders

TARGETS = {"IC50": 2.88, "h": 1.92}  # towards which the paper's loss pulls these parameters
SPAN = 48  # the hours over which the paper trains and plots


@dataclass(frozen=True)
class Fit:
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
        """The members fitted to all doses, with their own R², RMSE and gaps from the paper's targets."""
        table = self.table("members").query("fold == 'all'")
        observed = self.table("residuals")["observed"].to_numpy()
        gaps = {f"{name} gap": (table[name] - target).abs() for name, target in TARGETS.items()}
        r2 = 1 - table["rss"] / (len(observed) * observed.var())
        return table.assign(r2=r2, rmse=np.sqrt(table["rss"] / len(observed)), **gaps)

    @property
    def chosen(self) -> pd.DataFrame:
        """The members that make up the method's answer."""
        return self.members[self.members["chosen"]]

    @property
    def best(self) -> pd.Series:
        """The chosen member that fits best. The paper ranks its networks by their unweighted errors."""
        measure = "rss" if self.method == "paper" else "nll"
        return self.chosen.loc[self.chosen[measure].idxmin()]

    @property
    def accepted(self) -> str:
        """How many members were accepted, such as "5/10"."""
        return f"{self.metrics['accepted']}/{self.metrics['members']}"

    @property
    def share_accepted(self) -> float:
        return float(self.metrics["accepted"] / self.metrics["members"])

    @property
    def held_out(self) -> pd.Series:
        """The error at each dose, in the fold that left it out."""
        return self.table("lodo").set_index("held_out")["error"]

    def curves(self, variable: str, column: str = "value") -> pd.DataFrame:
        """Return a variable's predictions, with a row for each time and a column for each dose."""
        table = self.table("predictions")
        return table[table["variable"] == variable].pivot(index="time", columns="dex", values=column)

    def receptor_imbalance(self) -> float:
        """Return the largest change in total receptor that synthesis and decay do not explain, over its start."""
        free = self.curves("GR_free").loc[:SPAN]
        bound = self.curves("GR_cyto").loc[:SPAN]
        nuclear = self.curves("GR_nuc").loc[:SPAN]
        synthesis, decay = self.chosen[["k_synth_GR", "k_deg_GR"]].mean()
        net_production = (synthesis - decay * (free + nuclear)).to_numpy()
        explained = np.trapezoid(net_production, free.index, axis=0)
        total = (free + bound + nuclear).to_numpy()
        return float((np.abs(total[-1] - total[0] - explained) / total[0]).max())


def _sweep(folder: Path, *keys: str) -> dict[str, Fit]:
    return {label: Fit(job) for label, job in sweep_folders(folder, *keys).items()}


class Runs:
    """All the fits of the study."""

    def __init__(self, out: Path) -> None:
        # The paper's recipe, with its baselines.
        self.paper = Fit(out / "paper")
        self.plain_network = Fit(out / "paper", "nn")
        self.weighted_ode = Fit(out / "paper", "de")
        self.mean_of_others = Fit(out / "paper", "mean")

        self.default = Fit(out / "default", "pinn")
        self.unweighted_default = Fit(out / "equal_weights", "pinn")
        self.unweighted_ode = Fit(out / "equal_weights", "de")  # as in the paper's Equation 21

        # The recipe with one setting varied. Its own synthetic weight is 0.3, and the ramps are named by which is on.
        by_weight = _sweep(out / "synthetic_weight", "loss.synthetic") | {"0.3": self.paper}
        self.synthetic_weights = dict(sorted(by_weight.items()))
        ramps = _sweep(out / "ramp_ablation", "paper.terms.high_dose.ramp", "paper.terms.biological.ramp")
        self.ramps = dict(zip(["neither", "Eq. 18", "Eq. 17", "both"], ramps.values(), strict=True))
        self.depths = _sweep(out / "depth", "paper.depth")
        self.collocation_points = _sweep(out / "collocation", "paper.terms.physics.points")
        self.no_physics = Fit(out / "no_physics")
        self.dropout = Fit(out / "dropout")

        self.variants = {
            "Hill term on nuclear receptor": Fit(out / "hill_on_receptor", "pinn"),
            "maximal effect": Fit(out / "maximal_effect", "pinn"),
        }
        self.sobol = read(out / "sobol", "sensitivity")
