"""N-d shards: how many a tensor has, and when they can be put as 2-d ones."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from opreg.errors import OpError
from opreg.tensor.cores import CoreCoord, CoreRange
from opreg.tensor.dtypes import Layout
from opreg.tensor.memory_config import (
    MemoryConfig,
    NdShardSpec,
    ShardDistributionStrategy,
    ShardOrientation,
    ShardSpec,
    TensorMemoryLayout,
)
from opreg.tensor.shape import Dims, Shape, Tile, ceil_div, round_up


def aligned(shards: NdShardSpec, unit: Dims) -> NdShardSpec:
    """`shards` with their last sizes rounded up to multiples of `unit`."""
    rank = max(len(shards.shard_shape), len(unit))
    sizes = map(round_up, shards.shard_shape.to_rank(rank), Shape(unit).to_rank(rank))
    return NdShardSpec(Shape(sizes), shards.grid, shards.orientation, shards.shard_distribution_strategy)


def check(shards: NdShardSpec, layout: Layout, tile: Tile) -> None:
    shape = shards.shard_shape
    if shards.grid.empty():
        raise OpError("an N-d shard spec needs at least one core, got an empty grid")
    if min(shape, default=0) <= 0:
        raise OpError(f"a shard must not be empty, got shard shape {list(shape)}")
    if layout is Layout.TILE and ((1, *shape)[-2] % tile.height or shape[-1] % tile.width):
        raise OpError(f"in tile layout a shard must be whole {tile.height}×{tile.width} tiles, got {list(shape)}")


def _folded(padded: Dims, rank: int) -> Dims:
    """A shape at the rank of its shards: the dimensions that they lack are folded into the first that they have."""
    split = max(len(padded) - rank, 0) + 1
    return Shape((math.prod(padded[:split]), *padded[split:])).to_rank(rank)


def counts(padded: Dims, shape: Dims) -> Dims:
    """The number of shards along each of their dimensions."""
    return tuple(ceil_div(size, side) for size, side in zip(_folded(padded, len(shape)), shape, strict=True))


def cores_with_data(padded: Dims, shards: NdShardSpec) -> list[CoreCoord]:
    """The cores that get a shard, in the order that they get their first."""
    parts, row_wise = counts(padded, shards.shard_shape), shards.orientation is ShardOrientation.ROW_MAJOR
    if shards.shard_distribution_strategy is not ShardDistributionStrategy.GRID_2D or not math.prod(parts):
        return shards.grid.cores(row_wise)[: math.prod(parts)]
    down, across = math.prod(parts[:-1]), parts[-1]
    if not _fits_rectangle(down, across, shards):
        raise OpError(f"GRID_2D needs one rectangle with a core for each of {down}×{across} shards, got {shards.grid}")
    start, (x, y) = shards.grid.bounding_box().start, (across, down) if row_wise else (down, across)
    return CoreRange(start, CoreCoord(start.x + x - 1, start.y + y - 1)).cores(row_wise)


def pages_per_core(padded: Dims, page: tuple[int, int], shards: NdShardSpec) -> int:
    """Every core sets aside room for as many whole shards as the fullest core holds."""
    shape = shards.shard_shape
    return ceil_div(math.prod(counts(padded, shape)), shards.num_cores()) * (math.prod(shape) // math.prod(page))


def check_placeable(padded: Dims, shards: NdShardSpec) -> None:
    """The rules that TT-NN applies only once a tensor goes to a device."""
    shape = list(shards.shard_shape)
    if len(shape) > len(padded):
        raise OpError(f"shard shape {shape} has more dimensions than the padded tensor, {list(padded)}")
    if len(shape) > 2 and shards.shard_distribution_strategy is ShardDistributionStrategy.GRID_2D:
        raise OpError(f"GRID_2D takes shards of at most 2 dimensions, got {shape}")
    count, cores = math.prod(counts(padded, shards.shard_shape)), shards.num_cores()
    if _is_contiguous(shards) and count > cores and count % cores:
        raise OpError(f"CONTIGUOUS_1D needs as many shards on each core, got {count} shards for {cores} cores")


def _is_contiguous(shards: NdShardSpec) -> bool:
    return shards.shard_distribution_strategy is ShardDistributionStrategy.CONTIGUOUS_1D


def _fits_rectangle(down: int, across: int, shards: NdShardSpec) -> bool:
    if shards.grid.size() != 1:
        return False
    size = shards.grid.bounding_box().grid_size()
    x, y = (across, down) if shards.orientation is ShardOrientation.ROW_MAJOR else (down, across)
    return x <= size.x and y <= size.y


def _is_run_of_rows(padded: Dims, shape: Dims) -> bool:
    """Whether each shard is the same number of consecutive rows of the flattened tensor."""
    padded = Shape(padded).to_rank(max(len(padded), len(shape)))
    for back in range(2, len(shape) + 1):
        if padded[-back] != shape[-back]:  # the innermost dimension that is cut
            never_straddles = padded[-back] % shape[-back] == 0 or back == len(shape) or math.prod(padded[:-back]) == 1
            return never_straddles and math.prod(shape[:-back]) == 1
    return True


def _flat_kind(padded: Dims, shards: NdShardSpec) -> TensorMemoryLayout:
    """The kind of 2-d sharding that puts every element where `shards` does, or `ND_SHARDED` if there is none."""
    height, width = math.prod(padded[:-1]), padded[-1]
    shard_height, shard_width = math.prod(shards.shard_shape[:-1]), shards.shard_shape[-1]
    down, across = ceil_div(height, shard_height), ceil_div(width, shard_width)
    if _is_contiguous(shards) or not _is_run_of_rows(padded, shards.shard_shape) or down * across > shards.num_cores():
        return TensorMemoryLayout.ND_SHARDED
    is_block = _fits_rectangle(down, across, shards)
    if shards.shard_distribution_strategy is ShardDistributionStrategy.ROUND_ROBIN_1D:
        if shard_height == height:
            return TensorMemoryLayout.WIDTH_SHARDED
        if shard_width == width:
            return TensorMemoryLayout.HEIGHT_SHARDED
        along_x = across if shards.orientation is ShardOrientation.ROW_MAJOR else down
        is_block = is_block and along_x == shards.grid.bounding_box().grid_size().x
    return TensorMemoryLayout.BLOCK_SHARDED if is_block else TensorMemoryLayout.ND_SHARDED


def in_both_forms(padded: Dims, config: MemoryConfig) -> MemoryConfig:
    """`config` with the other form of its shards, 2-d or N-d, worked out for a tensor of this padded shape."""
    kind, flat, nd = config.memory_layout, config.shard_spec, config.nd_shard_spec
    if config.created_with_nd_shard_spec and nd:
        kind, sides = _flat_kind(padded, nd), (math.prod(nd.shard_shape[:-1]), nd.shard_shape[-1])
        flat = None if kind is TensorMemoryLayout.ND_SHARDED else ShardSpec(nd.grid, sides, nd.orientation)
    elif flat:
        is_block = kind is TensorMemoryLayout.BLOCK_SHARDED
        strategy = ShardDistributionStrategy.GRID_2D if is_block else ShardDistributionStrategy.ROUND_ROBIN_1D
        nd = NdShardSpec(Shape(flat.shape[-len(padded) :]), flat.grid, flat.orientation, strategy)
    else:
        return config
    return config.in_both_forms(kind, flat, nd)


def page_places(padded: Dims, page: tuple[int, int], shards: NdShardSpec) -> Iterator[tuple[CoreCoord, int]]:
    """For each page of a tensor in turn, the core that holds it and its place among that core's pages."""
    parts, cores = counts(padded, shards.shard_shape), cores_with_data(padded, shards)
    unit = Shape(page[-len(parts) :]).to_rank(len(parts))
    sides = [size // step for size, step in zip(shards.shard_shape, unit, strict=True)]
    sizes = [size // step for size, step in zip(_folded(padded, len(parts)), unit, strict=True)]
    outer, inner = np.divmod(np.indices(sizes).reshape(len(sizes), -1), np.array(sides)[:, None])
    numbers = np.ravel_multi_index(tuple(outer), parts)
    if _is_contiguous(shards):
        core, turn = np.divmod(numbers, math.prod(parts) // len(cores))
    else:
        turn, core = np.divmod(numbers, len(cores))
    places = turn * math.prod(sides) + np.ravel_multi_index(tuple(inner), sides)
    return zip((cores[each] for each in core), places.tolist(), strict=True)
