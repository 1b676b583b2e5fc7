"""Multi-start shooting: descents through the solver, from the same starts as the networks."""

from collections.abc import Sequence

from pinnbio.optimize.member import Advance, Member, Run, Saved
from pinnbio.optimize.search import refine_all, search, shot
from pinnbio.optimize.starts import Start
from pinnbio.problem.problem import Problem
from pinnbio.settings import Settings


def _attempt(starts: Sequence[Start], _: Settings, advance: Advance) -> list[Saved]:
    return refine_all(starts, lambda team, shooting: [shot(starts[place], shooting) for place in team], advance)


def fit(problems: Sequence[Problem], run: Run) -> list[Member]:
    return search(_attempt, problems, run)


def best(problem: Problem) -> Member:
    """The best fit from the default seeds, as a reference that no setting moves."""
    return min(fit([problem], Run(Settings())), key=lambda member: member.value)
