"""Finished work, kept on disk until a run ends, so that a broken run can go on to the same numbers.

A shard is a run that does only its share of that work. With every shard's files, a run has only the rest left to do.
"""

import io
import json
import math
import re
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import to_json

from pinnbio.errors import InputError
from pinnbio.files import write_file

INTERVAL = 2.0  # seconds between two writes, so that a short run writes nothing
PATIENCE = 20  # A model in training is saved after this many times as long as its last save took.

Shard = tuple[int, int]  # its number, and how many there are
Work = Callable[[range], Sequence[Any]]  # returns the plain values of these places
Mapper = Callable[[Work, list[range]], Iterable[Sequence[Any]]]  # does the work for each range, like `map`


class ShareDone(Exception):
    """A shard has done its share of some work, and cannot go on without the other shards'."""


def _packed(tree: Any) -> bytes:
    """Return plain values and arrays, in nested lists and dictionaries, as a line of JSON and then raw bytes.

    Unlike a pickle, neither can hold code.
    """
    raw = io.BytesIO()
    written: dict[int, Any] = {}  # by identity, since members and methods that agree share their arrays

    def stand_in(array: np.ndarray | np.generic) -> Any:
        if isinstance(array, np.generic):
            return array.item()
        if array.dtype == object:  # labels, whose bytes would be addresses in this process
            return array.tolist()
        if id(array) not in written:
            written[id(array)] = {"array": [raw.tell(), array.dtype.str, array.shape]}
            raw.write(array.tobytes())
        return written[id(array)]

    text = to_json(tree, fallback=stand_in, inf_nan_mode="constants")  # twice as fast as the standard library's
    return b"\n".join([text, raw.getbuffer()])


def read_checkpoint(path: Path) -> Any:
    def revive(entries: dict[str, Any]) -> Any:
        if entries.keys() != {"array"} or not isinstance(entries["array"], list):
            return entries
        offset, dtype, shape = entries["array"]
        return np.frombuffer(raw, dtype, math.prod(shape), offset).reshape(shape).copy()

    try:
        text, raw = path.read_bytes().split(b"\n", 1)
        return json.loads(text, object_hook=revive)
    except (ValueError, TypeError):
        raise InputError(f"'{path}' is damaged. Restore it, or delete it to have its work done again.") from None


def _ranges(share: range, cuts: Sequence[int], kept: Mapping[int, int]) -> list[range]:
    """Divide a share at the cuts, leaving whole each range that was kept, from its start to its stop."""
    edges = {share.start, share.stop, *cuts, *kept, *kept.values()}
    ranges: list[range] = []
    for start, stop in pairwise(sorted(edge for edge in edges if share.start <= edge <= share.stop)):
        is_covered = bool(ranges) and start < ranges[-1].stop
        if not is_covered:
            ranges.append(range(start, kept.get(start, stop)))
    return ranges


class Checkpoints:
    """Without a folder, nothing is kept. A key names one piece of a run's work, which is always done the same way."""

    def __init__(self, folder: Path | None = None, shard: Shard | None = None) -> None:
        self.shard = shard
        self._folder = folder
        self._unwritten: dict[str, Any] = {}
        self._next_write = time.monotonic() + INTERVAL

    @contextmanager
    def within(self, key: str, shard: Shard | None = None) -> Iterator["Checkpoints"]:
        """Give checkpoints for the steps of one piece of work. They are written only if it is slow or is broken off."""
        inner = Checkpoints(None if self._folder is None else self._folder / key, shard)
        try:
            yield inner
        except BaseException:
            inner.flush()
            raise

    def load(self, key: str) -> Any:
        """Return what was saved under this key, or None."""
        if self._folder is None:
            return None
        path = self._folder / f"{key}.bin"
        return read_checkpoint(path) if path.exists() else None

    def save(self, key: str, tree: Callable[[], Any], final: bool = True) -> None:
        """Keep what `tree` returns. Work that is not `final` is asked for only when a write is due."""
        if self._folder is None:
            return
        began = time.monotonic()
        is_due = began > self._next_write
        if final or is_due:
            self._unwritten[key] = tree()
        if is_due:
            self.flush()
            ended = time.monotonic()
            pause = INTERVAL if final else max(INTERVAL, PATIENCE * (ended - began))
            self._next_write = ended + pause

    def _kept_ranges(self, name: str) -> dict[int, int]:
        """Return the stop of each range of this work that is on disk, by its start."""
        if self._folder is None:
            return {}
        matches = [re.fullmatch(rf"{re.escape(name)}_(\d+)_(\d+)", path.stem) for path in self._folder.glob("*.bin")]
        return {int(match[1]): int(match[2]) for match in matches if match}

    def _share(self, count: int) -> range:
        number, shards = self.shard or (0, 1)
        return range(count * number // shards, count * (number + 1) // shards)

    def through(self, name: str, cuts: Sequence[int], work: Work, run_all: Mapper = map) -> Iterator[Any]:
        """Yield the values of all places up to the last of the rising `cuts`, between which they are found together.

        What was kept may have been cut in any other way. A shard raises `ShareDone` after its share.
        """
        kept = self._kept_ranges(name)
        ranges = _ranges(self._share(max(cuts, default=0)), cuts, kept)
        fresh = iter(run_all(work, [places for places in ranges if places.start not in kept]))
        for places in ranges:
            key = f"{name}_{places.start}_{places.stop}"
            if places.start in kept:
                values = self.load(key)
            else:
                values = list(next(fresh))
                self.save(key, values.copy)
            yield from values
        if self.shard:
            self.flush()
            raise ShareDone

    def flush(self) -> None:
        if self._folder is None or not self._unwritten:
            return
        self._folder.mkdir(parents=True, exist_ok=True)
        for key in list(self._unwritten):
            write_file(self._folder / f"{key}.bin", _packed(self._unwritten.pop(key)))

    def clear(self) -> None:
        self._unwritten.clear()
        if self._folder is not None and self._folder.exists():
            shutil.rmtree(self._folder)
