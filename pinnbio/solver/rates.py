"""The right-hand side that LSODA calls: the rates of several experiments, each followed by its sensitivities."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from pinnbio.problem.codegen import FLOATS, define, statements
from pinnbio.problem.equations import Equations
from pinnbio.shapes import Floats

# Compiling takes about as long as this many lines take to interpret, so at worst it doubles the time spent here.
LINES_WORTH_COMPILING = 1.5e7

_ARGUMENTS = "z, t, p, c, slope, out, blocks"


def _source(equations: Equations, sensitivities: bool) -> list[str]:
    n, k, conditions = len(equations.states), len(equations.parameters) * sensitivities, len(equations.conditions)
    partials = equations.rate_jacobian if sensitivities else {}
    lines, values = statements([*equations.rates, *partials.values()])
    block = [f"o = e*{n * (1 + k)}"]
    block += [f"{symbol} = z[o + {i}]" for i, symbol in enumerate(equations.states)]
    block += [f"{symbol} = c[e*{conditions} + {i}]" for i, symbol in enumerate(equations.conditions)]
    block += [*lines, *(f"out[o + {i}] = {value}" for i, value in enumerate(values[:n]))]
    block += [f"d{i}_{j} = {value}" for (i, j), value in zip(partials, values[n:], strict=True)]
    if sensitivities:
        block += [f"for s in range(o + {n}, o + {n * (1 + k)}, {n}):"]
        for i in range(n):
            terms = [f"d{i}_{j}*z[s + {j}]" for row, j in partials if row == i and j < n]
            block += [f"    out[s + {i}] = {' + '.join(terms) or '0.0'}"]
        block += [f"out[o + {n * (1 + j - n) + i}] += d{i}_{j}*slope[{j - n}]" for i, j in partials if j >= n]
    head = [f"{symbol} = p[{i}]" for i, symbol in enumerate(equations.parameters)]
    return [*head, "for e in range(blocks):", *(f"    {line}" for line in block), "return out"]


@cache
def _compiled_library() -> dict[str, Any]:
    import numba

    return {name: function if name == "tanh" else numba.njit(function) for name, function in FLOATS.items()}


class Rates:
    """Interpreted at first, and compiled by Numba once the run has shown that this repays. Both round alike."""

    def __init__(self, equations: Equations, sensitivities: bool) -> None:
        self._source = _source(equations, sensitivities)
        self._interpreted = define(_ARGUMENTS, self._source, FLOATS)
        self._compiled: Callable[..., Any] | None = None
        self._lines_per_block = len(self._source) + 3 * sensitivities * len(equations.states) * len(
            equations.parameters
        )
        self._lines_run = 0

    def bind(self, p: Floats, c: Floats, slope: Floats, size: int) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """The function of (z, t, *arguments) for the experiments `c`, and its arguments."""
        arrays = (np.array(p), np.array(c).ravel(), np.array(slope), np.empty(size), len(c))
        if self._compiled is not None:
            return self._compiled, arrays
        rates, blocks = self._interpreted, len(c)
        p_list, c_list, slope_list, out = (array.tolist() for array in arrays[:4])

        def interpreted(z: Floats, t: float) -> Any:
            try:
                return rates(z.tolist(), t, p_list, c_list, slope_list, out, blocks)
            except ArithmeticError:  # NumPy's floats give inf or NaN here, as compiled code does
                return rates(z, np.float64(t), *arrays)

        return interpreted, ()

    def count(self, blocks: int) -> None:
        """Note that this many experiments' rates were evaluated."""
        self._lines_run += blocks * self._lines_per_block
        if self._compiled is None and self._lines_run > LINES_WORTH_COMPILING:
            self.compile()

    def compile(self) -> None:
        import numba

        self._compiled = numba.njit(define(_ARGUMENTS, self._source, _compiled_library()), error_model="numpy")
