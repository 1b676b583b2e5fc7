"""Putting formulas together as text, with no more brackets than they need."""

import math
from collections.abc import Sequence


def literal(value: float) -> str:
    """Return a number as a formula that gives exactly that number."""
    if math.isnan(value):
        return "0/0"
    if math.isinf(value):
        return "1e999" if value > 0 else "-1e999"
    return repr(float(value)).removesuffix(".0")


def number_in(text: str | None) -> float | None:
    """Return the value of a formula that is just a finite number, and None for any other."""
    try:
        value = float(text or "")
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def grouped(text: str, operators: str = "+-*/^") -> str:
    """Put a formula in brackets if it has one of these operators outside of any."""
    depth = 0
    for character in text:
        if character == "(":
            depth += 1
        elif character == ")":
            depth -= 1
        elif depth == 0 and character in operators:
            return f"({text})"
    return text


def total(terms: Sequence[str]) -> str:
    return " + ".join(terms).replace("+ -", "- ") or "0"


def product(factors: Sequence[str]) -> str:
    return "*".join(grouped(factor, "+-") for factor in factors if factor != "1") or "1"


def negative(text: str) -> str:
    return f"-{grouped(text, '+-')}"


def quotient(top: str, bottom: str) -> str:
    return f"{grouped(top, '+-')}/{grouped(bottom, '+-*/')}"


def indicator(condition: str) -> str:
    """Return the formula that is 1 where the condition holds, and 0 elsewhere."""
    return f"where({condition}, 1, 0)"
