"""SymPy expressions as plain Python functions, whose source holds only generated symbols and numbers."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import sympy
from sympy import Expr, Symbol
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.str import StrPrinter

from pinnbio.model.equations import TIME
from pinnbio.model.primitives import LARGEST_EXPONENT, power_of_floats
from pinnbio.ode.codegen import ARRAYS, SPLINES
from pinnbio.shapes import Floats


def _choose(gap: float, above: float, otherwise: float) -> float:
    return above if gap > 0 else otherwise


def _exp(exponent: float) -> float:
    return math.exp(min(exponent, LARGEST_EXPONENT))


_FOR_ARRAYS = {**SPLINES, **ARRAYS, "switch": ARRAYS["kink"]}
# NumPy's functions take floats too, but they are ten times slower at it.
_FOR_FLOATS = _FOR_ARRAYS | {name: getattr(math, name) for name in ("log", "sin", "cos", "tanh")}
_FOR_FLOATS |= {"exp": _exp, "power": power_of_floats, "kink": _choose, "switch": _choose}


class _PythonPrinter(StrPrinter):
    """Prints numbers with all their digits, and powers as they stand."""

    def _print_Atom(self, atom: Expr) -> str:
        return repr(float(atom))

    _print_Float = _print_Rational = _print_Exp1 = _print_Pi = _print_Atom

    def _print_Pow(self, power: sympy.Pow, rational: bool = False) -> str:
        return f"{self.parenthesize(power.base, PRECEDENCE['Pow'])}**({self._print(power.exp)})"


def _listed(names: Sequence[object]) -> str:
    return f"[{', '.join(map(str, names))}]"


class Function:
    """Evaluates expressions of the time, the states, and all the other symbols, which come in one list."""

    def __init__(self, states: Sequence[Symbol], others: Sequence[Symbol], expressions: Sequence[Expr]) -> None:
        show = _PythonPrinter({"order": "none"}).doprint
        shared, results = sympy.cse(list(expressions), symbols=sympy.numbered_symbols("shared"), order="none")
        lines = [
            f"def function({TIME}, states, others):",
            f"{_listed(states)} = states",
            f"{_listed(others)} = others",
            *(f"{symbol} = {show(value)}" for symbol, value in shared),
            f"return {_listed([show(result) for result in results])}",
        ]
        code = compile("\n    ".join(lines), "<check>", "exec")
        self._state_count = len(states)
        self._of_floats = _defined(code, _FOR_FLOATS)
        self._of_arrays = _defined(code, _FOR_ARRAYS)

    def __call__(self, time: float, states: list[float], others: list[float]) -> list[float]:
        try:
            return self._of_floats(time, states, others)
        except (ArithmeticError, ValueError):
            # Python raises where IEEE arithmetic gives inf or NaN, which a `where` may go on to discard.
            return self.along(np.array([time]), states, others)[0].tolist()

    def of_stack(self, shape: tuple[int, ...], time: float, states: Floats, others: list[Any]) -> Floats:
        """Return the values in each experiment of a stack with this shape, one after another, as its `states` are."""
        if not shape:
            return np.array(self(time, states.tolist(), others), dtype=float)
        return self.along(np.full(shape, time), states.reshape(*shape, self._state_count).T, others).ravel()

    def of_states(self, others: list[float]) -> Callable[[float, Floats], list[float]]:
        """Return the same function with `others` held, in the form that an integrator calls hundreds of times."""
        of_floats = self._of_floats

        def function(time: float, states: Floats) -> list[float]:
            try:
                return of_floats(time, states.tolist(), others)
            except (ArithmeticError, ValueError):
                return self(time, states.tolist(), others)

        return function

    def along(self, times: Floats, states: Any, others: Any) -> Floats:
        """Return the values [..., N] at these times [...]. Each other argument is a number, or broadcasts to them."""
        with np.errstate(all="ignore"):
            columns = self._of_arrays(times, map(np.asarray, states), map(np.asarray, others))
        values = np.empty((*times.shape, len(columns)))
        for place, column in enumerate(columns):
            values[..., place] = column
        return values


def _defined(code: Any, library: dict[str, Any]) -> Any:
    scope = {**library, "__builtins__": {}}
    exec(code, scope)
    return scope["function"]
