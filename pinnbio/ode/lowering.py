"""From SymPy's expressions to the nodes of a graph, noting on the way what an integrator must not step over."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce

import sympy
from sympy import Expr, Symbol

from pinnbio.model import primitives
from pinnbio.model.primitives import LARGEST_EXPONENT
from pinnbio.ode.graph import Graph, Node

LEAST_BASE = 1e-150  # a smaller base of a power counts as 0, since the second derivative divides by its square
STEEP_EXPONENT = 4  # a higher power of a function of time can make a pulse


@dataclass(frozen=True)
class Switch:
    """A comparison whose outcome can change. Formulas read its `mode`, which is the sign that its `gap` last had.

    So they stay smooth within a step, and the integrator changes the mode where it finds a root of the gap.
    """

    formula: Expr
    gap: Node
    mode: Node


@dataclass(frozen=True)
class Guard:
    """An argument of a nonlinear function, which may change by only so much in one step.

    Beyond `reach` on either side of 0 the function is flat, and the argument may do as it likes.
    """

    argument: Node
    reach: float
    most_change: float


def _phase(argument: Node) -> Guard:
    """Return the guard of a wave. With one radian to a step, the stages of a step cannot fall in with its period."""
    return Guard(argument, math.inf, 1.0)


def _exponent(argument: Node) -> Guard:
    """Return the guard of a bell or a sigmoid. exp(-40) is lost in rounding, and the stages resolve a change of 8."""
    return Guard(argument, 40.0, 8.0)


class Lowering:
    """Lowers expressions, given the nodes that their symbols stand for.

    With `new_mode`, which gives the node of each further mode, comparisons become switches and guards are noted.
    """

    def __init__(
        self,
        graph: Graph,
        symbols: Mapping[Symbol, Node],
        states: frozenset[Symbol],
        new_mode: Callable[[], Node] | None = None,
    ) -> None:
        self._graph = graph
        self._nodes: dict[Expr, Node] = dict(symbols)
        self._states = states
        self._new_mode = new_mode
        self.switches: dict[Expr, Switch] = {}  # a switch comes after those that its gap contains
        self.guards: dict[Guard, None] = {}
        self.abrupt: set[Node] = set()  # the modes whose change can make a formula jump

    def __call__(self, expression: Expr) -> Node:
        if expression not in self._nodes:
            self._nodes[expression] = self._lowered(expression)
        return self._nodes[expression]

    def _lowered(self, expression: Expr) -> Node:
        graph = self._graph
        if expression.is_Atom:
            return graph.constant(float(expression))
        if expression.is_Add:
            return reduce(graph.add, self._constants_first(expression.args))
        if expression.is_Mul or expression.is_Pow:
            return self._product(expression)
        if isinstance(expression, primitives.kink):
            return self._choice(expression)
        if isinstance(expression, primitives.power):
            return self._power(*expression.args)
        if isinstance(expression, primitives.floor):
            return self._floor(expression.args[0])
        return self._function(type(expression).__name__, self(expression.args[0]))

    def _constants_first(self, parts: tuple[Expr, ...] | list[Expr]) -> list[Node]:
        """Return the parts in an order that lets those which never change be combined once for a whole experiment."""
        return sorted(map(self, parts), key=self._graph.varying.__getitem__)

    def _watch(self, guard: Guard) -> None:
        if self._new_mode is not None and self._graph.varying[guard.argument]:
            self.guards[guard] = None

    def _is_forcing(self, expression: Expr) -> bool:
        """Tell whether an expression is watched, and changes with time whatever the states do."""
        is_watched = self._new_mode is not None and self._graph.varying[self(expression)]
        return is_watched and not expression.free_symbols & self._states

    def _product(self, expression: Expr) -> Node:
        graph = self._graph
        above = []
        below = []
        for factor in sympy.Mul.make_args(expression):
            base, exponent = factor.args if factor.is_Pow else (factor, sympy.S.One)
            if exponent.is_Number and exponent < 0:
                self._watch_divisor(base)
                self._watch_pole(base)
                below.append(self._raised(base, -exponent))
            else:
                above.append(self._raised(base, exponent))
        top = reduce(graph.multiply, sorted(above, key=graph.varying.__getitem__), graph.one)
        bottom = reduce(graph.multiply, sorted(below, key=graph.varying.__getitem__), graph.one)
        if graph.varying[bottom] or self._new_mode is None:
            return graph.divide(top, bottom)
        # A rate is computed often, so it multiplies by one constant in place of dividing.
        constants = [factor for factor in above if not graph.varying[factor]]
        coefficient = graph.divide(reduce(graph.multiply, constants, graph.one), bottom)
        return reduce(graph.multiply, [factor for factor in above if graph.varying[factor]], coefficient)

    def _raised(self, base: Expr, exponent: Expr) -> Node:
        if not exponent.is_Integer:
            return self._power(base, exponent)
        self._watch_power(base, exponent)
        return self._graph.whole_power(self(base), int(exponent))

    def _watch_power(self, base: Expr, exponent: Expr) -> None:
        """Guard a steep power, such as sin(t)^100, by a smooth stand-in for its logarithm near a base of 1."""
        graph = self._graph
        is_gentle = exponent.is_Number and abs(exponent) <= STEEP_EXPONENT
        if not is_gentle and self._is_forcing(base):
            excess = graph.subtract(graph.multiply(self(base), self(base)), graph.one)
            self._watch(_exponent(graph.multiply(self(exponent / 2), excess)))

    def _watch_divisor(self, divisor: Expr) -> None:
        """Guard a Hill curve or a Lorentzian of time, which turns where one term of its divisor overtakes the rest."""
        if not (divisor.is_Add and self._is_forcing(divisor)):
            return
        graph = self._graph
        terms = self._constants_first(divisor.args)
        fixed = reduce(graph.add, [term for term in terms if not graph.varying[term]], graph.zero)
        moving = reduce(graph.add, [term for term in terms if graph.varying[term]])
        if fixed != graph.zero:
            ratio = graph.divide(moving, fixed)
            self._watch(_exponent(graph.call("log", graph.call("fabs", ratio))))
            self._watch(Guard(ratio, reach=100.0, most_change=50.0))  # a narrow dip shows only without the logarithm

    def _watch_pole(self, divisor: Expr) -> None:
        """Guard the sign of a divisor such as K + total - x, whose term is level on both sides of its pole.

        The kernels keep a state from passing through 0, which is enough for K + x.
        """
        if not (divisor.is_Add and divisor.free_symbols & self._states) or divisor.atoms(sympy.Function):
            return
        if any(term.could_extract_minus_sign() for term in divisor.args):
            graph = self._graph
            self._watch(Guard(graph.choose(self(divisor), graph.one, graph.zero), reach=1.0, most_change=0.5))

    def _exp(self, argument: Node) -> Node:
        graph = self._graph
        limit = graph.constant(LARGEST_EXPONENT)
        return graph.call("exp", graph.choose(graph.subtract(argument, limit), limit, argument))

    def _power(self, base_formula: Expr, exponent_formula: Expr) -> Node:
        """Return `primitives.power`, written so that its derivatives are finite at a base of 0."""
        graph = self._graph
        self._watch_power(base_formula, exponent_formula)
        base = self(base_formula)
        exponent = self(exponent_formula)
        size = graph.call("fabs", base)
        is_nonzero = graph.subtract(size, graph.constant(LEAST_BASE))
        safe_size = graph.choose(is_nonzero, size, graph.one)
        if graph.value(exponent) == 0.5:
            magnitude = graph.call("sqrt", safe_size)
        else:
            logarithm = graph.multiply(exponent, graph.call("log", safe_size))
            magnitude = self._exp(logarithm)
            if graph.varying[exponent]:
                self._watch(_exponent(logarithm))
        fraction = graph.call("fabs", graph.subtract(exponent, graph.call("rint", exponent)))
        if_negative = graph.choose(fraction, graph.zero, graph.multiply(graph.alternating(exponent), magnitude))
        if_not_above = graph.choose(graph.negative(exponent), graph.constant(math.exp(LARGEST_EXPONENT)), graph.one)
        if_above = graph.choose(graph.call("fabs", graph.subtract(exponent, graph.one)), graph.zero, base)
        if_zero = graph.choose(exponent, if_above, if_not_above)
        return graph.choose(is_nonzero, graph.choose(base, magnitude, if_negative), if_zero)

    def _sign_of(self, formula: Expr, gap: Node, abrupt: bool) -> Node:
        """Return a node with the sign of a gap: its mode if it is watched, and otherwise the gap itself."""
        graph = self._graph
        if self._new_mode is None or not graph.varying[gap]:
            return gap
        is_opposite = -formula in self.switches  # x < 5 and x > 5 are one switch
        if not is_opposite and formula not in self.switches:
            self.switches[formula] = Switch(formula, gap, self._new_mode())
        mode = self.switches[-formula if is_opposite else formula].mode
        if abrupt:
            self.abrupt.add(mode)
        return graph.negative(mode) if is_opposite else mode

    def _choice(self, choice: Expr) -> Node:
        gap, above, otherwise = choice.args
        abrupt = isinstance(choice, primitives.switch)
        is_inequality = isinstance(gap, primitives.kink) and gap.args[1:] == (gap.args[0], -gap.args[0])
        if is_inequality:  # abs(u) > 0, whose gap never changes sign
            test = self._graph.call("fabs", self._sign_of(gap.args[0], self(gap.args[0]), abrupt))
        else:
            test = self._sign_of(gap, self(gap), abrupt)
        return self._graph.choose(test, self(above), self(otherwise))

    def _floor(self, formula: Expr) -> Node:
        """Return the floor of u by way of a switch on sin(pi u), which is above 0 where the floor is even."""
        graph = self._graph
        argument = self(formula)
        nearest = graph.call("rint", argument)
        if self._new_mode is None or not graph.varying[argument]:
            return graph.choose(graph.subtract(nearest, argument), graph.subtract(nearest, graph.one), nearest)
        pi = graph.constant(math.pi)
        self._watch(_phase(graph.multiply(pi, argument)))
        wave = graph.call("sin", graph.multiply(pi, graph.subtract(argument, nearest)))  # exactly 0 at a whole number
        parity = self._sign_of(primitives.floor(formula), graph.multiply(graph.alternating(nearest), wave), True)

        def nearest_of_parity(remainder: float) -> Node:
            halved = graph.multiply(graph.constant(0.5), graph.subtract(argument, graph.constant(remainder + 0.5)))
            return graph.add(graph.multiply(graph.constant(2.0), graph.call("rint", halved)), graph.constant(remainder))

        if_not_even = graph.choose(graph.negative(parity), nearest_of_parity(1.0), nearest)
        return graph.choose(parity, nearest_of_parity(0.0), if_not_even)

    def _function(self, name: str, argument: Node) -> Node:
        graph = self._graph
        if name in ("sin", "cos"):
            self._watch(_phase(argument))
        if name in ("exp", "tanh", "atan"):
            self._watch(_exponent(argument))
        match name:
            case "exp":
                return self._exp(argument)
            case "factorial":
                return graph.call("tgamma", graph.add(graph.call("rint", argument), graph.one))
            case "clamp":
                capped = graph.choose(graph.subtract(graph.one, argument), argument, graph.one)
                return graph.choose(argument, capped, graph.zero)
            case "bump":
                self._watch(Guard(argument, reach=2.0, most_change=2.0))  # two knots to a step
                return self._bump(argument)
        assert name in ("log", "sin", "cos", "tanh", "atan"), name
        return graph.call(name, argument)

    def _bump(self, argument: Node) -> Node:
        graph = self._graph

        def truncated_cube(radius: float, weight: float) -> Node:
            inside = graph.subtract(graph.constant(radius), graph.call("fabs", argument))
            cube = graph.whole_power(graph.choose(inside, inside, graph.zero), 3)
            return graph.multiply(graph.constant(weight), cube)

        return graph.add(truncated_cube(2.0, 1 / 6), truncated_cube(1.0, -4 / 6))
