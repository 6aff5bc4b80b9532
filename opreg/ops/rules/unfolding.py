"""The windows of padded images as the rows of a matrix, which a product gathers as it goes."""

from __future__ import annotations

import functools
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

    `np.asarray` makes the matrix, which is many times the size of the images. With several `groups` it makes one for
    each, from the elements that follow the last one's, and each multiplies its own share of the weight's columns.
    """

    values: Held  # flat float32s or bfloat16s, that end in `SPARE` zeros
    shape: Dims
    rows: Steps
    columns: Steps  # the last has a step of 1
    groups: int = 1

    def by_group(self) -> Unfolded:
        """The groups' matrices, as a batch."""
        rows = (self.groups, self.columns[-1][0]), *self.rows
        return Unfolded(self.values, (self.groups, *self.shape), rows, self.columns)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        values, shape, rows, columns, _ = self.by_group() if self.groups > 1 else self
        return np.asarray(values[np.add.outer(_offsets(rows), _offsets(columns))], dtype).reshape(shape)

    def pieces(self) -> tuple[Pieces, list[Array]]:
        """What a tuned loop is given, and the tables that must be kept alive meanwhile."""
        return _pieces(self.rows, self.columns)


def _offsets(steps: Steps) -> Array:
    offsets: Array = np.zeros(1, np.intp)
    for count, step in steps:
        offsets = np.add.outer(offsets, np.arange(count) * step).ravel()
    return offsets


@functools.lru_cache(maxsize=256)
def _pieces(rows: Steps, columns: Steps) -> tuple[Pieces, list[Array]]:
    lines, starts = tables = [_offsets(rows[:-1]), _offsets(columns[:-1])]
    return tuned.products.Pieces(lines.ctypes.data, *rows[-1], starts.ctypes.data, columns[-1][0]), tables
