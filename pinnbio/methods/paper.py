"""A paper's own recipe, or a generic one: an MLP for the states, trained by Adam on named loss terms."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from pinnbio.collocation.targets import sketch
from pinnbio.errors import InputError
from pinnbio.methods import nls
from pinnbio.mlp.jobs import NetworkJob
from pinnbio.mlp.scaling import Scaling
from pinnbio.mlp.training import train_all
from pinnbio.ode.curves import on_grid, solved_curves
from pinnbio.ode.sampler import Sampler
from pinnbio.optimize.member import Member, Run
from pinnbio.optimize.nearest import nearest_to_start
from pinnbio.optimize.starts import first_values
from pinnbio.problem.problem import Problem
from pinnbio.recipe import Recipe
from pinnbio.settings import Settings
from pinnbio.shapes import GRID_TIMES, Floats


def pilot_curves(problem: Problem) -> Floats:
    """Return the observables [E, T, O] of the ODE's fit to this fold alone, which all its members share.

    Sparse data leave many fits equally good. The pilot is the one nearest to the model's starting values.
    """
    parameters = nearest_to_start(nls.reference_members(problem))
    variables = on_grid(
        partial(solved_curves, problem, parameters), problem.times(GRID_TIMES), problem.data.experiments
    )
    observables = variables[..., len(problem.model.states) :]
    if not np.isfinite(observables).all():
        raise InputError("The pilot fit for the synthetic targets found no solution. Check the parameters' starts.")
    return observables


def _jobs(problem: Problem, seen: Problem, recipe: Recipe, settings: Settings) -> list[NetworkJob]:
    """Return a job for each seed. `seen` is the problem as the recipe observes it."""
    equations = seen.model.full
    sampler = Sampler.grid(seen, equations, seen.times(GRID_TIMES), seen.data.experiments)
    jobs = []
    for seed in settings.seeds.all:
        start = first_values(seen, settings.seeds, seed, recipe.spread)
        initial, _, scale = sketch(seen, sampler, start)
        # An untrained network gives about 0, which many formulas cannot take, so it is offset to the initial state.
        # An output that is kept positive needs its zero where the state's is.
        offset = initial.mean(axis=0) if recipe.output == "linear" else np.zeros_like(scale)
        scaling = Scaling.of(seen, recipe, offset, scale)
        jobs.append(NetworkJob(problem, seen, equations, seed, seen.space.coordinates(start), scaling, settings.loss))
    return jobs


def prepare(problems: Sequence[Problem], run: Run) -> tuple[list[NetworkJob], dict[Problem, Floats]]:
    """Return the networks to train, and their folds' pilot curves if the recipe has synthetic targets."""
    recipe = run.settings.paper
    jobs = []
    pilots = {}
    for problem in problems:
        seen = problem.observing(recipe.observables)
        if any(term.kind == "synthetic" for term in recipe.terms.values()):
            pilots[seen] = pilot_curves(seen)
        jobs += _jobs(problem, seen, recipe, run.of(problem))
    return jobs, pilots


def fit(problems: Sequence[Problem], run: Run) -> list[Member]:
    jobs, pilots = prepare(problems, run)
    return train_all(jobs, run.settings.paper, pilots, run)
