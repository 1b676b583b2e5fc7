"""One `pinn` network against one of DeepXDE and of PINA: CPU time to the best parameters, on one thread.

Those are within 0.1% of the truth on exact data, and within 1% of the optimum in `hidden`, which has noise.
All start from the model's own starts. Neither imports nor generating a model's code are timed.
"""

import json
import os
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pinnbio import Problem, Settings, configure, load_problem
from pinnbio.collocation.attempts import attempt, stages_of
from pinnbio.optimize.shooting import refined
from pinnbio.optimize.starts import first_starts
from pinnbio.shapes import Floats
from scripts.bench.problems import chosen, model_of, solved
from scripts.bench.processes import last_line

MODELS = {"tumor": 1e-3, "gene": 1e-3, "sir": 1e-3, "hidden": 1e-2}  # each with the relative error that counts as there
PEERS = ("DeepXDE", "PINA")
RUNS = 3
OWN_RUNS = 25  # each takes about a millisecond, which one interruption would spoil
SETTINGS = Settings.parse({"seeds": {"count": 1, "spread": 1}}, "")


def _hidden() -> tuple[Problem, bytes, Floats]:
    """Return an epidemic of which only the infectious are counted, with noise."""
    rates = {"S": "-beta*S*I", "I": "beta*S*I - gamma*I", "R": "gamma*I"}
    initial = [0.99, 0.01, 0]
    times = np.linspace(0, 100, 41)
    infectious = solved(rates, initial, {"beta": 0.5, "gamma": 0.05}, times)["I"]
    counted = infectious + np.random.default_rng(0).normal(0, 0.01, len(times))
    table = pd.DataFrame({"time": times, "S": np.nan, "I": counted, "R": np.nan, "simulated": 1})
    problem = load_problem(model_of(rates, initial, {"beta": 1, "gamma": 1}, {"I": "I"}), table[["time", "I"]])
    best = refined(problem, problem.coordinates(np.array([0.5, 0.05])))
    assert best.parameters is not None
    return problem, table.to_csv(index=False).encode(), best.parameters


def _case(model: str) -> tuple[Problem, bytes, Floats]:
    """Return a problem, its table as the peers read it, and its best parameters."""
    if model == "hidden":
        return _hidden()
    problem, config = configure(f"model={model}")
    truth = [float(config.simulate.truth[name]) for name in problem.model.parameters]
    return problem, problem.table.content, np.array(truth)


def _train_one_network(problem: Problem, best: Floats, close: float) -> tuple[float, bool]:
    """Return the seconds, and whether it arrived. Every width that it tries counts, to its last step."""
    began = time.process_time()
    (stage,) = stages_of(first_starts(problem, SETTINGS.seeds))
    widths = SETTINGS.pinn.widths
    for width in widths[widths.index(stage.first_width(widths)) :]:
        attempt({stage: width}, SETTINGS.pinn.steps)
        if np.allclose(problem.searched.values(stage.attempts[-1].q), best, rtol=close, atol=0):
            return time.process_time() - began, True
    return time.process_time() - began, False


def _train_peer(peer: str, model: str, seed: int) -> tuple[float, bool]:
    problem, table, best = _case(model)
    pairs = np.column_stack([problem.space.start, best]).tolist()
    parameters = json.dumps(dict(zip(problem.model.parameters, pairs, strict=True)))
    python = Path(os.environ["PINNBIO_PEER_PYTHON"]).absolute()
    script = Path(__file__).with_name("pinn_peers.py")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        path.write_bytes(table)
        seconds, arrived = last_line([python, "-P", script, peer, model, path, seed, parameters]).split()[-2:]
    return float(seconds), arrived == "True"


def _median(runs: Sequence[tuple[float, bool]]) -> tuple[float, str]:
    """Return the median seconds, and a line about them."""
    median = statistics.median(seconds for seconds, _ in runs)
    return median, f"{median:.3g} s, arrived in {sum(arrived for _, arrived in runs)} of {len(runs)} runs"


def run() -> Iterator[str]:
    peers = PEERS if "PINNBIO_PEER_PYTHON" in os.environ else ()
    if not peers:
        yield "The peers are not run, since PINNBIO_PEER_PYTHON is not set."
    for model in chosen(list(MODELS)):
        problem, _, best = _case(model)
        _train_one_network(problem, best, MODELS[model])  # generates the code
        ours, line = _median([_train_one_network(problem, best, MODELS[model]) for _ in range(OWN_RUNS)])
        yield f"{model:7}pinnbio: {line}"
        for peer in peers:
            theirs, line = _median([_train_peer(peer, model, seed) for seed in range(RUNS)])
            yield f"{model:7}{peer}: {line}, ratio {theirs / ours:.3g}"
