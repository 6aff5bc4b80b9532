"""Head splits and joins that TT-NN has for particular models.

As on a card, most of the splits give a sequence of whole tiles. The rows that this adds are zeros.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from opreg.api import Plan, cached_rule, card_limit, card_warning, device_of, launch_plan, register_operation
from opreg.device import Chip
from opreg.ops.attention import heads
from opreg.ops.attention.heads import Specs, Split, SplitKeywords, is_sharded, join_golden, lengthened, split_golden
from opreg.ops.attention.operands import FUSED, require_whole_tiles
from opreg.ops.rules import checks, placement
from opreg.ops.rules.checks import require_tiled
from opreg.ops.rules.members import spelled_out
from opreg.ops.rules.moves import on_codes
from opreg.ops.rules.shapes import resized
from opreg.tensor import TILE_SIZE, Array, CoreCoord, DataType, MemoryConfig, Tensor, TensorSpec
from opreg.tensor.cores import as_core

__all__ = [
    "concatenate_heads",
    "create_qkv_heads",
    "create_qkv_heads_from_separate_tensors",
    "nlp_concat_heads_boltz",
    "nlp_create_qkv_heads_boltz",
    "nlp_create_qkv_heads_falcon7b",
    "nlp_create_qkv_heads_segformer",
    "nlp_create_qkv_heads_vit",
    "split_query_key_value_and_split_heads",
]

Heads = tuple[Tensor, Tensor, Tensor]
Outputs = Sequence[Tensor | None] | None


def _padded_split(program: str, fused: TensorSpec, split: Split, groups: int = 1) -> Plan[Specs]:
    checks.require_rank("the input", fused, *FUSED)
    return heads.split_plan(program, fused, None, split, groups, fused.padded_shape[2])


def _require_sharded(name: str, spec: TensorSpec, memory_config: MemoryConfig | None) -> None:
    if not (spec.memory_config.is_sharded() and is_sharded(memory_config)):
        card_limit(f"the card takes a sharded {name} and a sharded memory_config, got {spec} and {memory_config}")


def _check_bert_dtype(spec: TensorSpec) -> None:
    if spec.dtype is DataType.FLOAT32:
        card_warning("input_tensor has dtype float32; the card takes bfloat16, bfloat8_b")


def _check_bert_batch(spec: TensorSpec) -> None:
    if not 7 <= spec.dims[0] <= 9:
        card_limit(f"input_tensor has a batch of {spec.dims[0]}; the card takes 7 to 9")


@cached_rule
def bert_split_plan(fused: TensorSpec, split: Split) -> Plan[Specs]:
    shards = fused.memory_config.shard_spec
    plan = _padded_split("SplitFusedQKVAndSplitHeads", fused, split, fused.dims[-1] // shards.width if shards else 1)
    _check_bert_dtype(fused)
    if shards is None:
        _check_bert_batch(fused)
    return plan


def _bert_golden(
    input_tensor: Array, compute_with_storage_grid_size: Any = None, *, num_heads: int, memory_config: Any
) -> Any:
    groups = as_core(compute_with_storage_grid_size).x if is_sharded(memory_config) else 1
    return split_golden(lengthened(input_tensor), None, num_heads, None, True, groups=groups)


@register_operation(
    "ttnn.experimental.split_query_key_value_and_split_heads", golden=_bert_golden, pure=True, writes="output_tensors"
)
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
    plan = bert_split_plan(input_tensor.spec, Split(num_heads, None, True, memory_config))
    return launch_plan(plan, [input_tensor], out=output_tensors or None)


@cached_rule
def bert_join_plan(spec: TensorSpec, asked: CoreCoord, memory_config: MemoryConfig | None, chip: Chip) -> Plan:
    if spec.dims[1:] != (16, 384, 64):
        card_limit(f"input_tensor has shape {list(spec.dims)}; the card takes [batch, 16, 384, 64]")
    plan, grid = heads.join_plan(spec, 4, memory_config, "ConcatenateHeads"), chip.grid
    _check_bert_batch(spec)
    _check_bert_dtype(spec)
    if asked.x > grid.x or asked.y > grid.y:
        card_warning(f"compute_with_storage_grid_size is {asked.x}×{asked.y}; the card has {grid.x}×{grid.y} cores")
    return plan


@register_operation(
    "ttnn.experimental.concatenate_heads", golden=lambda x: join_golden(x)[:, None], pure=True, writes="output_tensor"
)
def concatenate_heads(
    input_tensor: Tensor,
    compute_with_storage_grid_size: CoreCoord,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """Join BERT-large's [batch, 16, 384, 64] into [batch, 1, 384, 1024]. The grid size is a speed hint."""
    grid, chip = as_core(compute_with_storage_grid_size), device_of([input_tensor]).chip
    return launch_plan(bert_join_plan(input_tensor.spec, grid, memory_config, chip), [input_tensor], out=output_tensor)


