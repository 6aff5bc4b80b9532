"""Elementwise loops that round to bfloat16 as they store, and so pass over memory once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from opreg.tuned.jit import U32, Floats, bits_of, float_of, jit
from opreg.tuned.rounding import bfloat16

ADD, SUBTRACT, MULTIPLY, DIVIDE, CARD_MULTIPLY, CARD_DIVIDE = range(6)


@jit
def _apply(operator: int, a: Any, b: Any) -> Any:
    if operator == ADD:
        return bfloat16(a + b)
    if operator == SUBTRACT:
        return bfloat16(a - b)
    if operator == CARD_MULTIPLY:
        return bfloat16(np.float32(0) if (a == 0) | (b == 0) else a * b)
    if operator == CARD_DIVIDE:
        return bfloat16(np.float32(np.inf) if (a == 0) & (b == 0) else a / b)
    return bfloat16(a * b if operator == MULTIPLY else a / b)


@jit
def combine(operator: int, a: Floats, b: Floats, out: Floats) -> None:
    """One of the operators above on flat arrays. A shorter `b` is repeated, as a broadcast row or a scalar is."""
    if b.size == 1:
        scalar = b[0]
        for i in range(a.size):
            out[i] = _apply(operator, a[i], scalar)
        return
    for start in range(0, a.size, b.size):
        row, target = a[start : start + b.size], out[start : start + b.size]
        for i in range(row.size):
            target[i] = _apply(operator, row[i], b[i])


@jit
def float32_off_ties(exact: Any) -> Any:
    """A float64 as float32, kept off a false tie between two bfloat16 values, so that rounding twice is harmless."""
    near = np.float32(exact)
    bits = bits_of(near)
    moved = U32(bits + U32(1)) if abs(exact) > abs(near) else U32(bits - U32(1))
    return float_of(moved if (bits & U32(0xFFFF) == U32(0x8000)) & (near != exact) else bits)


@jit
def narrow(values: NDArray[np.float64], out: Floats) -> None:
    """Round a flat float64 array to bfloat16 once."""
    for i in range(values.size):
        out[i] = bfloat16(float32_off_ties(values[i]))
