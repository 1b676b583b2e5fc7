"""The rows of functions.csv and coefficients.csv: unknown functions as curves with bands, and as splines."""

import numpy as np

from pinnbio.analysis.rows import Part
from pinnbio.ode.formulas import linearised
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats
from pinnbio.uncertainty.wald import Wald

COLUMNS = ["function", "at", "value", "low", "high"]
COEFFICIENT_COLUMNS = ["parameter", "estimate", "function", "roughness"]
POINTS = 121  # of each function's curve, which is several for each knot


def _values_and_gradients(problem: Problem, name: str, parameters: Floats, at: Floats) -> tuple[Floats, Floats]:
    """Return a function's values [T] and its gradients [T, P]. Time and every state are set to `at`."""
    model = problem.model
    full = model.full
    binding = model.binding(full, problem.data.experiments[:1])[0]
    states = np.tile(at[:, None], len(full.states))
    evaluate = linearised(full, (model.functions[name],))
    values, partials = evaluate(at, states, parameters[binding], np.zeros(len(full.conditions)))
    gradients = np.zeros((len(at), len(parameters)))
    gradients[:, binding] = partials[:, 0, len(full.states) :]
    return values[:, 0], gradients


def function_parts(problem: Problem, parameters: Floats, wald: Wald | None) -> list[Part]:
    """Return each function's curve. Its band counts the smoothness as knowledge, and widens where only that holds."""
    parts = []
    for name, function in problem.model.spec.functions.items():
        first, last = function.over or (0, 1)
        at = np.linspace(first, last, POINTS)
        values, gradients = _values_and_gradients(problem, name, parameters, at)
        half_width = np.nan if wald is None else wald.freedom().quantile * wald.se(gradients, np.zeros(POINTS))
        low = np.clip(values - half_width, *function.limits)
        high = np.clip(values + half_width, *function.limits)
        parts.append({"function": name, "at": at, "value": values, "low": low, "high": high})
    return parts


def coefficient_parts(problem: Problem, parameters: Floats) -> list[Part]:
    parts = []
    for function in problem.model.functions:
        names = list(problem.model.parameters)
        places = problem.model.coefficients(function)
        parts.append(
            {
                "parameter": [names[place] for place in places],
                "estimate": parameters[places],
                "function": function,
                "roughness": problem.priors.roughness[function],
            }
        )
    return parts
