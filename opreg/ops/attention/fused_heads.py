"""The `ttnn.experimental` forms of splitting and joining heads, on [batch, 1, sequence, width] and for decoding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opreg.config import cached_rule, card_limit
from opreg.decorators import register_operation
from opreg.device import Kernel
from opreg.errors import OpError
from opreg.launch import launch_op
from opreg.ops import checks
from opreg.ops.attention.heads import (
    Specs,
    check_tiles,
    head_size_of,
    is_sharded,
    join_golden,
    plan_join,
    plan_split,
    require_rank,
    require_whole_tiles,
    split_golden,
)
from opreg.ops.checks import present
from opreg.ops.normalization.operands import spec_of
from opreg.ops.sharding.configs import as_core_set
from opreg.tensor import (
    Array,
    BufferType,
    CoreCoord,
    CoreRange,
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
from opreg.tensor.cores import as_core
from opreg.tensor.shape import TILE_SIZE

_BY_HEIGHT, _BY_WIDTH = TensorMemoryLayout.HEIGHT_SHARDED, TensorMemoryLayout.WIDTH_SHARDED


def _all_cores(tensor: Tensor) -> CoreRangeSet:
    if tensor.device() is None:
        raise OpError("the input is a host tensor, and a device tensor is needed; ttnn.to_device moves it")
    return as_core_set(tensor.device().compute_with_storage_grid_size(), "the grid")


def _one_to_a_core(
    kind: TensorMemoryLayout, grid: CoreRangeSet, count: int, height: int, width: int, skipped: int = 0
) -> MemoryConfig:
    """`count` shards on the cores of `grid` that follow the first `skipped`, row by row."""
    cores = grid.cores()[skipped : skipped + count]
    if len(cores) < count:
        raise OpError(f"the output needs {skipped + count} cores, and its grid has {grid.num_cores()}")
    chosen = CoreRangeSet([CoreRange(core, core) for core in cores]).merge(CoreRangeSet([]))
    shape = round_up(height, TILE_SIZE), round_up(width, TILE_SIZE)
    return MemoryConfig(kind, BufferType.L1, ShardSpec(chosen, shape, ShardOrientation.ROW_MAJOR))


@cached_rule
def _plan_prefill(
    fused: TensorSpec, kv: TensorSpec | None, heads: int, kv_heads: int, transpose: bool,
    config: MemoryConfig | None, grid: CoreRangeSet | None,
) -> tuple[Kernel, Specs]:  # fmt: skip
    require_rank("input", fused, "batch", "1", "sequence", "width")
    if grid is None:
        kernel, specs = plan_split(fused, kv, heads, kv_heads, transpose, config, 1)
        checks.require_interleaved("for an interleaved input, the output", specs[0])
        return kernel, specs
    if transpose or config is None or config.memory_layout is not _BY_HEIGHT:
        card_limit("for a sharded input the card needs a HEIGHT_SHARDED memory_config, and transpose_k_heads=False")
    kernel, specs = plan_split(fused, kv, heads, kv_heads, transpose, MemoryConfig(), kv_heads)
    query, key, value = (
        each.replace(memory_config=_one_to_a_core(_BY_HEIGHT, grid, each.dims[0] * each.dims[1], *each.dims[2:]))
        for each in specs
    )
    return kernel, (query, key, value)


@register_operation(
    "ttnn.experimental.nlp_create_qkv_heads",
    golden=lambda input, input_kv, num_heads, num_kv_heads, transpose_k_heads, memory_config: split_golden(
        input, input_kv, num_heads, num_kv_heads, transpose_k_heads, is_sharded(memory_config)
    ),
    pure=True,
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
    heads, grid = (
        (num_heads, num_heads if num_kv_heads is None else num_kv_heads),
        _all_cores(input) if input.is_sharded() else None,
    )
    kernel, specs = _plan_prefill(input.spec, spec_of(input_kv), *heads, transpose_k_heads, memory_config, grid)
    return launch_op(kernel, present(input, input_kv), specs, out=output_tensors or None, rounded=True)


@register_operation(
    "ttnn.experimental.nlp_create_qkv_heads_falcon7b",
    golden=lambda x: split_golden(x, None, 71, 1, False, False),
    pure=True,
)
def nlp_create_qkv_heads_falcon7b(
    input: Tensor, *, memory_config: MemoryConfig | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Split [batch, 1, sequence, 4672] into 71 query heads, a key head and a value head."""
    kernel, specs = _plan_prefill(input.spec, None, 71, 1, False, memory_config, None)
    return launch_op(kernel, [input], specs, rounded=True)


