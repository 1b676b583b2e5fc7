"""How often a default run of `pinn`, with no baseline, is right when the model's starts are up to 1,000 times off."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pinnbio import Problem, Settings, fit
from pinnbio.optimize.member import TIE
from scripts.bench.basins import on_each, optimum
from scripts.bench.problems import EASY, PROBLEMS, UNTUNED

SEEDS = 20


def _right(problem: Problem) -> tuple[int, float]:
    """The runs that are right, and their mean seconds."""
    rows = []
    for seed in range(SEEDS):
        starts = problem.space.start * 1000 ** np.random.default_rng([seed, 1]).uniform(-1, 1, len(problem.space.start))
        moved = replace(problem, starts=dict(zip(problem.model.parameters, starts, strict=True)))
        settings = Settings.parse({"baselines": [], "intervals": "none", "seeds": {"first": 100 * seed}}, "")
        rows.append(fit(moved, settings).metrics[["nll", "seconds"]].to_numpy()[0])
    nll, seconds = np.transpose(rows)
    return int((nll <= optimum(problem) + TIE).sum()), float(seconds.mean())


def run() -> Iterator[str]:
    counts: list[int] = []
    for name, found in on_each(_right, {name: one for name, one in (PROBLEMS | UNTUNED).items() if name not in EASY}):
        yield f"{name:26} " + (f"{found[0]} of {SEEDS}, {found[1]:.2f} s each" if found else "not run")
        counts += found[:1] if found else []
    yield f"in all: {sum(counts)} of {SEEDS * len(counts)}"
