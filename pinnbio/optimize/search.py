"""The multi-start search of `pinn` and `nls`, which widens by itself while its members disagree."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, count, groupby, islice
from typing import Any

import numpy as np

from pinnbio.ode.integrate import compile_rates
from pinnbio.optimize.member import FOLLOWING, Advance, Member, Run, Saved, refined
from pinnbio.optimize.shooting import Shooting
from pinnbio.optimize.starts import Start, first_starts
from pinnbio.optimize.widening import goes_on, later_start
from pinnbio.parallel import cores, parallel_map
from pinnbio.problem.problem import Problem
from pinnbio.settings import Settings

Attempt = Callable[[Sequence[Start], Settings, Advance], list[Saved]]  # a member for each start
Finish = Callable[[Sequence[int], Shooting], list[Member]]  # the members of the starts at these places

TEAM, HEAVY_TEAM = 16, 4  # members of one problem that share a process, and with it their refinements
BATCH, HEAVY_BATCH = (1000, 20_000), 20  # members between two checkpoints: on a CPU or a GPU, and if heavy
HEAVY = 50  # equations in a solve with sensitivities, from which it repays workers and compiling at once


def is_heavy(problem: Problem) -> bool:
    search = problem.model.search
    return len(search.states) * (1 + len(search.dynamic)) * len(problem.data.experiments) >= HEAVY


def _teams(starts: Sequence[Start]) -> list[list[int]]:
    """Groups are many, and keep their members together. Teams depend on nothing else, and so neither do results."""
    teams = []
    for problem, alike in groupby(range(len(starts)), lambda place: starts[place].problem):
        places = list(alike)
        size = 1 if np.isfinite(starts[places[0]].best) else HEAVY_TEAM if is_heavy(problem) else TEAM
        size = 4 * TEAM if problem.labels else size
        teams += [places[first : first + size] for first in range(0, len(places), size)]
    return teams


def refine_all(starts: Sequence[Start], finish: Finish, advance: Advance) -> list[Saved]:

    def work(team: list[int]) -> list[Saved]:
        first = starts[team[0]]
        shooting = Shooting(first.problem, first.best, first.allowance)
        return [member.saved() for member in finish(team, shooting)]

    members, problem = [], starts[0].problem
    for done in parallel_map(work, _teams(starts), partial(compile_rates, problem.model.search), is_heavy(problem)):
        members += done
        advance(len(done) / len(starts))
    return members


def _later_starts(waiting: Sequence[Sequence[Member]], run: Run) -> list[Start]:
    jobs = [(own, len(own) + seed) for own in waiting for seed in run.of(own[0].problem).seeds.all]

    def prepare() -> None:
        compile_rates(waiting[0][0].problem.model.search, sensitivities=False)

    def drawn(job: tuple[Sequence[Member], int]) -> dict[str, Any]:
        start = later_start(job[0], run.of(job[0][0].problem).seeds, job[1])
        return {name: value for name, value in vars(start).items() if name != "problem"}

    if waiting and is_heavy(waiting[0][0].problem):
        prepare()
    return [
        Start(own[0].problem, **found) for (own, _), found in zip(jobs, parallel_map(drawn, jobs, prepare), strict=True)
    ]


def shot(start: Start, shooting: Shooting) -> Member:
    """The member that descends from its start through the solver alone."""
    detail = FOLLOWING if start.following else "tethered at first" * bool(start.tether)
    return refined(Member(start.problem, start.seed, detail=detail), shooting, start.q, start.tether)


def _round(attempt: Attempt, starts: Sequence[Start], run: Run, name: str, share: float) -> list[Member]:
    """A team is the least work that a checkpoint or a shard holds."""
    teams = [[starts[place] for place in team] for team in _teams(starts)]
    most = max(HEAVY_BATCH, 4 * cores()) if is_heavy(starts[0].problem) else BATCH[run.settings.device == "cuda"]

    def work(places: range) -> list[list[Saved]]:
        batch = [start for place in places for start in teams[place]]
        saved = iter(attempt(batch, run.settings, lambda part: run.advance(part * share * len(batch) / len(starts))))
        return [list(islice(saved, len(teams[place]))) for place in places]

    cuts = [*range(0, len(teams), max(most // len(teams[0]), 1)), len(teams)]
    found = chain.from_iterable(run.checkpoints.through(name, cuts, work))
    return [Member.restored(start.problem, saved) for start, saved in zip(starts, list(found), strict=True)]


def search(attempt: Attempt, problems: Sequence[Problem], run: Run) -> list[Member]:
    members: dict[Problem, list[Member]] = {problem: [] for problem in problems}
    starts = [start for problem in problems for start in first_starts(problem, run.of(problem).seeds)]
    for number in count():
        share = 0.7 * 0.3**number if run.widen else 1
        for member in _round(attempt, starts, run, f"{run.name}-{number}", share):
            members[member.problem].append(member)
        latest = dict.fromkeys(start.problem for start in starts)
        waiting = [members[one] for one in latest if run.widen and goes_on(members[one], run.of(one).seeds)]
        if not (starts := _later_starts(waiting, run)):
            break
    return [member for own in members.values() for member in own]
