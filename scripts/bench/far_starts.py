"""How often a default run of `pinn`, with no baseline, is right when the model's starts are up to 1,000 times off."""

from collections.abc import Iterator

import pandas as pd

from pinnbio import Problem, Settings
from scripts.bench.problems import ARRIVED, EASY, PROBLEMS, UNTUNED, NoReferenceData
from scripts.bench.search import FAR, best_known, measure, moved

FITS = 20


def _fits(problem: Problem) -> pd.DataFrame:
    rows = []
    for number in range(FITS):
        settings = Settings.parse({"baselines": [], "intervals": "none", "seeds": {"first": 100 * number}}, "")
        rows.append(measure(moved(problem, FAR, number), settings))
    return pd.DataFrame(rows)


def run() -> Iterator[str]:
    counts = []
    for name, build in (PROBLEMS | UNTUNED).items():
        if name in EASY:
            continue
        try:
            fits = _fits(build())
        except NoReferenceData as reason:
            yield f"{name:26} not run: {reason}"
            continue
        counts.append((fits["nll"] <= best_known(name) + ARRIVED).sum())
        yield f"{name:26} {counts[-1]} of {FITS}, {fits['seconds'].mean():.2f} CPU s each"
    yield f"in all: {sum(counts)} of {FITS * len(counts)}"
