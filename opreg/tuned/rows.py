"""Reading and writing floats in any encoding, 16 at a time, so that one compiled loop serves them all.

| Bits | A row holds |
|---|---|
| 32, 16 | Each element's float32, or the high half of that |
| 8, 4 | Mantissas in two's complement, of which the lowest is NaN. Then a byte of exponent for each block of 16 |
"""

from typing import Any, NamedTuple

import numpy as np

from opreg.tuned import lanes
from opreg.tuned.jit import F32, Floats, entered, inlined, rarely
from opreg.tuned.lanes import LANES, as_floats, as_words, where
from opreg.tuned.threads import shared, team_for

# What a mantissa of 1 is worth at each exponent, in 8 bits. In 4 bits it is worth 16 times as much.
STEPS = np.ldexp(np.float32(1), np.arange(260) - 133)


class Rows(NamedTuple):
    """Where a matrix lies. It does not keep that memory alive."""

    address: int
    stride: int  # bytes from a row to the next
    width: int
    bits: int
    narrow: int  # whether what is written is first rounded to bfloat16


@inlined
def address_of(rows: Rows, row: int, column: int, bits: int) -> int:
    return rows.address + row * rows.stride + (column * bits >> 3)


@inlined
def exponent_at(rows: Rows, row: int, column: int, bits: int) -> int:
    """The address of a block's exponent."""
    return address_of(rows, row, rows.width + LANES - 1 & -LANES, bits) + (column >> 4)


@inlined
def mantissas_at(address: int, bits: int) -> Any:
    return lanes.load_bytes(address, LANES) if bits == 8 else lanes.load_nibbles(address)


@inlined
def get_as(rows: Rows, row: int, column: int, bits: int) -> Any:
    """`get` for a loop that knows the encoding, and is then compiled for it alone."""
    at = address_of(rows, row, column, bits)
    if bits == 32:
        return as_floats(lanes.load_words(at, rows.width - column))
    if bits == 16:
        return as_floats(lanes.load_halves(at, rows.width - column) << 16)
    exponent, mantissas = lanes.load_byte(exponent_at(rows, row, column, bits)), mantissas_at(at, bits)
    values = lanes.to_floats(mantissas) * STEPS[exponent + 8 - bits]
    if rarely(exponent == 0xFF):
        return where(mantissas == -1 << bits - 1, F32(np.nan), values)
    return values


@inlined
def get(rows: Rows, row: int, column: int) -> Any:
    """Sixteen values from `column`, a multiple of 16, on. Those past the end of the row are zeros."""
    return get_as(rows, row, column, rows.bits)


@inlined
def nearest_bfloat16(values: Any) -> Any:
    """As `rounding.bfloat16`, in every lane."""
    words = as_words(values)
    return as_floats(where(values == values, words + 0x7FFF + (words >> 16 & 1), words | 0x400000) & -0x10000)


@inlined
def _as_block(values: Any, bits: int) -> tuple[Any, Any]:
    """The largest exponent, and each significand shifted to it and rounded, ties to even. Denormals become zero."""
    words, dropped, most = as_words(values), 25 - bits, (1 << bits - 1) - 1
    exponents = words >> 23 & 0xFF
    exponent = lanes.highest(exponents)
    shifts = lanes.spread(exponent) - exponents
    kept = where(exponents > 0, (words & 0x7FFFFF | 0x800000) >> where(shifts < 31, shifts, 31), 0)
    nearest = (kept + ((1 << dropped - 1) - 1) + (kept >> dropped & 1)) >> dropped
    sizes = where(nearest < most, nearest, most)
    return exponent, where(values == values, where(words < 0, sizes * -1, sizes), -most - 1)


@inlined
def put(rows: Rows, row: int, column: int, values: Any) -> None:
    """Round and write what `get` would read."""
    at, count, bits = address_of(rows, row, column, rows.bits), rows.width - column, rows.bits
    if rows.narrow or bits == 16:
        values = nearest_bfloat16(values)
    if bits == 32:
        lanes.store_words(at, count, as_words(values))
    elif bits == 16:
        lanes.store_halves(at, count, as_words(values) >> 16)
    else:
        exponent, mantissas = _as_block(lanes.padded(values, count, F32(0)), bits)
        lanes.store_byte(exponent_at(rows, row, column, bits), exponent)
        if bits == 8:
            lanes.store_bytes(at, LANES, mantissas)
        else:
            lanes.store_nibbles(at, mantissas)


@entered
def convert(source: Rows, target: Rows, left: int, start: int, stop: int, team: int) -> None:
    """Copy rows from one encoding to another, into the columns from `left` on."""
    if shared(team):
        return
    for row in range(start, stop):
        for column in range(0, source.width, LANES):
            put(target, row, left + column, get(source, row, column))


def round_blocks(values: Floats, bits: int) -> None:
    """Round a float32 matrix in place to a block float, by packing it and widening it again."""
    count, width = values.shape
    codes = np.empty((count, -(-width // LANES) * (2 * bits + 1)), np.uint8)
    wide, packed = (
        Rows(each.ctypes.data, each[0].nbytes, width, size, 0) for each, size in ((values, 32), (codes, bits))
    )
    convert(wide, packed, 0, 0, count, team := team_for(values.size))
    convert(packed, wide, 0, 0, count, team)
