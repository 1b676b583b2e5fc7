"""Multi-start shooting: descents through the solver, from the same starts as the networks."""

from collections.abc import Sequence

from pinnbio.optimize.member import Advance, Member, Run, best_of
from pinnbio.optimize.search import Chunk, search, shoot_once
from pinnbio.problem.problem import Problem
from pinnbio.settings import Settings


def _fit_chunks(chunks: Sequence[Chunk], run: Run, advance: Advance) -> list[list[Member]]:
    members = shoot_once(chunks, run)
    advance(1.0)
    return members


def fit(problems: Sequence[Problem], run: Run) -> list[Member]:
    return search(_fit_chunks, problems, run)


def reference_members(problem: Problem) -> list[Member]:
    """Return the members of a search from the default seeds, as a reference that no setting moves."""
    return fit([problem], Run(Settings(), widen=True))


def best(problem: Problem) -> Member:
    return best_of(reference_members(problem))
