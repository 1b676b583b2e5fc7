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
        self.values, self.linear = np.bincount(rank, values) / np.bincount(rank), linear
        self._slopes = np.concatenate([[0], np.diff(self.values) / np.diff(self.times) * linear, [0]])
        turning = np.diff(self._slopes) if linear else np.diff(self.values, prepend=self.values[0])
        self.corners, self._turns = self.times[turning != 0], np.abs(turning[turning != 0])

    def sharpest(self, count: int) -> Floats:
        return self.corners[np.argsort(-self._turns)[:count]]

    def at(self, t: Floats) -> Floats:
        if self.linear:
            return np.interp(t, self.times, self.values)
        return self.values[(np.searchsorted(self.times, t, "right") - 1).clip(0)]

    def slope_after(self, t: float) -> float:
        return float(self._slopes[np.searchsorted(self.times, t, "right")])


def signals_in(model: Model, inputs: Measurements | None, conditions: Floats) -> list[Signal]:
    """The inputs of the experiment with this setting [C]. A setting that has none may share those of all others."""
    if inputs is None:
        return []
    own, signals = (inputs.conditions == conditions).all(axis=1) & np.isfinite(inputs.time), []
    for place, (name, kind) in enumerate(model.spec.inputs.items()):
        rows = inputs.observable == place
        samples = inputs[rows & own] if (rows & own).any() else _shared(inputs[rows])
        if not samples:
            levels = ", ".join(f"{c} {model.label(c, v)}" for c, v in zip(model.conditions, conditions, strict=True))
            raise InputError(
                f"The input '{name}' has no values{f' for {levels}' * bool(levels)}. Add them to the table."
            )
        signals.append(Signal(samples.time, samples.value, kind == "linear"))
    return signals


def _shared(samples: Measurements) -> Measurements | None:
    parts = [samples[samples.experiment == experiment] for experiment in range(len(samples.experiments))]
    alike = all(np.array_equal([one.time, one.value], [parts[0].time, parts[0].value]) for one in parts)
    return parts[0] if len(parts) > 1 and alike else None


def with_inputs(conditions: Floats, signals: Sequence[Signal], t: Floats) -> Floats:
    """The conditions, then the inputs, at each of these times [T, C + inputs] in one experiment."""
    return np.column_stack([np.tile(conditions, (len(t), 1)), *(signal.at(t) for signal in signals)])
