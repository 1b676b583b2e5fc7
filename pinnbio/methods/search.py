"""The multi-start search of `pinn` and `nls`, which widens by itself while its members disagree."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from pinnbio.methods.member import TIE, Advance, Member, Run
from pinnbio.methods.starts import Start, draw, first_starts
from pinnbio.parallel import spread
from pinnbio.problem.problem import Problem
from pinnbio.settings import Seeds, Settings
from pinnbio.solver.integrate import compile_rates
from pinnbio.solver.objective import Objective
from pinnbio.solver.shooting import Shooting

Saved = dict[str, Any]
Attempt = Callable[[Sequence[Start], Settings, Advance], list[Saved]]  # a member for each start

AGREEMENT = 3  # members in the best optimum, with fewer of which a better one may exist
TEAM = 5  # members of one problem that share a process, and with it their refinements
BATCH = 1000  # members between two checkpoints
WIDER, WIDEST = 100.0, 1e8  # the growth of the spread in each round, and its end
CANDIDATES = 8  # draws, of which a later member starts from the one that fits best
HEAVY = 100  # equations in a solve with sensitivities, from which it repays workers and compiling at once


def is_heavy(problem: Problem) -> bool:
    search = problem.model.search
    return len(search.states) * (1 + len(search.dynamic)) * len(problem.data.experiments) >= HEAVY


def _teams(starts: Sequence[Start]) -> list[list[int]]:
    """Groups are many, and keep their members together. Teams depend on nothing else, and so neither do results."""
    teams = []
    for problem, alike in groupby(range(len(starts)), lambda place: starts[place].problem):
        places = list(alike)
        size = len(places) if problem.labels else TEAM
        teams += [places[first : first + size] for first in range(0, len(places), size)]
    return teams


def refine_all(starts: Sequence[Start], finish: Callable[[int, Shooting], Member], advance: Advance) -> list[Saved]:
    """`finish` makes the member of the start at a place."""

    def work(team: list[int]) -> list[Saved]:
        shooting = Shooting(starts[team[0]].problem, starts[team[0]].best)
        return [finish(place, shooting).saved() for place in team]

    members, problem = [], starts[0].problem
    for done in spread(work, _teams(starts), partial(compile_rates, problem.model.search), is_heavy(problem)):
        members += done
        advance(len(done) / len(starts))
    return members


def _batches(starts: Sequence[Start]) -> Iterator[list[Start]]:
    batch: list[Start] = []
    for team in _teams(starts):
        batch += [starts[place] for place in team]
        if len(batch) >= (BATCH // 50 if is_heavy(batch[0].problem) else BATCH):
            yield batch
            batch = []
    yield from filter(None, [batch])


def _explains_little(member: Member) -> bool:
    assert member.score is not None
    return not member.problem.noise.r_squared(member.score.residuals) > 0.5


def _settled(members: Sequence[Member], seeds: Seeds) -> bool:
    """Whether the best optimum so far can stand.

    Members also agree on a plateau, where a parameter is so far off that it has no effect. That earns another round.
    """
    best = min(members, key=lambda member: member.value)
    if not np.isfinite(best.value):
        return False
    agreeing = sum(member.value <= best.value + TIE for member in members)
    plateau = best.idle and len(best.problem.data) > 2 * len(best.problem.model.searched)
    if agreeing < AGREEMENT or (plateau and _explains_little(best)):
        return False
    if len(members) == seeds.count:
        return agreeing >= seeds.count / 2 and not plateau
    earlier = members[: -seeds.count * seeds.patience]
    return any(member.value <= best.value + TIE for member in earlier)


def _later_starts(members: Sequence[Member], seeds: Seeds) -> list[Start]:
    """A third set out from the best optimum with some of its parameters drawn anew, and the rest from further off."""
    best, number = min(members, key=lambda member: member.value), len(members) // seeds.count
    problem, starts, objective = best.problem, [], Objective(best.problem)
    for seed in range(seeds.first + len(members), seeds.first + len(members) + seeds.count):
        random = np.random.default_rng(seed)
        wide = min(seeds.spread * WIDER ** random.integers(number // 2, number + 1), max(WIDEST, seeds.spread))
        candidates = np.array([problem.coordinates(draw(problem, random, wide)) for _ in range(CANDIDATES)])
        if best.parameters is not None and seed % 3 == 0:
            q = np.where(random.random(candidates.shape[1]) < 0.3, candidates[0], problem.coordinates(best.parameters))
            q = (q + random.normal(0, 0.5, len(q))).clip(*problem.searched.bounds)
        else:
            q = min(candidates, key=partial(objective.value, rtol=1e-4))
        starts.append(Start(problem, seed, q, WIDEST, best.value))
    return starts


def search(attempt: Attempt, problems: Sequence[Problem], run: Run) -> list[Member]:
    seeds = run.settings.seeds
    members: dict[Problem, list[Member]] = {problem: [] for problem in problems}
    starts = [start for problem in problems for start in first_starts(problem, seeds)]
    can_widen = run.widen and seeds.count >= AGREEMENT and seeds.spread > 1 and seeds.scan is None
    for number in range(1 + seeds.widen * can_widen):
        if number:
            waiting = [own for own in members.values() if len(own) == number * seeds.count]
            waiting = [
                own for own in waiting if not _settled(own, seeds) and sum(one.work for one in own) < seeds.effort
            ]

            def drawn(own: list[Member]) -> list[Start]:
                return [replace(start, problem=None) for start in _later_starts(own, seeds)]  # type: ignore[arg-type]

            later = zip(waiting, spread(drawn, waiting), strict=True)
            starts = [replace(start, problem=own[0].problem) for own, found in later for start in found]
        for rank, batch in enumerate(_batches(starts)):
            share = len(batch) / len(starts) * (0.7 * 0.3**number if can_widen else 1)
            work = partial(attempt, batch, run.settings, lambda part, share=share: run.advance(part * share))
            for start, saved in zip(
                batch, run.checkpoints.remembered(f"{run.name}-{number}-{rank}", work), strict=True
            ):
                members[start.problem].append(Member.restored(start.problem, saved))
    return [member for own in members.values() for member in own]
