"""Shapes and tiles."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Self, SupportsIndex

import attrs

from opreg.errors import ArgumentTypeError, OpError
from opreg.tensor.dtypes import DataType
from opreg.trees import register_leaf

TILE_SIZE = 32
MAX_RANK = 32  # what every supported NumPy can broadcast

Dims = tuple[int, ...]


def integers(values: Iterable[SupportsIndex], what: str) -> tuple[int, ...]:
    """`values` as a tuple of Python ints, which is safe as a cache key."""
    try:
        return tuple(map(operator.index, values))
    except TypeError:
        raise ArgumentTypeError(f"{what} must be a sequence of integers, got {values!r}") from None


def ceil_div(count: int, size: int) -> int:
    """How many parts of `size` it takes to hold `count`."""
    return -(-count // size)


def round_up(value: int, multiple: int) -> int:
    return ceil_div(value, multiple) * multiple


class IntTuple(tuple[int, ...]):
    """A tuple that also equals a list of the same numbers, as TT-NN's shapes do."""

    __slots__ = ()
    __hash__ = tuple.__hash__

    def __eq__(self, other: object) -> bool:
        return tuple.__eq__(self, tuple(other) if isinstance(other, list) else other)

    def __ne__(self, other: object) -> bool:
        return tuple.__ne__(self, tuple(other) if isinstance(other, list) else other)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({list(self)})"


class Shape(IntTuple):
    """The sizes of a tensor's dimensions."""

    __slots__ = ()

    def __new__(cls, shape: Iterable[SupportsIndex]) -> Self:
        return super().__new__(cls, integers(shape, "a shape"))

    if not TYPE_CHECKING:

        def __getitem__(self, index):
            """As in TT-NN, a shape of lower rank reads as if ones made it up to rank 4."""
            try:
                return tuple.__getitem__(self, index)
            except IndexError:
                if -4 <= index < 0:
                    return 1
                raise

    @property
    def rank(self) -> int:
        return len(self)

    def to_rank(self, new_rank: int) -> Shape:
        """This shape with leading ones added or removed."""
        extra = max(len(self) - new_rank, 0)
        if any(size != 1 for size in self[:extra]):
            raise OpError(f"{list(self)} cannot have rank {new_rank}: only leading dimensions of 1 can be dropped")
        return Shape((1,) * (new_rank - len(self)) + self[extra:])


@register_leaf
@attrs.frozen(init=False, repr=False)
class Tile:
    """The block of elements that makes one page in tile layout."""

    height: int
    width: int
    transposed: bool

    def __init__(self, tile_shape: Iterable[int] = (TILE_SIZE, TILE_SIZE), transpose_tile: bool = False) -> None:
        sides = integers(tile_shape, "tile_shape")
        if len(sides) != 2 or sides[0] not in (1, 2, 4, 8, 16, 32) or sides[1] not in (16, 32):
            raise OpError(f"a tile is 1, 2, 4, 8, 16 or 32 high and 16 or 32 wide, got {list(sides)}")
        self.__attrs_init__(*sides, bool(transpose_tile))

    @property
    def tile_shape(self) -> list[int]:
        return [self.height, self.width]

    @property
    def face_shape(self) -> list[int]:
        return [min(self.height, 16), 16]

    @property
    def num_faces(self) -> int:
        return ceil_div(self.height, 16) * (self.width // 16)

    @property
    def partial_face(self) -> bool:
        return self.height < TILE_SIZE

    @property
    def narrow_tile(self) -> bool:
        return self.width < TILE_SIZE

    @property
    def transpose_of_faces(self) -> bool:
        return self.transposed

    @property
    def transpose_within_face(self) -> bool:
        return self.transposed

    def get_tile_size(self, dtype: DataType) -> int:
        """Bytes per tile. Block floats add one exponent byte per 16 elements, aligned to 16 bytes."""
        count = self.height * self.width
        return count * dtype.bits // 8 + (round_up(count // 16, 16) if dtype.is_block_float else 0)

    def __str__(self) -> str:
        return f"Tile with shape: {self.tile_shape}"

    def __repr__(self) -> str:
        return f"Tile({self.tile_shape}{', transpose_tile=True' * self.transposed})"


DEFAULT_TILE = Tile()
