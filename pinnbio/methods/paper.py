"""A paper's own recipe, or a generic one: an MLP for the states, trained by Adam on named loss terms."""

from collections.abc import Sequence

import numpy as np

from pinnbio.collocation.targets import sketch
from pinnbio.errors import InputError
from pinnbio.methods import nls
from pinnbio.mlp.jobs import Job, train_all
from pinnbio.mlp.surrogate import Frame
from pinnbio.ode.curves import on_grid
from pinnbio.ode.sampler import Sampler
from pinnbio.optimize.member import Member, Run
from pinnbio.optimize.starts import first_values
from pinnbio.problem.problem import Problem
from pinnbio.shapes import GRID_TIMES, Floats


def pilot_curves(problem: Problem) -> Floats:
    """The observables [E, T, O] of the ODE's fit to this fold alone. Its seeds are fixed, so all members share it."""
    best = nls.best(problem)
    curves = on_grid(best.curves, problem.times(GRID_TIMES), problem.data.experiments)[..., len(problem.model.states) :]
    if not np.isfinite(curves).all():
        raise InputError("The pilot fit for the synthetic targets found no solution. Check the parameters' starts.")
    return curves


def prepare(problems: Sequence[Problem], run: Run) -> tuple[list[Job], dict[Problem, Floats]]:
    """The networks to train, and their folds' pilot curves."""
    recipe, jobs, pilots = run.settings.paper, [], {}
    for problem in problems:
        seen, settings = problem.observing(recipe.observables), run.of(problem)
        if any(term.kind == "synthetic" for term in recipe.terms.values()):
            pilots[seen] = pilot_curves(seen)
        equations = seen.model.full
        sampler = Sampler.grid(seen, equations, seen.times(GRID_TIMES), seen.data.experiments)
        for seed in settings.seeds.all:
            start = first_values(seen, settings.seeds, seed, recipe.spread)
            initial, _, scale = sketch(seen, sampler, start)
            # An untrained network gives about 0, which many formulas cannot take. The initial state is safe.
            frame = Frame.of(seen, recipe, initial.mean(axis=0) * (recipe.output == "linear"), scale)
            jobs.append(Job(problem, seen, equations, seed, seen.space.coordinates(start), frame, settings.loss))
    return jobs, pilots


def fit(problems: Sequence[Problem], run: Run) -> list[Member]:
    jobs, pilots = prepare(problems, run)
    return train_all(jobs, run.settings.paper, pilots, run)
