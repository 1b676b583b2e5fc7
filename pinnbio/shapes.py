"""Array types, and the letters that comments use for their axes.

B  members: seeds and folds, always the leading axis
E  experiments: the distinct combinations of the conditions
C  conditions           X  states            O  observables       V  variables: states, then observables
P  parameters           K  the parameters that are searched
R  measurements         T  times             M  collocation points        H  neurons           G  groups
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Flags = NDArray[np.bool_]
Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")
Output = TypeVar("Output")

GRID_TIMES = 121  # even times at which curves are gated and checked


class Rows:
    """A base for dataclasses whose fields are all arrays over the same rows, or further such records."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, rows: Flags | Ints) -> Self:
        return type(self)(*[array[rows] for array in vars(self).values()])

    def __setitem__(self, rows: Flags | Ints, other: Self) -> None:
        for array, new in zip(vars(self).values(), vars(other).values(), strict=True):
            array[rows] = new

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Return the rows of all the parts, one part after another."""
        by_field = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*[own[0].joined(own) if isinstance(own[0], Rows) else np.concatenate(own) for own in by_field])


def grid_rows(times: Floats, conditions: Floats) -> tuple[Floats, Floats]:
    """Return every time in every experiment, as times [E*T] and conditions [E*T, C]. They reshape to [E, T]."""
    return np.tile(times, len(conditions)), conditions.repeat(len(times), axis=0)


def distinct_rows(conditions: Floats) -> tuple[Floats, Ints]:
    """Return the distinct rows [E, C] in rising order, and each row's place among them."""
    if not conditions.shape[1]:
        return conditions[:1], np.zeros(len(conditions), dtype=np.intp)
    rows, place = np.unique(conditions, axis=0, return_inverse=True)
    return rows, place.ravel()


def rows_of(place: Ints) -> list[Ints]:
    """Return for each of the places 0, 1, 2... the rows that have it."""
    return np.split(np.argsort(place, kind="stable"), np.bincount(place).cumsum()[:-1])


def places_by(keys: Iterable[Key]) -> dict[Key, list[int]]:
    """Return the places at which each key stands, with the keys in the order in which they first come."""
    places: dict[Key, list[int]] = {}
    for place, key in enumerate(keys):
        places.setdefault(key, []).append(place)
    return places


def in_batches(
    work: Callable[[list[Item]], Sequence[Output]], items: Sequence[Item], key: Callable[[Item], Hashable]
) -> list[Output]:
    """Return an output for each item, from one call of `work` for all the items that have the same key."""
    outputs: dict[int, Output] = {}
    for places in places_by(map(key, items)).values():
        outputs.update(zip(places, work([items[place] for place in places]), strict=True))
    return [outputs[place] for place in range(len(items))]


def padded(array: np.ndarray, length: int, axis: int = -1) -> np.ndarray:
    """Return an array with its last entry along an axis repeated, up to this length."""
    return array.take(np.arange(length), axis, mode="clip")
