"""Multi-start shooting: least squares through the solver, from the same starts as the networks."""

from collections.abc import Sequence

from pinnbio.methods.member import Advance, Member, refined, start_of
from pinnbio.problem.problem import Problem
from pinnbio.settings import Settings
from pinnbio.solver.shooting import Shooting


def fit(problems: Sequence[Problem], settings: Settings, advance: Advance) -> list[Member]:
    members = []
    for problem in problems:
        shooting = Shooting(problem)
        for seed in settings.seeds.all:
            members.append(refined(Member(problem, seed), shooting, start_of(problem, settings.seeds, seed)))
            advance(1 / (len(problems) * settings.seeds.count))
    return members


def best(problem: Problem) -> Member:
    """The best fit from the default seeds, as a reference that no setting moves."""
    return min(fit([problem], Settings(), lambda _: None), key=lambda member: member.nll)
