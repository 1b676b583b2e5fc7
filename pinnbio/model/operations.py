"""The operators and functions of the formula language, built from SymPy's nodes and the primitives.

Division, powers and exponentials are arranged so that every usual spelling of a Hill term has its limit, and finite
derivatives, at a dose of 0. For that they tell parameters from other symbols by their names, which begin with "p".
"""

import math
from collections.abc import Callable

import sympy
from sympy import Expr, S

from pinnbio.model.primitives import factorial, floor, kink, power, switch

LARGEST_WHOLE_EXPONENT = 1000  # SymPy works out whole powers exactly, which takes too long beyond this
ROUNDING = 1e-12  # SymPy multiplies by the reciprocal, and 49*(1/49) falls just short of 1


def number(value: float) -> Expr:
    """Return a number as a float, since exact integers let a short formula ask for a number of a billion digits."""
    return sympy.Integer(value) if value in (0, 1, -1) else sympy.Float(value)


def absolute(value: Expr) -> Expr:
    return kink(value, value, -value)


def _is_of_parameters(expression: Expr) -> bool:
    return all(symbol.name.startswith("p") for symbol in expression.free_symbols)


def _may_vanish(expression: Expr) -> bool:
    """Return whether the expression is 0 when a dose, a state or the time is 0."""
    if _is_of_parameters(expression) or isinstance(expression, sympy.exp):
        return False
    if expression.is_Add:
        return all(_may_vanish(term) for term in expression.args)
    if expression.is_Mul:
        return any(_may_vanish(factor) for factor in expression.args)
    if expression.is_Pow or isinstance(expression, power):
        return _may_vanish(expression.args[0])
    return True


def divide(top: Expr, bottom: Expr) -> Expr:
    """Divide, and clear a fraction inside the denominator, so that 1/(1 + K/dose) becomes dose/(dose + K)."""
    terms = bottom.args if bottom.is_Add else ()
    divisors = [divisor for divisor in map(sympy.denom, terms) if not _is_of_parameters(divisor)]
    if len(divisors) != 1:
        return top / bottom
    cleared = sympy.Add(*(term * divisors[0] for term in terms))
    return top * divisors[0] / cleared


def _may_change_sign(divisor: Expr) -> bool:
    is_difference = divisor.is_Add and any(term.could_extract_minus_sign() for term in divisor.args)
    return not _is_of_parameters(divisor) and (is_difference or divisor.has(sympy.sin, sympy.cos))


def without_poles(gap: Expr) -> Expr:
    """Return an expression with the sign of `gap`, which does not change its sign by passing through infinity.

    The solver finds where a comparison turns by its roots. At the pole of tan(t) it would go on to the wrong side.
    """
    divisors = [part.base for part in gap.atoms(sympy.Pow) if part.exp.is_negative]
    if not any(map(_may_change_sign, divisors)):
        return gap
    top, bottom = gap.as_numer_denom()
    return switch(-bottom, -top, top)


def exponential(exponent: Expr) -> Expr:
    return _with_limit_at_zero(sympy.exp(exponent), exponent)


def _with_limit_at_zero(value: Expr, logarithm: Expr) -> Expr:
    """Give `value` its limit at a dose of 0, if its `logarithm` is a line in log(dose), as in exp(h*log(dose) - b)."""
    logs = [call for call in logarithm.atoms(sympy.log) if _may_vanish(call.args[0])]
    if len(logs) != 1:
        return value
    log_dose = sympy.Dummy(real=True)
    line = logarithm.xreplace({logs[0]: log_dose})
    slope = line.diff(log_dose)
    dose = logs[0].args[0]
    if slope.has(log_dose) or slope == 0 or line.free_symbols & dose.free_symbols:
        return value
    return kink(dose, value, power(0, slope))


def _power_of_numbers(base: float, exponent: float) -> Expr:
    try:
        return number(math.pow(base, exponent))
    except (OverflowError, ValueError):
        return sympy.nan


def raise_to(base: Expr, exponent: Expr) -> Expr:
    if base.is_Number and exponent.is_Number:
        return _power_of_numbers(float(base), float(exponent))
    if exponent.is_Number and float(exponent).is_integer() and abs(exponent) <= LARGEST_WHOLE_EXPONENT:
        return divide(S.One, base) ** int(-exponent) if exponent < 0 else base ** int(exponent)
    if base.is_Number and base > 0:
        return _with_limit_at_zero(power(base, exponent), exponent * math.log(base))
    top, bottom = sympy.fraction(base)
    if not _may_vanish(bottom):
        return power(base, exponent)
    if not _may_vanish(top):
        return power(bottom / top, -exponent)  # (EC50/dose)^h becomes (dose/EC50)^-h
    return kink(absolute(bottom), power(base, exponent), power(0, -exponent))


def with_whole_powers_only(expression: Expr) -> Expr:
    """Replace the roots that SymPy brings in by itself, as when it turns exp(0.5*log(x)) into x**0.5."""
    if all(part.exp.is_Integer for part in expression.atoms(sympy.Pow)):
        return expression
    return expression.replace(lambda part: part.is_Pow and not part.exp.is_Integer, lambda part: power(*part.args))


def _cosh(value: Expr) -> Expr:
    return (sympy.exp(value) + sympy.exp(-value)) * 0.5


def _remainder(value: Expr, divisor: Expr) -> Expr:
    """Return what is left after taking out whole multiples of the divisor. It has the divisor's sign."""
    return value - divisor * floor(value / divisor + ROUNDING)


OF_ONE_ARGUMENT: dict[str, Callable[[Expr], Expr]] = {
    "exp": exponential,
    "log": sympy.log,
    "ln": sympy.log,
    "log10": lambda x: sympy.log(x) / math.log(10),
    "log2": lambda x: sympy.log(x) / math.log(2),
    "sqrt": lambda x: raise_to(x, number(0.5)),
    "abs": absolute,
    "sin": sympy.sin,
    "cos": sympy.cos,
    "tan": lambda x: sympy.sin(x) / sympy.cos(x),
    "atan": sympy.atan,
    "sinh": lambda x: sympy.tanh(x) * _cosh(x),  # the difference of two exponentials would lose digits near 0
    "cosh": _cosh,
    "tanh": sympy.tanh,
    "floor": floor,
    "ceil": lambda x: -floor(-x),
    "factorial": factorial,
}
OF_TWO_ARGUMENTS: dict[str, Callable[[Expr, Expr], Expr]] = {"mod": _remainder}
OF_TWO_OR_MORE: dict[str, Callable[[Expr, Expr], Expr]] = {
    "max": lambda a, b: kink(a - b, a, b),
    "min": lambda a, b: kink(b - a, a, b),
}
