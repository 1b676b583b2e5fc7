"""Finished work, kept on disk until a run ends, so that a broken run can go on to the same numbers.

A shard is a run that does only its share of that work. With every shard's files, a run has only the rest left to do.
"""

import io
import json
import re
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from pinnbio.errors import InputError
from pinnbio.files import write_file

INTERVAL = 2.0  # seconds between two writes
PATIENCE = 20  # a model in training is saved after this many times as long as its last save took

Shard = tuple[int, int]  # its number, and how many there are
Work = Callable[[range], Sequence[Any]]  # a plain value for each of these places


class ShareDone(Exception):
    """A shard has done its share of some work, and cannot go on without the other shards'."""


def _pack(tree: Any) -> bytes:
    """Plain values and arrays in nested lists and dictionaries, as JSON and raw bytes. Neither can hold code."""
    raw = io.BytesIO()

    def place(array: np.ndarray | np.generic) -> Any:
        if isinstance(array, np.generic):
            return array.item()
        at = raw.tell()
        raw.write(array.tobytes())
        return {"array": [at, array.dtype.str, array.shape]}

    return json.dumps(tree, default=place).encode() + b"\n" + raw.getvalue()


def read_checkpoint(path: Path) -> Any:
    text, newline, raw = path.read_bytes().partition(b"\n")

    def revive(entries: dict[str, Any]) -> Any:
        if not (entries.keys() == {"array"} and isinstance(entries["array"], list)):
            return entries
        at, kind, shape = entries["array"]
        return np.frombuffer(raw, kind, int(np.prod(shape)), at).reshape(shape).copy()

    try:
        return json.loads(text if newline else b"", object_hook=revive)
    except (ValueError, TypeError):
        raise InputError(f"'{path}' is damaged. Restore it, or delete it to have its work done again.") from None


class Checkpoints:
    """Without a folder, nothing is kept. A key names one piece of a run's work, which is always done the same way."""

    def __init__(self, folder: Path | None = None, shard: Shard | None = None) -> None:
        self._folder, self._pending, self._due = folder, dict[str, Any](), time.monotonic() + INTERVAL
        self.shard = shard

    @contextmanager
    def within(self, key: str, shard: Shard | None = None) -> Iterator["Checkpoints"]:
        """For the steps of one piece of work. They are written only if it is slow, or is broken off."""
        inner = Checkpoints(self._folder and self._folder / key, shard)
        try:
            yield inner
        except BaseException:
            inner.flush()
            raise

    def load(self, key: str) -> Any:
        return read_checkpoint(path) if self._folder and (path := self._folder / f"{key}.bin").exists() else None

    def save(self, key: str, tree: Callable[[], Any], final: bool = True) -> None:
        """Work that is not `final` is asked for only when a write is due."""
        began = time.monotonic()
        if self._folder and (final or began > self._due):
            self._pending[key] = tree()
        if began > self._due:
            self.flush()
            self._due = time.monotonic() + max(INTERVAL, 0 if final else PATIENCE * (time.monotonic() - began))

    def _stretches(self, name: str) -> dict[int, int]:
        names = [path.stem for path in self._folder.glob("*.bin")] if self._folder else []
        found = [re.fullmatch(rf"{re.escape(name)}_(\d+)_(\d+)", one) for one in names]
        return {int(one[1]): int(one[2]) for one in found if one}

    def through(
        self, name: str, cuts: Sequence[int], work: Work, run_all: Callable[[Work, list[range]], Iterable[Any]] = map
    ) -> Iterator[Any]:
        """The value at each place up to the last of the rising `cuts`, between which they are worked out together.

        What was kept may have been cut in any other way.
        """
        (number, shards), count, kept = self.shard or (0, 1), max(cuts, default=0), self._stretches(name)
        first, last = count * number // shards, count * (number + 1) // shards
        edges = sorted(edge for edge in {first, last, *cuts, *kept, *kept.values()} if first <= edge <= last)
        stretches = list[range]()
        for begin, end in pairwise(edges):
            if not (stretches and begin < stretches[-1].stop):
                stretches.append(range(begin, kept.get(begin, end)))
        fresh = iter(run_all(work, [places for places in stretches if places.start not in kept]))
        for places in stretches:
            key = f"{name}_{places.start}_{places.stop}"
            values = self.load(key) if places.start in kept else list(next(fresh))
            if places.start not in kept:
                self.save(key, values.copy)
            yield from values
        if self.shard:
            self.flush()
            raise ShareDone

    def flush(self) -> None:
        for key in list(self._pending) if self._folder else ():
            assert self._folder is not None
            self._folder.mkdir(parents=True, exist_ok=True)
            write_file(self._folder / f"{key}.bin", _pack(self._pending.pop(key)))

    def clear(self) -> None:
        self._pending.clear()
        if self._folder and self._folder.exists():
            shutil.rmtree(self._folder)
