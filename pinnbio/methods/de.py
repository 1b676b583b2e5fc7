"""SciPy's differential evolution through the solver, polished by the same descent as the other methods."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import OptimizeResult, differential_evolution

from pinnbio.optimize.descent import COARSE
from pinnbio.optimize.member import Member, Run, Saved
from pinnbio.optimize.objective import Objective
from pinnbio.optimize.shooting import refined
from pinnbio.optimize.starts import reach
from pinnbio.problem.problem import Problem
from pinnbio.settings import Settings
from pinnbio.shapes import Floats

MARGIN = 10  # the box reaches this much further than the other methods' starts, which may leave theirs
AGREED_VALUE = 0.05  # the population's SD in log-likelihood, at which the polish takes over
AGREED_COORDINATES = 0.01  # or its SD in every coordinate
FAILED = 1e100  # in place of an infinite value, which would spoil the first of those


def _evolve(settings: Settings, problem: Problem, seed: int) -> Member:
    objective = Objective(problem)

    def values(population: Floats) -> Floats:
        return np.minimum(objective.values(population.T, COARSE), FAILED)

    def has_collapsed(intermediate_result: OptimizeResult) -> bool:
        return bool(intermediate_result.population.std(axis=0).max() < AGREED_COORDINATES)

    result = differential_evolution(
        values,
        np.column_stack(reach(problem, settings.seeds.spread * MARGIN)),
        popsize=settings.de.population,
        maxiter=settings.de.generations,
        tol=0,
        atol=AGREED_VALUE,
        callback=has_collapsed,
        polish=False,
        rng=seed,
        vectorized=True,
        updating="deferred",
    )
    member = refined(problem, result.x, seed)
    return replace(member, route="evolution", solves=member.solves + (result.nit + 1) * len(result.population))


def fit(problems: Sequence[Problem], run: Run) -> list[Member]:
    jobs = [(one, run.of(one).seeds.first + rank) for one in problems for rank in range(run.settings.de.runs)]

    def work(places: range) -> list[Saved]:
        return [_evolve(run.of(problem), problem, seed).saved() for problem, seed in jobs[places.start : places.stop]]

    members = []
    for place, saved in enumerate(run.checkpoints.through(run.name, range(len(jobs) + 1), work)):
        members.append(Member.restored(jobs[place][0], saved))
        run.advance(1 / len(jobs))
    return members
