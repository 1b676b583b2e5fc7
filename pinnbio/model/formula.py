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
from pinnbio.model.primitives import kink, power, switch

MAX_LENGTH = 10_000
MAX_DEPTH, MAX_SIZE = 60, 50_000  # in operations, with the definitions written out

_TOKEN = re.compile(r"(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|(?P<name>[^\W\d]\w*)|(?P<other>\S)")
_SPELLINGS = {"^": "**", "\N{MINUS SIGN}": "-", "\N{MULTIPLICATION SIGN}": "*", "\N{MIDDLE DOT}": "*"}


def number(value: float) -> Expr:
    """Floats throughout, since exact integers let a short formula ask for a number of a billion digits."""
    if not math.isfinite(value):
        raise OverflowError
    return sympy.Integer(value) if value in (0, 1, -1) else sympy.Float(value)


def _raise_to(base: Expr, exponent: Expr) -> Expr:
    if base.is_Number and exponent.is_Number:
        return number(math.pow(base, exponent))
    if exponent.is_Number and float(exponent).is_integer() and abs(exponent) <= 1000:
        return base ** int(exponent)
    top, bottom = sympy.fraction(base)
    if bottom.free_symbols and not top.is_Add and not _is_fitted(bottom):
        return power(top, exponent) / power(bottom, exponent)  # (EC50/dose)^h, for `_divide` to clear
    return 1 / power(base, -exponent) if exponent.could_extract_minus_sign() else power(base, exponent)


def _is_fitted(expression: Expr) -> bool:
    return all(symbol.name.startswith("p") for symbol in expression.free_symbols)


def _divide(top: Expr, bottom: Expr) -> Expr:
    """Division that clears inner fractions, so that 1/(1 + K/dose) has its limit at dose 0."""
    terms = bottom.args if bottom.is_Add else ()
    inner = [divisor for divisor in map(sympy.denom, terms) if not _is_fitted(divisor)]
    if len(inner) == 1:
        return top * inner[0] / sympy.Add(*(term * inner[0] for term in terms))
    return top / bottom


_OPERATORS: dict[type, Callable[[Expr, Expr], Expr]] = {
    ast.Mult: operator.mul,
    ast.Div: _divide,
    ast.Pow: _raise_to,
}
_UNARY: dict[str, Callable[[Expr], Expr]] = {
    "exp": sympy.exp,
    "log": sympy.log,
    "ln": sympy.log,
    "log10": lambda x: sympy.log(x) / math.log(10),
    "sqrt": lambda x: _raise_to(x, number(0.5)),
    "abs": lambda x: kink(x, x, -x),
    "sin": sympy.sin,
    "cos": sympy.cos,
    "tanh": sympy.tanh,
}
_FOLDS: dict[str, Callable[[Expr, Expr], Expr]] = {
    "max": lambda a, b: kink(a - b, a, b),
    "min": lambda a, b: kink(b - a, a, b),
}
_COMPARISONS: dict[type, Callable[[Expr, Expr, Expr], Expr]] = {
    ast.Gt: switch,
    ast.Lt: lambda gap, a, b: switch(-gap, a, b),
    ast.GtE: lambda gap, a, b: switch(-gap, b, a),
    ast.LtE: lambda gap, a, b: switch(gap, b, a),
    ast.Eq: lambda gap, a, b: switch(kink(gap, gap, -gap), b, a),
    ast.NotEq: lambda gap, a, b: switch(kink(gap, gap, -gap), a, b),
}
_FUNCTIONS = [*_UNARY, *_FOLDS, "where"]


@lru_cache(maxsize=100_000)
def _extent(expression: Expr) -> tuple[int, int]:
    """The depth and the size of the tree. Definitions that each use the last one twice double its size."""
    parts = [_extent(part) for part in expression.args]
    return 1 + max((depth for depth, _ in parts), default=0), 1 + sum(size for _, size in parts)


class _Unsupported(Exception):
    """Syntax outside the whitelist. The message says what to write instead."""


