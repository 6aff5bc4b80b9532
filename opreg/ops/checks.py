"""The rules that many ops share. Each names the argument, what was given and what is allowed."""

from __future__ import annotations

import operator
from collections.abc import Collection, Sequence
from typing import Any

from opreg.config import card_limit
from opreg.errors import ArgumentTypeError, OpError
from opreg.launch.kernels import type_name
from opreg.tensor import (
    CoreRangeSet,
    DataType,
    Layout,
    MemoryConfig,
    ShardOrientation,
    ShardSpec,
    Tensor,
    TensorMemoryLayout,
    TensorSpec,
    paging,
)


def require_dtype(name: str, spec: TensorSpec, allowed: Collection[DataType]) -> None:
    if spec.dtype not in allowed:
        card_limit(f"{name} has dtype {spec.dtype.label}; the card takes {', '.join(each.label for each in allowed)}")


def require_layout(name: str, spec: TensorSpec, layout: Layout) -> None:
    if spec.layout is not layout:
        card_limit(f"{name} is in {spec.layout.name} layout; the card takes {layout.name}, which ttnn.to_layout gives")


def require_interleaved(name: str, spec: TensorSpec) -> None:
    if spec.memory_config.is_sharded():
        card_limit(f"{name} is {spec.memory_config.memory_layout.name}; the card takes it interleaved")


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

    If the result is sharded and no shard spec is given, it is spread over the cores that `like` is on.
    """
    hint("memory_config", memory_config, MemoryConfig)
    config = memory_config or like.memory_config
    if not config.is_sharded() or (memory_config is not None and config.shard_spec is not None):
        return like.replace(shape=shape, dtype=dtype, layout=layout, memory_config=config)
    result = like.replace(shape=shape, dtype=dtype, layout=layout, memory_config=MemoryConfig())
    source = like.memory_config.shard_spec if like.memory_config.is_sharded() else None
    if source is None:
        raise OpError(f"memory_config is {config.memory_layout.name} with no shard_spec, and the input is not sharded")
    unchanged = (result.dims, result.layout) == (like.dims, like.layout)
    if not unchanged or config.memory_layout is not like.memory_config.memory_layout:
        source = even_shards(result, config.memory_layout, source.grid, source.orientation)
    return result.replace(memory_config=config.with_shard_spec(source))


def even_shards(
    spec: TensorSpec,
    kind: TensorMemoryLayout,
    grid: CoreRangeSet,
    orientation: ShardOrientation = ShardOrientation.ROW_MAJOR,
) -> ShardSpec:
    """The smallest shards of whole pages that spread an interleaved tensor over `grid`."""
    unit = spec.page_shape if spec.layout is Layout.TILE else (1, 1)
    return paging.even_shards(spec.padded_shape, unit, kind, grid, orientation)
