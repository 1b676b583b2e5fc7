"""SciPy's differential evolution through the solver, polished by the same descent as the other methods."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import OptimizeResult, differential_evolution

from pinnbio.optimize.descent import COARSE
from pinnbio.optimize.member import Member, Run, Saved, refined
from pinnbio.optimize.shooting import Shooting
from pinnbio.optimize.starts import reach
from pinnbio.parallel import parallel_map
from pinnbio.problem.problem import Problem
from pinnbio.settings import Settings

MARGIN = 10  # the box reaches this much further than the other methods' starts, which may leave theirs
AGREED = 0.05  # the population's SD, in log-likelihood or in every coordinate, at which the polish takes over
FAILED = 1e100


def _evolve(settings: Settings, problem: Problem, seed: int) -> Saved:
    def collapsed(intermediate_result: OptimizeResult) -> bool:
        return bool(intermediate_result.population.std(axis=0).max() < AGREED / 5)

    shooting = Shooting(problem)
    result = differential_evolution(
        lambda q: min(shooting.objective.value(q, COARSE.rtol), FAILED),
        np.column_stack(reach(problem, settings.seeds.spread * MARGIN)),
        popsize=settings.de.population,
        maxiter=settings.de.generations,
        tol=0,
        atol=AGREED,
        callback=collapsed,
        polish=False,
        rng=seed,
    )
    return refined(Member(problem, seed), shooting, result.x).saved()


def fit(problems: Sequence[Problem], run: Run) -> list[Member]:
    jobs = [(one, run.of(one).seeds.first + rank) for one in problems for rank in range(run.settings.de.runs)]

    def work(places: range) -> list[Saved]:
        return [_evolve(run.of(jobs[place][0]), *jobs[place]) for place in places]

    members: list[Member] = []
    for saved in run.checkpoints.through(run.name, range(len(jobs) + 1), work, parallel_map):
        members.append(Member.restored(jobs[len(members)][0], saved))
        run.advance(1 / len(jobs))
    return members
