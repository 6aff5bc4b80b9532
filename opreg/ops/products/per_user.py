"""The products of decoding by hand: each user's row of each head, times that user's own matrix."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from opreg.api import Plan, Run, cached_rule, card_limit, launch_plan, register_operation
from opreg.errors import OpError
from opreg.ops.rules import placement
from opreg.ops.rules.arithmetic import card_arithmetic, require_tiled_floats
from opreg.ops.rules.buffers import register_tiles, tile_bytes
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig, MathFidelity
from opreg.ops.rules.cores import num_cores_to_corerangeset
from opreg.tensor import (
    TILE_SIZE,
    Array,
    DataType,
    Held,
    MemoryConfig,
    ShardOrientation,
    Tensor,
    TensorSpec,
    ceil_div,
    round_up,
)
from opreg.tensor.cores import CoreCoord, as_core
from opreg.tensor.packed import widened

__all__ = ["attn_matmul", "attn_matmul_from_cache", "group_attn_matmul"]


class Options(NamedTuple):
    grid: CoreCoord
    memory_config: MemoryConfig | None
    dtype: DataType | None
    compute_kernel_config: DeviceComputeKernelConfig | None
    is_grouped: bool = False  # whether a user may have several matrices


@cached_rule
def per_user_plan(a: TensorSpec, b: TensorSpec, tokens: int | None, transpose: bool, options: Options) -> Plan:
    """The product with the first `tokens` rows of each matrix of `b`, or with all of them."""
    if options.is_grouped and b.dims[:1] != (TILE_SIZE,):
        card_limit(f"input_tensor_b has shape {list(b.dims)}; the card takes {TILE_SIZE} users")
    if not options.is_grouped and b.dims[1:2] != (1,):
        card_limit(f"input_tensor_b has shape {list(b.dims)}; the card takes one matrix for each user")
    require_tiled_floats(input_tensor_a=a, input_tensor_b=b)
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
    spec = a.replace(shape=(1, heads, users, width), dtype=options.dtype, memory_config=MemoryConfig())
    config, cores = options.memory_config or a.memory_config, as_core(options.grid)
    if config.is_sharded() and (options.memory_config is None or config.shard_spec is None):
        order = a.memory_config.shard_spec.orientation if a.memory_config.shard_spec else ShardOrientation.COL_MAJOR
        used = num_cores_to_corerangeset(heads, cores, order is ShardOrientation.ROW_MAJOR)
        config = config.with_shard_spec(placement.even_shards(spec, config.memory_layout, used, order))
    arithmetic = card_arithmetic(options.compute_kernel_config, a.dtype, b.dtype, MathFidelity.LoFi)

    def kernel(left: Held, right: Held) -> Array:
        by_user = widened(left)[0].swapaxes(0, 1).copy().reshape(users, groups, heads // groups, depth)
        result = arithmetic.multiply(by_user, right[:, :, :rows].mT if transpose else right[:, :, :rows])
        return arithmetic.written(result.reshape(1, users, heads, width).swapaxes(1, 2).copy(), spec.dtype)

    spec = spec.replace(memory_config=config)
    return Plan(spec, kernel, _program(a, b, spec, arithmetic.fp32_dest_acc_en, options.is_grouped), packed=True)


def _program(a: TensorSpec, b: TensorSpec, out: TensorSpec, fp32_dest_acc_en: bool, is_grouped: bool) -> Run:
    left, right, result = (tile_bytes(each.dtype) for each in (a, b, out))
    row = tile_bytes(a.dtype if fp32_dest_acc_en and a.dtype is DataType.FLOAT32 else DataType.BFLOAT16)
    k, m, n = (ceil_div(size, TILE_SIZE) for size in (a.dims[3], *out.dims[2:]))
    if not is_grouped:
        buffers = {"input_tensor_a": 2 * k * left, "input_tensor_b": 2 * right}
        buffers |= {"product": row, "product in rows": row, "users' rows": row, "output": 2 * result}
        return Run("product", "AttnMatmulDeviceOperation", buffers)
    width = min(n, register_tiles(fp32_dest_acc_en))
    buffers = {
        "input_tensor_a": k * left * (not a.memory_config.is_sharded()),
        "input_tensor_b": 2 * b.dims[1] * k * width * right,
        "product": 2 * width * row,
        "users' rows": m * n * row,
        "output": m * n * result * (not out.memory_config.is_sharded()),
    }
    return Run("product", "GroupAttnMatmulDeviceOperation", buffers)


def _golden(a: Array, b: Array) -> Any:
    return np.einsum("qhuk,uhkn->qhun", a.astype(np.float64), b.repeat(a.shape[1] // b.shape[1], 1))


def _cache_golden(a: Array, b: Array, *, num_tokens: int, transpose_hw: bool) -> Any:
    read = b[:, :, : num_tokens + -num_tokens % TILE_SIZE]
    return _golden(a, read.mT if transpose_hw else read)


@register_operation("ttnn.experimental.attn_matmul", golden=_golden, pure=True, writes="output_tensor")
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
    options = Options(compute_with_storage_grid_size, memory_config, dtype, compute_kernel_config)
    plan = per_user_plan(input_tensor_a.spec, input_tensor_b.spec, None, False, options)
    return launch_plan(plan, [input_tensor_a, input_tensor_b], out=output_tensor)


@register_operation("ttnn.experimental.attn_matmul_from_cache", golden=_cache_golden, pure=True, writes="output_tensor")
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
    if not 0 < num_tokens <= (room := input_tensor_b.padded_shape[-2]):
        raise OpError(f"num_tokens is {num_tokens}, and the cache holds 1 to {room}")
    options = Options(compute_with_storage_grid_size, memory_config, dtype, compute_kernel_config)
    tokens = round_up(num_tokens, TILE_SIZE)
    plan = per_user_plan(input_tensor_a.spec, input_tensor_b.spec, tokens, transpose_hw, options)
    return launch_plan(plan, [input_tensor_a, input_tensor_b], out=output_tensor)


@register_operation("ttnn.experimental.group_attn_matmul", golden=_golden, pure=True, writes="optional_output_tensor")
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
    memory_config = memory_config or MemoryConfig()
    options = Options(compute_with_storage_grid_size, memory_config, dtype, compute_kernel_config, is_grouped=True)
    plan = per_user_plan(input_tensor_a.spec, input_tensor_b.spec, None, False, options)
    return launch_plan(plan, [input_tensor_a, input_tensor_b], out=optional_output_tensor)
