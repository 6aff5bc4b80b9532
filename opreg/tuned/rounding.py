"""Rounding to bfloat16, one number at a time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from opreg.tuned.jit import U32, Floats, bits_of, float_of, inlined, jit


@jit
def bfloat16(value: Any) -> Any:
    """The nearest bfloat16 to one float32, ties to even. Other loops call this to round as they store."""
    bits = bits_of(value)
    nearest = U32(bits + U32(0x7FFF) + (U32(bits >> U32(16)) & U32(1)))
    # Rounding a NaN's payload could carry it into infinity or zero.
    return float_of(U32((nearest if value == value else U32(bits | U32(0x400000))) & U32(0xFFFF0000)))


@inlined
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
