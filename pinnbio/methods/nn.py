"""The same MLP with no physics: a regression from time and conditions to the observables."""

from collections.abc import Sequence

import numpy as np
import sympy

from pinnbio.device import CPU, choose_device
from pinnbio.mlp import regression
from pinnbio.mlp.jobs import NetworkJob
from pinnbio.mlp.scaling import Scaling
from pinnbio.model.equations import Equations
from pinnbio.optimize.member import Member, Run
from pinnbio.problem.problem import Problem
from pinnbio.recipe import Recipe, Term


def _without_physics(problem: Problem) -> Equations:
    """Return a system with no rates or parameters, whose states are the observables themselves."""
    states = sympy.symbols(f"x:{len(problem.model.observables)}", real=True)
    conditions = problem.model.full.conditions
    return Equations(states=states, parameters=(), conditions=conditions, rates=(), initial=(), outputs=states)


def _scaling(problem: Problem, recipe: Recipe) -> Scaling:
    """Standardise each observable by its measurements. An output that is kept positive is only divided by its mean."""
    mean = np.zeros(len(problem.model.observables))
    sd = np.zeros_like(mean)
    for observable in np.unique(problem.data.observable):
        values = problem.data.value[problem.data.observable == observable]
        mean[observable] = values.mean()
        sd[observable] = values.std()
    if recipe.output == "linear":
        return Scaling.of(problem, recipe, offset=mean, scale=sd)
    return Scaling.of(problem, recipe, offset=np.zeros_like(mean), scale=np.abs(mean))


def fit(problems: Sequence[Problem], run: Run) -> list[Member]:
    recipe = Recipe(**dict(run.settings.nn), terms={"data": Term(kind="data")})
    jobs = []
    for problem in problems:
        seen = problem.observing(recipe.observables)
        equations = _without_physics(seen)
        scaling = _scaling(seen, recipe)
        for seed in run.of(problem).seeds.all:
            jobs.append(NetworkJob(problem, seen, equations, seed, np.empty(0), scaling))
    if choose_device(run.settings.device) == CPU and all(regression.can_train(problem, recipe) for problem in problems):
        return regression.train_all(jobs, recipe, run)
    from pinnbio.mlp import training  # which imports torch

    return training.train_all(jobs, recipe, {}, run)
