"""Splitting a fused projection into attention heads, and joining heads again."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from opreg.config import cached_rule, card_limit
from opreg.decorators import register_operation
from opreg.device import Kernel
from opreg.errors import OpError
from opreg.launch import launch_op
from opreg.ops import checks
from opreg.ops.checks import present
from opreg.ops.normalization.operands import spec_of
from opreg.ops.reduction.generic import MATH_FLOATS
from opreg.tensor import Array, Layout, MemoryConfig, Tensor, TensorSpec
from opreg.tensor.shape import TILE_SIZE

Specs: TypeAlias = tuple[TensorSpec, TensorSpec, TensorSpec]


def require_rank(name: str, spec: TensorSpec, *axes: str) -> None:
    """`axes` names each dimension, or is "1" for one that must have that size."""
    if len(spec.dims) != len(axes) or any(
        axis == "1" and size != 1 for axis, size in zip(axes, spec.dims, strict=True)
    ):
        raise OpError(f"{name} has shape {list(spec.dims)}, and must be [{', '.join(axes)}]")


def require_whole_tiles(head_size: int) -> None:
    if head_size % TILE_SIZE:
        card_limit(f"the head size is {head_size}; the card takes a multiple of {TILE_SIZE}")


def check_tiles(name: str, spec: TensorSpec) -> None:
    checks.require_layout(name, spec, Layout.TILE)
    checks.require_dtype(name, spec, MATH_FLOATS)


def head_size_of(fused: TensorSpec, kv: TensorSpec | None, heads: int, kv_heads: int) -> int:
    if heads < 1 or kv_heads < 0:
        raise OpError(f"num_heads is {heads} and num_kv_heads is {kv_heads}; there must be at least one head")
    count = heads + (0 if kv else 2 * kv_heads)
    size, rest = divmod(fused.dims[-1], count)
    if rest:
        raise OpError(f"the input is {fused.dims[-1]} wide, which does not divide into {count} heads")
    if kv and kv.dims != (wanted := (*fused.dims[:-1], 2 * kv_heads * size)):
        raise OpError(
            f"the key and value input has shape {list(kv.dims)}, and {kv_heads} heads of each need {list(wanted)}"
        )
    return size


def plan_split(
    fused: TensorSpec,
    kv: TensorSpec | None,
    heads: int,
    kv_heads: int,
    transpose_key: bool,
    memory_config: MemoryConfig | None,
    groups: int,
) -> tuple[Kernel, Specs]:
    """The kernel and specs that split [batch, ..., sequence, width].

    The width is `groups` equal runs, each with its share of the query heads, then of the key's, then of the value's.
    """
    check_tiles("the input", fused)
    if kv:
        check_tiles("the key and value input", kv)
        checks.require_dtype("beside this input, the key and value input", kv, [fused.dtype])
    batch, length, size = fused.dims[0], fused.dims[-2], head_size_of(fused, kv, heads, kv_heads)
    if not groups or heads % groups or kv_heads % groups:
        raise OpError(f"the input is sharded in {groups} groups, which must divide {heads} and {kv_heads} heads")
    queries, keys = heads // groups, kv_heads // groups
    value_shape = batch, kv_heads, length, size
    key_shape = (batch, kv_heads, size, length) if transpose_key else value_shape
    shapes = (batch, heads, length, size), key_shape, value_shape

    def by_head(values: Array, count: int) -> Array:
        return values.reshape(batch, length, groups, count, size).transpose(0, 2, 3, 1, 4)

    def kernel(first: Array, second: Array | None = None) -> tuple[Array, ...]:
        whole = by_head(first, queries + 2 * keys * (second is None))
        rest = whole[:, :, queries:] if second is None else by_head(second, 2 * keys)
        key = rest[:, :, :keys].swapaxes(3, 4) if transpose_key else rest[:, :, :keys]
        parts = whole[:, :, :queries], key, rest[:, :, keys:]
        return tuple(part.copy().reshape(shape) for part, shape in zip(parts, shapes, strict=True))

    query, key, value = (checks.output_spec(fused, memory_config, shape=shape) for shape in shapes)
    return kernel, (query, key, value)


def split_golden(fused: Array, kv: Array | None, heads: int, kv_heads: int | None, transpose: bool, groups: int) -> Any:
    """A golden sees no shards, so it goes by the output's memory config. `groups` is True for one per key head."""
    kv_heads = heads if kv_heads is None else kv_heads
    runs = [
        each.reshape(len(each), each.shape[-2], kv_heads if groups is True else groups or 1, -1)
        for each in (fused, kv)
        if each is not None
    ]
    joined = np.concatenate(runs, -1)
    columns = joined.reshape(*joined.shape[:3], (heads + 2 * kv_heads) // joined.shape[2], -1)
    parts = np.split(columns, np.array([heads, heads + kv_heads]) // joined.shape[2], 3)
    query, key, value = (
        np.einsum("bsghd->bghsd", each).reshape(len(fused), -1, fused.shape[-2], columns.shape[-1]) for each in parts
    )
    return query, key.mT if transpose else key, value


def is_sharded(config: MemoryConfig | None) -> bool:
    return config is not None and config.is_sharded()


@cached_rule
def _plan_split(
    fused: TensorSpec,
    kv: TensorSpec | None,
    heads: int,
    kv_heads: int,
    transpose_key: bool,
    config: MemoryConfig | None,
) -> tuple[Kernel, Specs]:
    require_rank("input_tensor", fused, "batch", "sequence", "width")
    require_whole_tiles(head_size_of(fused, kv, heads, kv_heads))
    return plan_split(
        fused, kv, heads, kv_heads, transpose_key, config, kv_heads if is_sharded(fused.memory_config) else 1
    )


@register_operation(
    "ttnn.transformer.split_query_key_value_and_split_heads",
    golden=lambda input_tensor, kv_input_tensor, num_heads, num_kv_heads, transpose_key, memory_config: split_golden(
        input_tensor, kv_input_tensor, num_heads, num_kv_heads, transpose_key, is_sharded(memory_config)
    ),
    pure=True,
)
def split_query_key_value_and_split_heads(
    input_tensor: Tensor,
    kv_input_tensor: Tensor | None = None,
    *,
    num_heads: int,
    num_kv_heads: int | None = None,
    transpose_key: bool = True,
    memory_config: MemoryConfig | None = None,
    use_falcon7b_backend: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """Split [batch, sequence, width] into a query, key and value of [batch, heads, sequence, head size].

    The width holds all query heads, then the key's, then the value's; `kv_input_tensor` may hold the last two. A
    sharded input alternates instead: each key and value head follows its own query heads. `use_falcon7b_backend` is a
    speed hint.
    """
    checks.hint("use_falcon7b_backend", use_falcon7b_backend, bool)
    kv_heads = num_heads if num_kv_heads is None else num_kv_heads
    kernel, specs = _plan_split(
        input_tensor.spec, spec_of(kv_input_tensor), num_heads, kv_heads, transpose_key, memory_config
    )
    return launch_op(kernel, present(input_tensor, kv_input_tensor), specs, rounded=True)


@cached_rule
def plan_join(spec: TensorSpec, rank: int, memory_config: MemoryConfig | None) -> tuple[Kernel, TensorSpec]:
    """The kernel and spec that join heads into [batch, sequence, width], or [batch, 1, sequence, width] for rank 4."""
    require_rank("input_tensor", spec, "batch", "heads", "sequence", "head size")
    check_tiles("input_tensor", spec)
    batch, heads, length, size = spec.dims
    if rank == 3:
        require_whole_tiles(size)
    shape = (batch, *(1,) * (rank - 3), length, heads * size)
    return lambda values: values.swapaxes(1, 2).reshape(shape), checks.output_spec(spec, memory_config, shape=shape)


def join_golden(input_tensor: Array) -> Any:
    return np.concatenate(list(np.moveaxis(input_tensor, 1, 0)), -1)


@register_operation("ttnn.transformer.concatenate_heads", golden=join_golden, pure=True)
def concatenate_heads(input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """Join [batch, heads, sequence, head size] into [batch, sequence, heads × head size]."""
    kernel, spec = plan_join(input_tensor.spec, 3, memory_config)
    return launch_op(kernel, [input_tensor], spec, rounded=True)
