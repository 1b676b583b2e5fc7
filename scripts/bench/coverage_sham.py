"""How often a treatment that does nothing is found, in simulated trials that each have new mice.

The mice differ in growth rate and in final size, drift from their own curves, and leave the trial at different
times. Half are treated.
"""

import os
from collections.abc import Iterator

import numpy as np
import pandas as pd

from pinnbio import fit, load_problem
from scripts.bench.coverage import SEED, SETTINGS
from scripts.bench.problems import model_of

TRIALS = int(os.environ.get("PINNBIO_BENCH_TRIALS", 2000))
MICE = (6, 16, 66)
DAYS = np.arange(6.0, 36, 3)
LEAST_SAMPLES = 5
MODEL = model_of(
    {"V": "(alpha - beta*log(V))*V"},
    [1],
    {"alpha": {"start": 0.5, "per": "treated"}, "beta": 0.07},
    {"volume": {"value": "V", "noise": "lognormal"}},
)


def simulated_trials(random: np.random.Generator, trials: int, mice: int) -> pd.DataFrame:
    count = trials * mice
    alpha = 0.6 * random.lognormal(0, 0.12, (count, 1))
    beta = 0.075 * random.lognormal(0, 0.12, (count, 1))
    drift = random.normal(0, 0.05, (count, len(DAYS))).cumsum(axis=1)
    volume = np.exp(alpha / beta * -np.expm1(-beta * DAYS) + drift + random.normal(0, 0.15, drift.shape))
    samples = random.integers(LEAST_SAMPLES, len(DAYS), count, endpoint=True)
    series, day = np.nonzero(np.arange(len(DAYS)) < samples[:, None])
    mouse = series % mice
    columns = {"run": series // mice, "mouse": mouse, "treated": mouse % 2, "time": DAYS[day]}
    return pd.DataFrame(columns | {"volume": volume[series, day]})


def run() -> Iterator[str]:
    for mice in MICE:
        table = simulated_trials(np.random.default_rng([SEED, mice]), TRIALS, mice)
        ratios = fit(load_problem(MODEL, table, each="run", replicates="mouse"), SETTINGS).contrasts
        excluded = ((ratios["low"] > 1) | (ratios["high"] < 1)).mean()
        width = (ratios["high"] - ratios["low"]).fillna(np.inf).median()
        yield (
            f"{mice:2} mice, {len(ratios)} trials: the ratio's interval excludes 1 in {excluded:.1%}, "
            f"p is below 0.05 in {(ratios['p'] < 0.05).mean():.1%}, and the median width is {width:.3f}"
        )
