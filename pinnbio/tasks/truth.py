"""The true parameters of a simulation."""

import math
from collections.abc import Mapping

import numpy as np
from sympy import Expr

from pinnbio.errors import InputError, suggest
from pinnbio.model.formula import parse_formula
from pinnbio.model.model import Model
from pinnbio.model.operations import number
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats
from pinnbio.tasks.settings import Simulation


def true_values(
    problem: Problem, plan: Simulation, given: Mapping[str, float] = {}, random: np.random.Generator | None = None
) -> Floats:
    """Return the true parameters [P]: those of `plan.truth`, whose formulas may use `given`, or else the starts.

    With `random`, they are those of one curve: varied by `plan.variation`, and with its own `uniform` from -1 to 1.
    """
    model = problem.model
    values = dict(zip(model.parameters, problem.space.start, strict=True)) | dict(given)
    if random:
        values["uniform"] = random.uniform(-1, 1)
    values.setdefault("uniform", 0.0)
    _check_names(model, plan, values)

    def lookup(name: str) -> Expr:
        if name not in values:
            raise InputError(f"Unknown name '{name}' in simulate.truth. {suggest(name, values)}")
        return number(values[name])

    # Plain values are varied first, so that the formulas see this curve's own.
    plain = [name for name in values if name not in plan.truth]
    for name in [*plain, *plan.truth]:
        if name in plan.truth:
            values[name] = float(parse_formula(plan.truth[name], lookup, f"simulate.truth.{name}"))
        if random and name in plan.variation:
            values[name] *= math.exp(random.normal(0, plan.variation[name]))

    # A variation of `k` moves all its levels of `per` together.
    level_factors = {}
    for slot, sd in plan.variation.items():
        if random and slot not in values:
            level_factors[slot] = math.exp(random.normal(0, sd))

    # A truth for `k` holds for each level of `per`, such as `k[drug]`, that has none of its own.
    truth = []
    for name, (slot, _) in zip(model.parameters, model.origins, strict=True):
        inherits = slot in plan.truth and name not in plan.truth
        value = values[slot] if inherits else values[name]
        truth.append(value * level_factors.get(slot, 1.0))
    return np.array(truth)


def _check_names(model: Model, plan: Simulation, values: Mapping[str, float]) -> None:
    """Refuse a variation or a truth for something that the model does not have."""
    for name in plan.variation:
        if name not in {*values, *plan.truth, *model.slots}:
            raise InputError(f"simulate.variation: '{name}' is unknown. {suggest(name, values)}")
    parameters = {*model.parameters, *model.slots, *model.spec.parameters}
    for name in plan.truth:
        if name not in parameters:
            raise InputError(f"simulate.truth: '{name}' is no parameter. {suggest(name, model.parameters)}")
