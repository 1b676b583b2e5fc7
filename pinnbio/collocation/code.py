"""A model's formulas and their derivatives as machine code, for the default network's kernels."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import sympy
from sympy import Expr

from pinnbio.collocation.kernels.structs import Expressions, ModelCode
from pinnbio.compiled.machine import MachineCode
from pinnbio.model.equations import TIME, Equations
from pinnbio.model.primitives import switch
from pinnbio.ode.assembly import Assembly
from pinnbio.ode.graph import Derivatives, Graph, Node
from pinnbio.ode.lowering import LEAST_BASE, Lowering
from pinnbio.ode.system import MOST_OPTIMISED
from pinnbio.shapes import Ints


def with_segment_starts(equations: Equations) -> Equations:
    """Return equations whose `initial` gives a segment's first state from the last one of the segment before it.

    Further conditions say whether the segment starts from the initial values, how often each jump starts it, and
    what the jumps of dose records read.
    """
    is_first, *jump_counts = sympy.symbols(f"e:{1 + len(equations.jumps)}", real=True)
    before = {x: switch(is_first, value, x) for x, value in zip(equations.states, equations.initial, strict=True)}
    after = dict(before)
    record_numbers: list[sympy.Symbol] = []
    for count, jump in zip(jump_counts, equations.jumps, strict=True):
        own = {}
        if jump.route:
            own = {column: sympy.Symbol(f"{column}_{count}", real=True) for column in equations.record_columns}
        record_numbers += own.values()
        for state, value in jump.xreplace(own).changes:
            after[state] += count * (value - state).xreplace(before)
    conditions = (*equations.conditions, is_first, *jump_counts, *record_numbers)
    return replace(equations, conditions=conditions, initial=tuple(after.values()))


class _Forgiving(Lowering):
    """Takes log|x| for log x. That has the same derivative, and keeps training alive when a curve dips below zero."""

    def _function(self, name: str, argument: Node) -> Node:
        graph = self._graph
        if name == "log":
            size = graph.call("fabs", argument)
            least = graph.constant(LEAST_BASE)
            argument = graph.choose(graph.subtract(size, least), size, least)
        return super()._function(name, argument)


class _Builder:
    """Lowers the formulas of each term, and assembles their functions."""

    def __init__(self, equations: Equations) -> None:
        graph = Graph()
        arguments = (*equations.states, *equations.conditions)
        nodes = {TIME: graph.input("time")}
        nodes |= {symbol: graph.input("state", place) for place, symbol in enumerate(arguments)}
        nodes |= {one: graph.input("numbers", slot, varying=False) for slot, one in enumerate(equations.parameters)}
        unknowns = (*equations.states, *equations.parameters)
        self._seeds: dict[Node, Derivatives] = {nodes[one]: {column: graph.one} for column, one in enumerate(unknowns)}
        self._states = len(equations.states)
        self._lower = _Forgiving(graph, nodes, frozenset(equations.states))
        self.assembly = Assembly(graph, width=0, first_free=len(equations.parameters))

    def add(self, name: str, formulas: Sequence[Expr]) -> dict[str, Ints]:
        """Add a term's two functions, and return the fields of `Expressions` that say where they write."""
        values = [self._lower(formula) for formula in formulas]
        value_column = len(self._seeds)
        entries: list[Node] = []
        columns: list[int] = []
        first_entry = [0]
        first_other = []
        for value, partials in zip(values, self.assembly.graph.derivatives(values, self._seeds), strict=True):
            own_columns = [column for column in range(value_column) if column in partials]
            first_other.append(len(entries) + sum(column < self._states for column in own_columns))
            entries += [*(partials[column] for column in own_columns), value]
            columns += [*own_columns, value_column]
            first_entry.append(len(entries))
        self.assembly.add(f"{name}_values", {end - 1: entries[end - 1] for end in first_entry[1:]})
        self.assembly.add(f"{name}_linearised", dict(enumerate(entries)))
        places = {"first_entry": first_entry, "first_other": first_other, "columns": columns}
        return {field: np.array(numbers, dtype=np.int64) for field, numbers in places.items()}


@lru_cache(maxsize=64)
def code_of(equations: Equations, is_whole: bool) -> ModelCode:
    """Return the code of these equations, for experiments that are whole or else cut into segments."""
    extended = equations if is_whole else with_segment_starts(equations)
    builder = _Builder(extended)
    formulas = {"outputs": extended.outputs, "rates": extended.rates, "starts": extended.initial}
    places = {name: builder.add(name, own) for name, own in formulas.items()}
    text = builder.assembly.finished()
    code = MachineCode(text, optimisation=1 if builder.assembly.instructions <= MOST_OPTIMISED else 0)
    terms = {
        name: Expressions(values=code.address(f"{name}_values"), linearised=code.address(f"{name}_linearised"), **own)
        for name, own in places.items()
    }
    return ModelCode(
        **terms,
        prepare=code.address("prepare"),
        states=len(equations.states),
        slots=len(equations.parameters),
        observables=len(equations.outputs),
        conditions=len(equations.conditions),
        start_flags=len(extended.conditions) - len(equations.conditions),
        numbers=builder.assembly.numbers,
        most_entries=max(len(own["columns"]) for own in places.values()),
    )
