"""The shards that the card gives the result of moving a sharded tensor, when no memory config says.

Each rule takes the input's spec and the result's spec as if it were interleaved, and gives the result's own.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import TypeAlias

from opreg.api import card_limit
from opreg.errors import OpError
from opreg.ops.rules import checks, placement
from opreg.tensor import (
    TILE_SIZE,
    BufferType,
    CoreCoord,
    CoreRange,
    CoreRangeSet,
    DataType,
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

Placement: TypeAlias = tuple[TensorMemoryLayout, ShardSpec | None]
Rule: TypeAlias = Callable[[TensorSpec, ShardSpec, TensorSpec], Placement]


def output_spec(
    rule: Rule,
    spec: TensorSpec,
    memory_config: MemoryConfig | None,
    *,
    shape: Sequence[int] | None = None,
    dtype: DataType | None = None,
    layout: Layout | None = None,
) -> TensorSpec:
    """`placement.output_spec`, with `rule` for a sharded input. The card refuses a result that does not fit it."""
    if memory_config is None and spec.memory_config.is_sharded() and spec.memory_config.shard_spec is not None:
        plain = spec.replace(shape=shape, dtype=dtype, layout=layout, memory_config=MemoryConfig())
        config = by_rule(rule, spec, plain)
        try:
            return plain.replace(memory_config=config)
        except OpError as error:
            card_limit(f"with no memory_config the result's shards follow from the input's, but {error}")
    return placement.output_spec(spec, memory_config, shape=shape, dtype=dtype, layout=layout)


def by_rule(rule: Rule, spec: TensorSpec, result: TensorSpec) -> MemoryConfig:
    kind, shards = rule(spec, checks.shard_spec("the input", spec), result)
    return MemoryConfig(kind, spec.memory_config.buffer_type, shards)


def fits(result: TensorSpec, memory_config: MemoryConfig) -> bool:
    try:
        result.replace(memory_config=memory_config)
    except OpError:
        return False
    return True


def unless_inherited(spec: TensorSpec, memory_config: MemoryConfig | None) -> MemoryConfig | None:
    """Models pass an input's own sharded config to ops that change its shape. The card then works the shards out."""
    return None if spec.memory_config.is_sharded() and memory_config == spec.memory_config else memory_config


def unless_alike(spec: TensorSpec, memory_config: MemoryConfig | None) -> MemoryConfig | None:
    """Some ops work on each core's shard where it is, if the result is to be in height or width shards like it."""
    old, new = spec.memory_config, memory_config
    if not isinstance(new, MemoryConfig) or old.memory_layout not in (HEIGHT, WIDTH):
        return new
    return None if (new.memory_layout, new.buffer_type) == (old.memory_layout, old.buffer_type) else new


def refitted(result: TensorSpec, memory_config: MemoryConfig | None) -> MemoryConfig | None:
    """`memory_config`, with even shards on its cores if its own cannot hold the interleaved `result`."""
    config = memory_config
    if not isinstance(config, MemoryConfig) or (shards := config.shard_spec) is None or fits(result, config):
        return config
    return config.with_shard_spec(placement.even_shards(result, config.memory_layout, shards.grid, shards.orientation))


def relabelled(spec: TensorSpec) -> TensorSpec:
    """Where the card works out a result's shards, it calls a lone height shard a width shard."""
    config = spec.memory_config
    shards = config.shard_spec if config.memory_layout is HEIGHT else None
    if shards is None or shards.height != flattened(spec.padded_shape)[0]:
        return spec
    return spec.replace(memory_config=MemoryConfig(WIDTH, config.buffer_type, shards))


def flat(spec: TensorSpec) -> TensorSpec:
    """`spec` with its N-d shards as 2-d ones, if they can be. Those mean the same under any shape."""
    config = spec.memory_config
    if not config.created_with_nd_shard_spec or config.shard_spec is None:
        return spec
    return spec.replace(memory_config=config.with_shard_spec(config.shard_spec))


def _resized(shards: ShardSpec, height: int, width: int) -> ShardSpec:
    return ShardSpec(shards.grid, (height, width), shards.orientation)


def kept(spec: TensorSpec, shards: ShardSpec, result: TensorSpec) -> Placement:
    return spec.memory_config.memory_layout, shards


def heightened(spec: TensorSpec, shards: ShardSpec, result: TensorSpec) -> Placement:
    """Width shards grow with the padding below them."""
    kind = spec.memory_config.memory_layout
    return kind, _resized(shards, flattened(result.padded_shape)[0], shards.width) if kind is WIDTH else shards


