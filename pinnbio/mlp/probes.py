"""A probe is a set of places at which a loss term looks at the network. One pass through it serves all probes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pinnbio.mlp.surrogate import FormulaArguments, Surrogate

TIME_INPUT = 0  # its row in the places. The conditions follow.


@dataclass(frozen=True, eq=False)
class Probe:
    """`locate` turns `draws` uniform numbers per point [draws, B, points] into places [1 + C, B, points]."""

    points: int
    locate: Callable[[Tensor], Tensor]
    draws: int = 0
    along: int | None = None  # the input by which the states are differentiated, if any

    @classmethod
    def fixed(cls, places: Tensor, along: int | None = None) -> "Probe":
        """Return a probe at the same places [B, points, 1 + C] in every epoch."""
        inputs_first = places.permute(2, 0, 1).contiguous()
        return cls(places.shape[1], lambda _: inputs_first, along=along)


@dataclass(frozen=True)
class Placement:
    """Where a probe is in one epoch."""

    random: Tensor  # [draws, B, points]
    places: Tensor


@dataclass(frozen=True)
class Response:
    """What the networks give at a probe in one epoch."""

    random: Tensor  # that placed the probe
    arguments: FormulaArguments
    dx: Tensor  # [X, B, points] the states' derivatives by the probe's input `along`

    @property
    def x(self) -> Tensor:
        """The states [X, B, points]."""
        return self.arguments.x


class Probes:
    """Joins probes into the rows of one pass, and splits its result among them again."""

    def __init__(self, probes: Sequence[Probe], surrogate: Surrogate) -> None:
        self._surrogate = surrogate
        # A pass takes the points that carry a tangent last.
        self._probes = sorted(dict.fromkeys(probes), key=lambda probe: probe.along is not None)
        self._point_counts = [probe.points for probe in self._probes]
        self._tangent_counts = [0 if probe.along is None else probe.points for probe in self._probes]
        self._draw_counts = [probe.points * probe.draws for probe in self._probes]
        self.points = sum(self._point_counts)
        self.tangents = sum(self._tangent_counts)
        self.draws = sum(self._draw_counts)
        along = np.repeat([probe.along or 0 for probe in self._probes], self._tangent_counts)
        unit_vectors = np.eye(len(surrogate.low))
        self._directions = surrogate.scale.new_tensor(unit_vectors[:, None, along])

    def place(self, random: Tensor) -> list[Placement]:
        """Place each probe by its share of an epoch's uniform numbers [B, draws]."""
        placements = []
        for probe, share in zip(self._probes, random.split(self._draw_counts, dim=1), strict=True):
            numbers = share.unflatten(1, (probe.draws, probe.points)).transpose(0, 1)
            placements.append(Placement(numbers, probe.locate(numbers)))
        return placements

    def input_rows(self, placements: Sequence[Placement]) -> Tensor:
        places = torch.cat([placement.places for placement in placements], dim=-1)
        return self._surrogate.input_rows(places, self._directions)

    def responses(self, placements: Sequence[Placement], output_rows: Tensor, p: Tensor) -> dict[Probe, Response]:
        """Return each probe's share of a pass, at the parameters `p` [P, B, 1]."""
        states, tangents = self._surrogate.continuous_states(output_rows, self.points)
        states_by_probe = states.split(self._point_counts, dim=-1)
        tangents_by_probe = tangents.split(self._tangent_counts, dim=-1)
        responses = {}
        for probe, placement, x, dx in zip(self._probes, placements, states_by_probe, tangents_by_probe, strict=True):
            arguments = self._surrogate.formula_arguments(placement.places, x, p)
            responses[probe] = Response(placement.random, arguments, dx)
        return responses
