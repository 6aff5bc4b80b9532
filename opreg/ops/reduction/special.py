"""Reductions with rules of their own: prod, the spread of each image, and the sum over leading dimensions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opreg.api import card_limit, launch_op, register_operation
from opreg.errors import OpError
from opreg.ops.reduction.generic import axes_of, listed, plan, refilled_dtype
from opreg.ops.rules import checks
from opreg.ops.rules.checks import MATH_FLOATS
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.shapes import resized
from opreg.ops.rules.statistics import Axes, deviation, total, variance, wide
from opreg.tensor import DRAM_MEMORY_CONFIG, TILE_SIZE, Array, CoreRangeSet, DataType, Layout, MemoryConfig, Tensor


def _product(values: Array, axes: Axes) -> Any:
    return np.multiply.reduce(values, axes, wide(values))


def _prod_golden(input_tensor: Array, dim: Any, keepdim: bool, dims: Sequence[int] | None) -> Any:
    axis = tuple(dims) if dims else dim if input_tensor.ndim else None
    return np.prod(input_tensor.astype(np.float64), axis, keepdims=keepdim or bool(dims))


@register_operation("ttnn.prod", golden=_prod_golden, pure=True)
def prod(
    input_tensor: Tensor,
    dim: int | Tensor | None = None,
    keepdim: bool = False,
    *,
    memory_config: MemoryConfig | None = None,
    dims: Sequence[int] | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """The product over `dim`, or over every dimension.

    In its second form, `prod(x, output_tensor, dims=[0, 1])`, it keeps the dimensions and writes into `output_tensor`.
    Empty `dims` give a new scalar.
    """
    if isinstance(dim, Tensor):
        dim, output_tensor = None, dim
    if dims:
        if dim is not None:
            raise OpError(f"dims is {list(dims)} and dim is {dim}; give one of them")
        if not set(dims) <= {0, 1}:
            card_limit(f"dims is {list(dims)}; the card takes 0 and 1")
    elif dims is not None:
        output_tensor = None
    checks.require_interleaved("input_tensor", input_tensor.spec)
    axes, keepdim = listed(dims or dim), keepdim or bool(dims)
    is_widened = len(input_tensor.shape) > 3 and refilled_dtype(input_tensor.spec) is DataType.BFLOAT16
    dtypes = (input_tensor.dtype if is_widened else DataType.BFLOAT16,)
    kernel, spec = plan(_product, dtypes, input_tensor.spec, axes, keepdim, memory_config)
    return launch_op(kernel, [input_tensor], spec, out=output_tensor)


@register_operation("ttnn.var_hw", golden=lambda x: np.var(x, (2, 3), np.float64, keepdims=True), pure=True)
def var_hw(input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """The variance of each image in [N, C, H, W], with no correction, as [N, C, 1, 1]."""
    kernel, spec = plan(variance, MATH_FLOATS, input_tensor.spec, (2, 3), True, memory_config)
    return launch_op(kernel, [input_tensor], spec)


@register_operation("ttnn.std_hw", golden=lambda x: np.std(x, (2, 3), np.float64, keepdims=True), pure=True)
def std_hw(input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """The standard deviation of each image in [N, C, H, W], with no correction, as [N, C, 1, 1]."""
    kernel, spec = plan(deviation, MATH_FLOATS, input_tensor.spec, (2, 3), True, memory_config)
    return launch_op(kernel, [input_tensor], spec)


def _fast_reduce_golden(input: Array, dims: Sequence[int], output: Array | None) -> Any:
    padding = [
        (0, -size % TILE_SIZE * (axis >= -2 and output is None)) for axis, size in enumerate(input.shape, -input.ndim)
    ]
    return np.sum(np.pad(input, padding), tuple(dims), np.float64, keepdims=True)


@register_operation("ttnn.experimental.fast_reduce_nc", golden=_fast_reduce_golden, pure=True)
def fast_reduce_nc(
    input: Tensor,
    *,
    dims: Sequence[int] = (),
    output: Tensor | None = None,
    memory_config: MemoryConfig | None = DRAM_MEMORY_CONFIG,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """The sum over `dims`, which are kept. As on a card, a new result has the input's tile padding in its shape.

    `compute_kernel_config` and `sub_core_grids` are speed hints.
    """
    checks.hint("sub_core_grids", sub_core_grids, CoreRangeSet)
    checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    if not dims:
        raise OpError("dims is empty, and must name at least one dimension")
    if min(dims) < 0:
        card_limit(
            f"dims is {list(dims)}; the card takes {list(axes_of(listed(dims), len(input.shape)))}, from the front"
        )
    checks.require_layout("input", input.spec, Layout.TILE)
    given = input.spec if output is not None else input.spec.replace(shape=input.padded_shape[-len(input.shape) :])
    kernel, spec = plan(total, MATH_FLOATS, given, listed(dims), True, memory_config or DRAM_MEMORY_CONFIG)
    return launch_op(
        lambda values: kernel(resized(values, given.dims)), [input], spec.replace(dtype=input.dtype), out=output
    )
