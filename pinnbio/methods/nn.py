"""The same MLP with no physics: a regression from time and conditions to the observables."""

from collections.abc import Sequence

import numpy as np
import sympy

from pinnbio.mlp.jobs import Job, train_all
from pinnbio.mlp.surrogate import Frame
from pinnbio.model.equations import Equations
from pinnbio.optimize.member import Member, Run
from pinnbio.problem.problem import Problem
from pinnbio.recipe import Recipe, Term


def fit(problems: Sequence[Problem], run: Run) -> list[Member]:
    recipe, jobs = Recipe(**dict(run.settings.nn), terms={"data": Term(kind="data")}), []
    for problem in problems:
        seen = problem.observing(recipe.observables)
        outputs = sympy.symbols(f"x:{len(seen.model.observables)}", real=True)
        equations = Equations(outputs, (), seen.model.full.conditions, (), (), outputs)
        values = [seen.data.value[seen.data.observable == place] for place in range(len(outputs))]
        mean, spread = np.array([(one.mean(), one.std()) if len(one) else (0.0, 0.0) for one in values]).T
        # A positive output needs its zero where the observable's is.
        offset, scale = (mean, spread) if recipe.output == "linear" else (0 * mean, np.abs(mean))
        frame = Frame.of(seen, recipe, offset, scale)
        jobs += [Job(problem, seen, equations, seed, np.empty(0), frame) for seed in run.of(problem).seeds.all]
    return train_all(jobs, recipe, {}, run)
