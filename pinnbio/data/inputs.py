"""Measured signals that drive a model."""

from collections.abc import Sequence

import numpy as np

from pinnbio.data.measurements import Measurements
from pinnbio.errors import InputError
from pinnbio.model.model import Model
from pinnbio.shapes import Floats


class Signal:
    """One input in one experiment. It keeps its first value before its samples, and its last one after them."""

    def __init__(self, times: Floats, values: Floats, linear: bool) -> None:
        self.times, rank = np.unique(times, return_inverse=True)
        self.values = np.bincount(rank, values) / np.bincount(rank)
        self.linear = linear
        self.slopes = np.zeros(len(self.times))  # after each sample
        if linear:
            self.slopes[:-1] = np.diff(self.values) / np.diff(self.times)
            turns = np.diff(self.slopes, prepend=0)
        else:
            turns = np.diff(self.values, prepend=self.values[0])
        self.is_corner = turns != 0
        self.corners = self.times[self.is_corner]
        self._sharpness = np.abs(turns[self.is_corner])

    def sharpest(self, count: int) -> Floats:
        """Return the times of the sharpest corners."""
        return self.corners[np.argsort(-self._sharpness)[:count]]

    def at(self, times: Floats) -> Floats:
        if self.linear:
            return np.interp(times, self.times, self.values)
        latest = np.searchsorted(self.times, times, "right") - 1
        return self.values[latest.clip(0)]


def signals_in(model: Model, inputs: Measurements | None, conditions: Floats) -> list[Signal]:
    """Return the inputs of the experiment with these conditions [C]. One that has none may share those of all others."""
    if inputs is None:
        return []
    in_experiment = (inputs.conditions == conditions).all(axis=1) & np.isfinite(inputs.time)
    signals = []
    for place, (name, kind) in enumerate(model.spec.inputs.items()):
        rows = inputs.observable == place
        samples = inputs[rows & in_experiment] or _shared(inputs[rows])
        if not samples:
            levels = zip(model.conditions, conditions, strict=True)
            experiment = ", ".join(f"{condition} {model.label(condition, level)}" for condition, level in levels)
            where = f" for {experiment}" if experiment else ""
            raise InputError(f"The input '{name}' has no values{where}. Add them to the table.")
        signals.append(Signal(samples.time, samples.value, kind == "linear"))
    return signals


def _shared(samples: Measurements) -> Measurements | None:
    """Return one experiment's samples if several have some, and all have the same."""
    parts = [samples[samples.experiment == experiment] for experiment in range(len(samples.experiments))]
    alike = all(np.array_equal([one.time, one.value], [parts[0].time, parts[0].value]) for one in parts)
    return parts[0] if len(parts) > 1 and alike else None


def with_inputs(conditions: Floats, signals: Sequence[Signal], times: Floats) -> Floats:
    """Return the conditions, then the inputs, at each of these times [T, C + inputs] in one experiment."""
    return np.column_stack([np.tile(conditions, (len(times), 1)), *(signal.at(times) for signal in signals)])
