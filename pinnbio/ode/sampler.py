"""A model's outputs at scattered points: the measurements, or a grid of times and experiments."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pinnbio.data.inputs import Signal, with_inputs
from pinnbio.model.equations import Equations
from pinnbio.ode.course import Course, MovingJump, is_scheduled
from pinnbio.ode.formulas import SolverError, formulas_of, linearised
from pinnbio.ode.integrate import CALL, MAX_STEPS, TOLERANCE, Trajectory, first_sizes, solve
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, Ints, distinct_rows, grid_rows, rows_of

# Experiments solved as one system share the cost of each call from LSODA, but also its smallest step.
EXPERIMENTS_PER_SOLVE = 8
SEARCHING = 1e-6  # a tolerance that only the trial steps of a search use


@dataclass(frozen=True)
class Block:
    settings: Floats
    signals: list[Signal]
    binding: Ints
    times: Floats
    rows: Ints
    place: tuple[Ints, Ints]  # each row's time and experiment within the block


class Sampler:
    """Every output of `equations` at the rows `time` [R] and `setting` [R, C].

    Parameters `p` are those of the model that the equations take, in the model's order.
    """

    def __init__(
        self, problem: Problem, equations: Equations, time: Floats, conditions: Floats, searching: bool = False
    ) -> None:
        """While `searching`, each solve prepares the next, so values depend on their order within the tolerance."""
        self._searching = searching
        self.equations, self.time, self.conditions, self._problem = equations, time, conditions, problem
        self.work = 0  # a measure of the time spent solving that is the same on every machine
        settings, experiment = distinct_rows(conditions)
        binding = problem.model.binding(equations, settings)
        self._binding, self._conditions = binding[experiment], np.empty((len(time), len(equations.conditions)))
        together = 1 if is_scheduled(equations) else EXPERIMENTS_PER_SOLVE
        block_of, within = np.divmod(experiment, together)
        self._blocks, self._last = [], dict[int, Trajectory]()
        for number, rows in enumerate(rows_of(block_of)):
            times, at = np.unique(np.append(problem.model.initial_time, time[rows]), return_inverse=True)
            own = slice(number * together, (number + 1) * together)
            signals = problem.signals(settings[own][0])
            self._conditions[rows] = with_inputs(settings[own][0], signals, time[rows]) if signals else conditions[rows]
            self._blocks.append(Block(settings[own], signals, binding[own], times, rows, (at[1:], within[rows])))

    @classmethod
    def grid(cls, problem: Problem, equations: Equations, times: Floats, settings: Floats) -> "Sampler":
        """Rows that reshape to [E, T]."""
        return cls(problem, equations, *grid_rows(times, settings))

    def courses(self, p: Floats, slope: Floats | None = None) -> Iterator[tuple[Block, Course]]:
        origin, steady = self._problem.model.initial_time, dict[bytes, Floats]()
        for block in self._blocks:
            own = None if slope is None else slope[block.binding]
            yield block, Course(self.equations, origin, block.settings, block.signals, p[block.binding], own, steady)

    def initial(self, p: Floats) -> Floats:
        """Each row's initial states [R, X], by their formulas alone."""
        blank, origin = np.zeros((len(self.time), len(self.equations.states))), self._problem.model.initial_time
        return formulas_of(self.equations, self.equations.initial)(origin, blank, p[self._binding], self._conditions)

    def states(self, p: Floats, slope: Floats | None = None, rtol: float = TOLERANCE) -> Floats:
        """The rows [R, 1 + D, X] of the trajectories."""
        blocks = 1 if slope is None else 1 + len(self.equations.dynamic)
        z = np.empty((len(self.time), blocks, len(self.equations.states)))
        for number, (block, course) in enumerate(self.courses(p, slope)):
            size, most = first_sizes(course, self._problem), MAX_STEPS
            if self._searching and (last := self._last.get(number)):
                # A search moves in small steps: what was tiny is likely to be so again, and a solution that takes
                # far longer than the last is not worth waiting for.
                size = np.minimum(size, np.maximum(last.needed, 1e-3 * last.size))
                most = min(most, 500 + 4 * last.steps) if rtol >= SEARCHING else most
            try:
                self._last[number] = trajectory = solve(course, block.times, size, rtol, most)
            except SolverError:
                self.work += most * (course.start.size + CALL)
                raise
            z[block.rows], self.work = trajectory.z[block.place], self.work + trajectory.work
        return z

    def outputs(self, states: Floats, p: Floats) -> Floats:
        """The outputs [R, outputs] at the states [R, X]."""
        return formulas_of(self.equations, self.equations.outputs)(
            self.time, states, p[self._binding], self._conditions
        )

    def values(self, p: Floats, rtol: float = TOLERANCE) -> Floats:
        return self.outputs(self.states(p, rtol=rtol)[:, 0], p)

    def linearise(self, p: Floats, slope: Floats, rtol: float = TOLERANCE) -> tuple[Floats, Floats]:
        """The outputs, and their derivatives [R, outputs, slots] by coordinates in which d p / d q = `slope`."""
        equations, count = self.equations, len(self.equations.states)
        try:
            z = None if equations.has_moving_jump else self.states(p, slope, rtol)
        except MovingJump:
            z = None
        if z is None:
            # Each row takes one parameter of a slot, so all of a slot's parameters can be moved at once.
            slots = [np.isin(np.arange(len(p)), places) for places in self._binding.T]
            return self.values(p, rtol), np.stack([self._difference(p, slope * slot, rtol) for slot in slots], axis=-1)
        values, partials = linearised(equations, equations.outputs)(
            self.time, z[:, 0], p[self._binding], self._conditions
        )
        with np.errstate(all="ignore"):
            derivatives = partials[..., count:] * slope[self._binding][:, None]
            derivatives[..., equations.dynamic] += partials[..., :count] @ z[:, 1:].swapaxes(1, 2)
        return values, derivatives

    def by_parameter(self, derivatives: Floats, count: int) -> Floats:
        """From derivatives [rows, ..., slots] of the first rows to those by all `count` parameters."""
        if count == derivatives.shape[-1]:
            return derivatives
        spread = np.zeros((*derivatives.shape[:-1], count))
        places = self._binding[: len(spread)].reshape(len(spread), *[1] * (spread.ndim - 2), -1)
        np.put_along_axis(spread, places, derivatives, axis=-1)
        return spread

    def _difference(self, p: Floats, direction: Floats, rtol: float) -> Floats:
        tolerance = max(rtol / 100, 1e-11)
        step = 0.5 * tolerance ** (1 / 3)
        ahead, behind = (self.values(p + sign * step * direction, tolerance) for sign in (1, -1))
        return (ahead - behind) / (2 * step)
