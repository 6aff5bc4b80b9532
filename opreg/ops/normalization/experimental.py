"""The norms of diffusion transformers, under `ttnn.experimental`."""

from __future__ import annotations

from typing import Any

import numpy as np

from opreg.api import card_limit, device_of, launch_op, register_operation
from opreg.errors import OpError
from opreg.ops.normalization.configs import LayerNormProgramConfig
from opreg.ops.normalization.distributed import check_statistics, summarize
from opreg.ops.normalization.layer import check_affine, norm_golden, normalize
from opreg.ops.normalization.statistics import Form
from opreg.ops.rules import checks, placement
from opreg.ops.rules.activations import ActivationLike, fused_activation
from opreg.ops.rules.checks import MATH_FLOATS, present, spec_of, spread_out
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.tensor import TILE_SIZE, Array, DataType, Layout, MemoryConfig, Tensor

__all__ = [
    "dit_layernorm_post_allgather",
    "dit_layernorm_pre_allgather",
    "dit_rms_norm_unary_fused",
    "wan_fused_rmsnorm_post_allgather",
    "wan_fused_rmsnorm_pre_allgather",
]


def _check_input(dtypes: Any, compute_kernel_config: object, x: Tensor, *others: Tensor | None) -> list[Tensor]:
    """The tensors that were given."""
    inputs = present(x, *others)
    device_of(inputs)
    checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    checks.axis(-1, len(x.shape))
    checks.require_layout("input_tensor", x.spec, Layout.TILE)
    checks.require_dtype("input_tensor", x.spec, dtypes)
    checks.require_interleaved("input_tensor", x.spec)
    return inputs


def _unary_golden(
    input_tensor: Array,
    epsilon: float,
    weight: Array | None,
    bias: Array | None,
    residual_input_tensor: Array | None,
    *,
    activation: ActivationLike,
) -> Array:
    scaled = norm_golden(
        input_tensor, epsilon=epsilon, weight=weight, bias=bias, residual_input_tensor=residual_input_tensor
    )
    return fused_activation(activation).unrounded(scaled)


@register_operation("ttnn.experimental.dit_rms_norm_unary_fused", golden=_unary_golden, pure=True)
def dit_rms_norm_unary_fused(
    input_tensor: Tensor,
    epsilon: float = 1e-5,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    residual_input_tensor: Tensor | None = None,
    *,
    memory_config: MemoryConfig | None = None,
    program_config: LayerNormProgramConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    activation: ActivationLike = None,
) -> Tensor:
    """`activation` of `ttnn.rms_norm`, with the same speed hints. The input may be row-major."""
    checks.axis(-1, len(input_tensor.shape))
    return normalize(
        False, input_tensor, weight, bias, residual_input_tensor, epsilon,
        memory_config, program_config, compute_kernel_config, fused_activation(activation),
    )  # fmt: skip


