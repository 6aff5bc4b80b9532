"""The shards that the card gives a result, where a call does not say, or says what the card does not follow.

`kept`, `kept_if_they_fit` and most `after_` functions are shard rules for `placement.output_spec`.
"""

from __future__ import annotations

import math
import operator
from fractions import Fraction

from opreg.api import card_limit
from opreg.errors import OpError
from opreg.ops.rules import placement
from opreg.tensor import (
    TILE_SIZE,
    BufferType,
    CoreCoord,
    CoreRange,
    CoreRangeSet,
    Layout,
    MemoryConfig,
    ShardOrientation,
    ShardSpec,
    TensorMemoryLayout,
    TensorSpec,
    ceil_div,
    round_up,
)
from opreg.tensor.paging import flattened

HEIGHT = TensorMemoryLayout.HEIGHT_SHARDED
WIDTH = TensorMemoryLayout.WIDTH_SHARDED
BLOCK = TensorMemoryLayout.BLOCK_SHARDED


def interleaved(config: MemoryConfig) -> MemoryConfig:
    """The same memory, with no shards."""
    return MemoryConfig(buffer_type=config.buffer_type)


def can_hold(config: MemoryConfig, result: TensorSpec) -> bool:
    try:
        result.replace(memory_config=config)
    except OpError:
        return False
    return True


def ignored_if_inherited(asked: MemoryConfig | None, spec: TensorSpec) -> MemoryConfig | None:
    """Models pass an input's own sharded config to ops that change its shape. The card then works the shards out."""
    return None if spec.memory_config.is_sharded() and asked == spec.memory_config else asked


def ignored_if_same_kind(asked: MemoryConfig | None, spec: TensorSpec) -> MemoryConfig | None:
    """Some ops work on each core's shard where it is, if the result is to be in height or width shards like it."""
    own = spec.memory_config
    if not isinstance(asked, MemoryConfig) or own.memory_layout not in (HEIGHT, WIDTH):
        return asked
    return None if (asked.memory_layout, asked.buffer_type) == (own.memory_layout, own.buffer_type) else asked


def resized_to_hold(asked: MemoryConfig | None, result: TensorSpec) -> MemoryConfig | None:
    """`asked`, with even shards on its cores if its own cannot hold the interleaved `result`."""
    if not isinstance(asked, MemoryConfig) or (shards := asked.shard_spec) is None or can_hold(asked, result):
        return asked
    return asked.with_shard_spec(placement.even_shards(result, asked.memory_layout, shards.grid, shards.orientation))


def lone_shard_as_width(spec: TensorSpec) -> TensorSpec:
    """Where the card works out a result's shards, it calls a lone height shard a width shard."""
    config = spec.memory_config
    shards = config.shard_spec if config.memory_layout is HEIGHT else None
    if shards is None or shards.height != flattened(spec.padded_shape)[0]:
        return spec
    return spec.replace(memory_config=MemoryConfig(WIDTH, config.buffer_type, shards))


def with_2d_shards(spec: TensorSpec) -> TensorSpec:
    """`spec` with its N-d shards as 2-d ones, if they can be. Those mean the same under any shape."""
    config = spec.memory_config
    if not config.created_with_nd_shard_spec or config.shard_spec is None:
        return spec
    return spec.replace(memory_config=config.with_shard_spec(config.shard_spec))


def with_shard_shape(config: MemoryConfig, shards: ShardSpec, height: int, width: int) -> MemoryConfig:
    """`config` with shards of this shape, on the cores of `shards`."""
    return config.with_shard_spec(ShardSpec(shards.grid, (height, width), shards.orientation))


def kept(spec: TensorSpec, shards: ShardSpec, result: TensorSpec) -> MemoryConfig:
    return spec.memory_config.with_shard_spec(shards)


def kept_if_they_fit(spec: TensorSpec, shards: ShardSpec, result: TensorSpec) -> MemoryConfig | None:
    return spec.memory_config if can_hold(spec.memory_config, result) else None


