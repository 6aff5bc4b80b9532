"""The `nlp_` ops that language models share. Most put each head, or each user's heads, on a core of its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from opreg.api import Plan, Run, cached_rule, card_limit, card_warning, device_of, launch_plan, register_operation
from opreg.device import Chip
from opreg.errors import OpError
from opreg.ops.attention.heads import Specs, Split, join_golden, join_plan, lengthened, split_golden, split_plan
from opreg.ops.attention.operands import FUSED, TOKEN, check_cache, require_whole_tiles
from opreg.ops.rules import checks
from opreg.ops.rules.buffers import tile_bytes
from opreg.ops.rules.checks import require_tiled
from opreg.ops.rules.cores import num_cores_to_corerangeset_in_subcoregrids
from opreg.ops.rules.moves import apart, on_codes
from opreg.ops.rules.shapes import resized
from opreg.ops.rules.shards import HEIGHT, WIDTH
from opreg.tensor import (
    TILE_SIZE,
    Array,
    BufferType,
    CoreCoord,
    CoreRangeSet,
    DataType,
    MemoryConfig,
    ShardOrientation,
    ShardSpec,
    Tensor,
    TensorMemoryLayout,
    TensorSpec,
    round_up,
)
from opreg.tensor.cores import rectangle

__all__ = [
    "nlp_concat_heads",
    "nlp_concat_heads_decode",
    "nlp_create_qkv_heads",
    "nlp_create_qkv_heads_decode",
    "nlp_kv_cache_load_slice",
]


def _one_to_a_core(
    kind: TensorMemoryLayout, grid: CoreRangeSet, count: int, height: int, width: int, skipped: int = 0
) -> MemoryConfig:
    """`count` shards on the cores of `grid` that follow the first `skipped`, row by row."""
    cores = grid.cores(True)
    if len(cores) < skipped + max(count, 1):
        raise OpError(f"the output needs {skipped + count} cores, and its grid has {len(cores)}")
    chosen = num_cores_to_corerangeset_in_subcoregrids(cores[skipped], count, grid, True)
    shape = round_up(height, TILE_SIZE), round_up(width, TILE_SIZE)
    return MemoryConfig(kind, BufferType.L1, ShardSpec(chosen, shape, ShardOrientation.ROW_MAJOR))


@cached_rule
def nlp_split_plan(fused: TensorSpec, kv: TensorSpec | None, split: Split, chip: Chip) -> Plan[Specs]:
    checks.require_rank("input", fused, *FUSED)
    if not fused.memory_config.is_sharded():
        plan = split_plan("NlpCreateHeads", fused, kv, split, 1, fused.dims[2])
        checks.require_interleaved("for an interleaved input, the output", plan.specs[0])
        return plan
    if split.transpose_key or split.memory_config is None or split.memory_config.memory_layout is not HEIGHT:
        card_limit("for a sharded input the card needs a HEIGHT_SHARDED memory_config, and transpose_k_heads=False")
    unplaced = split._replace(memory_config=MemoryConfig())
    plan = split_plan("NlpCreateHeads", fused, kv, unplaced, split.kv_heads, fused.dims[2])
    grid = rectangle(*chip.grid)
    query, key, value = (
        each.replace(memory_config=_one_to_a_core(HEIGHT, grid, each.dims[0] * each.dims[1], *each.dims[2:]))
        for each in plan.specs
    )
    return attrs.evolve(plan, specs=(query, key, value))


@register_operation(
    "ttnn.experimental.nlp_create_qkv_heads",
    golden=lambda input, input_kv, num_heads, num_kv_heads, transpose_k_heads, memory_config: split_golden(
        input, input_kv, num_heads, num_kv_heads, transpose_k_heads, memory_config
    ),
    pure=True,
    writes="output_tensors",
)
def nlp_create_qkv_heads(
    input: Tensor,
    input_kv: Tensor | None = None,
    *,
    num_heads: int,
    num_kv_heads: int | None = None,
    transpose_k_heads: bool = True,
    memory_config: MemoryConfig | None = None,
    output_tensors: Sequence[Tensor | None] | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """`transformer.split_query_key_value_and_split_heads` for [batch, 1, sequence, width]."""
    split = Split(num_heads, num_kv_heads, transpose_k_heads, memory_config)
    plan = nlp_split_plan(input.spec, checks.spec_of(input_kv), split, device_of([input]).chip)
    return launch_plan(plan, [input, input_kv], out=output_tensors or None)


@register_operation(
    "ttnn.experimental.nlp_concat_heads", golden=lambda x: join_golden(x)[:, None], pure=True, writes=()
)
def nlp_concat_heads(input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """Join [batch, heads, sequence, head size] into [batch, 1, sequence, heads × head size]."""
    return launch_plan(join_plan(input_tensor.spec, 4, memory_config), [input_tensor])


@cached_rule
def split_token_plan(fused: TensorSpec, split: Split, slice_size: int | None, overlap: bool, chip: Chip) -> Plan[Specs]:
    checks.hint("memory_config", split.memory_config, MemoryConfig)
    checks.require_rank("input_tensor", fused, "1", "1", "users", "width")
    require_tiled("input_tensor", fused, (DataType.BFLOAT16, DataType.FLOAT32))
    given, heads, kv_heads, size = fused.dims[2], split.heads, split.kv_heads, split.head_size(fused)
    if given > TILE_SIZE:
        card_limit(f"input_tensor has {given} users; the card takes at most {TILE_SIZE}")
    require_whole_tiles("the head size", size)
    config, users = fused.memory_config, given if slice_size is None else slice_size
    if config.is_sharded() and config.memory_layout is not WIDTH:
        card_warning(f"input_tensor is {config.memory_layout.name}; the card takes it interleaved or WIDTH_SHARDED")
    elif config.shard_spec and not overlap and size % config.shard_spec.width:
        card_warning(f"a shard is {config.shard_spec.width} wide; without overlap_qk_coregrid that must divide {size}")
    asked = split.memory_config.shard_spec if split.memory_config else None
    grid, skipped = asked.grid if asked else rectangle(*chip.grid), users if config.is_sharded() and not overlap else 0
    query, key, value = (
        fused.replace(shape=(1, users, each, size), memory_config=_one_to_a_core(HEIGHT, grid, users, each, size, skip))
        for each, skip in ((heads, 0), (kv_heads, skipped), (kv_heads, 0))
    )

    def kernel(values: Array, offset: Array | None) -> tuple[Array, ...]:
        first, end = 0 if offset is None else int(offset.flat[0]), heads + kv_heads
        if not 0 <= first <= given - users:
            raise OpError(f"batch_offset is {first} and slice_size is {users}, and the input has {given} users")
        rows = values[0, :, first : first + users].reshape(1, users, end + kv_heads, size)
        return rows[:, :, :heads].copy(), rows[:, :, heads:end].copy(), rows[:, :, end:].copy()

    buffers = {}
    if config.is_sharded() and slice_size is not None:
        buffers["batch offset"] = 2 * tile_bytes(DataType.INT32)
    elif config.buffer_type is BufferType.DRAM and 16 * fused.dtype.bits // 8 < chip.dram_alignment:
        # Half a row of a tile is less than DRAM can read, so the reader and the writer each stage a head's.
        buffers["aligned rows"] = 2 * (size // TILE_SIZE + 1) * chip.dram_alignment
    run = Run("move", "NLPCreateQKVHeadsDecodeDeviceOperation", buffers)
    return on_codes(Plan((query, key, value), kernel, run, rounded=True), fused)


def _split_token_golden(
    input_tensor: Array, *, num_heads: int, num_kv_heads: int | None, batch_offset: Array | None, slice_size: int | None
) -> Any:
    rows = input_tensor[:, :, 0 if batch_offset is None else batch_offset.item(0) :][:, :, :slice_size]
    return tuple(each.swapaxes(1, 2) for each in split_golden(rows, None, num_heads, num_kv_heads, False))


@register_operation(
    "ttnn.experimental.nlp_create_qkv_heads_decode", golden=_split_token_golden, pure=True, writes="output_tensors"
)
def nlp_create_qkv_heads_decode(
    input_tensor: Tensor,
    *,
    num_heads: int,
    num_kv_heads: int | None = None,
    output_tensors: Sequence[Tensor] | None = None,
    overlap_qk_coregrid: bool | None = True,
    batch_offset: Tensor | None = None,
    slice_size: int | None = None,
    memory_config: MemoryConfig | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Split [1, 1, users, width] into a query, key and value of [1, users, heads, head size], each a user to a core.

    `memory_config` gives only the cores to choose from. Without `overlap_qk_coregrid` the keys of a sharded input go on
    the cores after the queries'. `batch_offset` and `slice_size` together select some of the users.
    """
    if (batch_offset is None) != (slice_size is None) and (slice_size is None or input_tensor.is_sharded()):
        raise OpError("batch_offset and slice_size go together, and only one is given")
    split = Split(num_heads, num_kv_heads, False, memory_config)
    overlap = overlap_qk_coregrid is None or overlap_qk_coregrid
    plan = split_token_plan(input_tensor.spec, split, slice_size, overlap, device_of([input_tensor]).chip)
    return launch_plan(plan, [input_tensor, batch_offset], out=output_tensors or None)


