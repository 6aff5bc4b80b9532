"""Norms of rows that are divided among devices: each sums its part, the sums are gathered, and each normalizes.

A device's statistics are a tile of columns for each sum, with the sum in the first: of the squares, then for layer norm
of the values.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from opreg.config import card_limit
from opreg.decorators import register_operation
from opreg.errors import OpError
from opreg.launch import launch_op
from opreg.ops import checks
from opreg.ops.checks import present
from opreg.ops.compute_config import DeviceComputeKernelConfig
from opreg.ops.normalization.configs import LayerNormProgramConfig, LayerNormShardedMultiCoreProgramConfig
from opreg.ops.normalization.layer import affine_golden, affine_row, check_affine, check_rows, writes_in_place
from opreg.ops.normalization.operands import spec_of, spread_out
from opreg.tensor import Array, CoreRange, CoreRangeSet, DataType, Layout, MemoryConfig, ShardSpec, Tensor
from opreg.tensor.shape import TILE_SIZE


def _check_input(x: Tensor, residual: Tensor | None, program_config: LayerNormProgramConfig | None) -> None:
    checks.axis(-1, len(x.shape))
    if len(x.shape) != 4:
        card_limit(f"input_tensor has shape {list(x.shape)}; the card takes rank 4")
    checks.require_layout("input_tensor", x.spec, Layout.TILE)
    check_rows(x.spec, spec_of(residual))
    if x.is_sharded() and not isinstance(program_config, LayerNormShardedMultiCoreProgramConfig):
        card_limit("input_tensor is sharded, for which the card needs a LayerNormShardedMultiCoreProgramConfig")


def _summarize(
    sums: int,
    x: Tensor,
    residual: Tensor | None,
    dtype: DataType,
    compute_kernel_config: object,
    program_config: LayerNormProgramConfig | None,
    memory_config: MemoryConfig | None,
) -> Tensor:
    writes_in_place(x, program_config, compute_kernel_config)
    _check_input(x, residual, program_config)
    shape, shard = (*x.shape[:-1], sums * TILE_SIZE), x.memory_config().shard_spec
    if shard is not None and (memory_config is None or memory_config.is_sharded()):
        corner = shard.grid.bounding_box().start
        shard = ShardSpec(CoreRangeSet([CoreRange(corner, corner)]), [shard.height, shape[-1]], shard.orientation)
        memory_config = x.memory_config().with_shard_spec(shard)

    def kernel(values: Array, added: Array | None = None) -> Array:
        values, stats = values if added is None else values + added, np.zeros(shape, np.float32)
        stats[..., 0] = np.square(values, dtype=np.float32).sum(-1)
        if sums == 2:
            stats[..., TILE_SIZE] = values.sum(-1)
        return stats

    return launch_op(kernel, present(x, residual), checks.output_spec(x.spec, memory_config, shape=shape, dtype=dtype))


def _finish(
    sums: int,
    x: Tensor,
    stats: Tensor,
    epsilon: float,
    weight: Tensor | None,
    bias: Tensor | None,
    memory_config: MemoryConfig | None,
    compute_kernel_config: object,
    program_config: LayerNormProgramConfig | None,
    dtype: DataType | None,
) -> Tensor:
    in_place = writes_in_place(x, program_config, compute_kernel_config)
    _check_input(x, None, program_config)
    affine, width = (spec_of(weight), spec_of(bias)), x.shape[-1]
    check_affine(x.spec, *affine)
    devices, rest = divmod((0, *stats.shape)[-1], sums * TILE_SIZE)
    rows = (1, *x.shape)[-2]
    if not devices or rest or stats.shape[:-2] != x.shape[:-2] or (1, *stats.shape)[-2] < rows:
        wanted = ", ".join(map(str, x.shape[:-1]))
        raise OpError(f"stats has shape {list(stats.shape)}, and must be [{wanted}, {sums * TILE_SIZE} × devices]")
    checks.require_layout("stats", stats.spec, Layout.TILE)
    if not x.is_sharded():
        checks.require_dtype("input_tensor", x.spec, (DataType.BFLOAT16, DataType.BFLOAT8_B))
    spec = checks.output_spec(x.spec, memory_config, dtype=dtype)

    def kernel(values: Array, gathered: Array, *others: Array) -> Array:
        gamma, beta = spread_out(others, *affine)
        columns = np.atleast_2d(gathered)[..., :rows, ::TILE_SIZE].reshape(*values.shape[:-1], devices, sums)
        moments = columns.sum(-2, np.float64) / (width * devices)
        mean = moments[..., 1:] if sums == 2 else np.zeros(1)
        factor = (np.maximum(moments[..., :1] - mean * mean, 0) + epsilon) ** -0.5
        scaled = (values - mean.astype(np.float32)) * factor.astype(np.float32)
        return np.asarray(scaled * affine_row(gamma, width, 1) + affine_row(beta, width, 0))

    return launch_op(kernel, present(x, stats, weight, bias), spec, out=x if in_place and spec is x.spec else None)


def _pre_golden(input_tensor: Array, *, residual_input_tensor: Array | None, powers: tuple[int, ...] = (2,)) -> Any:
    x = input_tensor.astype(np.float64) + (0 if residual_input_tensor is None else residual_input_tensor)
    first_column = np.arange(TILE_SIZE) == 0
    return np.concatenate([np.where(first_column, (x**power).sum(-1, keepdims=True), 0) for power in powers], -1)


def _post_golden(
    input_tensor: Array,
    stats: Array,
    *,
    epsilon: float,
    weight: Array | None,
    bias: Array | None,
    step: int = TILE_SIZE,
) -> Any:
    stats, width = stats[..., : input_tensor.shape[-2], :].astype(np.float64), input_tensor.shape[-1]
    squares = stats[..., ::step].mean(-1, keepdims=True) / width
    mean = stats[..., TILE_SIZE::step].mean(-1, keepdims=True) / width if step > TILE_SIZE else 0
    return affine_golden((input_tensor - mean) / np.sqrt(squares - mean**2 + epsilon), weight, bias)


@register_operation("ttnn.layer_norm_pre_all_gather", golden=partial(_pre_golden, powers=(2, 1)), pure=True)
def layer_norm_pre_all_gather(
    input_tensor: Tensor,
    *,
    dtype: DataType = DataType.BFLOAT16,
    residual_input_tensor: Tensor | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    program_config: LayerNormProgramConfig | None = None,
    memory_config: MemoryConfig | None = None,
    recip_tensor: Tensor | None = None,
) -> Tensor:
    """Each row's sum of squares in column 0, and its sum in column 32, of 64.

    `compute_kernel_config`, `program_config` and `recip_tensor` are speed hints.
    """
    checks.hint("recip_tensor", recip_tensor, Tensor)
    return _summarize(
        2, input_tensor, residual_input_tensor, dtype, compute_kernel_config, program_config, memory_config
    )


@register_operation("ttnn.rms_norm_pre_all_gather", golden=_pre_golden, pure=True)
def rms_norm_pre_all_gather(
    input_tensor: Tensor,
    *,
    dtype: DataType = DataType.BFLOAT16,
    residual_input_tensor: Tensor | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    program_config: LayerNormProgramConfig | None = None,
    memory_config: MemoryConfig | None = None,
    use_2d_core_grid: bool | None = None,
) -> Tensor:
    """Each row's sum of squares in column 0 of 32.

    `compute_kernel_config`, `program_config` and `use_2d_core_grid` are speed hints.
    """
    checks.hint("use_2d_core_grid", use_2d_core_grid, bool)
    return _summarize(
        1, input_tensor, residual_input_tensor, dtype, compute_kernel_config, program_config, memory_config
    )


@register_operation("ttnn.layer_norm_post_all_gather", golden=partial(_post_golden, step=2 * TILE_SIZE), pure=True)
def layer_norm_post_all_gather(
    input_tensor: Tensor,
    stats: Tensor,
    *,
    epsilon: float = 1e-12,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    program_config: LayerNormProgramConfig | None = None,
    dtype: DataType | None = None,
) -> Tensor:
    """This device's part of a layer norm, given every device's `layer_norm_pre_all_gather` side by side in `stats`.

    `compute_kernel_config` and `program_config` (but for its `inplace`) are speed hints.
    """
    return _finish(
        2, input_tensor, stats, epsilon, weight, bias, memory_config, compute_kernel_config, program_config, dtype
    )


@register_operation("ttnn.rms_norm_post_all_gather", golden=_post_golden, pure=True)
def rms_norm_post_all_gather(
    input_tensor: Tensor,
    stats: Tensor,
    *,
    epsilon: float = 1e-12,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    program_config: LayerNormProgramConfig | None = None,
    dtype: DataType | None = None,
    use_2d_core_grid: bool | None = None,
) -> Tensor:
    """This device's part of an RMS norm, given every device's `rms_norm_pre_all_gather` side by side in `stats`.

    `compute_kernel_config`, `program_config` (but for its `inplace`) and `use_2d_core_grid` are speed hints.
    """
    checks.hint("use_2d_core_grid", use_2d_core_grid, bool)
    return _finish(
        1, input_tensor, stats, epsilon, weight, bias, memory_config, compute_kernel_config, program_config, dtype
    )
