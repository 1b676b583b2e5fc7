"""A model's outputs at scattered points: the measurements, or a grid of times and experiments."""

from dataclasses import dataclass

import numpy as np

from pinnbio.problem.equations import Equations
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, Ints, grid_rows
from pinnbio.solver.integrate import TOLERANCE, SolverError, solver_of

# Experiments solved as one system share the cost of each call from LSODA, but also its smallest step.
EXPERIMENTS_PER_SOLVE = 8


@dataclass(frozen=True)
class _Block:
    settings: Floats
    times: Floats
    rows: Ints
    place: tuple[Ints, Ints]  # each row's time and experiment within the block


class Sampler:
    """Every output of `equations` at the rows `time` [R] and `setting` [R, C]."""

    def __init__(self, problem: Problem, equations: Equations, time: Floats, setting: Floats) -> None:
        self.solver, self.time, self.setting = solver_of(equations), time, setting
        self.typical = float(np.abs(problem.data.value).max()) or 1.0
        settings, experiment = np.unique(setting, axis=0, return_inverse=True)
        block_of, within = np.divmod(experiment.ravel(), EXPERIMENTS_PER_SOLVE)
        self._blocks = []
        for block, rows in enumerate(np.split(np.argsort(block_of), np.bincount(block_of).cumsum()[:-1])):
            times, at = np.unique(np.append(problem.model.initial_time, time[rows]), return_inverse=True)
            chosen = settings[block * EXPERIMENTS_PER_SOLVE :][:EXPERIMENTS_PER_SOLVE]
            self._blocks.append(_Block(chosen, times, rows, (at[1:], within[rows])))

    @classmethod
    def grid(cls, problem: Problem, equations: Equations, times: Floats, settings: Floats) -> "Sampler":
        """Rows that reshape to [E, T]."""
        return cls(problem, equations, *grid_rows(times, settings))

    def states(self, p: Floats, slope: Floats | None = None, rtol: float = TOLERANCE) -> Floats:
        """The rows [R, 1 + P, X] of the trajectories."""
        z = np.empty((len(self.time), 1 if slope is None else 1 + len(p), self.solver.size))
        for block in self._blocks:
            trajectory = self.solver.solve(p, block.settings, block.times, self.typical, slope, rtol)
            z[block.rows] = trajectory.z[block.place]
        return z

    def values(self, p: Floats, rtol: float = TOLERANCE) -> Floats:
        """The outputs [R, outputs]."""
        return self.solver.outputs(self.time, self.states(p, rtol=rtol)[:, 0], p, self.setting)

    def linearise(self, p: Floats, slope: Floats, rtol: float = TOLERANCE) -> tuple[Floats, Floats]:
        """The outputs, and their derivatives [R, outputs, P] by coordinates in which d p / d q = `slope`."""
        if self.solver.equations.has_moving_jump:
            return self.values(p, rtol), np.stack([self._difference(p, step) for step in np.diag(slope)], axis=-1)
        z = self.states(p, slope, rtol)
        values = self.solver.outputs(self.time, z[:, 0], p, self.setting)
        return values, self.solver.observe(self.time, z, p, self.setting, slope)

    def _difference(self, p: Floats, direction: Floats, step: float = 1e-4) -> Floats:
        ahead, behind = (self.values(p + sign * step * direction, rtol=1e-11) for sign in (1, -1))
        return (ahead - behind) / (2 * step)


class Residuals:
    """The model minus the measurements, as a function of the searched parameters' coordinates."""

    def __init__(self, problem: Problem) -> None:
        self.data, self.space = problem.data, problem.searched
        self.sampler = Sampler(problem, problem.model.search, self.data.time, self.data.setting)
        self._measured = (np.arange(len(self.data)), self.data.observable)

    def __call__(self, q: Floats, rtol: float = TOLERANCE) -> Floats:
        return self._finite(self.sampler.values(self.space.values(q), rtol)[self._measured] - self.data.value)

    def linearise(self, q: Floats, rtol: float = TOLERANCE) -> tuple[Floats, Floats]:
        """The residuals [R] and their Jacobian [R, K]."""
        p = self.space.values(q)
        values, jacobian = self.sampler.linearise(p, self.space.slope(p), rtol)
        return self._finite(values[self._measured] - self.data.value), self._finite(jacobian[self._measured])

    @staticmethod
    def _finite(values: Floats) -> Floats:
        if not (np.abs(values) < 1e100).all():
            raise SolverError("an observable divides by 0, or takes the logarithm of 0 or less, at a measured time")
        return values
