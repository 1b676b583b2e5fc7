"""Doses for an MLP, which can itself neither jump nor turn a corner.

All doses so far are added to its output, so the states jump exactly. What remains for the network is continuous but
has a corner at each dose, so it gets one more input that has those corners too.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from pinnbio.collocation.formulas import Formulas
from pinnbio.model.equations import Equations
from pinnbio.problem.problem import Problem

# After each dose the further input is phase * (1 - phase)², which peaks at 4/27. This makes its height 1.
BUMP_FACTOR = 27 / 4
# The phase runs from 0 to 1 until the next dose or, after a single dose, over this share of the time span.
SINGLE_DOSE_SHARE = 0.25
# A dose counts from this share of the largest time after its own, so that despite float32's rounding a sample at a
# dose's time is read before it.
DOSE_DELAY = 1e-6


class Doses:
    """The jumps of a model that has some. Places are [1 + C, B, N]."""

    def __init__(self, equations: Equations, problems: Sequence[Problem], like: Tensor) -> None:
        self._equations = equations
        origin = like.new_tensor([[problem.model.initial_time] for problem in problems])
        horizon = like.new_tensor([[problem.horizon] for problem in problems])
        self._delay = DOSE_DELAY * torch.maximum(origin.abs(), horizon.abs())
        self._single_length = SINGLE_DOSE_SHARE * (horizon - origin)
        self._timing = Formulas(equations, [part for jump in equations.jumps for part in jump.timing], torch)
        amounts = [
            after - before
            for jump in equations.jumps
            for before, after in zip(equations.states, equations.after(jump), strict=True)
        ]
        self._amounts = Formulas(equations, amounts, torch)

    def _progress(self, places: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return for each jump [J, B, N] how often it has happened, the time since its last, and its bump's length."""
        equations = self._equations
        t = places[0]
        unread = (equations.states, equations.parameters, equations.inputs)
        x, p, inputs = (t.expand(len(quantities), -1, -1) for quantities in unread)
        first, every, count = self._timing(t, x, p, torch.cat([places[1:], inputs])).unflatten(0, (-1, 3)).unbind(1)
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
