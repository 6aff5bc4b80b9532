"""How a shape is padded and cut into pages and shards."""

from __future__ import annotations

import math

from opreg.errors import OpError
from opreg.tensor.cores import CoreRangeSet
from opreg.tensor.dtypes import Layout
from opreg.tensor.memory_config import MemoryConfig, ShardOrientation, ShardSpec, TensorMemoryLayout
from opreg.tensor.shape import Tile, ceil_div, round_up


def padded(dims: tuple[int, ...], layout: Layout, tile: Tile, config: MemoryConfig) -> tuple[int, ...]:
    """The smallest shape that holds `dims` in whole pages."""
    if layout is Layout.TILE:
        *batch, height, width = (1,) * (2 - len(dims)) + dims
        return (*batch, round_up(height, tile.height), round_up(width, tile.width))
    *batch, width = dims or (1,)
    return (*batch, round_up(width, _shard_width(config) or 1))


def _shard_width(config: MemoryConfig) -> int:
    """The width of a shard, or 0 if there is none."""
    if config.shard_spec and config.is_sharded():
        return config.shard_spec.width
    return (0, *config.nd_shard_spec.shard_shape)[-1] if config.nd_shard_spec and config.is_sharded() else 0


def flattened(padded_dims: tuple[int, ...]) -> tuple[int, int]:
    """The height and width of the matrix that the card stores."""
    return math.prod(padded_dims[:-1]), padded_dims[-1]


def page_shape(width: int, layout: Layout, tile: Tile, config: MemoryConfig) -> tuple[int, int]:
    if layout is Layout.TILE:
        return tile.height, tile.width
    return 1, _shard_width(config) or width


def cuts(kind: TensorMemoryLayout, grid: CoreRangeSet, orientation: ShardOrientation) -> tuple[int, int]:
    """Into how many parts `grid` can divide the height and the width."""
    if kind is not TensorMemoryLayout.BLOCK_SHARDED:
        return (1, grid.num_cores()) if kind is TensorMemoryLayout.WIDTH_SHARDED else (grid.num_cores(), 1)
    across, down = grid.bounding_box().grid_size()
    return (down, across) if orientation is ShardOrientation.ROW_MAJOR else (across, down)


def even_shards(
    padded_dims: tuple[int, ...],
    unit: tuple[int, int],
    kind: TensorMemoryLayout,
    grid: CoreRangeSet,
    orientation: ShardOrientation,
) -> ShardSpec:
    """The smallest shards, in whole `unit`s, that spread a tensor over `grid`."""
    sides = zip(flattened(padded_dims), cuts(kind, grid, orientation), unit, strict=True)
    return ShardSpec(
        grid, [max(round_up(ceil_div(size, parts), step), step) for size, parts, step in sides], orientation
    )


def check_shards(height: int, width: int, layout: Layout, tile: Tile, config: MemoryConfig) -> None:
    """Refuse a shard spec that cannot hold a matrix of this size."""
    shard, kind = config.shard_spec, config.memory_layout
    if shard is None:
        raise OpError(f"memory_config is {kind.name} and needs a shard_spec")
    if layout is Layout.TILE and (shard.height % tile.height or shard.width % tile.width):
        raise OpError(f"in tile layout a shard must be whole {tile.height}×{tile.width} tiles, got {shard.shape}")
    if not shard.height or not shard.width:
        raise OpError(f"a shard must not be empty, got shard shape {shard.shape}")
    if kind is TensorMemoryLayout.HEIGHT_SHARDED and shard.width != width:
        raise OpError(f"a height shard must be as wide as the padded tensor, {width}, got {shard.shape}")
    if kind is TensorMemoryLayout.WIDTH_SHARDED and shard.height != height:
        raise OpError(f"a width shard must be as high as the padded tensor, {height}, got {shard.shape}")
    down, across = ceil_div(height, shard.height), ceil_div(width, shard.width)
    if kind is TensorMemoryLayout.BLOCK_SHARDED:
        if shard.grid.size() != 1:
            raise OpError(f"block sharding needs a grid of one rectangle, got {shard.grid.size()} ranges")
        rows, columns = cuts(kind, shard.grid, shard.orientation)
        if down > rows or across > columns:
            raise OpError(
                f"{height}×{width} in shards of {shard.shape} needs {down}×{across} cores, "
                f"and the grid has {rows}×{columns} in {shard.orientation.name} order"
            )
    elif kind is not TensorMemoryLayout.ND_SHARDED and down * across > shard.num_cores():
        raise OpError(
            f"{height}×{width} in shards of {shard.shape} needs {down * across} cores, "
            f"and the grid has {shard.num_cores()}"
        )
