"""The loops around a matrix product, and the product of a few rows, for which BLAS only waits on memory."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opreg.tuned.jit import U32, Floats, ceil_div, float_of, jit, jit_reassociated
from opreg.tuned.rounding import bfloat16
from opreg.tuned.threads import split


@jit
def add_bias_bfloat16(rows: Floats, bias: Floats) -> None:
    """Add `bias` to each row and round, in place."""
    for i in range(rows.shape[0]):
        row = rows[i]
        for j in range(row.size):
            row[j] = bfloat16(row[j] + bias[j])


def as_pairs(matrix: Floats, mask: np.uint32) -> NDArray[np.uint32]:
    """The masked high halves of `matrix`, laid out so that `multiply_by_pairs` reads them once and in order.

    `[run, j, k]` holds two values of one column: row k in its high half, and the row half the depth below in its low
    half. The columns come in four runs, because memory is quicker in several streams.
    """
    depth, width = matrix.shape
    half, words = ceil_div(depth, 2), matrix.view(U32)
    pairs = np.zeros((4, ceil_div(width, 4), half), U32)
    columns = pairs.reshape(-1, half)[:width]
    for j in range(0, width, 128):  # in strips, which keeps the temporaries small
        strip = words[:, j : j + 128] & (mask & U32(0xFFFF0000))
        strip[: depth - half] |= strip[half:] >> 16
        columns[j : j + 128] = strip[:half].T
    return pairs


def multiply_by_pairs(rows: Floats, pairs: NDArray[np.uint32], width: int) -> Floats:
    """The product of `rows` and the matrix, `width` columns wide, that `as_pairs` packed."""
    count, (runs, length, half) = len(rows), pairs.shape
    halves, out = np.zeros((count, 2, half), np.float32), np.empty((count, runs, length), np.float32)
    halves.reshape(count, 2 * half)[:, : rows.shape[1]] = rows
    split(partial(_rows_by_pairs, halves, pairs, out), length, count * pairs.size // 4)
    return np.ascontiguousarray(out.reshape(count, runs * length)[:, :width])


@jit_reassociated
def _paired(first: Any, second: Any, word: Any) -> Any:
    return first * float_of(U32(word & U32(0xFFFF0000))) + second * float_of(U32(word << U32(16)))


@jit_reassociated
def _rows_by_pairs(rows: Floats, pairs: NDArray[np.uint32], out: Floats, start: int, stop: int) -> None:
    for j in range(start, stop):
        for i in range(rows.shape[0]):
            t0 = t1 = t2 = t3 = np.float32(0)
            for k in range(rows.shape[2]):
                first, second = rows[i, 0, k], rows[i, 1, k]
                t0 += _paired(first, second, pairs[0, j, k])
                t1 += _paired(first, second, pairs[1, j, k])
                t2 += _paired(first, second, pairs[2, j, k])
                t3 += _paired(first, second, pairs[3, j, k])
            out[i, 0, j], out[i, 1, j], out[i, 2, j], out[i, 3, j] = t0, t1, t2, t3
