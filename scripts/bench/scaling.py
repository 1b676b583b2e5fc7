"""Whole commands on ten times the rows and ten times the groups, and on all the curves of aa_supro."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from scripts.bench.problems import NoReferenceData, reference_file
from scripts.bench.processes import command_cost

ROWS = (2_000, 20_000, 200_000)  # of one tumour
GROUPS = (10, 100, 1000)
ROWS_PER_GROUP = 12


def simulated_tumours(mice: int, rows_each: int = ROWS_PER_GROUP) -> pd.DataFrame:
    """Return noisy Gompertz curves whose growth rates differ between mice."""
    random = np.random.default_rng(0)
    time = np.tile(np.linspace(0, 30, rows_each), mice)
    rate = (0.2 * random.lognormal(0, 0.2, mice)).repeat(rows_each)
    volume = 100 * 0.05 ** np.exp(-rate * time) + random.normal(0, 1, len(time))
    return pd.DataFrame({"mouse": np.arange(mice).repeat(rows_each), "time": time, "X": volume})


def _cost(*command: str) -> str:
    cost = command_cost(command)
    return f"{cost.seconds:.1f} s, {cost.gigabytes:.2f} GB"


def run() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "tumours.csv")
        for rows in ROWS:
            simulated_tumours(1, rows).to_csv(path, index=False)
            yield f"{rows:7,} rows: " + _cost("model=tumor", f"data={path}")
        for groups in GROUPS:
            simulated_tumours(groups).to_csv(path, index=False)
            yield f"{groups:7,} groups: " + _cost("model=tumor", f"data={path}", "each=mouse")
    try:
        path = reference_file("aa_supro.csv")
    except NoReferenceData as reason:
        yield f"aa_supro: not run, {reason}"
        return
    command = ["model=amino_acid", f"data={path}", "each=participant,period,amino_acid", "columns.C=conc"]
    yield f"aa_supro, 684 curves: {_cost(*command)}"
