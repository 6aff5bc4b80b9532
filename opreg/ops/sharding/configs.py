"""Building and reading sharded memory configs."""

from __future__ import annotations

import math
from collections.abc import Sequence

from opreg.errors import ArgumentTypeError, OpError
from opreg.ops.rules.cores import as_core_set
from opreg.tensor import (
    TILE_SIZE,
    BufferType,
    CoreGrid,
    CoreRangeSet,
    Enum,
    MemoryConfig,
    ShardOrientation,
    ShardSpec,
    Tensor,
    TensorMemoryLayout,
    ceil_div,
    integers,
    round_up,
)
from opreg.tensor.paging import cuts


class ShardStrategy(Enum):
    """Which sides of a tensor are divided among cores."""

    HEIGHT = 1
    WIDTH = 2
    BLOCK = 3


def _kind(strategy: ShardStrategy | TensorMemoryLayout) -> TensorMemoryLayout:
    if isinstance(strategy, ShardStrategy):
        return TensorMemoryLayout[f"{strategy.name}_SHARDED"]
    if not isinstance(strategy, TensorMemoryLayout) or strategy is TensorMemoryLayout.INTERLEAVED:
        raise ArgumentTypeError(f"strategy must be a ttnn.ShardStrategy, got {strategy!r}")
    return strategy


def create_sharded_memory_config(
    shape: Sequence[int],
    core_grid: CoreGrid | CoreRangeSet,
    strategy: ShardStrategy,
    orientation: ShardOrientation | None = None,
    use_height_and_width_as_shard_shape: bool = False,
) -> MemoryConfig:
    """An L1 config that divides a tensor of `shape` exactly among `core_grid`.

    With `use_height_and_width_as_shard_shape`, the last two sizes are one shard's: swapped, in column-major order.
    """
    if isinstance(core_grid, CoreRangeSet) and not use_height_and_width_as_shard_shape:
        raise OpError("with a CoreRangeSet, shape must be the shard's, and use_height_and_width_as_shard_shape set")
    order = orientation or ShardOrientation.ROW_MAJOR
    config = create_sharded_memory_config_(shape, core_grid, strategy, order, use_height_and_width_as_shard_shape)
    height, width = math.prod(shape[:-1]), shape[-1]
    down, across = cuts(config.memory_layout, as_core_set(core_grid, "core_grid"), order)
    if not use_height_and_width_as_shard_shape and (height % down or width % across):
        raise OpError(f"shape {list(shape)} is {height}×{width}, which does not divide into {down}×{across} shards")
    return config


def create_sharded_memory_config_(
    shape: Sequence[int],
    core_grid: CoreGrid | CoreRangeSet,
    strategy: ShardStrategy | TensorMemoryLayout,
    orientation: ShardOrientation,
    use_height_and_width_as_shard_shape: bool = False,
    tile_layout: bool = False,
) -> MemoryConfig:
    """`create_sharded_memory_config` for any set of cores, and for a shape that does not divide exactly.

    `tile_layout` makes blocks whole tiles high, and refuses a shard with no side of whole tiles.
    """
    dims, grid, kind = integers(shape, "shape"), as_core_set(core_grid, "core_grid"), _kind(strategy)
    if len(dims) < 2:
        raise OpError(f"shape must have a height and a width, got {list(dims)}")
    if use_height_and_width_as_shard_shape:
        height, width = dims[-2:] if orientation is ShardOrientation.ROW_MAJOR else (dims[-1], dims[-2])
    else:
        down, across = cuts(kind, grid, orientation)
        height, width = ceil_div(math.prod(dims[:-1]), down), ceil_div(dims[-1], across)
        if tile_layout and kind is TensorMemoryLayout.BLOCK_SHARDED:
            height = round_up(height, TILE_SIZE)
    if tile_layout and height % TILE_SIZE and width % TILE_SIZE:
        raise OpError(f"with tile_layout a shard must have a side of whole tiles, got {height}×{width}")
    return MemoryConfig(kind, BufferType.L1, ShardSpec(grid, (height, width), orientation))


def get_memory_config(tensor: Tensor, /) -> MemoryConfig | None:
    """A device tensor's memory config, or `None` for a host tensor."""
    return None if tensor.device() is None else tensor.memory_config()


def is_sharded(tensor: Tensor) -> bool:
    return tensor.is_sharded()
