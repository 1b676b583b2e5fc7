"""Multi-start shooting: descents through the solver, from the same starts as the networks."""

from collections.abc import Sequence

from pinnbio.methods.member import Advance, Member, Run, refined
from pinnbio.methods.search import Saved, refine_all, search
from pinnbio.methods.starts import Start
from pinnbio.problem.problem import Problem
from pinnbio.settings import Settings
from pinnbio.solver.shooting import Shooting


def _attempt(starts: Sequence[Start], _: Settings, advance: Advance) -> list[Saved]:
    def finish(place: int, shooting: Shooting) -> Member:
        return refined(Member(starts[place].problem, starts[place].seed), shooting, starts[place].q)

    return refine_all(starts, finish, advance)


def fit(problems: Sequence[Problem], run: Run) -> list[Member]:
    return search(_attempt, problems, run)


def best(problem: Problem) -> Member:
    """The best fit from the default seeds, as a reference that no setting moves."""
    return min(fit([problem], Run(Settings())), key=lambda member: member.value)