@cached_rule
def join_token_plan(spec: TensorSpec, heads: int, chosen: CoreRangeSet | None, chip: Chip) -> Plan:
    checks.hint("sub_core_grids", chosen, CoreRangeSet)
    checks.require_rank("input_tensor", spec, *TOKEN)
    (_, users, rows, size), shards = spec.dims, spec.memory_config.shard_spec
    if not 0 < heads <= round_up(rows, TILE_SIZE):
        raise OpError(f"num_heads is {heads}, and input_tensor has {rows}")
    require_tiled("input_tensor", spec)
    require_whole_tiles("the head size", size)
    if spec.memory_config.memory_layout is not HEIGHT or users > TILE_SIZE:
        card_limit(f"input_tensor is {spec}; the card takes at most {TILE_SIZE} users, HEIGHT_SHARDED one to a core")
    if spec.dtype.is_block_float:
        card_warning(f"input_tensor has dtype {spec.dtype.label}; the card takes bfloat16, float32")
    grid, skipped = chosen or rectangle(*chip.grid), 0
    if shards:
        own = shards.grid
        if own.num_cores() != users:
            card_warning(f"input_tensor is on {own.num_cores()} cores; the card takes one for each of {users} users")
        if chosen is None and (len(own.ranges()) > 1 or own.cores()[0] != CoreCoord(0, 0)):
            card_warning(f"input_tensor is on {own}; the card needs sub_core_grids unless it is one range from (0, 0)")
        if chosen is not None and (first := own.cores(True)[0]) in grid.cores(True):
            skipped = grid.cores(True).index(first)
    shape = 1, 1, max(users, TILE_SIZE), heads * size

    def kernel(values: Array) -> Array:
        joined = np.zeros(shape, values.dtype)
        joined[0, 0, :users, : rows * size] = values[0, :, :heads].reshape(users, min(heads, rows) * size)
        return joined

    config = _one_to_a_core(WIDTH, grid, heads, shape[2], size, skipped)
    run = Run("move", "NLPConcatHeadsDecodeDeviceOperation", {})
    return on_codes(Plan(spec.replace(shape=shape, memory_config=config), kernel, run, rounded=True), spec)


