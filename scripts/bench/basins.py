"""How many of 16 starts within 10 times of the answer reach the global optimum, and at what CPU time."""

import os
import time
from collections.abc import Iterator

import torch

from pinnbio import Problem, Settings
from pinnbio.methods import METHODS
from pinnbio.methods.member import TIE, Run
from pinnbio.settings import Seeds
from pinnbio.solver.shooting import Shooting
from scripts.bench.problems import PROBLEMS, NoReferenceData

STARTS = 16


def arrivals(problem: Problem, method: str) -> tuple[int, float]:
    """The members that do as well as shooting from the answer itself, and the CPU seconds per start."""
    best = Shooting(problem).refine(problem.searched.coordinates(problem.searched.start)).value
    began = time.process_time()
    members = METHODS[method].fit([problem], Run(Settings(seeds=Seeds(count=STARTS), device="cpu")))
    # A pinn member that fell back on shooting from its start has a detail, and is not counted as an arrival.
    return sum(member.value <= best + TIE and not member.detail for member in members), (
        time.process_time() - began
    ) / STARTS


def run() -> Iterator[str]:
    threads, os.environ["PINNBIO_WORKERS"] = torch.get_num_threads(), "1"  # or a worker's time would go uncounted
    torch.set_num_threads(1)
    for name, build in PROBLEMS.items():
        try:
            problem = build()
        except NoReferenceData as reason:
            yield f"{name}: not run, {reason}"
            continue
        (theirs, shooting), (ours, network) = (arrivals(problem, method) for method in ("nls", "pinn"))
        # A method that never arrives is charged all of its starts.
        ratio = (shooting / max(theirs, 1)) / (network / max(ours, 1))
        yield (
            f"{name:26} pinn {ours:2}/{STARTS} at {network:.3f} s   nls {theirs:2}/{STARTS} at {shooting:.3f} s   "
            f"ratio of time per arrival {ratio:.2g}"
        )
    torch.set_num_threads(threads)
    del os.environ["PINNBIO_WORKERS"]
