"""Posteriors beside CmdStan: the least bulk ESS per CPU second, on one thread, without compiling or imports.

Our time is a whole fit, with its search, warm-up, diagnostics and bands. Stan's is its warm-up and sampling, in four
chains that start at our posterior's medians and learn a dense metric. Each figure is the median over the seeds.
"""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from pinnbio import Result, fit
from pinnbio.parallel import one_thread
from pinnbio.uncertainty.posterior.chains import CHAINS, Convergence
from scripts.bench.posterior_problems import CASES, Case
from scripts.bench.problems import NoReferenceData, chosen

PROGRAMS = Path(__file__).parent / "stan"
SEEDS = range(3)
WARM_UP = 500  # half of Stan's default, which a good start does not need
STAN_DRAWS = 1000  # of each chain


def _ours(case: Case, seed: int) -> tuple[Result, float]:
    began = time.process_time()
    with one_thread():
        result = fit(*case, intervals="posterior", seeds={"first": 100 * seed}, quiet=True)
    return result, time.process_time() - began


def _compiled(name: str, environment: Path) -> Path:
    """Return a model's program, which is built once and kept in Stan's conda environment."""
    program = environment / "models" / name
    program.parent.mkdir(exist_ok=True)
    shutil.copy2(PROGRAMS / f"{name}.stan", program.parent)
    build = ["micromamba", "run", "-p", environment, "make", "-C", environment / "bin" / "cmdstan", program]
    # Our own make would pass on its variables, and CmdStan's makefile has one of the same name.
    variables = {key: value for key, value in os.environ.items() if key not in ("MAKEFLAGS", "STAN")}
    subprocess.run(list(map(str, build)), check=True, capture_output=True, env=variables)
    return program


def _stans(program: Path, table: pd.DataFrame, start: dict[str, float], seed: int) -> tuple[np.ndarray, float]:
    """Return Stan's draws [chains, length, parameters], and their CPU seconds."""
    chains = []
    before = os.times()
    with TemporaryDirectory() as folder:
        Path(folder, "data.json").write_text(json.dumps({"rows": len(table), **table.to_dict("list")}))
        Path(folder, "start.json").write_text(json.dumps(start))
        for chain in range(CHAINS):
            method = f"sample num_warmup={WARM_UP} num_samples={STAN_DRAWS} algorithm=hmc metric=dense_e"
            rest = f"id={chain + 1} random seed={seed + 1} data file=data.json init=start.json output file=draws.csv"
            subprocess.run([program, *method.split(), *rest.split()], cwd=folder, check=True, capture_output=True)
            chains.append(pd.read_csv(Path(folder, "draws.csv"), comment="#")[list(start)].to_numpy())
    after = os.times()
    return np.array(chains), after.children_user + after.children_system - before.children_user - before.children_system


def _compared(name: str, case: Case, environment: Path | None) -> tuple[str, float]:
    """Return a model's line, and our speed over Stan's."""
    _ours(case, 0)  # which compiles the model, and imports the libraries
    runs = [_ours(case, seed) for seed in SEEDS]
    ours = median(result.posterior["ess"].min() / seconds for result, seconds in runs)
    line = f"{name:15} ours {ours:6.0f} ({median(seconds for _, seconds in runs):.2f} s)"
    if environment is None:
        return line, np.nan

    posterior = runs[0][0].posterior
    start = dict(zip(posterior["parameter"].str.partition("(")[0], posterior["median"], strict=True))
    program = _compiled(name, environment)
    peers = [_stans(program, case[1], start, seed) for seed in SEEDS]
    stans = median(Convergence.of(draws).ess.min() / seconds for draws, seconds in peers)
    gaps = np.abs(np.median(peers[0][0], axis=(0, 1)) - posterior["median"]) / posterior["sd"]
    line += f"   Stan {stans:5.0f} ({median(seconds for _, seconds in peers):.1f} s)   {ours / stans:4.1f} times"
    return f"{line}   medians within {gaps.max():.2f} SD", ours / stans


def run() -> Iterator[str]:
    environment = Path(os.environ.get("PINNBIO_STAN_ENVIRONMENT", ".venv-stan")).absolute()
    has_stan = (environment / "bin" / "cmdstan").exists()
    if not has_stan:
        yield "PINNBIO_STAN_ENVIRONMENT names no conda environment with cmdstan, so Stan is left out."
    ratios = []
    for name in chosen(list(CASES)):
        try:
            case = CASES[name]()
        except NoReferenceData as reason:
            yield f"{name:15} left out: {reason}"
            continue
        line, ratio = _compared(name, case, environment if has_stan else None)
        ratios.append(ratio)
        yield line
    if has_stan:
        yield f"geometric mean of {len(ratios)}: {geometric_mean(ratios):.1f} times"