def untilized(spec: TensorSpec, shards: ShardSpec, result: TensorSpec) -> Placement:
    """Rows have no padding, so the shards shrink if the tiles had some."""
    kind, (height, width) = spec.memory_config.memory_layout, flattened(result.padded_shape)
    if spec.padded_shape == result.padded_shape:
        return kind, shards
    if kind is HEIGHT:
        return kind, _resized(shards, round_up(ceil_div(height, shards.num_cores()), spec.tile.height), width)
    if kind is WIDTH:
        return kind, _resized(shards, height, shards.width)
    card_limit("block shards lose their tile padding only on the way to an interleaved memory_config")
    return kind, shards


def _stretched(spec: TensorSpec, shards: ShardSpec, result: TensorSpec) -> ShardSpec | None:
    """A shard stretched as the whole tensor is, if that gives whole pages."""
    unit = spec.page_shape if spec.layout is Layout.TILE else (1, 1)
    old, new = flattened(spec.padded_shape), flattened(result.padded_shape)
    sides = [Fraction(side * after, max(before, 1)) for side, before, after in zip(shards.shape, old, new, strict=True)]
    return _resized(shards, *map(int, sides)) if all(sides) and not any(map(operator.mod, sides, unit)) else None


def transposed(spec: TensorSpec, result: TensorSpec, like: MemoryConfig, flips: bool, chip: CoreCoord) -> MemoryConfig:
    """Where the card puts the interleaved `result` of swapping neighbouring dimensions, the last two if it `flips`.

    `like` gives the memory and the kind of shards. If the input's own do not carry over, every core of `chip` is used.
    """
    kind, shards, (height, width) = like.memory_layout, spec.memory_config.shard_spec, flattened(spec.padded_shape)
    interleaved = MemoryConfig(buffer_type=like.buffer_type)
    if shards is not None and kind is spec.memory_config.memory_layout:
        if kind is not HEIGHT and spec.layout is Layout.ROW_MAJOR:
            return interleaved
        is_even = not (height % shards.height or width % shards.width or shards.height * shards.width % TILE_SIZE**2)
        in_place = is_even and kind is not BLOCK and like.buffer_type is BufferType.L1
        if in_place and flips and shards.width == width and math.prod(spec.dims[:-2]) == 1:
            return MemoryConfig(WIDTH, like.buffer_type, _resized(shards, shards.width, shards.height))
        if stretched := _stretched(spec, shards, result):
            return like.with_shard_spec(stretched)
        if in_place:
            return interleaved
    return like.with_shard_spec(placement.chip_shards(result, kind, chip))


def viewed(spec: TensorSpec, shards: ShardSpec, result: TensorSpec) -> Placement:
    """Each core keeps its elements, in rows of the new width if it has whole rows."""
    kind, width = spec.memory_config.memory_layout, result.padded_shape[-1]
    if result.dims[-1:] == spec.dims[-1:] or shards.width != spec.padded_shape[-1]:
        return kind, shards
    return kind, _resized(shards, shards.height * shards.width // max(width, 1), width)


def reshaped(spec: TensorSpec, shards: ShardSpec, result: TensorSpec) -> Placement:
    """Even shards. Blocks of tiles give up the rows and columns of cores that would not divide them exactly."""
    kind, grid, (height, width) = spec.memory_config.memory_layout, shards.grid, flattened(result.padded_shape)
    if kind is BLOCK and spec.layout is Layout.TILE:
        tiles = [width // spec.tile.width, height // spec.tile.height]
        if shards.orientation is ShardOrientation.COL_MAJOR:
            tiles.reverse()
        box = grid.bounding_box()
        ends = [
            first + max(step for step in range(cores) if count % (step + 1) == 0)
            for first, cores, count in zip(box.start, box.grid_size(), tiles, strict=True)
        ]
        grid = CoreRangeSet([CoreRange(box.start, ends)])
    return kind, placement.even_shards(result, kind, grid, shards.orientation)


def widened(spec: TensorSpec, shards: ShardSpec, result: TensorSpec) -> Placement:
    """Padding the last dimension gives height shards, whatever the input's are."""
    if result.padded_shape[-1] == spec.padded_shape[-1]:
        return kept(spec, shards, result)
    height = ceil_div(flattened(result.dims)[0], shards.num_cores())
    return HEIGHT, ShardSpec(shards.grid, (height, result.padded_shape[-1]), ShardOrientation.ROW_MAJOR)
