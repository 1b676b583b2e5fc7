"""Teaching Numba the blocks of `blocks.py`, which are LLVM's vectors."""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing import signature
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model, type_callable

from pinnbio.compiled import blocks
from pinnbio.compiled.numba_types import DefinitionType, ViewType, tagged

LANE = ir.IntType(32)
FUSED = ("contract",)  # lets a product and a sum become one instruction


class BlockType(types.Type):
    def __init__(self, size: int, item: types.Float) -> None:
        self.size = size
        self.item = item
        self.alignment = item.bitwidth // 8  # bytes, since a block may begin at any number
        super().__init__(f"block of {size} {item}")


@register_model(BlockType)
class _BlockModel(models.PrimitiveModel):
    def __init__(self, manager: Any, block: BlockType) -> None:
        super().__init__(manager, block, ir.VectorType(manager.lookup(block.item).get_value_type(), block.size))


@type_callable(blocks.read_block)
def _type_read_block(_: Any) -> Callable[..., types.Type]:
    return lambda vector, kind: BlockType(kind.definition.size, vector.item)


@lower_builtin(blocks.read_block, ViewType, DefinitionType)
def _read_block(context: Any, builder: ir.IRBuilder, call: Any, arguments: Any) -> ir.Value:
    address = builder.bitcast(arguments[0], context.get_value_type(call.return_type).as_pointer())
    return tagged(builder, builder.load(address, align=call.return_type.alignment), call.args[0].name)


@type_callable(blocks.write_block)
def _type_write_block(_: Any) -> Callable[..., types.Type | None]:
    return lambda vector, block: types.none if vector.item == block.item else None


@lower_builtin(blocks.write_block, ViewType, BlockType)
def _write_block(context: Any, builder: ir.IRBuilder, call: Any, arguments: Any) -> ir.Value:
    vector, block = arguments
    address = builder.bitcast(vector, block.type.as_pointer())
    tagged(builder, builder.store(block, address, align=call.args[1].alignment), call.args[0].name)
    return context.get_dummy_value()


class _Arithmetic(AbstractTemplate):
    """The first operand is a block like the second, or else one number that stands for a whole block."""

    def generic(self, arguments: Any, _: Any) -> Any:
        first, second = arguments
        if not isinstance(second, BlockType):
            return None
        return signature(second, second if isinstance(first, BlockType) else second.item, second)


def _lanes(builder: ir.IRBuilder, block: ir.Value, places: Iterable[int]) -> ir.Value:
    """Return a block of the numbers at these places in another."""
    mask = [LANE(place) for place in places]
    return builder.shuffle_vector(block, block.type(ir.Undefined), ir.VectorType(LANE, len(mask))(mask))


def _teach(operation: Callable[..., Any], instruction: str) -> None:
    """Let blocks take part in an operation, which is one of LLVM's instructions."""
    infer_global(operation)(_Arithmetic)

    @lower_builtin(operation, BlockType, BlockType)
    @lower_builtin(operation, types.Float, BlockType)
    def lower(_: Any, builder: ir.IRBuilder, __: Any, arguments: Any) -> ir.Value:
        first, second = arguments
        if first.type != second.type:
            in_first_lane = builder.insert_element(second.type(ir.Undefined), first, LANE(0))
            first = _lanes(builder, in_first_lane, [0] * second.type.count)
        return getattr(builder, instruction)(first, second, flags=FUSED)


_teach(operator.add, "fadd")
_teach(operator.iadd, "fadd")
_teach(operator.sub, "fsub")
_teach(operator.isub, "fsub")
_teach(operator.mul, "fmul")
_teach(operator.truediv, "fdiv")


@type_callable(blocks.square_roots)
def _type_square_roots(_: Any) -> Callable[..., types.Type]:
    return lambda block: block


@lower_builtin(blocks.square_roots, BlockType)
def _square_roots(_: Any, builder: ir.IRBuilder, call: Any, arguments: Any) -> ir.Value:
    (block,) = arguments
    name = f"llvm.sqrt.v{call.return_type.size}f{call.return_type.item.bitwidth}"
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(block.type, [block.type]), name)
    return builder.call(function, [block])


@type_callable(blocks.total)
def _type_total(_: Any) -> Callable[..., types.Type]:
    return lambda block: block.item


@lower_builtin(blocks.total, BlockType)
def _total(_: Any, builder: ir.IRBuilder, __: Any, arguments: Any) -> ir.Value:
    (block,) = arguments
    while block.type.count > 1:
        half = block.type.count // 2
        block = builder.fadd(_lanes(builder, block, range(half)), _lanes(builder, block, range(half, 2 * half)))
    return builder.extract_element(block, LANE(0))
