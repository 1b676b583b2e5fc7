"""One method's members on one problem: which are accepted, and what they say together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from pinnbio.methods import Method
from pinnbio.methods.member import Member, on_grid
from pinnbio.problem.gates import GRID_TIMES, Gate
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats

TIE = 0.02  # in log-likelihood
LEAST_MEMBERS = 3  # for ensemble statistics


@dataclass(frozen=True)
class Judgement:
    gates: dict[str, bool]
    reasons: dict[str, str]  # for each check that failed

    @property
    def accepted(self) -> bool:
        return not self.reasons


def r_squared(problem: Problem, residuals: Floats) -> float:
    """The share of the variance, about each observable's own mean, that a fit explains."""
    data = problem.data
    means = np.bincount(data.observable, data.value) / np.bincount(data.observable).clip(1)
    total = np.square(data.value - means[data.observable]).sum()
    return float(1 - residuals @ residuals / total) if total > 0 else np.nan


def _judge(member: Member, gates: dict[str, Gate], min_r2: float | None) -> Judgement:
    problem = member.problem
    if member.residuals is None or not np.isfinite(member.nll):
        return Judgement({}, {"diverged": member.detail or "the fit is not finite"})
    reasons = {}
    if gates:
        curves = torch.as_tensor(on_grid(member.curves, problem.times(GRID_TIMES), problem.data.experiments))
        excess = {name: float(gate(curves.permute(2, 0, 1)[:, None])) for name, gate in gates.items()}
        reasons = {name: gates[name].reason(value) for name, value in excess.items() if not value <= 0}
    passed = {name: name not in reasons for name in gates}
    if min_r2 is not None and (r2 := r_squared(problem, member.residuals)) < min_r2:
        reasons["min_r2"] = f"R² is {r2:.3f}, under {min_r2:g}"
    return Judgement(passed, reasons)


class Ensemble:
    def __init__(self, method: Method, members: Sequence[Member], min_r2: float | None) -> None:
        self.method, self.members, self.problem = method, members, members[0].problem
        specs = self.problem.model.spec.gates if method.gated else {}
        gates = {name: Gate(spec, [self.problem], torch.device("cpu")) for name, spec in specs.items()}
        self.judgements = [_judge(member, gates, min_r2) for member in members]
        self.accepted = [member for member, said in zip(members, self.judgements, strict=True) if said.accepted]

    @cached_property
    def chosen(self) -> list[Member]:
        """The members that speak for the ensemble, best first: the accepted ones, or else all that finished.

        Where curves are the solver's, a member in a worse optimum is not among them.
        """
        finished = self.accepted or [member for member in self.members if np.isfinite(member.nll)]
        ranked = sorted(finished, key=lambda member: member.nll)
        return [member for member in ranked if not self.method.solved or member.nll <= ranked[0].nll + TIE]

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
    def residuals(self) -> Floats | None:
        values = [member.residuals for member in self.reported if member.residuals is not None]
        return np.mean(values, axis=0) if values else None

    @property
    def nll(self) -> float:
        return np.inf if self.residuals is None else self.problem.noise.nll(self.residuals)

    def curves(self, time: Floats, setting: Floats) -> Floats:
        """The method's fit [R, V]."""
        return np.asarray(np.mean([member.curves(time, setting) for member in self.reported], axis=0))

    def predict(self, time: Floats, setting: Floats) -> Floats:
        """The variables [R, V] where nothing was measured. Members that tie on the data may differ there."""
        if not self.chosen:
            return np.full((len(time), len(self.problem.model.variables)), np.nan)
        curves = np.array([member.curves(time, setting) for member in self.chosen])
        return (
            np.ma.median(np.ma.masked_invalid(curves), axis=0).filled(np.nan) if self.method.solved else curves.mean(0)
        )
