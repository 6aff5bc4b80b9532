"""Head splits and cache reads that TT-NN has for particular models."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opreg.config import card_limit
from opreg.decorators import register_operation
from opreg.errors import OpError
from opreg.launch import device_of, launch_op
from opreg.ops import checks
from opreg.ops.attention.heads import (
    check_tiles,
    head_size_of,
    is_sharded,
    plan_split,
    require_rank,
    require_whole_tiles,
    split_golden,
)
from opreg.ops.sharding import num_cores_to_corerangeset
from opreg.tensor import (
    L1_HEIGHT_SHARDED_MEMORY_CONFIG,
    L1_MEMORY_CONFIG,
    TILE_SIZE,
    Array,
    MemoryConfig,
    Tensor,
    TensorSpec,
)

Heads = tuple[Tensor, Tensor, Tensor]
Outputs = Sequence[Tensor | None] | None


def _fused(name: str, tensor: Tensor) -> TensorSpec:
    require_rank(name, tensor.spec, "batch", "1", "sequence", "width")
    return tensor.spec


def _require_sharded(name: str, spec: TensorSpec, memory_config: MemoryConfig | None) -> None:
    if not (spec.memory_config.is_sharded() and is_sharded(memory_config)):
        card_limit(f"the card takes a sharded {name} and a sharded memory_config, got {spec} and {memory_config}")


@register_operation(
    "ttnn.experimental.nlp_create_qkv_heads_vit",
    golden=lambda input: split_golden(input, None, 12, 12, False, 1),
    pure=True,
)
def nlp_create_qkv_heads_vit(
    input: Tensor, *, memory_config: MemoryConfig | None = None, output_tensors: Outputs = None
) -> Heads:
    """Split [batch, 1, sequence, 2304] into 12 query heads, 12 key heads and 12 value heads."""
    kernel, specs = plan_split(_fused("input", input), None, 12, 12, False, memory_config, 1)
    if input.shape[3] != 2304:
        card_limit(f"input is {input.shape[3]} wide; the card takes 2304")
    return launch_op(kernel, [input], specs, out=output_tensors or None, rounded=True)


def _segformer_golden(input: Array) -> Any:
    heads = np.concatenate(np.split(input, input.shape[3] // TILE_SIZE, 3), 1)
    return heads, np.zeros_like(heads), np.zeros_like(heads)


@register_operation("ttnn.experimental.nlp_create_qkv_heads_segformer", golden=_segformer_golden, pure=True)
def nlp_create_qkv_heads_segformer(
    input: Tensor, *, memory_config: MemoryConfig | None = None, output_tensors: Outputs = None
) -> Heads:
    """Split one projection, [batch, 1, sequence, width], into heads of 32. The other two results are zeros."""
    heads = _fused("input", input).dims[3] // TILE_SIZE
    split, (spec, _, _) = plan_split(input.spec, None, heads, 0, False, memory_config, 1)
    require_whole_tiles(spec.dims[3])

    def kernel(values: Array) -> tuple[Array, ...]:
        parts: Any = split(values)
        return parts[0], np.zeros_like(parts[0]), np.zeros_like(parts[0])

    return launch_op(kernel, [input], (spec, spec, spec), out=output_tensors or None, rounded=True)


@register_operation(
    "ttnn.experimental.create_qkv_heads",
    golden=lambda input, num_heads, num_kv_heads, transpose_k_heads: split_golden(
        input, None, num_heads, num_kv_heads, transpose_k_heads, True
    ),
    pure=True,
)
def create_qkv_heads(
    input: Tensor,
    *,
    num_heads: int,
    num_kv_heads: int | None = None,
    transpose_k_heads: bool = True,
    memory_config: MemoryConfig | None = None,
    output_tensors: Outputs = None,
) -> Heads:
    """Split a sharded [batch, 1, sequence, width] in which each key and value head follows its query heads."""
    spec, kv_heads = _fused("input", input), num_heads if num_kv_heads is None else num_kv_heads
    _require_sharded("input", spec, memory_config)
    require_whole_tiles(head_size_of(spec, None, num_heads, kv_heads))
    kernel, specs = plan_split(spec, None, num_heads, kv_heads, transpose_k_heads, memory_config, kv_heads)
    return launch_op(kernel, [input], specs, out=output_tensors or None, rounded=True)


def _separate_golden(
    input: Array, input_kv: Array, *, num_heads: int, num_kv_heads: int | None, transpose_k_heads: bool
) -> Any:
    pairs = np.concatenate(np.split(input_kv, 2 * (num_kv_heads or num_heads), 3), 1)
    key = pairs[:, ::2].mT if transpose_k_heads else pairs[:, ::2]
    return np.concatenate(np.split(input, num_heads, 3), 1), key, pairs[:, 1::2]


@register_operation("ttnn.experimental.create_qkv_heads_from_separate_tensors", golden=_separate_golden, pure=True)
def create_qkv_heads_from_separate_tensors(
    input: Tensor,
    input_kv: Tensor,
    *,
    num_heads: int,
    num_kv_heads: int | None = None,
    transpose_k_heads: bool = True,
    memory_config: MemoryConfig | None = None,
    output_tensors: Outputs = None,
) -> Heads:
    """Split sharded queries, and alternating key and value heads whose sequence may have another length."""
    queries, pairs = _fused("input", input), _fused("input_kv", input_kv)
    kv_heads = num_heads if num_kv_heads is None else num_kv_heads
    for name, spec in ("input", queries), ("input_kv", pairs):
        check_tiles(name, spec)
        _require_sharded(name, spec, memory_config)
    batch, size, length = queries.dims[0], head_size_of(queries, None, num_heads, 0), pairs.dims[2]
    require_whole_tiles(size)
    if pairs.dims != (wanted := (batch, 1, length, 2 * kv_heads * size)):
        raise OpError(f"input_kv has shape {list(pairs.dims)}, and {kv_heads} heads of each need {list(wanted)}")
    value = batch, kv_heads, length, size
    key = (batch, kv_heads, size, length) if transpose_k_heads else value
    first = checks.output_spec(queries, memory_config, shape=(batch, num_heads, queries.dims[2], size))
    second, third = (checks.output_spec(pairs, memory_config, shape=shape) for shape in (key, value))

    def kernel(q: Array, kv: Array) -> tuple[Array, ...]:
        k, v = kv.reshape(batch, length, kv_heads, 2, size).transpose(3, 0, 2, 1, 4)
        heads = q.reshape(batch, queries.dims[2], num_heads, size).swapaxes(1, 2)
        return heads.copy(), (k.mT if transpose_k_heads else k).copy(), v.copy()

    return launch_op(kernel, [input, input_kv], (first, second, third), out=output_tensors or None, rounded=True)


@register_operation(
    "ttnn.experimental.nlp_kv_cache_load_slice",
    golden=lambda input_tensor, seq_len_start, seq_len_end: input_tensor.take(range(seq_len_start, seq_len_end), 2),
    pure=True,
)
def nlp_kv_cache_load_slice(
    input_tensor: Tensor,
    *,
    seq_len_start: int,
    seq_len_end: int,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """A run of a cache's tokens, in L1 with each head of each user on its own core. `memory_config` is a speed hint."""
    grid, cache = device_of([input_tensor]).chip.grid, input_tensor.spec
    require_rank("input_tensor", cache, "users", "heads", "tokens", "head size")
    check_tiles("input_tensor", cache)
    users, heads, length, size = cache.dims
    if not cache.volume:
        raise OpError(f"input_tensor must not be empty, got shape {list(cache.dims)}")
    if not 0 <= seq_len_start < seq_len_end <= length:
        raise OpError(f"tokens {seq_len_start} to {seq_len_end} are not a run of the cache's {length}")
    if seq_len_start % TILE_SIZE or seq_len_end % TILE_SIZE:
        card_limit(f"the tokens are {seq_len_start} to {seq_len_end}; the card takes multiples of {TILE_SIZE}")
    spec = cache.replace(shape=(users, heads, seq_len_end - seq_len_start, size), memory_config=L1_MEMORY_CONFIG)
    config = L1_HEIGHT_SHARDED_MEMORY_CONFIG
    shards = checks.even_shards(spec, config.memory_layout, num_cores_to_corerangeset(users * heads, grid, True))
    return launch_op(
        lambda values: values[:, :, seq_len_start:seq_len_end].copy(),
        [input_tensor],
        spec.replace(memory_config=config.with_shard_spec(shards)),
        out=output_tensor,
        rounded=True,
    )
