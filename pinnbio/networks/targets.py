"""What one problem asks of the default network: its data on the network's time axis, and its states' sizes."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinnbio.networks.layer import SKETCH, Warp
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats
from pinnbio.solver.integrate import SolverError
from pinnbio.solver.sampler import Sampler

MAX_TIMES = 512  # beyond this, neighbouring times are averaged; refinement still sees every measurement


@dataclass(frozen=True)
class Guess:
    flat: Floats  # [E, X, len(SKETCH)] hidden states stay at their initial values
    solved: Floats  # hidden states follow the solution at the member's start
    scale: Floats  # [X]


class Targets:
    """`time` is [E, T]; `value` and `weight` are [E, O, T], with weight 0 where nothing was measured.

    Replicates enter as their mean. Each observable's weights are scaled so that a flat line through it costs 1.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, data = problem, problem.data
        self.warp = Warp.fitted(problem.model.initial_time, data.time)
        slot = np.empty(len(data), dtype=int)
        for experiment in range(len(data.experiments)):
            rows = data.experiment == experiment
            times, rank = np.unique(data.time[rows], return_inverse=True)
            slot[rows] = rank * min(len(times), MAX_TIMES) // len(times)
        shape = (len(data.experiments), len(problem.model.observables), slot.max() + 1)
        precision = np.where(np.isnan(data.sd), 1.0, data.sd**-2.0)
        for observable in np.unique(data.observable):
            rows = data.observable == observable
            spread = max(data.value[rows].std(), 0.05 * np.abs(data.value[rows]).max()) or 1.0
            precision[rows] /= precision[rows].sum() * spread**2

        self._precision, self._place, self._shape = precision, (data.experiment, data.observable, slot), shape
        mass, count = self._total(precision), self._total(np.ones(len(data))).sum(axis=1)
        self.weight, self.value = np.sqrt(mass), self._mean(data.value)
        self.time = np.where(count > 0, self._total(data.time).sum(axis=1) / count.clip(1), data.time.max())

    def _total(self, values: Floats) -> Floats:
        sums = np.zeros(self._shape)
        np.add.at(sums, self._place, values)
        return sums

    def _mean(self, values: Floats) -> Floats:
        mass = self._total(self._precision)
        return self._total(self._precision * values) / np.where(mass > 0, mass, 1)

    def cost(self, residuals: Floats) -> float:
        """The network's data term for a curve with these residuals [R]."""
        return float(np.square(self.weight * self._mean(residuals)).sum())

    @cached_property
    def _sketcher(self) -> Sampler:
        problem = self.problem
        return Sampler.grid(problem, problem.model.search, self.warp.time(SKETCH), problem.data.experiments)

    def guess(self, p: Floats) -> Guess:
        """For a member that starts at `p`. A measured state follows its data in both sets of curves."""
        equations, sketcher = self.problem.model.search, self._sketcher
        flat, solved, scale = sketch(self.problem, sketcher, p)
        if not np.isfinite(sketcher.solver.outputs(sketcher.time, flat, p, sketcher.setting)).all():
            flat = solved  # such as a ratio or a logarithm of states that start at 0
        curves = np.stack([flat, solved]).reshape(2, len(self.time), len(SKETCH), -1).swapaxes(2, 3).copy()
        for observable, output in enumerate(equations.outputs):
            measured = self.weight[:, observable] > 0
            for e in np.flatnonzero(measured.any(axis=1)) if output in equations.states else ():
                at, values = self.warp.position(self.time[e, measured[e]]), self.value[e, observable, measured[e]]
                curves[:, e, equations.states.index(output)] = np.interp(SKETCH, at, values)
        return Guess(curves[0], curves[1], scale)


def sketch(problem: Problem, sampler: Sampler, p: Floats) -> tuple[Floats, Floats, Floats]:
    """The states [rows, X] held at their initial values and roughly solved at `p`, and each state's size [X].

    A size comes from the state's measurements, or else from the rough solution.
    """
    states = sampler.solver.equations.states
    flat = sampler.solver.initial(
        problem.model.initial_time, np.zeros((len(sampler.time), len(states))), p, sampler.setting
    )
    flat = solved = np.nan_to_num(flat, posinf=0, neginf=0)
    size = np.array([np.abs(problem.measured(state).value).max(initial=0) for state in states])
    if not size.all():
        with suppress(SolverError):
            solved = sampler.states(p, rtol=1e-4)[:, 0]
        size = np.where(size > 0, size, np.abs(solved).max(axis=0))
    return flat, solved, np.where(size > 0, size, sampler.typical)
