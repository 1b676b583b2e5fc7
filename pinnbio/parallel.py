"""Spreading independent pieces of work over the cores. A piece's result never depends on where it ran."""

import gc
import multiprocessing
import os
import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cache
from itertools import islice
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Output = TypeVar("Output")

WORTH_FORKING, WORTH_PREPARING = 0.3, 2.0  # seconds of work that is left
WAVE = 40  # items for each worker

_task: list[Callable[[int], Any]] = []  # workers inherit it, so that it need not be pickled


def cores() -> int:
    """Only Linux can fork a process that has loaded these libraries."""
    if sys.platform != "linux" or multiprocessing.current_process().daemon:
        return 1
    return int(os.environ.get("PINNBIO_WORKERS") or len(os.sched_getaffinity(0)))


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def one_thread() -> AbstractContextManager[object]:
    """For NumPy's and SciPy's matrices, which are so small here that threads only wait for each other."""
    limit: AbstractContextManager[object] = _libraries().limit(limits=1, user_api="blas")
    return limit


def _start_worker() -> None:
    os.environ["OMP_NUM_THREADS"] = "1"  # for a torch that is yet to be imported
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


def _run(place: int) -> Any:
    return _task[-1](place)


def parallel_map(
    work: Callable[[Item], Output],
    items: Sequence[Item],
    prepare: Callable[[], None] = lambda: None,
    heavy: bool = False,
) -> Iterator[Output]:
    """The results in order. Work starts in this process unless it is `heavy`, and moves to workers if it proves long.

    `prepare` does, before long work, what each worker would otherwise do for itself.
    """
    began, done, left = time.perf_counter(), 0, 0.0
    while done < len(items) and (cores() == 1 or done == len(items) - 1 or not (heavy or left > WORTH_FORKING)):
        yield work(items[done])
        done += 1
        if (spent := time.perf_counter() - began) > WORTH_FORKING / 3:
            left = spent / done * (len(items) - done)
    if done == len(items):
        return
    if heavy or left > WORTH_PREPARING:
        prepare()
    workers = min(cores(), len(items) - done)
    _task.append(lambda place: work(items[place]))
    gc.freeze()  # or collecting, here or in a worker, would touch and so copy all that they share
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of threads that workers never use
            pool = multiprocessing.get_context("fork").Pool(workers, _start_worker)
        with pool:
            results = pool.imap(_run, range(done, len(items)), 1 + (len(items) - done) // (50 * workers))
            yield from islice(results, len(items) - done - 1)
            last = next(results)
    finally:
        _task.pop()
        gc.unfreeze()
    yield last  # once the workers have ended, since a caller may never ask for more


def in_waves(work: Callable[[Item], Output], items: Sequence[Item], prepare: Callable[[], None]) -> Iterator[Output]:
    """As `parallel_map`, for bulky results. Each wave has new workers, so neither results nor copied memory pile up."""
    size = WAVE * cores()
    for first in range(0, len(items), size):
        yield from parallel_map(work, items[first : first + size], prepare, heavy=first > 0)
