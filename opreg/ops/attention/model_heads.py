"""Head splits and joins that TT-NN has for particular models.

As on a card, most of the splits give a sequence of whole tiles. The rows that this adds are zeros.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opreg.api import card_limit, card_warning, device_of, launch_op, register_operation
from opreg.errors import OpError
from opreg.ops.attention.heads import (
    check_placement,
    head_size_of,
    heads_spec,
    is_sharded,
    join,
    join_golden,
    lengthened,
    plan_split,
    split_golden,
)
from opreg.ops.attention.rules import check_tiles, require_whole_tiles
from opreg.ops.rules import checks, placement
from opreg.ops.rules.checks import present, require_rank, spec_of
from opreg.tensor import (
    TILE_SIZE,
    Array,
    CoreCoord,
    MemoryConfig,
    Tensor,
    TensorSpec,
)
from opreg.tensor.cores import as_core

Heads = tuple[Tensor, Tensor, Tensor]
Outputs = Sequence[Tensor | None] | None


def _fused(name: str, tensor: Tensor) -> TensorSpec:
    require_rank(name, tensor.spec, "batch", "1", "sequence", "width")
    return tensor.spec


def _require_sharded(name: str, spec: TensorSpec, memory_config: MemoryConfig | None) -> None:
    if not (spec.memory_config.is_sharded() and is_sharded(memory_config)):
        card_limit(f"the card takes a sharded {name} and a sharded memory_config, got {spec} and {memory_config}")


def _check_grid(size: CoreCoord, tensor: Tensor) -> None:
    asked, grid = as_core(size), device_of([tensor]).chip.grid
    if asked.x > grid.x or asked.y > grid.y:
        card_warning(f"compute_with_storage_grid_size is {asked.x}×{asked.y}; the card has {grid.x}×{grid.y} cores")


def _check_bert_batch(spec: TensorSpec) -> None:
    if not 7 <= spec.dims[0] <= 9:
        card_limit(f"input_tensor has a batch of {spec.dims[0]}; the card takes 7 to 9")


def _bert_golden(
    input_tensor: Array,
    compute_with_storage_grid_size: Any = None,
    *,
    num_heads: int,
    memory_config: MemoryConfig | None,
) -> Any:
    groups = as_core(compute_with_storage_grid_size).x if is_sharded(memory_config) else 1
    return split_golden(lengthened(input_tensor), None, num_heads, None, True, groups)


@register_operation("ttnn.experimental.split_query_key_value_and_split_heads", golden=_bert_golden, pure=True)
def split_query_key_value_and_split_heads(
    input_tensor: Tensor,
    compute_with_storage_grid_size: CoreCoord,
    *,
    memory_config: MemoryConfig | None = None,
    num_heads: int = 16,
    output_tensors: Outputs = None,
) -> Heads:
    """Split BERT-large's [batch, 1, sequence, 3 × width] into a query, a transposed key and a value.

    Each shard of a sharded input holds its own query, key and value heads in turn. The grid size is a speed hint.
    """
    as_core(compute_with_storage_grid_size)
    spec, shard = _fused("input_tensor", input_tensor), input_tensor.memory_config().shard_spec
    if shard is None:
        _check_bert_batch(spec)
    groups = spec.dims[3] // shard.width if shard else 1
    kernel, specs = plan_split(spec, None, num_heads, num_heads, True, memory_config, groups, whole_tiles=True)
    return launch_op(kernel, [input_tensor], specs, out=output_tensors or None, rounded=True)


@register_operation("ttnn.experimental.concatenate_heads", golden=lambda x: join_golden(x)[:, None], pure=True)
def concatenate_heads(
    input_tensor: Tensor,
    compute_with_storage_grid_size: CoreCoord,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """Join BERT-large's [batch, 16, 384, 64] into [batch, 1, 384, 1024]. The grid size is a speed hint."""
    if input_tensor.spec.dims[1:] != (16, 384, 64):
        card_limit(f"input_tensor has shape {list(input_tensor.shape)}; the card takes [batch, 16, 384, 64]")
    require_rank("input_tensor", input_tensor.spec, "batch", "heads", "sequence", "head size")
    _check_bert_batch(input_tensor.spec)
    _check_grid(compute_with_storage_grid_size, input_tensor)
    return join(input_tensor, 4, memory_config, output_tensor)


