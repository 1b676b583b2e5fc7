"""Worker processes, for long runs of work that Python itself does, such as judging thousands of groups.

A worker is a fresh interpreter on every system. It never holds anything that the run cannot do again.
"""

import os
import pickle
import signal
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any, TypeVar

from pinnbio.garbage import collect_rarely
from pinnbio.parallel import awaited, cores

Item = TypeVar("Item")
Output = TypeVar("Output")

WORTH_WORKERS = 4.0  # seconds that they could save. Each needs two to import its libraries and to read the work.
WARM_UP = 1  # items that say nothing about the rest, since they include importing and compiling
BUSY = 0.8  # the share of the cores from which threads leave workers nothing to gain
AHEAD = 2  # items that are handed out for each worker: enough to keep it busy, and too few for results to pile up
MOST_HELD = 32  # results of this process that wait for an earlier one of a worker: enough for while workers start
WATCH = 1.0  # seconds between a worker's looks at whether its run is still there
ONE_CORE = {"PINNBIO_WORKERS": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def _end_with(parent: int) -> None:
    """End this worker once its run has been killed, which gives it another parent."""
    while os.getppid() == parent:
        time.sleep(WATCH)
    os._exit(1)


def _start_worker(parent: int) -> None:
    collect_rarely()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The run hears Ctrl-C, and ends its workers.
    if sys.platform != "win32":  # where a process keeps the number of a parent that has gone
        threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _import(module: str) -> None:
    import_module(module)


@cache
def _work_in(path: Path) -> Callable[[Any], Any]:
    """Read the work, which the run has written to a folder that only its user can open."""
    work: Callable[[Any], Any] = pickle.loads(path.read_bytes())
    return work


def _do(path: Path, item: Any) -> Any:
    return _work_in(path)(item)


@contextmanager
def _holding_ctrl_c() -> Iterator[None]:
    """A worker that starts in here inherits a held Ctrl-C, and so prints no traceback for one during its imports."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # Starting it would release the hold.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _done_here(work: Callable[[Item], Output], item: Item) -> Future[Output]:
    future = Future[Output]()
    future.set_result(work(item))
    return future


def in_workers(work: Callable[[Item], Output], items: Sequence[Item]) -> Iterator[Output]:
    """Yield the results in order, from this process and one more for each further core.

    If one of those dies, this process does the rest.
    """
    from joblib.externals.loky import ProcessPoolExecutor

    workers = max(min(cores(), len(items)) - 1, 1)
    done = 0
    with tempfile.TemporaryDirectory(prefix="pinnbio-") as folder:
        pool = ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(os.getpid(),), env=ONE_CORE)
        futures: deque[Future[Output]] = deque()
        try:
            with _holding_ctrl_c():  # The workers import their libraries while this process writes down the work.
                for _ in range(workers):
                    pool.submit(_import, type(work).__module__)
            # Through a file, the workers take the work at the same time, and each only once.
            path = Path(folder, "work.pickle")
            path.write_bytes(pickle.dumps(work, pickle.HIGHEST_PROTOCOL))
            while done < len(items):
                begun = done + len(futures)
                may_begin = begun < len(items) and len(futures) < AHEAD * workers + MOST_HELD
                if may_begin and sum(not future.done() for future in futures) < AHEAD * workers:
                    with _holding_ctrl_c():
                        futures.append(pool.submit(_do, path, items[begun]))
                elif may_begin and not futures[0].done():
                    futures.append(_done_here(work, items[begun]))
                else:
                    yield awaited(futures.popleft())
                    done += 1
        except BrokenExecutor:
            print("A worker process ended, perhaps for lack of memory. The run goes on without any.", file=sys.stderr)
        finally:
            pool.shutdown(kill_workers=True)
    yield from map(work, items[done:])


def here_until_long(work: Callable[[Item], Output], items: Sequence[Item]) -> Iterator[Output]:
    """Yield the first results from this process, and stop early if the other items would repay starting workers."""
    for done, item in enumerate(items, start=1):
        began = time.perf_counter()
        cpu_before = time.process_time()
        output = work(item)
        seconds = time.perf_counter() - began
        cpu_seconds = time.process_time() - cpu_before
        yield output
        left = len(items) - done
        used_share = cpu_seconds / (cores() * seconds)
        has_idle_cores = cores() > 1 and used_share < BUSY
        seconds_left = left * min(seconds, cpu_seconds)  # Workers cannot win back time that other programs take.
        if done > WARM_UP and left > 1 and has_idle_cores and seconds_left * (1 - used_share) > WORTH_WORKERS:
            return
