"""A system of ODEs with its outputs, in symbols, and the derivatives that the solver and the networks need."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import sympy
from sympy import Expr

from pinnbio.problem.primitives import kink, power, switch

TIME = sympy.Symbol("t", real=True)
Sparse = dict[tuple[int, int], Expr]


def jacobian(expressions: Sequence[Expr], symbols: Sequence[sympy.Symbol]) -> Sparse:
    """The derivatives that are not zero, by (expression, symbol)."""
    column = {symbol: j for j, symbol in enumerate(symbols)}
    entries = {
        (i, j): expression.diff(symbols[j])
        for i, expression in enumerate(expressions)
        for j in sorted(column[symbol] for symbol in expression.free_symbols if symbol in column)
    }
    return {place: value for place, value in entries.items() if value != 0}


def free_symbols(expressions: Iterable[Expr]) -> set[sympy.Symbol]:
    return set().union(*(expression.free_symbols for expression in expressions))


@dataclass(frozen=True)
class Equations:
    """d states/dt = rates, from `initial`, seen through `outputs`. Equal systems share their generated code."""

    states: tuple[sympy.Symbol, ...]
    parameters: tuple[sympy.Symbol, ...]
    conditions: tuple[sympy.Symbol, ...]
    rates: tuple[Expr, ...]
    initial: tuple[Expr, ...]
    outputs: tuple[Expr, ...]

    @property
    def arguments(self) -> tuple[sympy.Symbol, ...]:
        """The order in which generated functions take their arguments."""
        return (TIME, *self.states, *self.parameters, *self.conditions)

    @cached_property
    def rate_jacobian(self) -> Sparse:
        """By states, then by parameters, as are the next two."""
        return jacobian(self.rates, self.states + self.parameters)

    @cached_property
    def initial_jacobian(self) -> Sparse:
        return jacobian(self.initial, self.states + self.parameters)

    @cached_property
    def output_jacobian(self) -> Sparse:
        return jacobian(self.outputs, self.states + self.parameters)

    @cached_property
    def breakpoints(self) -> list[Expr]:
        """The times at which a rate switches, where these are known before solving."""
        gaps = sorted({choice.args[0] for rate in self.rates for choice in rate.atoms(kink)}, key=str)
        timed = [gap for gap in gaps if gap.has(TIME) and not gap.free_symbols & set(self.states)]
        return [-gap.subs(TIME, 0) / gap.diff(TIME) for gap in timed if not gap.diff(TIME).has(TIME)]

    @cached_property
    def has_moving_jump(self) -> bool:
        """Whether parameters move a jump in a rate, an effect that forward sensitivities do not see."""
        gaps = [choice.args[0] for rate in self.rates for choice in rate.atoms(switch)]
        return bool(free_symbols(gaps) & {*self.states, *self.parameters})

    @cached_property
    def magnified(self) -> set[sympy.Symbol]:
        """What feeds a logarithm or a root in an output, where a tiny value counts as much as a large one."""
        calls = [call for output in self.outputs for call in output.atoms(sympy.log, power)]
        return self.upstream(call.args[0] for call in calls)

    def upstream(self, expressions: Iterable[Expr]) -> set[sympy.Symbol]:
        """Every symbol that can influence these expressions, directly or through the states."""
        feeds = {x: free_symbols(pair) for x, *pair in zip(self.states, self.rates, self.initial, strict=True)}
        found, pending = set(), free_symbols(expressions)
        while pending:
            found |= pending
            pending = set().union(*(feeds.get(symbol, set()) for symbol in pending)) - found
        return found

    def reaching(self, outputs: Sequence[Expr]) -> "Equations":
        """The smallest system that gives these outputs."""
        needed = self.upstream(outputs)
        kept = [i for i, state in enumerate(self.states) if state in needed] or [0]
        needed |= self.upstream(self.states[i] for i in kept)
        kept = [i for i, state in enumerate(self.states) if state in needed]
        return Equations(
            states=tuple(self.states[i] for i in kept),
            parameters=tuple(symbol for symbol in self.parameters if symbol in needed),
            conditions=self.conditions,
            rates=tuple(self.rates[i] for i in kept),
            initial=tuple(self.initial[i] for i in kept),
            outputs=tuple(outputs),
        )
