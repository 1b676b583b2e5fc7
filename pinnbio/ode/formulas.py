"""A system's expressions as NumPy functions."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from sympy import Expr

from pinnbio.model.equations import Equations
from pinnbio.ode.codegen import ARRAYS, function_of
from pinnbio.shapes import Floats


class SolverError(ArithmeticError):
    """The equations have no finite solution over the span at these parameters."""


class Formulas:
    """Evaluates expressions on arrays whose last axis lists the states, parameters or conditions."""

    def __init__(self, equations: Equations, expressions: Sequence[Expr]) -> None:
        self._function = function_of(equations.arguments, expressions, ARRAYS)

    def __call__(self, t: Floats | float, x: Floats, p: Floats, c: Floats) -> Floats:
        with np.errstate(all="ignore"):
            values = self._function(np.float64(t), *x.T, *p.T, *c.T)
        result = np.empty((len(x), len(values)))
        for place, value in enumerate(values):
            result[:, place] = value
        return result


class Linearised:
    """Evaluates expressions [rows, N] with their derivatives [rows, N, X + slots] by states and parameters."""

    def __init__(self, equations: Equations, expressions: Sequence[Expr]) -> None:
        entries = equations.partials(expressions)
        self._formulas = Formulas(equations, [*expressions, *entries.values()])
        self._rows, self._columns = np.array(list(entries), dtype=int).reshape(-1, 2).T
        self._shape = (len(expressions), len(equations.states) + len(equations.parameters))

    def __call__(self, t: Floats | float, x: Floats, p: Floats, c: Floats) -> tuple[Floats, Floats]:
        values = self._formulas(t, x, p, c)
        dense = np.zeros((len(x), *self._shape))
        dense[:, self._rows, self._columns] = values[:, self._shape[0] :]
        return values[:, : self._shape[0]], dense


formulas_of = lru_cache(maxsize=1024)(Formulas)
linearised = lru_cache(maxsize=1024)(Linearised)
