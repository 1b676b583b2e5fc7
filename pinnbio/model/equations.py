"""A system of ODEs with its outputs, in symbols, and the derivatives that the solver and the networks need."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import sympy
from sympy import Expr, S, Symbol

from pinnbio.model.primitives import kink, power, switch

TIME = Symbol("t", real=True)
Sparse = dict[tuple[int, int], Expr]


def jacobian(expressions: Sequence[Expr], symbols: Sequence[Symbol]) -> Sparse:
    """The derivatives that are not zero, by (expression, symbol)."""
    column = {symbol: j for j, symbol in enumerate(symbols)}
    entries = {
        (i, j): expression.diff(symbols[j])
        for i, expression in enumerate(expressions)
        for j in sorted(column[symbol] for symbol in expression.free_symbols if symbol in column)
    }
    return {place: value for place, value in entries.items() if value != 0}


def free_symbols(expressions: Iterable[Expr]) -> set[Symbol]:
    return set().union(*(expression.free_symbols for expression in expressions))


@dataclass(frozen=True)
class Jump:
    """States take new values `count` times, `every` so long from `time`, or else each time `trigger` turns to 1."""

    changes: tuple[tuple[Symbol, Expr], ...]
    time: Expr = S.Zero
    every: Expr = S.One
    count: Expr = S.One
    trigger: Expr | None = None
    seen: bool = False  # by a sample at the same time
    fires_at_start: bool = True  # if its trigger holds at the initial time

    @property
    def timing(self) -> tuple[Expr, ...]:
        return (self.time, self.every, self.count) if self.trigger is None else (self.trigger,)

    def within(self, states: Iterable[Symbol]) -> "Jump":
        kept = set(states)
        return replace(self, changes=tuple(change for change in self.changes if change[0] in kept))

    def xreplace(self, rule: Mapping[Expr, Expr]) -> "Jump":
        changes = tuple((state.xreplace(rule), value.xreplace(rule)) for state, value in self.changes)
        time, every, count = (part.xreplace(rule) for part in (self.time, self.every, self.count))
        trigger = None if self.trigger is None else self.trigger.xreplace(rule)
        return replace(self, changes=changes, time=time, every=every, count=count, trigger=trigger)


@dataclass(frozen=True)
class Equations:
    """d states/dt = rates, from `initial`, seen through `outputs`. Equal systems share their generated code."""

    states: tuple[Symbol, ...]
    parameters: tuple[Symbol, ...]
    conditions: tuple[Symbol, ...]  # the measured inputs come last
    rates: tuple[Expr, ...]
    initial: tuple[Expr, ...]
    outputs: tuple[Expr, ...]
    inputs: tuple[bool, ...] = ()  # for each, whether it is linear between its samples
    jumps: tuple[Jump, ...] = ()
    # Whether an experiment first runs from `initial` to a steady state, then the conditions under which it does.
    pre_equilibration: tuple[Expr, ...] = ()

    @cached_property
    def _hash(self) -> int:
        return hash(tuple(getattr(self, field.name) for field in fields(self)))

    def __hash__(self) -> int:
        return self._hash

    @property
    def arguments(self) -> tuple[Symbol, ...]:
        """The order in which generated functions take their arguments."""
        return (TIME, *self.states, *self.parameters, *self.conditions)

    def partials(self, expressions: Sequence[Expr]) -> Sparse:
        """By states, then by parameters."""
        return jacobian(expressions, self.states + self.parameters)

    @cached_property
    def rate_jacobian(self) -> Sparse:
        return self.partials(self.rates)

    def after(self, jump: Jump) -> list[Expr]:
        """Each state just after a jump."""
        changes = dict(jump.changes)
        return [changes.get(state, state) for state in self.states]

    @cached_property
    def dynamic(self) -> list[int]:
        """The places of the parameters that move the states. The rest act on the outputs alone."""
        moving = self.upstream(self.states)
        return [place for place, symbol in enumerate(self.parameters) if symbol in moving]

    @cached_property
    def _timed_gaps(self) -> list[Expr]:
        varying = {*self.states, *self.conditions[len(self.conditions) - len(self.inputs) :]}
        gaps = sorted({choice.args[0] for rate in self.rates for choice in rate.atoms(kink)}, key=str)
        return [gap for gap in gaps if gap.has(TIME) and not (gap.free_symbols & varying or gap.diff(TIME).has(TIME))]

    @cached_property
    def breakpoints(self) -> list[Expr]:
        """The times at which a rate switches, where these are known before solving."""
        return [-gap.subs(TIME, 0) / gap.diff(TIME) for gap in self._timed_gaps]

    @cached_property
    def forced(self) -> bool:
        """Whether time enters a rate other than by those switches."""
        known = {gap: sympy.Dummy() for gap in self._timed_gaps if gap != TIME}
        return TIME in free_symbols(rate.xreplace(known) for rate in self.rates)

    @cached_property
    def has_moving_jump(self) -> bool:
        """Whether parameters move a jump in a state or a rate, an effect that forward sensitivities do not see."""
        gaps = [choice.args[0] for rate in self.rates for choice in rate.atoms(switch)]
        gaps += [part for jump in self.jumps if jump.trigger is None for part in jump.timing]
        return bool(free_symbols(gaps) & {*self.states, *self.parameters})

    @cached_property
    def magnified(self) -> set[Symbol]:
        """What feeds a logarithm or a root in an output, where a tiny value counts as much as a large one."""
        calls = [call for output in self.outputs for call in output.atoms(sympy.log, power)]
        return self.upstream(call.args[0] for call in calls)

    def upstream(self, expressions: Iterable[Expr]) -> set[Symbol]:
        """Every symbol that can influence these expressions, directly or through the states."""
        feeds = {x: free_symbols(pair) for x, *pair in zip(self.states, self.rates, self.initial, strict=True)}
        for jump in self.jumps:
            for state, value in jump.changes:
                feeds[state] |= free_symbols([value, *jump.timing])
        found, pending = set(), free_symbols(expressions)
        while pending:
            found |= pending
            pending = set().union(*(feeds.get(symbol, set()) for symbol in pending)) - found
        return found

    def extended(self, states: Sequence[Symbol], rates: Sequence[Expr], initial: Sequence[Expr]) -> "Equations":
        return replace(
            self, states=(*self.states, *states), rates=(*self.rates, *rates), initial=(*self.initial, *initial)
        )

    def reaching(self, outputs: Sequence[Expr]) -> "Equations":
        """The smallest system that gives these outputs."""
        needed = self.upstream(outputs)
        kept = [i for i, state in enumerate(self.states) if state in needed] or [0]
        needed |= self.upstream(self.states[i] for i in kept)
        kept = [i for i, state in enumerate(self.states) if state in needed]
        return replace(
            self,
            states=tuple(self.states[i] for i in kept),
            parameters=tuple(symbol for symbol in self.parameters if symbol in needed),
            rates=tuple(self.rates[i] for i in kept),
            initial=tuple(self.initial[i] for i in kept),
            outputs=tuple(outputs),
            jumps=tuple(jump for jump in (jump.within(needed) for jump in self.jumps) if jump.changes),
        )