@register_operation(
    "ttnn.experimental.nlp_create_qkv_heads_falcon7b",
    golden=lambda input: split_golden(lengthened(input), None, 71, 1, False, 1),
    pure=True,
)
def nlp_create_qkv_heads_falcon7b(input: Tensor, *, memory_config: MemoryConfig | None = None) -> Heads:
    """Split [batch, 1, sequence, 4672] into 71 query heads, a key head and a value head, of whole tiles."""
    kernel, specs = plan_split(_fused("input", input), None, 71, 1, False, memory_config, 1, whole_tiles=True)
    checks.require_interleaved("the output", specs[0])
    return launch_op(kernel, [input], specs, rounded=True)


@register_operation(
    "ttnn.experimental.nlp_create_qkv_heads_vit",
    golden=lambda input: split_golden(lengthened(input), None, 12, 12, False, 1),
    pure=True,
)
def nlp_create_qkv_heads_vit(
    input: Tensor, *, memory_config: MemoryConfig | None = None, output_tensors: Outputs = None
) -> Heads:
    """Split [batch, 1, sequence, 2304] into 12 query heads, 12 key heads and 12 value heads, of whole tiles."""
    kernel, specs = plan_split(_fused("input", input), None, 12, 12, False, memory_config, 1, whole_tiles=True)
    if input.shape[3] != 2304:
        card_limit(f"input is {input.shape[3]} wide; the card takes 2304")
    return launch_op(kernel, [input], specs, out=output_tensors or None, rounded=True)


