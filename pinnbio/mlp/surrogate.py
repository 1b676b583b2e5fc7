"""An MLP as a function from time and conditions to states: the scaling on either side of it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from pinnbio.collocation.formulas import Formulas
from pinnbio.mlp.arguments import Arguments
from pinnbio.mlp.network import Architecture, Passes
from pinnbio.model.equations import Equations
from pinnbio.problem.problem import Problem
from pinnbio.recipe import Training
from pinnbio.shapes import Floats


@dataclass(frozen=True)
class Frame:
    """One member's ranges of the inputs [1 + C], time first, and the offsets and scales of its outputs [X]."""

    low: Floats
    high: Floats
    offset: Floats
    scale: Floats

    @classmethod
    def of(cls, problem: Problem, training: Training, offset: Floats, scale: Floats) -> "Frame":
        low = np.append(problem.model.initial_time, problem.data.conditions.min(axis=0))
        high = np.append(problem.horizon, problem.data.conditions.max(axis=0))
        for name, (_, top) in training.log_inputs.items():
            place = 1 + problem.model.condition(name)
            low[place], high[place] = 0, max(high[place], top)
        return cls(low, high, offset, scale) if training.scaled else cls(low, high, 0 * offset, np.ones_like(scale))


class Surrogate:
    """Tensors list their quantities first: places are [1 + C, B, N], and states [X, B, N]."""

    def __init__(
        self,
        equations: Equations,
        problems: Sequence[Problem],
        training: Training,
        frames: Sequence[Frame],
        like: Tensor,
    ) -> None:
        self.equations, self._output = equations, training.output
        self.arguments, conditions = Arguments(equations, problems, like), problems[0].model.conditions
        sizes = [1 + len(conditions) + bool(equations.jumps), *[training.width] * training.depth, len(equations.states)]
        self.architecture = Architecture(sizes, training.activation)
        self.outputs = Formulas(equations, equations.outputs, torch)
        self.low, self.high, self.offset, self.scale = (
            like.new_tensor(np.array([getattr(frame, field.name) for frame in frames])).T[..., None]
            for field in fields(Frame)
        )
        logged = [False, *(name in training.log_inputs for name in conditions)]
        self._logged = torch.tensor(logged, device=like.device)[:, None, None]
        length = self._stretch(self.high)
        self._length = torch.where(length > 0, length, 1)
        self._gain, self._shift = training.inputs[1] - training.inputs[0], -training.inputs[0]

    def _stretch(self, places: Tensor) -> Tensor:
        return torch.where(self._logged, places.log1p(), places - self.low)

    def rows(self, places: Tensor, directions: Tensor) -> Tensor:
        """The network's input rows [B, N + n, 1 + C]. The last n get tangents along `directions` [1 + C, 1, n]."""
        moving = places[..., places.shape[-1] - directions.shape[-1] :]
        inputs = self._stretch(places) * (self._gain / self._length) - self._shift
        tangents = directions * (self._gain / self._length) / torch.where(self._logged, 1 + moving, 1)
        if self.equations.jumps:
            kinks, slopes = self.arguments.kinks(places)
            inputs = torch.cat([inputs, kinks[None]])
            tangents = torch.cat([tangents, directions[:1] * slopes[:, slopes.shape[1] - moving.shape[-1] :]])
        return torch.cat([inputs, tangents], dim=-1).permute(1, 2, 0).contiguous()

    def states(self, rows: Tensor, points: int) -> tuple[Tensor, Tensor]:
        """The states [X, B, points] and their tangents [X, B, n], from the network's output rows."""
        raw, tangent = rows.permute(2, 0, 1).contiguous().tensor_split([points], dim=-1)
        moving = raw[..., points - tangent.shape[-1] :]
        if self._output == "abs":
            raw, tangent = raw.abs(), tangent * moving.detach().sign()
        elif self._output == "softplus":
            raw, tangent = softplus(raw), tangent * moving.sigmoid()
        return self.offset + self.scale * raw, self.scale * tangent

    def evaluate(self, flat: Tensor, p: Tensor, places: Tensor) -> Tensor:
        """The equations' outputs [outputs, B, N] at `places`."""
        points = places.shape[-1]
        passes = Passes(self.architecture, len(flat), points, 0, flat)
        x = self.states(passes.forward(flat, self.rows(places, places[:, :1, :0])), points)[0]
        own, c = self.arguments(places, p)
        return self.outputs(places[0], self.arguments.dosed(places[0], x, own, c), own, c)
