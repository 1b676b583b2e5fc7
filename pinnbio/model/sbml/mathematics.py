"""From SBML's mathematics, as libsbml's trees, to the formulas of a model file.

SBML lets a number stand for a truth value, which is true unless it is 0, and a truth value for the number 1 or 0.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import libsbml

from pinnbio.errors import InputError
from pinnbio.model.sbml.names import Names
from pinnbio.model.sbml.reading import unsupported
from pinnbio.model.sbml.text import grouped, indicator, literal, negative, number_in, product, quotient, total

AVOGADRO = 6.02214179e23  # as SBML Level 3 fixes it
TRUE = "1 > 0"
FALSE = "0 > 1"
RELATIONS = {
    libsbml.AST_RELATIONAL_EQ: "==",
    libsbml.AST_RELATIONAL_NEQ: "!=",
    libsbml.AST_RELATIONAL_GT: ">",
    libsbml.AST_RELATIONAL_GEQ: ">=",
    libsbml.AST_RELATIONAL_LT: "<",
    libsbml.AST_RELATIONAL_LEQ: "<=",
}
_LOGIC = (
    libsbml.AST_LOGICAL_AND,
    libsbml.AST_LOGICAL_OR,
    libsbml.AST_LOGICAL_NOT,
    libsbml.AST_LOGICAL_XOR,
    libsbml.AST_LOGICAL_IMPLIES,
)
_CONSTANTS = {
    libsbml.AST_NAME_TIME: "t",
    libsbml.AST_NAME_AVOGADRO: literal(AVOGADRO),
    libsbml.AST_CONSTANT_E: literal(math.e),
    libsbml.AST_CONSTANT_PI: literal(math.pi),
    libsbml.AST_CONSTANT_TRUE: "1",
    libsbml.AST_CONSTANT_FALSE: "0",
}

# The functions of one argument x, or of two arguments x and y, in terms of those that formulas have.
_RIGHT_ANGLE = literal(math.pi / 2)
_ARCSINE = "2*atan({x}/(1 + sqrt(1 - {x}^2)))"
_ARCCOSECANT = _ARCSINE.format(x="(1/{x})")
_WHOLE_QUOTIENT = "where({x}*{y} < 0, ceil({x}/{y}), floor({x}/{y}))"  # rounded towards 0
_OF_ONE = {
    libsbml.AST_FUNCTION_ABS: "abs({x})",
    libsbml.AST_FUNCTION_CEILING: "ceil({x})",
    libsbml.AST_FUNCTION_FLOOR: "floor({x})",
    libsbml.AST_FUNCTION_FACTORIAL: "factorial({x})",
    libsbml.AST_FUNCTION_EXP: "exp({x})",
    libsbml.AST_FUNCTION_LN: "log({x})",
    libsbml.AST_FUNCTION_LOG: "log10({x})",
    libsbml.AST_FUNCTION_ROOT: "sqrt({x})",
    libsbml.AST_FUNCTION_SIN: "sin({x})",
    libsbml.AST_FUNCTION_COS: "cos({x})",
    libsbml.AST_FUNCTION_TAN: "tan({x})",
    libsbml.AST_FUNCTION_SEC: "1/cos({x})",
    libsbml.AST_FUNCTION_CSC: "1/sin({x})",
    libsbml.AST_FUNCTION_COT: "1/tan({x})",
    libsbml.AST_FUNCTION_SINH: "sinh({x})",
    libsbml.AST_FUNCTION_COSH: "cosh({x})",
    libsbml.AST_FUNCTION_TANH: "tanh({x})",
    libsbml.AST_FUNCTION_SECH: "1/cosh({x})",
    libsbml.AST_FUNCTION_CSCH: "1/sinh({x})",
    libsbml.AST_FUNCTION_COTH: "1/tanh({x})",
    libsbml.AST_FUNCTION_ARCSIN: _ARCSINE,
    libsbml.AST_FUNCTION_ARCCOS: f"{_RIGHT_ANGLE} - {_ARCSINE}",
    libsbml.AST_FUNCTION_ARCTAN: "atan({x})",
    libsbml.AST_FUNCTION_ARCSEC: f"{_RIGHT_ANGLE} - {_ARCCOSECANT}",
    libsbml.AST_FUNCTION_ARCCSC: _ARCCOSECANT,
    libsbml.AST_FUNCTION_ARCCOT: f"where({{x}} < 0, -{_RIGHT_ANGLE}, {_RIGHT_ANGLE}) - atan({{x}})",
    libsbml.AST_FUNCTION_ARCSINH: "where({x} < 0, -log(sqrt({x}^2 + 1) - {x}), log(sqrt({x}^2 + 1) + {x}))",
    libsbml.AST_FUNCTION_ARCCOSH: "log({x} + sqrt({x}^2 - 1))",
    libsbml.AST_FUNCTION_ARCTANH: "log((1 + {x})/(1 - {x}))/2",
    libsbml.AST_FUNCTION_ARCSECH: "log((1 + sqrt(1 - {x}^2))/{x})",
    libsbml.AST_FUNCTION_ARCCSCH: "log(1/{x} + sqrt(1/{x}^2 + 1))",
    libsbml.AST_FUNCTION_ARCCOTH: "log(({x} + 1)/({x} - 1))/2",
}
_OF_TWO = {
    libsbml.AST_POWER: "{x}^{y}",
    libsbml.AST_FUNCTION_POWER: "{x}^{y}",
    libsbml.AST_FUNCTION_LOG: "log({y})/log({x})",  # libsbml puts the base first
    libsbml.AST_FUNCTION_QUOTIENT: _WHOLE_QUOTIENT,
    libsbml.AST_FUNCTION_REM: "{x} - {y}*" + _WHOLE_QUOTIENT,
}
_EXTREMES = {libsbml.AST_FUNCTION_MIN: "min", libsbml.AST_FUNCTION_MAX: "max"}


@dataclass(frozen=True)
class Scope:
    """Where a formula stands, and the formulas that some identifiers stand for there, such as local parameters."""

    place: str
    bound: Mapping[str, str] = field(default_factory=dict)
    calls: tuple[str, ...] = ()  # the function definitions that the formula lies within


def children(node: Any) -> list[Any]:
    return [node.getChild(place) for place in range(node.getNumChildren())]


def _operands(node: Any) -> list[Any]:
    """Return the terms of a sum or the factors of a product. libsbml nests them in pairs, too deep for recursion."""
    operands = []
    pending = [node]
    while pending:
        part = pending.pop()
        if part.getType() == node.getType():
            pending += reversed(children(part))
        else:
            operands.append(part)
    return operands


def _number(node: Any) -> str:
    if node.getType() == libsbml.AST_REAL_E:  # libsbml would multiply by a power of ten, and lose the last digit
        digits, _, exponent = repr(node.getMantissa()).partition("e")
        return literal(float(f"{digits}e{int(exponent or 0) + node.getExponent()}"))
    return literal(node.getValue())


def _root(degree: str, radicand: str) -> str:
    if degree == "2":
        return f"sqrt({radicand})"
    base = grouped(radicand)
    exponent = f"(1/{grouped(degree)})"
    if (number_in(degree) or 0) % 2 == 1:  # an odd root of a negative number is real
        return f"where({base} < 0, -(-{base})^{exponent}, {base}^{exponent})"
    return f"{base}^{exponent}"


class Translator:
    """Writes the formulas of one model. `functions` are its function definitions, as libsbml's elements."""

    def __init__(self, names: Names, functions: Mapping[str, Any]) -> None:
        self._names = names
        self._functions = dict(functions)
        self.rate_names: dict[str, str] = {}  # what `rateOf` has asked for -> the name that the caller must define

    def value(self, node: Any, scope: Scope) -> str:
        """Return the formula for a tree that is used as a number."""
        kind = node.getType()
        if kind in _CONSTANTS:
            return _CONSTANTS[kind]
        if node.isNumber():
            return _number(node)
        if kind == libsbml.AST_NAME:
            return scope.bound.get(node.getName()) or self._names.of(node.getName())
        if kind in RELATIONS or kind in _LOGIC:
            return indicator(self.condition(node, scope))
        if kind == libsbml.AST_PLUS:
            return total([self.value(term, scope) for term in _operands(node)])
        if kind == libsbml.AST_TIMES:
            return product([self.value(factor, scope) for factor in _operands(node)])
        if kind == libsbml.AST_FUNCTION_PIECEWISE:
            return self._piecewise(children(node), scope)
        if kind == libsbml.AST_FUNCTION:
            return self.value(*self._body(node, scope))
        if kind == libsbml.AST_FUNCTION_DELAY:
            raise unsupported(f"a delay, in {scope.place}")
        return self._applied(node, [self.value(child, scope) for child in children(node)], scope)

    def _applied(self, node: Any, arguments: list[str], scope: Scope) -> str:
        """Return one of SBML's own functions of these formulas."""
        kind = node.getType()
        match arguments:
            case [only] if kind == libsbml.AST_MINUS:
                return negative(only)
            case [only] if kind == libsbml.AST_FUNCTION_RATE_OF:
                return self._rate_of(only, scope)
            case [only] if kind in _EXTREMES:
                return only
            case [only] if kind in _OF_ONE:
                return _OF_ONE[kind].replace("({x})", f"({only})").format(x=grouped(only))
            case [first, second] if kind == libsbml.AST_MINUS:
                return total([first, negative(second)])
            case [first, second] if kind == libsbml.AST_DIVIDE:
                return quotient(first, second)
            case [first, second] if kind == libsbml.AST_FUNCTION_ROOT:
                return _root(first, second)
            case [first, second] if kind in _OF_TWO:
                return _OF_TWO[kind].format(x=grouped(first), y=grouped(second))
            case [_, *_] if kind in _EXTREMES:
                return f"{_EXTREMES[kind]}({', '.join(arguments)})"
        raise _unknown(node, scope)

    def _rate_of(self, name: str, scope: Scope) -> str:
        if not name.isidentifier():
            raise InputError(f"In {scope.place}, rateOf is given '{name[:60]}', but takes a single name. Correct it.")
        if name not in self.rate_names:
            self.rate_names[name] = self._names.fresh(f"rate_of_{name}")
        return self.rate_names[name]

    def _piecewise(self, parts: Sequence[Any], scope: Scope) -> str:
        """Return nested choices. The parts are a value and its condition in turn, then any other value, or else 0."""
        text = self.value(parts[-1], scope) if len(parts) % 2 else "0"
        pieces = list(zip(parts[::2], parts[1::2], strict=False))
        for piece, condition in reversed(pieces):
            text = f"where({self.condition(condition, scope)}, {self.value(piece, scope)}, {text})"
        return text

    def _body(self, call: Any, scope: Scope) -> tuple[Any, Scope]:
        """Return the body of the function that is called, and the scope that binds its arguments."""
        name = call.getName()
        function = self._functions.get(name)
        if function is None or function.getBody() is None:
            raise InputError(f"The function '{name}', in {scope.place}, has no definition. Give it one.")
        if name in scope.calls:
            raise InputError(f"The function '{name}', in {scope.place}, calls itself. SBML does not allow that.")
        arguments = [function.getArgument(place).getName() for place in range(function.getNumArguments())]
        if len(arguments) != call.getNumChildren():
            raise InputError(f"The function '{name}', in {scope.place}, takes {len(arguments)} arguments. Correct it.")
        values = [self.value(child, scope) for child in children(call)]
        bound = dict(zip(arguments, values, strict=True))
        return function.getBody(), replace(scope, bound=bound, calls=(*scope.calls, name))

    def condition(self, node: Any, scope: Scope) -> str:
        """Return the first argument of `where` for a tree that is used as a truth value."""
        kind = node.getType()
        if kind in RELATIONS:
            sides = [self.value(child, scope) for child in children(node)]
            return " and ".join(f"{left} {RELATIONS[kind]} {right}" for left, right in pairwise(sides)) or TRUE
        if kind == libsbml.AST_FUNCTION:
            return self.condition(*self._body(node, scope))
        if kind not in _LOGIC:
            return f"{self.value(node, scope)} != 0"

        parts = [self.condition(child, scope) for child in children(node)]
        if kind == libsbml.AST_LOGICAL_AND:
            return " and ".join(f"({part})" for part in parts) or TRUE
        if kind == libsbml.AST_LOGICAL_OR:
            return " or ".join(f"({part})" for part in parts) or FALSE
        if kind == libsbml.AST_LOGICAL_XOR:  # an odd number of parts hold if the product of their signs is negative
            signs = [f"where({part}, -1, 1)" for part in parts]
            return f"{product(signs)} < 0"
        if kind == libsbml.AST_LOGICAL_NOT and len(parts) == 1:
            return _negated(parts[0])
        if kind == libsbml.AST_LOGICAL_IMPLIES and len(parts) == 2:
            return f"({_negated(parts[0])}) or ({parts[1]})"
        raise _unknown(node, scope)


def _negated(condition: str) -> str:
    return f"{indicator(condition)} < 0.5"


def _unknown(node: Any, scope: Scope) -> InputError:
    return unsupported(f"the formula '{(libsbml.formulaToL3String(node) or '')[:60]}', in {scope.place}")
