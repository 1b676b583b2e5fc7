"""Expected CPU time to a PEtab problem's nominal likelihood, beside pyPESTO with AMICI and Fides.

Each method has one core and the same budget, without compiling. The time is all that it spent, over its arrivals.
"""

import json
import os
import statistics
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from pinnbio import configure
from pinnbio.checkpoints import Checkpoints, Work
from pinnbio.methods import METHODS
from pinnbio.ode.integrate import compile_rates
from pinnbio.optimize.member import FOLLOWING, Run
from pinnbio.parallel import parallel_map
from scripts.bench.petab import MARGIN, nominal, problem_file

PROBLEMS = ("Boehm", "Bruno", "Crauste", "Elowitz", "Perelson", "Rahman", "Sneyd")
BUDGET, ENOUGH = 90, 20  # CPU seconds, and the arrivals after which a method may stop early


class _Stop(Exception):
    pass


class _Watcher(Checkpoints):
    """Ends a search with the round in which it first arrives. Members that followed an earlier one count once."""

    def __init__(self, target: float, deadline: float) -> None:
        super().__init__()
        self._target, self._deadline, self.arrivals = target, deadline, 0

    def through(self, name: str, cuts: Sequence[int], work: Work, run_all: Any = map) -> Iterator[Any]:
        teams = work(range(cuts[-1]))
        members = [member for team in teams for member in team]
        arrived = [FOLLOWING not in member["detail"] for member in members if member["value"] < self._target]
        self.arrivals = max(sum(arrived), bool(arrived))
        if arrived or time.process_time() > self._deadline:
            raise _Stop
        return iter(teams)


def _ours(name: str, method: str, target: float) -> tuple[float, int]:
    problem, settings = configure(f"model={problem_file(name)}", "device=cpu")
    for sensitivities in (True, False):
        compile_rates(problem.model.search, sensitivities)
    began, arrivals = time.process_time(), 0
    for first in count(0, 10_000):
        if time.process_time() > began + BUDGET or arrivals >= ENOUGH:
            break
        watcher, seeds = _Watcher(target, began + BUDGET), settings.seeds.model_copy(update={"first": first})
        with suppress(_Stop):
            METHODS[method].fit(
                [problem], Run(settings.model_copy(update={"seeds": seeds}), checkpoints=watcher, widen=True)
            )
        arrivals += watcher.arrivals
    return time.process_time() - began, arrivals


def _theirs(name: str, target: float) -> tuple[float, int]:
    peer = Path(os.environ["PINNBIO_PYPESTO_PYTHON"]).absolute()
    arguments = [
        Path(__file__).with_name("pypesto_peer.py"),
        problem_file(name),
        peer.parents[1] / "models" / name,
        BUDGET,
        target,
        ENOUGH,
    ]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "PATH": f"{peer.parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        [peer, "-P", *map(str, arguments)], env=environment, capture_output=True, text=True, check=True
    )
    seconds, arrivals = json.loads(done.stdout.splitlines()[-1])
    return seconds, arrivals


def _timed(job: tuple[str, str]) -> tuple[float, int]:
    name, method = job
    os.environ["PINNBIO_WORKERS"] = "1"
    target = nominal(name) + MARGIN
    return _theirs(name, target) if method == "pyPESTO" else _ours(name, method, target)


def run() -> Iterator[str]:
    methods, ratios = ("pyPESTO", "pinn", "nls"), list[list[float]]()
    results = parallel_map(_timed, [(name, method) for name in PROBLEMS for method in methods], heavy=True)
    for name in PROBLEMS:
        spent = [next(results) for _ in methods]
        # A method that never arrives is charged all that it spent.
        theirs, *ours = times = [seconds / max(arrivals, 1) for seconds, arrivals in spent]
        ratios.append([one / theirs for one in ours])
        parts = [
            f"{method} {each:.3g} s ({arrivals} in {seconds:.0f} s)"
            for method, each, (seconds, arrivals) in zip(methods, times, spent, strict=True)
        ]
        yield f"{name:9} {'   '.join(parts)}"
    for method, own in zip(methods[1:], zip(*ratios, strict=True), strict=True):
        yield f"{method} takes {statistics.geometric_mean(own):.2g} of pyPESTO's time, as a geometric mean"
