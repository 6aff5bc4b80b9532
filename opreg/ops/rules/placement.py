"""Where on the card a result goes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import attrs

from opreg.api import card_limit
from opreg.errors import OpError
from opreg.ops.rules.checks import has_shards, hint
from opreg.tensor import (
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
    nd_shards,
    paging,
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
