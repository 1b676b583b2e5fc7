"""What an MLP's formulas need beyond its inputs: parameters by level, measured inputs, and the jumps of doses."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pinnbio.collocation.formulas import Formulas
from pinnbio.data.inputs import with_inputs
from pinnbio.model.equations import Equations
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, padded

KINK = 6.75  # which gives the input that marks doses a height of 1
INPUT_TIMES = 4097  # an input is read from a table of this many even times


class Arguments:
    """Places are [1 + C, B, N]. With `per` or inputs, a place takes those of the experiment that is nearest to it."""

    def __init__(self, equations: Equations, problems: Sequence[Problem], like: Tensor) -> None:
        self._equations, model = equations, problems[0].model
        self._by_level = model.spec.uses("per") and bool(equations.parameters)
        self.discrete = self._by_level or bool(equations.inputs)
        self._span = like.new_tensor(
            [[[one.model.initial_time] for one in problems], [[one.horizon] for one in problems]]
        )
        if equations.jumps:
            self._timing = Formulas(equations, [part for jump in equations.jumps for part in jump.timing], torch)
            amounts = [
                new - old
                for jump in equations.jumps
                for old, new in zip(equations.states, equations.after(jump), strict=True)
            ]
            self._amounts = Formulas(equations, amounts, torch)
        if not self.discrete:
            return
        known = {one: self._known(one) for one in dict.fromkeys(problems)}
        most = max(map(len, known.values()))
        known = {one: padded(settings, most, axis=0) for one, settings in known.items()}
        self._settings = like.new_tensor(np.array([known[one] for one in problems]))  # [B, E, C]
        if self._by_level:
            binding = np.array([one.model.binding(equations, known[one]) for one in problems])
            self._binding = torch.as_tensor(binding, device=like.device).permute(2, 0, 1)
        if equations.inputs:
            tables = {
                one: [with_inputs(c[:0], one.signals(c), one.times(INPUT_TIMES)) for c in known[one]] for one in known
            }
            self._inputs = like.new_tensor(np.array([tables[one] for one in problems])).flatten(1, 2).permute(2, 0, 1)

    def _known(self, problem: Problem) -> Floats:
        if problem.inputs is None or self._by_level:
            return problem.data.experiments
        return np.unique(np.concatenate([problem.data.experiments, problem.inputs.experiments]), axis=0)

    def __call__(self, places: Tensor, p: Tensor) -> tuple[Tensor, Tensor]:
        """The parameters and the conditions, as formulas take them, from all the parameters [P, B, 1]."""
        c = places[1:]
        if not self.discrete:
            return p, c
        nearest = (c.permute(1, 2, 0)[:, :, None] - self._settings[:, None]).abs().sum(-1).argmin(-1)
        if self._by_level:
            p = p.expand(-1, -1, nearest.shape[1]).gather(
                0, self._binding.gather(2, nearest.expand(len(self._binding), -1, -1))
            )
        if self._equations.inputs:
            position = ((places[0] - self._span[0]) / (self._span[1] - self._span[0])).clamp(0, 1) * (INPUT_TIMES - 1)
            below = position.floor().clamp_max(INPUT_TIMES - 2)
            index = (nearest * INPUT_TIMES + below.long()).expand(len(self._inputs), -1, -1)
            c = torch.cat([c, self._inputs.gather(2, index).lerp(self._inputs.gather(2, index + 1), position - below)])
        return p, c

    def _progress(self, t: Tensor, c: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For each jump [J, B, N]: how often it has happened, the time since its last, and the time between two."""
        x, p = (t.expand(len(unread), -1, -1) for unread in (self._equations.states, self._equations.parameters))
        first, every, count = self._timing(t, x, p, c).unflatten(0, (-1, 3)).unbind(1)
        passed = t - first - 1e-6 * self._span.abs().amax(0)  # a sample at a dose's time is read before it
        given = (passed / every).ceil().clamp_min(0).minimum(count)
        return given, t - first - (given - 1) * every, every.where(count > 1, (self._span[1] - self._span[0]) / 4)

    def kinks(self, places: Tensor) -> tuple[Tensor, Tensor]:
        """A further input [B, N] and its slope. It is continuous but turns at each dose, like the rest of a state."""
        blank = places[:1].expand(len(self._equations.inputs), -1, -1)
        given, since, length = self._progress(places[0], torch.cat([places[1:], blank]))
        phase = (since / length).clamp(0, 1).where(given > 0, 1)
        return (KINK * phase * (1 - phase) ** 2).sum(0), (KINK * (1 - phase) * (1 - 3 * phase) / length).sum(0)

    def dosed(self, t: Tensor, x: Tensor, p: Tensor, c: Tensor) -> Tensor:
        """The network's continuous states plus every dose so far, so that the states jump exactly at each."""
        if not self._equations.jumps:
            return x
        given = self._progress(t, c)[0]
        return x + (self._amounts(t, x, p, c).unflatten(0, (len(given), -1)) * given[:, None]).sum(0)
