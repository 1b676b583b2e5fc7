"""Teaching Numba the types of `structs.py`.

Numba's own arrays carry a shape and a reference count, which make calls between kernels slow to compile and to run.
"""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any, get_args, get_origin

from llvmlite import ir
from numba.core import types
from numba.core.typing import signature
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_global
from numba.extending import (
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    type_callable,
    typeof_impl,
)

from pinnbio.compiled import structs

INTEGER = ir.IntType(64)
REAL_POINTER = ir.DoubleType().as_pointer()


class ViewType(types.Type):
    """The address of the first of some items."""

    def __init__(self, item: types.Type) -> None:
        self.item = item
        super().__init__(f"view of {item}")


class MatrixType(types.Type):
    """The address of the first row, and the width of a row."""


class StructType(types.Type):
    """The address of a struct."""

    def __init__(self, definition: type[structs.Struct]) -> None:
        self.definition = definition
        super().__init__(f"{definition.__module__}.{definition.__name__}")


class DefinitionType(types.Dummy):
    """A class of struct, as an argument."""

    def __init__(self, definition: type[structs.Struct]) -> None:
        self.definition = definition
        super().__init__(f"class {definition.__module__}.{definition.__name__}")


register_model(DefinitionType)(models.OpaqueModel)
typeof_impl.register(structs.StructClass)(lambda definition, _: DefinitionType(definition))

VECTOR = ViewType(types.float64)
SINGLES = ViewType(types.float32)
INDICES = ViewType(types.int64)
MATRIX = MatrixType("matrix")
FORMULA = types.ExternalFunctionPointer(types.void(types.float64, VECTOR, VECTOR, VECTOR), get_pointer=int)


@cache
def type_of(kind: Any) -> types.Type:
    """Return Numba's type for an annotation."""
    plain = {int: types.int64, float: types.float64, bool: types.boolean}
    views = {
        structs.Vector: VECTOR,
        structs.Singles: SINGLES,
        structs.Indices: INDICES,
        structs.Matrix: MATRIX,
        structs.Formula: FORMULA,
    }
    if get_origin(kind) is structs.Structs:
        return ViewType(type_of(get_args(kind)[0]))
    return (plain | views).get(kind) or StructType(kind)


@register_model(ViewType)
class _ViewModel(models.PrimitiveModel):
    def __init__(self, manager: Any, view: ViewType) -> None:
        super().__init__(manager, view, manager.lookup(view.item).get_value_type().as_pointer())


@register_model(MatrixType)
class _MatrixModel(models.PrimitiveModel):
    def __init__(self, manager: Any, matrix: MatrixType) -> None:
        super().__init__(manager, matrix, ir.LiteralStructType([REAL_POINTER, INTEGER]))


@register_model(StructType)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, struct: StructType) -> None:
        super().__init__(manager, struct, INTEGER.as_pointer())


def tagged(builder: ir.IRBuilder, access: ir.Instruction, region: str) -> ir.Instruction:
    """Tell LLVM that accesses to different regions never overlap, so that it can keep fields in registers."""
    module = builder.module
    root = module.add_metadata(["pinnbio"])
    node = module.add_metadata([region, root, INTEGER(0)])
    access.set_metadata("tbaa", module.add_metadata([node, node, INTEGER(0)]))
    return access


