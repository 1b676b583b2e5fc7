"""How often the default 95% intervals and bands hold the truth, in simulated experiments."""

import os
from collections.abc import Iterator

import numpy as np
import pandas as pd

from pinnbio import Result, Settings, fit, load_problem
from pinnbio.run.fitting import MANY_GROUPS
from pinnbio.settings import Seeds
from pinnbio.shapes import Floats
from scripts.bench.coverage_designs import DESIGNS, Design
from scripts.bench.problems import chosen

EXPERIMENTS = int(os.environ.get("PINNBIO_BENCH_EXPERIMENTS", 1000))
SEED = int(os.environ.get("PINNBIO_BENCH_SEED", 0))  # Another one draws new experiments.
# The optimum is the same by any method, and a few descents reach it on models this small.
SETTINGS = Settings(method="nls", baselines=[], seeds=Seeds(count=4, widen=1))


def simulated_table(design: Design, random: np.random.Generator, experiments: int) -> pd.DataFrame:
    times = design.times
    distinct, place = np.unique(times, return_inverse=True)
    series = np.arange(experiments * design.subjects).repeat(len(times))
    table = pd.DataFrame({"run": series // design.subjects, "time": np.resize(times, len(series))})
    if design.subjects > 1:
        table["subject"] = series % design.subjects
    for name, curve in design.curves(distinct).items():
        values = design.noise(random, times, np.tile(curve[place], (experiments * design.subjects, 1))).ravel()
        table[name] = np.where(values < design.detection_limit, f"<{design.detection_limit}", values.astype(str))
    return table


def _fit_table(design: Design, table: pd.DataFrame) -> Result:
    problem = load_problem(design.model, table, each="run", replicates="subject" if design.subjects > 1 else None)
    return fit(problem, SETTINGS.model_copy(update={"until": float(design.beyond)}))


def _figures(name: str, low: pd.Series, high: pd.Series, value: Floats | float, size: float) -> str:
    """Say how often the limits hold the `value`. An open side holds everything, and a failed fit nothing."""
    covered = (~((value < low) | (value > high))).sum() / EXPERIMENTS
    open_sides = (low.isna().mean() + high.isna().mean()) / 2
    width = (high - low).fillna(np.inf).median() / abs(size)
    return f"  {name:26} covered {covered:6.1%}, open sides {open_sides:6.1%}, median width {width:.0%} of the truth"


def _lines(design: Design, random: np.random.Generator) -> Iterator[str]:
    table = simulated_table(design, random, EXPERIMENTS)
    # A run of more groups reports its curves at only a few times, which need not include those that are checked.
    results = [_fit_table(design, part) for _, part in table.groupby(table["run"] // MANY_GROUPS)]
    estimates = pd.concat(result.parameters for result in results).dropna(subset="estimate")
    for name, truth in design.truth.items():
        own = estimates[estimates["parameter"] == name]
        yield _figures(name, own["low"], own["high"], truth, truth)

    times = np.array([design.inside, design.beyond], dtype=float)
    observable, truths = next(iter(design.curves(times).items()))
    curves = pd.concat(result.answer_rows("predictions") for result in results)
    curves = curves[(curves["kind"] == "observable") & (curves["variable"] == observable)]
    for where, time, truth in zip(("inside", "beyond"), times, truths, strict=True):
        own = curves[np.isclose(curves["time"], time)].drop_duplicates("run")
        new = design.noise(random, np.array([time]), np.full((len(own), 1), truth)).ravel()
        yield _figures(f"curve {where}", own["low"], own["high"], truth, truth)
        yield _figures(f"new measurement {where}", own["prediction_low"], own["prediction_high"], new, truth)

    checks = pd.concat(result.diagnostics for result in results)
    flagged = checks["run"][checks["verdict"] == "flagged"].nunique()
    tested = checks["run"][checks["verdict"] != "too_few_points"].nunique()
    yield f"  the residuals were flagged in {flagged} of the {tested} fits that could be tested"


def run() -> Iterator[str]:
    for name in chosen(list(DESIGNS)):
        yield f"{name}, {EXPERIMENTS} experiments"
        yield from _lines(DESIGNS[name], np.random.default_rng([SEED, list(DESIGNS).index(name)]))
