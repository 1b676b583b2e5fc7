"""Whole commands on ten times the rows and ten times the groups, and on all the curves of aa_supro."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from scripts.bench.commands import measure
from scripts.bench.problems import NoReferenceData, reference_file

SIZES = {"rows": [(1, 2_000), (1, 20_000), (1, 200_000)], "groups": [(10, 12), (100, 12), (1000, 12)]}


def _gompertz(path: Path, groups: int, times: int) -> None:
    time, random = np.tile(np.linspace(0, 30, times), groups), np.random.default_rng(0)
    rate = (0.2 * random.lognormal(0, 0.2, groups)).repeat(times)
    volume = 100 * 0.05 ** np.exp(-rate * time) + random.normal(0, 1, len(time))
    pd.DataFrame({"mouse": np.arange(groups).repeat(times), "time": time, "X": volume}).to_csv(path, index=False)


def run() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        for what, sizes in SIZES.items():
            for groups, times in sizes:
                _gompertz(table := Path(folder, "t.csv"), groups, times)
                seconds, memory = measure(["model=tumor", f"data={table}", *["each=mouse"] * (groups > 1)])
                yield f"{groups if groups > 1 else times:7,} {what}: {seconds:.1f} s, {memory:.2f} GB"
    try:
        curves = [f"data={reference_file('aa_supro.csv')}", "each=participant,period,amino_acid", "columns.C=conc"]
    except NoReferenceData as reason:
        yield f"aa_supro: not run, {reason}"
        return
    yield "aa_supro, 684 curves: {:.0f} s, {:.2f} GB".format(*measure(["model=amino_acid", *curves]))
