"""Python source for expressions, and the functions that it calls for NumPy arrays and torch tensors.

The networks and the reports use these. The solver's own functions come from `system.py`.
The source holds generated symbols and numbers only, never a user's text.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import sympy
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.str import StrPrinter

from pinnbio.model.primitives import LARGEST_EXPONENT, factorial_of_float


class _Printer(StrPrinter):
    def _print_Float(self, number: sympy.Expr) -> str:
        return repr(float(number))

    _print_Integer = _print_Rational = _print_NumberSymbol = _print_Exp1 = _print_Pi = _print_Float

    def _print_Zero(self, _: sympy.Expr) -> str:
        return "0.0"

    def _print_Pow(self, expression: sympy.Pow, rational: bool = False) -> str:
        # Small powers are products, which are quicker.
        base = self.parenthesize(expression.base, PRECEDENCE["Pow"])
        exponent = abs(expression.exp)
        text = "*".join([base] * int(exponent)) if exponent in (1, 2, 3, 4) else f"{base}**{float(exponent)!r}"
        return f"(1.0/({text}))" if expression.exp < 0 else f"({text})"


def function_of(
    symbols: Sequence[sympy.Symbol], expressions: Sequence[sympy.Expr], library: dict[str, Any]
) -> Callable[..., list[Any]]:
    """Return a function from the symbols' values to the expressions' values. It can call nothing but `library`."""
    show = _Printer({"order": "none"}).doprint
    shared, reduced = sympy.cse(list(expressions), symbols=sympy.numbered_symbols("w"), order="none")
    lines = [f"def generated({', '.join(map(str, symbols))}):"]
    lines += [f"    {symbol} = {show(value)}" for symbol, value in shared]
    lines.append(f"    return [{', '.join(map(show, reduced))}]")
    scope = {**SPLINES, **library, "switch": library["kink"], "__builtins__": {}}
    exec("\n".join(lines), scope)
    function: Callable[..., list[Any]] = scope["generated"]
    return function


# These use arithmetic alone, so they serve floats, arrays and tensors alike.
def _bump(u: Any) -> Any:
    far = 2.0 - abs(u)
    near = 1.0 - abs(u)
    return (far * far * far * (far > 0.0) - 4.0 * near * near * near * (near > 0.0)) / 6.0


def _bump_slope(u: Any) -> Any:
    far = 2.0 - abs(u)
    near = 1.0 - abs(u)
    size = (4.0 * near * near * (near > 0.0) - far * far * (far > 0.0)) / 2.0
    return size * (u > 0.0) - size * (u < 0.0)


def _clamp(u: Any) -> Any:
    return (abs(u) - abs(u - 1.0) + 1.0) / 2.0


def _clamp_slope(u: Any) -> Any:
    return (0.0 * u + 1.0) * (u > 0.0) * (u < 1.0)


SPLINES: dict[str, Any] = {"bump": _bump, "bump_slope": _bump_slope, "clamp": _clamp, "clamp_slope": _clamp_slope}


def sign_of_power(base: Any, exponent: Any) -> Any:
    """Return the sign of the primitive `power` at a base other than 0, for floats, arrays and tensors alike."""
    is_even = exponent % 2.0 == 0.0
    is_odd = exponent % 2.0 == 1.0
    return 1.0 * ((base > 0.0) | is_even) - 1.0 * ((base < 0.0) & is_odd)


def _exp_of_array(x: Any) -> Any:
    return np.exp(np.minimum(x, LARGEST_EXPONENT))


def _power_of_arrays(base: Any, exponent: Any) -> Any:
    at_zero = np.where(exponent > 0.0, 0.0, np.where(exponent == 0.0, 1.0, math.exp(LARGEST_EXPONENT)))
    size = _exp_of_array(exponent * np.log(np.where(base == 0.0, 1.0, np.abs(base))))
    return np.where(base == 0.0, at_zero, sign_of_power(base, exponent) * size)


ARRAYS: dict[str, Any] = {
    "exp": _exp_of_array,
    "log": np.log,
    "power": _power_of_arrays,
    "floor": np.floor,
    "factorial": np.vectorize(factorial_of_float, otypes=[float]),
    "kink": lambda gap, a, b: np.where(gap > 0, a, b),
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "atan": np.arctan,
}
