"""Running an entry point over the rows of a job, on all cores, in a way that Ctrl-C can stop.

Rows are independent, so a result never depends on the thread that worked it out, or on how many there are.
"""

import ctypes
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import Any

import numpy as np

from pinnbio.compiled.library import compiled
from pinnbio.compiled.structs import Struct
from pinnbio.compiled.workspace import CACHE_LINE, LEAST_CAPACITY, Workspace
from pinnbio.parallel import cores, stop_if_abandoned

# Python cannot hear Ctrl-C while its own thread is in a kernel. So work that outlasts this allowance, about a tenth of
# a second, starts again on another thread. Handing over takes about 50 microseconds, which small work should not pay.
ALLOWANCE = 10**7
UNLIMITED = 2**62
CHUNKS_PER_THREAD = 16  # rows differ in cost, and small chunks keep every thread busy to the end
POLL_SECONDS = 0.2  # on Windows, only a wait that times out lets Ctrl-C through

_USED, _INTERRUPT, _ALLOWANCE, _WORK, _ROW = (
    Workspace.offsets[name] for name in ("used", "interrupt", "allowance", "work", "row")
)
_NEVER = ctypes.c_int64(0)


class _Scratch(threading.local):
    """Each thread's workspace, which grows when a kernel needs more."""

    def __init__(self) -> None:
        self.returned = (ctypes.c_void_p * 2)()  # where a kernel would put a result and an exception
        self.grow(LEAST_CAPACITY)

    def grow(self, capacity: int) -> None:
        memory = np.empty(capacity + CACHE_LINE)
        aligned = memory[-memory.ctypes.data // memory.itemsize % CACHE_LINE :]
        self.workspace = Workspace(memory=aligned, capacity=capacity)


_scratch = _Scratch()


def _run(function: Callable[..., int], job: Struct, rows: range, allowance: int, interrupt: ctypes.c_int64) -> int:
    """Work on these rows until they are done or something stops the work, and return the first that is not done."""
    row = rows.start
    returned = ctypes.addressof(_scratch.returned)
    while True:
        workspace = _scratch.workspace
        words = workspace.words
        words[_USED] = 0
        words[_WORK] = 0
        words[_ROW] = row
        words[_ALLOWANCE] = allowance
        words[_INTERRUPT] = ctypes.addressof(interrupt)
        function(returned, returned, job.address, workspace.address, row, rows.stop)
        row = words[_ROW]
        if words[_USED] <= workspace.capacity:
            return row
        _scratch.grow(2 * words[_USED])


@cache
def _threads(count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count, thread_name_prefix="kernels")


if hasattr(os, "register_at_fork"):  # a program that forks leaves its child without those threads
    os.register_at_fork(after_in_child=_threads.cache_clear)


def _run_on_threads(function: Callable[..., int], job: Struct, rows: range) -> None:
    threads = cores()
    size = max(len(rows) // (threads * CHUNKS_PER_THREAD), 1) if threads > 1 else len(rows)
    chunks: Iterator[range] = iter([rows[first : first + size] for first in range(0, len(rows), size)])
    interrupt = ctypes.c_int64(0)

    def work() -> None:
        for chunk in chunks:
            if interrupt.value:
                return
            _run(function, job, chunk, UNLIMITED, interrupt)

    try:
        workers = [_threads(threads).submit(work) for _ in range(min(threads, len(rows)))]
        while wait(workers, POLL_SECONDS).not_done:
            stop_if_abandoned()
    finally:
        interrupt.value = 1
    for worker in workers:
        worker.result()


def run_rows(entry: Callable[..., Any], job: Struct, count: int, is_small: bool) -> None:
    """Work out the first `count` rows of a job. One that `is_small` starts on the calling thread."""
    stop_if_abandoned()
    function = compiled(entry)
    done = _run(function, job, range(count), ALLOWANCE, _NEVER) if is_small else 0
    if done < count:
        _run_on_threads(function, job, range(done, count))
