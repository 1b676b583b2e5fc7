"""Groups of one shape, whose arrays get a leading axis [G] so that NumPy works on all of them in one call."""

from collections.abc import Hashable, Sequence
from dataclasses import fields
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from pinnbio.data.measurements import Measurements
from pinnbio.problem.noise import Noise, Score
from pinnbio.problem.problem import Problem
from pinnbio.problem.space import Space

Arrays = TypeVar("Arrays", Measurements, Score, Space)


def stack_of(items: Sequence[Arrays]) -> Arrays:
    """Return one of their kind, in which each field has a leading axis over the items."""
    kind = type(items[0])
    arrays: list[Any] = [np.array([getattr(item, field.name) for item in items]) for field in fields(kind)]
    return kind(*arrays)


def shape_of(problem: Problem) -> Hashable:
    """Return what the problems of one stack share: the model file, the parameters' names and the number of rows."""
    return id(problem.model.spec), tuple(problem.model.parameters), len(problem.data)


class Stack:
    """Problems of one shape. No row of a result depends on the other problems, even by rounding.

    Only their arrays [G, R] may be read from `data` and `noise`, since experiments and pools are each problem's own.
    """

    def __init__(self, problems: Sequence[Problem]) -> None:
        self.problems = problems
        self.model = problems[0].model
        self.data = stack_of([problem.data for problem in problems])

    @cached_property
    def noise(self) -> Noise:
        return Noise(self.model.spec, self.data)

    @cached_property
    def space(self) -> Space:
        return stack_of([problem.space for problem in self.problems])
