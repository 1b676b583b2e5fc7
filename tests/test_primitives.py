import math

import pytest
import sympy

from pinnbio import InputError
from tests.test_formula import P, X, everywhere, parse


@pytest.mark.parametrize(
    ("text", "x", "p", "expected"),
    [
        ("floor(x) + 10*ceil(x)", -2.5, 0, -23),
        ("floor(x) + 10*ceil(x)", 2, 0, 22),
        ("mod(x, p)", 50, 24, 2),
        ("mod(x, 49)", 49, 0, 0),
        ("min(x, 1e999) + where(p < 1e999, 1, 0) + where(0 > 0, 1/0 + sqrt(-1), 10)", 2, 3, 13),
        ("mod(x, p)", -1, 24, 23),
        ("factorial(x)", 4.9999, 0, 120),
        ("factorial(x) + factorial(3)", 0, 0, 7),
        ("tan(x) + atan(p) + log2(8*x)", 1, 2, math.tan(1) + math.atan(2) + 3),
        ("sinh(x)", 1e-12, 0, 1e-12),
        ("sinh(x) - 2*cosh(p)", -3, 2, math.sinh(-3) - 2 * math.cosh(2)),
        ("x^p", -2, 3, -8),
        ("x^p", -2, -2, 0.25),
        ("x^p", -2, -1, -0.5),
        ("x^p", -2, 0.5, 0),
        ("(-2)^p", 0, 3, -8),
        ("x^p", 0, 0, 1),
        ("x^p", 0, 2, 0),
        ("x^p", 0, 1e-3, 0),
        ("(p/x)^0.5", -1, -4, 2),
    ],
)
def test_values(text, x, p, expected):
    assert everywhere(parse(text), x, p) == pytest.approx([expected] * 3, rel=1e-13, abs=0)


@pytest.mark.parametrize(
    ("x", "p", "by_base", "by_exponent"),
    [
        (2, 3, 12, 8 * math.log(2)),
        (-2, 3, 12, 0),
        (-2, 0.5, 0, 0),
        (0, 2, 0, 0),
        (0, 1, 1, 0),
        (0, 0.5, 0, 0),
        (0, 0, 0, 0),
        (0, -2, 0, 0),
    ],
)
def test_derivatives_of_a_power(x, p, by_base, by_exponent):
    assert everywhere(parse("x^p").diff(X), x, p) == pytest.approx([by_base] * 3)
    assert everywhere(parse("x^p").diff(P), x, p) == pytest.approx([by_exponent] * 3)


@pytest.mark.parametrize(
    "text",
    [
        "1/(1 + (1e-9/x)^p)",
        "1/(1 + (x/3)^-p)",
        "1 - 1/(1 + (x/1e-9)^p)",
        "x^p/(x^p + 3^p)",
        "(1 + (3/x)^p)^-1",
        "1/(1 + exp(p*(log(3) - log(x))))",
        "1/(1 + 10^((0.5 - log10(x))*p))",
    ],
)
@pytest.mark.parametrize(("slope", "limit"), [(0.05, 0), (20, 0), (-0.05, 1), (-20, 1)])
def test_every_spelling_of_a_hill_term_has_its_limit_at_dose_zero(text, slope, limit):
    assert everywhere(parse(text), 0, slope) == pytest.approx([limit] * 3, abs=1e-15)
    assert everywhere(parse(text).diff(P), 0, slope) == pytest.approx([0] * 3, abs=1e-15)


@pytest.mark.parametrize("text", ["max(x, 0/0)", "where(x > log(-1), 1, 2)", "x*1e999", "sin(1e999)", "x^(1/0)"])
def test_a_part_without_a_finite_value_is_not_swallowed(text):
    with pytest.raises(InputError, match="no finite value"):
        parse(text)


def test_a_power_is_known_not_to_be_negative_only_where_that_is_so():
    assert parse("x^p").xreplace({X: sympy.Dummy(positive=True)}).is_nonnegative
    assert parse("sqrt(x - p)").is_nonnegative
    assert not parse("x^p").is_nonnegative


def test_staircases_are_level():
    assert parse("floor(p*x) + factorial(p) + ceil(p)").diff(P) == 0


@pytest.mark.parametrize("text", ["exp(0.5*log(p))", "cos(atan(x))", "sqrt(x)^3"])
def test_only_whole_powers_are_left_to_sympy(text):
    assert all(part.exp.is_Integer for part in parse(text).atoms(sympy.Pow))
