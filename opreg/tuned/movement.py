"""Moving elements in an order that suits the cache."""

import numpy as np
from numpy.typing import NDArray

from opreg.tuned import threads
from opreg.tuned.jit import jit

BLOCK = 16  # words in a cache line


@jit
def _transpose_strips(source: NDArray[np.uint32], out: NDArray[np.uint32], start: int, stop: int) -> None:
    """A strip is `BLOCK` rows of one output matrix. Each cache line that is read is used up before it is evicted."""
    _, rows, between, columns = source.shape
    strips = (columns + BLOCK - 1) // BLOCK
    for strip in range(start, stop):
        matrix, left = strip // strips, strip % strips * BLOCK
        batch, middle = matrix // between, matrix % between
        for top in range(0, rows, BLOCK):
            for column in range(left, min(left + BLOCK, columns)):
                # Unsigned indices spare the loop its tests for negative ones.
                for row in range(np.uint64(top), np.uint64(min(top + BLOCK, rows))):
                    out[batch, column, middle, row] = source[batch, row, middle, column]


def transpose(source: NDArray[np.uint32], out: NDArray[np.uint32]) -> None:
    """Write `source.swapaxes(1, 3)` into `out`. Both are 4-D."""
    batch, _, between, columns = source.shape
    strips = batch * between * -(-columns // BLOCK)
    threads.split(lambda start, stop: _transpose_strips(source, out, start, stop), strips, source.size)
