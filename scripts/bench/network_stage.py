"""A `pinn` member's network stage against DeepXDE and PINA: CPU time to 0.1% parameter error, on one thread."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pinnbio import configure
from pinnbio.collocation.attempts import attempt, stages_of
from pinnbio.optimize.starts import first_starts

MODELS, PEERS, SEEDS = ("tumor", "gene", "sir"), ("DeepXDE", "PINA"), 5


def _child(*command: object) -> tuple[float, bool]:
    """Each timing has a new process, so nothing is cached. Its last line gives the seconds and whether it arrived."""
    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "PINNBIO_WORKERS"), "1")
    done = subprocess.run(
        list(map(str, command)), env=os.environ | one_thread, capture_output=True, text=True, check=True
    )
    seconds, arrived = done.stdout.split()[-2:]
    return float(seconds), arrived == "True"


def _summary(name: str, runs: list[tuple[float, bool]]) -> tuple[float, str]:
    median = statistics.median(seconds for seconds, _ in runs)
    return median, f"{name}: {median:.3g} s, arrived in {sum(arrived for _, arrived in runs)} of {len(runs)} runs"


def _peers(model: str, python: str) -> Iterator[tuple[float, str]]:
    problem, config = configure(f"model={model}")
    truth, script = config.simulate.truth, Path(__file__).with_name("pinn_peers.py")
    parameters = json.dumps({name: [one.start, float(truth[name])] for name, one in problem.model.parameters.items()})
    with tempfile.TemporaryDirectory() as folder:
        (table := Path(folder, "table.csv")).write_bytes(problem.table.content)
        for peer in PEERS:
            yield _summary(
                peer, [_child(python, "-P", script, peer, model, table, seed, parameters) for seed in range(SEEDS)]
            )


def run() -> Iterator[str]:
    if not (python := os.environ.get("PINNBIO_PEER_PYTHON")):
        yield "The peers are not run, since PINNBIO_PEER_PYTHON is not set."
    for model in MODELS:
        peers = list(_peers(model, python)) if python else []
        yield from (f"{model:6}{line}" for _, line in peers)
        for name, members in (("one member alone", 1), ("per member of ten", 10)):
            ours, line = _summary(name, [_child(sys.executable, "-m", __name__, model, members) for _ in range(SEEDS)])
            yield f"{model:6}{line}" + (f", ratio {min(peers)[0] / ours:.3g}" if peers else "")


def _time_members(model: str, count: int) -> None:
    """Whole networks count, one width after another, and so does generating the model's code."""
    problem, config = configure(f"model={model}", f"seeds.count={count}", "seeds.spread=1")
    truth, began = [float(config.simulate.truth[name]) for name in problem.model.parameters], time.process_time()
    stages = stages_of(first_starts(problem, config.seeds))
    for width in (width for width in config.pinn.widths if width >= stages[0].first_width(config.pinn.widths)):
        attempt(dict.fromkeys(stages, width), config.pinn.steps)
        found = [problem.searched.values(stage.attempts[-1].q) for stage in stages]
        if arrived := np.allclose(found, truth, rtol=1e-3, atol=0):
            break
    print((time.process_time() - began) / count, arrived)


if __name__ == "__main__":
    _time_members(sys.argv[1], int(sys.argv[2]))
