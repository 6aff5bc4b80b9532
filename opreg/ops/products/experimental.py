"""The products under `ttnn.experimental`."""

from __future__ import annotations

import math

import attrs
import numpy as np

from opreg.config import card_limit
from opreg.decorators import register_operation
from opreg.errors import OpError
from opreg.launch import device_of, launch_op
from opreg.ops.checks import hint, output_spec, require_dtype, require_layout
from opreg.ops.compute_config import DeviceComputeKernelConfig
from opreg.ops.eltwise import activations
from opreg.ops.products.arithmetic import card_arithmetic
from opreg.ops.products.matmul import Product, product_shape
from opreg.ops.products.per_user import attn_matmul, attn_matmul_from_cache, group_attn_matmul
from opreg.tensor import FLOATS, Array, CoreCoord, DataType, Layout, MemoryConfig, Tensor
from opreg.tensor.cores import as_core

__all__ = ["attn_matmul", "attn_matmul_from_cache", "group_attn_matmul", "minimal_matmul"]


@attrs.define(kw_only=True)
class MinimalMatmulConfig:
    """The blocks, in tiles, that `minimal_matmul` works in. They do not change values."""

    M_block_size: int = 1
    K_block_size: int = 1
    N_block_size: int = 1
    subblock_h: int = 1
    subblock_w: int = 1
    compute_with_storage_grid_size: CoreCoord = attrs.field(default=CoreCoord(1, 1), converter=as_core)


def _check_config(config: MinimalMatmulConfig, chip_grid: CoreCoord, fp32_dest_acc_en: bool) -> None:
    hint("config", config, MinimalMatmulConfig)
    height, width, grid = config.subblock_h, config.subblock_w, config.compute_with_storage_grid_size
    if min(config.M_block_size, config.K_block_size, config.N_block_size, height, width) < 1:
        raise OpError(f"every size in config must be at least 1, got {config}")
    registers = 4 if fp32_dest_acc_en else 8
    if config.M_block_size % height or config.N_block_size % width or height * width > registers:
        card_limit(f"the subblock must divide the M×N block and have at most {registers} tiles, got {config}")
    if not (2 <= grid.x <= chip_grid.x and 2 <= grid.y <= chip_grid.y):
        card_limit(f"the config's grid is {grid.x}×{grid.y}; the card takes 2×2 to {chip_grid.x}×{chip_grid.y}")


def _golden(a: Array, b: Array, *, bias_tensor: Array | None, fused_activation: activations.ActivationLike) -> Array:
    result = a.astype(np.float64) @ b.reshape(b.shape[-2:]) + (0 if bias_tensor is None else bias_tensor.ravel())
    return activations.fused_activation(fused_activation).unrounded(result)


@register_operation("ttnn.experimental.minimal_matmul", golden=_golden, pure=True)
def minimal_matmul(
    input_tensor: Tensor,
    weight_tensor: Tensor,
    *,
    bias_tensor: Tensor | None = None,
    fused_activation: activations.ActivationLike = None,
    config: MinimalMatmulConfig | None = None,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    fuse_swiglu: bool = False,
) -> Tensor:
    """`fused_activation(input_tensor @ weight_tensor + bias_tensor)`, for one weight matrix and one row of bias.

    The defaults are HiFi2 with float32 accumulation, and the input's dtype and memory. `config` is a speed hint.
    """
    if fuse_swiglu:
        raise OpError("fuse_swiglu must be False, since TT-NN 0.71.2 has no such fusion; ttnn.swiglu does it apart")
    inputs = [input_tensor, weight_tensor] + ([] if bias_tensor is None else [bias_tensor])
    chip = device_of(inputs).chip
    for name, tensor in zip(("input_tensor", "weight_tensor", "bias_tensor"), inputs, strict=False):
        require_layout(name, tensor.spec, Layout.TILE)
        require_dtype(name, tensor.spec, FLOATS)
    a, b = input_tensor.spec, weight_tensor.spec
    if min(len(a.dims), len(b.dims)) < 2 or math.prod(b.dims[:-2]) != 1:
        raise OpError(f"the operands must be [..., M, K] and one [K, N] matrix, got {list(a.dims)} and {list(b.dims)}")
    shape = product_shape(a.dims, b.dims[-2:])
    if bias_tensor is not None and (bias_tensor.spec.volume, *bias_tensor.shape[-1:]) != (shape[-1], shape[-1]):
        raise OpError(f"bias_tensor has shape {list(bias_tensor.shape)}, and must be one row of {shape[-1]}")
    if not (a.volume and b.volume):
        card_limit(f"the card takes no empty operand, got {list(a.dims)} and {list(b.dims)}")
    arithmetic = card_arithmetic(compute_kernel_config, a.dtype, b.dtype, fp32_dest_acc_en=True)
    if config is not None:
        _check_config(config, chip.grid, arithmetic.fp32_dest_acc_en)
    spec = output_spec(a, memory_config, shape=shape, dtype=dtype, layout=Layout.TILE)
    product = Product(spec, arithmetic, False, False, activations.fused_activation(fused_activation))
    return launch_op(product.run, inputs, spec, rounded=True)
