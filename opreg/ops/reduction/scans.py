"""Running totals: cumsum, cumprod and the exponential moving average."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opreg.api import card_limit, launch_op, register_operation
from opreg.errors import OpError
from opreg.ops.rules import checks, placement
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.shapes import unchanged
from opreg.ops.rules.statistics import wide
from opreg.tensor import Array, CoreGrid, DataType, Layout, MemoryConfig, Tensor, quantize


def _scan(
    step: np.ufunc,
    x: Tensor,
    dim: int,
    dtype: DataType | None,
    reverse: bool,
    out: Tensor | None,
    memory_config: MemoryConfig | None,
) -> Tensor:
    given = x.spec
    axis = checks.axis(dim, len(given.dims) or 1)
    if given.volume and given.dims:
        checks.require_layout("the input", given, Layout.TILE)
        checks.require_interleaved("the input", given)
    spec = placement.output_spec(given, memory_config, dtype=dtype or (None if out is None else out.dtype))
    order = (*[slice(None)] * axis, slice(None, None, -1 if reverse else 1))

    def kernel(values: Array) -> Array:
        values = np.atleast_1d(values if spec.dtype is given.dtype else quantize(values, spec.dtype))
        return step.accumulate(values[order], axis, wide(values))[order].reshape(spec.dims)

    if out is None or out.dtype is spec.dtype:
        return launch_op(kernel, [x], spec, out=out)
    result = launch_op(kernel, [x], spec)  # in `dtype`; `out` gets a converted copy
    launch_op(unchanged, [result], spec.replace(dtype=out.dtype), out=out)
    return result


def _golden(reference: Callable[..., Any]) -> Callable[..., Any]:
    def golden(x: Array, dim: int, *, dtype: DataType | None, reverse_order: bool) -> Any:
        values = np.atleast_1d(x if dtype is None else quantize(x, dtype))
        kind = np.float64 if values.dtype.kind == "f" else values.dtype
        if reverse_order:
            return np.flip(reference(np.flip(values, dim), dim, kind), dim).reshape(x.shape)
        return reference(values, dim, kind).reshape(x.shape)

    return golden


@register_operation("ttnn.cumsum", golden=_golden(np.cumsum), pure=True)
def cumsum(
    input: Tensor,
    dim: int,
    *,
    dtype: DataType | None = None,
    reverse_order: bool = False,
    out: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    disable_compensated_sum: bool = False,
) -> Tensor:
    """The running sum along `dim`, from the end if `reverse_order`, of the input cast to `dtype`. Integers wrap.

    `disable_compensated_sum` is a speed hint.
    """
    checks.hint("disable_compensated_sum", disable_compensated_sum, bool)
    return _scan(np.add, input, dim, dtype, reverse_order, out, memory_config)


@register_operation("ttnn.cumprod", golden=_golden(np.cumprod), pure=True)
def cumprod(
    input_tensor: Tensor,
    dim: int,
    *,
    dtype: DataType | None = None,
    reverse_order: bool = False,
    out: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """The running product along `dim`, from the end if `reverse_order`, of the input cast to `dtype`. Integers wrap."""
    return _scan(np.multiply, input_tensor, dim, dtype, reverse_order, out, memory_config)


@register_operation(
    "ttnn.experimental.intimg",
    golden=lambda input_tensor: input_tensor.astype(np.float64).cumsum(2).cumsum(1),
    pure=True,
)
def intimg(input_tensor: Tensor) -> Tensor:
    """The integral image of `[1, W, H, C]`: each pixel is the sum of the rectangle from the first pixel to itself."""
    spec = input_tensor.spec
    if len(spec.dims) != 4:
        raise OpError(f"input_tensor has shape {list(spec.dims)}, and must have rank 4")
    if spec.dims[0] != 1:
        card_limit(f"input_tensor has shape {list(spec.dims)}; the card takes one image")
    checks.require_layout("input_tensor", spec, Layout.TILE)
    checks.require_dtype("input_tensor", spec, (DataType.BFLOAT16, DataType.FLOAT32))
    return launch_op(lambda values: values.cumsum(1, wide(values)).cumsum(2), [input_tensor], spec)


def _ema_golden(input_tensor: Array, alpha: float) -> Any:
    length = input_tensor.shape[-1]
    response = (1 - alpha) * alpha ** np.arange(length)
    return np.apply_along_axis(lambda row: np.convolve(row, response)[:length], -1, input_tensor.astype(np.float64))


@register_operation("ttnn.ema", golden=_ema_golden, pure=True)
def ema(
    input_tensor: Tensor,
    alpha: float,
    *,
    out: Tensor | None = None,
    core_grid: CoreGrid | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """`y[t] = alpha * y[t - 1] + (1 - alpha) * x[t]` along the last dimension of [1, B, C, T], starting from zero.

    `core_grid` and `compute_kernel_config` are speed hints.
    """
    checks.hint("core_grid", core_grid, CoreGrid)
    checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    spec = input_tensor.spec
    checks.axis(-1, len(spec.dims), "the time dimension")
    if math.isnan(alpha):
        raise OpError("alpha is NaN, and must be a number")
    if len(spec.dims) != 4 or spec.dims[0] != 1:
        card_limit(f"input_tensor has shape {list(spec.dims)}; the card takes [1, B, C, T]")
    checks.require_dtype("input_tensor", spec, [DataType.BFLOAT16])
    checks.require_layout("input_tensor", spec, Layout.TILE)

    def kernel(values: Array) -> Array:
        steps = np.multiply(np.moveaxis(values, -1, 0), 1 - alpha, dtype=np.float64, order="C")
        for time in range(1, len(steps)):
            steps[time] += alpha * steps[time - 1]
        return np.moveaxis(steps, 0, -1)

    return launch_op(kernel, [input_tensor], placement.output_spec(spec, memory_config), out=out)
