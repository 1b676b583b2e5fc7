"""What every method returns: one record for each problem and seed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pinnbio.checkpoints import Checkpoints
from pinnbio.ode.curves import Curves, solved_curves
from pinnbio.ode.formulas import SolverError
from pinnbio.optimize.shooting import Shooting, Tether
from pinnbio.problem.noise import Score
from pinnbio.problem.problem import Problem
from pinnbio.settings import Settings
from pinnbio.shapes import Floats

TIE = 0.02  # in log-likelihood
FOLLOWING = "set out from an earlier optimum"  # the detail of a member that does not confirm one by reaching it
NO_EFFECT = 1e-2  # in standard errors: what a factor of e in an idle parameter does to the fit

Saved = dict[str, Any]  # plain values and arrays, which a checkpoint or another process can take
Advance = Callable[[float], None]  # hears of each share of a method's work that is done


@dataclass(frozen=True)
class Run:
    """What a method is given besides its problems."""

    settings: Settings
    advance: Advance = lambda _: None
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    name: str = ""  # of this part of the work, among the checkpoints
    widen: bool = False  # whether the search goes on while members disagree
    own: Mapping[Problem, Settings] = field(default_factory=dict)  # of a sweep's jobs, which differ in seeds and loss

    def of(self, problem: Problem) -> Settings:
        return self.own.get(problem, self.settings)


@dataclass(frozen=True)
class Member:
    """Parameter arrays are [P]. A member whose `status` is not "ok" has no parameters and no score."""

    problem: Problem
    seed: int
    status: str = "diverged"
    detail: str = ""
    before: Floats | None = None  # the parameters that refinement started from
    parameters: Floats | None = None
    score: Score | None = None
    value: float = np.inf  # what was minimised: the negative log-likelihood, plus any priors
    idle: bool = False  # whether some parameter has lost its effect
    work: int = 0  # of the solver
    network: Curves | None = None  # set where the reported curves are the network's and not the solver's
    seen: Problem | None = None  # the problem as that network observes it
    history: Mapping[str, Floats] = field(default_factory=dict)
    trace: Mapping[str, Floats] = field(default_factory=dict)  # the parameters, along the losses' history
    snapshots: Mapping[int, Curves] = field(default_factory=dict)  # the network at earlier epochs
    thinned: Sequence[Curves] = ()  # the network under random dropout
    weights: Mapping[str, np.ndarray] = field(default_factory=dict)

    @property
    def nll(self) -> float:
        return np.inf if self.score is None else self.score.nll

    def curves(self, time: Floats, conditions: Floats) -> Floats:
        if self.network is not None:
            return self.network(time, conditions)
        return solved_curves(self.problem, self.parameters, time, conditions)

    def saved(self) -> Saved:
        """Of a member whose curves are the solver's."""
        own = {name: value for name, value in vars(self).items() if name != "problem"}
        return own | {"score": self.score and vars(self.score)}

    @classmethod
    def restored(cls, problem: Problem, saved: Mapping[str, Any]) -> "Member":
        return cls(problem, **{**saved, "score": saved["score"] and Score(**saved["score"])})


def refined(member: Member, shooting: Shooting, q: Floats, tether: Tether | None = None) -> Member:
    """The member after a descent through the solver from `q`."""
    problem, sampler = member.problem, shooting.objective.sampler
    member, before = replace(member, before=problem.all_parameters(q)), sampler.work
    try:
        optimum = shooting.refine(q, tether)
    except SolverError as error:
        return replace(member, status="diverged", detail=str(error), work=sampler.work - before)
    return replace(
        member,
        status="ok",
        parameters=problem.all_parameters(optimum.q),
        score=optimum.score,
        value=optimum.value,
        idle=bool((np.square(optimum.root).sum(axis=0) < NO_EFFECT**2).any()),
        work=sampler.work - before,
    )
