"""From SBML's and PEtab's mathematics, by way of SymPy, to the formulas of a model file."""

from collections.abc import Mapping
from typing import Any

import libsbml
import sympy
from sbmlmath import CSymbol, TimeSymbol, sbml_math_to_sympy
from sympy import Expr
from sympy.logic.boolalg import Boolean, to_nnf

from pinnbio.errors import InputError

TIME = sympy.Symbol("t")
AVOGADRO = 6.02214179e23  # as SBML Level 3 fixes it
_RESERVED = ("t", "and", "or")
_CALLS = {"exp": "exp", "sin": "sin", "cos": "cos", "tanh": "tanh", "Abs": "abs", "Min": "min", "Max": "max"}
_REWRITTEN = {
    "tan": "(sin({0})/cos({0}))",
    "cot": "(cos({0})/sin({0}))",
    "sec": "(1/cos({0}))",
    "csc": "(1/sin({0}))",
    "sinh": "((exp({0}) - exp(-({0})))/2)",
    "cosh": "((exp({0}) + exp(-({0})))/2)",
}


def unsupported(what: str) -> InputError:
    return InputError(f"The model uses {what}, which pinnbio does not support. Rewrite the model without it.")


def name_of(identifier: str) -> str:
    """An SBML identifier as a name that formulas can use."""
    return identifier + "_" * (identifier in _RESERVED)


def symbol(identifier: str) -> sympy.Symbol:
    return sympy.Symbol(name_of(identifier))


def expression(math: Any, place: str, functions: Mapping[str, Any]) -> Expr:
    """`math` is libsbml's tree, and `functions` are the model's own, as trees too."""
    if math is None:
        raise InputError(f"{place} has no formula, or one that cannot be read. Correct it.")
    pending = [math]
    while pending:
        node = pending.pop()
        if node.getType() in (libsbml.AST_FUNCTION_DELAY, libsbml.AST_FUNCTION_RATE_OF):
            raise unsupported(f"{'a delay' if node.getType() == libsbml.AST_FUNCTION_DELAY else 'rateOf'}, in {place}")
        pending += map(node.getChild, range(node.getNumChildren()))
    try:
        found = sbml_math_to_sympy(math, ignore_units=True, floats_as_rationals=False, evaluate=True)
    except (ValueError, NotImplementedError, TypeError):
        raise unsupported(f"the formula '{libsbml.formulaToL3String(math)[:60]}', in {place}") from None

    def own(part: sympy.Symbol) -> Expr:
        return (
            TIME
            if isinstance(part, TimeSymbol)
            else sympy.Float(AVOGADRO)
            if isinstance(part, CSymbol)
            else symbol(part.name)
        )

    def called(call: Expr) -> Expr:
        if (name := call.func.__name__) not in functions:
            raise unsupported(f"the function '{name}', in {place}")
        function = expression(
            functions[name], f"the function {name}", {key: one for key, one in functions.items() if key != name}
        )
        return function.expr.xreplace(dict(zip(function.variables, call.args, strict=False)))

    found = found.xreplace({part: own(part) for part in found.atoms(sympy.Symbol)})
    return found.replace(lambda part: isinstance(part, sympy.core.function.AppliedUndef), called)


def parsed(text: str, place: str, model: Any) -> Expr:
    """A formula in a PEtab table, where log is the natural logarithm."""
    settings = libsbml.L3ParserSettings()
    settings.setParseLog(libsbml.L3P_PARSE_LOG_AS_LN)
    settings.setComparisonCaseSensitivity(True)
    settings.setParseUnits(False)
    settings.setModel(model)
    functions = {one.getId(): one.getMath() for one in model.getListOfFunctionDefinitions()}
    return expression(libsbml.parseL3FormulaWithSettings(text.replace("**", "^"), settings), place, functions)


def comparison(condition: Boolean) -> str:
    if condition.is_Relational:
        return f"{formula(condition.lhs)} {condition.rel_op} {formula(condition.rhs)}"
    if isinstance(condition, sympy.And | sympy.Or):
        return f" {type(condition).__name__.lower()} ".join(f"({comparison(part)})" for part in condition.args)
    if condition in (sympy.true, sympy.false):
        return f"{int(bool(condition))} > 0"
    if isinstance(condition, Expr):
        return f"{formula(condition)} != 0"
    if (plain := to_nnf(condition, simplify=False)) == condition:
        return f"{formula(condition.args[0])} == 0"  # the negation of a number
    return comparison(plain)


def _bracketed(part: Expr) -> str:
    text = formula(part)
    return text if (part.is_Atom or part.is_Function) and not text.startswith("-") else f"({text})"


def formula(value: Expr) -> str:
    """Anything that formulas lack is refused by its name."""
    name = type(value).__name__
    if value.is_Symbol:
        return str(value.name)
    if isinstance(value, Boolean):
        return f"where({comparison(value)}, 1, 0)"
    if value.is_Atom:
        if not value.is_finite:
            raise unsupported(f"the value {value}")
        return repr(float(value)).removesuffix(".0")
    if value.is_Add:
        return " + ".join(map(formula, value.args)).replace("+ -", "- ")
    if value.is_Mul:
        sign, factors = ("-", value.args[1:]) if value.args[0] == -1 else ("", value.args)
        below = [part.base for part in factors if part.is_Pow and part.exp == -1]
        above = [_bracketed(part) for part in factors if not (part.is_Pow and part.exp == -1)]
        return sign + "/".join(["*".join(above) or "1", *map(_bracketed, below)])
    if value.is_Pow:
        return f"{_bracketed(value.base)}^{_bracketed(value.exp)}"
    if isinstance(value, sympy.Piecewise):
        text = "0"
        for piece, condition in reversed(value.args):
            text = (
                formula(piece)
                if condition == sympy.true
                else f"where({comparison(condition)}, {formula(piece)}, {text})"
            )
        return text
    if name == "log":
        return f"({'/'.join(f'log({formula(part)})' for part in value.args)})"
    if name in _REWRITTEN:
        return _REWRITTEN[name].format(formula(value.args[0]))
    if name not in _CALLS:
        raise unsupported(f"the function '{name}'")
    return f"{_CALLS[name]}({', '.join(map(formula, value.args))})"
