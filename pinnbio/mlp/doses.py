"""Doses for an MLP, which can itself neither jump nor turn a corner.

All doses so far are added to its output, so the states jump exactly. What remains for the network is continuous but
has a corner at each dose, so it gets one more input that has those corners too.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pinnbio.errors import InputError
from pinnbio.mlp.arguments import Experiments
from pinnbio.mlp.formulas import Formulas
from pinnbio.model.equations import Equations, free_symbols
from pinnbio.ode.formulas import SolverError
from pinnbio.ode.sampler import Sampler
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats

# After each dose the further input is phase * (1 - phase)², which peaks at 4/27. This makes its height 1.
BUMP_FACTOR = 27 / 4
# The phase runs from 0 to 1 until the next dose or, after a single dose, over this share of the time span.
SINGLE_DOSE_SHARE = 0.25
# A dose counts from this share of the largest time after its own, so that despite float32's rounding a sample at a
# dose's time is read before it.
DOSE_DELAY = 1e-6


def timed_by_conditions(equations: Equations) -> bool:
    """Return whether experiments may differ in when their doses are given."""
    timing = free_symbols(part for jump in equations.jumps for part in jump.timing)
    return bool(timing & set(equations.conditions))


def _timings(equations: Equations, problem: Problem, experiments: Floats) -> Floats:
    """Return each jump's first time, period and count [E, J, 3], from the solver's schedule."""
    sampler = Sampler.grid(problem, equations, np.array([problem.horizon]), experiments)
    table = np.zeros((len(sampler.experiments), len(equations.jumps), 3))
    try:
        for experiment, (timings, jumps) in enumerate(sampler.timings(problem.space.start)):
            table[experiment, jumps] = timings
    except SolverError as error:
        raise InputError(f"The doses cannot be given: {error}. Check their times.") from None
    return table[sampler.experiment]


class Doses:
    """The jumps of a model that has some, whose times no parameter moves. Places are [1 + C, B, N].

    A place takes the times of the nearest of its member's experiments, or of the `experiments` [E, C] if given.
    """

    def __init__(
        self, equations: Equations, problems: Sequence[Problem], like: Tensor, experiments: Floats | None = None
    ) -> None:
        needed = slice(None) if timed_by_conditions(equations) else slice(1)  # or one experiment stands for all
        known = {one: one.data.experiments[needed] if experiments is None else experiments for one in problems}
        self._experiments = Experiments(known, problems, like)
        timings = like.new_tensor(self._experiments.stack(partial(_timings, equations)))
        self._timings = timings.permute(3, 2, 0, 1)  # [3, J, B, E]
        origin = like.new_tensor([[problem.model.initial_time] for problem in problems])
        horizon = like.new_tensor([[problem.horizon] for problem in problems])
        self._delay = DOSE_DELAY * torch.maximum(origin.abs(), horizon.abs())
        self._single_length = SINGLE_DOSE_SHARE * (horizon - origin)
        amounts = [
            after - before
            for jump in equations.jumps
            for before, after in zip(equations.states, equations.after(jump), strict=True)
        ]
        self._amounts = Formulas(equations, amounts)

    def _progress(self, places: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return for each jump [J, B, N] how often it has happened, the time since its last, and its bump's length."""
        t = places[0]
        timings = self._timings
        if timings.shape[-1] > 1:
            timings = timings.gather(3, self._experiments.nearest(places).expand(*timings.shape[:2], -1, -1))
        first, every, count = timings
        given = ((t - first - self._delay) / every).ceil().clamp_min(0).minimum(count)
        return given, t - first - (given - 1) * every, every.where(count > 1, self._single_length)

    def corners(self, places: Tensor) -> tuple[Tensor, Tensor]:
        """Return the network's further input [B, N], and its derivative by time."""
        given, since, length = self._progress(places)
        phase = (since / length).clamp(0, 1).where(given > 0, 1)
        bumps = BUMP_FACTOR * phase * (1 - phase) ** 2
        slopes = BUMP_FACTOR * (1 - phase) * (1 - 3 * phase) / length
        return bumps.sum(0), slopes.sum(0)

    def added_to(self, x: Tensor, places: Tensor, p: Tensor, c: Tensor) -> Tensor:
        """Return the network's continuous states `x` [X, B, N] plus every dose so far."""
        given, _, _ = self._progress(places)
        amounts = self._amounts(places[0], x, p, c).unflatten(0, (len(given), -1))
        return x + (amounts * given[:, None]).sum(0)
