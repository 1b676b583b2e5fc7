"""Formulas become SymPy expressions by way of a whitelist of syntax. Nothing in them is executed."""

import ast
import math
import operator
import re
from collections.abc import Callable
from functools import lru_cache, reduce

import sympy
from sympy import Expr

from pinnbio.errors import InputError, suggest
from pinnbio.model.operations import (
    OF_ONE_ARGUMENT,
    OF_TWO_ARGUMENTS,
    OF_TWO_OR_MORE,
    absolute,
    divide,
    number,
    raise_to,
    with_whole_powers_only,
    without_poles,
)
from pinnbio.model.primitives import switch
from pinnbio.model.tokens import CONNECTIVES, TOKEN

MAX_LENGTH = 50_000  # characters: enough for a sum of all states of the largest model
# These two count operations, with the definitions written out.
MAX_DEPTH = 60  # SymPy differentiates by recursion, and Python's stack ends not far beyond this
MAX_SIZE = 50_000  # definitions that each use the last one twice would otherwise take for ever

_PUNCTUATION = "+-*/(),<>=!"
_SPELLINGS = {
    "^": "**",
    "\N{MINUS SIGN}": "-",
    "\N{EN DASH}": "-",
    "\N{MULTIPLICATION SIGN}": "*",
    "\N{MIDDLE DOT}": "*",
}
_LONE_EQUALS = re.compile(r"(?<![<>=!])=(?!=)")
_FUNCTIONS = [*OF_ONE_ARGUMENT, *OF_TWO_ARGUMENTS, *OF_TWO_OR_MORE, "where"]
_OPERATORS: dict[type, Callable[[Expr, Expr], Expr]] = {
    ast.Mult: operator.mul,
    ast.Div: divide,
    ast.Pow: raise_to,
}
# Each takes the left side minus the right, the value if the comparison holds, and the value if it does not.
_COMPARISONS: dict[type, Callable[[Expr, Expr, Expr], Expr]] = {
    ast.Gt: switch,
    ast.Lt: lambda gap, a, b: switch(-gap, a, b),
    ast.GtE: lambda gap, a, b: switch(-gap, b, a),
    ast.LtE: lambda gap, a, b: switch(gap, b, a),
    ast.Eq: lambda gap, a, b: switch(absolute(gap), b, a),
    ast.NotEq: lambda gap, a, b: switch(absolute(gap), a, b),
}


@lru_cache(maxsize=100_000)
def _depth_and_size(expression: Expr) -> tuple[int, int]:
    parts = [_depth_and_size(part) for part in expression.args]
    depth = 1 + max((depth for depth, _ in parts), default=0)
    size = 1 + sum(size for _, size in parts)
    return depth, size


class _Unsupported(Exception):
    """Syntax outside the whitelist. The message says what to write instead."""


class _TooLarge(Exception):
    """A formula is beyond one of the limits of its size."""