@cached_rule
def falcon_split_plan(fused: TensorSpec, memory_config: MemoryConfig | None) -> Plan[Specs]:
    plan = _padded_split("NlpCreateHeadsFalcon7B", fused, Split(71, 1, False, memory_config))
    checks.require_interleaved("the output", plan.specs[0])
    return plan


@register_operation(
    "ttnn.experimental.nlp_create_qkv_heads_falcon7b",
    golden=lambda input: split_golden(lengthened(input), None, 71, 1, False),
    pure=True,
    writes=(),
)
def nlp_create_qkv_heads_falcon7b(input: Tensor, *, memory_config: MemoryConfig | None = None) -> Heads:
    """Split [batch, 1, sequence, 4672] into 71 query heads, a key head and a value head, of whole tiles."""
    return launch_plan(falcon_split_plan(input.spec, memory_config), [input])


@cached_rule
def vit_split_plan(fused: TensorSpec, memory_config: MemoryConfig | None) -> Plan[Specs]:
    plan = _padded_split("NlpCreateHeadsVit", fused, Split(12, 12, False, memory_config))
    if fused.dims[3] != 2304:
        card_limit(f"input is {fused.dims[3]} wide; the card takes 2304")
    return plan


@register_operation(
    "ttnn.experimental.nlp_create_qkv_heads_vit",
    golden=lambda input: split_golden(lengthened(input), None, 12, 12, False),
    pure=True,
    writes="output_tensors",
)
def nlp_create_qkv_heads_vit(
    input: Tensor, *, memory_config: MemoryConfig | None = None, output_tensors: Outputs = None
) -> Heads:
    """Split [batch, 1, sequence, 2304] into 12 query heads, 12 key heads and 12 value heads, of whole tiles."""
    return launch_plan(vit_split_plan(input.spec, memory_config), [input], out=output_tensors or None)


