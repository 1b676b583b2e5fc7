"""Fold changes. A control is a twin, held at the control's conditions, of each state that those conditions move."""

from collections.abc import Mapping
from dataclasses import replace

import sympy
from sympy import Expr

from pinnbio.errors import InputError
from pinnbio.model.equations import TIME, Equations
from pinnbio.model.formula import number
from pinnbio.model.primitives import switch


def with_twins(full: Equations, held: Mapping[Expr, Expr]) -> tuple[Equations, dict[Expr, Expr]]:
    """The system with the twins, and the substitution that turns a formula into its value in the control."""
    moved = [i for i, state in enumerate(full.states) if full.upstream([state]) & set(held)]
    twins = [sympy.Symbol(f"x{len(full.states) + i}", real=True) for i in range(len(moved))]
    rule = {**held, **{full.states[i]: twin for i, twin in zip(moved, twins, strict=True)}}
    rates, initial = ([part[i].xreplace(rule) for i in moved] for part in (full.rates, full.initial))
    if any(value.has(sympy.zoo, sympy.nan) for value in rates + initial):
        raise InputError("A rate is infinite in the control. Check 'relative_to' and the formulas.")
    for condition, meanwhile in zip(full.conditions, full.pre_equilibration[1:], strict=False):
        if condition in held and meanwhile not in (condition, held[condition]):
            raise InputError("'equilibrate' and 'relative_to' give one condition two levels. Make them the same.")
    jumps = [jump.within(rule).xreplace(rule) for jump in full.jumps]
    return replace(
        full.extended(twins, rates, initial), jumps=(*full.jumps, *(one for one in jumps if one.changes))
    ), rule


def ratio(full: Equations, value: Expr, control: Expr, origin: float) -> Expr:
    """value/control. Where both start from 0, the first ratio of their time derivatives that is not 0/0."""
    at_start = {**dict(zip(full.states, full.initial, strict=True)), TIME: number(origin)}
    top, bottom = value, control
    for order in range(0 if full.pre_equilibration else len(full.states) + 1):
        if bottom.xreplace(at_start) != 0:
            limit = top.xreplace(at_start) / bottom.xreplace(at_start)
            return switch(TIME - origin, value / control, limit) if order else value / control
        top, bottom = (
            part.diff(TIME) + sum(part.diff(x) * rate for x, rate in zip(full.states, full.rates, strict=True))
            for part in (top, bottom)
        )
    return value / control
