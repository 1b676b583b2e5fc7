"""Expected CPU time to a PEtab problem's nominal likelihood, beside pyPESTO with AMICI and Fides.

Each side has one core and the same budget, without compiling. Its time is all that it spent, over its arrivals.
pyPESTO has no rule for ending a search, so it is charged only until each start that arrives. We are timed in the same
way, until the end of the first round that arrives, and also for the whole default fit, until it ends by itself.
"""

import json
import os
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from pinnbio import Problem, Settings, configure, fit
from scripts.bench.basins import Tally
from scripts.bench.petab import MARGIN, PROBLEMS, nominal, problem_file
from scripts.bench.problems import chosen
from scripts.bench.processes import last_line, pypesto_line
from scripts.bench.search import SEEDS_APART

BUDGET = 180  # CPU seconds, after which no further fit begins
# Arrivals, after which a side stops early. Ours are far dearer, and nearly every one of our fits arrives.
ENOUGH_STARTS = 10
ENOUGH_FITS = 3


def _timed(problem: Problem, settings: Settings, **seeds: int) -> tuple[float, pd.DataFrame]:
    """Return the CPU seconds of a fit with other values for some of `seeds`, and its members."""
    changed = settings.model_copy(update={"seeds": settings.seeds.model_copy(update=seeds)})
    began = time.process_time()
    members = fit(problem, changed).members
    return time.process_time() - began, members


def _fit_repeatedly(name: str, target: float) -> tuple[float, float, int, int]:
    """Return the CPU seconds until each fit had arrived, those of the whole fits, the fits, and those that arrived."""
    problem, settings = configure(f"model={problem_file(name)}", "device=cpu", "intervals=none")
    _timed(problem, settings, first=SEEDS_APART // 2, widen=0)  # compiles the model
    until_arrival = 0.0
    whole = 0.0
    fits = 0
    arrived = 0
    while whole < BUDGET and arrived < ENOUGH_FITS:
        first = SEEDS_APART * fits
        seconds, members = _timed(problem, settings, first=first)
        whole += seconds
        fits += 1
        arriving = members["seed"][members["nll"] < target]
        if len(arriving):  # The same seeds give the same rounds, so a fit that may widen no further ends there.
            arrived += 1
            rounds = int(arriving.min() - first) // settings.seeds.count
            seconds, _ = _timed(problem, settings, first=first, widen=rounds)
        until_arrival += seconds
    return until_arrival, whole, fits, arrived


def _ours(name: str, target: float) -> tuple[Tally, Tally]:
    until_arrival, whole, fits, arrived = json.loads(last_line([sys.executable, "-m", __name__, name, target]))
    return Tally(until_arrival, fits, arrived), Tally(whole, fits, arrived)


def _theirs(name: str, target: float) -> Tally:
    script = Path(__file__).with_name("pypesto_peer.py")
    compiled = Path(os.environ["PINNBIO_PYPESTO_PYTHON"]).absolute().parents[1] / "models" / name
    return Tally(*json.loads(pypesto_line(["-P", script, problem_file(name), compiled, BUDGET, target, ENOUGH_STARTS])))


def run() -> Iterator[str]:
    arrival_ratios = []
    whole_ratios = []
    for name in chosen(PROBLEMS):
        target = nominal(name) + MARGIN
        theirs = _theirs(name, target)
        until_arrival, whole = _ours(name, target)
        arrival_ratios.append(theirs.seconds_to_arrive / until_arrival.seconds_to_arrive)
        whole_ratios.append(theirs.seconds_to_arrive / whole.seconds_to_arrive)
        yield (
            f"{name:9} pyPESTO {theirs}   until we arrive {until_arrival}, ratio {arrival_ratios[-1]:.3g}   "
            f"whole fit {whole}, ratio {whole_ratios[-1]:.3g}"
        )
    yield (
        f"geometric mean {statistics.geometric_mean(arrival_ratios):.3g} until we arrive, "
        f"and {statistics.geometric_mean(whole_ratios):.3g} for whole fits"
    )


if __name__ == "__main__":
    print(json.dumps(_fit_repeatedly(sys.argv[1], float(sys.argv[2]))))
