"""Many independent SIR fits of one member each, every one checked by the solver: the whole command."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.integrate import solve_ivp

from scripts.bench.commands import BARE, measure

TIMES = np.linspace(0, 100, 11)
KNOWN = [f"model.states.{name}.initial={value}" for name, value in (("S", 0.99), ("I", 0.01), ("R", 0))]


def _epidemics(path: Path, count: int) -> np.ndarray:
    """Simulated, with noise of SD 0.005. Returns their values of beta."""
    random = np.random.default_rng(0)
    beta, gamma = np.array([[0.5], [0.05]]) * random.lognormal(0, 0.3, (2, count))

    def rates(_: float, x: np.ndarray) -> np.ndarray:
        new, over = beta * x[:count] * x[count : 2 * count], gamma * x[count : 2 * count]
        return np.concatenate([-new, new - over, over])

    curves = solve_ivp(rates, TIMES[[0, -1]], np.repeat([0.99, 0.01, 0], count), t_eval=TIMES, rtol=1e-8, atol=1e-10).y
    table = dict(zip("SIR", random.normal(curves, 0.005).reshape(3, -1), strict=True))
    rows = {"town": np.arange(count).repeat(len(TIMES)), "time": np.tile(TIMES, count)}
    pd.DataFrame(rows | table).to_csv(path, index=False, float_format="%.6g")
    return np.asarray(beta)


def run() -> Iterator[str]:
    count = int(os.environ.get("PINNBIO_BENCH_GROUPS", 10_000))
    for device in ["cpu", *["cuda"] * torch.cuda.is_available()]:
        with tempfile.TemporaryDirectory() as folder:
            truth, out = _epidemics(table := Path(folder, "t.csv"), count), Path(folder, "run")
            command = ["model=sir", *KNOWN, f"data={table}", "each=town", "seeds=1", "baselines=[]", *BARE]
            seconds, memory = measure(command, str(out), device)
            found = pd.read_csv(out / "parameters.csv").query("parameter == 'beta'")["estimate"]
            checked = (pd.read_csv(out / "metrics.csv")["ode_mismatch"] < 1e-3).sum()
        yield (
            f"{device}, {count:,} groups: {seconds:.0f} s, {memory:.2f} GB; {checked:,} pass the check, "
            f"and {np.isclose(found, truth, rtol=0.1).sum():,} have beta within 10%"
        )
