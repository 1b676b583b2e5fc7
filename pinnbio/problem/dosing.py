"""What a model's equations mean for a table of dose records."""

from dataclasses import replace

import numpy as np
from sympy import Float, S, Symbol

from pinnbio.data.layout import Layout
from pinnbio.data.measurements import Measurements
from pinnbio.data.schedules import Scheduled
from pinnbio.data.table import Table
from pinnbio.errors import InputError
from pinnbio.model.equations import free_symbols
from pinnbio.model.model import Model
from pinnbio.model.spec import ModelSpec

_ANY_VALUE = Float(1.37)  # for a parameter or a condition, where no special value is meant


def with_dosing_columns(spec: ModelSpec, table: Table, layout: Layout) -> ModelSpec:
    """Return the model with the columns that only `dosing` names among its conditions."""
    columns = [name for name in spec.dosing_columns if table.find(layout.header(name)) is not None]
    return spec.model_copy(update={"conditions": [*spec.conditions, *columns]}) if columns else spec


def rests_at_zero(model: Model) -> bool:
    """Return whether every state would stay at 0 without doses."""
    equations = model.full
    if not model.spec.states or model.spec.events or any(initial != 0 for initial in equations.initial):
        return False
    values = dict.fromkeys(free_symbols(equations.rates), _ANY_VALUE)
    values |= dict.fromkeys(equations.states, S.Zero)
    return all(rate.xreplace(values).is_zero for rate in equations.rates)


def columns_behind(model: Model, symbols: set[Symbol]) -> set[str]:
    """Return the columns that decide the values of these symbols."""
    equations = model.full
    direct = {name for name, symbol in zip(model.conditions, equations.conditions, strict=False) if symbol in symbols}
    slots = zip(model.slots.values(), equations.parameters, strict=True)
    used = [slot for slot, symbol in slots if symbol in symbols]
    per_columns = {slot.per for slot in used if slot.per}
    occasion_columns = {slot.occasions.column for slot in used if slot.occasions}
    return direct | per_columns | occasion_columns


def checked_for(model: Model, table: Table, scheduled: Scheduled) -> Scheduled:
    """Refuse conditions that change in a way which the model cannot follow.

    Returns the same contents, but with one experiment where only the columns of `dosing` would make several.
    """
    equations = model.full
    driving = equations.upstream(equations.states)
    lasting = columns_behind(model, driving)
    for name, line in scheduled.changes.items():
        if name in lasting:
            raise _changing(model.spec, table, name, line)

    doses = scheduled.doses
    assert model.spec.records is not None
    symbols = equations.record_columns[len(equations.record_columns) - doses.columns.shape[1] :]
    for name, symbol, values in zip(model.spec.records.columns, symbols, doses.columns.T, strict=True):
        missing = doses.line[np.isnan(values) & (doses.count > 0)]
        if symbol in driving and len(missing):
            raise InputError(f"{table.where(missing[0])} has a dose but no '{name}', which 'dosing' reads. Fill it in.")

    shown = lasting | columns_behind(model, free_symbols(equations.outputs) | free_symbols(model.search.outputs))
    unseen = [name for name in model.spec.records.columns if name in model.spec.conditions and name not in shown]

    def merged(rows: Measurements) -> Measurements:
        if not unseen:
            return rows
        conditions = rows.conditions.copy()
        conditions[:, list(map(model.condition, unseen))] = scheduled.first_values.loc[rows.line, unseen]
        return Measurements.joined([replace(rows, conditions=conditions)])

    inputs = None if scheduled.inputs is None else merged(scheduled.inputs)
    doses = replace(doses, columns=np.nan_to_num(doses.columns))
    return replace(scheduled, data=merged(scheduled.data), inputs=inputs, doses=doses)


def _changing(spec: ModelSpec, table: Table, name: str, line: int) -> InputError:
    if spec.is_numeric(name):
        remedy = f"Move it from 'conditions' to 'inputs: {{{name}: next}}', which reads it as NONMEM does."
    else:
        remedy = "Give that row evid 3 or 4 if the subject starts afresh, or code it as numbers under 'inputs'."
    return InputError(
        f"{table.where(line)}: '{name}' changes within one subject's dose records, but the states depend on it as on "
        f"a constant. {remedy}"
    )
