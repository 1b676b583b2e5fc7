"""A model file's doses and events, as jumps of the states."""

from collections.abc import Callable
from dataclasses import replace

import sympy
from sympy import Expr, S

from pinnbio.errors import InputError
from pinnbio.model.dates import elapsed_or_formula
from pinnbio.model.equations import TIME, Equations, Jump, free_symbols
from pinnbio.model.formula import number
from pinnbio.model.primitives import switch
from pinnbio.model.spec import ModelSpec


def with_jumps(full: Equations, spec: ModelSpec, parse: Callable[[str, str], Expr]) -> Equations:
    """An infusion is a further state, its flow, which jumps up at the start and down at the end."""
    states, jumps = dict(zip(spec.states, full.states, strict=True)), []
    varying = {TIME, *full.states, *full.conditions[len(spec.settings) :]}
    flows: dict[Expr, Expr] = {}

    def steady(text: str, key: str, place: str, least: float | None = None) -> Expr:
        value = parse(elapsed_or_formula(text, spec) if key == "time" else text, f"the {key} of {place}")
        if free_symbols([value]) & varying:
            raise InputError(f"The {key} of {place} may use parameters and conditions, but no state, input or t.")
        if value.is_Number and key == "time" and value < spec.origin:
            raise InputError(
                f"The time of {place} is {float(value):g}, before the initial values hold at {spec.origin:g}. "
                "Set 'initial_time' to the first such time."
            )
        if value.is_Number and least is not None and not value > least:
            raise InputError(f"The {key} of {place} is {float(value):g}, but must be above {least:g}.")
        if value.is_Number and key == "count" and not float(value).is_integer():
            raise InputError(f"The count of {place} is {float(value):g}, but must be a whole number.")
        return value

    for rank, event in enumerate(spec.events, 1):
        place = f"event {rank}"
        jump = Jump(tuple((states[name], parse(text, place)) for name, text in event.set.items()), seen=True)
        if event.time is not None:
            jumps.append(replace(jump, time=steady(event.time, "time", place)))
        else:
            trigger = parse(f"where({event.when}, 1, 0)", place)
            jumps.append(replace(jump, trigger=trigger, fires_at_start=event.at_start))
    for rank, dose in enumerate(spec.doses, 1):
        place, state = f"dose {rank}", states[dose.state]
        time, amount = steady(dose.time, "time", place), steady(dose.amount, "amount", place)
        every = S.One if dose.every is None else steady(dose.every, "every", place, 0)
        count = steady(dose.count, "count", place, 0) if dose.count else number(1e18 if dose.every else 1)
        duration = steady(dose.duration or "0", "duration", place)
        if duration.is_negative:
            raise InputError(f"The duration of {place} is negative. Leave it out for a bolus.")
        # A column may give some experiments a duration of 0, and so a bolus.
        lasting = S.One if duration.free_symbols - set(full.conditions) else switch(duration, S.One, S.Zero)
        if lasting != 1:
            jumps.append(Jump(((state, state + amount * (1 - lasting)),), time, every, count))
        if lasting == 0:
            continue
        pace = amount * lasting / (duration + (1 - lasting))
        flow = flows.setdefault(state, sympy.Symbol(f"x{len(full.states) + len(flows)}", real=True))
        for sign, delay in ((1, S.Zero), (-1, duration)):
            jumps.append(Jump(((flow, flow + sign * pace),), time + delay, every, count))
    rates = tuple(rate + flows.get(state, 0) for state, rate in zip(full.states, full.rates, strict=True))
    zeros = [S.Zero] * len(flows)
    return replace(full, rates=rates, jumps=tuple(jumps)).extended(list(flows.values()), zeros, zeros)
