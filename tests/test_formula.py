import ctypes
import math

import numpy as np
import pytest
import sympy
import torch
from hypothesis import given
from hypothesis import strategies as st

from pinnbio import InputError
from pinnbio.compiled.machine import MachineCode
from pinnbio.mlp.formulas import TENSORS
from pinnbio.model.formula import parse_formula
from pinnbio.ode.assembly import Assembly
from pinnbio.ode.codegen import ARRAYS, function_of
from pinnbio.ode.graph import Graph
from pinnbio.ode.lowering import Lowering

X, P = sympy.symbols("x0 p0", real=True)
NAMES = {"x": X, "p": P, "lambda": P, "I": X, "e": P, "gamma": P, "β": P}


def parse(text):
    def lookup(name):
        if name not in NAMES:
            raise InputError(name)
        return NAMES[name]

    return parse_formula(text, lookup, "a test")


def everywhere(expression, x, p):
    """The value as arrays, as tensors and as machine code."""
    kinds = [(ARRAYS, np.float64), (TENSORS, lambda v: torch.tensor(v, dtype=torch.float64))]
    with np.errstate(all="ignore"):
        values = [float(function_of([X, P], [expression], library)(kind(x), kind(p))[0]) for library, kind in kinds]
    return [*values, compiled(expression, x, p)]


def compiled(expression, x, p):
    graph = Graph()
    symbols = {X: graph.input("state", 0), P: graph.input("state", 1)}
    assembly = Assembly(graph, width=0, first_free=0)
    assembly.add("formula", {0: Lowering(graph, symbols, frozenset())(sympy.sympify(expression))})
    code = MachineCode(assembly.finished())
    state, numbers, result = np.array([x, p], dtype=float), np.zeros(len(assembly.prepared) + 1), np.zeros(1)
    signature = ctypes.CFUNCTYPE(None, ctypes.c_double, *[ctypes.c_void_p] * 3)
    for name, output in (("prepare", numbers), ("formula", result)):
        signature(code.address(name))(0, state.ctypes.data, numbers.ctypes.data, output.ctypes.data)
    return result[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-x^2", -4),
        ("2*x^3", 16),
        ("x^p^2", 512),
        ("x**-p", 1 / 8),
        ("(-x)^3", -8),
        ("1/x/p", 1 / 6),
        ("x - p/x^2", 1.25),
        ("x^7/p^6", 128 / 729),
        ("1e-3*x + .5 + 007", 7.502),
        ("lambda*I + e - gamma + β", 9),
        ("log10(50*x) + log(exp(p)) + sqrt(8*x)", 9),
        ("abs(x - p) + min(x, p, 1) + max(x, p)", 5),
        ("sin(x) + cos(p) + tanh(x)", math.sin(2) + math.cos(3) + math.tanh(2)),
        ("where(x < p, 1, 0) + where(x <= 2, 10, 0) + where(x > 2, 100, 0) + where(x == 2, 1000, 0)", 1011),
        ("where(1 < x < 2.5, 1, 0) + where(x > 5 or p > 2, 10, 0) + where(x > 5 and p > 2, 100, 0)", 11),
        ("1/(1 + (p/x)^p)", 1 / (1 + 1.5**3)),
        ("1/(1 + exp(1000*x))", 0),
    ],
)
def test_values(text, expected):
    assert everywhere(parse(text), 2, 3) == pytest.approx([expected] * 3, rel=1e-13, abs=1e-100)


@pytest.mark.parametrize("text", ["(x/p)^p", "x^p/(p^p + x^p)", "1/(1 + (p/x)^p)", "1/(1 + p/x)", "sqrt(x)*p"])
@pytest.mark.parametrize("p", [0.4, 3.0])
def test_a_dose_of_zero_has_finite_values_and_derivatives(text, p):
    for expression in (parse(text), parse(text).diff(P)):
        assert everywhere(expression, 0, p) == pytest.approx([0, 0, 0], abs=1e-100)


@pytest.mark.parametrize(
    "text",
    ["x.real", "x[0]", "'a'", "x if p else 1", "2x", "x p", "x < p", "exp(x, p)", "x(p)", "x//p", "1/0", "log(-1)", ""],
)
def test_refusals(text):
    with pytest.raises(InputError):
        parse(text)


def test_nothing_is_executed(tmp_path):
    with pytest.raises(InputError):
        parse(f"__import__('pathlib').Path('{tmp_path}/made').touch()")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "text", ["9^9^9^9", "((9*x)^999)^999", "exp(exp(exp(99)))", "(" * 500 + "x" + ")" * 500, "x+" * 9999]
)
def test_huge_formulas_are_refused(text):
    with pytest.raises(InputError):
        parse(text)


@given(st.lists(st.sampled_from([*"xp9+-*/^(),<.0 ", "exp(", "where(", "max(", "1e308", "sqrt(", "log("]), max_size=14))
def test_any_text_is_parsed_or_refused(pieces):
    try:
        expression = parse("".join(pieces))
    except InputError:
        return
    assert expression.free_symbols <= {X, P}


NESTED = st.recursive(
    st.sampled_from(["x", "p", "9", "0", "1e300", "1e-300", "0.5", "999"]),
    lambda part: (
        st.builds("({}{}{})".format, part, st.sampled_from("+-*/^"), part)
        | st.builds("{}({})".format, st.sampled_from(["exp", "log", "sqrt", "abs", "tanh", "sin", "-"]), part)
        | st.builds("where({} < {}, {}, 1)".format, part, part, part)
    ),
    max_leaves=12,
)


@given(NESTED)
def test_any_wellformed_formula_is_refused_or_gives_code_for_itself_and_its_derivative(text):
    try:
        expression = parse(text)
    except InputError:
        return
    with np.errstate(all="ignore"):
        values = function_of([X, P], [expression, expression.diff(P)], ARRAYS)(np.float64(2), np.float64(3))
    assert np.isrealobj(values)
