"""Splitting a fused projection into attention heads, and joining heads again."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from opreg.api import cached_rule, launch_op, register_operation
from opreg.device import Kernel
from opreg.errors import OpError
from opreg.ops.attention.rules import check_tiles, require_whole_tiles, warning_rule
from opreg.ops.rules import checks, placement
from opreg.ops.rules.checks import present, require_rank, spec_of
from opreg.tensor import TILE_SIZE, Array, MemoryConfig, ShardSpec, Tensor, TensorMemoryLayout, TensorSpec

Specs: TypeAlias = tuple[TensorSpec, TensorSpec, TensorSpec]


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


def lengthened(values: Array, rows: int | None = None) -> Array:
    """`values` with zeros below them, up to `rows` or else to whole tiles."""
    more = -values.shape[-2] % TILE_SIZE if rows is None else rows - values.shape[-2]
    return np.pad(values, [(0, 0)] * (values.ndim - 2) + [(0, more), (0, 0)]) if more else values


def heads_spec(fused: TensorSpec, memory_config: MemoryConfig | None, shape: tuple[int, ...]) -> TensorSpec:
    """The spec of some of the heads in `fused`. If both are sharded they stay on its cores, whatever the shard spec."""
    checks.hint("memory_config", memory_config, MemoryConfig)
    if memory_config is not None and memory_config.is_sharded() and fused.memory_config.shard_spec:
        memory_config = MemoryConfig(memory_config.memory_layout, memory_config.buffer_type)
    return placement.output_spec(fused, memory_config, shape=shape)


def plan_split(
    fused: TensorSpec,
    kv: TensorSpec | None,
    heads: int,
    kv_heads: int,
    transpose_key: bool,
    memory_config: MemoryConfig | None,
    groups: int,
    whole_tiles: bool = False,
) -> tuple[Kernel, Specs]:
    """The kernel and specs that split [batch, ..., sequence, width].

    The width is `groups` equal runs, each with its share of the query heads, then of the key's, then of the value's.
    With `whole_tiles`, the sequence is lengthened with zeros to its padded size.
    """
    check_tiles("the input", fused)
    if kv:
        check_tiles("the key and value input", kv)
        checks.require_dtype("beside this input, the key and value input", kv, [fused.dtype])
    batch, size = fused.dims[0], head_size_of(fused, kv, heads, kv_heads)
    length = fused.padded_shape[-2] if whole_tiles else fused.dims[-2]
    if not groups or heads % groups or kv_heads % groups:
        raise OpError(f"the input is sharded in {groups} groups, which must divide {heads} and {kv_heads} heads")
    queries, keys = heads // groups, kv_heads // groups
    value_shape = batch, kv_heads, length, size
    key_shape = (batch, kv_heads, size, length) if transpose_key else value_shape
    shapes = (batch, heads, length, size), key_shape, value_shape

    def by_head(values: Array, count: int) -> Array:
        return lengthened(values, length).reshape(batch, length, groups, count, size).transpose(0, 2, 3, 1, 4)

    def kernel(first: Array, second: Array | None = None) -> tuple[Array, ...]:
        whole = by_head(first, queries + 2 * keys * (second is None))
        rest = whole[:, :, queries:] if second is None else by_head(second, 2 * keys)
        key = rest[:, :, :keys].swapaxes(3, 4) if transpose_key else rest[:, :, :keys]
        parts = whole[:, :, :queries], key, rest[:, :, keys:]
        return tuple(part.copy().reshape(shape) for part, shape in zip(parts, shapes, strict=True))

    query, key, value = (heads_spec(fused, memory_config, shape) for shape in shapes)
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


def _stays_interleaved(wanted: TensorMemoryLayout) -> Iterator[str]:
    if wanted is not TensorMemoryLayout.INTERLEAVED:
        yield f"memory_config is {wanted.name}; for an interleaved input the card takes an interleaved one"


@warning_rule
def check_placement(fused: TensorSpec, output: TensorSpec) -> Iterator[str]:
    """A sharded split works where the values lie: a batch to each line of cores, and some heads to each core."""
    given, wanted = fused.memory_config, output.memory_config.memory_layout
    if not given.is_sharded():
        yield from _stays_interleaved(wanted)
    elif (given.memory_layout, wanted) != (TensorMemoryLayout.BLOCK_SHARDED, TensorMemoryLayout.HEIGHT_SHARDED):
        yield (
            f"the input is {given.memory_layout.name} and the output {wanted.name}; "
            "the card splits a BLOCK_SHARDED input into HEIGHT_SHARDED heads"
        )
    elif given.shard_spec and given.shard_spec.height != fused.padded_shape[-2]:
        yield f"a shard has {given.shard_spec.height} rows; the card takes one sequence, of {fused.padded_shape[-2]}"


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
    sharded input alternates instead: each key and value head follows its own query heads, and the results stay on
    its cores. `use_falcon7b_backend` is a speed hint.
    """
    checks.hint("use_falcon7b_backend", use_falcon7b_backend, bool)
    kv_heads = num_heads if num_kv_heads is None else num_kv_heads
    kernel, specs = _plan_split(
        input_tensor.spec, spec_of(kv_input_tensor), num_heads, kv_heads, transpose_key, memory_config
    )
    check_placement(input_tensor.spec, specs[0])
    return launch_op(kernel, present(input_tensor, kv_input_tensor), specs, rounded=True)


