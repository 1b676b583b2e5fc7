"""An unknown function, as a cubic B-spline whose coefficients are parameters. It is level beyond its range."""

from collections.abc import Sequence

import numpy as np
import sympy
from sympy import Expr

from pinnbio.model.primitives import bump, clamp
from pinnbio.model.spec import FunctionSpec
from pinnbio.shapes import Floats


def coefficient_names(name: str, function: FunctionSpec) -> list[str]:
    return [f"{name}({knot})" for knot in range(function.knots)]


def spline(function: FunctionSpec, argument: Expr, coefficients: Sequence[Expr]) -> Expr:
    low, high = function.over or (0.0, 1.0)
    place = 1 + (function.knots - 3) * clamp((argument - low) / (high - low))
    return sympy.Add(*(value * bump(place - knot) for knot, value in enumerate(coefficients)))


def differences(function: FunctionSpec) -> Floats:
    """The differences [rows, knots] of the coefficients that smoothing penalises.

    A rate in time is expected to stay as it is, and a law of a state to go on as it goes.
    """
    return np.diff(np.eye(function.knots), 1 if function.of == "t" else 2, axis=0)
