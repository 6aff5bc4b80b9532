"""Reductions with rules of their own: prod, the spread of each image, and sums over leading dimensions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opreg.api import Plan, cached_rule, card_limit, launch_plan, register_operation
from opreg.errors import OpError
from opreg.ops.reduction.generic import (
    DEVIATION,
    VARIANCE,
    Reducer,
    axes_of,
    reduced_spec,
    reduction_plan,
    widened_if_padded,
)
from opreg.ops.rules import checks, placement
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.members import register_member
from opreg.ops.rules.shapes import resized
from opreg.ops.rules.statistics import total, wide
from opreg.tensor import (
    DRAM_MEMORY_CONFIG,
    TILE_SIZE,
    Array,
    CoreRangeSet,
    DataType,
    Layout,
    MemoryConfig,
    Tensor,
    TensorSpec,
)


@cached_rule
def prod_plan(
    x: TensorSpec, dim: int | None, keepdim: bool, dims: Sequence[int] | None, memory_config: MemoryConfig | None
) -> Plan:
    if dims and dim is not None:
        raise OpError(f"dims is {list(dims)} and dim is {dim}; give one of them")
    if dims and not set(dims) <= {0, 1}:
        card_limit(f"dims is {list(dims)}; the card takes 0 and 1")
    checks.require_interleaved("input_tensor", x)
    is_widened = len(x.dims) > 3 and widened_if_padded(x) is DataType.BFLOAT16
    reducer = Reducer(np.multiply.reduce, (x.dtype if is_widened else DataType.BFLOAT16,))
    axes = axes_of(dims or dim, len(x.dims))
    output = reduced_spec(reducer, x, axes, keepdim or bool(dims), memory_config, None)
    return Plan(output, lambda values: np.reshape(reducer.reduce(values, axes, wide(values)), output.dims), "reduce")


def _prod_golden(input_tensor: Array, dim: Any, keepdim: bool, dims: Sequence[int] | None) -> Any:
    axis = tuple(dims) if dims else dim if input_tensor.ndim else None
    return np.prod(input_tensor.astype(np.float64), axis, keepdims=keepdim or bool(dims))


@register_operation("ttnn.prod", golden=_prod_golden, pure=True, writes=("dim", "output_tensor"))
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
    plan = prod_plan(input_tensor.spec, dim, keepdim, dims, memory_config)
    return launch_plan(plan, [input_tensor], out=output_tensor if dims or dims is None else None)


def _of_each_image(reducer: Reducer, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """The {} of each image in [N, C, H, W], with no correction, as [N, C, 1, 1]."""
    return launch_plan(
        reduction_plan(reducer, input_tensor.spec, (2, 3), True, memory_config), [input_tensor], args=[1]
    )


var_hw = register_member(
    "ttnn.var_hw", _of_each_image, VARIANCE, lambda x: x.var((2, 3), np.float64, keepdims=True), "variance"
)
std_hw = register_member(
    "ttnn.std_hw", _of_each_image, DEVIATION, lambda x: x.std((2, 3), np.float64, keepdims=True), "standard deviation"
)


@cached_rule
def fast_reduce_plan(x: TensorSpec, dims: Sequence[int], is_new: bool, memory_config: MemoryConfig | None) -> Plan:
    if not dims:
        raise OpError("dims is empty, and must name at least one dimension")
    if min(dims) < 0:
        card_limit(f"dims is {list(dims)}; the card takes {list(axes_of(dims, len(x.dims)))}, from the front")
    checks.require_layout("input", x, Layout.TILE)
    summed = x.replace(shape=x.padded_shape[-len(x.dims) :]) if is_new else x
    axes, reducer = axes_of(dims, len(summed.dims)), Reducer(total, checks.MATH_FLOATS)
    output = reduced_spec(reducer, summed, axes, True, memory_config or DRAM_MEMORY_CONFIG, None)
    return Plan(output.replace(dtype=x.dtype), lambda values: total(resized(values, summed.dims), axes), "reduce")


def _fast_reduce_golden(input: Array, dims: Sequence[int], output: Array | None) -> Any:
    padding = [
        (0, -size % TILE_SIZE * (axis >= -2 and output is None)) for axis, size in enumerate(input.shape, -input.ndim)
    ]
    return np.sum(np.pad(input, padding), tuple(dims), np.float64, keepdims=True)


@register_operation("ttnn.experimental.fast_reduce_nc", golden=_fast_reduce_golden, pure=True, writes="output")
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
    return launch_plan(fast_reduce_plan(input.spec, dims, output is None, memory_config), [input], out=output)


@cached_rule
def split_sum_plan(x: TensorSpec, dim: int, split_size: int, config: MemoryConfig | None) -> Plan[list[TensorSpec]]:
    axis = checks.axis(dim, len(x.dims))
    if axis == len(x.dims) - 1 or not 0 < split_size <= x.dims[-1] or x.dims[-1] % split_size:
        raise OpError(
            f"split_size is {split_size} and dim {dim}; the one must divide the last dimension of {list(x.dims)}, "
            "and the other be before it"
        )
    if axis == len(x.dims) - 2 or split_size % TILE_SIZE:
        card_limit(f"dim is {dim} and split_size {split_size}; the card adds and splits whole tiles")
    checks.require_layout("input_tensor", x, Layout.TILE)
    checks.require_dtype("input_tensor", x, checks.MATH_FLOATS)
    dims, count = (*x.dims[:axis], 1, *x.dims[axis + 1 : -1], split_size), x.dims[-1] // split_size
    part = placement.output_spec(x, config or DRAM_MEMORY_CONFIG, shape=dims)
    return Plan([part] * count, lambda values: np.split(total(values, (axis,)), count, -1), "reduce")


def _split_sum_golden(input_tensor: Array, dim: int, split_size: int) -> Any:
    return np.split(input_tensor.sum(dim, np.float64, keepdims=True), input_tensor.shape[-1] // split_size, -1)


@register_operation("ttnn.experimental.deepseek_moe_fast_reduce_nc", golden=_split_sum_golden, pure=True, writes=())
def deepseek_moe_fast_reduce_nc(
    input_tensor: Tensor,
    dim: int,
    *,
    split_size: int,
    output_memory_config: MemoryConfig | None = DRAM_MEMORY_CONFIG,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor]:
    """The sum over `dim`, which is kept, in parts of `split_size` columns. `compute_kernel_config` is a speed hint."""
    checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    return launch_plan(split_sum_plan(input_tensor.spec, dim, split_size, output_memory_config), [input_tensor])