@cached_rule
def segformer_split_plan(fused: TensorSpec, memory_config: MemoryConfig | None) -> Plan[Specs]:
    checks.require_rank("input", fused, *FUSED)
    require_tiled("input", fused)
    batch, _, length, width = fused.padded_shape
    spec = placement.output_spec(fused, memory_config, shape=(batch, width // TILE_SIZE, length, TILE_SIZE))

    def kernel(values: Array) -> tuple[Array, ...]:
        tiles = resized(values, (batch, 1, length, width)).reshape(batch, length, spec.dims[1], TILE_SIZE)
        return tiles.swapaxes(1, 2), np.zeros(spec.dims, values.dtype), np.zeros(spec.dims, values.dtype)

    plan = Plan((spec, spec, spec), kernel, heads.split_program("NlpCreateHeadsSegformer", fused, spec), rounded=True)
    return on_codes(plan, fused)


def _segformer_golden(input: Array) -> Any:
    tiles = lengthened(lengthened(input).mT).mT
    query = np.concatenate(np.split(tiles, tiles.shape[3] // TILE_SIZE, 3), 1)
    return query, np.zeros_like(query), np.zeros_like(query)


@register_operation(
    "ttnn.experimental.nlp_create_qkv_heads_segformer", golden=_segformer_golden, pure=True, writes="output_tensors"
)
def nlp_create_qkv_heads_segformer(
    input: Tensor, *, memory_config: MemoryConfig | None = None, output_tensors: Outputs = None
) -> Heads:
    """Split the tiles of [batch, 1, sequence, width] into heads of 32. The other two results are zeros."""
    return launch_plan(segformer_split_plan(input.spec, memory_config), [input], out=output_tensors or None)


@cached_rule
def sharded_split_plan(fused: TensorSpec, split: Split) -> Plan[Specs]:
    _require_sharded("input", fused, split.memory_config)
    plan = _padded_split("CreateQKVHeads", fused, split, split.kv_heads)
    require_whole_tiles("the head size", split.head_size(fused))
    heads.check_split_placement(fused, plan.specs[0])
    return plan


@register_operation(
    "ttnn.experimental.create_qkv_heads",
    golden=lambda input, num_heads, num_kv_heads, transpose_k_heads: split_golden(
        lengthened(input), None, num_heads, num_kv_heads, transpose_k_heads, groups=num_kv_heads or num_heads
    ),
    pure=True,
    writes="output_tensors",
)
@spelled_out
def create_qkv_heads(input: Tensor, **keywords: Unpack[SplitKeywords]) -> Heads:
    """Split a sharded [batch, 1, sequence, width] in which each key and value head follows its query heads."""
    plan = sharded_split_plan(input.spec, Split.of(keywords))
    return launch_plan(plan, [input], out=keywords["output_tensors"] or None)


@cached_rule
def separate_split_plan(queries: TensorSpec, pairs: TensorSpec, split: Split) -> Plan[Specs]:
    for name, spec in ("input", queries), ("input_kv", pairs):
        checks.require_rank(name, spec, *FUSED)
        require_tiled(name, spec)
        _require_sharded(name, spec, split.memory_config)
    batch, count, size = queries.dims[0], split.kv_heads, split._replace(num_kv_heads=0).head_size(queries)
    require_whole_tiles("the head size", size)
    checks.require_shape(f"with {count} heads of each, input_kv", pairs, batch, 1, pairs.dims[2], 2 * count * size)
    rows, length = queries.padded_shape[2], pairs.padded_shape[2]
    query = heads.heads_spec(queries, split.memory_config, (batch, split.heads, rows, size))
    value = heads.heads_spec(pairs, split.memory_config, (batch, count, length, size))
    key = heads.heads_spec(pairs, split.memory_config, (batch, count, size, length)) if split.transpose_key else value
    heads.check_split_placement(queries, query)

    def kernel(q: Array, kv: Array) -> tuple[Array, ...]:
        q = lengthened(q).reshape(batch, rows, split.heads, size).swapaxes(1, 2)
        k, v = lengthened(kv).reshape(batch, length, count, 2, size).transpose(3, 0, 2, 1, 4)
        return q.copy(), (k.mT if split.transpose_key else k).copy(), v.copy()

    run = heads.split_program("CreateQKVHeadsSeparateTensors", pairs, key, split.transpose_key)
    return on_codes(Plan((query, key, value), kernel, run, rounded=True), queries, pairs)


def _separate_golden(
    input: Array, input_kv: Array, *, num_heads: int, num_kv_heads: int | None, transpose_k_heads: bool
) -> Any:
    pairs = np.concatenate(np.split(lengthened(input_kv), 2 * (num_kv_heads or num_heads), 3), 1)
    key = pairs[:, ::2].mT if transpose_k_heads else pairs[:, ::2]
    return np.concatenate(np.split(lengthened(input), num_heads, 3), 1), key, pairs[:, 1::2]


@register_operation(
    "ttnn.experimental.create_qkv_heads_from_separate_tensors",
    golden=_separate_golden,
    pure=True,
    writes="output_tensors",
)
@spelled_out
def create_qkv_heads_from_separate_tensors(input: Tensor, input_kv: Tensor, **keywords: Unpack[SplitKeywords]) -> Heads:
    """Split sharded queries, and alternating key and value heads whose sequence may have another length."""
    plan = separate_split_plan(input.spec, input_kv.spec, Split.of(keywords))
    return launch_plan(plan, [input, input_kv], out=keywords["output_tensors"] or None)


@cached_rule
def boltz_split_plan(fused: TensorSpec, kv: TensorSpec | None, split: Split) -> Plan[Specs]:
    checks.require_rank("input", fused, "1", "rows", "columns", "width")
    for name, spec in ("input", fused), ("input_kv", kv):
        if spec:
            require_tiled(name, spec)
            checks.require_interleaved(name, spec)
    queries, keys, size, pairs = split.heads, split.kv_heads, split.head_size(fused, kv), fused.dims[1:3]
    value_shape = keys, *pairs, size
    shapes = (queries, *pairs, size), (keys, size, *pairs) if split.transpose_key else value_shape, value_shape
    query, key, value = (placement.output_spec(fused, split.memory_config, shape=shape) for shape in shapes)

    def kernel(first: Array, second: Array | None) -> tuple[Array, ...]:
        joined = (first if second is None else np.append(first, second, 3)).reshape(*pairs, queries + 2 * keys, size)
        q, k, v = np.split(joined.transpose(2, 0, 1, 3), [queries, queries + keys])
        return q.copy(), (k.transpose(0, 3, 1, 2) if split.transpose_key else k).copy(), v.copy()

    run = heads.split_program("NlpCreateHeadsBoltz", fused, key, split.transpose_key)
    return on_codes(Plan((query, key, value), kernel, run, rounded=True), fused, kv)


def _boltz_golden(
    input: Array, input_kv: Array | None, num_heads: int, num_kv_heads: int | None, transpose_k_heads: bool
) -> Any:
    pairs = None if input_kv is None else input_kv[0]
    query, key, value = (each.swapaxes(0, 1) for each in split_golden(input[0], pairs, num_heads, num_kv_heads, False))
    return query, np.moveaxis(key, 3, 1) if transpose_k_heads else key, value


@register_operation(
    "ttnn.experimental.nlp_create_qkv_heads_boltz", golden=_boltz_golden, pure=True, writes="output_tensors"
)
@spelled_out
def nlp_create_qkv_heads_boltz(
    input: Tensor, input_kv: Tensor | None = None, **keywords: Unpack[SplitKeywords]
) -> Heads:
    """Split pairs of tokens, [1, rows, columns, width], into heads of [heads, rows, columns, head size].

    A transposed key is [heads, head size, rows, columns].
    """
    plan = boltz_split_plan(input.spec, checks.spec_of(input_kv), Split.of(keywords))
    return launch_plan(plan, [input, input_kv], out=keywords["output_tensors"] or None)


@cached_rule
def boltz_join_plan(spec: TensorSpec, memory_config: MemoryConfig | None) -> Plan:
    checks.require_rank("input_tensor", spec, "heads", "rows", "columns", "head size")
    require_tiled("input_tensor", spec)
    count, rows, columns, size = spec.dims
    output = placement.output_spec(spec, memory_config, shape=(1, rows, columns, count * size))
    run = heads.join_program("NLPConcatHeadsBoltz", spec, count)
    plan = Plan(output, lambda values: values.transpose(1, 2, 0, 3).reshape(output.dims), run, rounded=True)
    return on_codes(plan, spec)


@register_operation(
    "ttnn.experimental.nlp_concat_heads_boltz", golden=lambda x: join_golden(x[None]), pure=True, writes="output_tensor"
)
def nlp_concat_heads_boltz(
    input_tensor: Tensor, *, memory_config: MemoryConfig | None = None, output_tensor: Tensor | None = None
) -> Tensor:
    """Join [heads, rows, columns, head size] into [1, rows, columns, heads × head size]."""
    return launch_plan(boltz_join_plan(input_tensor.spec, memory_config), [input_tensor], out=output_tensor)
