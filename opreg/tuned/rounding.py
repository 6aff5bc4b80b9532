"""Rounding float32 to bfloat16."""

from typing import Any

from opreg.tuned.jit import U32, Floats, bits_of, float_of, jit


@jit
def bfloat16(value: Any) -> Any:
    """The nearest bfloat16 to one float32, ties to even. Other loops call this to round as they store."""
    bits = bits_of(value)
    nearest = U32(bits + U32(0x7FFF) + (U32(bits >> U32(16)) & U32(1)))
    # Rounding a NaN's payload could carry it into infinity or zero.
    return float_of(U32((nearest if value == value else U32(bits | U32(0x400000))) & U32(0xFFFF0000)))


@jit
def round_bfloat16(values: Floats) -> None:
    """Round a flat array in place."""
    for i in range(values.size):
        values[i] = bfloat16(values[i])
