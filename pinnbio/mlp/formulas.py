"""A system's expressions in torch, as functions of a network's half-trained curves."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from sympy import Expr
from torch import Tensor

from pinnbio.model.equations import Equations
from pinnbio.ode.codegen import function_of, sign_of_power

# An exponential saturates at this power of the largest float, so that a loss can square it and stay finite.
SATURATION = 0.42


def _exp(x: Tensor) -> Tensor:
    return x.clip(max=SATURATION * math.log(torch.finfo(x.dtype).max)).exp()


def log_of_size(x: Tensor) -> Tensor:
    """Return log|x|, which has the derivative of log x and keeps training alive when a curve dips below zero."""
    return x.abs().clip(min=torch.finfo(x.dtype).tiny ** 0.5).log()


def _power(base: Tensor | float, exponent: Any) -> Tensor:
    if isinstance(base, float):
        if base > 0:
            return _exp(exponent * math.log(base))
        base = torch.full_like(exponent, base)
    # At a base of 0, a logarithm this far down makes the power 1 for an exponent of 0, and saturates it below.
    logarithm = torch.where(base == 0, -(torch.finfo(base.dtype).max ** 0.5), log_of_size(base))
    size = _exp(exponent * logarithm)
    return torch.where(base == 0, size * (exponent <= 0), size * sign_of_power(base, exponent))


def _factorial(x: Tensor) -> Tensor:
    return torch.where(x < -0.5, math.nan, torch.lgamma(torch.floor(x + 0.5) + 1).exp().round())


def _kink(gap: Tensor, above: Tensor | float, otherwise: Tensor | float) -> Tensor:
    if isinstance(above, float):
        above = torch.full_like(gap, above)
    return torch.where(gap > 0, above, otherwise)


# The functions that formulas call. Unlike the solver's, they stay finite where a curve strays.
TENSORS: dict[str, Any] = {
    "exp": _exp,
    "log": log_of_size,
    "power": _power,
    "floor": torch.floor,
    "factorial": _factorial,
    "kink": _kink,
    "sin": torch.sin,
    "cos": torch.cos,
    "tanh": torch.tanh,
    "atan": torch.arctan,
}


@lru_cache(maxsize=256)
def _generated(equations: Equations, expressions: tuple[Expr, ...]) -> Any:
    return function_of(equations.arguments, expressions, TENSORS)


class Formulas:
    """Evaluates expressions at times `t`. The states, parameters and conditions are listed along their first axis."""

    def __init__(self, equations: Equations, expressions: Sequence[Expr]) -> None:
        self._function = _generated(equations, tuple(expressions))

    def __call__(self, t: Tensor, x: Tensor, p: Tensor, c: Tensor) -> Tensor:
        """Return the values, stacked along a new first axis, each in the shape of one state."""
        filled = [
            torch.full_like(x[0], value) if isinstance(value, float) else value.broadcast_to(x[0].shape)
            for value in self._function(t, *x, *p, *c)
        ]
        return torch.stack(filled) if filled else x[:0]
