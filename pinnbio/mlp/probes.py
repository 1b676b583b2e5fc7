"""The places at which loss terms look at the network, gathered so that one pass serves them all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pinnbio.collocation.formulas import library
from pinnbio.mlp.surrogate import Surrogate
from pinnbio.problem.problem import Problem
from pinnbio.shapes import GRID_TIMES, grid_rows, padded


@dataclass(frozen=True, eq=False)
class Probe:
    """`locate` turns `draws` uniform numbers per point [draws, B, points] into places [1 + C, B, points]."""

    points: int
    locate: Callable[[Tensor], Tensor]
    draws: int = 0
    along: int | None = None  # the input by which the states are differentiated


@dataclass(frozen=True)
class Reading:
    random: Tensor
    x: Tensor  # [X, B, points]
    dx: Tensor
    arguments: tuple[Tensor, Tensor, Tensor, Tensor]  # of the formulas: t, x, p and c


class Batch:
    """What the members' problems give to the loss terms. All have equally many experiments."""

    def __init__(self, problems: Sequence[Problem], surrogate: Surrogate, grid_along: int | None) -> None:
        self.problems, self.model, self.surrogate = problems, problems[0].model, surrogate
        self.frozen: dict[Probe, Tensor] | None = None  # once set, terms keep here what would otherwise adapt
        self.rows = max(len(problem.data) for problem in problems)
        self.experiments = len(problems[0].data.experiments)
        self.present = self.each(lambda problem: np.arange(self.rows) < len(problem.data))
        self.value = self.measured(lambda problem: problem.noise.measured)
        self._observable = self.measured(lambda problem: problem.data.observable)[None]
        places = [self.measured(lambda problem: np.c_[problem.data.time, problem.data.conditions])]
        self._counted = self._logged = self._beyond = None
        if self.model.spec.uses("increments"):
            self._counted = self.measured(lambda problem: ~np.isnan(problem.data.since))
            places.append(self.measured(lambda one: np.c_[np.fmin(one.data.since, one.data.time), one.data.conditions]))
        if self.model.spec.uses("logged"):
            self._logged = self.measured(lambda problem: problem.noise.logged)
        if any(problem.noise.censored.any() for problem in problems):
            self._beyond = self.measured(lambda problem: problem.data.censoring)
        self.data = self.fixed(torch.cat(places, dim=1))
        self.grid = self.even(GRID_TIMES, grid_along)

    def each(self, array: Callable[[Problem], object]) -> Tensor:
        """An array for each member, stacked. Floats take the network's precision."""
        like, arrays = self.surrogate.scale, {problem: array(problem) for problem in dict.fromkeys(self.problems)}
        stacked = torch.as_tensor(np.array([arrays[problem] for problem in self.problems]), device=like.device)
        return stacked.to(like.dtype) if stacked.is_floating_point() else stacked

    def measured(self, array: Callable[[Problem], np.ndarray]) -> Tensor:
        """The same for arrays over the measurements, whose last row repeats as padding."""
        return self.each(lambda problem: padded(array(problem), self.rows, axis=0))

    @staticmethod
    def fixed(places: Tensor, along: int | None = None) -> Probe:
        """A probe at the same places [B, points, 1 + C] in every epoch."""
        listed = places.permute(2, 0, 1).contiguous()
        return Probe(places.shape[1], lambda _: listed, along=along)

    def even(self, count: int, along: int | None) -> Probe:
        """A probe at `count` even times in each of a member's experiments."""
        places = self.each(lambda problem: np.column_stack(grid_rows(problem.times(count), problem.data.experiments)))
        return self.fixed(places, along)

    def scattered(self, points: int, locate: Callable[[Tensor], Tensor], along: int | None = None) -> Probe:
        """A probe at random places. Where levels or inputs tell experiments apart, there are none between them."""
        settings = self.each(lambda problem: problem.data.experiments).permute(2, 0, 1)

        def in_experiments(random: Tensor) -> Tensor:
            index = (random[1:2] * self.experiments).long().clamp_max(self.experiments - 1)
            return torch.cat([locate(random)[:1], settings.gather(2, index.expand(len(settings), -1, -1))])

        discrete = self.surrogate.arguments.discrete and len(settings)
        return Probe(points, in_experiments if discrete else locate, 1 + len(settings), along)

    def outputs(self, reading: Reading) -> Tensor:
        return self.surrogate.outputs(*reading.arguments)

    def observables(self, reading: Reading) -> Tensor:
        return self.outputs(reading)[-len(self.model.observables) :]

    def residuals(self, reading: Reading) -> Tensor:
        """[B, R] on the noise model's scale, from a reading of `data`. Padding gives 0."""
        now, *earlier = (part.gather(0, self._observable)[0] for part in self.observables(reading).split(self.rows, -1))
        if self._counted is not None:
            now = now - earlier[0] * self._counted
        if self._logged is not None:
            now = torch.where(self._logged, library(torch)["log"](now), now)
        residuals = (now - self.value) * self.present
        return residuals if self._beyond is None else residuals * (residuals * self._beyond <= 0)

    def on_grid(self, values: Tensor) -> Tensor:
        """[..., B, E, T], from values [..., B, points] of `grid`."""
        return values.unflatten(-1, (self.experiments, GRID_TIMES))


class Probes:
    def __init__(self, probes: Sequence[Probe], surrogate: Surrogate) -> None:
        self._probes = sorted(dict.fromkeys(probes), key=lambda probe: probe.along is not None)
        self._surrogate = surrogate
        self._sizes = [probe.points for probe in self._probes]
        self._moving = [0 if probe.along is None else probe.points for probe in self._probes]
        self._draws = [probe.points * probe.draws for probe in self._probes]
        self.points, self.tangents, self.draws = sum(self._sizes), sum(self._moving), sum(self._draws)
        along = np.repeat([probe.along or 0 for probe in self._probes], self._moving)
        self._directions = surrogate.scale.new_tensor(np.eye(len(surrogate.low))[:, None, along])

    def locate(self, random: Tensor) -> tuple[Tensor, Callable[[Tensor, Tensor], dict[Probe, Reading]]]:
        """The network's input rows for an epoch's numbers [B, draws], and the function that reads its output rows."""
        probes, parts = self._probes, random.split(self._draws, dim=1)
        drawn = [
            part.unflatten(1, (probe.draws, probe.points)).transpose(0, 1)
            for probe, part in zip(probes, parts, strict=True)
        ]
        places = [probe.locate(numbers) for probe, numbers in zip(probes, drawn, strict=True)]

        def read(rows: Tensor, p: Tensor) -> dict[Probe, Reading]:
            def reading(numbers: Tensor, place: Tensor, smooth: Tensor, slope: Tensor) -> Reading:
                own, c = self._surrogate.arguments(place, p)
                states = self._surrogate.arguments.dosed(place[0], smooth, own, c)
                return Reading(numbers, states, slope, (place[0], states, own, c))

            x, dx = self._surrogate.states(rows, self.points)
            readings = map(reading, drawn, places, x.split(self._sizes, dim=-1), dx.split(self._moving, dim=-1))
            return dict(zip(probes, readings, strict=True))

        return self._surrogate.rows(torch.cat(places, dim=-1), self._directions), read
