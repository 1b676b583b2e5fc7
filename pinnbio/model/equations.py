"""A system of ODEs with its jumps and its outputs, in symbols."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import sympy
from sympy import Expr, S, Symbol

from pinnbio.model.primitives import floor, kink, power, switch

TIME = Symbol("t", real=True)
Sparse = dict[tuple[int, int], Expr]


def _term_derivative(term: Expr, symbol: Symbol) -> Expr:
    """Differentiate one term of a sum. Most are a plain multiple of the symbol, for which SymPy takes far longer."""
    factors = [factor for factor in sympy.Mul.make_args(term) if symbol in factor.free_symbols]
    if not factors:
        return S.Zero
    if factors == [symbol]:
        return sympy.Mul(*(factor for factor in sympy.Mul.make_args(term) if factor != symbol))
    return term.diff(symbol)


def jacobian(expressions: Sequence[Expr], symbols: Sequence[Symbol]) -> Sparse:
    """Return the derivatives that are not zero, by the places of the expression and the symbol."""
    column_of = {symbol: column for column, symbol in enumerate(symbols)}
    entries = {}
    for row, expression in enumerate(expressions):
        for column in sorted(column_of[symbol] for symbol in expression.free_symbols if symbol in column_of):
            terms = sympy.Add.make_args(expression)
            derivative = sympy.Add(*(_term_derivative(term, symbols[column]) for term in terms))
            if derivative != 0:
                entries[row, column] = derivative
    return entries


def free_symbols(expressions: Iterable[Expr]) -> set[Symbol]:
    return set().union(*(expression.free_symbols for expression in expressions))


def magnified_by(expressions: Sequence[Expr]) -> set[Symbol]:
    """Return the symbols that these expressions divide by, or take a logarithm or a root of."""
    arguments = [call.args[0] for expression in expressions for call in expression.atoms(sympy.log, power)]
    powers = [call for expression in expressions for call in expression.atoms(sympy.Pow)]
    return free_symbols([*arguments, *(call.base for call in powers if call.exp.is_negative)])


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
    steady: bool = False  # whether it has also repeated for ever before its first time
    route: tuple[str, str] | None = None  # the state and the route of the dose records that alone make it happen

    @property
    def timing(self) -> tuple[Expr, ...]:
        """The formulas that decide when it happens."""
        return (self.time, self.every, self.count) if self.trigger is None else (self.trigger,)

    def within(self, states: Iterable[Symbol]) -> "Jump":
        """Return the jump of these states alone."""
        kept = set(states)
        return replace(self, changes=tuple(change for change in self.changes if change[0] in kept))

    def xreplace(self, rule: Mapping[Expr, Expr]) -> "Jump":
        return replace(
            self,
            changes=tuple((state.xreplace(rule), value.xreplace(rule)) for state, value in self.changes),
            time=self.time.xreplace(rule),
            every=self.every.xreplace(rule),
            count=self.count.xreplace(rule),
            trigger=None if self.trigger is None else self.trigger.xreplace(rule),
        )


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
    input_lags: tuple[Expr, ...] = ()  # for each input, if any acts later than it was measured
    record_columns: tuple[Symbol, ...] = ()  # numbers that a jump's formulas read from the record that gives it

    @cached_property
    def _hash(self) -> int:
        return hash(tuple(getattr(self, field.name) for field in fields(self)))

    def __hash__(self) -> int:
        return self._hash

    def __getstate__(self) -> dict[str, object]:
        """Leave out what is cached. A hash, for one, differs between processes."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def arguments(self) -> tuple[Symbol, ...]:
        """The order in which generated functions take their arguments."""
        return (TIME, *self.states, *self.parameters, *self.conditions)

    @property
    def input_symbols(self) -> tuple[Symbol, ...]:
        return self.conditions[len(self.conditions) - len(self.inputs) :]

    @property
    def lags(self) -> tuple[Expr, ...]:
        """How much later than it was measured each input acts."""
        return self.input_lags or (S.Zero,) * len(self.inputs)

    def partials(self, expressions: Sequence[Expr]) -> Sparse:
        """Return the derivatives by the states, and then by the parameters."""
        return jacobian(expressions, self.states + self.parameters)

    @cached_property
    def rate_jacobian(self) -> Sparse:
        return self.partials(self.rates)

    def after(self, jump: Jump) -> list[Expr]:
        """Return each state just after a jump."""
        changes = dict(jump.changes)
        return [changes.get(state, state) for state in self.states]

    @cached_property
    def dynamic(self) -> list[int]:
        """The places of the parameters that move the states. The rest act on the outputs alone."""
        moving = self.upstream(self.states)
        return [place for place, symbol in enumerate(self.parameters) if symbol in moving]

    @cached_property
    def breakpoints(self) -> list[Expr]:
        """The times at which a rate switches, where these are known before solving."""
        varying = {*self.states, *self.input_symbols}
        gaps = {choice.args[0] for rate in self.rates for choice in rate.atoms(kink)}
        times = []
        for gap in sorted(gaps, key=str):
            if not gap.has(TIME) or gap.free_symbols & varying or gap.has(floor):
                continue
            speed = gap.diff(TIME)
            if speed != 0 and not speed.has(TIME):
                times.append(-gap.subs(TIME, 0) / speed)
        return times

    @cached_property
    def has_moving_jump(self) -> bool:
        """Whether the parameters can change the time at which a state or a rate jumps."""
        timings = [choice.args[0] for rate in self.rates for choice in rate.atoms(switch, floor)]
        timings += [part for jump in self.jumps for part in jump.timing]
        return bool(free_symbols([*timings, *self.lags]) & {*self.states, *self.parameters})

    @cached_property
    def magnified(self) -> set[Symbol]:
        """What an output magnifies, and what a jump's comparison reads. A tiny value counts as much as a large one."""
        triggers = [jump.trigger for jump in self.jumps if jump.trigger is not None]
        gaps = [choice.args[0] for formula in (*self.rates, *triggers) for choice in formula.atoms(switch)]
        return magnified_by(self.outputs) | free_symbols(gaps)

    @cached_property
    def tallies(self) -> tuple[bool, ...]:
        """Whether each state only adds something up, as an area under a curve does: no rate depends on it."""
        driving = free_symbols(self.rates)
        return tuple(state not in driving for state in self.states)

    @cached_property
    def _feeds(self) -> dict[Symbol, set[Symbol]]:
        """The symbols that each state and each input depends on directly."""
        feeds = {symbol: set(lag.free_symbols) for symbol, lag in zip(self.input_symbols, self.lags, strict=True)}
        for state, rate, initial in zip(self.states, self.rates, self.initial, strict=True):
            feeds[state] = free_symbols([rate, initial])
        for jump in self.jumps:
            for state, value in jump.changes:
                feeds[state] |= free_symbols([value, *jump.timing])
        return feeds

    def upstream(self, expressions: Iterable[Expr]) -> set[Symbol]:
        """Return every symbol that can influence these expressions, directly or through the states."""
        found = free_symbols(expressions)
        pending = list(found)
        while pending:
            further = self._feeds.get(pending.pop(), set()) - found
            found |= further
            pending += further
        return found

    def extended(self, states: Sequence[Symbol], rates: Sequence[Expr], initial: Sequence[Expr]) -> "Equations":
        """Return the system with these further states."""
        return replace(
            self, states=(*self.states, *states), rates=(*self.rates, *rates), initial=(*self.initial, *initial)
        )

    def reaching(self, outputs: Sequence[Expr]) -> "Equations":
        """Return the smallest system that gives these outputs. It keeps one state, if it had any."""
        needed = self.upstream(outputs)
        if needed.isdisjoint(self.states):
            needed |= self.upstream(self.states[:1])
        kept = [place for place, state in enumerate(self.states) if state in needed]
        jumps = [jump.within(needed) for jump in self.jumps]
        lags = zip(self.input_symbols, self.input_lags, strict=False)
        return replace(
            self,
            states=tuple(self.states[place] for place in kept),
            parameters=tuple(symbol for symbol in self.parameters if symbol in needed),
            rates=tuple(self.rates[place] for place in kept),
            initial=tuple(self.initial[place] for place in kept),
            outputs=tuple(outputs),
            jumps=tuple(jump for jump in jumps if jump.changes),
            input_lags=tuple(lag if symbol in needed else S.Zero for symbol, lag in lags),
        )
