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
# Negative log-likelihoods at the nominal values, as AMICI's tests record them.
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
MARGIN = 0.1  # in log-likelihood: a fit this close to the published one has reached it
MINUTES = 10  # after which a command is given up


def problem_file(name: str) -> Path:
    return next(reference_file("benchmark", "petab").glob(f"{name}_*/*.yaml"))


def chosen_problems() -> list[str]:
    """Return all the problems, or those that PINNBIO_BENCH_PROBLEMS names, with semicolons between them."""
    return os.environ.get("PINNBIO_BENCH_PROBLEMS", ";".join(PROBLEMS)).split(";")


def nominal(name: str) -> float:
    """Return the negative log-likelihood at the published values."""
    return float(fit(*configure(f"model={problem_file(name)}", "task=evaluate")).metrics["nll"][0])


def _default_command(name: str, folder: str) -> str:
    command = [sys.executable, "-m", "pinnbio.train", f"model={problem_file(name)}", f"hydra.run.dir={folder}"]
    began = time.perf_counter()
    try:
        subprocess.run(command, stdout=subprocess.DEVNULL, timeout=60 * MINUTES, check=True)
    except subprocess.TimeoutExpired:
        return f"not finished in {MINUTES} minutes"
    seconds = time.perf_counter() - began
    metrics = pd.read_csv(Path(folder, "metrics.csv")).iloc[0]
    gap = metrics["nll"] - nominal(name)
    line = f"{seconds:4.0f} s, {metrics['members']} members, {gap:+.2f} from the nominal likelihood"
    return f"{line}: missed" if gap > MARGIN else line


def run() -> Iterator[str]:
    for name in chosen_problems():
        with tempfile.TemporaryDirectory() as folder:
            yield f"{name:10} {_default_command(name, folder)}"
