"""The multi-start search of `pinn` and `nls`, which widens by itself while its members disagree."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from pinnbio.methods.member import FOLLOWING, Advance, Member, Run, refined
from pinnbio.methods.starts import Start, first_starts
from pinnbio.methods.widening import AGREEMENT, goes_on, later_start
from pinnbio.parallel import spread
from pinnbio.problem.problem import Problem
from pinnbio.settings import Seeds, Settings
from pinnbio.solver.integrate import compile_rates
from pinnbio.solver.shooting import Shooting

Saved = dict[str, Any]
Attempt = Callable[[Sequence[Start], Settings, Advance], list[Saved]]  # a member for each start

TEAM = 5  # members of one problem that share a process, and with it their refinements
BATCH = 1000  # members between two checkpoints
HEAVY = 50  # equations in a solve with sensitivities, from which it repays workers and compiling at once


def is_heavy(problem: Problem) -> bool:
    search = problem.model.search
    return len(search.states) * (1 + len(search.dynamic)) * len(problem.data.experiments) >= HEAVY


def _teams(starts: Sequence[Start]) -> list[list[int]]:
    """Groups are many, and keep their members together. Teams depend on nothing else, and so neither do results."""
    teams = []
    for problem, alike in groupby(range(len(starts)), lambda place: starts[place].problem):
        places = list(alike)
        size = len(places) if problem.labels else 1 if np.isfinite(starts[places[0]].best) else TEAM
        teams += [places[first : first + size] for first in range(0, len(places), size)]
    return teams


def refine_all(starts: Sequence[Start], finish: Callable[[int, Shooting], Member], advance: Advance) -> list[Saved]:
    """`finish` makes the member of the start at a place."""

    def work(team: list[int]) -> list[Saved]:
        first = starts[team[0]]
        shooting = Shooting(first.problem, first.best, first.allowance)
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


def _later_starts(waiting: Sequence[Sequence[Member]], seeds: Seeds) -> list[Start]:
    jobs = [(own, seeds.first + len(own) + rank) for own in waiting for rank in range(seeds.count)]

    def prepare() -> None:
        compile_rates(waiting[0][0].problem.model.search, sensitivities=False)

    def drawn(job: tuple[Sequence[Member], int]) -> dict[str, Any]:
        return {name: value for name, value in vars(later_start(job[0], seeds, job[1])).items() if name != "problem"}

    if waiting and is_heavy(waiting[0][0].problem):
        prepare()
    return [Start(own[0].problem, **found) for (own, _), found in zip(jobs, spread(drawn, jobs, prepare), strict=True)]


def shot(start: Start, shooting: Shooting) -> Member:
    """The member that descends from its start through the solver alone."""
    detail = FOLLOWING if start.following else "tethered at first" * bool(start.tether)
    return refined(Member(start.problem, start.seed, detail=detail), shooting, start.q, start.tether)


def search(attempt: Attempt, problems: Sequence[Problem], run: Run) -> list[Member]:
    seeds = run.settings.seeds
    members: dict[Problem, list[Member]] = {problem: [] for problem in problems}
    starts = [start for problem in problems for start in first_starts(problem, seeds)]
    can_widen = run.widen and seeds.count >= AGREEMENT and seeds.spread > 1 and seeds.scan is None

    def advance(share: float, part: float) -> None:
        run.advance(share * part)

    for number in range(1 + seeds.widen * can_widen):
        if number:
            waiting = [own for own in members.values() if len(own) == number * seeds.count and goes_on(own, seeds)]
            starts = _later_starts(waiting, seeds)
        for rank, batch in enumerate(_batches(starts)):
            share = len(batch) / len(starts) * (0.7 * 0.3**number if can_widen else 1)
            work = partial(attempt, batch, run.settings, partial(advance, share))
            for start, saved in zip(
                batch, run.checkpoints.remembered(f"{run.name}-{number}-{rank}", work), strict=True
            ):
                members[start.problem].append(Member.restored(start.problem, saved))
    return [member for own in members.values() for member in own]
