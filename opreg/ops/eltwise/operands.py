"""The shape of an elementwise result, and where on the card it goes."""

from __future__ import annotations

import math
from collections.abc import Sequence

from opreg.api import card_limit
from opreg.device import Chip
from opreg.ops.rules import checks, placement
from opreg.ops.rules.shapes import without_leading_ones
from opreg.tensor import (
    DRAM_MEMORY_CONFIG,
    L1_MEMORY_CONFIG,
    Layout,
    MemoryConfig,
    ShardSpec,
    TensorSpec,
    ceil_div,
    round_up,
)


def joint_layout(operands: Sequence[TensorSpec]) -> Layout:
    return Layout.TILE if any(each.layout is Layout.TILE for each in operands) else Layout.ROW_MAJOR


def sharded_among(operands: Sequence[TensorSpec]) -> list[tuple[TensorSpec, ShardSpec]]:
    configs = [(each, each.memory_config) for each in operands]
    return [(each, config.shard_spec) for each, config in configs if config.is_sharded() and config.shard_spec]


def require_low_rank_broadcast(operands: Sequence[TensorSpec]) -> None:
    if len({without_leading_ones(each.dims[:-6]) for each in operands if each.dims}) > 1:
        shapes = " and ".join(str(list(each.dims)) for each in operands if each.dims)
        card_limit(f"shapes {shapes} differ before their last six dimensions; the card broadcasts only those six")


def require_tiles_first(*operands: TensorSpec) -> None:
    """The card's kernel for three tensors, which some ops of two are built on, looks only at the first one's layout."""
    if not operands[0].memory_config.is_sharded():
        checks.require_layout("the first operand", operands[0], Layout.TILE)


def unless_sharded(spec: TensorSpec) -> MemoryConfig | None:
    """The default memory config of an op whose result stays with one operand even if another is sharded."""
    return None if spec.memory_config.is_sharded() else spec.memory_config


def for_pair(operands: Sequence[TensorSpec], asked: MemoryConfig | None) -> MemoryConfig | None:
    """What the card's kernel for two tensors makes of the memory config that it is given.

    With none, a result stays with a first operand in L1. One with no shard spec stands for an operand's kind of shards.
    """
    first = operands[0].memory_config
    if asked is None:
        return first if first == L1_MEMORY_CONFIG else None
    sharded = [each.memory_config for each in operands if each.memory_config.is_sharded()]
    if sharded and asked.is_sharded() and not checks.has_shards(asked):
        return MemoryConfig(sharded[0].memory_layout, sharded[0].buffer_type)
    return asked


def placed(
    result: TensorSpec, operands: Sequence[TensorSpec], asked: MemoryConfig | None, chip: Chip | None
) -> TensorSpec:
    """`result` in the memory asked for, or else sharded like the operand that is on most cores, if any is sharded."""
    if asked is not None and (not asked.is_sharded() or checks.has_shards(asked)):
        return result.replace(memory_config=asked)
    sharded = sharded_among(operands)
    if sharded:
        source, shard = sharded[0] if asked else max(sharded, key=lambda pair: pair[1].num_cores())
        config = (asked or source.memory_config).with_shard_spec(_stretched(shard, source, result))
        return result.replace(memory_config=config)
    if source_nd := next(filter(checks.is_nd_sharded, operands), None):
        return placement.output_spec(source_nd, asked, shape=result.dims, dtype=result.dtype, layout=result.layout)
    if asked is None or chip is None:
        return result
    shards = placement.chip_shards(result, asked.memory_layout, chip.grid)
    return result.replace(memory_config=asked.with_shard_spec(shards))


def _stretched(shard: ShardSpec, source: TensorSpec, result: TensorSpec) -> ShardSpec:
    """A shard of `source`, grown by as much as broadcasting or tiling grows the tensor."""
    old, new = source.replace(memory_config=DRAM_MEMORY_CONFIG).padded_shape, result.padded_shape
    if (old, source.layout) == (new, result.layout):
        return shard
    units = result.page_shape if result.layout is Layout.TILE else (1, 1)
    sides = zip(shard.shape, (math.prod(old[:-1]), old[-1]), (math.prod(new[:-1]), new[-1]), units, strict=True)
    shape = [round_up(max(ceil_div(side * after, max(before, 1)), 1), unit) for side, before, after, unit in sides]
    return ShardSpec(shard.grid, shape, shard.orientation)
