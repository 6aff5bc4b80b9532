"""The products of decoding by hand: each user's row of each head, times that user's own matrix."""

from __future__ import annotations

from typing import Any

import numpy as np

from opreg.api import card_limit, device_of, launch_op, register_operation
from opreg.errors import OpError
from opreg.ops.rules import checks, placement
from opreg.ops.rules.arithmetic import card_arithmetic
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig, MathFidelity
from opreg.ops.rules.cores import num_cores_to_corerangeset
from opreg.tensor import (
    DRAM_MEMORY_CONFIG,
    FLOATS,
    TILE_SIZE,
    Array,
    CoreCoord,
    DataType,
    Layout,
    MemoryConfig,
    ShardOrientation,
    Tensor,
    round_up,
)
from opreg.tensor.cores import as_core


def _launch(
    inputs: list[Tensor], tokens: int | None, transpose: bool, grid: CoreCoord, memory_config: MemoryConfig | None,
    dtype: DataType | None, compute_config: DeviceComputeKernelConfig | None, out: Tensor | None,
) -> Tensor:  # fmt: skip
    device_of(inputs)
    a, b = (each.spec for each in inputs)
    for name, spec in ("input_tensor_a", a), ("input_tensor_b", b):
        checks.require_layout(name, spec, Layout.TILE)
        checks.require_dtype(name, spec, FLOATS)
    if len(a.dims) != 4 or len(b.dims) != 4 or (a.dims[0], a.dims[2]) != (1, b.dims[0]):
        raise OpError(
            "the operands must be [1, heads, users, K] and [users, groups, K, N], "
            f"got {list(a.dims)} and {list(b.dims)}"
        )
    (_, heads, users, depth), groups, rows = a.dims, b.dims[1], min(tokens or b.dims[2], b.dims[2])
    inner, width = (b.dims[3], rows) if transpose else (rows, b.dims[3])
    if not groups or heads % groups or depth != inner:
        raise OpError(f"{heads} heads that are {depth} wide cannot be shared among {groups} matrices of {inner} rows")
    if users % TILE_SIZE:
        card_limit(f"there are {users} users; the card takes a multiple of {TILE_SIZE}")
    spec = a.replace(shape=(1, heads, users, width), dtype=dtype, memory_config=DRAM_MEMORY_CONFIG)
    config, cores = memory_config or a.memory_config, as_core(grid)
    if config.is_sharded() and (memory_config is None or config.shard_spec is None):
        order = a.memory_config.shard_spec.orientation if a.memory_config.shard_spec else ShardOrientation.COL_MAJOR
        used = num_cores_to_corerangeset(heads, cores, order is ShardOrientation.ROW_MAJOR)
        config = config.with_shard_spec(placement.even_shards(spec, config.memory_layout, used, order))
    arithmetic = card_arithmetic(compute_config, a.dtype, b.dtype, MathFidelity.LoFi)

    def kernel(left: Array, right: Array) -> Array:
        by_user = left[0].swapaxes(0, 1).copy().reshape(users, groups, heads // groups, depth)
        result = arithmetic.multiply(by_user, right[:, :, :rows].mT if transpose else right[:, :, :rows])
        return result.reshape(1, users, heads, width).swapaxes(1, 2).copy()

    return launch_op(kernel, inputs, spec.replace(memory_config=config), out=out)


def _require_one_group(matrices: Tensor) -> None:
    if matrices.shape[1:2] != (1,):
        card_limit(f"input_tensor_b has shape {list(matrices.shape)}; the card takes one matrix for each user")


def _golden(a: Array, b: Array) -> Any:
    return np.einsum("qhuk,uhkn->qhun", a.astype(np.float64), b.repeat(a.shape[1] // b.shape[1], 1))


def _cache_golden(a: Array, b: Array, *, num_tokens: int, transpose_hw: bool) -> Any:
    read = b[:, :, : num_tokens + -num_tokens % TILE_SIZE]
    return _golden(a, read.mT if transpose_hw else read)


@register_operation("ttnn.experimental.attn_matmul", golden=_golden, pure=True)
def attn_matmul(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    *,
    compute_with_storage_grid_size: CoreCoord,
    dtype: DataType | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """`[1, heads, users, K]` times each user's `[K, N]` in `[users, 1, K, N]`, which gives `[1, heads, users, N]`."""
    _require_one_group(input_tensor_b)
    return _launch(
        [input_tensor_a, input_tensor_b], None, False, compute_with_storage_grid_size,
        memory_config, dtype, compute_kernel_config, output_tensor,
    )  # fmt: skip


@register_operation("ttnn.experimental.attn_matmul_from_cache", golden=_cache_golden, pure=True)
def attn_matmul_from_cache(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    *,
    num_tokens: int,
    transpose_hw: bool,
    compute_with_storage_grid_size: CoreCoord,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """`attn_matmul` with the first `num_tokens` rows of a cache, rounded up to whole tiles and maybe transposed."""
    _require_one_group(input_tensor_b)
    if not 0 < num_tokens <= (room := input_tensor_b.padded_shape[-2]):
        raise OpError(f"num_tokens is {num_tokens}, and the cache holds 1 to {room}")
    return _launch(
        [input_tensor_a, input_tensor_b], round_up(num_tokens, TILE_SIZE), transpose_hw, compute_with_storage_grid_size,
        memory_config, dtype, compute_kernel_config, output_tensor,
    )  # fmt: skip


@register_operation("ttnn.experimental.group_attn_matmul", golden=_golden, pure=True)
def group_attn_matmul(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    *,
    compute_with_storage_grid_size: CoreCoord,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    optional_output_tensor: Tensor | None = None,
) -> Tensor:
    """`attn_matmul` with `[users, groups, K, N]`: a matrix for each run of heads. The result is in DRAM unless told."""
    if input_tensor_b.shape[:1] != (TILE_SIZE,):
        card_limit(f"input_tensor_b has shape {list(input_tensor_b.shape)}; the card takes {TILE_SIZE} users")
    return _launch(
        [input_tensor_a, input_tensor_b], None, False, compute_with_storage_grid_size,
        memory_config or DRAM_MEMORY_CONFIG, dtype, compute_kernel_config, optional_output_tensor,
    )  # fmt: skip
