"""Where on the card a result goes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import attrs

from opreg.api import card_limit
from opreg.device import Chip
from opreg.errors import OpError
from opreg.ops.rules.checks import has_shards, hint, is_nd_sharded
from opreg.tensor import (
    DRAM_MEMORY_CONFIG,
    L1_MEMORY_CONFIG,
    TILE_SIZE,
    CoreCoord,
    CoreRangeSet,
    DataType,
    Layout,
    MemoryConfig,
    NdShardSpec,
    ShardOrientation,
    ShardSpec,
    TensorMemoryLayout,
    TensorSpec,
    ceil_div,
    nd_shards,
    paging,
    round_up,
)
from opreg.tensor.cores import rectangle

# From an input, its shards, and the result as if it were interleaved: the result's config, or `None` for the usual.
ShardRule: TypeAlias = Callable[[TensorSpec, ShardSpec, TensorSpec], MemoryConfig | None]


def output_spec(
    like: TensorSpec,
    memory_config: MemoryConfig | None = None,
    *,
    shape: Sequence[int] | None = None,
    dtype: DataType | None = None,
    layout: Layout | None = None,
    shard_rule: ShardRule | None = None,
) -> TensorSpec:
    """The spec of a result that takes after `like`, wherever it is not told otherwise.

    If the result is sharded and no shard spec is given, it is spread over the cores that `like` is on. N-d shards
    keep their shape, as far as the result's rank and layout let them. For an op that the card shards in a way of its
    own, `shard_rule` places the result of an input in 2-d shards when there is no `memory_config`.
    """
    hint("memory_config", memory_config, MemoryConfig)
    config, old = memory_config or like.memory_config, like.memory_config
    if not config.is_sharded() or (memory_config is not None and has_shards(config)):
        return like.replace(shape=shape, dtype=dtype, layout=layout, memory_config=config)
    result = like.replace(shape=shape, dtype=dtype, layout=layout, memory_config=MemoryConfig())
    if shard_rule and memory_config is None and old.shard_spec and (ruled := shard_rule(like, old.shard_spec, result)):
        try:
            return result.replace(memory_config=ruled)
        except OpError as error:
            card_limit(f"with no memory_config the result's shards follow from the input's, but {error}")
    source, kind = old.nd_shard_spec, config.memory_layout
    if source is None or not old.is_sharded():
        raise OpError(f"memory_config is {kind.name} with no shard_spec, and the input is not sharded")
    if kind is TensorMemoryLayout.ND_SHARDED:
        return result.replace(memory_config=MemoryConfig(config.buffer_type, nd_shards_like(source, result)))
    if (result.dims, result.layout) != (like.dims, like.layout) or kind is not old.memory_layout:
        config = config.with_shard_spec(even_shards(result, kind, source.grid, source.orientation))
    elif memory_config is not None:
        config = config.with_shard_spec(old.shard_spec)
    return result.replace(memory_config=config)


def nd_shards_like(source: NdShardSpec, result: TensorSpec) -> NdShardSpec:
    """The shards of `source`, cut to the rank of `result` and grown to its tiles."""
    shards = attrs.evolve(source, shard_shape=source.shard_shape[-len(result.padded_shape) :])
    return nd_shards.aligned(shards, result.page_shape) if result.layout is Layout.TILE else shards


def shard_unit(spec: TensorSpec) -> tuple[int, int]:
    """What the sides of a shard must be multiples of: a tile's, or in row-major layout 1."""
    return spec.page_shape if spec.layout is Layout.TILE else (1, 1)


def even_shards(
    spec: TensorSpec,
    kind: TensorMemoryLayout,
    grid: CoreRangeSet,
    orientation: ShardOrientation = ShardOrientation.ROW_MAJOR,
) -> ShardSpec:
    """The smallest shards of whole pages that spread an interleaved tensor over `grid`."""
    return paging.even_shards(spec.padded_shape, shard_unit(spec), kind, grid, orientation)


