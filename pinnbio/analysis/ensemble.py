"""One method's members on one problem: which are accepted, and what they say together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinnbio.methods import Method
from pinnbio.ode.curves import on_grid, windowed
from pinnbio.optimize.member import TIE, Member
from pinnbio.problem.gates import Gate
from pinnbio.problem.noise import Score
from pinnbio.shapes import GRID_TIMES, Floats

LEAST_MEMBERS = 3  # for ensemble statistics
SAME_FIT = 1e-5  # in log-likelihood


@dataclass(frozen=True)
class Judgement:
    gates: dict[str, bool]
    reasons: dict[str, str]  # for each check that failed

    @property
    def accepted(self) -> bool:
        return not self.reasons


def _judge(member: Member, gates: dict[str, Gate], min_r2: float | None) -> Judgement:
    problem = member.problem
    if member.score is None or not np.isfinite(member.nll):
        return Judgement({}, {"diverged": member.detail or "the fit is not finite"})
    reasons = {}
    if gates:
        curves = on_grid(windowed(problem, member.curves), problem.times(GRID_TIMES), problem.data.experiments)
        excess = {name: gate.excess(curves) for name, gate in gates.items()}
        reasons = {name: gates[name].reason(value) for name, value in excess.items() if not value <= 0}
    passed = {name: name not in reasons for name in gates}
    if min_r2 is not None and (r2 := problem.noise.r_squared(member.score.residuals)) < min_r2:
        reasons["min_r2"] = f"R² is {r2:.3f}, under {min_r2:g}"
    return Judgement(passed, reasons)


def distance_from_start(member: Member) -> float:
    assert member.parameters is not None
    return float(np.linalg.norm(member.problem.coordinates(member.parameters) - member.problem.searched.centre))


class Ensemble:
    def __init__(self, method: Method, members: Sequence[Member], min_r2: float | None = None) -> None:
        self.method, self.members, self.problem = method, members, members[0].problem
        gates = {
            name: Gate(spec, [self.problem]) for name, spec in self.problem.model.spec.gates.items() if method.gated
        }
        self.judgements = [_judge(member, gates, min_r2) for member in members]
        self.accepted = [member for member, said in zip(members, self.judgements, strict=True) if said.accepted]

    @cached_property
    def chosen(self) -> list[Member]:
        """The members that speak for the ensemble, best first: the accepted ones, or else all that finished.

        Where curves are the solver's, a member in a worse optimum is not among them, and of those that fit the same,
        the one nearest to the model file's starts is first.
        """
        finished = self.accepted or [member for member in self.members if np.isfinite(member.nll)]
        ranked = sorted(finished, key=lambda member: member.value)
        if not (ranked and self.method.solved):
            return ranked
        same = [member for member in ranked if member.value <= ranked[0].value + SAME_FIT]
        nearest = min(map(distance_from_start, same))
        first = next(member for member in same if distance_from_start(member) <= nearest + 0.05)
        return [first, *(one for one in ranked if one is not first and one.value <= ranked[0].value + TIE)]

    @property
    def reported(self) -> list[Member]:
        """The members whose mean is the method's fit."""
        return self.chosen[:1] if self.method.solved else self.chosen

    @property
    def exploratory(self) -> bool:
        return len(self.accepted) < LEAST_MEMBERS

    @cached_property
    def parameters(self) -> Floats | None:
        values = [member.parameters for member in self.reported if member.parameters is not None]
        return np.mean(values, axis=0) if values else None

    @cached_property
    def score(self) -> Score | None:
        scores = [member.score for member in self.reported if member.score is not None]
        if len(scores) < 2:
            return scores[0] if scores else None
        return self.problem.noise.score(np.mean([score.predicted for score in scores], axis=0))

    @property
    def value(self) -> float:
        """What the best member minimised."""
        return self.chosen[0].value if self.chosen else np.inf

    def curves(self, time: Floats, conditions: Floats) -> Floats:
        """The method's fit [R, V]."""
        return np.asarray(np.mean([member.curves(time, conditions) for member in self.reported], axis=0))

    def predict(self, time: Floats, conditions: Floats) -> Floats:
        """The variables [R, V] where nothing was measured. Members that tie on the data may differ there."""
        if not self.chosen:
            return np.full((len(time), len(self.problem.model.variables)), np.nan)
        curves = np.array([member.curves(time, conditions) for member in self.chosen])
        return (
            np.ma.median(np.ma.masked_invalid(curves), axis=0).filled(np.nan) if self.method.solved else curves.mean(0)
        )
