"""Splitting a fused projection into attention heads, and joining heads again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple, Required, TypeAlias, TypedDict

import numpy as np

from opreg.api import Card, CardTensor, Plan, Run, cached_rule, card_warning, launch_plan, register_operation
from opreg.errors import OpError
from opreg.ops.attention.operands import HEADS, require_whole_tiles, row_bytes
from opreg.ops.programs.memory import sharded_to_interleaved
from opreg.ops.rules import checks, placement
from opreg.ops.rules.buffers import tile_bytes
from opreg.ops.rules.checks import require_tiled, spec_of
from opreg.ops.rules.members import Default
from opreg.ops.rules.moves import on_codes
from opreg.ops.rules.shards import BLOCK, HEIGHT, WIDTH
from opreg.tensor import TILE_SIZE, Array, Dims, MemoryConfig, ShardSpec, Tensor, TensorSpec

__all__ = ["concatenate_heads", "split_query_key_value_and_split_heads"]

Specs: TypeAlias = tuple[TensorSpec, TensorSpec, TensorSpec]


class SplitKeywords(TypedDict, total=False):
    num_heads: Required[int]
    num_kv_heads: int | None
    transpose_k_heads: Annotated[bool, Default(True)]
    memory_config: MemoryConfig | None
    output_tensors: Sequence[Tensor | None] | None


class Split(NamedTuple):
    """The keywords of an op that splits heads."""

    heads: int
    num_kv_heads: int | None
    transpose_key: bool
    memory_config: MemoryConfig | None

    @staticmethod
    def of(given: SplitKeywords) -> Split:
        return Split(given["num_heads"], given["num_kv_heads"], given["transpose_k_heads"], given["memory_config"])

    @property
    def kv_heads(self) -> int:
        return self.heads if self.num_kv_heads is None else self.num_kv_heads

    def head_size(self, fused: TensorSpec, kv: TensorSpec | None = None) -> int:
        """`fused` holds only the queries if `kv` holds the rest."""
        heads, kv_heads = self.heads, self.kv_heads
        if heads < 1 or kv_heads < 0:
            raise OpError(f"num_heads is {heads} and num_kv_heads is {kv_heads}; there must be at least one head")
        count = heads + (0 if kv else 2 * kv_heads)
        size, rest = divmod(fused.dims[-1], count)
        if rest:
            raise OpError(f"the input is {fused.dims[-1]} wide, which does not divide into {count} heads")
        if kv:
            name = f"with {kv_heads} heads of each, the key and value input"
            checks.require_shape(name, kv, *fused.dims[:-1], 2 * kv_heads * size)
        return size


def lengthened(values: Array, rows: int | None = None) -> Array:
    """`values` with zeros below them, up to `rows` or else to whole tiles."""
    more = -values.shape[-2] % TILE_SIZE if rows is None else rows - values.shape[-2]
    return np.pad(values, [(0, 0)] * (values.ndim - 2) + [(0, more), (0, 0)]) if more else values


def heads_spec(fused: TensorSpec, memory_config: MemoryConfig | None, shape: Dims) -> TensorSpec:
    """The spec of some of the heads in `fused`. If both are sharded they stay on its cores, whatever the shard spec."""
    checks.hint("memory_config", memory_config, MemoryConfig)
    if memory_config is not None and memory_config.is_sharded() and fused.memory_config.shard_spec:
        memory_config = MemoryConfig(memory_config.memory_layout, memory_config.buffer_type)
    return placement.output_spec(fused, memory_config, shape=shape)


def split_program(name: str, fused: TensorSpec, key: TensorSpec, transposes: bool = False) -> Run:
    """Between shards, only keys on their way to be transposed need a buffer."""
    tile, row, shards = tile_bytes(fused), row_bytes(fused), fused.memory_config.shard_spec
    match name:
        case "NlpCreateHeads" if shards:
            buffers = {}
        case "NlpCreateHeads" | "NlpCreateHeadsBoltz":
            buffers = {"heads": 4 * tile, "keys": 4 * tile * transposes, "transposed keys": 4 * tile * transposes}
        case "CreateQKVHeads" | "CreateQKVHeadsSeparateTensors":
            own = key.memory_config.shard_spec
            buffers = {"keys": own.height * own.width // TILE_SIZE**2 * tile if own and transposes else 0}
        case "SplitFusedQKVAndSplitHeads" if shards:
            buffers = {"keys": 2 * shards.height // TILE_SIZE * tile}
        case "SplitFusedQKVAndSplitHeads":
            buffers = {"keys": 2 * row // 3, "queries and values": 4 * row // 3, "transposed keys": row // 3}
        case _:
            buffers = {"input": 2 * row}
    return Run("move", f"{name}DeviceOperation", buffers)


def split_plan(
    program: str, fused: TensorSpec, kv: TensorSpec | None, split: Split, groups: int, length: int
) -> Plan[Specs]:
    """Split [batch, ..., sequence, width] into heads, and lengthen the sequence with zeros to `length`.

    The width is `groups` equal runs, each with its share of the query heads, then of the key's, then of the value's.
    """
    require_tiled("the input", fused)
    if kv:
        require_tiled("the key and value input", kv)
        checks.require_dtype("beside this input, the key and value input", kv, [fused.dtype])
    batch, heads, kv_heads, size = fused.dims[0], split.heads, split.kv_heads, split.head_size(fused, kv)
    if not groups or heads % groups or kv_heads % groups:
        raise OpError(f"the input is sharded in {groups} groups, which must divide {heads} and {kv_heads} heads")
    queries, keys = heads // groups, kv_heads // groups
    value_shape = batch, kv_heads, length, size
    key_shape = (batch, kv_heads, size, length) if split.transpose_key else value_shape
    shapes = (batch, heads, length, size), key_shape, value_shape

    def by_head(values: Array, count: int) -> Array:
        return lengthened(values, length).reshape(batch, length, groups, count, size).transpose(0, 2, 3, 1, 4)

    def kernel(first: Array, second: Array | None = None) -> tuple[Array, ...]:
        whole = by_head(first, queries + 2 * keys * (second is None))
        rest = whole[:, :, queries:] if second is None else by_head(second, 2 * keys)
        key = rest[:, :, :keys].mT if split.transpose_key else rest[:, :, :keys]
        parts = whole[:, :, :queries], key, rest[:, :, keys:]
        return tuple(part.copy().reshape(shape) for part, shape in zip(parts, shapes, strict=True))

    query, key, value = (heads_spec(fused, split.memory_config, shape) for shape in shapes)
    plan = Plan((query, key, value), kernel, split_program(program, fused, key, split.transpose_key), rounded=True)
    return on_codes(plan, fused, kv)


def split_golden(
    fused: Array, kv: Any, heads: int, kv_heads: int | None, transpose: bool, memory_config: Any = None, groups: int = 1
) -> Any:
    """A golden sees no shards, so it takes a sharded `memory_config` to mean a group for each key head."""
    kv_heads = heads if kv_heads is None else kv_heads
    groups = kv_heads if is_sharded(memory_config) else groups
    runs = [each.reshape(len(each), each.shape[-2], groups, -1) for each in (fused, kv) if each is not None]
    joined = np.concatenate(runs, -1)
    columns = joined.reshape(*joined.shape[:3], (heads + 2 * kv_heads) // groups, -1)
    parts = np.split(columns, np.array([heads, heads + kv_heads]) // groups, 3)
    query, key, value = (
        np.einsum("bsghd->bghsd", each).reshape(len(fused), -1, fused.shape[-2], columns.shape[-1]) for each in parts
    )
    return query, key.mT if transpose else key, value


def is_sharded(config: MemoryConfig | None) -> bool:
    return config is not None and config.is_sharded()


def _check_stays_interleaved(output: TensorSpec) -> None:
    if output.memory_config.is_sharded():
        kind = output.memory_config.memory_layout.name
        card_warning(f"memory_config is {kind}; for an interleaved input the card takes an interleaved one")


def check_split_placement(fused: TensorSpec, output: TensorSpec) -> None:
    """A sharded split works where the values lie: a batch to each line of cores, and some heads to each core."""
    given, wanted, rows = fused.memory_config, output.memory_config.memory_layout, fused.padded_shape[-2]
    if not given.is_sharded():
        _check_stays_interleaved(output)
    elif (given.memory_layout, wanted) != (BLOCK, HEIGHT):
        kinds = f"the input is {given.memory_layout.name} and the output {wanted.name}"
        card_warning(f"{kinds}; the card splits a BLOCK_SHARDED input into HEIGHT_SHARDED heads")
    elif given.shard_spec and given.shard_spec.height != rows:
        card_warning(f"a shard has {given.shard_spec.height} rows; the card takes one sequence, of {rows}")


@cached_rule
def transformer_split_plan(fused: TensorSpec, kv: TensorSpec | None, split: Split, as_falcon: bool) -> Plan[Specs]:
    checks.hint("use_falcon7b_backend", as_falcon, bool)
    checks.require_rank("input_tensor", fused, "batch", "sequence", "width")
    require_whole_tiles("the head size", split.head_size(fused, kv))
    program, groups = ("CreateQKVHeads", split.kv_heads) if fused.memory_config.is_sharded() else ("NlpCreateHeads", 1)
    plan = split_plan("NlpCreateHeadsFalcon7B" if as_falcon else program, fused, kv, split, groups, fused.dims[1])
    if as_falcon and (kv or split.transpose_key or (split.heads, split.kv_heads, fused.dims[2]) != (71, 1, 4672)):
        card_warning("with use_falcon7b_backend, the card takes one input of 71 + 1 + 1 heads of 64, and no transpose")
    check_split_placement(fused, plan.specs[0])
    return plan


@register_operation(
    "ttnn.transformer.split_query_key_value_and_split_heads",
    golden=lambda input_tensor, kv_input_tensor, num_heads, num_kv_heads, transpose_key, memory_config: split_golden(
        input_tensor, kv_input_tensor, num_heads, num_kv_heads, transpose_key, memory_config
    ),
    pure=True,
    writes=(),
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
    split = Split(num_heads, num_kv_heads, transpose_key, memory_config)
    plan = transformer_split_plan(input_tensor.spec, spec_of(kv_input_tensor), split, use_falcon7b_backend)
    return launch_plan(plan, [input_tensor, kv_input_tensor])


def join_program(name: str, spec: TensorSpec, heads: int) -> Run:
    buffers = {} if spec.memory_config.is_sharded() else {"all heads": 2 * heads * row_bytes(spec)}
    advice = "It holds two rows of the output's tiles: use a narrower dtype, or join fewer heads at a time."
    return Run("move", f"{name}DeviceOperation", buffers, advice=advice)


@cached_rule
def join_plan(spec: TensorSpec, rank: int, memory_config: MemoryConfig | None, program: str = "NLPConcatHeads") -> Plan:
    """Join heads into [batch, sequence, width], or into [batch, 1, sequence, width] for rank 4."""
    checks.hint("memory_config", memory_config, MemoryConfig)
    checks.require_rank("input_tensor", spec, *HEADS)
    require_tiled("input_tensor", spec)
    (batch, heads, length, size), (_, _, rows, columns) = spec.dims, spec.padded_shape
    if rank == 3:
        require_whole_tiles("the head size", size)
    config, shards = memory_config or spec.memory_config, spec.memory_config.shard_spec
    if shards and config.memory_layout in (WIDTH, BLOCK) and shards.height % rows == 0 and shards.width == size:
        side_by_side = ShardSpec(shards.grid, (rows, shards.height // rows * size), shards.orientation)
        memory_config = MemoryConfig(config.memory_layout, config.buffer_type, side_by_side)
    output = placement.output_spec(spec, memory_config, shape=(batch, *(1,) * (rank - 3), length, heads * size))
    if not spec.memory_config.is_sharded():
        _check_stays_interleaved(output)
    else:
        if shards is None or shards.width != columns or shards.height % rows:
            card_warning(f"input_tensor is {spec}; the card takes shards of whole heads, each [{rows}, {columns}]")
        if output.memory_config.memory_layout is HEIGHT:
            card_warning("the output is HEIGHT_SHARDED; the card takes any other kind of memory_config")
    unshards = spec.memory_config.is_sharded() and not output.memory_config.is_sharded()
    if unshards and rank == 4:
        card_warning("input_tensor is sharded and the output interleaved, which the card leaves unwritten")

    def steps(card: Card, x: CardTensor) -> CardTensor:
        if unshards and rank == 3:
            x = sharded_to_interleaved(card, x, spec.replace(memory_config=output.memory_config))
        return card.run(join_program(program, x.spec, heads), [x], output)

    plan = Plan(output, lambda values: values.swapaxes(1, 2).reshape(output.dims), steps, rounded=True)
    return on_codes(plan, spec)


def join_golden(input_tensor: Array) -> Any:
    return np.concatenate(list(np.moveaxis(input_tensor, 1, 0)), -1)


@register_operation("ttnn.transformer.concatenate_heads", golden=join_golden, pure=True, writes=())
def concatenate_heads(input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """Join [batch, heads, sequence, head size] into [batch, sequence, heads × head size]."""
    return launch_plan(join_plan(input_tensor.spec, 3, memory_config), [input_tensor])
