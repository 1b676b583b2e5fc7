"""A system's expressions as functions of a network's half-trained curves, in NumPy or in torch."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from types import ModuleType
from typing import Any

import numpy as np
from sympy import Expr

from pinnbio.device import Array
from pinnbio.model.equations import Equations
from pinnbio.ode.codegen import ARRAYS, function_of, sign_of_power

# An exponential saturates at this power of the largest float, so that a loss can square it and stay finite.
SATURATION = 0.42


@cache
def library(xp: ModuleType) -> dict[str, Any]:
    """Return the functions that formulas call. Unlike the solver's, they stay finite where a curve strays."""

    def exp(x: Array) -> Array:
        return xp.exp(x.clip(max=SATURATION * math.log(xp.finfo(x.dtype).max)))

    def log(x: Array) -> Array:
        """Return log|x|, which has the same derivative and keeps training alive when a curve dips below zero."""
        return xp.log(abs(x).clip(min=xp.finfo(x.dtype).tiny ** 0.5))

    def power(base: Array | float, exponent: Array | float) -> Array:
        if isinstance(base, float):
            if base > 0:
                return exp(exponent * math.log(base))
            base = xp.full_like(exponent, base)
        # At a base of 0, a logarithm this far down makes the power 1 for an exponent of 0, and saturates it below.
        logarithm = xp.where(base == 0, -(xp.finfo(base.dtype).max ** 0.5), log(base))
        size = exp(exponent * logarithm)
        return xp.where(base == 0, size * (exponent <= 0), size * sign_of_power(base, exponent))

    def factorial(x: Array) -> Array:
        if xp is np:
            return ARRAYS["factorial"](x).astype(x.dtype)
        return xp.where(x < -0.5, math.nan, xp.exp(xp.lgamma(xp.floor(x + 0.5) + 1)).round())

    def kink(gap: Array, a: Array | float, b: Array | float) -> Array:
        return xp.where(gap > 0, xp.full_like(gap, a) if isinstance(a, float) else a, b)

    own = {"exp": exp, "log": log, "power": power, "factorial": factorial, "kink": kink}
    return own | {"sin": xp.sin, "cos": xp.cos, "tanh": xp.tanh, "atan": xp.arctan, "floor": xp.floor}


@lru_cache(maxsize=256)
def _generated(equations: Equations, expressions: tuple[Expr, ...], xp: ModuleType) -> Any:
    return function_of(equations.arguments, expressions, library(xp))


class Formulas:
    """Evaluates expressions at times `t`. The states, parameters and conditions are listed along their first axis."""

    def __init__(self, equations: Equations, expressions: Sequence[Expr], xp: ModuleType) -> None:
        self._function = _generated(equations, tuple(expressions), xp)
        self._xp = xp

    def __call__(self, t: Array, x: Array, p: Array, c: Array) -> Array:
        """Return the values, stacked along a new first axis, each in the shape of one state."""
        xp = self._xp
        filled = [
            xp.full_like(x[0], value) if isinstance(value, float) else xp.broadcast_to(value, x[0].shape)
            for value in self._function(t, *x, *p, *c)
        ]
        return xp.stack(filled) if filled else x[:0]
