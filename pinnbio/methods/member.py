"""What every method returns: one record for each problem and seed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pinnbio.problem.measurements import Measurements
from pinnbio.problem.problem import Problem
from pinnbio.settings import Seeds
from pinnbio.shapes import Floats, grid_rows
from pinnbio.solver.integrate import TOLERANCE, SolverError
from pinnbio.solver.sampler import Sampler
from pinnbio.solver.shooting import Shooting

Advance = Callable[[float], None]  # hears of each share of a method's work that is done
Curves = Callable[[Floats, Floats], Floats]  # from times [R] and settings [R, C] to all the variables [R, V]


@dataclass(frozen=True)
class Member:
    """Parameter arrays are [P]. A member whose `status` is not "ok" has no parameters and no residuals."""

    problem: Problem
    seed: int
    status: str = "diverged"
    detail: str = ""
    before: Floats | None = None  # the parameters that refinement started from
    parameters: Floats | None = None
    residuals: Floats | None = None
    network: Curves | None = None  # set where the reported curves are the network's and not the solver's
    seen: Problem | None = None  # the problem as that network observes it
    history: Mapping[str, Floats] = field(default_factory=dict)
    trace: Mapping[str, Floats] = field(default_factory=dict)  # the parameters, along the losses' history
    snapshots: Mapping[int, Curves] = field(default_factory=dict)  # the network at earlier epochs
    thinned: Sequence[Curves] = ()  # the network under random dropout
    weights: Mapping[str, np.ndarray] = field(default_factory=dict)

    @property
    def nll(self) -> float:
        return np.inf if self.residuals is None else self.problem.noise.nll(self.residuals)

    def curves(self, time: Floats, setting: Floats) -> Floats:
        if self.network is not None:
            return self.network(time, setting)
        return solved_curves(self.problem, self.parameters, time, setting)


def solved_curves(
    problem: Problem, parameters: Floats | None, time: Floats, setting: Floats, rtol: float = TOLERANCE
) -> Floats:
    """The variables [R, V] by the solver, NaN where it fails. A state that no observable needs may fail alone."""
    model = problem.model
    curves = np.full((len(time), len(model.variables)), np.nan)
    for equations, kept in ((model.full, slice(None)), (model.search, model.searched)):
        if parameters is None:
            break
        try:
            curves[:, -len(equations.outputs) :] = Sampler(problem, equations, time, setting).values(
                parameters[kept], rtol
            )
        except SolverError:
            continue
        break
    return curves


def on_grid(curves: Curves, times: Floats, settings: Floats) -> Floats:
    """The variables [E, T, V]."""
    values = curves(*grid_rows(times, settings))
    return values.reshape(len(settings), len(times), -1)


def predicted(problem: Problem, curves: Curves, data: Measurements) -> Floats:
    """What the curves give [R] for these measurements."""
    return curves(data.time, data.setting)[np.arange(len(data)), len(problem.model.states) + data.observable]


def first_values(problem: Problem, seeds: Seeds, seed: int, spread: float | None = None) -> Floats:
    """The values [P] from which every method's member with this seed starts."""
    space = problem.space
    if seeds.scan is None:
        return space.draw(seed, spread or seeds.spread)
    step = 2 * (seed - seeds.first) / (seeds.count - 1) - 1 if seeds.count > 1 else 0
    return (space.start * (1 + seeds.scan * step)).clip(space.low, space.high)


def start_of(problem: Problem, seeds: Seeds, seed: int) -> Floats:
    """The same, as the searched coordinates [K]."""
    return problem.space.coordinates(first_values(problem, seeds, seed))[problem.model.searched]


def all_parameters(problem: Problem, q: Floats) -> Floats:
    """The values [P] at the searched coordinates `q`. The rest keep the model file's starts."""
    values = problem.space.start.copy()
    values[problem.model.searched] = problem.searched.values(q)
    return values


def refined(member: Member, shooting: Shooting, q: Floats) -> Member:
    """The member after least squares through the solver from `q`."""
    member = replace(member, before=all_parameters(member.problem, q))
    try:
        optimum = shooting.refine(q)
    except SolverError as error:
        return replace(member, status="diverged", detail=str(error))
    return replace(
        member, status="ok", parameters=all_parameters(member.problem, optimum.q), residuals=optimum.residuals
    )
