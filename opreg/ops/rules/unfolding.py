"""The windows of padded images as the rows of a matrix, which a product gathers as it goes."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, final

import numpy as np
from numpy.typing import DTypeLike

from opreg import tuned
from opreg.tensor import Array, Dims, Held

if TYPE_CHECKING:
    from opreg.tuned.products import Pieces

Steps: TypeAlias = tuple[tuple[int, int], ...]  # for each axis its length, and the elements from a place to the next
SPARE = 32  # elements after the images, since they are read a whole line of the cache at a time


@final
class Unfolded(NamedTuple):
    """A left operand whose element `[i, k]` is at the `i`th offset of `rows` plus the `k`th of `columns`.

    `np.asarray` makes the matrix, which is many times the size of the images.
    """

    values: Held  # flat float32s or bfloat16s, that end in `SPARE` zeros
    shape: Dims
    rows: Steps
    columns: Steps  # the last has a step of 1

    @staticmethod
    def of(values: Held, batch: Steps, rows: Steps, columns: Steps) -> Unfolded:
        return Unfolded(values, *_arranged(batch, rows, columns))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        places = np.add.outer(_offsets(self.rows), _offsets(self.columns))
        return np.asarray(self.values[places], dtype).reshape(self.shape)

    def pieces(self) -> tuple[Pieces, list[Array]]:
        """What a tuned loop is given, and the tables that must be kept alive meanwhile."""
        return _pieces(self.rows, self.columns)


def _offsets(steps: Steps) -> Array:
    axes = (np.arange(count) * step for count, step in steps)
    return np.ravel(functools.reduce(np.add.outer, axes, np.intp(0)))


@functools.lru_cache(maxsize=256)
def _arranged(batch: Steps, rows: Steps, columns: Steps) -> tuple[Dims, Steps, Steps]:
    """The shape, the axes of all the batch's rows, and those of the columns, with the longest pieces there can be."""
    shape = *(count for count, _ in batch), *(math.prod(count for count, _ in axes) for axes in (rows, columns))
    outer, length = [axis for axis in columns if axis[0] > 1], 1
    while outer and outer[-1][1] == length:
        length *= outer.pop()[0]
    return shape, batch + rows, (*outer, (length, 1))


@functools.lru_cache(maxsize=256)
def _pieces(rows: Steps, columns: Steps) -> tuple[Pieces, list[Array]]:
    lines, starts = tables = [_offsets(rows[:-1]), _offsets(columns[:-1])]
    return tuned.products.Pieces(lines.ctypes.data, *rows[-1], starts.ctypes.data, columns[-1][0]), tables
