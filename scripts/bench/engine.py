"""The compiled engine beside release 0.2.0, which is exported from the git history and timed in the same run.

A ratio is the release's CPU time over ours. Both have compiled all that they will before they are timed.
"""

import json
import math
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from scripts.bench.lab_problems import FOURTEEN_DOSES, fourteen_doses_table, oral_curve, oral_model
from scripts.bench.petab import problem_file
from scripts.bench.problems import NoReferenceData, chain_curve, chain_model
from scripts.bench.processes import BARE, PROJECT, Cost, command_cost, last_line, python_cost
from scripts.bench.scaling import simulated_tumours

RELEASE = "dcb28a0"
WALD = ["intervals=wald", "report=false"]
GROUPS = 1000
SUBJECTS = 50
STARTUPS = 7  # of which the median counts


def _export_release(scratch: Path) -> Path:
    archive = scratch / "release.zip"
    subprocess.run(["git", "archive", "-o", archive, RELEASE, "pinnbio", "conf"], cwd=PROJECT, check=True)
    tree = scratch / "release"
    shutil.unpack_archive(archive, tree)
    # That release cannot read a table if pandas finds pyarrow.
    (tree / "pyarrow.py").write_text("raise ImportError")
    return tree


def _written(scratch: Path, name: str, model: dict[str, Any], table: pd.DataFrame) -> list[str]:
    """Write a model and its table, and return the arguments that name them."""
    (scratch / f"{name}.yaml").write_text(yaml.safe_dump(model, sort_keys=False))
    table.to_csv(scratch / f"{name}.csv", index=False)
    return [f"model={scratch / name}.yaml", f"data={scratch / name}.csv"]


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
    oral = _written(scratch, "oral", oral_model(**FOURTEEN_DOSES), fourteen_doses_table())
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
    patients = _written(scratch, "patients", oral_model(every=8, count=75), _simulated_patients())
    commands = {
        f"{GROUPS:,} groups": ["model=tumor", f"data={tumours}", "each=mouse"],
        f"{SUBJECTS} subjects with 75 doses each": [*patients, "each=subject"],
    }
    yield f"Whole commands with {' '.join(WALD)}:"
    for name, command in commands.items():
        before = _warm_cost([*command, *WALD], release).cpu_seconds
        now = _warm_cost([*command, *WALD]).cpu_seconds
        yield f"  {name}: {before:.1f} CPU s before, {now:.1f} now, ratio {before / now:.3g}"


def _chain(scratch: Path, states: int) -> list[str]:
    times = np.linspace(0.5, 2.5, 41)
    values = chain_curve(times, states, rate=0.7, dose=5) + np.random.default_rng(0).normal(0, 0.05, len(times))
    return _written(scratch, f"chain{states}", chain_model(states), pd.DataFrame({"time": times, "y": values}))


def large_models(scratch: Path, release: Path) -> Iterator[str]:
    yield "Default commands on a transit chain:"
    command = _chain(scratch, 100)
    for name, tree in (("before", release), ("now", PROJECT)):
        shooting = _warm_cost([*command, "method=nls"], tree).cpu_seconds
        default = command_cost(command, tree=tree).cpu_seconds
        yield f"  100 states, {name}: {default:.1f} CPU s, {default / shooting:.2g} times the {shooting:.1f} of nls"
    cost = command_cost(_chain(scratch, 500))
    yield f"  500 states, which the release refuses: {cost.cpu_seconds:.1f} CPU s, {cost.gigabytes:.2f} GB"


def starting_up(_: Path, release: Path) -> Iterator[str]:
    command = ["model=sir", *BARE]
    rounds = [
        (
            python_cost(["-c", "import torch"]),
            command_cost(command, None, "auto", release),
            command_cost(command, None, "auto"),
        )
        for _ in range(STARTUPS)
    ]
    torch, before, now = (statistics.median(cost.seconds for cost in costs) for costs in zip(*rounds, strict=True))
    yield (
        f"pinnbio {' '.join(command)}, on the clock: {before:.2f} s before, {now:.2f} now, "
        f"which is {now / torch:.2f} times the {torch:.2f} of import torch"
    )


def compiling(*_: Path) -> Iterator[str]:
    cost = python_cost(["-m", "pinnbio.compiled.build"])
    yield (
        f"Compiling the kernels, once for an installation: {cost.seconds:.1f} s, {cost.cpu_seconds:.1f} CPU s, "
        f"{cost.gigabytes:.2f} GB"
    )


def run() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        release = _export_release(scratch)
        for section in (likelihoods, many_groups, large_models, starting_up, compiling):
            yield from section(scratch, release)