def _check_bert_large(spec: TensorSpec, *dims: int) -> None:
    if not 7 <= spec.dims[0] <= 9 or spec.dims[1:] != dims:
        card_limit(f"input_tensor has shape {list(spec.dims)}; the card takes a batch of 7 to 9, each of {list(dims)}")


@register_operation(
    "ttnn.experimental.split_query_key_value_and_split_heads",
    golden=lambda input_tensor, compute_with_storage_grid_size, num_heads, memory_config: split_golden(
        input_tensor,
        None,
        num_heads,
        None,
        True,
        is_sharded(memory_config) and as_core(compute_with_storage_grid_size).x,
    ),
    pure=True,
)
def split_query_key_value_and_split_heads(
    input_tensor: Tensor,
    compute_with_storage_grid_size: CoreCoord,
    *,
    memory_config: MemoryConfig | None = None,
    num_heads: int = 16,
    output_tensors: Sequence[Tensor | None] | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Split BERT-large's [batch, 1, sequence, 3 × width] into a query, a transposed key and a value.

    Each shard of a sharded input holds its own query, key and value heads in turn. The grid size is a speed hint.
    """
    as_core(compute_with_storage_grid_size)
    spec, shard = input_tensor.spec, input_tensor.memory_config().shard_spec
    require_rank("input_tensor", spec, "batch", "1", "sequence", "width")
    if shard is None:
        _check_bert_large(spec, 1, 384, 3072)
    kernel, specs = plan_split(
        spec, None, num_heads, num_heads, True, memory_config, spec.dims[3] // shard.width if shard else 1
    )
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
    as_core(compute_with_storage_grid_size)
    kernel, spec = plan_join(input_tensor.spec, 4, memory_config)
    _check_bert_large(input_tensor.spec, 16, 384, 64)
    return launch_op(kernel, [input_tensor], spec, out=output_tensor, rounded=True)


@register_operation("ttnn.experimental.nlp_concat_heads", golden=lambda x: join_golden(x)[:, None], pure=True)
def nlp_concat_heads(input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """Join [batch, heads, sequence, head size] into [batch, 1, sequence, heads × head size]."""
    kernel, spec = plan_join(input_tensor.spec, 4, memory_config)
    return launch_op(kernel, [input_tensor], spec, rounded=True)


@cached_rule
def _plan_decode(
    fused: TensorSpec, heads: int, kv_heads: int, users: int | None, overlap: bool, grid: CoreRangeSet
) -> tuple[Kernel, Specs]:
    require_rank("input_tensor", fused, "1", "1", "users", "width")
    check_tiles("input_tensor", fused)
    checks.require_dtype("input_tensor", fused, (DataType.BFLOAT16, DataType.FLOAT32))
    if fused.dims[2] > TILE_SIZE:
        card_limit(f"input_tensor has {fused.dims[2]} users; the card takes at most {TILE_SIZE}")
    size, users = head_size_of(fused, None, heads, kv_heads), fused.dims[2] if users is None else users
    require_whole_tiles(size)
    skipped = 0 if overlap or not fused.memory_config.is_sharded() else users
    query, key, value = (
        fused.replace(
            shape=(1, users, count, size), memory_config=_one_to_a_core(_BY_HEIGHT, grid, users, count, size, skip)
        )
        for count, skip in ((heads, 0), (kv_heads, skipped), (kv_heads, 0))
    )

    def kernel(values: Array, offset: Array | None = None) -> tuple[Array, ...]:
        first = 0 if offset is None else int(offset.flat[0])
        if not 0 <= first <= values.shape[2] - users:
            raise OpError(
                f"batch_offset is {first} and slice_size is {users}, and the input has {values.shape[2]} users"
            )
        rows = values[0, :, first : first + users].reshape(1, users, heads + 2 * kv_heads, size)
        return (
            rows[:, :, :heads].copy(),
            rows[:, :, heads : heads + kv_heads].copy(),
            rows[:, :, heads + kv_heads :].copy(),
        )

    return kernel, (query, key, value)


def _decode_golden(
    input_tensor: Array, *, num_heads: int, num_kv_heads: int | None, batch_offset: Array | None, slice_size: int | None
) -> Any:
    rows = input_tensor[:, :, 0 if batch_offset is None else batch_offset.item(0) :][:, :, :slice_size]
    return tuple(each.swapaxes(1, 2) for each in split_golden(rows, None, num_heads, num_kv_heads, False, False))


@register_operation("ttnn.experimental.nlp_create_qkv_heads_decode", golden=_decode_golden, pure=True)
def nlp_create_qkv_heads_decode(
    input_tensor: Tensor,
    *,
    num_heads: int,
    num_kv_heads: int | None = None,
    output_tensors: Sequence[Tensor] | None = None,
    overlap_qk_coregrid: bool = True,
    batch_offset: Tensor | None = None,
    slice_size: int | None = None,
    memory_config: MemoryConfig | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Split [1, 1, users, width] into a query, key and value of [1, users, heads, head size], each a user to a core.

    `memory_config` gives only the cores to choose from. Without `overlap_qk_coregrid` the keys of a sharded input go on
    the cores after the queries'. `batch_offset` and `slice_size` together select some of the users.
    """
    checks.hint("memory_config", memory_config, MemoryConfig)
    if (batch_offset is None) != (slice_size is None):
        raise OpError("batch_offset and slice_size go together, and only one is given")
    shard = None if memory_config is None else memory_config.shard_spec
    heads = num_heads, num_heads if num_kv_heads is None else num_kv_heads
    grid = shard.grid if shard else _all_cores(input_tensor)
    kernel, specs = _plan_decode(input_tensor.spec, *heads, slice_size, overlap_qk_coregrid, grid)
    return launch_op(kernel, present(input_tensor, batch_offset), specs, out=output_tensors or None, rounded=True)


@cached_rule
def _plan_join_decode(spec: TensorSpec, heads: int, grid: CoreRangeSet) -> tuple[Kernel, TensorSpec]:
    require_rank("input_tensor", spec, "1", "users", "heads", "head size")
    _, users, rows, size = spec.dims
    if not 0 < heads <= rows:
        raise OpError(f"num_heads is {heads}, and input_tensor has {rows}")
    check_tiles("input_tensor", spec)
    require_whole_tiles(size)
    if spec.memory_config.memory_layout is not _BY_HEIGHT or users > TILE_SIZE:
        card_limit(f"input_tensor is {spec}; the card takes at most {TILE_SIZE} users, HEIGHT_SHARDED one to a core")
    shape = 1, 1, max(users, TILE_SIZE), heads * size

    def kernel(values: Array) -> Array:
        joined = np.zeros(shape, values.dtype)
        joined[0, 0, :users] = values[0, :, :heads].reshape(users, heads * size)
        return joined

    return kernel, spec.replace(shape=shape, memory_config=_one_to_a_core(_BY_WIDTH, grid, heads, shape[2], size))


def _join_decode_golden(input_tensor: Array, num_heads: int) -> Any:
    joined = join_golden(input_tensor.swapaxes(1, 2)[:, :num_heads])[None]
    return np.pad(joined, [(0, 0), (0, 0), (0, max(TILE_SIZE - joined.shape[2], 0)), (0, 0)])


@register_operation("ttnn.experimental.nlp_concat_heads_decode", golden=_join_decode_golden, pure=True)
def nlp_concat_heads_decode(
    input_tensor: Tensor,
    *,
    num_heads: int,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """Join the first `num_heads` of [1, users, heads, head size] into [1, 1, 32, width], a head to a core.

    Rows past the last user are zero. `sub_core_grids` gives the cores to choose from. As in TT-NN, `memory_config` has
    no effect.
    """
    checks.hint("memory_config", memory_config, MemoryConfig)
    checks.hint("sub_core_grids", sub_core_grids, CoreRangeSet)
    kernel, spec = _plan_join_decode(input_tensor.spec, num_heads, sub_core_grids or _all_cores(input_tensor))
    return launch_op(kernel, [input_tensor], spec, out=output_tensor, rounded=True)
