"""The forward problem: a network's curves from the equations and the initial state, with the solver's beside them."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from pinnbio.analysis.curves import CURVE_TIMES, curve_parts
from pinnbio.analysis.rows import stacked
from pinnbio.collocation.forward import forward_outputs
from pinnbio.device import falling_back_to_cpu
from pinnbio.errors import InputError
from pinnbio.methods import METHODS
from pinnbio.mlp.jobs import NetworkJob
from pinnbio.mlp.scaling import Scaling
from pinnbio.mlp.training import train_all
from pinnbio.ode.curves import largest_gap, on_grid, solved_curves
from pinnbio.ode.formulas import SolverError
from pinnbio.optimize.member import Advance, Member, Run
from pinnbio.problem.problem import Problem
from pinnbio.recipe import Recipe, Stopping, Term
from pinnbio.settings import Settings
from pinnbio.shapes import Floats, grid_rows

REFERENCE_RTOL = 1e-12  # of the solver's curves, whose error must lie far below the network's


def solve(
    problem: Problem, parameters: Floats, settings: Settings, advance: Advance
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the curves, and each variable's largest gap from the solver's over its largest value."""
    if settings.method not in ("pinn", "paper"):
        raise InputError(f"task=solve needs a network with physics, which {settings.method} lacks. Use pinn or paper.")
    model = problem.model
    if not model.states:
        raise InputError("task=solve needs a model with states. For this model's values, use task=simulate.")
    problem = replace(problem, starts=dict(zip(model.parameters, parameters, strict=True)))
    METHODS[settings.method].check(problem)

    experiments = problem.data.experiments
    times = np.union1d(problem.times(CURVE_TIMES), problem.data.times)
    marched = [_march(problem, parameters, times, conditions) for conditions in experiments]
    if settings.method == "paper":
        states = np.array([states for states, _ in marched])
        curves = _mlp_curves(problem, parameters, times, states, settings, advance)
    else:
        curves = np.array([variables for _, variables in marched])
    solved = on_grid(partial(solved_curves, problem, parameters, rtol=REFERENCE_RTOL), times, experiments)

    time, conditions = grid_rows(times, experiments)
    columns = {"value": curves.reshape(len(time), -1), "ode": solved.reshape(len(time), -1)}
    predictions = stacked(curve_parts(problem, settings.method, time, conditions, **columns))
    kinds = ["state"] * len(model.states) + ["observable"] * len(model.observables)
    gaps = largest_gap(solved, curves)
    metrics = pd.DataFrame(
        {"method": settings.method, "kind": kinds, "variable": model.variables, "ode_mismatch": gaps}
    )
    return predictions, metrics


def _march(problem: Problem, parameters: Floats, times: Floats, conditions: Floats) -> tuple[Floats, Floats]:
    """Return the default network's states [T, X] and variables [T, V] in the experiment with these conditions [C]."""
    full = problem.model.full
    equations = replace(full, outputs=(*full.states, *full.outputs))
    try:
        outputs = forward_outputs(problem, equations, parameters, conditions, times)
    except SolverError as error:
        raise InputError(f"The equations cannot be solved: {error}. Check them and the parameters.") from None
    return outputs[:, : len(full.states)], outputs[:, len(full.states) :]


def _mlp_curves(
    problem: Problem, parameters: Floats, times: Floats, states: Floats, settings: Settings, advance: Advance
) -> Floats:
    """Train the recipe's MLPs, and return their mean variables [E, T, V]. The `states` [E, T, X] set their scales."""
    recipe = _forward_recipe(settings.paper)
    peaks = np.abs(states).max(axis=(0, 1))
    scaling = Scaling.of(problem, recipe, states[:, 0].mean(axis=0), np.where(peaks > 0, peaks, 1))
    start = problem.space.coordinates(parameters)
    jobs = [
        NetworkJob(problem, problem, problem.model.full, seed, start, scaling, settings.loss)
        for seed in settings.seeds.all
    ]

    def train_on(device: str) -> list[Member]:
        return train_all(jobs, recipe, {}, Run(settings.model_copy(update={"device": device}), advance))

    members, _ = falling_back_to_cpu(train_on, settings.device, may_fall_back=settings.device == "auto")

    experiments = problem.data.experiments
    curves = [on_grid(member.network, times, experiments) for member in members if member.network]
    if not curves:
        return np.full((len(experiments), len(times), len(problem.model.variables)), np.nan)
    return np.asarray(np.mean(curves, axis=0))


def _forward_recipe(recipe: Recipe) -> Recipe:
    """Return the recipe with its physics and initial terms alone, and with the parameters held."""
    terms = {
        name: term.model_copy(update={"at": "random"})
        for name, term in recipe.terms.items()
        if term.kind in ("physics", "initial")
    }
    if not any(term.kind == "initial" for term in terms.values()):
        terms["initial"] = Term(kind="initial")
    return recipe.model_copy(update={"terms": terms, "parameter_rate": 0.0, "validation": 0.0, "stopping": Stopping()})
