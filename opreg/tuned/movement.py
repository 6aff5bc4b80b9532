"""Moving elements in an order that suits the cache and the vector registers."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from numpy.typing import NDArray

from opreg.tuned.jit import jit
from opreg.tuned.threads import shared, team_for

LANES = 8  # the side of a square that is transposed in registers
STRIP = 64  # the side of a block of such squares, which stays in the first cache


def _square(context: Any, source: Any, start: Any, step: Any, out: Any, out_start: Any, out_step: Any) -> Any:
    """Transpose a square between flat arrays of words. No compiler finds these shuffles in a plain loop."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.IntType(32), LANES)

        def rows(place: int) -> list[Any]:
            array, first, stride = arguments[place : place + 3]
            data = context.make_array(signature.args[place])(context, builder, array).data
            offsets = (builder.add(first, builder.mul(stride, stride.type(row))) for row in range(LANES))
            return [builder.bitcast(builder.gep(data, [offset]), vector.as_pointer()) for offset in offsets]

        # Interleaving the first half of the rows with the second, log2(LANES) times over, is a transpose.
        half, square = LANES // 2, [builder.load(row, align=4) for row in rows(0)]
        masks = [vector([at + i // 2 + i % 2 * LANES for i in range(LANES)]) for at in (0, half)]
        for _ in range(half.bit_length()):
            square = [builder.shuffle_vector(square[i], square[i + half], mask) for i in range(half) for mask in masks]
        for row, values in zip(rows(3), square, strict=True):
            builder.store(values, row, align=4)
        return context.get_dummy_value()

    return numba.void(source, numba.intp, numba.intp, out, numba.intp, numba.intp), emit


_transpose_square: Any = intrinsic(_square)


@jit
def _transpose_strips(
    source: NDArray[np.uint32], out: NDArray[np.uint32], rows: int, between: int, columns: int,
    start: int, stop: int, team: int,
) -> None:  # fmt: skip
    """A strip is `STRIP` rows of one output matrix. At an edge the last square overlaps the one before it."""
    if shared(team):
        return
    strips, step, out_step = max(columns // STRIP, 1), between * columns, between * rows
    for strip in range(start, stop):
        matrix, part = divmod(strip, strips)
        batch, middle = divmod(matrix, between)
        first, out_first = batch * rows * step + middle * columns, batch * rows * step + middle * rows
        right = columns if part == strips - 1 else (part + 1) * STRIP
        for top in range(0, rows, STRIP):
            for x in range(part * STRIP, right, LANES):
                for y in range(top, min(top + STRIP, rows), LANES):
                    row, column = min(y, rows - LANES), min(x, columns - LANES)
                    at, to = first + row * step + column, out_first + column * out_step + row
                    _transpose_square(source, at, step, out, to, out_step)


def transpose(source: NDArray[np.uint32], out: NDArray[np.uint32]) -> None:
    """Write `source.swapaxes(1, 3)` into `out`. Both are 4-D."""
    batch, rows, between, columns = source.shape
    if min(rows, columns) < LANES:
        out[...] = source.swapaxes(1, 3)
        return
    words, strips = source.ravel().view(), batch * between * max(columns // STRIP, 1)
    words.setflags(write=False)  # so that one compiled version serves every caller
    _transpose_strips(words, out.ravel(), rows, between, columns, 0, strips, team_for(source.size))
