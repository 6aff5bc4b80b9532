"""Norms of rows that are divided among devices: each sums up its part, these are gathered, and each normalizes."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from opreg.api import card_limit, card_warning, device_of, launch_op, register_operation
from opreg.errors import OpError
from opreg.ops.normalization.configs import (
    LayerNormProgramConfig,
    LayerNormShardedMultiCoreProgramConfig,
    check_configs,
    require_reciprocals,
)
from opreg.ops.normalization.layer import affine_golden, affine_row, check_affine, check_rows
from opreg.ops.normalization.statistics import Form
from opreg.ops.rules import checks, placement
from opreg.ops.rules.checks import present, spec_of, spread_out
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.tensor import (
    TILE_SIZE,
    Array,
    CoreRange,
    CoreRangeSet,
    DataType,
    Layout,
    MemoryConfig,
    ShardSpec,
    Tensor,
    TensorSpec,
)

_NARROW = (DataType.BFLOAT16, DataType.BFLOAT8_B)


def _form(
    centre: bool,
    x: Tensor,
    residual: Tensor | None,
    program_config: LayerNormProgramConfig | None,
    compute_kernel_config: DeviceComputeKernelConfig | None,
    memory_config: MemoryConfig | None,
) -> Form:
    """The form of the statistics for this input, once it has passed the checks that both halves make."""
    device_of(present(x, residual))
    checks.hint("memory_config", memory_config, MemoryConfig)
    checks.axis(-1, len(x.shape))
    checks.require_layout("input_tensor", x.spec, Layout.TILE)
    check_rows(x.spec, spec_of(residual))
    sharded, for_shards = x.is_sharded(), isinstance(program_config, LayerNormShardedMultiCoreProgramConfig)
    if sharded and not for_shards:
        card_limit("input_tensor is sharded, for which the card needs a LayerNormShardedMultiCoreProgramConfig")
    program_config = program_config if sharded or not for_shards else None  # the card pays it no heed
    check_configs(centre, x, program_config, compute_kernel_config)
    welford = program_config is not None and program_config.use_welford
    if sharded and welford:
        card_warning("program_config has use_welford, which the card's distributed norms take only when interleaved")
    if sharded and x.padded_shape[-2] != TILE_SIZE:
        card_warning(f"input_tensor has shape {list(x.shape)}; when it is sharded, the card takes one tile of rows")
    if sharded and memory_config is not None and not memory_config.is_sharded():
        card_warning("memory_config is interleaved; for a sharded input_tensor the card takes a sharded one")
    return Form.of(centre, sharded, welford)


def summarize(
    form: Form, x: Tensor, residual: Tensor | None, dtype: DataType, memory_config: MemoryConfig | None
) -> Tensor:
    """Launch the first half of a norm."""
    if len(x.shape) != 4:
        card_limit(f"input_tensor has shape {list(x.shape)}; the card takes rank 4")
    shape, shard = (*x.shape[:-1], form.columns), x.memory_config().shard_spec
    if shard is not None and (memory_config is None or memory_config.is_sharded()):
        corner = shard.grid.bounding_box().start
        shard = ShardSpec(CoreRangeSet([CoreRange(corner, corner)]), [shard.height, shape[-1]], shard.orientation)
        memory_config, dtype = x.memory_config().with_shard_spec(shard), DataType.BFLOAT16
    spec = placement.output_spec(x.spec, memory_config, shape=shape, dtype=dtype)
    if residual is None:
        return launch_op(form.summarize, [x], spec)
    if shard is None:
        return launch_op(lambda values, added: form.summarize(values + added), [x, residual], spec)

    def kernel(values: Array, added: Array) -> list[Array]:
        total = values + added
        return [form.summarize(total), total]

    stats: Tensor = launch_op(kernel, [x, residual], [spec, x.spec], out=[None, x])[0]
    return stats


def check_statistics(form: Form, x: TensorSpec, stats: TensorSpec) -> None:
    rank = len(x.dims)
    if rank < 2 or len(stats.dims) != rank or stats.dims[:-2] != x.dims[:-2] or stats.dims[-2] < x.dims[-2]:
        wanted = ", ".join(map(str, x.dims[:-1]))
        raise OpError(f"stats has shape {list(stats.dims)}, and must be [{wanted}, {form.columns} × devices]")
    if not stats.dims[-1] or stats.dims[-1] % form.columns:
        raise OpError(f"stats has {stats.dims[-1]} columns, and must have {form.columns} for each device")
    checks.require_layout("stats", stats, Layout.TILE)


def _finish(
    form: Form,
    x: Tensor,
    stats: Tensor,
    epsilon: float,
    weight: Tensor | None,
    bias: Tensor | None,
    memory_config: MemoryConfig | None,
    program_config: LayerNormProgramConfig | None,
    dtype: DataType | None,
) -> Tensor:
    inputs = present(x, stats, weight, bias)
    device_of(inputs)
    affine, width, shard = (spec_of(weight), spec_of(bias)), x.shape[-1], stats.memory_config().shard_spec
    check_affine(x.spec, *affine, alike=x.is_sharded())
    check_statistics(form, x.spec, stats.spec)
    if not x.is_sharded():
        checks.require_dtype("input_tensor", x.spec, _NARROW)
        if len(x.shape) != 4 and stats.shape != x.shape:
            card_limit(f"input_tensor has shape {list(x.shape)}; the card takes rank 4")
        if stats.dtype not in _NARROW:
            card_warning(f"stats has dtype {stats.dtype.label}; the card takes bfloat16 or bfloat8_b")
    elif shard is None or shard.num_cores() != 1 or stats.dtype is not DataType.BFLOAT16:
        card_warning(f"stats is {stats.spec}; beside a sharded input the card takes bfloat16, sharded onto one core")
    in_place = x.is_sharded() and getattr(program_config, "inplace", False)
    spec = x.spec if in_place else placement.output_spec(x.spec, memory_config, dtype=dtype)

    def kernel(values: Array, gathered: Array, *others: Array) -> Array:
        gamma, beta = spread_out(others, *affine)
        scaled = form.normalize(values, gathered, epsilon)
        return np.asarray(scaled * affine_row(gamma, width, 1) + affine_row(beta, width, 0))

    return launch_op(kernel, inputs, spec, out=x if in_place else None)


def _golden_form(centre: bool, config: LayerNormProgramConfig | None) -> Form:
    sharded = isinstance(config, LayerNormShardedMultiCoreProgramConfig)
    return Form.of(centre, sharded, config is not None and config.use_welford)


def _pre_golden(
    input_tensor: Array,
    *,
    residual_input_tensor: Array | None,
    program_config: LayerNormProgramConfig | None,
    centre: bool = False,
) -> Array:
    x = input_tensor.astype(np.float64) + (0 if residual_input_tensor is None else residual_input_tensor)
    return _golden_form(centre, program_config).summarize(x)


def _post_golden(
    input_tensor: Array,
    stats: Array,
    *,
    epsilon: float,
    weight: Array | None,
    bias: Array | None,
    program_config: LayerNormProgramConfig | None,
    centre: bool = False,
) -> Any:
    scaled = _golden_form(centre, program_config).normalize(input_tensor.astype(np.float64), stats, epsilon)
    return affine_golden(scaled, weight, bias)


@register_operation("ttnn.layer_norm_pre_all_gather", golden=partial(_pre_golden, centre=True), pure=True)
def layer_norm_pre_all_gather(
    input_tensor: Tensor,
    *,
    dtype: DataType = DataType.BFLOAT16,
    residual_input_tensor: Tensor | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    program_config: LayerNormProgramConfig | None = None,
    memory_config: MemoryConfig | None = None,
    recip_tensor: Tensor | None = None,
    fast_and_approximate_mode: bool = False,
) -> Tensor:
    """Two figures for each row of the input plus residual, in columns 0 and 32 of 64.

    They are the sum of squares and the sum; with `use_welford`, the mean and the variance; and for a sharded input,
    the mean and the mean square. As on the card, a sharded input is overwritten by its sum with the residual, and its
    statistics are bfloat16, while those of an interleaved input lie where it does. `compute_kernel_config`,
    `recip_tensor` and `fast_and_approximate_mode` are speed hints.
    """
    checks.hint("recip_tensor", recip_tensor, Tensor)
    checks.hint("fast_and_approximate_mode", fast_and_approximate_mode, bool)
    x, residual = input_tensor, residual_input_tensor
    form = _form(True, x, residual, program_config, compute_kernel_config, memory_config)
    if form is Form.WELFORD:
        require_reciprocals(recip_tensor)
    return summarize(form, x, residual, dtype, memory_config if x.is_sharded() else None)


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
    fast_and_approximate_mode: bool = False,
) -> Tensor:
    """Each row's sum of squares, or its mean square if the input is sharded, in column 0 of 32.

    The residual and the result are treated as in `layer_norm_pre_all_gather`. `compute_kernel_config`,
    `program_config`, `use_2d_core_grid` and `fast_and_approximate_mode` are speed hints.
    """
    checks.hint("use_2d_core_grid", use_2d_core_grid, bool)
    checks.hint("fast_and_approximate_mode", fast_and_approximate_mode, bool)
    x, residual = input_tensor, residual_input_tensor
    form = _form(False, x, residual, program_config, compute_kernel_config, memory_config)
    return summarize(form, x, residual, dtype, memory_config if x.is_sharded() else None)


@register_operation("ttnn.layer_norm_post_all_gather", golden=partial(_post_golden, centre=True), pure=True)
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

    Both halves must agree on `use_welford` and on whether the input is sharded. `compute_kernel_config` and the blocks
    of `program_config` are speed hints.
    """
    form = _form(True, input_tensor, None, program_config, compute_kernel_config, memory_config)
    return _finish(form, input_tensor, stats, epsilon, weight, bias, memory_config, program_config, dtype)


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
    form = _form(False, input_tensor, None, program_config, compute_kernel_config, memory_config)
    return _finish(form, input_tensor, stats, epsilon, weight, bias, memory_config, program_config, dtype)
