"""Doses and events as jumps of the states: those of the model file, and templates for a table's dose records.

An infusion is a further state, its flow, which jumps up at the start and down at the end.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from sympy import Expr, S, Symbol, symbols

from pinnbio.errors import InputError
from pinnbio.model.dates import elapsed_or_formula
from pinnbio.model.dosing import Route
from pinnbio.model.entries import DoseSpec, EventSpec
from pinnbio.model.equations import TIME, Equations, Jump
from pinnbio.model.operations import number
from pinnbio.model.primitives import switch
from pinnbio.model.spec import ModelSpec

Parse = Callable[[str, str], Expr]  # from a formula, and its place in the model file

ENDLESS = 1e18  # the count of a dose that repeats to the end

# The numbers of a dose record, which come first among the `record_columns` of the equations.
RECORD_NUMBERS = symbols("r_time r_amount r_pace r_interval r_count", real=True)


@dataclass(frozen=True)
class _Dosing:
    """The formulas under `dosing` of one state."""

    lag: Expr = S.Zero
    fraction: Expr = S.One
    duration: Expr = S.One
    rate: Expr = S.One


def with_jumps(full: Equations, spec: ModelSpec, parse: Parse) -> Equations:
    """Return the equations with their events and doses, and with the flows that infusions need."""
    builder = _Builder(full, spec, parse)
    jumps = [builder.event(event, f"event {rank}") for rank, event in enumerate(spec.events, 1)]
    for rank, dose in enumerate(spec.doses, 1):
        jumps += builder.dose(dose, f"dose {rank}")
    if spec.records:
        for name, routes in spec.records.routes.items():
            for route in routes:
                jumps += builder.templates(name, route)
    flows = builder.flows
    rates = tuple(rate + flows.get(state, 0) for state, rate in zip(full.states, full.rates, strict=True))
    record_columns = (*RECORD_NUMBERS, *builder.record_symbols.values()) if spec.records else ()
    zeros = [S.Zero] * len(flows)
    dosed = replace(full, rates=rates, jumps=tuple(jumps), record_columns=record_columns)
    return dosed.extended(list(flows.values()), zeros, zeros)


class _Builder:
    """Makes the jumps of one model, and collects the flows that their infusions need."""

    def __init__(self, full: Equations, spec: ModelSpec, parse: Parse) -> None:
        self._full = full
        self._spec = spec
        self._parse = parse
        self._states = dict(zip(spec.states, full.states, strict=True))
        self._varying = {TIME, *full.states, *full.input_symbols}
        self.flows: dict[Symbol, Symbol] = {}  # by the state that each fills
        columns = dict(zip([*spec.experiment_columns, *spec.inputs], full.conditions, strict=True))
        read_at_doses = spec.records.columns if spec.records else []
        self.record_symbols = {
            columns[name]: Symbol(f"r{place}", real=True) for place, name in enumerate(read_at_doses)
        }
        self._dosing = {name: self._parsed_dosing(name) for name in spec.dosing}

    def _parsed_dosing(self, name: str) -> _Dosing:
        formulas = {}
        for key, text in self._spec.dosing[name].formulas.items():
            place = f"the {key} under 'dosing' of {name}"
            value = self._parse(text, place)
            if value.has(TIME, *self._full.states):
                raise InputError(f"In {place}, use parameters and the table's columns, but no state and no t.")
            if value.is_Number and (value < 0 or (value == 0 and key in ("duration", "rate"))):
                raise InputError(
                    f"The {key} under 'dosing' of {name} is {float(value):g}. Give a positive value, or remove it."
                )
            formulas[key] = value
        return _Dosing(**formulas)

    def _constant(self, text: str, key: str, place: str) -> Expr:
        """Parse a formula that must keep its value throughout an experiment."""
        formula = elapsed_or_formula(text, self._spec) if key == "time" else text
        value = self._parse(formula, f"the {key} of {place}")
        if value.free_symbols & self._varying:
            raise InputError(f"The {key} of {place} may use parameters and conditions, but no state, input or t.")
        if not value.is_Number:
            return value
        said = f"The {key} of {place} is {float(value):g}"
        if key == "time" and value < self._spec.origin:
            raise InputError(
                f"{said}, before the initial values hold at {self._spec.origin:g}. "
                "Set 'initial_time' to the first such time."
            )
        if key in ("every", "count") and not value > 0:
            raise InputError(f"{said}, but must be above 0.")
        if key == "count" and not float(value).is_integer():
            raise InputError(f"{said}, but must be a whole number.")
        return value

    def _repeated(self, jump: Jump, entry: DoseSpec | EventSpec, place: str) -> Jump:
        """Return the jump with the repeats that a dose or an event asks for."""
        if entry.every is not None:
            jump = replace(jump, every=self._constant(entry.every, "every", place), count=number(ENDLESS))
        if entry.count is not None:
            jump = replace(jump, count=self._constant(entry.count, "count", place))
        return jump

    def event(self, event: EventSpec, place: str) -> Jump:
        changes = tuple((self._states[name], self._parse(text, place)) for name, text in event.set.items())
        if event.time is not None:
            first = Jump(changes, time=self._constant(event.time, "time", place), seen=True)
            return self._repeated(first, event, place)
        trigger = self._parse(f"where({event.when}, 1, 0)", place)
        return Jump(changes, trigger=trigger, seen=True, fires_at_start=event.at_start)

    def dose(self, dose: DoseSpec, place: str) -> list[Jump]:
        """Return the jumps of one of the model file's doses."""
        dosing = self._dosing.get(dose.state, _Dosing())
        if (dosing.lag + dosing.fraction).free_symbols & self._varying:
            raise InputError(f"'dosing' of {dose.state} reads an input, for which {place} has no row. Use a condition.")
        time = self._constant(dose.time, "time", place) + dosing.lag
        amount = self._constant(dose.amount, "amount", place) * dosing.fraction
        timing = self._repeated(Jump((), time, steady=dose.steady), dose, place)
        duration = self._constant(dose.duration or "0", "duration", place)
        if duration.is_negative:
            raise InputError(f"The duration of {place} is negative. Leave it out for a bolus.")

        # A column may give some experiments a duration of 0, and so a bolus.
        is_estimated = bool(duration.free_symbols - set(self._full.conditions))
        is_infusion = S.One if is_estimated else switch(duration, S.One, S.Zero)
        state = self._states[dose.state]
        jumps = []
        if is_infusion != 1:
            jumps.append(_adding(timing, state, amount * (1 - is_infusion)))
        if is_infusion != 0:
            rate = amount * is_infusion / (duration + (1 - is_infusion))
            jumps += self._infusion(timing, state, rate, duration)
        return jumps

    def templates(self, name: str, route: Route) -> list[Jump]:
        """Return the jumps of any record that gives a state its dose by this route.

        As in NONMEM, the fraction shortens an infusion whose rate is given, and slows one whose duration is given.
        Neither it nor the lag applies to a constant infusion.
        """
        time, given, pace, interval, count = RECORD_NUMBERS
        state = self._states[name]
        dosing = self._dosing.get(name, _Dosing())
        amount = given * dosing.fraction
        timing = Jump((), time + dosing.lag, interval, count, route=(name, route))
        if route == Route.BOLUS:
            jumps = [_adding(timing, state, amount)]
        elif route in (Route.RATE, Route.MODEL_RATE):
            rate = pace if route == Route.RATE else dosing.rate
            jumps = self._infusion(timing, state, rate, amount / rate)
        elif route in (Route.DURATION, Route.MODEL_DURATION):
            duration = pace if route == Route.DURATION else dosing.duration
            jumps = self._infusion(timing, state, amount / duration, duration)
        else:
            rate = pace if route == Route.CONSTANT else pace * dosing.rate
            jumps = [_adding(replace(timing, time=time), self._flow(state), rate)]
        return [jump.xreplace(self.record_symbols) for jump in jumps]

    def _flow(self, state: Symbol) -> Symbol:
        return self.flows.setdefault(state, Symbol(f"x{len(self._full.states) + len(self.flows)}", real=True))

    def _infusion(self, timing: Jump, state: Symbol, rate: Expr, duration: Expr) -> list[Jump]:
        flow = self._flow(state)
        end = replace(timing, time=timing.time + duration)
        return [_adding(timing, flow, rate), _adding(end, flow, -rate)]


def _adding(timing: Jump, state: Symbol, amount: Expr) -> Jump:
    return replace(timing, changes=((state, state + amount),))
