"""Expected CPU time to the global optimum from starts within 10 times of the answer, on one core, without compiling."""

import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from pinnbio import Problem, Settings
from pinnbio.methods import METHODS
from pinnbio.ode.integrate import compile_rates
from pinnbio.optimize.member import TIE, Run
from pinnbio.optimize.shooting import Shooting
from pinnbio.parallel import parallel_map
from scripts.bench.problems import EASY, PROBLEMS, UNTUNED, NoReferenceData

ENSEMBLES = 6  # of ten starts each, or of one run of differential evolution


def optimum(problem: Problem) -> float:
    """The value that shooting from the answer itself reaches."""
    return Shooting(problem).refine(problem.searched.centre).value


def arrivals(problem: Problem, method: str, ensembles: int = ENSEMBLES) -> tuple[int, int, float]:
    """The members that reach the optimum, all the members, and their CPU seconds."""
    best, began, members = optimum(problem), time.process_time(), []
    for first in range(0, 10 * ensembles, 10):
        seeds = {"first": first, "spread": 1 if method == "de" else 10}  # its box is ten times wider than its spread
        members += METHODS[method].fit([problem], Run(Settings.parse({"seeds": seeds, "device": "cpu"}, "")))
    # A pinn member that fell back on shooting from its start has a detail, and is not counted as an arrival.
    return sum(one.value <= best + TIE and not one.detail for one in members), len(members), time.process_time() - began


def on_each(work: Callable[[Problem], Any], problems: Mapping[str, Callable[[], Problem]]) -> Iterator[tuple[str, Any]]:
    """Each problem has a core of its own. One whose data are missing gives None."""

    def job(name: str) -> Any:
        try:
            problem = problems[name]()
        except NoReferenceData:
            return None
        for sensitivities in (True, False):
            compile_rates(problem.model.search, sensitivities)
        return work(problem)

    return zip(problems, parallel_map(job, list(problems), heavy=True), strict=True)


def run() -> Iterator[str]:
    methods, ratios, counts = ("pinn", "nls", "de"), dict[str, float](), []
    for name, found in on_each(lambda problem: list(map(partial(arrivals, problem), methods)), PROBLEMS | UNTUNED):
        if found is None:
            yield f"{name:26} not run, since PINNBIO_REFERENCE_DATA is not set"
            continue
        # A method that never arrives is charged all that it spent.
        ours, *theirs = times = [seconds / max(arrived, 1) for arrived, _, seconds in found]
        cells = [f"{m} {1e3 * t:6.1f} ms ({a:2}/{n})" for m, t, (a, n, _) in zip(methods, times, found, strict=True)]
        yield f"{name:26} {'   '.join(cells)}   ratio {min(theirs) / ours:.3g}"
        if name not in EASY:
            ratios[name] = min(theirs) / ours
            counts.append(found[0][:2])
    for label, own in (
        ("all with several optima", list(ratios.values())),
        ("the untuned", [ratios[n] for n in UNTUNED]),
    ):
        yield f"{label}: geometric mean {statistics.geometric_mean(own):.3g}, median {statistics.median(own):.3g}"
    yield "pinn members that arrive: {} of {}".format(*map(sum, zip(*counts, strict=True)))
