"""An unknown function, as a cubic B-spline whose coefficients are parameters. It is level beyond its range.

Penalising the differences of its coefficients makes it a P-spline (Eilers and Marx, 1996).
"""

from collections.abc import Sequence

import numpy as np
import sympy
from sympy import Expr

from pinnbio.model.primitives import bump, clamp
from pinnbio.model.unknowns import FunctionSpec
from pinnbio.shapes import Floats


def coefficient_names(name: str, function: FunctionSpec) -> list[str]:
    return [f"{name}({knot})" for knot in range(function.knots)]


def spline(function: FunctionSpec, argument: Expr, coefficients: Sequence[Expr]) -> Expr:
    """Return the function's value at `argument`. Until the data have set its range, that is 0 to 1."""
    low, high = function.over or (0.0, 1.0)
    share_of_range = clamp((argument - low) / (high - low))
    # A cubic spline needs one knot beyond each end of its range.
    position = 1 + (function.knots - 3) * share_of_range
    return sympy.Add(*(coefficient * bump(position - knot) for knot, coefficient in enumerate(coefficients)))


def differences(function: FunctionSpec) -> Floats:
    """Return the differences [rows, knots] of the coefficients that smoothing penalises.

    A rate in time is expected to stay as it is, and a law of a state to go on in a straight line.
    """
    order = 1 if function.of == "t" else 2
    return np.diff(np.eye(function.knots), order, axis=0)
