"""Choosing from the data how smooth each unknown function is."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from pinnbio.ode.formulas import SolverError
from pinnbio.optimize.finishing import finished
from pinnbio.optimize.member import Member, best_of
from pinnbio.optimize.shooting import refined, shoot
from pinnbio.optimize.starts import Start
from pinnbio.problem.problem import Problem
from pinnbio.uncertainty.linearising import wald_at
from pinnbio.uncertainty.wald import Wald

MAX_ROUNDS = 25  # The rule converges slowly only towards a straight line, where further rounds change nothing visible.
SETTLED = 0.02  # a change in the logarithm of every roughness that is too small to move the curve
MAX_FACTOR = 5  # by which one round changes a roughness, so that the next descent starts near its optimum
LEAST_ROUGHNESS = 1e-4  # of the largest coefficient. Any less makes the curvature singular.
LEAST_FREEDOM = 1e-6  # keeps the update finite where the data decide none of the differences


def _updated_roughness(problem: Problem, wald: Wald) -> dict[str, float]:
    """Take one step of the Fellner-Schall update, whose fixed point maximises the marginal likelihood."""
    priors = problem.priors
    leverage = wald.directions.leverage
    values = wald.parameters[problem.model.searched]
    first_row = len(leverage) - sum(len(differences) for differences in priors.smoothing.values())
    roughness = {}
    for name, differences in priors.smoothing.items():
        own_leverage = leverage[first_row : first_row + len(differences)]
        first_row += len(differences)
        decided_by_data = max(len(differences) - own_leverage.sum(), LEAST_FREEDOM)
        factor = np.sqrt(np.square(differences @ values).sum() / decided_by_data)
        factor = float(np.clip(factor, 1 / MAX_FACTOR, MAX_FACTOR))
        size = np.abs(wald.parameters[problem.model.coefficients(name)]).max()
        roughness[name] = max(priors.roughness[name] * factor, LEAST_ROUGHNESS * size)
    return roughness


def _has_settled(old: Mapping[str, float], new: Mapping[str, float]) -> bool:
    return all(abs(np.log(new[name] / old[name])) < SETTLED for name in new)


def _with_best_roughness(best: Member) -> Problem:
    """Alternate between updating the roughness and refitting. If the solver fails, the last good round stands."""
    problem = best.problem
    parameters = best.parameters
    if parameters is None:
        return problem
    with suppress(SolverError):
        for _ in range(MAX_ROUNDS):
            roughness = _updated_roughness(problem, wald_at(problem, parameters))
            if _has_settled(problem.priors.roughness, roughness):
                break
            changed = replace(problem, roughness=roughness)
            optimum = refined(changed, changed.coordinates(parameters))
            if optimum.parameters is None:
                break
            problem = changed
            parameters = optimum.parameters
    return problem


def smoothed(members: Sequence[Member]) -> list[Member]:
    """Refine one problem's members again, at the smoothness that the best of them calls for."""
    problem = _with_best_roughness(best_of(members))
    starts = [
        Start(problem, one.seed, problem.coordinates(one.parameters)) for one in members if one.parameters is not None
    ]
    again = {member.seed: member for member in finished(shoot([starts]))[0]} if starts else {}

    def updated(old: Member) -> Member:
        if old.seed not in again:
            return replace(old, problem=problem)
        new = again[old.seed]
        return replace(
            new,
            problem=problem,
            solves=old.solves + new.solves,
            route=old.route,
            before=old.before,
            history=old.history,
            weights=old.weights,
        )

    return [updated(member) for member in members]
