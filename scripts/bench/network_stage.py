"""A `pinn` member's network stage against DeepXDE: CPU time to 0.1% parameter error on SIR, on one thread."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

SEEDS = 5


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


def run() -> Iterator[str]:
    from pinnbio import configure

    peer, theirs = os.environ.get("PINNBIO_PEER_PYTHON"), None
    if peer:
        with tempfile.TemporaryDirectory() as folder:
            (table := Path(folder, "sir.csv")).write_bytes(configure("model=sir")[0].table.content)
            script = Path(__file__).with_name("deepxde_sir.py")
            theirs, line = _summary("DeepXDE", [_child(peer, script, table, seed) for seed in range(SEEDS)])
        yield line
    else:
        yield "DeepXDE: not run, PINNBIO_PEER_PYTHON is not set"
    for name, members in (("one member alone", 1), ("per member of ten", 10)):
        ours, line = _summary(name, [_child(sys.executable, "-m", __name__, members) for _ in range(SEEDS)])
        yield line + (f", ratio {theirs / ours:.3g}" if theirs else "")


def _time_members(count: int) -> None:
    """The whole stage counts, with its code generation, even where an earlier step was close enough."""
    from pinnbio import configure
    from pinnbio.methods.pinn import search_networks
    from pinnbio.methods.starts import first_starts

    problem, settings = configure("model=sir", f"seeds.count={count}", "seeds.spread=1", "device=cpu")
    began = time.process_time()
    searches = search_networks(first_starts(problem, settings.seeds), settings, lambda _: None)
    seconds = (time.process_time() - began) / count
    found = [problem.searched.values(min(search.attempts, key=lambda one: one.loss).q) for search in searches]
    print(seconds, all(abs(beta / 0.5 - 1) < 1e-3 and abs(gamma / 0.05 - 1) < 1e-3 for beta, gamma in found))


if __name__ == "__main__":
    _time_members(int(sys.argv[1]))
