"""One `pinn` network against one of DeepXDE and of PINA: CPU time to 0.1% parameter error, on one thread.

All start from the model's own starts. Each timing has a new process, so that nothing is cached.
"""

import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from pinnbio import configure
from pinnbio.collocation.attempts import attempt, stages_of
from pinnbio.optimize.starts import first_starts
from scripts.bench.processes import last_line

MODELS = ("tumor", "gene", "sir")
PEERS = ("DeepXDE", "PINA")
RUNS = 5


def _median_seconds(commands: Sequence[Sequence[object]]) -> tuple[float, str]:
    """Return the median, and a line about it. Each command prints its seconds, and whether it arrived."""
    printed = [last_line(command).split()[-2:] for command in commands]
    median = statistics.median(float(seconds) for seconds, _ in printed)
    arrivals = sum(arrived == "True" for _, arrived in printed)
    return median, f"{median:.3g} s, arrived in {arrivals} of {len(commands)} runs"


def _time_peer(peer: str, model: str, python: Path) -> tuple[float, str]:
    problem, config = configure(f"model={model}")
    truth = config.simulate.truth
    parameters = json.dumps({name: [one.start, float(truth[name])] for name, one in problem.model.parameters.items()})
    script = Path(__file__).with_name("pinn_peers.py")
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "table.csv")
        table.write_bytes(problem.table.content)
        return _median_seconds([[python, "-P", script, peer, model, table, seed, parameters] for seed in range(RUNS)])


def run() -> Iterator[str]:
    python = os.environ.get("PINNBIO_PEER_PYTHON")
    if not python:
        yield "The peers are not run, since PINNBIO_PEER_PYTHON is not set."
    for model in MODELS:
        ours, line = _median_seconds([[sys.executable, "-m", __name__, model]] * RUNS)
        yield f"{model:6}pinnbio: {line}"
        if python:
            for peer in PEERS:
                theirs, line = _time_peer(peer, model, Path(python).absolute())
                yield f"{model:6}{peer}: {line}, ratio {theirs / ours:.3g}"


def _train_one_network(model: str) -> tuple[float, bool]:
    """Return the seconds, and whether it arrived. Every width that it tries counts, and so does generating code."""
    problem, config = configure(f"model={model}", "seeds.count=1", "seeds.spread=1")
    truth = [float(config.simulate.truth[name]) for name in problem.model.parameters]
    began = time.process_time()
    (stage,) = stages_of(first_starts(problem, config.seeds))
    widths = config.pinn.widths
    for width in widths[widths.index(stage.first_width(widths)) :]:
        attempt({stage: width}, config.pinn.steps)
        estimates = problem.searched.values(stage.attempts[-1].q)
        if np.allclose(estimates, truth, rtol=1e-3, atol=0):
            return time.process_time() - began, True
    return time.process_time() - began, False


if __name__ == "__main__":
    print(*_train_one_network(sys.argv[1]))
