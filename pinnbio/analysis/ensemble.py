"""One method's members on one problem: which are accepted, and what they say together.

A member is one fit from one start.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinnbio.methods import Method
from pinnbio.ode.curves import Request, solved_curves, solved_curves_of
from pinnbio.optimize.member import TIE, Member
from pinnbio.problem.gates import Gate
from pinnbio.problem.noise import Score
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats

LEAST_MEMBERS = 3  # from which a mean and an SD over members say anything
SAME_FIT = 1e-5  # a gap in log-likelihood that is only the descent's tolerance
SAME_DISTANCE = 0.05  # a gap in search coordinates, about 5% of a value, that does not make a start nearer
SAME_VALUES = 1e-4  # a relative gap between two sets of parameters whose curves look the same


@dataclass(frozen=True)
class Judgement:
    """Which gates a member passed, and the reason for each check that it failed."""

    gates: Mapping[str, bool]
    reasons: Mapping[str, str]

    @property
    def accepted(self) -> bool:
        return not self.reasons


UNCHALLENGED = Judgement({}, {})


def _judge(member: Member, gates: Mapping[str, Gate], min_r2: float | None) -> Judgement:
    if member.score is None or not math.isfinite(member.nll):
        return Judgement({}, {"diverged": member.detail or "the fit is not finite"})
    if not gates and min_r2 is None:
        return UNCHALLENGED
    reasons = member.failed_gates(gates)
    passed = {name: name not in reasons for name in gates}
    if min_r2 is not None:
        r2 = member.problem.noise.r_squared(member.score.residuals)
        if r2 < min_r2:
            reasons["min_r2"] = f"R² is {r2:.3f}, under {min_r2:g}"
    return Judgement(passed, reasons)


def distance_from_start(member: Member) -> float:
    """Return how far a member ended from the model file's starts, in search coordinates."""
    assert member.parameters is not None
    problem = member.problem
    return float(np.linalg.norm(problem.coordinates(member.parameters) - problem.searched.centre))


def _nearest_to_start(members: Sequence[Member]) -> Member:
    """Return the first of the members that are nearest to the model file's starts."""
    if all(member.parameters is members[0].parameters for member in members):  # They share one polished optimum.
        return members[0]
    problem = members[0].problem
    values = np.array([member.parameters for member in members])[:, problem.model.searched]
    distances = np.linalg.norm(problem.searched.coordinates(values) - problem.searched.centre, axis=1)
    return members[int(np.argmax(distances <= distances.min() + SAME_DISTANCE))]


class Ensemble:
    """The members are judged by the model file's gates, and by the least R² that a recipe may ask for."""

    def __init__(self, method: Method, members: Sequence[Member], min_r2: float | None = None) -> None:
        self.method = method
        self.members = members
        self.problem = members[0].problem
        specs = self.problem.model.spec.gates if method.gated else {}
        gates = {name: Gate(spec, [self.problem]) for name, spec in specs.items()}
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
        if len(ranked) < 2 or not self.method.solved:
            return ranked
        best = ranked[0].value
        first = _nearest_to_start([member for member in ranked if member.value <= best + SAME_FIT])
        return [first, *(member for member in ranked if member is not first and member.value <= best + TIE)]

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
        if len(values) > 1:
            return np.asarray(np.mean(values, axis=0))
        return values[0] if values else None

    @cached_property
    def score(self) -> Score | None:
        scores = [member.score for member in self.reported if member.score is not None]
        if len(scores) > 1:
            return self.problem.noise.score(np.mean([score.predicted for score in scores], axis=0))
        return scores[0] if scores else None

    @property
    def value(self) -> float:
        """What the best member minimised."""
        return self.chosen[0].value if self.chosen else np.inf

    @cached_property
    def solvable(self) -> tuple[Problem, Floats] | None:
        """The problem whose observables the method reports, and the method's parameters in it, if it has any."""
        if self.parameters is None:
            return None
        seen = self.reported[0].seen
        if seen is None:
            return self.problem, self.parameters
        return seen, seen.adopt(self.problem, self.parameters)

    def has_optimum_of(self, other: "Ensemble") -> bool:
        """Return whether both methods report the solver's curves, at the same parameters."""
        if not (self.method.solved and other.method.solved) or self.parameters is None or other.parameters is None:
            return False
        return bool((np.abs(self.parameters - other.parameters) <= SAME_VALUES * np.abs(other.parameters)).all())

    def _nothing(self, time: Floats) -> Floats:
        return np.full((len(time), len(self.problem.model.variables)), np.nan)

    def curves(self, time: Floats, conditions: Floats) -> Floats:
        """Return the method's fit [R, V]."""
        curves = [member.curves(time, conditions) for member in self.reported]
        return curves[0] if len(curves) == 1 else np.asarray(np.mean(curves, axis=0))

    def ode_curves(self, time: Floats, conditions: Floats) -> Floats:
        """Return the solver's variables [R, V] at a network's parameters, or NaN if the fit itself is the solver's."""
        if self.method.solved or self.solvable is None:
            return self._nothing(time)
        return solved_curves(*self.solvable, time, conditions)

    def predict(self, time: Floats, conditions: Floats) -> Floats:
        """Return the variables [R, V] where nothing was measured. Members that tie on the data may differ there."""
        if not self.chosen:
            return self._nothing(time)
        curves = np.array([member.curves(time, conditions) for member in self.chosen])
        if self.method.solved:
            return np.asarray(np.ma.median(np.ma.masked_invalid(curves), axis=0).filled(np.nan))
        return np.asarray(curves.mean(axis=0))


def curves_of(fits: Sequence[Ensemble], rows: Sequence[tuple[Floats, Floats]]) -> list[Floats]:
    """Return each fit's `curves` at its own times and conditions. Those that are the solver's are one batch."""
    requests = {}
    for place, (fit, (time, conditions)) in enumerate(zip(fits, rows, strict=True)):
        if fit.method.solved and fit.parameters is not None:
            requests[place] = Request(fit.problem, fit.parameters, time, conditions)
    solved = dict(zip(requests, solved_curves_of(list(requests.values())), strict=True))
    return [solved[place] if place in solved else fit.curves(*rows[place]) for place, fit in enumerate(fits)]