class _Formula:
    """The syntax tree of one formula, which Python's own parser builds once the tokens are respelled."""

    def __init__(self, text: str, lookup: Callable[[str], Expr]) -> None:
        self._lookup = lookup
        self._names: list[str] = []
        if _LONE_EQUALS.search(text):
            raise _Unsupported("'=' has no meaning here. Give only an equation's right side, and compare with '=='.")
        one_line = " ".join(text.split())
        respelled = TOKEN.sub(self._respell, one_line).strip()
        self.tree = ast.parse(respelled, mode="eval").body

    def _respell(self, token: re.Match[str]) -> str:
        """Return a token as Python. Names become placeholders such as `_3`, so `lambda` is as plain as any other."""
        text = token.group()
        if token.lastgroup == "number":
            return f" {text}e0 " if "e" not in text.lower() else f" {text} "  # a float, even if it is 007
        if text in CONNECTIVES:
            return f" {text} "
        if token.lastgroup == "name":
            self._names.append(text)
            return f" _{len(self._names) - 1} "
        if text not in _PUNCTUATION and text not in _SPELLINGS:
            raise _Unsupported(f"'{text}' has no meaning in a formula. Use + - * / ^ and round brackets.")
        return _SPELLINGS.get(text, text)

    def _name(self, placeholder: str) -> str:
        return self._names[int(placeholder.removeprefix("_"))]

    def value(self, node: ast.expr) -> Expr:
        """Return a node's expression, with any part that holds no symbol worked out as a float."""
        result = self._translate(node)
        depth, size = _depth_and_size(result)
        if depth > MAX_DEPTH or size > MAX_SIZE:
            raise _TooLarge
        if not result.is_number:
            return result
        return number(float(result)) if result.is_extended_real else sympy.nan

    def _translate(self, node: ast.expr) -> Expr:
        match node:
            case ast.Constant(value=float(value)):
                return number(value)
            case ast.Name(id=placeholder):
                return self._lookup(self._name(placeholder))
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -self.value(operand)
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return self.value(operand)
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                return self._sum(node)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](self.value(left), self.value(right))
            case ast.Call(func=ast.Name(id=placeholder), args=arguments, keywords=[]):
                return self._call(self._name(placeholder), arguments)
            case ast.Compare() | ast.BoolOp():
                raise _Unsupported("a comparison belongs in where(condition, a, b).")
        raise SyntaxError

    def _sum(self, node: ast.expr) -> Expr:
        """Collect the terms in a loop, since a long sum is too deep a tree for recursion."""
        terms = []
        while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
            term = self.value(node.right)
            terms.append(term if isinstance(node.op, ast.Add) else -term)
            node = node.left
        return sympy.Add(self.value(node), *terms)

    def _call(self, name: str, arguments: list[ast.expr]) -> Expr:
        if name in OF_ONE_ARGUMENT:
            if len(arguments) != 1:
                raise _Unsupported(f"{name} takes one argument.")
            argument = self.value(arguments[0])
            return OF_ONE_ARGUMENT[name](argument) if _is_finite(argument) else sympy.nan
        if name in OF_TWO_ARGUMENTS:
            if len(arguments) != 2:
                raise _Unsupported(f"{name} takes two arguments.")
            return OF_TWO_ARGUMENTS[name](*map(self.value, arguments))
        if name in OF_TWO_OR_MORE:
            if len(arguments) < 2:
                raise _Unsupported(f"{name} takes two or more.")
            return reduce(OF_TWO_OR_MORE[name], map(self.value, arguments))
        if name == "where":
            if len(arguments) != 3:
                raise _Unsupported("where takes (condition, a, b).")
            return self._choose(arguments[0], self.value(arguments[1]), self.value(arguments[2]))
        raise _Unsupported(f"'{name}' is not a function; a product needs '*'. {suggest(name, _FUNCTIONS)}")

    def _choose(self, condition: ast.expr, if_true: Expr, if_false: Expr) -> Expr:
        """Return nested switches, one for each comparison in the condition."""
        match condition:
            case ast.BoolOp(op=ast.And(), values=parts):
                for part in parts:
                    if_true = self._choose(part, if_true, if_false)
                return if_true
            case ast.BoolOp(op=ast.Or(), values=parts):
                for part in parts:
                    if_false = self._choose(part, if_true, if_false)
                return if_false
            case ast.Compare(left=left, ops=ops, comparators=others) if all(type(op) in _COMPARISONS for op in ops):
                sides = [self.value(side) for side in (left, *others)]
                for op, first, second in zip(ops, sides, sides[1:], strict=False):
                    if_true = _COMPARISONS[type(op)](without_poles(first - second), if_true, if_false)
                return if_true
        raise _Unsupported("the first argument of where must be a comparison, such as t < 5.")


def _is_finite(expression: Expr) -> bool:
    if expression.has(sympy.zoo, sympy.I):
        return False
    return all(math.isfinite(constant) for constant in expression.atoms(sympy.Number))


def parse_formula(text: str, lookup: Callable[[str], Expr], place: str, finite: bool = True) -> Expr:
    """Return the expression for `text`. `lookup` gives a name's meaning, and `place` says where the formula stands.

    The names of the parameters' symbols must begin with "p", and no others. A part without a finite value is no
    fault if it drops out, as in min(x, 1e999) or where(k > 0, 1/k, 0) with a constant k of 0. With `finite` false,
    it may also stay.
    """
    try:
        if len(text) > MAX_LENGTH:
            raise _TooLarge
        formula = _Formula(text, lookup)
        expression = formula.value(formula.tree)
        if finite and not _is_finite(expression):
            raise OverflowError
        return with_whole_powers_only(expression)
    except InputError:
        raise
    except _Unsupported as error:
        reason = str(error)
    except SyntaxError:
        reason = "this cannot be read. Check the brackets, and write each product with '*'."
    except (OverflowError, ValueError, ZeroDivisionError, TypeError):
        reason = "a part of it has no finite value. Look for a division by zero, a negative root or a huge power."
    except (_TooLarge, RecursionError, MemoryError):
        reason = (
            f"it is too long or too deeply nested. The limits are {MAX_LENGTH:,} characters and, with definitions "
            f"written out, {MAX_SIZE:,} operations and a depth of {MAX_DEPTH}."
        )
    raise InputError(f"In {place}, '{text[:80]}': {reason}")
