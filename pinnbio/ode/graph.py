"""Expressions as a graph of arithmetic, with forward-mode automatic differentiation.

SymPy takes seconds to differentiate a large model twice, and to find what its derivatives have in common. In a graph
that holds each distinct operation once, both take time in proportion to the size of the model.
"""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

Node = int  # a place in a graph. A node's arguments always come before it.
Derivatives = dict[Hashable, Node]  # by direction, where they are not 0


class Operation(NamedTuple):
    kind: str
    arguments: tuple[Node, ...] = ()
    value: float = 0.0  # of a constant, or where an input is stored


class Graph:
    """The inputs are the time, an entry of `state`, and an entry of `numbers`."""

    def __init__(self) -> None:
        self.operations: list[Operation] = []
        self.varying: list[bool] = []  # whether a node can change during an experiment
        self.wide: list[bool] = []  # whether it is a row of numbers, one for each sensitivity
        self._nodes: dict[Operation, Node] = {}
        self.zero = self.constant(0.0)
        self.one = self.constant(1.0)

    def _node(self, operation: Operation, varying: bool = False, wide: bool = False) -> Node:
        node = self._nodes.get(operation)
        if node is None:
            node = len(self.operations)
            self._nodes[operation] = node
            self.operations.append(operation)
            for argument in operation.arguments:
                varying = varying or self.varying[argument]
                wide = wide or self.wide[argument]
            self.varying.append(varying)
            self.wide.append(wide)
        return node

    def constant(self, value: float) -> Node:
        return self._node(Operation("constant", (), value))

    def input(self, kind: str, place: int = 0, varying: bool = True, wide: bool = False) -> Node:
        return self._node(Operation(kind, (), place), varying, wide)

    def value(self, node: Node) -> float | None:
        """Return a constant's value, or None for any other node."""
        operation = self.operations[node]
        return operation.value if operation.kind == "constant" else None

    def add(self, a: Node, b: Node) -> Node:
        first = self.value(a)
        second = self.value(b)
        if first is not None and second is not None:
            return self.constant(first + second)
        if self.zero in (a, b):
            return b if a == self.zero else a
        return self._node(Operation("add", (min(a, b), max(a, b))))

    def subtract(self, a: Node, b: Node) -> Node:
        return self.zero if a == b else self.add(a, self.negative(b))

    def negative(self, a: Node) -> Node:
        operation = self.operations[a]
        if operation.kind == "constant":
            return self.constant(-operation.value)
        if operation.kind == "negative":
            return operation.arguments[0]
        return self._node(Operation("negative", (a,)))

    def multiply(self, a: Node, b: Node) -> Node:
        first = self.value(a)
        second = self.value(b)
        if first is not None and second is not None:
            return self.constant(first * second)
        for factor, other in ((first, b), (second, a)):
            if factor == 0:
                return self.zero
            if factor == 1:
                return other
            if factor == -1:
                return self.negative(other)
        return self._node(Operation("multiply", (min(a, b), max(a, b))))

    def divide(self, a: Node, b: Node) -> Node:
        if a == self.zero or b == self.one:
            return a
        return self._node(Operation("divide", (a, b)))

    def choose(self, test: Node, above: Node, otherwise: Node) -> Node:
        """Return `above` where the test is above 0, and `otherwise` elsewhere."""
        known = self.value(test)
        if known is not None:
            return above if known > 0 else otherwise
        if above == otherwise:
            return above
        return self._node(Operation("choose", (test, above, otherwise)))

    def call(self, function: str, a: Node) -> Node:
        """Return a function of C's mathematical library, by its name there."""
        known = self.value(a)
        if known is not None and function in ("fabs", "rint"):
            return self.constant(abs(known) if function == "fabs" else float(round(known)))
        return self._node(Operation(function, (a,)))

    def needed_for(self, results: Iterable[Node]) -> list[Node]:
        """Return these nodes and all that they are computed from, in an order in which they can be computed."""
        found = set(results)
        pending = list(found)
        while pending:
            for argument in self.operations[pending.pop()].arguments:
                if argument not in found:
                    found.add(argument)
                    pending.append(argument)
        return sorted(found)

    def replaced(self, results: Sequence[Node], rule: Mapping[Node, Node]) -> list[Node]:
        """Return the results with some nodes put in the place of others."""
        changed = dict(rule)
        for node in self.needed_for(results):
            kind, arguments, _ = self.operations[node]
            if node not in changed and any(argument in changed for argument in arguments):
                arguments = tuple(changed.get(argument, argument) for argument in arguments)
                is_arithmetic = kind in ("add", "negative", "multiply", "divide", "choose")
                changed[node] = getattr(self, kind)(*arguments) if is_arithmetic else self.call(kind, *arguments)
        return [changed.get(result, result) for result in results]

    def derivatives(self, results: Sequence[Node], seeds: Mapping[Node, Derivatives]) -> list[Derivatives]:
        """Return each result's derivatives in every direction, given those of some inputs."""
        found = dict(seeds)
        for node in self.needed_for(results):
            arguments = self.operations[node].arguments
            if any(argument in found for argument in arguments):
                own = self._chain_rule(node, [found.get(argument, {}) for argument in arguments])
                found[node] = {direction: change for direction, change in own.items() if change != self.zero}
        return [found.get(result, {}) for result in results]

    def tangents(self, results: Sequence[Node], seeds: Mapping[Node, Node]) -> list[Node]:
        """Return each result's derivative in one direction, in which these inputs change at these rates."""
        along: dict[Node, Derivatives] = {node: {None: rate} for node, rate in seeds.items()}
        return [own.get(None, self.zero) for own in self.derivatives(results, along)]

    def _chain_rule(self, node: Node, changes: list[Derivatives]) -> Derivatives:
        kind, arguments, _ = self.operations[node]
        if kind == "choose":
            # Choosing, where multiplying by 0 or 1 would do on paper, keeps out an infinity in the other branch.
            test = arguments[0]
            above, otherwise = changes[1:]
            return {
                direction: self.choose(test, above.get(direction, self.zero), otherwise.get(direction, self.zero))
                for direction in above | otherwise
            }
        total: Derivatives = {}
        for place, own in enumerate(changes):
            if not own:
                continue
            partial = self._partial(node, place)
            if not total and partial == self.one:
                total = dict(own)
                continue
            for direction, change in own.items():
                total[direction] = self.add(total.get(direction, self.zero), self.multiply(partial, change))
        return total

    def _partial(self, node: Node, place: int) -> Node:
        """Return the derivative of a node by one of its arguments."""
        kind, arguments, _ = self.operations[node]
        argument = arguments[place]
        match kind:
            case "add":
                return self.one
            case "negative":
                return self.constant(-1.0)
            case "multiply":
                return arguments[1 - place]
            case "divide":
                reciprocal = self.divide(self.one, arguments[1])
                return reciprocal if place == 0 else self.negative(self.multiply(node, reciprocal))
            case "exp":
                return node
            case "log":
                return self.divide(self.one, argument)
            case "sqrt":
                return self.divide(self.constant(0.5), node)
            case "sin":
                return self.call("cos", argument)
            case "cos":
                return self.negative(self.call("sin", argument))
            case "tanh":
                return self.subtract(self.one, self.multiply(node, node))
            case "atan":
                return self.divide(self.one, self.add(self.one, self.multiply(argument, argument)))
            case "fabs":
                return self.choose(argument, self.one, self.constant(-1.0))
        assert kind in ("rint", "tgamma")  # the second is only ever taken of a whole number
        return self.zero

    def whole_power(self, base: Node, exponent: int) -> Node:
        """Return a power with an exponent of 1 or more, by repeated squaring."""
        if exponent == 1:
            return base
        half = self.whole_power(base, exponent // 2)
        square = self.multiply(half, half)
        return self.multiply(square, base) if exponent % 2 else square

    def alternating(self, whole: Node) -> Node:
        """Return 1 for an even number and -1 for an odd one."""
        return self.call("rint", self.call("cos", self.multiply(self.constant(math.pi), whole)))
