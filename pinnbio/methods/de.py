"""SciPy's differential evolution through the solver, polished by the same descent as the other methods."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.optimize import OptimizeResult, differential_evolution

from pinnbio.methods.member import Member, Run, refined
from pinnbio.methods.search import Saved
from pinnbio.methods.starts import reach
from pinnbio.parallel import spread
from pinnbio.problem.problem import Problem
from pinnbio.settings import Settings
from pinnbio.solver.descent import COARSE
from pinnbio.solver.shooting import Shooting

MARGIN = 10  # the box reaches this much further than the other methods' starts, which may leave theirs
AGREED = 0.05  # the population's SD, in log-likelihood or in every coordinate, at which the polish takes over
FAILED = 1e100


def _evolve(settings: Settings, job: tuple[Problem, int]) -> Saved:
    def collapsed(intermediate_result: OptimizeResult) -> bool:
        return bool(intermediate_result.population.std(axis=0).max() < AGREED / 5)

    (problem, seed), shooting = job, Shooting(job[0])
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
    first = run.settings.seeds.first
    jobs = [(problem, seed) for problem in problems for seed in range(first, first + run.settings.de.runs)]
    members = [run.checkpoints.load(f"{run.name}-{place}") for place in range(len(jobs))]
    missing = [place for place, saved in enumerate(members) if saved is None]
    for place, saved in zip(
        missing, spread(partial(_evolve, run.settings), [jobs[one] for one in missing]), strict=True
    ):
        members[place] = saved
        run.checkpoints.save(f"{run.name}-{place}", partial(dict, saved))
        run.advance(1 / len(missing))
    return [Member.restored(problem, saved) for (problem, _), saved in zip(jobs, members, strict=True)]
