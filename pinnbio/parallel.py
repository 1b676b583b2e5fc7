"""Spreading independent pieces of work over threads. A piece's result never depends on where it ran."""

import contextvars
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, wait
from contextlib import AbstractContextManager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from pinnbio.errors import InputError

Item = TypeVar("Item")
Output = TypeVar("Output")

POLL = 0.2  # seconds of one wait for a result. On Windows, Ctrl-C cannot break into a wait.

# On a thread of `parallel_map`, the event that is set once its caller wants no more results.
_abandoned = contextvars.ContextVar[threading.Event | None]("abandoned", default=None)


@cache
def _machine_cores() -> int:
    """Count the cores that this process may use, within its affinity and any container's quota."""
    from joblib import cpu_count

    return int(cpu_count())


def cores() -> int:
    """Return how many cores to use: PINNBIO_WORKERS, which is 1 in a worker process, or else all."""
    given = os.environ.get("PINNBIO_WORKERS", "").strip()
    if not given:
        return _machine_cores()
    if not given.isdecimal() or int(given) < 1:
        raise InputError(f"PINNBIO_WORKERS is '{given}'. Set it to a number of cores, such as 4, or unset it.")
    return int(given)


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def one_thread() -> AbstractContextManager[object]:
    """Keep NumPy's and SciPy's matrices on one thread. They are so small here that threads only wait for each other."""
    limit: AbstractContextManager[object] = _libraries().limit(limits=1, user_api="blas")
    return limit


def awaited(future: Future[Output]) -> Output:
    """Return a future's result, waiting in a way that Ctrl-C interrupts on every system."""
    while not future.done():
        wait([future], timeout=POLL)
    return future.result()


def stop_if_abandoned() -> None:
    """End long work on a thread of `parallel_map` whose caller has left. Only the main thread hears Ctrl-C itself."""
    abandoned = _abandoned.get()
    if abandoned is not None and abandoned.is_set():
        raise CancelledError


def _serve(
    work: Callable[[Item], Output], waiting: deque[tuple[Item, Future[Output]]], abandoned: threading.Event
) -> None:
    """Do waiting items until there are none, or none is wanted."""
    _abandoned.set(abandoned)
    while not abandoned.is_set():
        try:
            item, future = waiting.popleft()
        except IndexError:
            return
        try:
            future.set_result(work(item))
        except BaseException as error:
            future.set_exception(error)


def parallel_map(work: Callable[[Item], Output], items: Sequence[Item]) -> Iterator[Output]:
    """Yield the results in order, working on a thread for each core. Only work that releases the GIL gains by it.

    A map inside another one stays on its thread. Once the caller stops, no further item begins. The threads are
    daemons, unlike those of the standard library's executor, so that Ctrl-C need not wait for the items under way.
    """
    threads = min(cores(), len(items))
    if threads < 2 or _abandoned.get() is not None:
        yield from map(work, items)
        return
    futures = deque(Future[Output]() for _ in items)
    waiting = deque(zip(items, futures, strict=True))
    abandoned = threading.Event()
    try:
        for _ in range(threads):
            context = contextvars.copy_context()  # which holds NumPy's error state
            threading.Thread(target=context.run, args=(_serve, work, waiting, abandoned), daemon=True).start()
        while futures:
            yield awaited(futures.popleft())
    finally:
        abandoned.set()
