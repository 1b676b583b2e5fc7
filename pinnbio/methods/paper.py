"""A paper's own recipe, or a generic one: an MLP for the states, trained by Adam on named loss terms."""

from collections.abc import Sequence

import numpy as np

from pinnbio.device import choose_device
from pinnbio.errors import InputError
from pinnbio.methods import nls
from pinnbio.methods.member import Advance, Member, on_grid
from pinnbio.methods.mlp import Job, train_all
from pinnbio.networks.surrogate import Frame
from pinnbio.networks.targets import sketch
from pinnbio.problem.gates import GRID_TIMES
from pinnbio.problem.problem import Problem
from pinnbio.settings import Settings
from pinnbio.shapes import Floats
from pinnbio.solver.sampler import Sampler


def pilot_curves(problem: Problem) -> Floats:
    """The observables [E, T, O] of the ODE's fit to this fold alone. Its seeds are fixed, so all members share it."""
    best = nls.best(problem)
    curves = on_grid(best.curves, problem.times(GRID_TIMES), problem.data.experiments)[..., len(problem.model.states) :]
    if not np.isfinite(curves).all():
        raise InputError("The pilot fit for the synthetic targets found no solution. Check the parameters' starts.")
    return curves


def prepare(problems: Sequence[Problem], settings: Settings) -> tuple[list[Job], dict[Problem, Floats]]:
    """The networks to train, and their folds' pilot curves."""
    recipe, jobs, pilots = settings.paper, [], {}
    for problem in problems:
        seen = problem.observing(recipe.observables)
        if any(term.kind == "synthetic" for term in recipe.terms.values()):
            pilots[seen] = pilot_curves(seen)
        equations = seen.model.full
        sampler = Sampler.grid(seen, equations, seen.times(GRID_TIMES), seen.data.experiments)
        for seed in settings.seeds.all:
            start = seen.space.draw(seed, recipe.spread or settings.seeds.spread)
            scale = sketch(seen, sampler, start)[2] if recipe.scaled else np.ones(len(equations.states))
            frame = Frame.of(seen, recipe, np.zeros_like(scale), scale)
            jobs.append(Job(problem, seen, equations, seed, seen.space.coordinates(start), frame))
    return jobs, pilots


def fit(problems: Sequence[Problem], settings: Settings, advance: Advance) -> list[Member]:
    jobs, pilots = prepare(problems, settings)
    return train_all(jobs, settings.paper, settings.loss, pilots, choose_device(settings.device), advance)
