"""Where arrays live, and cutting work into batches that fit there.

The default network is written once, in what NumPy and torch share. NumPy runs it on a CPU, where it has less overhead
per operation and saves importing torch, which takes longer than a small fit.
"""

import sys
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from types import ModuleType
from typing import Any, TypeVar

import numpy as np
from scipy.linalg.lapack import dposv

from pinnbio.errors import InputError

Item = TypeVar("Item")
Output = TypeVar("Output")
Array = Any  # NumPy's or torch's

CPU_BYTES = 48 * 2**20  # of a batch. The limit is speed, not memory: larger ones fall out of the cache.
GPU_SHARE = 0.5  # of its memory, for one batch


@dataclass(frozen=True)
class Device:
    name: str = "cpu"
    library: str = "numpy"

    @cached_property
    def xp(self) -> ModuleType:
        return import_module(self.library)

    @property
    def budget(self) -> int:
        """In bytes."""
        if self.name != "cuda":
            return CPU_BYTES
        return int(GPU_SHARE * self.xp.cuda.get_device_properties(self.name).total_memory)

    def put(self, values: object) -> Array:
        return self.xp.asarray(np.array(values), device=self.name)

    def get(self, array: Array) -> np.ndarray:
        return np.asarray(array if self.xp is np else array.cpu())

    def zeros(self, *shape: int) -> Array:
        return self.xp.zeros(shape, dtype=self.xp.float64, device=self.name)

    def solve(self, matrices: Array, columns: Array) -> Array:
        """By Cholesky's method, which uses up the matrices' lower triangles. NaN where one is not positive definite."""
        if self.xp is not np:
            factors, failed = self.xp.linalg.cholesky_ex(matrices)
            return self.xp.cholesky_solve(columns, factors).where(failed[..., None, None] == 0, np.nan)
        solved = np.empty((*columns.shape[:-2], *columns.shape[:-3:-1])).mT
        for place in np.ndindex(matrices.shape[:-2]):
            _, own, failed = dposv(matrices[place].T, columns[place], overwrite_a=True)
            solved[place] = np.nan if failed else own
        return solved


CPU, GPU = Device(), Device("cuda", "torch")


def choose_device(name: str) -> Device:
    if name != "cpu" and GPU.xp.cuda.is_available():
        return GPU
    if name == "cuda":
        raise InputError(
            "device=cuda, but PyTorch finds no CUDA GPU here. Use device=cpu or device=auto, "
            "or install a CUDA build of PyTorch on a machine with a GPU."
        )
    return CPU


def batches(
    items: Iterable[Item], shape: Callable[[Item], Hashable], size: Callable[[Item], int], budget: int, least: int = 1
) -> Iterator[list[Item]]:
    """At `least` so many lists of items of each `shape`, each within the budget, given an item's `size` in bytes."""
    alike: dict[Hashable, list[Item]] = {}
    for item in items:
        alike.setdefault(shape(item), []).append(item)
    for group in alike.values():
        most = max(1, budget // max(map(size, group)))
        count = min(max(-(-len(group) // most), least), len(group))
        yield from (group[len(group) * i // count : len(group) * (i + 1) // count] for i in range(count))


def halving(work: Callable[[Sequence[Item]], list[Output]], batch: Sequence[Item]) -> list[Output]:
    """An output for each item, from the whole batch or, if memory runs out, from its halves."""
    torch = sys.modules.get("torch")
    try:
        return work(batch)
    except (MemoryError, getattr(torch, "OutOfMemoryError", MemoryError)):
        if len(batch) == 1:
            raise InputError(
                "One network alone does not fit in memory. Choose a narrower one or fewer points, or another device."
            ) from None
    # Only here has the error let go of the failed batch's arrays.
    return [*halving(work, batch[: len(batch) // 2]), *halving(work, batch[len(batch) // 2 :])]
