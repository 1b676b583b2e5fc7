"""SciPy's differential evolution through the solver, polished by least squares."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import OptimizeResult, differential_evolution

from pinnbio.methods.member import Advance, Member, refined
from pinnbio.problem.problem import Problem
from pinnbio.settings import Settings
from pinnbio.shapes import Floats
from pinnbio.solver.integrate import SolverError
from pinnbio.solver.shooting import COARSE, Shooting

MARGIN = 10  # the box reaches this much further than the other methods' starts, which may leave theirs
AGREED = 0.05  # the population's SD, in log-likelihood or in every coordinate, at which the polish takes over
FAILED = 1e100


def _evolve(shooting: Shooting, seed: int, settings: Settings) -> Floats:
    def nll(q: Floats) -> float:
        try:
            return min(shooting.noise.nll(shooting.residuals(q, COARSE.rtol)), FAILED)
        except SolverError:
            return FAILED

    def collapsed(intermediate_result: OptimizeResult) -> bool:
        return bool(intermediate_result.population.std(axis=0).max() < AGREED / 5)

    result = differential_evolution(
        nll,
        np.column_stack(shooting.space.box(settings.seeds.spread * MARGIN)),
        popsize=settings.de.population,
        maxiter=settings.de.generations,
        tol=0,
        atol=AGREED,
        callback=collapsed,
        polish=False,
        rng=seed,
    )
    return np.asarray(result.x)


def fit(problems: Sequence[Problem], settings: Settings, advance: Advance) -> list[Member]:
    members = []
    for problem in problems:
        shooting = Shooting(problem)
        for seed in range(settings.seeds.first, settings.seeds.first + settings.de.runs):
            members.append(refined(Member(problem, seed), shooting, _evolve(shooting, seed, settings)))
            advance(1 / (len(problems) * settings.de.runs))
    return members
