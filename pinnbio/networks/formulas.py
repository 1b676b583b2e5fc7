"""A system's expressions as torch functions."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from sympy import Expr
from torch import Tensor

from pinnbio.problem.codegen import function_of
from pinnbio.problem.equations import Equations


def _exp(x: Tensor) -> Tensor:
    return x.clamp_max(0.42 * math.log(torch.finfo(x.dtype).max)).exp()


def _log(x: Tensor) -> Tensor:
    """A half-trained curve may dip below zero. log|x| has the same derivative, and keeps training alive."""
    return x.abs().clamp_min(torch.finfo(x.dtype).tiny ** 0.5).log()


def _power(base: Tensor | float, exponent: Tensor | float) -> Tensor:
    if not isinstance(base, Tensor):
        return _exp(torch.as_tensor(exponent) * math.log(base))
    return _exp(exponent * _log(base)) * (base > 0)


def _kink(gap: Tensor, a: Tensor | float, b: Tensor | float) -> Tensor:
    return torch.where(gap > 0, a if isinstance(a, Tensor) else torch.full_like(gap, a), b)


TENSORS: dict[str, Any] = {
    "exp": _exp,
    "log": _log,
    "power": _power,
    "kink": _kink,
    "sin": torch.sin,
    "cos": torch.cos,
    "tanh": torch.tanh,
}


@lru_cache(maxsize=256)
def _generated(equations: Equations, expressions: tuple[Expr, ...]) -> Any:
    return function_of(equations.arguments, expressions, TENSORS)


class Formulas:
    """Evaluates expressions at times `t`. The other arguments list their quantities along their first axis."""

    def __init__(self, equations: Equations, expressions: Sequence[Expr]) -> None:
        self._function = _generated(equations, tuple(expressions))

    def __call__(self, t: Tensor, x: Tensor, p: Tensor, c: Tensor) -> Tensor:
        """The values, stacked along a new first axis, each in the shape of one state."""
        like = x[0]
        values = self._function(t, *x, *p, *c)
        filled = [v.expand_as(like) if isinstance(v, Tensor) else torch.full_like(like, v) for v in values]
        return torch.stack(filled) if filled else like.new_zeros(0, *like.shape)
