"""Finished work, kept on disk until a run ends, so that a broken run can go on to the same numbers."""

import io
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from pinnbio.report.record import write_file

INTERVAL = 2.0  # seconds between two writes
PATIENCE = 20  # a model in training is saved after this many times as long as its last save took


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


def _unpack(content: bytes) -> Any:
    text, _, raw = content.partition(b"\n")

    def revive(entries: dict[str, Any]) -> Any:
        if not (entries.keys() == {"array"} and isinstance(entries["array"], list)):
            return entries
        at, kind, shape = entries["array"]
        return np.frombuffer(raw, kind, int(np.prod(shape)), at).reshape(shape).copy()

    return json.loads(text, object_hook=revive)


class Checkpoints:
    """Without a folder, nothing is kept. A key names one piece of a run's work, which is always done the same way."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder, self._pending, self._due = folder, dict[str, Any](), time.monotonic() + INTERVAL

    def load(self, key: str) -> Any:
        return _unpack(path.read_bytes()) if self._folder and (path := self._folder / f"{key}.bin").exists() else None

    def save(self, key: str, tree: Callable[[], Any], final: bool = True) -> None:
        """Work that is not `final` is asked for only when a write is due."""
        began = time.monotonic()
        if self._folder and (final or began > self._due):
            self._pending[key] = tree()
        if began > self._due:
            self.flush()
            self._due = time.monotonic() + max(INTERVAL, PATIENCE * (time.monotonic() - began))

    def remembered(self, key: str, work: Callable[[], Any]) -> Any:
        if (tree := self.load(key)) is None:
            tree = work()
            self.save(key, lambda: tree)
        return tree

    def flush(self) -> None:
        for key in list(self._pending) if self._folder else ():
            assert self._folder is not None
            self._folder.mkdir(exist_ok=True)
            write_file(self._folder / f"{key}.bin", _pack(self._pending.pop(key)))

    def clear(self) -> None:
        self._pending.clear()
        if self._folder and self._folder.exists():
            for path in [*self._folder.glob("*.bin"), *self._folder.glob(".*.partial")]:
                path.unlink()
            self._folder.rmdir()
