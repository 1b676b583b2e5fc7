"""An MLP as a function from time and conditions to states: the scaling on either side of the bare network."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from pinnbio.mlp.architecture import Architecture
from pinnbio.mlp.arguments import Arguments
from pinnbio.mlp.doses import Doses, timed_by_conditions
from pinnbio.mlp.formulas import Formulas
from pinnbio.mlp.network import Passes
from pinnbio.mlp.scaling import InputMap, Scaling, logged_inputs
from pinnbio.model.equations import Equations
from pinnbio.problem.problem import Problem
from pinnbio.recipe import Training
from pinnbio.shapes import Floats


class FormulaArguments(NamedTuple):
    """What the model's formulas take, at N places."""

    t: Tensor  # [B, N]
    x: Tensor  # [X, B, N]
    p: Tensor  # [slots, B, N or 1]
    c: Tensor  # [C + inputs, B, N]


def _last(values: Tensor, count: int) -> Tensor:
    """Return the last `count` entries, which may be none, along the last axis."""
    return values[..., values.shape[-1] - count :]


class Surrogate:
    """A place is a time and the conditions. Tensors list their quantities first: places are [1 + C, B, N]."""

    def __init__(
        self,
        equations: Equations,
        problems: Sequence[Problem],
        training: Training,
        scalings: Sequence[Scaling],
        like: Tensor,
        experiments: Floats | None = None,
    ) -> None:
        """Tensors take the precision and the device of `like`. Any `experiments` [E, C] time the doses."""
        conditions = problems[0].model.conditions
        self.equations = equations
        self.arguments = Arguments(equations, problems, like)
        self._doses = Doses(equations, problems, like, experiments) if equations.jumps else None
        # Whether the model holds only in real experiments, and not between their conditions.
        self.discrete = self.arguments.discrete or timed_by_conditions(equations)
        self.outputs = Formulas(equations, equations.outputs)
        self._output_kind = training.output

        inputs = 1 + len(conditions) + (1 if self._doses else 0)
        self.architecture = Architecture.of(training, inputs, len(equations.states))

        def stacked(arrays: Sequence[Floats]) -> Tensor:
            return like.new_tensor(np.array(arrays)).T[..., None]

        self.low = stacked([scaling.low for scaling in scalings])  # [1 + C, B, 1]
        self.high = stacked([scaling.high for scaling in scalings])
        self.offset = stacked([scaling.offset for scaling in scalings])  # [X, B, 1]
        self.scale = stacked([scaling.scale for scaling in scalings])

        logged = torch.tensor(logged_inputs(problems[0], training), device=like.device)[:, None, None]
        self._input_map = InputMap(training, self.low, self.high, logged, torch)

    def input_rows(self, places: Tensor, directions: Tensor) -> Tensor:
        """Return the rows [B, N + n, inputs]. The last n places get tangents in the `directions` [1 + C, 1, n]."""
        count = directions.shape[-1]
        inputs = self._input_map(places)
        tangents = directions * self._input_map.slopes(_last(places, count))
        if self._doses:
            corners, slopes = self._doses.corners(places)
            inputs = torch.cat([inputs, corners[None]])
            tangents = torch.cat([tangents, directions[:1] * _last(slopes, count)])
        return torch.cat([inputs, tangents], dim=-1).permute(1, 2, 0).contiguous()

    def continuous_states(self, rows: Tensor, points: int) -> tuple[Tensor, Tensor]:
        """Return the states without their doses [X, B, points] and their tangents [X, B, n], from the output rows."""
        values, tangents = rows.permute(2, 0, 1).contiguous().tensor_split([points], dim=-1)
        carriers = _last(values, tangents.shape[-1])
        if self._output_kind == "abs":
            values = values.abs()
            tangents = tangents * carriers.detach().sign()
        elif self._output_kind == "softplus":
            values = softplus(values)
            tangents = tangents * carriers.sigmoid()
        return self.offset + self.scale * values, self.scale * tangents

    def formula_arguments(self, places: Tensor, continuous: Tensor, parameters: Tensor) -> FormulaArguments:
        """Return what formulas take at these places, from the continuous states and all the parameters [P, B, 1]."""
        p, c = self.arguments(places, parameters)
        x = self._doses.added_to(continuous, places, p, c) if self._doses else continuous
        return FormulaArguments(places[0], x, p, c)

    def evaluate(self, flat: Tensor, parameters: Tensor, places: Tensor) -> Tensor:
        """Return the equations' outputs [outputs, B, N] at these places, for networks with the weights `flat`."""
        points = places.shape[-1]
        no_directions = places[:, :1, :0]
        passes = Passes(self.architecture, len(flat), points, 0, flat)
        rows = passes.forward(flat, self.input_rows(places, no_directions))
        continuous, _ = self.continuous_states(rows, points)
        return self.outputs(*self.formula_arguments(places, continuous, parameters))
