"""Tensors as a tile program sees them: stacks of matrices, cut into tiles and padded at their edges."""

from __future__ import annotations

import math
from collections.abc import Iterator
from numbers import Integral
from typing import TYPE_CHECKING, TypeAlias

import attrs
import numpy as np

from opreg.errors import ContractError
from opreg.tensor import TILE_SIZE, Array, Tensor, TensorSpec, ceil_div
from opreg.tensor.formats import cast

if TYPE_CHECKING:
    from opreg.device.tile_cores import Core

TILE = TILE_SIZE
Place: TypeAlias = tuple[int, int, int]
TileIndex: TypeAlias = int | Place  # counted row by row, or (batch, row, column)


@attrs.frozen
class TileGrid:
    """`batches` matrices of `height` × `width` elements, each cut into `rows` × `columns` tiles."""

    batches: int
    height: int
    width: int

    @staticmethod
    def of(tensor: Tensor | TensorSpec) -> TileGrid:
        *batch, height, width = 1, 1, *tensor.shape
        return TileGrid(math.prod(batch), height, width)

    @property
    def rows(self) -> int:
        return ceil_div(self.height, TILE)

    @property
    def columns(self) -> int:
        return ceil_div(self.width, TILE)

    @property
    def count(self) -> int:
        return self.batches * self.rows * self.columns

    def __iter__(self) -> Iterator[Place]:
        return map(self.locate, range(self.count))

    def locate(self, tile: TileIndex, name: str = "the tensor") -> Place:
        """The (batch, row, column) of a tile."""
        limits = self.batches, self.rows, self.columns
        if isinstance(tile, Integral) and 0 <= (number := int(tile)) < self.count:
            batch, rest = divmod(number, self.rows * self.columns)
            return batch, *divmod(rest, self.columns)
        if isinstance(tile, tuple) and len(tile) == len(limits) and all(map(_is_below, tile, limits)):
            return int(tile[0]), int(tile[1]), int(tile[2])
        raise ContractError(
            f"tile {tile} is out of range for {name}, which has {self.count} tiles: (batches, rows, columns) = {limits}"
        )

    def is_padded(self, place: Place) -> bool:
        return (place[1] + 1) * TILE > self.height or (place[2] + 1) * TILE > self.width

    def window(self, array: Array, place: Place) -> Array:
        """A view of the logical elements of one tile."""
        batch, top, left = place[0], place[1] * TILE, place[2] * TILE
        return array.reshape(self.batches, self.height, self.width)[batch, top : top + TILE, left : left + TILE]


def _is_below(index: object, limit: int) -> bool:
    return isinstance(index, Integral) and 0 <= int(index) < limit


# Padding is poisoned three ways, since NaN slips through a comparison, and one extreme through a max or a min.
POISONS = 3


class Source:
    """An input, with one of the poisons in its padding."""

    def __init__(self, spec: TensorSpec, array: Array, poison: int) -> None:
        self.grid, self._array = TileGrid.of(spec), array
        if spec.dtype.is_float:
            self._poison = (math.nan, 3e38, -3e38)[poison]
        else:
            limits = np.iinfo(array.dtype)
            self._poison = (limits.max, limits.min, limits.max // 3)[poison]

    def tile(self, place: Place, fill: float | None) -> Array:
        tile = np.full((TILE, TILE), self._poison if fill is None else fill, self._array.dtype)
        window = self.grid.window(self._array, place)
        tile[: window.shape[0], : window.shape[1]] = window
        return tile


class Sink:
    """An output, and the core that wrote each of its tiles."""

    def __init__(self, spec: TensorSpec) -> None:
        self.grid, self._dtype = TileGrid.of(spec), spec.dtype
        self.array = np.empty(spec.dims, spec.dtype.numpy)
        self.writers: dict[Place, Core] = {}

    def store(self, place: Place, tile: Array) -> None:
        window = self.grid.window(self.array, place)
        window[...] = cast(tile[: window.shape[0], : window.shape[1]], self._dtype)