@infer_getattr
class _Fields(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> types.Type:
        return type_of(struct.definition.kinds[name])


def _field_address(context: Any, builder: ir.IRBuilder, struct: StructType, address: ir.Value, name: str) -> ir.Value:
    stored = context.get_data_type(type_of(struct.definition.kinds[name]))
    word = builder.gep(address, [INTEGER(struct.definition.offsets[name])], inbounds=True)
    return builder.bitcast(word, stored.as_pointer())


@lower_getattr_generic(StructType)
def _read_field(context: Any, builder: ir.IRBuilder, struct: StructType, address: ir.Value, name: str) -> ir.Value:
    stored = tagged(builder, builder.load(_field_address(context, builder, struct, address, name)), name)
    return context.data_model_manager[type_of(struct.definition.kinds[name])].from_data(builder, stored)


@lower_setattr_generic(StructType)
def _write_field(context: Any, builder: ir.IRBuilder, call: Any, arguments: Any, name: str) -> None:
    struct, given = call.args
    field = type_of(struct.definition.kinds[name])
    value = context.cast(builder, arguments[1], given, field)
    stored = context.data_model_manager[field].as_data(builder, value)
    tagged(builder, builder.store(stored, _field_address(context, builder, struct, arguments[0], name)), name)


PAIR = types.UniTuple(types.int64, 2)


@infer_global(operator.getitem)
class _Reading(AbstractTemplate):
    def generic(self, arguments: Any, _: Any) -> Any:
        view, index = arguments
        if isinstance(view, ViewType) and isinstance(index, types.SliceType):
            return signature(view, view, index)
        if isinstance(view, ViewType) and isinstance(index, types.Integer):
            return signature(view.item, view, types.int64)
        if view == MATRIX and isinstance(index, types.Integer):
            return signature(VECTOR, view, types.int64)
        return signature(types.float64, view, PAIR) if view == MATRIX else None


@infer_global(operator.setitem)
class _Writing(AbstractTemplate):
    def generic(self, arguments: Any, _: Any) -> Any:
        view = arguments[0]
        if isinstance(view, ViewType):
            return signature(types.none, view, types.int64, view.item)
        return signature(types.none, view, PAIR, types.float64) if view == MATRIX else None


def _row(builder: ir.IRBuilder, matrix: ir.Value, row: ir.Value) -> ir.Value:
    offset = builder.mul(row, builder.extract_value(matrix, 1))
    return builder.gep(builder.extract_value(matrix, 0), [offset], inbounds=True)


def _item(builder: ir.IRBuilder, view: types.Type, arguments: Any) -> tuple[ir.Value, str]:
    """Return the address of one item of a view or a matrix, and the region that it lies in."""
    address, index = arguments[:2]
    if view == MATRIX:
        address = _row(builder, address, builder.extract_value(index, 0))
        index = builder.extract_value(index, 1)
        view = VECTOR
    return builder.gep(address, [index], inbounds=True), view.name


@lower_builtin(operator.getitem, ViewType, types.Integer)
@lower_builtin(operator.getitem, MatrixType, types.UniTuple)
def _read_item(_: Any, builder: ir.IRBuilder, call: Any, arguments: Any) -> ir.Value:
    address, region = _item(builder, call.args[0], arguments)
    return tagged(builder, builder.load(address), region)


@lower_builtin(operator.setitem, ViewType, types.Integer, types.Any)
@lower_builtin(operator.setitem, MatrixType, types.UniTuple, types.Any)
def _write_item(context: Any, builder: ir.IRBuilder, call: Any, arguments: Any) -> ir.Value:
    address, region = _item(builder, call.args[0], arguments)
    tagged(builder, builder.store(arguments[2], address), region)
    return context.get_dummy_value()


@lower_builtin(operator.getitem, ViewType, types.SliceType)
def _read_tail(context: Any, builder: ir.IRBuilder, call: Any, arguments: Any) -> ir.Value:
    start = context.make_helper(builder, call.args[1], arguments[1]).start
    return builder.gep(arguments[0], [start], inbounds=True)


@lower_builtin(operator.getitem, MatrixType, types.Integer)
def _read_row(_: Any, builder: ir.IRBuilder, __: Any, arguments: Any) -> ir.Value:
    return _row(builder, *arguments)


@type_callable(structs.as_indices)
def _type_as_indices(_: Any) -> Callable[..., types.Type]:
    return lambda memory: INDICES


@lower_builtin(structs.as_indices, VECTOR)
def _as_indices(_: Any, builder: ir.IRBuilder, __: Any, arguments: Any) -> ir.Value:
    return builder.bitcast(arguments[0], INTEGER.as_pointer())


@type_callable(structs.as_singles)
def _type_as_singles(_: Any) -> Callable[..., types.Type]:
    return lambda memory: SINGLES


@lower_builtin(structs.as_singles, VECTOR)
def _as_singles(_: Any, builder: ir.IRBuilder, __: Any, arguments: Any) -> ir.Value:
    return builder.bitcast(arguments[0], ir.FloatType().as_pointer())


@type_callable(structs.as_matrix)
def _type_as_matrix(_: Any) -> Callable[..., types.Type]:
    return lambda memory, width: MATRIX


@lower_builtin(structs.as_matrix, VECTOR, types.Integer)
def _as_matrix(context: Any, builder: ir.IRBuilder, _: Any, arguments: Any) -> ir.Value:
    blank = context.get_value_type(MATRIX)(ir.Undefined)
    return builder.insert_value(builder.insert_value(blank, arguments[0], 0), arguments[1], 1)


@type_callable(structs.as_struct)
def _type_as_struct(_: Any) -> Callable[..., types.Type]:
    return lambda memory, definition: type_of(definition.definition)


@lower_builtin(structs.as_struct, VECTOR, DefinitionType)
def _as_struct(_: Any, builder: ir.IRBuilder, __: Any, arguments: Any) -> ir.Value:
    return builder.bitcast(arguments[0], INTEGER.as_pointer())


@type_callable(structs.words_in)
def _type_words_in(_: Any) -> Callable[..., types.Type]:
    return lambda definition: types.int64


@lower_builtin(structs.words_in, DefinitionType)
def _words_in(_: Any, __: ir.IRBuilder, call: Any, ___: Any) -> ir.Value:
    return INTEGER(call.args[0].definition.size)
