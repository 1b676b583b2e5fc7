"""Measured signals that drive a model."""

from collections.abc import Sequence

import numpy as np

from pinnbio.data.measurements import Measurements
from pinnbio.errors import InputError
from pinnbio.model.model import Model
from pinnbio.shapes import Floats, rows_of


class Signal:
    """One input in one experiment. It keeps its first value before its samples, and its last one after them.

    Between two samples it is `linear`, or it has the earlier one's value (`hold`) or the later one's (`next`).
    """

    def __init__(self, times: Floats, values: Floats, kind: str) -> None:
        self.times, rank = np.unique(times, return_inverse=True)
        self.values = np.bincount(rank, values) / np.bincount(rank)
        self.kind = kind
        self.levels = self.values  # just after each sample
        self.slopes = np.zeros(len(self.times))
        if kind == "next":
            self.levels = np.append(self.values[1:], self.values[-1])
        if kind == "linear":
            self.slopes[:-1] = np.diff(self.values) / np.diff(self.times)
            turns = np.diff(self.slopes, prepend=0)
        else:
            turns = np.diff(self.levels, prepend=self.values[0])
        self.is_corner = turns != 0
        self.corners = self.times[self.is_corner]
        self._sharpness = np.abs(turns[self.is_corner])

    def delayed(self, lag: float) -> "Signal":
        """Return the signal as it is felt so much later."""
        return Signal(self.times + lag, self.values, self.kind) if lag else self

    def sharpest(self, count: int) -> Floats:
        """Return the times of the sharpest corners."""
        return self.corners[np.argsort(-self._sharpness)[:count]]

    def at(self, times: Floats) -> Floats:
        if self.kind == "linear":
            return np.interp(times, self.times, self.values)
        if self.kind == "next":
            coming = np.searchsorted(self.times, times, "left")
            return self.values[coming.clip(max=len(self.times) - 1)]
        latest = np.searchsorted(self.times, times, "right") - 1
        return self.values[latest.clip(0)]


def samples_in(model: Model, inputs: Measurements, conditions: Floats) -> Measurements:
    """Return the inputs' samples in the experiment with these conditions [C]. Dose records go by the subject alone."""
    records = model.spec.records
    columns = [model.condition(name) for name in (records.schedules if records else model.conditions)]
    own = inputs.at_levels(columns, conditions)
    return own[np.isfinite(own.time)]


def signals_in(model: Model, inputs: Measurements | None, conditions: Floats) -> list[Signal]:
    """Return the inputs of the experiment with these conditions [C]. One without any may share those of all others."""
    if inputs is None:
        return []
    own = samples_in(model, inputs, conditions)
    signals = []
    for place, (name, spec) in enumerate(model.spec.inputs.items()):
        samples = own[own.observable == place] or _shared(inputs[inputs.observable == place])
        if not samples:
            levels = zip(model.conditions, conditions, strict=True)
            experiment = ", ".join(f"{condition} {model.label(condition, level)}" for condition, level in levels)
            where = f" for {experiment}" if experiment else ""
            raise InputError(f"The input '{name}' has no values{where}. Add them to the table.")
        signals.append(Signal(samples.time, samples.value, spec.kind))
    return signals


def _shared(samples: Measurements) -> Measurements | None:
    """Return one experiment's samples if several have some, and all have the same."""
    parts = [samples[rows] for rows in rows_of(samples.experiment)]
    alike = all(np.array_equal([one.time, one.value], [parts[0].time, parts[0].value]) for one in parts)
    return parts[0] if len(parts) > 1 and alike else None


def with_inputs(conditions: Floats, signals: Sequence[Signal], times: Floats) -> Floats:
    """Return the conditions, then the inputs, at each of these times [T, C + inputs] in one experiment."""
    return np.column_stack([np.tile(conditions, (len(times), 1)), *(signal.at(times) for signal in signals)])
