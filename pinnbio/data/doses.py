"""Dose records as flat arrays, read from the rows that give a dose or a reset."""

from dataclasses import dataclass, fields
from enum import IntEnum

import numpy as np

from pinnbio.data.names import matches
from pinnbio.data.numbers import is_missing
from pinnbio.data.records import COMPARTMENT_STEP, Evid, Records, RowKinds
from pinnbio.errors import InputError, suggest
from pinnbio.model.dosing import Route
from pinnbio.model.spec import ModelSpec
from pinnbio.shapes import Flags, Floats, Ints

NO_STATE = -1  # of a reset that gives no dose

# The values of `rate` that leave an infusion to the model.
MODEL_RATE = -1
MODEL_DURATION = -2

_ROUNDING = 0.01  # the relative difference allowed between an amount and its rate times its duration


class Steady(IntEnum):
    """The values of `ss`."""

    NO = 0
    REPLACING = 1  # The steady state under this dose replaces the present state.
    ADDED = 2  # It is added to the present state.


@dataclass(frozen=True)
class Doses:
    """Arrays over the dose records [D], in the table's order."""

    line: Ints
    time: Floats
    conditions: Floats  # [D, C] those of the record's row
    state: Ints  # its place in the model file
    route: np.ndarray  # of `Route`
    amount: Floats
    pace: Floats  # the rate or the duration, for the routes that take it from the record
    interval: Floats  # between repeats, or 0
    count: Floats  # 1, plus the additional doses
    steady: Ints  # of `Steady`
    reset: Flags  # whether the states first return to their initial values
    columns: Floats  # [D, n] the values of `RecordsSpec.columns`

    def __len__(self) -> int:
        return len(self.line)

    def __getitem__(self, rows: Flags | Ints) -> "Doses":
        return Doses(*(getattr(self, one.name)[rows] for one in fields(self)))


def gives_doses(kinds: RowKinds, spec: ModelSpec, needs_doses: bool) -> bool:
    """Return whether the table's records give the doses, or stop if that is in doubt: no dose may count twice.

    A model `needs_doses` if all its states would stay at 0 without them.
    """
    records = kinds.records
    table = records.table
    choice = table.options.doses
    if spec.doses and choice:
        raise InputError("The model has 'doses', and table.doses=true would add the table's. Remove one of the two.")
    if spec.doses or choice is False:
        return False
    if "amt" not in records.columns:
        if choice or spec.dosing or (needs_doses and kinds.is_dose.any()):
            raise InputError(
                f"{table.origin} has no column of amounts that the model leaves to dose records. Name it with "
                "columns.amt=HEADER, and do not list it under 'conditions'."
            )
        return False
    if choice:
        return True
    if kinds.doubtful.any():
        raise InputError(
            f"{table.where(records.lines[kinds.doubtful][0])} has both an amount and a measurement, and no evid. "
            "Give table.doses=true if every row with an amount is a dose, or table.doses=false if the model has "
            "its doses already. If a row is both, write it as two rows."
        )
    if spec.dosing:
        return True
    if not kinds.changes_states.any():
        return False
    if needs_doses:
        return True
    raise InputError(
        f"{table.origin} has dose records, but the model does not start from 0, and so may hold its dose already. "
        "Give table.doses=true to add the table's doses, or table.doses=false to leave them out."
    )


def read_doses(kinds: RowKinds, spec: ModelSpec, time: Floats, conditions: Floats) -> Doses:
    """Return the records of the rows that change the states, whose times and conditions are given."""
    rows = kinds.changes_states
    is_dose = kinds.is_dose[rows]
    doses = kinds.records.only(kinds.is_dose)
    steady, interval, count = _repeats(doses)
    amount = _amounts(doses, is_constant=(steady > 0) & (interval == 0))
    state = _states(doses, spec)
    route, pace = _routes(doses, amount, steady, interval)
    _check_routes(doses, spec, state, route)

    def with_resets(values: np.ndarray, of_reset: object) -> np.ndarray:
        spread = np.full(len(is_dose), of_reset, dtype=values.dtype)
        spread[is_dose] = values
        return spread

    return Doses(
        line=np.asarray(kinds.records.lines[rows]),
        time=time,
        conditions=conditions,
        state=with_resets(state, NO_STATE),
        route=with_resets(route, Route.BOLUS),
        amount=with_resets(amount, 0),
        pace=with_resets(pace, 0),
        interval=with_resets(interval, 0),
        count=with_resets(count, 0),
        steady=with_resets(steady, 0),
        reset=np.isin(kinds.evid[rows], [Evid.RESET, Evid.RESET_AND_DOSE]),
        columns=np.empty((len(is_dose), 0)),
    )


def _repeats(doses: Records) -> tuple[Ints, Floats, Floats]:
    """Return each dose's `ss`, the interval between its repeats, and how often it is given."""
    steady = doses.codes("ss", list(Steady), "1 for a steady state, 2 to add one, and otherwise 0")
    interval = doses.numbers("ii")
    additional = doses.numbers("addl")
    doses.refuse("ii", interval < 0, "is negative. Give the time between two doses.")
    doses.refuse("addl", (additional < 0) | (additional % 1 != 0), "is no number of doses. Give 0, 1, 2 or more.")
    remedy = "Give the time between two doses in the column 'ii'."
    doses.refuse("addl", (additional > 0) & (interval == 0), f"asks for more doses, but not when. {remedy}")
    is_constant = (doses.numbers("amt") == 0) & (doses.numbers("rate") != 0)
    doses.refuse(
        "ss",
        (steady > 0) & (interval == 0) & ~is_constant,
        f"asks for a steady state, but not how often the dose is given. {remedy} "
        "For a constant infusion, give an amount of 0 and a rate.",
    )
    return steady.astype(np.intp), interval, 1 + additional


