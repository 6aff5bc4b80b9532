"""Loops for arrays so small that calling a loop in the usual way costs more than running it.

These keep the GIL, and are entered directly, without Numba's look at the types of their arguments. So nothing checks
that each array is a C-contiguous `ndarray` of float32, as a tensor's stored values are. It may have any rank.
"""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir

from opreg.tuned.jit import F, Floats, bits_of, inlined, jit, primitive
from opreg.tuned.rounding import bfloat16

ADD, SUBTRACT, MULTIPLY, DIVIDE, CARD_MULTIPLY, CARD_DIVIDE = range(6)

_ARRAY = numba.types.Object(np.ndarray)  # the Python object itself
_WORD = ir.IntType(64)
# How NumPy's C interface lays out the start of an array: Python's header, then the data, the rank and the shape.
_HEADER = ir.ArrayType(ir.IntType(8), object.__basicsize__)
_FIELDS = ir.LiteralStructType([_HEADER, ir.FloatType().as_pointer(), ir.IntType(32), _WORD.as_pointer()])


def _field(place: int, kind: Any) -> Any:
    def load(builder: Any, array: Any) -> Any:
        fields = builder.bitcast(array, _FIELDS.as_pointer())
        return builder.load(builder.gep(fields, [ir.IntType(32)(0), ir.IntType(32)(place)]))

    return primitive(kind)(load)


_data = _field(1, numba.types.CPointer(numba.float32))
_rank = _field(2, numba.int32)
_shape = _field(3, numba.types.CPointer(numba.intp))


@inlined
def _size(array: Floats) -> int:
    size = 1
    for axis in range(_rank(array)):
        size *= _shape(array)[axis]
    return size


def _direct(*signature: Any) -> Callable[[F], F]:
    def entry_of(loop: F) -> F:
        return cast(F, cast(Any, jit(loop, nogil=False, _nrt=False)).compile(signature))

    return entry_of


@_direct(_ARRAY)
def round_bfloat16(array: Floats) -> None:
    values = _data(array)
    for i in range(_size(array)):
        values[i] = bfloat16(values[i])


@_direct(_ARRAY, _ARRAY, _ARRAY)
def look_up(table: Floats, source: Floats, result: Floats) -> None:
    """For each value, the entry of `table` at the bits of the nearest bfloat16."""
    entries, values, out = _data(table), _data(source), _data(result)
    for i in range(_size(result)):
        out[i] = entries[bits_of(bfloat16(values[i])) >> 16]


@inlined
def _apply(operator: int, a: Any, b: Any) -> Any:
    if operator == ADD:
        return a + b
    if operator == SUBTRACT:
        return a - b
    if operator == CARD_MULTIPLY:
        return np.float32(0) if (a == 0) | (b == 0) else a * b
    if operator == CARD_DIVIDE:
        return np.float32(np.inf) if (a == 0) & (b == 0) else a / b
    return a * b if operator == MULTIPLY else a / b


@_direct(numba.intp, _ARRAY, _ARRAY, _ARRAY)
def combine(operator: int, first: Floats, second: Floats, result: Floats) -> None:
    """One of the operators above, rounded to bfloat16. A shorter `second` is repeated, as a broadcast row is."""
    a, b, out, size, width = _data(first), _data(second), _data(result), _size(result), _size(second)
    if width == 1:
        scalar = b[0]
        for i in range(size):
            out[i] = bfloat16(_apply(operator, a[i], scalar))
        return
    for start in range(0, size, width):
        for i in range(width):
            out[start + i] = bfloat16(_apply(operator, a[start + i], b[i]))
