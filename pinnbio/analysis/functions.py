"""Unknown functions: choosing their smoothness from the data, and their curves with bands."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from pinnbio.analysis.rows import Part
from pinnbio.ode.formulas import SolverError, linearised
from pinnbio.optimize.member import Member, refined
from pinnbio.optimize.shooting import Shooting
from pinnbio.parallel import parallel_map
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats
from pinnbio.uncertainty.wald import Wald

COLUMNS = ["function", "at", "value", "low", "high"]
POINTS, MAX_ROUNDS = 121, 25


def _updated(problem: Problem, wald: Wald) -> dict[str, float]:
    """One step of Fellner and Schall's rule, whose fixed point maximises the marginal likelihood."""
    leverage, roughness = np.square(wald.directions.rows).sum(axis=1), {}
    first = len(leverage) - sum(map(len, problem.priors.smoothing.values()))
    for name, rows in problem.priors.smoothing.items():
        values, old = wald.parameters[problem.model.searched], problem.priors.roughness[name]
        free = max(len(rows) - leverage[first : first + len(rows)].sum(), 1e-6)  # differences that the data decide
        size = np.abs(wald.parameters[problem.model.coefficients(name)]).max()
        roughness[name] = max(old * float(np.clip(np.sqrt(np.square(rows @ values).sum() / free), 0.2, 5)), 1e-4 * size)
        first += len(rows)
    return roughness


def _smoothed(members: Sequence[Member]) -> tuple[Mapping[str, float], list[dict[str, Any]]]:
    best = min(members, key=lambda member: member.value)
    problem, parameters = best.problem, best.parameters
    with suppress(SolverError):
        for _ in range(MAX_ROUNDS if parameters is not None else 0):
            assert parameters is not None
            roughness = _updated(problem, Wald(problem, parameters))
            if all(abs(np.log(value / problem.priors.roughness[name])) < 0.02 for name, value in roughness.items()):
                break
            changed = replace(problem, roughness=roughness)
            optimum = Shooting(changed).refine(changed.coordinates(parameters))
            problem, parameters = changed, changed.all_parameters(optimum.q)
    shooting = Shooting(problem)

    def again(member: Member) -> Member:
        if member.parameters is None:
            return member
        blank = replace(member, problem=problem, parameters=None, score=None, value=np.inf)
        return replace(refined(blank, shooting, problem.coordinates(member.parameters)), before=member.before)

    return problem.roughness, [again(member).saved() for member in members]


def smoothed(ensembles: Sequence[Sequence[Member]]) -> list[list[Member]]:
    """Each problem's members, refined again at the smoothness that the best of them calls for."""
    found = []
    for members, (roughness, saved) in zip(ensembles, parallel_map(_smoothed, ensembles), strict=True):
        problem = replace(members[0].problem, roughness=roughness)
        found.append([Member.restored(problem, one) for one in saved])
    return found


def parts(problem: Problem, parameters: Floats, wald: Wald | None) -> list[Part]:
    """The band counts the smoothness as knowledge, so it widens wherever only that holds the curve."""
    model, full, found = problem.model, problem.model.full, []
    binding = model.binding(full, problem.data.experiments[:1])[0]
    for name, function in model.spec.functions.items():
        at, gradients = (
            np.interp(np.linspace(0, 1, POINTS), (0, 1), function.over or (0, 1)),
            np.zeros((POINTS, len(parameters))),
        )
        states = np.tile(at[:, None], len(full.states))
        values, partials = linearised(full, (model.functions[name],))(
            at, states, parameters[binding], np.zeros(len(full.conditions))
        )
        gradients[:, binding], value = partials[:, 0, len(full.states) :], values[:, 0]
        reach = np.nan if wald is None else wald.freedom().quantile * wald.se(gradients, 0 * at)
        limits = (np.clip(value + side * reach, *function.limits) for side in (-1, 1))
        found.append(dict(zip(COLUMNS, [name, at, value, *limits], strict=True)))
    return found
