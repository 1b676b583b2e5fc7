"""What every method is given, and what it returns: one member for each problem and seed."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from pinnbio.checkpoints import Checkpoints
from pinnbio.ode.curves import Curves, on_grid, solved_curves, windowed
from pinnbio.problem.gates import Gate
from pinnbio.problem.noise import Score
from pinnbio.problem.problem import Problem
from pinnbio.settings import Settings
from pinnbio.shapes import GRID_TIMES, Floats

TIE = 0.02  # in log-likelihood: fits this close are the same for any test or interval
AGREEMENT = 3  # members in the best optimum, with fewer of which a better one may exist

Saved = dict[str, Any]  # plain values and arrays, which a checkpoint or another process can take
Polished = dict[tuple[Problem, bytes], dict[str, Any]]  # a member's new fields, by its unpolished parameters
Advance = Callable[[float], None]  # hears of each share of a method's work that is done

# What led a member to its optimum. One from an earlier optimum does not confirm that one by coming back to it.
Route = Literal["start", "network", "temporary_prior", "earlier_optimum", "evolution"]


@dataclass(frozen=True)
class Run:
    """What a method is given besides its problems."""

    settings: Settings
    advance: Advance = lambda _: None
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    name: str = ""  # of this part of the work, among the checkpoints
    widen: bool = False  # whether the search goes on while members disagree
    own: Mapping[Problem, Settings] = field(default_factory=dict)  # of a sweep's jobs, which differ in seeds and loss
    shot: dict[Hashable, list["Member"]] = field(default_factory=dict)  # descents that another method can take over
    polished: Polished = field(default_factory=dict)  # and likewise

    def of(self, problem: Problem) -> Settings:
        return self.own.get(problem, self.settings)


@dataclass(frozen=True)
class Member:
    """One fit from one seed. Parameter arrays are [P]. A member whose `status` is not "ok" has none, and no score."""

    problem: Problem
    seed: int
    status: str = "diverged"
    detail: str = ""  # why it diverged or stopped, for the user
    route: Route = "network"
    before: Floats | None = None  # the parameters that its descent started from
    parameters: Floats | None = None
    score: Score | None = None
    value: float = np.inf  # what was minimised: the negative log-likelihood, plus any priors
    idle: bool = False  # whether some parameter has lost its effect
    is_in_a_valley: bool = False  # whether parameters can move together by a factor of e, and the fit stay as good
    is_polished: bool = True  # or else its descent has gone only far enough to rank it
    solves: int = 0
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

    def failed_gates(self, gates: Mapping[str, Gate]) -> dict[str, str]:
        """Return how its curves fail each of the gates that they do not pass."""
        if not gates:
            return {}
        problem = self.problem
        curves = on_grid(windowed(problem, self.curves), problem.times(GRID_TIMES), problem.data.experiments)
        reasons = {}
        for name, gate in gates.items():
            excess = gate.excess(curves)
            if not excess <= 0:  # NaN fails too
                reasons[name] = gate.reason(excess)
        return reasons

    def saved(self) -> Saved:
        """Return all but the problem, for a member whose curves are the solver's."""
        saved = dict(vars(self))
        del saved["problem"]
        saved["score"] = None if self.score is None else vars(self.score)
        return saved

    @classmethod
    def restored(cls, problem: Problem, saved: Mapping[str, Any]) -> "Member":
        score = None if saved["score"] is None else Score(**saved["score"])
        return cls(problem, **{**saved, "score": score})


def best_of(members: Sequence[Member]) -> Member:
    return min(members, key=lambda member: member.value)
