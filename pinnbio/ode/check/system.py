"""What the check needs to know about a model's equations, as Python functions that all its experiments share."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import sympy
from sympy import Expr, Symbol

from pinnbio.model.equations import TIME, Equations, free_symbols
from pinnbio.model.primitives import bump, floor, kink, switch
from pinnbio.ode.check.printing import Function


class CannotCheck(Exception):
    """SciPy finds no solution with a reasonable effort. That says nothing about the curve that was to be checked."""


class System:
    """A gap is the difference between the two sides of a comparison, and a surface is a gap that depends on states.

    `rates` takes the side of each surface (-1, 0 or 1) after the conditions, so that no step mixes two branches.
    """

    def __init__(self, equations: Equations, origin: float) -> None:
        self.equations = equations
        self.origin = origin
        self._inputs = set(equations.input_symbols)
        self.timed = [jump for jump in equations.jumps if jump.trigger is None]
        self.triggered = [jump for jump in equations.jumps if jump.trigger is not None]

        clocks = self._clocks()
        rates = [rate.xreplace(clocks) for rate in equations.rates]
        triggers = [jump.trigger.xreplace(clocks) for jump in self.triggered if jump.trigger is not None]
        surfaces = self._surfaces([*rates, *triggers])
        sides = [Symbol(f"side{place}", real=True) for place in range(len(surfaces))]
        self.surface_count = len(surfaces)
        self.varies_in_time = bool(free_symbols(rates) & {TIME, *self._inputs})

        self.rates = self._function([_on_sides(rate, dict(zip(surfaces, sides, strict=True))) for rate in rates], sides)
        self.triggers = self._function(triggers)
        self.surfaces = self._function(surfaces)
        self.initial = self._function(equations.initial)
        self.outputs = self._function(equations.outputs)
        self.pre_equilibration = self._function(equations.pre_equilibration)
        self.lags = self._function(equations.lags)
        columns = equations.record_columns
        self.timing = {jump: self._function(jump.timing, columns) for jump in self.timed}
        self.after = {jump: self._function(equations.after(jump), columns) for jump in equations.jumps}
        self.normals = [self._function([surface.diff(state) for state in equations.states]) for surface in surfaces]

        signposts = self._signposts([*rates, *triggers])
        straight = [one for one in signposts if self._is_straight(one)]
        self.straight_zeros = self._function([-one.subs(TIME, 0) / one.diff(TIME) for one in straight])
        self.curved_signposts = [self._function([one]) for one in signposts if one not in straight]

        timing = free_symbols([*signposts, *(part for jump in self.timed for part in jump.timing)])
        has_own_stops = bool(surfaces or triggers or self._inputs or timing & set(equations.arguments[1:]))
        settles = bool(equations.pre_equilibration) or any(jump.steady for jump in equations.jumps)
        # Whether experiments with the same dose records stop at the same times, and so can be integrated as one.
        self.can_stack = not (has_own_stops or settles)

    def _function(self, expressions: Sequence[Expr], further: Sequence[Symbol] = ()) -> Function:
        equations = self.equations
        return Function(equations.states, [*equations.parameters, *equations.conditions, *further], expressions)

    def _clocks(self) -> dict[Symbol, Expr]:
        """Return the closed form of each state that only keeps time, as an age does."""
        equations = self.equations
        varying = {TIME, *equations.states, *self._inputs}
        jumping = {state for jump in equations.jumps for state, _ in jump.changes}
        is_steady = any(jump.steady for jump in equations.jumps)
        starts_afresh = equations.pre_equilibration or equations.record_columns or is_steady
        clocks = {}
        for state, rate, initial in zip(equations.states, equations.rates, equations.initial, strict=True):
            if not (starts_afresh or state in jumping or free_symbols([rate, initial]) & varying):
                clocks[state] = initial + rate * (TIME - self.origin)
        return clocks

    def _surfaces(self, expressions: Sequence[Expr]) -> list[Expr]:
        """Return the gaps of the switches that depend on states. A gap and its negative are one surface."""
        gaps = {choice.args[0] for expression in expressions for choice in expression.atoms(switch)}
        surfaces: list[Expr] = []
        for gap in sorted(gaps, key=str):
            if gap.has(*self.equations.states) and -gap not in surfaces:
                surfaces.append(gap)
        return surfaces

    def _signposts(self, expressions: Iterable[Expr]) -> list[Expr]:
        """Return the functions of time alone at whose zeros and turning points a pulse or a window can lie.

        Those are gaps, sums, sines and what is squared: exp(-((t - 14)/w)^2), for one, peaks where t - 14 is 0.
        """
        found = set()
        for expression in expressions:
            nodes = sympy.preorder_traversal(expression)
            for node in nodes:
                if isinstance(node, bump):
                    nodes.skip()  # a spline is smooth
                elif isinstance(node, kink):
                    found.add(node.args[0])
                elif node.is_Pow and node.exp.is_positive and not node.base.is_Symbol:
                    found.add(node.base)
                elif isinstance(node, floor):
                    found.add(sympy.sin(sympy.pi.evalf(17) * node.args[0]))
                elif isinstance(node, sympy.Add | sympy.sin | sympy.cos) and node.has(TIME) and not node.has(bump):
                    found.add(node)
        states = set(self.equations.states)
        timed = [one for one in found if one.free_symbols & {TIME, *self._inputs} and not one.free_symbols & states]
        return sorted(timed, key=str)

    def _is_straight(self, signpost: Expr) -> bool:
        if signpost.free_symbols & self._inputs or any(call.has(TIME) for call in signpost.atoms(sympy.Function)):
            return False
        slope = signpost.diff(TIME)
        return slope != 0 and not slope.has(TIME)


def _on_sides(rate: Expr, sides: dict[Expr, Symbol]) -> Expr:
    """Return the rate with each switch on a surface decided by that surface's side."""
    if not rate.has(switch):
        return rate
    parts = [_on_sides(part, sides) for part in rate.args]
    if isinstance(rate, switch):
        gap = rate.args[0]
        if gap in sides:
            parts[0] = sides[gap]
        elif -gap in sides:
            parts[0] = -sides[-gap]
    return rate.func(*parts)


system_of = lru_cache(maxsize=32)(System)
