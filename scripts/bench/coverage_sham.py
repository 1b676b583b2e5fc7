"""How often a treatment that does nothing is found, in simulated trials that each have new mice.

The mice differ in growth rate and in final size, drift from their own curves, and leave the trial at different
times. Half are treated. PINNBIO_BENCH_TRIALS sets the number of trials.
"""

import os
from collections.abc import Iterator

import numpy as np
import pandas as pd

from pinnbio import Settings, fit, load_problem
from scripts.bench.coverage import SEARCH, SEED
from scripts.bench.problems import model_of

TRIALS = int(os.environ.get("PINNBIO_BENCH_TRIALS", 2000))
MICE = (6, 16, 66)
DAYS = np.arange(6.0, 36, 3)
LEAST_SAMPLES = 5
MODEL = model_of(
    {"V": "(alpha*effect^treated - beta*log(V))*V"},
    [1],
    {"alpha": 0.5, "beta": 0.07, "effect": 1},
    {"volume": {"value": "V", "noise": "lognormal"}},
) | {"conditions": ["treated"]}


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
        estimates = fit(load_problem(MODEL, table, each="run", replicates="mouse"), Settings(**SEARCH)).parameters
        effect = estimates[estimates["parameter"] == "effect"]
        found = ((effect["low"] > 1) | (effect["high"] < 1)).mean()
        width = (effect["high"] - effect["low"]).fillna(np.inf).median()
        yield f"{mice:2} mice: an effect was found in {found:.1%} of {len(effect)} trials; median width {width:.3f}"
