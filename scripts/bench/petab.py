"""Published PEtab problems from random starts: the whole default command, on all cores."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from pinnbio import configure, fit
from scripts.bench.problems import reference_file

PROBLEMS = (
    "Bertozzi",
    "Boehm",
    "Brannmark",
    "Bruno",
    "Crauste",
    "Elowitz",
    "Fujita",
    "Liu",
    "Perelson",
    "Rahman",
    "Sneyd",
    "Zheng",
)
# At the nominal values, as AMICI's tests record them.
LIKELIHOODS = {
    "Boehm": 138.2220,
    "Brannmark": 141.8891,
    "Bruno": -46.6882,
    "Crauste": 190.9652,
    "Elowitz": -63.2028,
    "Fujita": -53.0838,
    "Sneyd": -319.7918,
    "Zheng": -278.3335,
}
MARGIN, MINUTES = 0.1, 10


def problem_file(name: str) -> Path:
    return next(reference_file("benchmark", "petab").glob(f"{name}_*/*.yaml"))


def nominal(name: str) -> float:
    return float(fit(*configure(f"model={problem_file(name)}", "task=evaluate")).metrics["nll"][0])


def run() -> Iterator[str]:
    for name in os.environ.get("PINNBIO_BENCH_PROBLEMS", " ".join(PROBLEMS)).split():
        with tempfile.TemporaryDirectory() as folder:
            command, began = (
                [sys.executable, "-m", "pinnbio.train", f"model={problem_file(name)}", f"hydra.run.dir={folder}"],
                time.perf_counter(),
            )
            try:
                subprocess.run(command, stdout=subprocess.DEVNULL, timeout=60 * MINUTES, check=True)
            except subprocess.TimeoutExpired:
                yield f"{name:10} not finished in {MINUTES} minutes"
                continue
            seconds, own = time.perf_counter() - began, pd.read_csv(Path(folder, "metrics.csv")).iloc[0]
        gap = own["nll"] - nominal(name)
        yield (
            f"{name:10} {seconds:4.0f} s, {own['members']} members, {gap:+.2f} from the nominal likelihood"
            + ": missed" * bool(gap > MARGIN)
        )