@cached_rule
def _plan_join(spec: TensorSpec, rank: int, memory_config: MemoryConfig | None) -> tuple[Kernel, TensorSpec]:
    """The kernel and spec that join heads into [batch, sequence, width], or [batch, 1, sequence, width] for rank 4."""
    require_rank("input_tensor", spec, "batch", "heads", "sequence", "head size")
    check_tiles("input_tensor", spec)
    batch, heads, length, size = spec.dims
    if rank == 3:
        require_whole_tiles(size)
    shape = (batch, *(1,) * (rank - 3), length, heads * size)
    checks.hint("memory_config", memory_config, MemoryConfig)
    config, shard = memory_config or spec.memory_config, spec.memory_config.shard_spec
    if shard and config.memory_layout in (TensorMemoryLayout.WIDTH_SHARDED, TensorMemoryLayout.BLOCK_SHARDED):
        rows = spec.padded_shape[2]
        if shard.height % rows == 0 and shard.width == size:  # each core sets its own heads side by side
            beside = ShardSpec(shard.grid, (rows, shard.height // rows * size), shard.orientation)
            memory_config = MemoryConfig(config.memory_layout, config.buffer_type, beside)
    return lambda values: values.swapaxes(1, 2).reshape(shape), placement.output_spec(spec, memory_config, shape=shape)


@warning_rule
def _check_join(heads: TensorSpec, output: TensorSpec) -> Iterator[str]:
    given, wanted = heads.memory_config, output.memory_config.memory_layout
    if not given.is_sharded():
        yield from _stays_interleaved(wanted)
        return
    shard, (rows, size) = given.shard_spec, tuple(heads.padded_shape)[2:]
    if shard is None or shard.width != size or shard.height % rows:
        yield f"input_tensor is {heads}; the card takes shards of whole heads, each [{rows}, {size}]"
    if wanted is TensorMemoryLayout.HEIGHT_SHARDED:
        yield "the output is HEIGHT_SHARDED; the card takes a memory_config that is interleaved or sharded another way"


def join(heads: Tensor, rank: int, memory_config: MemoryConfig | None, out: Tensor | None = None) -> Tensor:
    kernel, spec = _plan_join(heads.spec, rank, memory_config)
    _check_join(heads.spec, spec)
    return launch_op(kernel, [heads], spec, out=out, rounded=True)


def join_golden(input_tensor: Array) -> Any:
    return np.concatenate(list(np.moveaxis(input_tensor, 1, 0)), -1)


@register_operation("ttnn.transformer.concatenate_heads", golden=join_golden, pure=True)
def concatenate_heads(input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """Join [batch, heads, sequence, head size] into [batch, sequence, heads × head size]."""
    return join(input_tensor, 3, memory_config)
