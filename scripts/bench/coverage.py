"""How often the default 95% limits hold the truth, beside the ensemble's mean ± 1.96 SD.

Each experiment is simulated from a closed form or from SciPy's Runge-Kutta, with 10% log-normal noise.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp

from pinnbio import Settings, fit, load_problem
from pinnbio.shapes import Floats
from scripts.bench.problems import SEVEN_TIMES, meal_curve, meal_model, model_of

EXPERIMENTS = int(os.environ.get("PINNBIO_BENCH_EXPERIMENTS", 1000))
NOISE = 0.1


@dataclass(frozen=True)
class Study:
    model: dict
    truth: dict[str, float]
    times: Floats
    curves: dict[str, Floats]


def _studies() -> dict[str, Study]:
    def logged(*names: str) -> dict[str, object]:
        return {name: {"value": name, "noise": "lognormal"} for name in names}

    days, weeks = np.linspace(5, 50, 10), np.linspace(5, 35, 7)
    epidemic = solve_ivp(
        lambda _, y: [-0.5 * y[0] * y[1], (0.5 * y[0] - 0.05) * y[1], 0.05 * y[1]],
        (0, 50),
        [0.99, 0.01, 0],
        "DOP853",
        days,
        rtol=1e-11,
        atol=1e-14,
    ).y
    sir = model_of(
        {"S": "-beta*S*I", "I": "beta*S*I - gamma*I", "R": "gamma*I"},
        [0.99, 0.01, 0],
        {"beta": 1, "gamma": 0.1},
        logged(*"SIR"),
    )
    gompertz = model_of({"X": "alpha*X*log(K/X)"}, ["X0"], {"alpha": 1, "K": 10, "X0": 1}, logged("X"))
    meal = {"lambda": 0.03, "AUC": 20000.0, "C_target": 120.0, "C_delta": -15.0}
    return {
        "SIR": Study(sir, {"beta": 0.5, "gamma": 0.05}, days, dict(zip("SIR", epidemic, strict=True))),
        "Gompertz": Study(
            gompertz, {"alpha": 0.15, "K": 100, "X0": 1}, weeks, {"X": 100 * 0.01 ** np.exp(-0.15 * weeks)}
        ),
        "amino acid": Study(meal_model("lognormal"), meal, SEVEN_TIMES, {"C": meal_curve(SEVEN_TIMES, *meal.values())}),
    }


def run() -> Iterator[str]:
    for name, study in _studies().items():
        random, count = np.random.default_rng(0), len(study.times)
        noisy = {
            key: np.tile(curve, EXPERIMENTS) * random.lognormal(0, NOISE, count * EXPERIMENTS)
            for key, curve in study.curves.items()
        }
        table = pd.DataFrame(
            {"run": np.arange(EXPERIMENTS).repeat(count), "time": np.tile(study.times, EXPERIMENTS), **noisy}
        )
        result = fit(load_problem(study.model, table, each="run"), Settings(baselines=[]))
        spread = result.ensemble[result.ensemble["method"] == "pinn"]
        for parameter, truth in study.truth.items():
            own, members = (one[one["parameter"] == parameter] for one in (result.parameters, spread))
            covered = (~((truth < own["low"]) | (truth > own["high"]))).sum() / EXPERIMENTS
            width = (own["high"] - own["low"]).fillna(np.inf).median() / abs(truth)
            theirs = ((members["mean"] - truth).abs() <= 1.96 * members["sd"]).sum() / EXPERIMENTS
            yield (
                f"{name:11}{parameter:9} covered {covered:.1%}, median width {width:.0%} of the truth, both limits in "
                f"{(own['verdict'] == 'identified').mean():.1%}; the ensemble's mean ± 1.96 SD covered {theirs:.1%}"
            )
        checks = result.diagnostics
        flagged, tested = (
            checks["run"][rows].nunique()
            for rows in (checks["verdict"] == "flagged", (checks["verdict"] != "too_few_points"))
        )
        yield f"{name:11}the residuals were flagged in {flagged} of the {tested} fits that could be tested"
