"""Moving elements in an order that suits the cache and the vector registers."""

from typing import Any

import numba
import numpy as np

from opreg.tuned import lanes
from opreg.tuned.jit import ceil_div, entered, inlined, keep, primitive
from opreg.tuned.lanes import LANES, WORD_VECTOR, as_floats, as_words
from opreg.tuned.rows import Rows, get_as, put
from opreg.tuned.threads import shared

STRIP = 64  # the side of a block of squares, which stays in the first cache


@primitive(numba.void)
def turn_square(builder: Any, source: Any, stride: Any, target: Any, target_stride: Any) -> None:
    """Transpose 16 rows of 16 words. No compiler finds these shuffles in a plain loop."""

    def rows(address: Any, step: Any) -> list[Any]:
        starts = (builder.add(address, builder.mul(step, step.type(row))) for row in range(LANES))
        return [lanes.pointer(builder, each, WORD_VECTOR) for each in starts]

    # Interleaving the first half of the rows with the second, log2(LANES) times over, is a transpose.
    half, square = LANES // 2, [builder.load(row, align=4) for row in rows(source, stride)]
    masks = [WORD_VECTOR([at + i // 2 + i % 2 * LANES for i in range(LANES)]) for at in (0, half)]
    for _ in range(half.bit_length()):
        square = [builder.shuffle_vector(square[i], square[i + half], mask) for i in range(half) for mask in masks]
    for row, words in zip(rows(target, target_stride), square, strict=True):
        builder.store(words, row, align=4)


@inlined
def _every(rows: Rows, first: int, step: int, bits: int) -> Rows:
    return Rows(rows.address + first * rows.stride, step * rows.stride, rows.width, bits, 0)


@inlined
def _turn_block(source: Rows, target: Rows, top: int, left: int, block: int) -> None:
    """It goes through the scratch `block`, so that memory is read and written in whole lines."""
    height, width = min(STRIP, target.width - top), min(STRIP, source.width - left)
    stride = 4 * STRIP
    turned = block + STRIP * stride
    for y in range(height):
        for x in range(0, width, LANES):
            values = get_as(source, top + y, left + x, source.bits)
            lanes.store_words(block + y * stride + 4 * x, LANES, as_words(values))
    for y in range(0, height, LANES):
        for x in range(0, width, LANES):
            turn_square(block + y * stride + 4 * x, stride, turned + x * stride + 4 * y, stride)
    for x in range(width):
        for y in range(0, height, LANES):
            put(target, left + x, top + y, as_floats(lanes.load_words(turned + x * stride + 4 * y, LANES)))


@entered
def transpose(source: Rows, target: Rows, between: int, start: int, stop: int, team: int) -> None:
    """Write `source.swapaxes(1, 3)` of [batch, rows, between, columns]. An item is a block of one matrix.

    Words of 32 bits are only moved, so they may be integers.
    """
    if shared(team):
        return
    scratch = np.empty(2 * STRIP * STRIP + LANES, np.float32)
    block = lanes.aligned(scratch)
    for item in range(start, stop):
        rest, down = divmod(item, ceil_div(target.width, STRIP))
        matrix, across = divmod(rest, ceil_div(source.width, STRIP))
        batch, middle = divmod(matrix, between)
        first, into = batch * target.width * between + middle, batch * source.width * between + middle
        if source.bits == target.bits == 32:  # compiled for this alone
            one, other = _every(source, first, between, 32), _every(target, into, between, 32)
            _turn_block(one, other, down * STRIP, across * STRIP, block)
        else:
            one, other = _every(source, first, between, source.bits), _every(target, into, between, target.bits)
            _turn_block(one, other, down * STRIP, across * STRIP, block)
    keep(scratch)