def chip_shards(spec: TensorSpec, kind: TensorMemoryLayout, grid: CoreCoord) -> ShardSpec:
    """The shards that the card makes up over all of its `grid`. It cuts even a row-major tensor in whole tiles."""
    height = 1 if kind is TensorMemoryLayout.WIDTH_SHARDED else TILE_SIZE
    width = 1 if kind is TensorMemoryLayout.HEIGHT_SHARDED else TILE_SIZE
    return paging.even_shards(spec.padded_shape, (height, width), kind, rectangle(*grid), ShardOrientation.ROW_MAJOR)


def new_spec(
    shape: Sequence[int], dtype: DataType | None, layout: Layout | None, memory_config: MemoryConfig | None
) -> TensorSpec:
    """A spec with TT-NN's defaults: bfloat16, in DRAM, and row-major if the dtype can be."""
    hint("dtype", dtype, DataType)
    dtype = dtype or DataType.BFLOAT16
    layout = layout or (Layout.TILE if dtype.is_block_float else Layout.ROW_MAJOR)
    return TensorSpec(shape, dtype, layout, memory_config=memory_config)


def joint_layout(operands: Sequence[TensorSpec]) -> Layout:
    return Layout.TILE if any(each.layout is Layout.TILE for each in operands) else Layout.ROW_MAJOR


def sharded_among(operands: Sequence[TensorSpec]) -> list[tuple[TensorSpec, ShardSpec]]:
    configs = [(each, each.memory_config) for each in operands]
    return [(each, config.shard_spec) for each, config in configs if config.is_sharded() and config.shard_spec]


def unless_sharded(spec: TensorSpec) -> MemoryConfig | None:
    """The default memory config of an op whose result stays with one operand even if another is sharded."""
    return None if spec.memory_config.is_sharded() else spec.memory_config


def binary_config(operands: Sequence[TensorSpec], asked: MemoryConfig | None) -> MemoryConfig | None:
    """What the card's elementwise program for two tensors makes of the memory config that it is given.

    With none, a result stays with a first operand in L1. One with no shard spec stands for an operand's kind of shards.
    """
    first = operands[0].memory_config
    if asked is None:
        return first if first == L1_MEMORY_CONFIG else None
    sharded = [each.memory_config for each in operands if each.memory_config.is_sharded()]
    if sharded and asked.is_sharded() and not has_shards(asked):
        return MemoryConfig(sharded[0].memory_layout, sharded[0].buffer_type)
    return asked


def elementwise_spec(
    result: TensorSpec, operands: Sequence[TensorSpec], asked: MemoryConfig | None, chip: Chip | None
) -> TensorSpec:
    """An interleaved `result` in the memory asked for, or else sharded like the operand that is on most cores.

    Shards that are asked for with no shard spec are those of the first sharded operand, or else span the chip.
    """
    if asked is not None and (not asked.is_sharded() or has_shards(asked)):
        return result.replace(memory_config=asked)
    if sharded := sharded_among(operands):
        source, shard = sharded[0] if asked else max(sharded, key=lambda pair: pair[1].num_cores())
        config = (asked or source.memory_config).with_shard_spec(_stretched(shard, source, result))
        return result.replace(memory_config=config)
    if source_nd := next(filter(is_nd_sharded, operands), None):
        return output_spec(source_nd, asked, shape=result.dims, dtype=result.dtype, layout=result.layout)
    if asked is None or chip is None:
        return result
    return result.replace(memory_config=asked.with_shard_spec(chip_shards(result, asked.memory_layout, chip.grid)))


def _stretched(shard: ShardSpec, source: TensorSpec, result: TensorSpec) -> ShardSpec:
    """A shard of `source`, grown by as much as broadcasting or tiling grows the tensor."""
    old, new = source.replace(memory_config=DRAM_MEMORY_CONFIG).padded_shape, result.padded_shape
    if (old, source.layout) == (new, result.layout):
        return shard
    sides = zip(
        shard.shape, (math.prod(old[:-1]), old[-1]), (math.prod(new[:-1]), new[-1]), shard_unit(result), strict=True
    )
    shape = [round_up(max(ceil_div(side * after, max(before, 1)), 1), unit) for side, before, after, unit in sides]
    return ShardSpec(shard.grid, shape, shard.orientation)
