"""Fold changes against a control, such as the untreated cells.

Every experiment solves its own control alongside it. The system gains a control copy of each state that the
control's conditions can move, and in that copy those conditions are held at the control's levels.
"""

from collections.abc import Mapping
from dataclasses import replace

import sympy
from sympy import Expr

from pinnbio.errors import InputError
from pinnbio.model.equations import TIME, Equations
from pinnbio.model.operations import number
from pinnbio.model.primitives import switch


def with_control_copies(full: Equations, held: Mapping[Expr, Expr]) -> tuple[Equations, dict[Expr, Expr]]:
    """Return the system with the copies, and the substitution that turns a formula into its value in the control.

    `held` gives the control's level of each condition that defines it.
    """
    for condition, while_equilibrating in zip(full.conditions, full.pre_equilibration[1:], strict=False):
        if condition in held and while_equilibrating not in (condition, held[condition]):
            raise InputError("'equilibrate' and 'relative_to' give one condition two levels. Make them the same.")

    moved = [place for place, state in enumerate(full.states) if full.upstream([state]) & set(held)]
    copies = [sympy.Symbol(f"x{len(full.states) + rank}", real=True) for rank in range(len(moved))]
    in_control = dict(held)
    in_control.update({full.states[place]: copy for place, copy in zip(moved, copies, strict=True)})

    rates = [full.rates[place].xreplace(in_control) for place in moved]
    initial = [full.initial[place].xreplace(in_control) for place in moved]
    if any(value.has(sympy.zoo, sympy.nan) for value in rates + initial):
        raise InputError("A rate is infinite in the control. Check 'relative_to' and the formulas.")
    jumps = [jump.within(in_control).xreplace(in_control) for jump in full.jumps]
    all_jumps = (*full.jumps, *(jump for jump in jumps if jump.changes))
    return replace(full.extended(copies, rates, initial), jumps=all_jumps), in_control


def _time_derivative(full: Equations, value: Expr) -> Expr:
    through_states = (value.diff(state) * rate for state, rate in zip(full.states, full.rates, strict=True))
    return value.diff(TIME) + sum(through_states)


def fold_change(full: Equations, value: Expr, control: Expr, origin: float) -> Expr:
    """Return value/control. If both start from 0, its first value is their limit, by L'Hôpital's rule."""
    ratio = value / control
    at_start = dict(zip(full.states, full.initial, strict=True))
    at_start[TIME] = number(origin)
    if full.pre_equilibration or control.xreplace(at_start) != 0:
        return ratio
    # The end of a chain of n states first moves in its nth derivative.
    for _ in full.states:
        value = _time_derivative(full, value)
        control = _time_derivative(full, control)
        if control.xreplace(at_start) != 0:
            limit = value.xreplace(at_start) / control.xreplace(at_start)
            return switch(TIME - origin, ratio, limit)
    return ratio