class _Formula:
    def __init__(self, text: str, lookup: Callable[[str], Expr]) -> None:
        self.lookup = lookup
        self.names: list[str] = []
        self.tree = ast.parse(_TOKEN.sub(self._respell, " ".join(text.split())).strip(), mode="eval").body

    def _respell(self, token: re.Match[str]) -> str:
        """Names become placeholders, so that `lambda` is as plain as any other."""
        text = token.group()
        if token.lastgroup == "number":
            return f" {float(number(float(text)))!r} "
        if token.lastgroup == "name":
            self.names.append(text)
            return f" {text} " if text in ("and", "or") else f" _{len(self.names) - 1} "
        if text not in "+-*/(),<>=!" and text not in _SPELLINGS:
            raise _Unsupported(f"'{text}' has no meaning in a formula. Use + - * / ^ and round brackets.")
        return _SPELLINGS.get(text, text)

    def value(self, node: ast.expr) -> Expr:
        result = self._value(node)
        depth, size = _extent(result)
        if depth > MAX_DEPTH or size > MAX_SIZE:
            raise RecursionError
        if not result.is_number:
            return result
        if not result.is_real:
            raise ValueError
        return number(float(result))

    def _value(self, node: ast.expr) -> Expr:
        match node:
            case ast.Constant(value=float(value)):
                return number(value)
            case ast.Name(id=placeholder):
                return self.lookup(self.names[int(placeholder[1:])])
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                return -self.value(operand) if isinstance(sign, ast.USub) else self.value(operand)
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                terms = []  # in a loop, since a long sum is a deep tree
                while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
                    terms.append(self.value(node.right) * (1 if isinstance(node.op, ast.Add) else -1))
                    node = node.left
                return sympy.Add(self.value(node), *terms)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](self.value(left), self.value(right))
            case ast.Call(func=ast.Name(id=placeholder), args=arguments, keywords=[]):
                return self._call(self.names[int(placeholder[1:])], arguments)
            case ast.Compare() | ast.BoolOp():
                raise _Unsupported("a comparison belongs in where(condition, a, b).")
        raise SyntaxError

    def _call(self, name: str, arguments: list[ast.expr]) -> Expr:
        if name not in _FUNCTIONS:
            raise _Unsupported(f"'{name}' is not a function; a product needs '*'. {suggest(name, _FUNCTIONS)}")
        if name in _UNARY and len(arguments) == 1:
            return _UNARY[name](self.value(arguments[0]))
        if name in _FOLDS and len(arguments) >= 2:
            return reduce(_FOLDS[name], map(self.value, arguments))
        if name == "where" and len(arguments) == 3:
            return self._choose(arguments[0], self.value(arguments[1]), self.value(arguments[2]))
        wanted = "one argument" if name in _UNARY else "two or more" if name in _FOLDS else "(condition, a, b)"
        raise _Unsupported(f"{name} takes {wanted}.")

    def _choose(self, condition: ast.expr, a: Expr, b: Expr) -> Expr:
        match condition:
            case ast.BoolOp(op=ast.And(), values=parts):
                return reduce(lambda inner, part: self._choose(part, inner, b), parts, a)
            case ast.BoolOp(op=ast.Or(), values=parts):
                return reduce(lambda inner, part: self._choose(part, a, inner), parts, b)
            case ast.Compare(left=left, ops=ops, comparators=others) if all(type(op) in _COMPARISONS for op in ops):
                sides = [self.value(side) for side in (left, *others)]
                for op, first, second in zip(ops, sides, sides[1:], strict=False):
                    a = _COMPARISONS[type(op)](first - second, a, b)
                return a
        raise _Unsupported("the first argument of where must be a comparison, such as t < 5.")


def parse_formula(text: str, lookup: Callable[[str], Expr], place: str) -> Expr:
    """The expression for `text`. `lookup` gives a name's meaning, and `place` says where the formula stands.

    The names of the parameters' symbols begin with "p".
    """
    try:
        if len(text) > MAX_LENGTH:
            raise RecursionError
        formula = _Formula(text, lookup)
        expression = formula.value(formula.tree)
        if expression.has(sympy.zoo, sympy.nan, sympy.I):
            raise ValueError
        for constant in expression.atoms(sympy.Number):
            number(float(constant))
        return expression
    except InputError:
        raise
    except _Unsupported as error:
        reason = str(error)
    except SyntaxError:
        reason = "this cannot be read. Check the brackets, and write each product with '*'."
    except (OverflowError, ValueError, ZeroDivisionError, TypeError):
        reason = "a part of it has no finite value. Look for a division by zero, a negative root or a huge power."
    except (RecursionError, MemoryError):
        reason = (
            f"it is too long or too deeply nested. The limits are {MAX_LENGTH:,} characters and, with definitions "
            f"written out, {MAX_SIZE:,} operations and a depth of {MAX_DEPTH}."
        )
    raise InputError(f"In {place}, '{text[:80]}': {reason}")
