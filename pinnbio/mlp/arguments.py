"""What an MLP's formulas need beyond its own inputs: the parameters of each level, and the measured inputs."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from pinnbio.data.inputs import with_inputs
from pinnbio.model.equations import Equations
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, padded

# A measured input is interpolated in a table of this many even times, far more than a network can resolve.
INPUT_TIMES = 4097


def _input_tables(problem: Problem, experiments: Floats) -> list[Floats]:
    """Return each experiment's inputs at even times [INPUT_TIMES, inputs]."""
    times = problem.times(INPUT_TIMES)
    return [with_inputs(np.empty(0), problem.signals(conditions), times) for conditions in experiments]


class Experiments:
    """Each member's experiments, given by their conditions [E, C]. Those with fewer repeat their last."""

    def __init__(self, conditions: Mapping[Problem, Floats], problems: Sequence[Problem], like: Tensor) -> None:
        most = max(map(len, conditions.values()))
        self._conditions = {problem: padded(own, most, axis=0) for problem, own in conditions.items()}
        self._problems = problems
        self._stacked = like.new_tensor(self.stack(lambda _, own: own))

    def stack(self, array_of: Callable[[Problem, Floats], object]) -> np.ndarray:
        """Stack [B, E, ...] what a function makes of each member's problem and its experiments' conditions."""
        arrays = {problem: array_of(problem, own) for problem, own in self._conditions.items()}
        return np.array([arrays[problem] for problem in self._problems])

    def nearest(self, places: Tensor) -> Tensor:
        """Return the experiment [B, N] whose conditions are nearest to those of each place [1 + C, B, N]."""
        differences = places[1:].permute(1, 2, 0)[:, :, None] - self._stacked[:, None]
        return differences.abs().sum(-1).argmin(-1)


class Arguments:
    """Finds the parameters and conditions that hold at places [1 + C, B, N], which list the time and the conditions.

    Levels and inputs exist only in real experiments. A model that has them is `discrete`, and a place then takes
    those of the experiment that is nearest to it.
    """

    def __init__(self, equations: Equations, problems: Sequence[Problem], like: Tensor) -> None:
        self._has_levels = problems[0].model.spec.uses("per") and bool(equations.parameters)
        self._has_inputs = bool(equations.inputs)
        self.discrete = self._has_levels or self._has_inputs
        if not self.discrete:
            return
        known = {problem: self._known_experiments(problem) for problem in dict.fromkeys(problems)}
        self._experiments = Experiments(known, problems, like)
        if self._has_levels:
            binding = self._experiments.stack(lambda problem, conditions: problem.model.binding(equations, conditions))
            self._binding = torch.as_tensor(binding, device=like.device).permute(2, 0, 1)  # [slots, B, E]
        if self._has_inputs:
            tables = like.new_tensor(self._experiments.stack(_input_tables))
            self._inputs = tables.flatten(1, 2).permute(2, 0, 1)  # [inputs, B, E * INPUT_TIMES]
            self._origin = like.new_tensor([[problem.model.initial_time] for problem in problems])
            self._horizon = like.new_tensor([[problem.horizon] for problem in problems])

    def _known_experiments(self, problem: Problem) -> Floats:
        """Return the conditions [E, C] that have levels and inputs. A held-out experiment still has its inputs."""
        if problem.inputs is None or self._has_levels:
            return problem.data.experiments
        return np.unique(np.concatenate([problem.data.experiments, problem.inputs.experiments]), axis=0)

    def __call__(self, places: Tensor, p: Tensor) -> tuple[Tensor, Tensor]:
        """Return the parameters and the conditions as formulas take them, from all the parameters [P, B, 1]."""
        conditions = places[1:]
        if not self.discrete:
            return p, conditions
        experiment = self._experiments.nearest(places)
        if self._has_levels:
            in_slot = self._binding.gather(2, experiment.expand(len(self._binding), -1, -1))
            p = p.expand(-1, -1, experiment.shape[1]).gather(0, in_slot)
        if self._has_inputs:
            conditions = torch.cat([conditions, self._inputs_at(places[0], experiment)])
        return p, conditions

    def _inputs_at(self, time: Tensor, experiment: Tensor) -> Tensor:
        """Interpolate the inputs [inputs, B, N] at these times in these experiments [B, N]."""
        position = ((time - self._origin) / (self._horizon - self._origin)).clamp(0, 1) * (INPUT_TIMES - 1)
        below = position.floor().clamp_max(INPUT_TIMES - 2)
        index = (experiment * INPUT_TIMES + below.long()).expand(len(self._inputs), -1, -1)
        return self._inputs.gather(2, index).lerp(self._inputs.gather(2, index + 1), position - below)
