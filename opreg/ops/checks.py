"""The rules that many ops share. Each names the argument, what was given and what is allowed."""

from __future__ import annotations

import operator
from collections.abc import Collection, Sequence
from typing import Any

import attrs

from opreg.errors import ArgumentTypeError, CardLimitError, OpError, type_name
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
    Tensor,
    TensorMemoryLayout,
    TensorSpec,
    nd_shards,
    paging,
)
from opreg.tensor.cores import rectangle
from opreg.verdicts import card_limit

L1_ALIGNMENT = 16  # bytes, on every chip


def require_dtype(name: str, spec: TensorSpec, allowed: Collection[DataType]) -> None:
    if spec.dtype not in allowed:
        card_limit(f"{name} has dtype {spec.dtype.label}; the card takes {', '.join(each.label for each in allowed)}")


def require_layout(name: str, spec: TensorSpec, layout: Layout) -> None:
    if spec.layout is not layout:
        card_limit(f"{name} is in {spec.layout.name} layout; the card takes {layout.name}, which ttnn.to_layout gives")


def require_interleaved(name: str, spec: TensorSpec) -> None:
    if spec.memory_config.is_sharded():
        card_limit(f"{name} is {spec.memory_config.memory_layout.name}; the card takes it interleaved")


def shard_spec(name: str, of: TensorSpec | MemoryConfig) -> ShardSpec:
    """The 2-d shards of an operand or a config, for an op that cannot go on without them."""
    config = of.memory_config if isinstance(of, TensorSpec) else of
    if not config.is_sharded() or config.shard_spec is None:
        raise CardLimitError(
            f"{name} is {config.memory_layout.name} and has no 2-d shard_spec; "
            "the card takes it height, width or block sharded"
        )
    return config.shard_spec


def nd_shard_spec(name: str, spec: TensorSpec) -> NdShardSpec:
    """The shards of an operand that must be sharded, in the form that every sharded tensor has."""
    if not spec.memory_config.is_sharded() or spec.memory_config.nd_shard_spec is None:
        raise OpError(f"{name} is interleaved, and must be sharded")
    return spec.memory_config.nd_shard_spec


def is_nd_sharded(of: TensorSpec | MemoryConfig) -> bool:
    """Whether there are N-d shards and no 2-d form of them. Only a spec knows if its config has such a form."""
    config = of.memory_config if isinstance(of, TensorSpec) else of
    return config.shard_spec is None and config.nd_shard_spec is not None


def has_shards(config: MemoryConfig) -> bool:
    """Whether a config is sharded and says how, in either form, so that an op has nothing to fill in."""
    return config.is_sharded() and (config.shard_spec or config.nd_shard_spec) is not None


def axis(dim: int, rank: int, name: str = "dim") -> int:
    """`dim` as an index from the front."""
    dim = operator.index(dim)
    if not -rank <= dim < rank:
        allowed = f"from {-rank} to {rank - 1}" if rank else "none"
        raise OpError(f"{name} is {dim}, and the dimensions of a rank-{rank} tensor are {allowed}")
    return dim % rank


def present(*tensors: Tensor | None) -> list[Tensor]:
    """The optional operands that were given."""
    return [tensor for tensor in tensors if tensor is not None]


def hint(name: str, value: object, kind: Any) -> None:
    """Validate a keyword that only affects speed on a card."""
    if value is not None and not isinstance(value, kind):
        raise ArgumentTypeError(f"{name} must be {getattr(kind, '__name__', kind)} or None, got {type_name(value)}")


def output_spec(
    like: TensorSpec,
    memory_config: MemoryConfig | None = None,
    *,
    shape: Sequence[int] | None = None,
    dtype: DataType | None = None,
    layout: Layout | None = None,
) -> TensorSpec:
    """The spec of a result that takes after `like`, wherever it is not told otherwise.

    If the result is sharded and no shard spec is given, it is spread over the cores that `like` is on. N-d shards
    keep their shape, as far as the result's rank and layout let them.
    """
    hint("memory_config", memory_config, MemoryConfig)
    config, old = memory_config or like.memory_config, like.memory_config
    if not config.is_sharded() or (memory_config is not None and has_shards(config)):
        return like.replace(shape=shape, dtype=dtype, layout=layout, memory_config=config)
    result = like.replace(shape=shape, dtype=dtype, layout=layout, memory_config=MemoryConfig())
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


def even_shards(
    spec: TensorSpec,
    kind: TensorMemoryLayout,
    grid: CoreRangeSet,
    orientation: ShardOrientation = ShardOrientation.ROW_MAJOR,
) -> ShardSpec:
    """The smallest shards of whole pages that spread an interleaved tensor over `grid`."""
    unit = spec.page_shape if spec.layout is Layout.TILE else (1, 1)
    return paging.even_shards(spec.padded_shape, unit, kind, grid, orientation)


def chip_shards(spec: TensorSpec, kind: TensorMemoryLayout, grid: CoreCoord) -> ShardSpec:
    """The shards that the card makes up over all of its `grid`. It cuts even a row-major tensor in whole tiles."""
    height = 1 if kind is TensorMemoryLayout.WIDTH_SHARDED else TILE_SIZE
    width = 1 if kind is TensorMemoryLayout.HEIGHT_SHARDED else TILE_SIZE
    return paging.even_shards(spec.padded_shape, (height, width), kind, rectangle(*grid), ShardOrientation.ROW_MAJOR)
