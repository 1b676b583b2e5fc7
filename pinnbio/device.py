"""Choosing the device, and cutting work into batches that fit it."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

import torch

from pinnbio.errors import InputError

Item = TypeVar("Item")

# On a CPU the limit is speed, not memory: larger batches fall out of the cache.
BATCH_BYTES = {"cpu": 48 * 2**20, "cuda": 4 * 2**30}


def choose_device(name: str) -> torch.device:
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise InputError(
            "device=cuda, but PyTorch finds no CUDA GPU here. Use device=cpu or device=auto, "
            "or install a CUDA build of PyTorch on a machine with a GPU."
        )
    return torch.device("cuda")


def batches(
    items: Iterable[Item], shape: Callable[[Item], Hashable], size: Callable[[Item], int], device: torch.device
) -> Iterator[list[Item]]:
    """Lists of items of one `shape`, each within the device's budget, given an item's `size` in bytes."""
    alike: dict[Hashable, list[Item]] = {}
    for item in items:
        alike.setdefault(shape(item), []).append(item)
    for group in alike.values():
        most = max(1, BATCH_BYTES[device.type] // max(map(size, group)))
        count = -(-len(group) // most)
        yield from (group[len(group) * i // count : len(group) * (i + 1) // count] for i in range(count))
