"""The columns of NONMEM's records, and what they make of each row: a measurement, a dose, a reset or nothing."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pandas as pd

from pinnbio.data.layout import RECORD_COLUMNS, Layout, Source
from pinnbio.data.table import Table
from pinnbio.model.spec import ModelSpec
from pinnbio.shapes import Flags, Floats


class Evid(IntEnum):
    """The values of `evid`."""

    MEASUREMENT = 0
    DOSE = 1
    OTHER = 2
    RESET = 3
    RESET_AND_DOSE = 4


# In the older code of nlmixr2's data sets, an evid of 101 is a bolus into compartment 1, and 201 into compartment 2.
COMPARTMENT_STEP = 100
_OLDER_CODES = np.arange(1, 100) * COMPARTMENT_STEP + Evid.DOSE


def record_columns(table: Table, spec: ModelSpec, layout: Layout) -> dict[str, int]:
    """Return the record columns that the table has, by name. A column that the model reads is not one of them."""
    if table.options.first_rules:
        return {}
    own = [layout.header(name) for name in ("time", *spec.observables, *spec.experiment_columns, *spec.inputs)]
    taken = table.columns_headed([*own, *spec.noise_columns])
    declared = {*spec.states, *spec.parameters, *spec.constants, *spec.definitions}
    columns = {}
    for name in RECORD_COLUMNS:
        column = layout.column(table, name) if name in layout.columns else table.find(name)
        models_own = name == "amt" and name in declared and name not in layout.columns
        if column is not None and column not in taken and not models_own:
            columns[name] = column
    return columns


@dataclass(frozen=True)
class Records:
    """Some rows of a table, with the record columns that it has."""

    table: Table
    columns: dict[str, int]
    lines: pd.Index

    def __len__(self) -> int:
        return len(self.lines)

    def only(self, rows: Flags) -> "Records":
        return Records(self.table, self.columns, self.lines[rows])

    def numbers(self, name: str, missing: float = 0.0) -> Floats:
        """Return a column's numbers. NONMEM reads a missing cell as 0, and an absent column likewise."""
        if name not in self.columns:
            return np.full(len(self), missing)
        return np.nan_to_num(self.table.numbers(self.columns[name], self.lines), nan=missing)

    def refuse(self, name: str, faulty: Flags, reason: str) -> None:
        """Raise an error that names the first faulty cell of a column, if there is one."""
        if faulty.any():
            raise self.table.fault(self.columns[name], self.lines[faulty][0], reason)

    def codes(self, name: str, allowed: list[int], meaning: str) -> Floats:
        """Return a column of codes, after refusing any that is not `allowed`. `meaning` explains them."""
        values = self.numbers(name)
        self.refuse(name, ~np.isin(values, allowed), f"is no code of {name}. Give {meaning}.")
        return values


@dataclass(frozen=True)
class RowKinds:
    """What each row is: a measurement, a dose, a reset or nothing."""

    records: Records
    evid: np.ndarray  # of `Evid`
    measured: Flags  # whether its values are measurements
    doubtful: Flags  # whether it has both an amount and a measurement, and no evid to say which counts

    @property
    def is_dose(self) -> Flags:
        return np.isin(self.evid, [Evid.DOSE, Evid.RESET_AND_DOSE])

    @property
    def changes_states(self) -> Flags:
        return self.is_dose | (self.evid == Evid.RESET)

    @property
    def samples(self) -> pd.Index:
        """The lines at which a plan asks for the model: those without a dose or reset, or all if there are none."""
        is_sample = ~self.changes_states
        return self.records.lines[is_sample] if is_sample.any() else self.records.lines


def has_value(records: Records, sources: list[Source]) -> Flags:
    """Return which rows have a number other than 0 where a measurement would stand."""
    table = records.table
    found = np.zeros(len(records), dtype=bool)
    for source in sources:
        values = table.number_format.loosely(table.cells[source.column].loc[records.lines])
        found |= (np.nan_to_num(values) != 0) & records.lines.isin(source.lines)
    return found


def read_kinds(records: Records, sources: list[Source]) -> RowKinds:
    """Say what each row is, by its `evid` and `mdv`, or as NONMEM does without them: by having an amount."""
    nowhere = np.zeros(len(records), dtype=bool)
    if not records.columns.keys() & {"evid", "mdv", "amt"}:
        return RowKinds(records, np.zeros(len(records), dtype=int), ~nowhere, nowhere)
    evid = records.numbers("evid", missing=np.nan)
    evid[np.isin(evid, _OLDER_CODES)] = Evid.DOSE
    unstated = np.isnan(evid)
    meaning = "0 for a measurement, 1 for a dose, 2 for neither, 3 for a reset, or 4 for a reset and a dose"
    records.refuse("evid", ~unstated & ~np.isin(evid, list(Evid)), f"is no code of evid. Give {meaning}.")
    ignored = records.codes("mdv", [0, 1], "0 for a measurement, or 1 for a row without one") == 1

    has_amount = unstated & (records.numbers("amt") != 0)
    if "amt" in records.columns:
        has_amount |= unstated & (records.numbers("ss") != 0) & (records.numbers("rate") != 0)  # a constant infusion
    valued = has_value(records, sources) & ~ignored
    doubtful = has_amount & valued
    if doubtful.any() and not records.table.options.doses:
        # If every measurement has an amount beside it, the column only repeats the subject's dose.
        only_repeats = not (valued & ~has_amount).any()
        has_amount = nowhere if only_repeats else has_amount & ~doubtful
    evid[unstated] = np.where(has_amount[unstated], Evid.DOSE, Evid.MEASUREMENT)
    return RowKinds(records, evid.astype(int), (evid == Evid.MEASUREMENT) & ~ignored, doubtful)
