"""Where arrays live, and cutting work into batches that fit there.

A `Device` supplies the few calls in which NumPy and torch differ. On a CPU, torch is imported only where it is needed,
since that takes longer than a small fit.
"""

import logging
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

from pinnbio.errors import InputError

Item = TypeVar("Item")
Output = TypeVar("Output")
Array = Any  # NumPy's or torch's

CPU_BYTES = 48 * 2**20  # of a batch. The limit is speed, not memory: larger ones fall out of the cache.
GPU_SHARE = 0.5  # of its memory, for one batch. The rest is room for error in a batch's estimated size.


class GpuError(InputError):
    """The GPU could not do its work, for a `cause` that PyTorch gave."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"The GPU failed: {cause}. Use device=cpu.")
        self.cause = cause


@dataclass(frozen=True)
class Device:
    """NumPy on the CPU."""

    name: str = "cpu"

    @cached_property
    def xp(self) -> ModuleType:
        """The array library."""
        return np

    @property
    def budget(self) -> int:
        """The bytes that one batch may take."""
        return CPU_BYTES

    @property
    def memory_errors(self) -> tuple[type[Exception], ...]:
        """What the array library raises when memory runs out."""
        return (MemoryError,)

    def put(self, values: object) -> Array:
        """Copy values to the device."""
        return self.xp.asarray(np.array(values), device=self.name)

    def get(self, array: Array) -> np.ndarray:
        """Return an array of the device as NumPy's."""
        return np.asarray(array)

    def take_along(self, array: Array, index: Array, axis: int) -> Array:
        """Pick entries along an axis, by an index that broadcasts to the array's shape."""
        return np.take_along_axis(array, np.broadcast_to(index, array.shape), axis)

    @contextmanager
    def reporting_failures(self) -> Iterator[None]:
        """Turn a failure of the device itself into a GpuError. A CPU has none."""
        yield


@dataclass(frozen=True)
class TorchDevice(Device):
    """PyTorch, on the device that it knows by this name."""

    @cached_property
    def xp(self) -> ModuleType:
        return import_module("torch")

    @property
    def memory_errors(self) -> tuple[type[Exception], ...]:
        return MemoryError, self.xp.OutOfMemoryError

    def get(self, array: Array) -> np.ndarray:
        return np.asarray(array.cpu())

    def take_along(self, array: Array, index: Array, axis: int) -> Array:
        return array.gather(axis, index.expand_as(array))


@dataclass(frozen=True)
class Gpu(TorchDevice):
    """PyTorch on a CUDA GPU."""

    name: str = "cuda"

    @property
    def budget(self) -> int:
        with self.reporting_failures():
            return int(GPU_SHARE * self.xp.cuda.get_device_properties(self.name).total_memory)

    @contextmanager
    def reporting_failures(self) -> Iterator[None]:
        """PyTorch raises a RuntimeError for whatever goes wrong in CUDA, its libraries or a graph's capture."""
        try:
            yield
        except RuntimeError as error:
            first_line = str(error).partition("\n")[0]
            raise GpuError(first_line.rstrip(". ") or type(error).__name__) from None


CPU = Device()
TORCH_CPU = TorchDevice()
GPU = Gpu()


def choose_device(name: str, on_cpu: Device = CPU) -> Device:
    """Return the device that the setting `device` asks for, which is `on_cpu` unless it is a GPU."""
    if name != "cpu" and GPU.xp.cuda.is_available():
        return GPU
    if name == "cuda":
        raise InputError(
            "device=cuda, but PyTorch finds no CUDA GPU here. Use device=cpu or device=auto, "
            "or install a CUDA build of PyTorch on a machine with a GPU."
        )
    return on_cpu


def falling_back_to_cpu(work: Callable[[str], Output], name: str, may_fall_back: bool) -> tuple[Output, str | None]:
    """Do the work on the device of this name or, if that is a GPU which fails, again on the CPU.

    Return its output, and the cause of any such failure. That is also logged at once, since the work may now be slow.
    """
    try:
        return work(name), None
    except GpuError as error:
        if not may_fall_back:
            raise
        cause = error.cause
    logging.getLogger(__name__).warning("The GPU failed, so the CPU takes over: %s.", cause)
    return work(CPU.name), cause


def batches(
    items: Iterable[Item], shape: Callable[[Item], Hashable], size: Callable[[Item], int], budget: int
) -> Iterator[list[Item]]:
    """Cut the items of each `shape` into few even batches, whose `size` in bytes is within a budget."""
    alike: dict[Hashable, list[Item]] = {}
    for item in items:
        alike.setdefault(shape(item), []).append(item)
    for group in alike.values():
        per_batch = max(1, budget // max(map(size, group)))
        count = math.ceil(len(group) / per_batch)
        for number in range(count):
            yield group[len(group) * number // count : len(group) * (number + 1) // count]


def halving(device: Device, work: Callable[[Sequence[Item]], list[Output]], batch: Sequence[Item]) -> list[Output]:
    """Return an output for each item, from the whole batch or, if the device's memory runs out, from its halves."""
    with device.reporting_failures():
        try:
            return work(batch)
        except device.memory_errors:
            if len(batch) == 1 and isinstance(device, Gpu):
                raise GpuError("one network alone does not fit in its memory") from None
            if len(batch) == 1:
                raise InputError(
                    "One network alone does not fit in memory. Choose a narrower one, or fewer points."
                ) from None
    # Only here has the error let go of the failed batch's arrays.
    middle = len(batch) // 2
    return [*halving(device, work, batch[:middle]), *halving(device, work, batch[middle:])]
