"""Targets: quantities that a descent pulls on while it fits, which is how a profile holds one at a value."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnbio.ode.sampler import Sampler
from pinnbio.ode.system import system_of
from pinnbio.optimize.kernels import structs
from pinnbio.optimize.kernels.structs import NONE, TARGET_INDICES
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Flags, Floats, Ints


class Source:
    """A sampler whose outputs can be targets in one problem's fits. Equations without states give plain formulas."""

    def __init__(self, problem: Problem, sampler: Sampler) -> None:
        model = problem.model
        places = model.places(sampler.equations)
        coordinate = np.full(len(model.parameters), NONE)
        coordinate[model.searched] = np.arange(len(model.searched))
        self.sampler = sampler
        self.struct = structs.Source(
            system=system_of(sampler.equations, sensitivities=True).struct,
            schedule=sampler.schedule,
            count=len(places),
            values=problem.space.start[places],
            coordinate=coordinate[places],
        )


@dataclass(frozen=True)
class Targets:
    """A target for each row [B] of a batch. Any field but the first may be one value for all.

    A target is an output at a sample (see `Sampler.sample`), less its value at any earlier sample of that experiment.
    Its position x is log(value / unit), or asinh(value / unit) if it is `signed`, and the descent minimises the
    objective plus pull (x - goal) + stiffness (x - goal)² / 2.
    """

    sources: Sequence[Source]
    source: Ints | int  # NONE for a row without a target
    sample: Ints | int
    output: Ints | int
    signed: Flags | bool
    unit: Floats | float
    goal: Floats | float = 0.0
    stiffness: Floats | float = 0.0
    pull: Floats | float = 0.0
    earlier_sample: Ints | int = NONE

    def fields(self, count: int) -> dict[str, Any]:
        """Return the fields of a job of this many rows."""
        indices = np.empty((count, TARGET_INDICES), dtype=np.int64)
        indices[:, structs.SOURCE] = self.source
        indices[:, structs.SAMPLE] = self.sample
        indices[:, structs.EARLIER_SAMPLE] = self.earlier_sample
        indices[:, structs.OUTPUT] = self.output
        indices[:, structs.IS_SIGNED] = self.signed
        numbers = np.empty((count, 4))
        numbers[:, structs.UNIT] = self.unit
        numbers[:, structs.GOAL] = self.goal
        numbers[:, structs.STIFFNESS] = self.stiffness
        numbers[:, structs.PULL] = self.pull
        sources = [source.struct for source in self.sources]
        return {"has_targets": True, "sources": sources, "target_indices": indices, "target_numbers": numbers}
