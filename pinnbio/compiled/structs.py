"""The data that Python and the kernels share: C structs whose fields are numbers or views of NumPy arrays.

A view is a bare address. It has no length, and nothing checks an index into it.
"""

import ctypes
import struct
from collections.abc import Callable
from typing import Any, ClassVar, Generic, Self, TypeVar, get_origin, overload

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


class Singles(Vector):
    """A view of float32 numbers."""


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


def as_singles(memory: Vector) -> Singles:
    """View the same memory as twice as many float32 numbers. Only kernels can call this."""
    raise NotImplementedError


def as_matrix(memory: Vector, width: int) -> Matrix:
    """View the same memory as rows of this width. Only kernels can call this."""
    raise NotImplementedError


_FLOAT = np.dtype(np.float64)
_SINGLE = np.dtype(np.float32)
_INT = np.dtype(np.int64)
_start_of: Callable[[Any], Any] = (ctypes.c_char * 0).from_buffer


def _address(array: np.ndarray, dtype: np.dtype) -> int:
    """Return where an array begins, after checking that a kernel can read it as it is."""
    if array.dtype == dtype:
        try:
            return ctypes.addressof(_start_of(array))  # five times as fast as the way below
        except TypeError:  # The array is read-only, or is not contiguous.
            if array.flags.c_contiguous:
                return array.ctypes.data
    raise TypeError(f"A kernel needs a contiguous array of {dtype}.")


class StructClass(type):
    """The type of each class of struct, by which Numba knows one when a kernel names it."""


class Struct(metaclass=StructClass):
    """A C struct, with a field for each annotation of the subclass.

    Python gives the fields once, as keywords, and any that it leaves out are 0. The attributes of the same names keep
    what was given, so an array that a kernel has filled can be read from there.
    """

    kinds: ClassVar[dict[str, Any]]
    offsets: ClassVar[dict[str, int]]  # in words
    size: ClassVar[int]
    _layout: ClassVar[struct.Struct]
    _places: ClassVar[dict[str, tuple[int, Any]]]  # each field's offset, and its kind or None for a plain number

    def __init_subclass__(cls) -> None:
        cls.kinds = dict(cls.__annotations__)
        cls.offsets = {}
        cls._places = {}
        codes = ""
        for name, kind in cls.kinds.items():
            is_number = kind in (int, float, bool, Formula)
            cls.offsets[name] = len(codes)
            cls._places[name] = (len(codes), None if is_number else get_origin(kind) or kind)
            codes += {float: "d", Matrix: "qq"}.get(kind, "q")
        cls._layout = struct.Struct(codes)
        cls.size = len(codes)

    def __init__(self, **fields: Any) -> None:
        self._lists: list[np.ndarray] = []
        self._pack([0] * self.size, fields)

    def replaced(self, **fields: Any) -> Self:
        """Return a copy with these fields changed, which shares all other arrays. It is cheaper than a new struct."""
        copy = object.__new__(type(self))
        vars(copy).update(vars(self))
        copy._lists = self._lists.copy()
        copy._pack(list(self._layout.unpack(self.words)), fields)
        return copy

    def _pack(self, words: list[Any], fields: dict[str, Any]) -> None:
        """Put the fields among the words, and those into memory of this struct's own."""
        places = self._places
        for name, value in fields.items():
            offset, kind = places[name]
            if kind is None:
                words[offset] = value
            elif kind is Vector:
                words[offset] = _address(value, _FLOAT)
            elif kind is Indices:
                words[offset] = _address(value, _INT)
            elif kind is Matrix:
                words[offset] = _address(value, _FLOAT)
                words[offset + 1] = value.shape[-1]
            elif kind is Structs:
                self._lists.append(np.array([item.address for item in value], dtype=np.int64))
                words[offset] = _address(self._lists[-1], _INT)
            elif kind is Singles:
                words[offset] = _address(value, _SINGLE)
            else:
                words[offset] = value.address
        vars(self).update(fields)
        self.words = (ctypes.c_int64 * self.size)()  # which is what the kernels see
        self._layout.pack_into(self.words, 0, *words)
        self.address = ctypes.addressof(self.words)


def as_struct(memory: Vector, definition: type[Item]) -> Item:
    """View the same memory as a struct. Only kernels can call this."""
    raise NotImplementedError


def words_in(definition: type) -> int:
    """Return the size of a struct. Only kernels can call this."""
    raise NotImplementedError