def after_unpadding(spec: TensorSpec, shards: ShardSpec, result: TensorSpec) -> MemoryConfig:
    """Rows have no padding, so the shards shrink if the tiles had some."""
    config, (height, width) = spec.memory_config, flattened(result.padded_shape)
    if spec.padded_shape != result.padded_shape:
        if config.memory_layout is HEIGHT:
            rows = round_up(ceil_div(height, shards.num_cores()), spec.tile.height)
            return with_shard_shape(config, shards, rows, width)
        if config.memory_layout is WIDTH:
            return with_shard_shape(config, shards, height, shards.width)
        card_limit("block shards lose their tile padding only on the way to an interleaved memory_config")
    return kept(spec, shards, result)


def after_view(spec: TensorSpec, shards: ShardSpec, result: TensorSpec) -> MemoryConfig:
    """Each core keeps its elements, in rows of the new width if it has whole rows."""
    width = result.padded_shape[-1]
    if result.dims[-1:] == spec.dims[-1:] or shards.width != spec.padded_shape[-1]:
        return kept(spec, shards, result)
    return with_shard_shape(spec.memory_config, shards, shards.height * shards.width // max(width, 1), width)


def after_reshape(spec: TensorSpec, shards: ShardSpec, result: TensorSpec) -> MemoryConfig:
    """Even shards. Blocks give up the rows and columns of cores that would not get whole tiles, or runs of 64 bytes."""
    kind, grid, (height, width) = spec.memory_config.memory_layout, shards.grid, flattened(result.padded_shape)
    if kind is BLOCK:
        high, wide = spec.page_shape if spec.layout is Layout.TILE else (1, 64 * 8 // spec.dtype.bits)
        if width % wide:
            return interleaved(spec.memory_config)
        tiles = [width // wide, height // high]
        if shards.orientation is ShardOrientation.COL_MAJOR:
            tiles.reverse()
        box = grid.bounding_box()
        ends = [
            first + max(step for step in range(cores) if count % (step + 1) == 0)
            for first, cores, count in zip(box.start, box.grid_size(), tiles, strict=True)
        ]
        grid = CoreRangeSet([CoreRange(box.start, ends)])
    return spec.memory_config.with_shard_spec(placement.even_shards(result, kind, grid, shards.orientation))


def after_pad(spec: TensorSpec, shards: ShardSpec, result: TensorSpec) -> MemoryConfig:
    """Padding the last dimension gives height shards, whatever the input's are."""
    if result.padded_shape[-1] == spec.padded_shape[-1]:
        return kept(spec, shards, result)
    shape = ceil_div(flattened(result.dims)[0], shards.num_cores()), result.padded_shape[-1]
    rows = ShardSpec(shards.grid, shape, ShardOrientation.ROW_MAJOR)
    return MemoryConfig(HEIGHT, spec.memory_config.buffer_type, rows)


def after_transpose(
    spec: TensorSpec, result: TensorSpec, like: MemoryConfig, flips: bool, chip: CoreCoord
) -> MemoryConfig:
    """Where the card puts the interleaved `result` of swapping neighbouring dimensions, the last two if it `flips`.

    `like` gives the memory and the kind of shards. If the input's own do not carry over, every core of `chip` is used.
    """
    kind, shards, (height, width) = like.memory_layout, spec.memory_config.shard_spec, flattened(spec.padded_shape)
    unsharded = interleaved(like)
    if shards is not None and kind is spec.memory_config.memory_layout:
        if kind is not HEIGHT and spec.layout is Layout.ROW_MAJOR:
            return unsharded
        is_even = not (height % shards.height or width % shards.width or shards.height * shards.width % TILE_SIZE**2)
        in_place = is_even and kind is not BLOCK and like.buffer_type is BufferType.L1
        if in_place and flips and shards.width == width and math.prod(spec.dims[:-2]) == 1:
            return with_shard_shape(MemoryConfig(WIDTH, like.buffer_type), shards, shards.width, shards.height)
        # A shard is stretched as the whole tensor is, if that gives whole pages.
        each_side = zip(shards.shape, (height, width), flattened(result.padded_shape), strict=True)
        sides = [Fraction(side * after, max(before, 1)) for side, before, after in each_side]
        if all(sides) and not any(map(operator.mod, sides, placement.shard_unit(spec))):
            return with_shard_shape(like, shards, *map(int, sides))
        if in_place:
            return unsharded
    return like.with_shard_spec(placement.chip_shards(result, kind, chip))
