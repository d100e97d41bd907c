"""Operations on LANES bytes at once, for the tree kernel.

LLVM does not keep numba's plain loops in vector registers from one tree node to the next. These
state the vectors outright, and LLVM splits them into whatever the processor has.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

LANES = 128

_BYTE, _FLOAT = ir.IntType(8), ir.FloatType()
_BYTES = ir.VectorType(_BYTE, LANES)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        super().__init__(manager, lanes, _BYTES)


_lanes = _LanesType()


def _spread(builder: Any, value: Any) -> Any:
    empty = ir.VectorType(value.type, LANES)(None)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), LANES)(None))


def _line(context: Any, builder: Any, array_type: Any, array_and_line: Any, cell: Any) -> Any:
    """The address of a line of a C-ordered array that is LANES cells wide."""
    array, line = array_and_line
    data = context.make_array(array_type)(context, builder, array).data
    return builder.gep(builder.bitcast(data, ir.VectorType(cell, LANES).as_pointer()), [line])


@intrinsic
def zeros(_: Any) -> Any:
    return _lanes(), lambda *_: _BYTES(None)


@intrinsic
def count_above(_: Any, counts: Any, values: Any, line: Any, threshold: Any) -> Any:
    """counts + (values[line] > threshold), for float32 values."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        loaded = builder.load(_line(context, builder, values, arguments[1:3], _FLOAT), align=1)
        above = builder.fcmp_ordered(">", loaded, _spread(builder, arguments[3]))
        return builder.add(arguments[0], builder.zext(above, _BYTES))

    return _lanes(_lanes, values, types.intp, types.float32), emit


@intrinsic
def move_on(_: Any, at: Any, bins: Any, line: Any, cut: Any, first: Any, distance: Any) -> Any:
    """at + distance where at == first and bins[line] > cut, else at. All are signed bytes."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        loaded = builder.load(_line(context, builder, bins, arguments[1:3], _BYTE), align=1)
        leaf, (cuts, firsts, steps) = arguments[0], (_spread(builder, a) for a in arguments[3:])
        here, beyond = (
            builder.icmp_signed("==", leaf, firsts),
            builder.icmp_signed(">", loaded, cuts),
        )
        return builder.select(builder.and_(here, beyond), builder.add(leaf, steps), leaf)

    return _lanes(_lanes, bins, types.intp, *[types.int8] * 3), emit


@intrinsic
def store(_: Any, array: Any, line: Any, lanes: Any) -> Any:
    """array[line] = lanes, for an array of bytes."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _line(context, builder, array, arguments[:2], _BYTE), align=1)
        return context.get_dummy_value()

    return types.void(array, types.intp, _lanes), emit
