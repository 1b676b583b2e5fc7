"""The default method: a network finds the basin, and least squares through the solver finds its floor."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pinnbio.collocation.attempts import Stage, attempt, stages_of
from pinnbio.collocation.residuals import TERMS
from pinnbio.device import choose_device
from pinnbio.methods import nls
from pinnbio.optimize.member import TIE, Advance, Member, Run, Saved, refined
from pinnbio.optimize.search import refine_all, search, shot
from pinnbio.optimize.shooting import Shooting
from pinnbio.optimize.starts import Start
from pinnbio.optimize.widening import AGREEMENT, explains_little
from pinnbio.problem.problem import Problem
from pinnbio.settings import PinnSettings, Settings

MAX_UNKNOWNS = 1024  # output weights per experiment, past which a network is not widened
RESOLVED = 1e-6  # a roughness below which a wider network has nothing to add
CLOSE_FIT, LOOSE_FIT = 0.003, 0.25  # of the data loss of a flat line
PATTERN = 0.3  # a correlation of neighbouring residuals, below which they look like noise


@dataclass
class _Search:
    """One member's attempts, each with what the solver made of it."""

    stage: Stage
    members: list[Member] = field(default_factory=list)
    value: float = np.inf  # of the best
    settled: bool = False

    def refine(self, shooting: Shooting, from_start: bool = False) -> None:
        """A fit settles the search if it is close, or if it is fair and either leaves only noise or is found twice."""
        targets, start, last = self.stage.targets, self.stage.start, self.stage.attempts[-1]
        warps = [segment.warp for segment in targets.segments]
        warp = np.array([[one.origin, one.span, one.bend] for one in warps])[0 if len(set(warps)) == 1 else ...]
        member = Member(
            start.problem,
            start.seed,
            detail="refined from its start, not from its network" * from_start,
            history=dict(zip(TERMS, last.history.T, strict=True)),
            weights={"output_weights": last.weights, "warp": warp},
        )
        self.members.append(member := refined(member, shooting, start.q if from_start else last.q))
        if member.score is not None and member.value < self.value + TIE:
            cost, pattern = targets.misfit(member.score.predicted)
            confirmed = pattern < PATTERN or member.value > self.value - TIE
            self.settled = cost < (LOOSE_FIT if confirmed else CLOSE_FIT) and not explains_little(member)
            self.value = min(self.value, member.value)

    def next_width(self, widths: Sequence[int]) -> int | None:
        """A wider network follows one that was too narrow. Any other gets one more attempt."""
        attempts = self.stage.attempts
        width, most = attempts[-1].weights.shape[-1], MAX_UNKNOWNS / len(self.stage.guess.scale)
        wider = next((one for one in widths if width < one <= most), None)
        if self.settled:
            return None
        return wider if wider and attempts[-1].roughness > RESOLVED else width if len(attempts) == 1 else None

    def outcome(self) -> Member:
        first = next(one for one in self.members if one.value <= self.value + 1e-3)
        return replace(first, work=sum(one.work for one in self.members))


def _agreed(searches: Sequence[_Search]) -> list[_Search]:
    """Those of a group that share the best fit and owe it to no lack of neurons, if they are half of all."""
    best = min(one.value for one in searches)
    leading = [one for one in searches if one.value < best + TIE]
    sound = [one for one in leading if one.settled or one.stage.attempts[-1].roughness < RESOLVED]
    return sound if searches[0].stage.start.problem.labels and len(sound) >= max(len(searches) / 2, AGREEMENT) else []


def _finish(stages: Sequence[Stage], shooting: Shooting, settings: PinnSettings) -> list[Member]:
    """Members that their first network does not settle try further ones, and at last their start.

    Groups are many. One whose members agree trains no further networks, and if that fit is settled, its other members
    stay where their networks left them, unless they fit better.
    """
    pending, agreed = (searches := list(map(_Search, stages))), list[_Search]()
    while pending and not agreed:
        for one in sorted(pending, key=lambda one: one.stage.attempts[-1].loss):
            one.refine(shooting)
            agreed = _agreed(searches)
            if any(other.settled for other in agreed):
                shooting.hurry(agreed[0].value)
        widths = {one.stage: width for one in pending if not agreed and (width := one.next_width(settings.widths))}
        attempt(widths, settings.steps)
        pending = [one for one in pending if one.stage in widths]
    for one in () if any(one.settled for one in agreed) else searches:
        if not one.settled:
            one.refine(shooting, from_start=True)
    return [one.outcome() for one in searches]


def _members(starts: Sequence[Start], settings: Settings, advance: Advance) -> list[Saved]:
    """A tether, or an earlier optimum, leads a later member to a basin in place of a network."""
    fresh = [place for place, start in enumerate(starts) if not (start.tether or start.following)]
    stages = dict(zip(fresh, stages_of([starts[place] for place in fresh]), strict=True))
    widths = {stage: stage.first_width(settings.pinn.widths) for stage in stages.values()}
    attempt(widths, settings.pinn.steps, choose_device(settings.device))
    advance(0.5)

    def finish(team: Sequence[int], shooting: Shooting) -> list[Member]:
        led = iter(_finish([stages[place] for place in team if place in stages], shooting, settings.pinn))
        return [next(led) if place in stages else shot(starts[place], shooting) for place in team]

    return refine_all(starts, finish, lambda share: advance(share / 2))


def fit(problems: Sequence[Problem], run: Run) -> list[Member]:
    if problems and not problems[0].model.states:  # Without an ODE, a network has nothing to solve.
        return nls.fit(problems, run)
    return search(_members, problems, run)
