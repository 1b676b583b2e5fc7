"""The SymPy functions that formulas need beyond SymPy's own.

A parsed formula holds only these, sums, products, whole powers, exp, log, sin, cos, tanh and atan. These exist for
their derivatives, which stay finite where models really go: at a dose of zero, and at a kink.
"""

import math
from typing import Any

import sympy
from sympy import Expr, S

# exp and power saturate at exp(300), so that a steep sigmoid and its derivative go to 0 rather than to inf/inf.
LARGEST_EXPONENT = 300.0
LARGEST_FACTORIAL = 170  # 171! is beyond a float


def power_of_floats(base: float, exponent: float) -> float:
    """Return the value of `power` for two numbers."""
    if base == 0.0 and exponent == 0.0:
        return 1.0
    if base == 0.0:
        return 0.0 if exponent > 0.0 else math.exp(LARGEST_EXPONENT)
    if base < 0.0 and exponent % 1.0 != 0.0:
        return 0.0
    size = math.exp(min(exponent * math.log(abs(base)), LARGEST_EXPONENT))
    return -size if base < 0.0 and exponent % 2.0 == 1.0 else size


def factorial_of_float(value: float) -> float:
    """Return the value of `factorial` for a number."""
    if not value >= -0.5:
        return math.nan
    if value >= LARGEST_FACTORIAL + 0.5:
        return math.inf
    return math.gamma(math.floor(value + 0.5) + 1.0)


def _is_finite_number(expression: Expr) -> bool:
    return bool(expression.is_Number and expression.is_finite)


class power(sympy.Function):
    """`base ** exponent` for an exponent that need not be whole. It is finite everywhere.

    A negative base gives the true value if the exponent is whole, and 0 otherwise. A base of 0 gives 0, 1 or exp(300),
    for an exponent above, at or below 0. SymPy's own derivative of a Hill term is 0 * log(0) in the untreated control.
    """

    is_real = True

    @classmethod
    def eval(cls, base: Expr, exponent: Expr) -> Any:
        if not (_is_finite_number(base) and _is_finite_number(exponent)):
            return None
        value = power_of_floats(float(base), float(exponent))
        return sympy.Integer(value) if value in (0, 1) else sympy.Float(value)

    def _eval_is_nonnegative(self) -> bool | None:
        base, exponent = self.args
        is_root = exponent.is_Number and not float(exponent).is_integer()
        return True if base.is_nonnegative or is_root else None

    def fdiff(self, argindex: int = 1) -> Expr:
        base, exponent = self.args
        if argindex == 2:
            return self * sympy.log(kink(base, base, 1))
        slope = exponent * power(base, exponent - 1)
        # A root is infinitely steep at 0. Its slope counts as 0 there.
        slope_at_zero = kink(1 - exponent, 0, slope)
        return kink(base, slope, kink(-base, slope, slope_at_zero))


class kink(sympy.Function):
    """`a` where `gap > 0` and `b` elsewhere, for branches that meet: abs, min and max."""

    is_real = True

    @classmethod
    def eval(cls, gap: Expr, a: Expr, b: Expr) -> Any:
        if gap is S.NaN:
            return gap
        if gap.is_Number:
            return a if gap > 0 else b
        return a if a == b else None

    def _eval_derivative(self, symbol: sympy.Symbol) -> Expr:
        gap, a, b = self.args
        return self.func(gap, a.diff(symbol), b.diff(symbol))


class switch(kink):
    """The same choice between branches that may jump: `where`."""


class _Staircase(sympy.Function):
    """A function of one argument that is level between its steps."""

    is_real = True

    def _eval_derivative(self, symbol: sympy.Symbol) -> Expr:
        return S.Zero


class floor(_Staircase):
    """The largest whole number that is not above the argument."""

    @classmethod
    def eval(cls, value: Expr) -> Any:
        return sympy.Integer(math.floor(float(value))) if _is_finite_number(value) else None


class factorial(_Staircase):
    """The factorial of the nearest whole number. That of a negative number is not a number."""

    @classmethod
    def eval(cls, value: Expr) -> Any:
        return sympy.Float(factorial_of_float(float(value))) if _is_finite_number(value) else None


class _Generated(sympy.Function):
    """A function of one argument whose derivative the generated code supplies, under the name `NAME_slope`."""

    is_real = True

    def fdiff(self, argindex: int = 1) -> Expr:
        return sympy.Function(f"{type(self).__name__}_slope", real=True)(self.args[0])


class bump(_Generated):
    """The cubic B-spline on the knots -2 to 2."""


class clamp(_Generated):
    """The nearest value between 0 and 1."""