def _segformer_golden(input: Array) -> Any:
    tiles = lengthened(lengthened(input).mT).mT
    heads = np.concatenate(np.split(tiles, tiles.shape[3] // TILE_SIZE, 3), 1)
    return heads, np.zeros_like(heads), np.zeros_like(heads)


@register_operation("ttnn.experimental.nlp_create_qkv_heads_segformer", golden=_segformer_golden, pure=True)
def nlp_create_qkv_heads_segformer(
    input: Tensor, *, memory_config: MemoryConfig | None = None, output_tensors: Outputs = None
) -> Heads:
    """Split the tiles of [batch, 1, sequence, width] into heads of 32. The other two results are zeros."""
    check_tiles("input", _fused("input", input))
    batch, _, length, width = input.padded_shape
    spec = placement.output_spec(input.spec, memory_config, shape=(batch, width // TILE_SIZE, length, TILE_SIZE))

    def kernel(values: Array) -> tuple[Array, ...]:
        tiles = np.zeros((batch, length, width), values.dtype)
        tiles[:, : values.shape[2], : values.shape[3]] = values[:, 0]
        heads = tiles.reshape(batch, length, spec.dims[1], TILE_SIZE).swapaxes(1, 2)
        return heads, np.zeros_like(heads), np.zeros_like(heads)

    return launch_op(kernel, [input], (spec, spec, spec), out=output_tensors or None, rounded=True)


@register_operation(
    "ttnn.experimental.create_qkv_heads",
    golden=lambda input, num_heads, num_kv_heads, transpose_k_heads: split_golden(
        lengthened(input), None, num_heads, num_kv_heads, transpose_k_heads, True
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
    kernel, specs = plan_split(
        spec, None, num_heads, kv_heads, transpose_k_heads, memory_config, kv_heads, whole_tiles=True
    )
    check_placement(spec, specs[0])
    return launch_op(kernel, [input], specs, out=output_tensors or None, rounded=True)


def _separate_golden(
    input: Array, input_kv: Array, *, num_heads: int, num_kv_heads: int | None, transpose_k_heads: bool
) -> Any:
    pairs = np.concatenate(np.split(lengthened(input_kv), 2 * (num_kv_heads or num_heads), 3), 1)
    key = pairs[:, ::2].mT if transpose_k_heads else pairs[:, ::2]
    return np.concatenate(np.split(lengthened(input), num_heads, 3), 1), key, pairs[:, 1::2]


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
    batch, size = queries.dims[0], head_size_of(queries, None, num_heads, 0)
    require_whole_tiles(size)
    if pairs.dims != (wanted := (batch, 1, pairs.dims[2], 2 * kv_heads * size)):
        raise OpError(f"input_kv has shape {list(pairs.dims)}, and {kv_heads} heads of each need {list(wanted)}")
    rows, length = queries.padded_shape[2], pairs.padded_shape[2]
    value = batch, kv_heads, length, size
    key = (batch, kv_heads, size, length) if transpose_k_heads else value
    first = heads_spec(queries, memory_config, (batch, num_heads, rows, size))
    second, third = (heads_spec(pairs, memory_config, shape) for shape in (key, value))
    check_placement(queries, first)

    def kernel(q: Array, kv: Array) -> tuple[Array, ...]:
        k, v = lengthened(kv).reshape(batch, length, kv_heads, 2, size).transpose(3, 0, 2, 1, 4)
        heads = lengthened(q).reshape(batch, rows, num_heads, size).swapaxes(1, 2)
        return heads.copy(), (k.mT if transpose_k_heads else k).copy(), v.copy()

    return launch_op(kernel, [input, input_kv], (first, second, third), out=output_tensors or None, rounded=True)


def _boltz_golden(
    input: Array, input_kv: Array | None, num_heads: int, num_kv_heads: int | None, transpose_k_heads: bool
) -> Any:
    pairs = None if input_kv is None else input_kv[0]
    query, key, value = (
        each.swapaxes(0, 1) for each in split_golden(input[0], pairs, num_heads, num_kv_heads, False, 1)
    )
    return query, np.moveaxis(key, 3, 1) if transpose_k_heads else key, value


@register_operation("ttnn.experimental.nlp_create_qkv_heads_boltz", golden=_boltz_golden, pure=True)
def nlp_create_qkv_heads_boltz(
    input: Tensor,
    input_kv: Tensor | None = None,
    *,
    num_heads: int,
    num_kv_heads: int | None = None,
    transpose_k_heads: bool = True,
    memory_config: MemoryConfig | None = None,
    output_tensors: Outputs = None,
) -> Heads:
    """Split pairs of tokens, [1, rows, columns, width], into heads of [heads, rows, columns, head size].

    A transposed key is [heads, head size, rows, columns].
    """
    require_rank("input", input.spec, "1", "rows", "columns", "width")
    inputs, kv_heads = present(input, input_kv), num_heads if num_kv_heads is None else num_kv_heads
    for name, each in zip(("input", "input_kv"), inputs, strict=False):
        check_tiles(name, each.spec)
        checks.require_interleaved(name, each.spec)
    size, pairs = head_size_of(input.spec, spec_of(input_kv), num_heads, kv_heads), input.spec.dims[1:3]
    value = kv_heads, *pairs, size
    shapes = (num_heads, *pairs, size), (kv_heads, size, *pairs) if transpose_k_heads else value, value
    first, second, third = (placement.output_spec(input.spec, memory_config, shape=shape) for shape in shapes)

    def kernel(*arrays: Array) -> tuple[Array, ...]:
        joined = np.concatenate(arrays, 3) if len(arrays) > 1 else arrays[0]
        heads = joined.reshape(*pairs, num_heads + 2 * kv_heads, size).transpose(2, 0, 1, 3)
        q, k, v = np.split(heads, [num_heads, num_heads + kv_heads])
        return q.copy(), (k.transpose(0, 3, 1, 2) if transpose_k_heads else k).copy(), v.copy()

    return launch_op(kernel, inputs, (first, second, third), out=output_tensors or None, rounded=True)


@register_operation(
    "ttnn.experimental.nlp_concat_heads_boltz", golden=lambda x: np.concatenate(list(x), -1)[None], pure=True
)
def nlp_concat_heads_boltz(
    input_tensor: Tensor, *, memory_config: MemoryConfig | None = None, output_tensor: Tensor | None = None
) -> Tensor:
    """Join [heads, rows, columns, head size] into [1, rows, columns, heads × head size]."""
    require_rank("input_tensor", input_tensor.spec, "heads", "rows", "columns", "head size")
    check_tiles("input_tensor", input_tensor.spec)
    heads, rows, columns, size = input_tensor.spec.dims
    spec = placement.output_spec(input_tensor.spec, memory_config, shape=(1, rows, columns, heads * size))
    return launch_op(
        lambda values: values.transpose(1, 2, 0, 3).reshape(spec.dims),
        [input_tensor],
        spec,
        out=output_tensor,
        rounded=True,
    )
