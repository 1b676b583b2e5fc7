"""Blocks of numbers that kernels work on side by side, with the processor's vector instructions.

A loop over few stages or matrix entries spends more on counting than on arithmetic. The more numbers each turn handles,
the less that matters. Each number has the same arithmetic in a block of any size, so no result depends on the size.
"""

from typing import ClassVar, Self, TypeVar

from pinnbio.compiled.structs import StructClass, Vector


class Block(metaclass=StructClass):
    """Consecutive numbers of a vector, as one value. Arithmetic acts on each of them."""

    size: ClassVar[int]

    def __add__(self, other: Self) -> Self:
        raise NotImplementedError

    def __sub__(self, other: Self) -> Self:
        raise NotImplementedError

    def __mul__(self, other: Self) -> Self:
        raise NotImplementedError

    def __truediv__(self, other: Self) -> Self:
        raise NotImplementedError

    def __radd__(self, number: float) -> Self:
        raise NotImplementedError

    def __rmul__(self, factor: float) -> Self:
        raise NotImplementedError


class One(Block):
    size = 1


class Four(Block):
    size = 4


class Eight(Block):
    size = 8


class Sixteen(Block):
    size = 16


Sized = TypeVar("Sized", bound=Block)


def read_block(vector: Vector, kind: type[Sized]) -> Sized:
    """Return the first numbers of a vector. Only kernels can call this."""
    raise NotImplementedError


def write_block(vector: Vector, block: Block) -> None:
    """Overwrite the first numbers of a vector. Only kernels can call this."""
    raise NotImplementedError


def square_roots(block: Sized) -> Sized:
    """Return the square root of each number. Only kernels can call this."""
    raise NotImplementedError


def total(block: Block) -> float:
    """Return the sum of a block's numbers, which are added in pairs. Only kernels can call this."""
    raise NotImplementedError
