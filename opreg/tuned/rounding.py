"""Rounding float32 to the card's narrower formats."""

from typing import Any

import numpy as np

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


@jit
def round_block_float(rows: Floats, bits: int) -> None:
    """Round in place, so that each run of 16 in a row shares its largest exponent and keeps `bits` of magnitude."""
    words: Any = rows.view(np.uint32)
    dropped = 24 - bits
    for row in words:
        for start in range(0, row.size, 16):
            block = row[start : start + 16]
            shared = 0
            for i in range(block.size):
                shared = max(shared, block[i] >> 23 & 0xFF)
            step = 2.0 ** (shared - 127 - (bits - 1))
            for i in range(block.size):
                word: Any = np.int64(block[i])
                exponent = word >> 23 & 0xFF
                significand = (word & 0x7FFFFF | 0x800000) >> min(shared - exponent, 31) if exponent else 0
                nearest = (significand + (1 << dropped - 1) - 1 + (significand >> dropped & 1)) >> dropped
                magnitude = min(nearest, (1 << bits) - 1)
                if exponent == 0xFF:
                    block[i] = word | 0x400000 if word & 0x7FFFFF else word
                    block[i] &= U32(0xFFFFFFFF << dropped & 0xFFFFFFFF)
                else:
                    block[i] = bits_of(np.float32(magnitude * step)) | (word & 0x80000000 if magnitude else 0)
