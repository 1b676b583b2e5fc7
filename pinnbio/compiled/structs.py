"""The data that Python and the kernels share: C structs whose fields are numbers or views of NumPy arrays.

A view is a bare address. It has no length, and nothing checks an index into it.
"""

import ctypes
import struct
from collections.abc import Callable
from typing import Any, ClassVar, Generic, TypeVar, get_origin, overload

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")

KERNELS: list[Callable[..., Any]] = []


def kernel(function: Function) -> Function:
    """Mark a function as one that compiled code may call."""
    KERNELS.append(function)
    return function


class Vector:
    """A view of float64 numbers. `vector[5:]` is the view that begins at the sixth."""

    @overload
    def __getitem__(self, index: int) -> float: ...
    @overload
    def __getitem__(self, index: slice) -> "Vector": ...
    def __getitem__(self, index: int | slice) -> Any: ...
    def __setitem__(self, index: int, value: float) -> None: ...


class Indices:
    """A view of int64 numbers."""

    @overload
    def __getitem__(self, index: int) -> int: ...
    @overload
    def __getitem__(self, index: slice) -> "Indices": ...
    def __getitem__(self, index: int | slice) -> Any: ...
    def __setitem__(self, index: int, value: int) -> None: ...


class Matrix:
    """A view of rows of float64 numbers. `matrix[2]` is the third row."""

    @overload
    def __getitem__(self, index: int) -> Vector: ...
    @overload
    def __getitem__(self, index: tuple[int, int]) -> float: ...
    def __getitem__(self, index: int | tuple[int, int]) -> Any: ...
    def __setitem__(self, index: tuple[int, int], value: float) -> None: ...


class Structs(Generic[Item]):
    """A view of a list of structs."""

    def __getitem__(self, index: int) -> Any: ...


class Formula:
    """The address of a function that was generated from a model."""

    def __call__(self, time: float, state: Vector, numbers: Vector, result: Vector) -> None: ...


def as_indices(memory: Vector) -> Indices:
    """View the same memory as whole numbers. Only kernels can call this."""
    raise NotImplementedError


def as_matrix(memory: Vector, width: int) -> Matrix:
    """View the same memory as rows of this width. Only kernels can call this."""
    raise NotImplementedError


def _address(array: np.ndarray, dtype: type) -> int:
    """Return where an array begins, after checking that a kernel can read it as it is."""
    if array.dtype.type is not dtype or not array.flags.c_contiguous:
        raise TypeError(f"A kernel needs a contiguous array of {dtype.__name__}.")
    if array.size and array.flags.writeable:
        return ctypes.addressof(ctypes.c_char.from_buffer(array.data))  # three times as fast as the line below
    return array.ctypes.data


class StructClass(type):
    """The type of each class of struct, by which Numba knows one when a kernel names it."""


class Struct(metaclass=StructClass):
    """A C struct, with a field for each annotation of the subclass.

    Python gives the fields once, as keywords, and any that it leaves out are 0. The attributes of the same names keep
    what was given, so an array that a kernel has filled can be read from there.
    """

    kinds: ClassVar[dict[str, Any]]
    offsets: ClassVar[dict[str, int]]  # in words
    _layout: ClassVar[struct.Struct]
    size: ClassVar[int]

    def __init_subclass__(cls) -> None:
        cls.kinds = dict(cls.__annotations__)
        cls.offsets = {}
        codes = ""
        for name, kind in cls.kinds.items():
            cls.offsets[name] = len(codes)
            codes += {float: "d", Matrix: "qq"}.get(kind, "q")
        cls._layout = struct.Struct(codes)
        cls.size = len(codes)

    def __init__(self, **fields: Any) -> None:
        vars(self).update(fields)
        self._lists: list[np.ndarray] = []
        words = [0] * self.size
        for name, value in fields.items():
            kind = self.kinds[name]
            offset = self.offsets[name]
            if kind is int or kind is float or kind is bool or kind is Formula:
                words[offset] = value
            elif kind is Vector:
                words[offset] = _address(value, np.float64)
            elif kind is Indices:
                words[offset] = _address(value, np.int64)
            elif kind is Matrix:
                words[offset] = _address(value, np.float64)
                words[offset + 1] = value.shape[-1]
            elif get_origin(kind) is Structs:
                self._lists.append(np.array([item.address for item in value], dtype=np.int64))
                words[offset] = _address(self._lists[-1], np.int64)
            else:
                words[offset] = value.address
        self.words = (ctypes.c_int64 * len(words))()  # which is what the kernels see
        self._layout.pack_into(self.words, 0, *words)
        self.address = ctypes.addressof(self.words)


def as_struct(memory: Vector, definition: type[Item]) -> Item:
    """View the same memory as a struct. Only kernels can call this."""
    raise NotImplementedError


def words_in(definition: type) -> int:
    """Return the size of a struct. Only kernels can call this."""
    raise NotImplementedError
