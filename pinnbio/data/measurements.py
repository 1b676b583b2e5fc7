"""Measurements as arrays, one entry for each value in the table."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from pinnbio.shapes import Flags, Floats, Ints, distinct_rows


@dataclass(frozen=True)
class Measurements:
    """Arrays over the measurements [R]."""

    time: Floats  # infinite at the steady state
    conditions: Floats  # [R, C] the values of the conditions
    observable: Ints
    value: Floats
    sd: Floats  # NaN where the table and the model file state none
    line: Ints  # in the table
    censoring: Floats  # -1 if the truth is only known to be below `value`, 1 if above it, and 0 if it was measured
    since: Floats  # the time from which an increment counts, or NaN

    @classmethod
    def blank(cls, time: Floats, conditions: Floats, observable: Ints) -> "Measurements":
        """Places at which nothing has been measured. Their values are 0."""
        zero, nothing = np.zeros(len(time)), np.full(len(time), np.nan)
        return cls(time, conditions, observable, zero, nothing, zero.astype(np.intp), zero, nothing)

    @classmethod
    def joined(cls, parts: Sequence["Measurements"]) -> "Measurements":
        """In an order that does not depend on the table's."""
        data = cls(*(np.concatenate([getattr(part, one.name) for part in parts]) for one in fields(cls)))
        return data[np.lexsort([data.censoring, data.sd, data.value, data.observable, data.time, *data.conditions.T])]

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: Flags | Ints) -> "Measurements":
        return Measurements(*(getattr(self, one.name)[rows] for one in fields(self)))

    @cached_property
    def _experiments(self) -> tuple[Floats, Ints]:
        return distinct_rows(self.conditions)

    @property
    def experiments(self) -> Floats:
        """The distinct settings [E, C], in rising order."""
        return self._experiments[0]

    @property
    def experiment(self) -> Ints:
        """Each measurement's place [R] among the experiments."""
        return self._experiments[1]

    @cached_property
    def times(self) -> Floats:
        """The distinct finite times."""
        return np.unique(self.time[np.isfinite(self.time)])

    @cached_property
    def places(self) -> tuple[Floats, Floats]:
        """The times and settings at which a model is needed: each measurement's, then each increment's start."""
        counted = ~np.isnan(self.since)
        return np.append(self.time, self.since[counted]), np.concatenate([self.conditions, self.conditions[counted]])

    def pick(self, values: Floats) -> Floats:
        """What each measurement [R, ...] sees, given the observables [places, O, ...]."""
        picked = values[np.arange(len(self)), self.observable]
        if len(values) > len(self):
            counted = ~np.isnan(self.since)
            picked[counted] -= values[np.arange(len(self), len(values)), self.observable[counted]]
        return picked