def _amounts(doses: Records, is_constant: Flags) -> Floats:
    amount = doses.numbers("amt", missing=np.nan)
    doses.refuse("amt", amount < 0, "is negative. Give the amount of the dose, which is 0 or more.")
    doses.refuse("amt", np.isnan(amount) & ~is_constant, "leaves a dose without its amount. Fill that cell in.")
    return np.nan_to_num(amount)


def _states(doses: Records, spec: ModelSpec) -> Ints:
    """Return the place of the state that each dose enters."""
    states = list(spec.states)
    state = np.full(len(doses), NO_STATE, dtype=np.intp)
    if "cmt" in doses.columns:
        cells = doses.table.cells[doses.columns["cmt"]].loc[doses.lines]
        state = np.asarray(cells.map({cell: _state_of(cell, states) for cell in cells.unique()}), dtype=float)
        if np.isnan(state).any():
            hint = suggest(cells[np.isnan(state)].iloc[0], states)
            remedy = f"Give a state's name, or its number from 1 to {len(states)}. {hint}"
            doses.refuse("cmt", np.isnan(state), f"is no state of the model. {remedy}")
    older = doses.numbers("evid") // COMPARTMENT_STEP
    doses.refuse("evid", older > len(states), "is a dose into a state that the model lacks. Give evid 1 and a cmt.")
    state = np.where(older > 0, older - 1, state).astype(np.intp)
    return np.where(state == NO_STATE, _default_state(spec, state), state)


def _state_of(cell: str, states: list[str]) -> float:
    """Return the place of the state that a `cmt` names: NO_STATE if it leaves that open, and NaN if it is wrong."""
    if is_missing(cell):
        return NO_STATE
    found = matches(cell, states)
    if len(found) == 1:
        return found[0]
    try:
        number = float(cell.replace(",", "."))
    except ValueError:
        return np.nan
    # A cmt of 0 leaves the state open, and so becomes NO_STATE.
    return number - 1 if number in range(len(states) + 1) else np.nan


def _default_state(spec: ModelSpec, stated: Ints) -> int:
    """Return the first state, unless `dosing` names only others, and one of those has no doses of its own."""
    named = [place for place, name in enumerate(spec.states) if name in spec.dosing]
    return next((place for place in named if place == 0 or place not in stated), 0)


def _routes(doses: Records, amount: Floats, steady: Ints, interval: Floats) -> tuple[np.ndarray, Floats]:
    """Return how each dose is given, and the rate or the duration that its record states."""
    rate = doses.numbers("rate")
    duration = doses.numbers("dur")
    doses.refuse(
        "rate",
        (rate < 0) & ~np.isin(rate, [MODEL_RATE, MODEL_DURATION]),
        "is no rate. Give a positive one, 0 for a bolus, -1 for the model's rate, or -2 for the model's duration.",
    )
    doses.refuse("dur", duration < 0, "is negative. Give the infusion's length, or 0 for a bolus.")
    disagree = (rate > 0) & (duration > 0) & ~np.isclose(rate * duration, amount, rtol=_ROUNDING)
    doses.refuse("dur", disagree, "does not agree with the amount and the rate. Give a rate or a duration, not both.")
    is_constant = (steady > 0) & (interval == 0)
    doses.refuse("rate", is_constant & (rate == MODEL_DURATION), "asks for a duration of an endless infusion. Give -1.")

    route = np.full(len(doses), Route.BOLUS, dtype=object)
    route[duration > 0] = Route.DURATION
    route[rate > 0] = Route.RATE
    route[rate == MODEL_RATE] = Route.MODEL_RATE
    route[rate == MODEL_DURATION] = Route.MODEL_DURATION
    route[is_constant] = Route.CONSTANT
    route[is_constant & (rate == MODEL_RATE)] = Route.MODEL_CONSTANT
    pace = np.where(rate > 0, rate, duration)
    pace[route == Route.MODEL_CONSTANT] = 1  # times the model's rate
    return route, pace


def _check_routes(doses: Records, spec: ModelSpec, state: Ints, route: np.ndarray) -> None:
    """Refuse a record that asks for a formula which the model lacks, and a formula that no record can ask for."""
    for place, name in enumerate(spec.states):
        formulas = spec.dosing[name].formulas if name in spec.dosing else {}
        askers = {"rate": [Route.MODEL_RATE, Route.MODEL_CONSTANT], "duration": [Route.MODEL_DURATION]}
        for key, routes in askers.items():
            if key not in formulas:
                remedy = f"Add it to the model file, as in 'dosing: {{{name}: {{{key}: FORMULA}}}}'."
                asks = (state == place) & np.isin(route, routes)
                doses.refuse("rate", asks, f"leaves the {key} of an infusion to the model. {remedy}")
            elif "rate" not in doses.columns:
                code = MODEL_RATE if key == "rate" else MODEL_DURATION
                raise InputError(
                    f"The {key} under 'dosing' of {name} is for doses whose rate is {code}, and "
                    f"{doses.table.origin} has no column 'rate'. Add that column, or remove the {key}."
                )
