"""A model's equations as machine code: all the functions that the kernels call, and where those find their numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from sympy import Expr, Symbol

from pinnbio.compiled.machine import MachineCode
from pinnbio.compiled.workspace import CACHE_LINE
from pinnbio.model.equations import TIME, Equations, Jump, free_symbols, magnified_by
from pinnbio.ode.assembly import Assembly, padded
from pinnbio.ode.graph import Derivatives, Graph, Node
from pinnbio.ode.kernels.structs import INPUT_NUMBERS, MODE_NUMBERS, RECORD_TIME, JumpCode, Places, System
from pinnbio.ode.lowering import Lowering, Switch
from pinnbio.ode.regrowth import can_regrow
from pinnbio.ode.schedule import record_width
from pinnbio.ode.sparsity import pattern_of
from pinnbio.ode.tableaux import DORMAND_PRINCE, RODAS
from pinnbio.shapes import Ints

LANES = 4  # the kernels work on four numbers at a time, so their vectors are padded to a multiple of that
MOST_MAPPED = 24  # states. A map costs a period for each, and a drug with a short half-life settles in about as many.
MOST_OPTIMISED = 20_000  # instructions. LLVM's optimising code generator takes about a second over so many.


def _is_affine(expression: Expr, states: frozenset[Symbol]) -> bool:
    """Tell whether an expression is plainly a weighted sum of the states, plus something without them."""
    if expression in states or not expression.free_symbols & states:
        return True
    parts = [part for part in expression.args if part.free_symbols & states]
    is_linear = expression.is_Add or (expression.is_Mul and len(parts) == 1)
    return is_linear and all(_is_affine(part, states) for part in parts)


def _maps_periods(equations: Equations) -> bool:
    """Tell whether doses may be at their steady state, and a period of them is then a small affine map of the state."""
    jumps = equations.jumps
    if len(equations.states) > MOST_MAPPED or not any(jump.steady or jump.route for jump in jumps):
        return False
    states = frozenset(equations.states)
    if any(jump.trigger is not None or free_symbols(jump.timing) & states for jump in jumps):
        return False
    changes = [value for jump in jumps for _, value in jump.changes]
    return all(_is_affine(expression, states) for expression in [*equations.rates, *changes])


@dataclass(frozen=True)
class CompiledSystem:
    """A `System`, with what Python needs to know about it."""

    struct: System
    switches: list[Expr]  # each one's gap
    columns: Ints  # where each parameter's derivative stands among an output's numbers


class _Builder:
    """Lays out `numbers`, lowers the equations and their derivatives, and assembles each function of `System`."""

    def __init__(self, equations: Equations, sensitivities: bool) -> None:
        self.equations = equations
        self.graph = Graph()
        self.states = len(equations.states)
        self.dynamic = equations.dynamic if sensitivities else []
        self.static = sorted(set(range(len(equations.parameters))) - set(self.dynamic)) if sensitivities else []
        self.width = len(self.dynamic) if len(self.dynamic) <= 2 else padded(len(self.dynamic), LANES)
        # Rows that fill whole lines of the cache also begin on one, since a read across two lines takes twice as long.
        self.alignment = CACHE_LINE if self.width and self.width % CACHE_LINE == 0 else LANES
        self.first_sensitivity = padded(self.states, self.alignment)
        self._lay_out_numbers()
        self._name_inputs()

    def _lay_out_numbers(self) -> None:
        equations = self.equations
        lengths = {
            "parameters": len(equations.parameters),
            "slopes": len(equations.parameters),
            "conditions": len(equations.conditions) - len(equations.inputs),
            "inputs": INPUT_NUMBERS * len(equations.inputs),
            "clock": 2,
            "record": record_width(equations),
        }
        lengths["record"] += -sum(lengths.values()) % self.alignment
        lengths |= {
            "delay": self.width,
            "seeds": len(self.dynamic) * self.width,
            "direction": self.states + 1,
            "modes": 0,
        }
        starts = np.cumsum([0, *lengths.values()]).tolist()
        self.places = Places(**dict(zip(lengths, starts, strict=False)))
        self.numbers = starts[-1]

    def _number(self, place: int, varying: bool = True, wide: bool = False) -> Node:
        return self.graph.input("numbers", place, varying, wide)

    def _new_mode(self) -> Node:
        self.numbers += MODE_NUMBERS
        return self._number(self.numbers - MODE_NUMBERS)

    def _name_inputs(self) -> None:
        """Give each symbol its node, and each state and parameter the row of its sensitivities."""
        equations, graph, places = self.equations, self.graph, self.places
        self.time = graph.input("time")
        self.state_nodes = [graph.input("state", state) for state in range(self.states)]
        self.parameter_nodes = [self._number(places.parameters + k, False) for k in range(len(equations.parameters))]
        fixed = equations.conditions[: len(equations.conditions) - len(equations.inputs)]
        clock = graph.add(self._number(places.clock), graph.multiply(self._number(places.clock + 1), self.time))
        symbols = {TIME: clock}
        symbols.update(zip(equations.states, self.state_nodes, strict=True))
        symbols.update(zip(equations.parameters, self.parameter_nodes, strict=True))
        symbols.update({symbol: self._number(places.conditions + c, False) for c, symbol in enumerate(fixed)})
        symbols.update({one: self._number(places.record + 1 + c) for c, one in enumerate(equations.record_columns)})
        states = frozenset(equations.states)
        self.lags = [Lowering(graph, symbols, states)(lag) for lag in equations.lags]
        for place, (symbol, lag) in enumerate(zip(equations.conditions[len(fixed) :], self.lags, strict=True)):
            level, slope, anchor = (self._number(places.inputs + INPUT_NUMBERS * place + k) for k in range(3))
            elapsed = graph.subtract(graph.subtract(clock, lag), anchor)
            symbols[symbol] = graph.add(level, graph.multiply(slope, elapsed)) if equations.inputs[place] else level
        self.plain = Lowering(graph, symbols, states)
        self.watched = Lowering(graph, symbols, states, self._new_mode)
        self.seeds: dict[Node, Node] = {}
        for rank, slot in enumerate(self.dynamic):
            self.seeds[self.parameter_nodes[slot]] = self._number(places.seeds + rank * self.width, False, True)
        for state, node in enumerate(self.state_nodes if self.width else []):
            self.seeds[node] = graph.input("state", self._row(state), wide=True)

    def _row(self, state: int) -> int:
        return self.first_sensitivity + state * self.width

    def _speeds(self, gaps: Sequence[Node], rates: Sequence[Node]) -> list[Node]:
        """Return how fast each gap changes while the states change at these rates."""
        return self.graph.tangents(gaps, {self.time: self.graph.one, **dict(zip(self.state_nodes, rates, strict=True))})

    def _with_sliding(self, rates: list[Node], switches: Sequence[Switch]) -> tuple[list[Node], dict[int, Node]]:
        """Return the rates with each sliding motion, and for each switch that has one, what is above 0 while it lasts.

        Where both sides of a switch push the state towards it, the state slides along it, at the mixture of the two
        sides' rates that holds the gap still (Filippov, 1988).
        """
        graph = self.graph
        combined = list(rates)
        holds = {}
        for place, switch in enumerate(switches):
            if switch.mode not in self.watched.abrupt or not switch.formula.has(*self.equations.states):
                continue
            above = graph.replaced(rates, {switch.mode: graph.one})
            below = graph.replaced(rates, {switch.mode: graph.constant(-1.0)})
            (speed_above,) = self._speeds([switch.gap], above)
            (speed_below,) = self._speeds([switch.gap], below)
            if speed_above == speed_below:
                continue
            holds[place] = graph.negative(graph.multiply(speed_above, speed_below))
            share = graph.divide(speed_below, graph.subtract(speed_below, speed_above))
            is_sliding = self._number(self.places.modes + MODE_NUMBERS * place + 1)
            for state, rate in enumerate(rates):
                mixture = graph.add(below[state], graph.multiply(share, graph.subtract(above[state], below[state])))
                change = graph.choose(is_sliding, graph.subtract(mixture, rate), graph.zero)
                combined[state] = graph.add(combined[state], change)
        return combined, holds

    def _add_states(self, name: str, values: dict[int, Node], delayed: bool = False) -> list[Node]:
        """Add a function that writes some states with their sensitivities, and return those."""
        seeds = dict(self.seeds)
        if delayed and self.width:
            seeds[self.time] = self._number(self.places.delay, wide=True)
        tangents = self.graph.tangents(list(values.values()), seeds)
        rows = dict(zip(map(self._row, values), tangents, strict=True)) if self.width else {}
        self.assembly.add(name, values, rows)
        return tangents

    def _add_table(self, name: str, values: Sequence[Node], static: Sequence[int] = ()) -> bool:
        """Add a function that writes each value followed by its sensitivities, and tell whether it has any."""
        graph = self.graph
        stride = 1 + self.width + len(static)
        numbers = {stride * place: value for place, value in enumerate(values)}
        seeds: dict[Node, Derivatives] = {
            self.parameter_nodes[slot]: {rank: self._number(self.places.slopes + slot, False)}
            for rank, slot in enumerate(static)
        }
        for place, partials in enumerate(graph.derivatives(values, seeds)):
            for rank, partial in partials.items():
                assert isinstance(rank, int)
                numbers[stride * place + 1 + self.width + rank] = partial
        tangents = graph.tangents(values, self.seeds) if self.width else []
        self.assembly.add(name, numbers, {stride * place + 1: row for place, row in enumerate(tangents)})
        return any(row != graph.zero for row in tangents)

    def _add_jacobian(self, rates: list[Node]) -> dict[str, object]:
        """Add the function for the rates' derivatives: first by time, then a 0, then each distinct one by a state."""
        graph = self.graph
        seeds: dict[Node, Derivatives] = {node: {state: graph.one} for state, node in enumerate(self.state_nodes)}
        distinct = {graph.zero: self.states}
        entries = {}
        for row, partials in enumerate(graph.derivatives(rates, seeds)):
            for column, partial in partials.items():
                assert isinstance(column, int)
                entries[row, column] = partial
                distinct.setdefault(partial, self.states + len(distinct))
        results = dict(enumerate(graph.tangents(rates, {self.time: graph.one})))
        results.update({place: node for node, place in distinct.items()})
        self.assembly.add("jacobian", results)
        regrows = can_regrow(graph, self.state_nodes, rates, entries)
        magnified = magnified_by(self.equations.rates)
        sources = {entry: distinct[partial] for entry, partial in entries.items()}
        is_sensitive = np.logical_or(regrows, [one in magnified for one in self.equations.states])
        return {
            "jacobian_length": len(results),
            "pattern": pattern_of(self.states, sources, self.states),
            "is_sensitive": is_sensitive.astype(np.int64),
        }

    def _add_coupling(self, sensitivity_rates: list[Node]) -> None:
        """Add the function for how the sensitivities' rates change along `direction`, in the states and then time."""
        moving = [*self.state_nodes, self.time]
        along = {node: self._number(self.places.direction + place) for place, node in enumerate(moving)}
        changes = self.graph.tangents(sensitivity_rates, along) if self.width else []
        self.assembly.add("coupling", {}, {self._row(state): change for state, change in enumerate(changes)})

    def _add_jump(self, place: int, jump: Jump) -> bool:
        """Add a jump's two functions, and tell whether the parameters move its time."""
        state_of = {symbol: state for state, symbol in enumerate(self.equations.states)}
        changes = {state_of[symbol]: self.plain(value) for symbol, value in jump.changes}
        self._add_states(f"change{place}", changes, delayed=True)
        return self._add_table(f"timing{place}", [self.plain(part) for part in (jump.time, jump.every, jump.count)])

    def _add_input(self, place: int, lag: Node) -> bool:
        """Add the timing of an input's corners, each of which happens once, and tell whether parameters move them."""
        time = self.graph.add(self._number(self.places.record + RECORD_TIME), lag)
        return self._add_table(f"timing{place}", [time, self.graph.one, self.graph.one])

    def build(self) -> CompiledSystem:
        equations = self.equations
        events = [place for place, jump in enumerate(equations.jumps) if jump.trigger is not None]
        rates = [self.watched(rate) for rate in equations.rates]
        triggers = [self.watched(equations.jumps[place].trigger) for place in events]
        switches = list(self.watched.switches.values())
        guards = list(self.watched.guards)
        gaps = [switch.gap for switch in switches]
        rates, holds = self._with_sliding(rates, switches)

        self.assembly = Assembly(self.graph, self.width, self.numbers)
        self._add_coupling(self._add_states("rates", dict(enumerate(rates))))
        self._add_states("initial", dict(enumerate(map(self.plain, equations.initial))))
        self._add_table("outputs", [self.plain(output) for output in equations.outputs], self.static)
        stiff_fields = self._add_jacobian(rates)
        watched = dict(enumerate([*gaps, *(guard.argument for guard in guards)]))
        watched.update({len(gaps) + len(guards) + place: hold for place, hold in holds.items()})
        self.assembly.add("watch", watched)
        self.assembly.add("speeds", dict(enumerate(self._speeds(gaps, rates))))
        self._add_table("gaps", gaps)
        self.assembly.add("triggers", dict(enumerate(triggers)))
        self.assembly.add("pre_equilibration", dict(enumerate(map(self.plain, equations.pre_equilibration))))
        moves = [self._add_jump(place, jump) for place, jump in enumerate(equations.jumps)]
        moves += [self._add_input(len(equations.jumps) + place, lag) for place, lag in enumerate(self.lags)]

        text = self.assembly.finished()
        code = MachineCode(text, optimisation=1 if self.assembly.instructions <= MOST_OPTIMISED else 0)
        names = ("prepare", "rates", "coupling", "initial", "outputs", "jacobian", "watch", "speeds", "gaps")
        jumps = [
            JumpCode(timing=code.address(f"timing{place}"), change=code.address(f"change{place}"), moves=moving)
            for place, moving in enumerate(moves)
        ]
        struct = System(
            **{name: code.address(name) for name in (*names, "triggers", "pre_equilibration")},
            **stiff_fields,
            places=self.places,
            numbers=self.assembly.numbers,
            states=self.states,
            width=self.width,
            first_sensitivity=self.first_sensitivity,
            length=padded(self._row(self.states), LANES),
            parameters=len(equations.parameters),
            conditions=len(equations.conditions) - len(equations.inputs),
            dynamic_count=len(self.dynamic),
            static_count=len(self.static),
            dynamic=np.array(self.dynamic, dtype=np.int64),
            static=np.array(self.static, dtype=np.int64),
            output_count=len(equations.outputs),
            stride=1 + self.width + len(self.static),
            equilibrates=bool(equations.pre_equilibration),
            map_rows=self.states + 1 if _maps_periods(equations) else 0,
            jumps=jumps,
            first_input=len(equations.jumps),
            event_count=len(events),
            events=np.array(events, dtype=np.int64),
            fires_at_start=np.array([equations.jumps[place].fires_at_start for place in events], dtype=np.int64),
            switch_count=len(switches),
            can_slide=np.array([place in holds for place in range(len(switches))], dtype=np.int64),
            guard_count=len(guards),
            guard_reach=np.array([guard.reach for guard in guards], dtype=float),
            guard_change=np.array([guard.most_change for guard in guards], dtype=float),
            explicit=DORMAND_PRINCE,
            stiff=RODAS,
        )
        columns = np.empty(len(self.dynamic) + len(self.static), dtype=np.intp)
        columns[self.dynamic] = 1 + np.arange(len(self.dynamic))
        columns[self.static] = 1 + self.width + np.arange(len(self.static))
        return CompiledSystem(struct, [switch.formula for switch in switches], columns)


@lru_cache(maxsize=256)
def system_of(equations: Equations, sensitivities: bool) -> CompiledSystem:
    """Return the machine code of these equations, with or without their derivatives by the parameters."""
    return _Builder(equations, sensitivities).build()
