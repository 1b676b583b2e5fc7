"""Experiments that have not been done, as combinations of the conditions' levels."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from pinnbio.data.names import matching_labels
from pinnbio.errors import InputError, suggest
from pinnbio.model.model import Model
from pinnbio.shapes import Floats

MAX_EXPERIMENTS = 10_000  # more than anyone would read, so it is taken for a mistake in the levels


def combined(model: Model, known: Floats, levels: Mapping[str, Sequence[Any]], key: str) -> Floats:
    """Return the conditions [E, C] of every combination of the `levels`.

    Conditions without new levels take their values from each of the `known` experiments in turn. `key` is the setting
    that gave the levels, for messages.
    """
    unknown = [name for name in levels if name not in model.conditions]
    if unknown:
        raise InputError(f"{key}: '{unknown[0]}' is no condition. {suggest(unknown[0], model.conditions)}")
    combinations = math.prod(len(own) for own in levels.values())
    if combinations == 0 or combinations * len(known) > MAX_EXPERIMENTS:
        raise InputError(f"{key} must give from 1 to {MAX_EXPERIMENTS:,} experiments. Change its levels.")
    if not model.conditions:
        return known

    columns = [model.condition(name) for name in levels]
    codes = [[_code(model, name, level, key) for level in own] for name, own in levels.items()]
    blocks = []
    for combination in product(*codes):
        block = known.copy()
        block[:, columns] = combination
        blocks.append(block)
    return np.unique(np.concatenate(blocks), axis=0)


def _code(model: Model, condition: str, level: object, key: str) -> float:
    """Return the number that stands for a level: the level itself, or its code if the condition has named levels."""
    labels = model.labels.get(condition)
    if labels is not None:
        found = matching_labels(str(level), list(labels.values()))
        if not found:
            raise InputError(f"{key}.{condition}: '{level}' is no level. {suggest(str(level), labels.values())}")
        return list(labels)[found[0]]
    try:
        value = float(str(level))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{key}.{condition}: '{level}' is not a number. Give a list, such as [0,1,10].")
    return value