@register_operation(
    "ttnn.experimental.dit_layernorm_pre_allgather", golden=lambda x: Form.WELFORD.summarize(x), pure=True
)
def dit_layernorm_pre_allgather(
    input_tensor: Tensor,
    recip_tensor: Tensor | None = None,
    *,
    dtype: DataType = DataType.BFLOAT16,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """Each row's mean in column 0, and its variance in column 32, of 64.

    `recip_tensor`, which older releases do not ask for, and `compute_kernel_config` are speed hints.
    """
    _check_input(MATH_FLOATS, compute_kernel_config, input_tensor, recip_tensor)
    return summarize(Form.WELFORD, input_tensor, None, dtype, memory_config)


def _modulated(input_tensor: Array, stats: Array, *, epsilon: float, weight: Array | None, bias: Array | None) -> Any:
    def rows(given: Array) -> Array:
        """The first row of each matrix, unless it is one row cut into rows of 32."""
        width = input_tensor.shape[-1]
        return np.atleast_2d(given)[..., :1, :] if given.shape[-1] == width else given.ravel()[:width]

    scaled = Form.WELFORD.normalize(input_tensor, stats, epsilon)
    return scaled * (1 if weight is None else rows(weight)) + (0 if bias is None else rows(bias))


@register_operation("ttnn.experimental.dit_layernorm_post_allgather", golden=_modulated, pure=True)
def dit_layernorm_post_allgather(
    input_tensor: Tensor,
    stats: Tensor,
    *,
    epsilon: float = 1e-5,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    dtype: DataType | None = None,
) -> Tensor:
    """This device's part of a layer norm, given every device's `dit_layernorm_pre_allgather` side by side in `stats`.

    For an input of `[1, batch, rows, width]`, the weight and bias may be `[batch, 1, width]`. `compute_kernel_config`
    is a speed hint.
    """
    inputs = _check_input(MATH_FLOATS, compute_kernel_config, input_tensor, stats, weight, bias)
    x, affine = input_tensor.spec, (spec_of(weight), spec_of(bias))
    check_statistics(Form.WELFORD, x, stats.spec)
    check_affine(x, *affine, alike=False)
    if len(x.dims) != 4:
        card_limit(f"input_tensor has shape {list(x.dims)}; the card takes rank 4")
    if (weight is None) != (bias is None):
        card_limit("only one of weight and bias was given; the card takes both or neither")
    for name, each in zip(("weight", "bias"), affine, strict=True):
        if each and (
            len(each.dims) > len(x.dims)
            or set(each.dims[:-3]) - {1}
            or each.dims[-3:-2] not in ((), (1,), x.dims[-3:-2])
        ):
            raise OpError(f"{name} has shape {list(each.dims)}, and must have a row for all or each of {x.dims[-3:-2]}")

    def kernel(values: Array, gathered: Array, *others: Array) -> Any:
        gamma, beta = spread_out(others, *affine)
        return _modulated(values, gathered, epsilon=epsilon, weight=gamma, bias=beta)

    return launch_op(kernel, inputs, placement.output_spec(x, memory_config, dtype=dtype))


@register_operation(
    "ttnn.experimental.wan_fused_rmsnorm_pre_allgather", golden=lambda x: Form.SQUARES.summarize(x), pure=True
)
def wan_fused_rmsnorm_pre_allgather(
    input_tensor: Tensor,
    *,
    dtype: DataType = DataType.BFLOAT16,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """Each row's sum of squares in column 0 of 32.

    As in TT-NN, it lies where the input does, whatever `memory_config` says. `compute_kernel_config` is a speed hint.
    """
    _check_input([DataType.BFLOAT16], compute_kernel_config, input_tensor)
    checks.hint("memory_config", memory_config, MemoryConfig)
    spec = input_tensor.spec.replace(shape=(*input_tensor.shape[:-1], TILE_SIZE), dtype=dtype)
    return launch_op(Form.SQUARES.summarize, [input_tensor], spec)


def _rotated_heads(
    input_tensor: Array,
    stats: Array,
    epsilon: float,
    num_heads_per_device: int,
    weight: Array | None,
    transformation_mat: Array | None,
    rope_cos: Any,
    rope_sin: Any,
) -> Any:
    scaled = Form.SQUARES.normalize(input_tensor, stats, epsilon) * (1 if weight is None else weight)
    heads = scaled.reshape(1, scaled.shape[2], num_heads_per_device, -1).swapaxes(1, 2).copy()
    if transformation_mat is None:
        return heads
    turned = heads.reshape(-1, TILE_SIZE) @ transformation_mat[0, 0]
    return heads * rope_cos + turned.reshape(heads.shape) * rope_sin


@register_operation("ttnn.experimental.wan_fused_rmsnorm_post_allgather", golden=_rotated_heads, pure=True)
def wan_fused_rmsnorm_post_allgather(
    input_tensor: Tensor,
    stats: Tensor,
    *,
    epsilon: float = 1e-5,
    num_heads_per_device: int = 1,
    weight: Tensor | None = None,
    transformation_mat: Tensor | None = None,
    rope_cos: Tensor | None = None,
    rope_sin: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    dtype: DataType | None = None,
) -> Tensor:
    """This device's part of an RMS norm of `[1, 1, rows, width]`, split into `[1, heads, rows, width / heads]`.

    `stats` holds every device's `wan_fused_rmsnorm_pre_allgather`. With `transformation_mat`, the heads are then turned
    as in `rotary_embedding_llama`. `compute_kernel_config` is a speed hint.
    """
    optional = weight, transformation_mat, rope_cos, rope_sin
    inputs = _check_input([DataType.BFLOAT16], compute_kernel_config, input_tensor, stats, *optional)
    x, heads, specs = input_tensor.spec, num_heads_per_device, [spec_of(each) for each in optional]
    if len(x.dims) != 4 or x.dims[:2] != (1, 1) or heads < 1 or x.dims[3] % (heads * TILE_SIZE):
        raise OpError(f"input_tensor has shape {list(x.dims)}, and must be [1, 1, rows, {heads} heads of whole tiles]")
    check_statistics(Form.SQUARES, x, stats.spec)
    if transformation_mat is not None and (rope_cos is None or rope_sin is None):
        raise OpError("transformation_mat needs both rope_cos and rope_sin")
    rows, width = x.dims[2:]
    table = 1, 1, rows, width // heads
    shapes = {"weight": (1, width), "transformation_mat": (1, 1, 32, 32), "rope_cos": table, "rope_sin": table}
    for (name, shape), each in zip(shapes.items(), specs, strict=True):
        if each:
            checks.require_layout(name, each, Layout.TILE)
            if each.dims != shape:
                raise OpError(f"{name} has shape {list(each.dims)}, and must be {list(shape)}")

    def kernel(values: Array, gathered: Array, *others: Array) -> Any:
        return _rotated_heads(values, gathered, epsilon, heads, *spread_out(others, *specs))

    return launch_op(kernel, inputs, placement.output_spec(x, memory_config, shape=(1, heads, *table[2:]), dtype=dtype))