def _join_token_golden(input_tensor: Array, num_heads: int) -> Any:
    joined = join_golden(lengthened(input_tensor).swapaxes(1, 2)[:, :num_heads])[None]
    return lengthened(joined, max(TILE_SIZE, joined.shape[2]))


@register_operation(
    "ttnn.experimental.nlp_concat_heads_decode", golden=_join_token_golden, pure=True, writes="output_tensor"
)
def nlp_concat_heads_decode(
    input_tensor: Tensor,
    *,
    num_heads: int,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """Join the first `num_heads` of [1, users, heads, head size] into [1, 1, 32, width], a head to a core.

    Rows past the last user are zero. `sub_core_grids` gives the cores to choose from, from the input's first on. As in
    TT-NN, `memory_config` has no effect.
    """
    checks.hint("memory_config", memory_config, MemoryConfig)
    plan = join_token_plan(input_tensor.spec, num_heads, sub_core_grids, device_of([input_tensor]).chip)
    return launch_plan(plan, [input_tensor], out=output_tensor)


@cached_rule
def load_plan(cache: TensorSpec, start: int, stop: int, chip: Chip) -> Plan:
    check_cache(cache)
    checks.require_values("input_tensor", cache)
    users, heads, length, size = cache.dims
    if not 0 <= start < stop <= round_up(length, TILE_SIZE):
        raise OpError(f"tokens {start} to {stop} are not a run of the cache's {length}")
    if start % TILE_SIZE or stop % TILE_SIZE:
        card_limit(f"the tokens are {start} to {stop}; the card takes multiples of {TILE_SIZE}")
    config = _one_to_a_core(HEIGHT, rectangle(*chip.grid), users * heads, stop - start, size)
    part = cache.replace(shape=(users, heads, stop - start, size), memory_config=config)
    run = Run("move", "NlpKVCacheLoadSliceDeviceOperation", {}, config=start)
    return Plan(
        part, lambda values: apart(resized(values[:, :, start:stop], part.dims)), run, rounded=True, packed=True
    )


def _load_golden(input_tensor: Array, seq_len_start: int, seq_len_end: int) -> Any:
    return lengthened(input_tensor).take(range(seq_len_start, seq_len_end), 2)


@register_operation("ttnn.experimental.nlp_kv_cache_load_slice", golden=_load_golden, pure=True, writes="output_tensor")
def nlp_kv_cache_load_slice(
    input_tensor: Tensor,
    *,
    seq_len_start: int,
    seq_len_end: int,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """A run of a cache's tokens, in L1 with each head of each user on its own core. `memory_config` is a speed hint."""
    checks.hint("memory_config", memory_config, MemoryConfig)
    plan = load_plan(input_tensor.spec, seq_len_start, seq_len_end, device_of([input_tensor]).chip)
    return launch_plan(plan, [input_tensor], out=output_tensor)
