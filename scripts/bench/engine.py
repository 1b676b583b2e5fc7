"""The compiled engine beside release 0.2.0, which is exported from the git history and timed in the same run.

A ratio is the release's CPU time over ours. Both have compiled all that they will before they are timed.
"""

import json
import math
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from scripts.bench.lab_problems import FOURTEEN_DOSES, fourteen_doses_table, oral_curve, oral_model
from scripts.bench.petab import problem_file
from scripts.bench.problems import NoReferenceData
from scripts.bench.processes import PROJECT, Cost, command_cost, export_release, last_line, python_cost
from scripts.bench.scaling import Job, simulated_tumours

WALD = ["intervals=wald", "report=false"]
GROUPS = 1000
SUBJECTS = 50


def _probe(tree: Path, version: str, command: Sequence[str]) -> dict[str, float]:
    script = Path(__file__).with_name("likelihood_probe.py")
    return json.loads(last_line([sys.executable, "-P", script, version, *command], tree, PYTHONPATH=str(tree)))


def _likelihood(name: str, command: Sequence[str], release: Path) -> str:
    before = _probe(release, "release", command)
    now = _probe(PROJECT, "current", command)
    line = (
        f"{name}: {1e6 * before['single']:.0f} µs before, at rtol {before['rtol']:.1e}. Now, at {now['rtol']:.1e}, "
        f"{1e6 * now['single']:.1f} µs a call, ratio {before['single'] / now['single']:.3g}; "
        f"{1e6 * now['batch']:.1f} µs a point in a batch, ratio {before['single'] / now['batch']:.3g}"
    )
    return line if math.isclose(before["value"], now["value"], rel_tol=1e-6) else f"{line}; THE VALUES DIFFER"


def likelihoods(scratch: Path, release: Path) -> Iterator[str]:
    yield "A likelihood with its gradient, with predictions right to 1e-6:"
    yield _likelihood("  SIR", ["model=sir"], release)
    oral = Job(oral_model(**FOURTEEN_DOSES), fourteen_doses_table()).command(scratch)
    yield _likelihood("  14 oral doses", oral, release)
    try:
        yield _likelihood("  Boehm", [f"model={problem_file('Boehm')}"], release)
    except NoReferenceData as reason:
        yield f"  Boehm: not run, {reason}"


def _warm_cost(command: Sequence[str], tree: Path = PROJECT) -> Cost:
    """Return the cost of the second of two runs, since the first may fill a cache of compiled code."""
    command_cost(command, tree=tree)
    return command_cost(command, tree=tree)


def _simulated_patients() -> pd.DataFrame:
    """Return troughs under 75 doses 8 hours apart, and the curves after the first and the last dose."""
    random = np.random.default_rng(0)
    profile = np.array([0.5, 1, 2, 4])
    times = np.concatenate([profile, [8, 48, 168, 336, 592], 592 + profile, [600, 616]])
    tables = []
    for subject in range(SUBJECTS):
        ka, clearance, volume = np.array([1.2, 3, 30]) * random.lognormal(0, 0.3, 3)
        conc = oral_curve(times, 8 * np.arange(75), ka, clearance, volume) + random.normal(0, 0.1, len(times))
        tables.append(pd.DataFrame({"subject": subject, "time": times, "conc": conc}))
    return pd.concat(tables)


def many_groups(scratch: Path, release: Path) -> Iterator[str]:
    tumours = scratch / "tumours.csv"
    simulated_tumours(GROUPS).to_csv(tumours, index=False)
    patients = Job(oral_model(every=8, count=75), _simulated_patients()).command(scratch)
    commands = {
        f"{GROUPS:,} groups": ["model=tumor", f"data={tumours}", "each=mouse"],
        f"{SUBJECTS} subjects with 75 doses each": [*patients, "each=subject"],
    }
    yield f"Whole commands with {' '.join(WALD)}:"
    for name, command in commands.items():
        before = _warm_cost([*command, *WALD], release).cpu_seconds
        now = _warm_cost([*command, *WALD]).cpu_seconds
        yield f"  {name}: {before:.1f} CPU s before, {now:.1f} now, ratio {before / now:.3g}"


def compiling(*_: Path) -> Iterator[str]:
    cost = python_cost(["-c", "from pinnbio.compiled.library import compile_kernels; compile_kernels()"])
    yield (
        f"Compiling the kernels, once for an installation: {cost.seconds:.1f} s, {cost.cpu_seconds:.1f} CPU s, "
        f"{cost.gigabytes:.2f} GB"
    )


def run() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        release = export_release(scratch)
        for section in (likelihoods, many_groups, compiling):
            yield from section(scratch, release)
