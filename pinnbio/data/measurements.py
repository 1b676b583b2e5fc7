"""Measurements as arrays, one entry for each value in the table."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from pinnbio.shapes import Flags, Floats, Ints, distinct_rows, rows_of


def just_after(time: Floats, steps: Ints) -> Floats:
    """Return each time, moved up by so many of the smallest steps that a number can take.

    A time that is moved by k steps stands for the instant after the first k dose records at that time.
    """
    moved = time.copy()
    for step in range(steps.max(initial=0)):
        moved[steps > step] = np.nextafter(moved[steps > step], np.inf)
    return moved


@dataclass(frozen=True)
class Measurements:
    """Arrays over the measurements [R]."""

    time: Floats  # infinite at the steady state
    conditions: Floats  # [R, C] the values of the conditions
    observable: Ints
    value: Floats
    sd: Floats  # NaN where the table and the model file state none
    line: Ints  # the row's index in the table's cells
    censoring: Floats  # -1 if the truth is only known to be below `value`, 1 if above it, and 0 if it was measured
    since: Floats  # the time from which an increment counts, or NaN
    subject: Ints  # a code of `Account.subjects`, and 0 throughout if the table names no subjects
    order: Ints  # how many dose records at its own time come before it

    @classmethod
    def blank(cls, time: Floats, conditions: Floats, observable: Ints) -> "Measurements":
        """Return places at which nothing has been measured. Their values are 0."""
        count = len(time)
        return cls(
            time=time,
            conditions=conditions,
            observable=observable,
            value=np.zeros(count),
            sd=np.full(count, np.nan),
            line=np.zeros(count, dtype=np.intp),
            censoring=np.zeros(count),
            since=np.full(count, np.nan),
            subject=np.zeros(count, dtype=np.intp),
            order=np.zeros(count, dtype=np.intp),
        )

    @classmethod
    def joined(cls, parts: Sequence["Measurements"]) -> "Measurements":
        """Return all the parts as one, in an order that does not depend on the order of the table's rows."""
        data = cls(*(np.concatenate([getattr(part, one.name) for part in parts]) for one in fields(cls)))
        within_time = [data.subject, data.censoring, data.sd, data.value, data.observable, data.order]
        return data[np.lexsort([*within_time, data.time, *data.conditions.T])]

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: Flags | Ints | slice) -> "Measurements":
        return Measurements(*(getattr(self, one.name)[rows] for one in fields(self)))

    @cached_property
    def _experiments(self) -> tuple[Floats, Ints]:
        return distinct_rows(self.conditions)

    @property
    def experiments(self) -> Floats:
        """The distinct combinations [E, C] of the conditions, in rising order."""
        return self._experiments[0]

    @property
    def experiment(self) -> Ints:
        """Each measurement's place [R] among the experiments."""
        return self._experiments[1]

    @cached_property
    def _rows_by_levels(self) -> dict[tuple[int, ...], dict[tuple[float, ...], Ints]]:
        return {}

    def at_levels(self, columns: Sequence[int], conditions: Floats) -> "Measurements":
        """Return those that share these columns of the conditions [C]. An index is kept, since every subject asks."""
        key = tuple(columns)
        if key not in self._rows_by_levels:
            levels, place = distinct_rows(self.conditions[:, columns])
            self._rows_by_levels[key] = dict(zip(map(tuple, levels.tolist()), rows_of(place), strict=False))
        wanted = tuple(conditions[list(columns)].tolist())
        return self[self._rows_by_levels[key].get(wanted, slice(0))]

    @cached_property
    def times(self) -> Floats:
        """The distinct finite times."""
        return np.unique(self.time[np.isfinite(self.time)])

    @cached_property
    def instants(self) -> Floats:
        """The times at which to read a model, so that each measurement follows the dose records above it."""
        return just_after(self.time, self.order)

    @cached_property
    def places(self) -> tuple[Floats, Floats]:
        """The times and conditions at which a model is needed: each measurement's, then each increment's start."""
        is_increment = ~np.isnan(self.since)
        time = np.append(self.instants, self.since[is_increment])
        conditions = np.concatenate([self.conditions, self.conditions[is_increment]])
        return time, conditions

    @property
    def subject_of_places(self) -> Ints:
        """The subject at each of those places."""
        return np.append(self.subject, self.subject[~np.isnan(self.since)])

    def assay_ranges(self, observables: int) -> Floats:
        """Return each observable's lowest and highest detection limit [2, O], which are infinite if it has none."""
        lowest = np.full(observables, np.nan)
        highest = np.full(observables, np.nan)
        np.fmin.at(lowest, self.observable[self.censoring < 0], self.value[self.censoring < 0])
        np.fmax.at(highest, self.observable[self.censoring > 0], self.value[self.censoring > 0])
        return np.array([np.where(np.isnan(lowest), -np.inf, lowest), np.where(np.isnan(highest), np.inf, highest)])

    @cached_property
    def detection_limits(self) -> Floats:
        """Each measurement's lower and upper detection limit [2, R]: its own if it has one, or else its assay's."""
        of_assays = self.assay_ranges(self.observable.max() + 1)[:, self.observable]
        return np.where([self.censoring < 0, self.censoring > 0], self.value, of_assays)

    def pick(self, values: Floats) -> Floats:
        """Return what each measurement [R, ...] sees, given the observables [places, O, ...]."""
        picked = values[np.arange(len(self)), self.observable]
        if len(values) > len(self):
            is_increment = ~np.isnan(self.since)
            starts = np.arange(len(self), len(values))
            picked[is_increment] -= values[starts, self.observable[is_increment]]
        return picked
