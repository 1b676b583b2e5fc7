"""The members' problems as tensors, with the probes that several loss terms share."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from pinnbio.device import TorchDevice
from pinnbio.mlp.formulas import log_of_size
from pinnbio.mlp.probes import Probe, Response
from pinnbio.mlp.surrogate import Surrogate
from pinnbio.problem.problem import Problem
from pinnbio.recipe import Recipe
from pinnbio.shapes import GRID_TIMES, Floats, grid_rows, padded


def _measured_places(problem: Problem) -> Floats:
    return np.column_stack([problem.data.time, problem.data.conditions])


def _places_counted_from(problem: Problem) -> Floats:
    """Return the place from which each measurement counts if it is an increment, and else its own."""
    return np.column_stack([np.fmin(problem.data.since, problem.data.time), problem.data.conditions])


class Batch:
    """All that loss terms are built from, for members whose problems have equally many experiments.

    `pilots` has each problem's curves [E, T, O] for synthetic targets, if the recipe asks for those.
    """

    def __init__(
        self, problems: Sequence[Problem], surrogate: Surrogate, recipe: Recipe, pilots: Mapping[Problem, Floats]
    ) -> None:
        self.problems = problems
        self.model = problems[0].model
        self.surrogate = surrogate
        self.recipe = recipe
        self.pilots = pilots
        self.device = TorchDevice(surrogate.scale.device.type)
        self.experiments = len(problems[0].data.experiments)
        # The physics terms' rate scales follow the curves. Once this is set, they keep their next ones here for good.
        self.frozen_scales: dict[Probe, Tensor] | None = None

        self.rows = max(len(problem.data) for problem in problems)
        self.present = self.per_member(lambda problem: np.arange(self.rows) < len(problem.data))  # and not padding
        self._measured = self.per_row(lambda problem: problem.noise.measured)
        self._observable = self.per_row(lambda problem: problem.data.observable)[None]
        self._is_increment: Tensor | None = None
        self._is_logged: Tensor | None = None
        self._censoring: Tensor | None = None
        places = self.per_row(_measured_places)
        if self.model.spec.uses("increments"):
            self._is_increment = self.per_row(lambda problem: ~np.isnan(problem.data.since))
            places = torch.cat([places, self.per_row(_places_counted_from)], dim=1)
        if self.model.spec.uses("logged"):
            self._is_logged = self.per_row(lambda problem: problem.noise.logged)
        if any(problem.noise.censored.any() for problem in problems):
            self._censoring = self.per_row(lambda problem: problem.data.censoring)

        self.data = Probe.fixed(places)
        self.grid = self.even(GRID_TIMES, self._gradient_input())

    def _gradient_input(self) -> int | None:
        """Return the input by which the recipe's `gradient` terms differentiate, if it has any."""
        for term in self.recipe.terms.values():
            if term.kind == "gradient":
                return 1 + self.model.condition(str(term.condition))
        return None

    def per_member(self, array_of: Callable[[Problem], object]) -> Tensor:
        """Stack an array for each member. Floats take the network's precision."""
        like = self.surrogate.scale
        arrays = {problem: array_of(problem) for problem in dict.fromkeys(self.problems)}
        stacked = torch.as_tensor(np.array([arrays[problem] for problem in self.problems]), device=like.device)
        return stacked.to(like.dtype) if stacked.is_floating_point() else stacked

    def per_row(self, array_of: Callable[[Problem], np.ndarray]) -> Tensor:
        """Stack an array over the measurements for each member. Its last row repeats as padding."""
        return self.per_member(lambda problem: padded(array_of(problem), self.rows, axis=0))

    def even(self, count: int, along: int | None) -> Probe:
        """Return a probe at `count` even times in each of a member's experiments."""

        def places(problem: Problem) -> Floats:
            return np.column_stack(grid_rows(problem.times(count), problem.data.experiments))

        return Probe.fixed(self.per_member(places), along)

    def scattered(self, points: int, locate: Callable[[Tensor], Tensor], along: int | None = None) -> Probe:
        """Return a probe at random places. In a discrete model, none lies between the experiments."""
        conditions = self.per_member(lambda problem: problem.data.experiments).permute(2, 0, 1)  # [C, B, E]

        def locate_in_experiments(random: Tensor) -> Tensor:
            return torch.cat([locate(random)[:1], pick_at_random(conditions, random[1])])

        in_experiments = self.surrogate.discrete and len(conditions) > 0
        return Probe(points, locate_in_experiments if in_experiments else locate, 1 + len(conditions), along)

    def outputs(self, response: Response) -> Tensor:
        return self.surrogate.outputs(*response.arguments)

    def observables(self, response: Response) -> Tensor:
        return self.outputs(response)[-len(self.model.observables) :]

    def residuals(self, response: Response) -> Tensor:
        """Return the residuals [B, R] on the noise model's scale, from the response at `data`.

        They are 0 for padding, and where the curve lies beyond a detection limit as its measurement does.
        """
        parts = self.observables(response).split(self.rows, -1)
        predicted, *counted_from = (part.gather(0, self._observable)[0] for part in parts)
        if self._is_increment is not None:
            predicted = predicted - counted_from[0] * self._is_increment
        if self._is_logged is not None:
            predicted = torch.where(self._is_logged, log_of_size(predicted), predicted)
        residuals = (predicted - self._measured) * self.present
        if self._censoring is not None:
            residuals = residuals * (residuals * self._censoring <= 0)
        return residuals

    def on_grid(self, values: Tensor) -> Tensor:
        """Reshape values [..., B, points] at the probe `grid` to [..., B, E, T]."""
        return values.unflatten(-1, (self.experiments, GRID_TIMES))


def pick_at_random(choices: Tensor, uniform: Tensor) -> Tensor:
    """Pick from `choices` [quantities, B, count] once for each of the uniform numbers [B, N]."""
    count = choices.shape[-1]
    index = (uniform * count).long().clamp_max(count - 1)
    return choices.gather(2, index.expand(len(choices), -1, -1))
