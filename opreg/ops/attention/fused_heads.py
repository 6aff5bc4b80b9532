"""The `ttnn.experimental` forms of splitting and joining heads, on [batch, 1, sequence, width] and for decoding."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from opreg.api import cached_rule, card_limit, launch_op, register_operation
from opreg.device import Kernel
from opreg.errors import OpError
from opreg.ops.attention.heads import (
    Specs,
    head_size_of,
    is_sharded,
    join,
    join_golden,
    lengthened,
    plan_split,
    split_golden,
)
from opreg.ops.attention.rules import check_tiles, require_whole_tiles, warning_rule
from opreg.ops.rules import checks
from opreg.ops.rules.checks import present, require_rank, spec_of
from opreg.ops.rules.cores import as_core_set, num_cores_to_corerangeset_in_subcoregrids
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

_BY_HEIGHT, _BY_WIDTH = TensorMemoryLayout.HEIGHT_SHARDED, TensorMemoryLayout.WIDTH_SHARDED


def _all_cores(tensor: Tensor) -> CoreRangeSet:
    if tensor.device() is None:
        raise OpError("the input is a host tensor, and a device tensor is needed; ttnn.to_device moves it")
    return as_core_set(tensor.device().compute_with_storage_grid_size(), "the grid")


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


@register_operation("ttnn.experimental.nlp_concat_heads", golden=lambda x: join_golden(x)[:, None], pure=True)
def nlp_concat_heads(input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """Join [batch, heads, sequence, head size] into [batch, 1, sequence, heads × head size]."""
    return join(input_tensor, 4, memory_config)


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


@warning_rule
def _check_decode(fused: TensorSpec, size: int, overlap: bool) -> Iterator[str]:
    config = fused.memory_config
    if config.is_sharded() and config.memory_layout is not _BY_WIDTH:
        yield f"input_tensor is {config.memory_layout.name}; the card takes it interleaved or WIDTH_SHARDED"
    elif config.shard_spec and not overlap and size % config.shard_spec.width:
        yield f"a shard is {config.shard_spec.width} wide; without overlap_qk_coregrid that must divide {size}"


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
    overlap_qk_coregrid: bool | None = True,
    batch_offset: Tensor | None = None,
    slice_size: int | None = None,
    memory_config: MemoryConfig | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Split [1, 1, users, width] into a query, key and value of [1, users, heads, head size], each a user to a core.

    `memory_config` gives only the cores to choose from. Without `overlap_qk_coregrid` the keys of a sharded input go on
    the cores after the queries'. `batch_offset` and `slice_size` together select some of the users.
    """
    checks.hint("memory_config", memory_config, MemoryConfig)
    if (batch_offset is None) != (slice_size is None) and (slice_size is None or input_tensor.is_sharded()):
        raise OpError("batch_offset and slice_size go together, and only one is given")
    shard = None if memory_config is None else memory_config.shard_spec
    heads = num_heads, num_heads if num_kv_heads is None else num_kv_heads
    grid = shard.grid if shard else _all_cores(input_tensor)
    overlap = overlap_qk_coregrid is None or overlap_qk_coregrid
    kernel, specs = _plan_decode(input_tensor.spec, *heads, slice_size, overlap, grid)
    _check_decode(input_tensor.spec, specs[0].dims[3], overlap)
    return launch_op(kernel, present(input_tensor, batch_offset), specs, out=output_tensors or None, rounded=True)


@cached_rule
def _plan_join_decode(spec: TensorSpec, heads: int, grid: CoreRangeSet, chosen: bool) -> tuple[Kernel, TensorSpec]:
    require_rank("input_tensor", spec, "1", "users", "heads", "head size")
    _, users, rows, size = spec.dims
    if not 0 < heads <= round_up(rows, TILE_SIZE):
        raise OpError(f"num_heads is {heads}, and input_tensor has {rows}")
    check_tiles("input_tensor", spec)
    require_whole_tiles(size)
    if spec.memory_config.memory_layout is not _BY_HEIGHT or users > TILE_SIZE:
        card_limit(f"input_tensor is {spec}; the card takes at most {TILE_SIZE} users, HEIGHT_SHARDED one to a core")
    shape = 1, 1, max(users, TILE_SIZE), heads * size

    def kernel(values: Array) -> Array:
        joined = np.zeros(shape, values.dtype)
        joined[0, 0, :users, : rows * size] = values[0, :, :heads].reshape(users, min(heads, rows) * size)
        return joined

    shard, cores = spec.memory_config.shard_spec, grid.cores(True)
    first = shard.grid.cores(True)[0] if shard and chosen else cores[0]
    config = _one_to_a_core(_BY_WIDTH, grid, heads, shape[2], size, cores.index(first) if first in cores else 0)
    return kernel, spec.replace(shape=shape, memory_config=config)


@warning_rule
def _check_join_decode(spec: TensorSpec, chosen: bool) -> Iterator[str]:
    if spec.dtype.is_block_float:
        yield f"input_tensor has dtype {spec.dtype.label}; the card takes bfloat16, float32"
    if shard := spec.memory_config.shard_spec:
        if (cores := shard.grid.num_cores()) != spec.dims[1]:
            yield f"input_tensor is on {cores} cores; the card takes one for each of {spec.dims[1]} users"
        if not chosen and (len(shard.grid.ranges()) > 1 or shard.grid.cores()[0] != CoreCoord(0, 0)):
            yield f"input_tensor is on {shard.grid}; the card needs sub_core_grids unless that is one range from (0, 0)"


def _join_decode_golden(input_tensor: Array, num_heads: int) -> Any:
    joined = join_golden(lengthened(input_tensor).swapaxes(1, 2)[:, :num_heads])[None]
    return lengthened(joined, max(TILE_SIZE, joined.shape[2]))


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

    Rows past the last user are zero. `sub_core_grids` gives the cores to choose from, from the input's first on. As in
    TT-NN, `memory_config` has no effect.
    """
    checks.hint("memory_config", memory_config, MemoryConfig)
    checks.hint("sub_core_grids", sub_core_grids, CoreRangeSet)
    chosen = sub_core_grids is not None
    kernel, spec = _plan_join_decode(input_tensor.spec, num_heads, sub_core_grids or _all_cores(input_tensor), chosen)
    _check_join_decode(input_tensor.spec, chosen)
    return launch_op(kernel, [input_tensor], spec, out=output_tensor, rounded=True)
