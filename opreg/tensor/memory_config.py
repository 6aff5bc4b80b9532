"""Where on the card a tensor lives."""

from __future__ import annotations

from collections.abc import Iterable

import attrs

from opreg.errors import ArgumentTypeError, OpError
from opreg.tensor.cores import CoreRangeSet
from opreg.tensor.dtypes import Enum
from opreg.tensor.shape import integers


class BufferType(Enum):
    """One of the card's memories."""

    DRAM = 0
    L1 = 1
    L1_SMALL = 3
    TRACE = 4


class TensorMemoryLayout(Enum):
    """How pages are spread over a memory's banks."""

    INTERLEAVED = 0
    HEIGHT_SHARDED = 2
    WIDTH_SHARDED = 3
    BLOCK_SHARDED = 4


class ShardOrientation(Enum):
    """The order in which shards are dealt to cores."""

    ROW_MAJOR = 0
    COL_MAJOR = 1


def _sides(shard_shape: Iterable[int]) -> tuple[int, int]:
    sides = integers(shard_shape, "shard_shape")
    if len(sides) != 2:
        raise ArgumentTypeError(f"shard_shape must be a height and a width, got {list(sides)}")
    if min(sides) < 0:
        raise OpError(f"shard_shape must not be negative, got {list(sides)}")
    return sides[0], sides[1]


def _unless_sealed(shards: ShardSpec, field: object, value: object) -> object:
    if shards._is_sealed:
        raise AttributeError("the shard spec of a TensorSpec is immutable; change the one in tensor.memory_config()")
    return value


@attrs.define(init=False, unsafe_hash=True, on_setattr=_unless_sealed)
class ShardSpec:
    """The cores that hold a tensor, and the height and width of the part on each.

    Programs assign to its fields, as TT-NN lets them. So it is hashed afresh each time, and copied by what keeps it.
    """

    grid: CoreRangeSet
    height: int
    width: int
    orientation: ShardOrientation
    _is_sealed: bool = attrs.field(default=False, eq=False, repr=False)

    def __init__(self, grid: CoreRangeSet, shard_shape: Iterable[int], shard_orientation: ShardOrientation) -> None:
        if not isinstance(grid, CoreRangeSet) or not isinstance(shard_orientation, ShardOrientation):
            raise ArgumentTypeError(
                f"ShardSpec takes a CoreRangeSet, a shape and a ShardOrientation, got {grid!r}, {shard_orientation!r}"
            )
        self.__attrs_init__(grid, *_sides(shard_shape), shard_orientation)

    @property
    def shape(self) -> list[int]:
        return [self.height, self.width]

    @shape.setter
    def shape(self, shard_shape: Iterable[int]) -> None:
        self.height, self.width = _sides(shard_shape)

    def num_cores(self) -> int:
        return self.grid.num_cores()


def _own(shards: ShardSpec | None) -> ShardSpec | None:
    return ShardSpec(shards.grid, shards.shape, shards.orientation) if isinstance(shards, ShardSpec) else shards


@attrs.frozen
class MemoryConfig:
    """A memory and a way to spread over it. An op fills in a sharded config that has no `shard_spec`."""

    memory_layout: TensorMemoryLayout = TensorMemoryLayout.INTERLEAVED
    buffer_type: BufferType = BufferType.DRAM
    shard_spec: ShardSpec | None = attrs.field(default=None, converter=_own)

    def __attrs_post_init__(self) -> None:
        kinds = (TensorMemoryLayout, BufferType, ShardSpec | None)
        if not all(map(isinstance, (self.memory_layout, self.buffer_type, self.shard_spec), kinds)):
            raise ArgumentTypeError(
                f"MemoryConfig takes a TensorMemoryLayout, a BufferType and a ShardSpec, got {self}"
            )

    @property
    def interleaved(self) -> bool:
        return self.memory_layout is TensorMemoryLayout.INTERLEAVED

    def is_sharded(self) -> bool:
        return self.memory_layout is not TensorMemoryLayout.INTERLEAVED

    def with_shard_spec(self, shard_spec: ShardSpec | None) -> MemoryConfig:
        return attrs.evolve(self, shard_spec=shard_spec)

    def copy(self, *, sealed: bool = False) -> MemoryConfig:
        """An equal config that no change to this one reaches. A sealed one cannot be changed at all."""
        config = self if self.shard_spec is None else self.with_shard_spec(self.shard_spec)
        if config.shard_spec is not None:
            config.shard_spec._is_sealed = sealed
        return config


DRAM_MEMORY_CONFIG = MemoryConfig()
L1_MEMORY_CONFIG = MemoryConfig(buffer_type=BufferType.L1)
L1_HEIGHT_SHARDED_MEMORY_CONFIG = MemoryConfig(TensorMemoryLayout.HEIGHT_SHARDED, BufferType.L1)
L1_WIDTH_SHARDED_MEMORY_CONFIG = MemoryConfig(TensorMemoryLayout.WIDTH_SHARDED, BufferType.L1)
L1_BLOCK_SHARDED_MEMORY_CONFIG = MemoryConfig(TensorMemoryLayout.BLOCK_SHARDED, BufferType.L1)
