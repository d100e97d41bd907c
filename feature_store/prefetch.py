"""Asks the processor for memory ahead of its use, as requests spend long waiting for it."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

_LINE_BYTES = 64


@intrinsic
def prefetch(_: Any, array: Any, cell: Any) -> Any:
    """Starts to load a C-ordered array's `cell`, counted flat. One out of bounds does no harm."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        word = ir.IntType(32)
        signature = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(3), word(1)])  # To read, into every cache.
        return context.get_dummy_value()

    return types.void(array, types.intp), emit


@njit(cache=True, inline="always")
def prefetch_row(array: np.ndarray, row: int) -> None:
    """Starts to load all of `array[row]`."""
    width = array.strides[0] // array.itemsize
    for cell in range(0, width, _LINE_BYTES // array.itemsize):
        prefetch(array, row * width + cell)
    prefetch(array, row * width + width - 1)
