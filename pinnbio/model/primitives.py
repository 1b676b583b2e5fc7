"""The SymPy functions that formulas need beyond SymPy's own.

They exist for their derivatives, which stay finite where models really go: at a dose of zero, and at a kink.
"""

from typing import Any

import sympy


class power(sympy.Function):
    """`base ** exponent` for an exponent that need not be whole. It is 0 where the base is 0 or less.

    SymPy's own derivative of a Hill term is 0 * log(0) in the untreated control.
    """

    is_nonnegative = True

    @classmethod
    def eval(cls, base: sympy.Expr, exponent: sympy.Expr) -> Any:
        if base.is_Number and base <= 0:
            return sympy.S.Zero
        return base**exponent if base.is_Number and exponent.is_Number else None

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        base, exponent = self.args
        if argindex == 1:
            return exponent * power(base, exponent - 1)
        return self * sympy.log(kink(base, base, 1))


class kink(sympy.Function):
    """`a` where `gap > 0` and `b` elsewhere, for branches that meet: abs, min and max."""

    is_real = True

    @classmethod
    def eval(cls, gap: sympy.Expr, a: sympy.Expr, b: sympy.Expr) -> Any:
        if gap.is_Number:
            return a if gap > 0 else b
        return a if a == b else None

    def _eval_derivative(self, symbol: sympy.Symbol) -> sympy.Expr:
        gap, a, b = self.args
        return self.func(gap, a.diff(symbol), b.diff(symbol))


class switch(kink):
    """The same choice between branches that may jump: `where`."""


class _Generated(sympy.Function):
    """A function of one argument that `codegen` supplies, with its derivative under the name `slope`."""

    is_real = True

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return sympy.Function(f"{type(self).__name__}_slope", real=True)(self.args[0])


class bump(_Generated):
    """The cubic B-spline on the knots -2 to 2."""


class clamp(_Generated):
    """The nearest value between 0 and 1."""
