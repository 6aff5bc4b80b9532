"""Running totals: cumsum, cumprod and the exponential moving average."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, TypedDict, Unpack

import numpy as np

from opreg.api import Plan, Run, cached_rule, card_limit, launch_plan, register_operation
from opreg.errors import OpError
from opreg.ops.programs.reductions import accumulate
from opreg.ops.rules import card_reductions, checks, placement
from opreg.ops.rules.buffers import tile_bytes
from opreg.ops.rules.checks import MATH_FLOATS
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.engine import pack
from opreg.ops.rules.members import Default, spelled_out, spelled_out_first
from opreg.ops.rules.statistics import running, wide
from opreg.tensor import Array, CoreGrid, DataType, Held, Layout, MemoryConfig, Tensor, TensorSpec, hold, quantize


@cached_rule
def scan_plan(
    step: np.ufunc, x: TensorSpec, dim: int, dtype: DataType | None, reverse: bool, memory_config: MemoryConfig | None
) -> Plan:
    axis = checks.axis(dim, len(x.dims) or 1)
    if x.volume and x.dims:
        checks.require_layout("the input", x, Layout.TILE)
        checks.require_interleaved("the input", x)
    output = placement.output_spec(x, memory_config, dtype=dtype)

    def kernel(values: Held) -> Held:
        values = values if output.dtype is x.dtype else hold(values, output.dtype)
        return running(step, values if x.dims else values.reshape(1), axis, reverse, output.dtype).reshape(output.dims)

    def card_kernel(_: Sequence[Run], values: Held) -> Array:
        values = values if output.dtype is x.dtype else hold(values, output.dtype)
        return pack(card_reductions.running(step, values, axis, reverse), output.dtype).reshape(output.dims)

    steps = partial(accumulate, dim=axis, out=output, config=(step, reverse))
    return Plan(output, kernel, steps, packed=True, card_kernel=card_kernel if output.dtype in MATH_FLOATS else None)


@cached_rule
def cast_plan(x: TensorSpec, dtype: DataType) -> Plan:
    return Plan(x.replace(dtype=dtype), None, Run("map", buffers={}))


class ScanKeywords(TypedDict, total=False):
    dtype: DataType | None
    reverse_order: Annotated[bool, Default(False)]
    out: Tensor | None
    memory_config: MemoryConfig | None


def _scan(step: np.ufunc, x: Tensor, dim: int, keywords: ScanKeywords) -> Tensor:
    out = keywords["out"]
    dtype = keywords["dtype"] or (None if out is None else out.dtype)
    plan = scan_plan(step, x.spec, dim, dtype, keywords["reverse_order"], keywords["memory_config"])
    if out is None or out.dtype is plan.specs.dtype:
        return launch_plan(plan, [x], out=out)
    result = launch_plan(plan, [x])  # in `dtype`; `out` gets a converted copy
    launch_plan(cast_plan(result.spec, out.dtype), [result], out=out)
    return result


def _golden(reference: Any, x: Array, dim: int, *, dtype: DataType | None, reverse_order: bool) -> Any:
    values = np.atleast_1d(x if dtype is None else quantize(x, dtype))
    kind = np.float64 if values.dtype.kind == "f" else values.dtype
    if reverse_order:
        return np.flip(reference(np.flip(values, dim), dim, kind), dim).reshape(x.shape)
    return reference(values, dim, kind).reshape(x.shape)


@register_operation("ttnn.cumsum", golden=partial(_golden, np.cumsum), pure=True, writes="out")
@spelled_out_first
def cumsum(
    input: Tensor, dim: int, *, disable_compensated_sum: bool = False, **keywords: Unpack[ScanKeywords]
) -> Tensor:
    """The running sum along `dim`, from the end if `reverse_order`, of the input cast to `dtype`. Integers wrap.

    `disable_compensated_sum` is a speed hint.
    """
    checks.hint("disable_compensated_sum", disable_compensated_sum, bool)
    return _scan(np.add, input, dim, keywords)


@register_operation("ttnn.cumprod", golden=partial(_golden, np.cumprod), pure=True, writes="out")
@spelled_out
def cumprod(input_tensor: Tensor, dim: int, **keywords: Unpack[ScanKeywords]) -> Tensor:
    """The running product along `dim`, from the end if `reverse_order`, of the input cast to `dtype`. Integers wrap."""
    return _scan(np.multiply, input_tensor, dim, keywords)


@cached_rule
def intimg_plan(x: TensorSpec) -> Plan:
    checks.require_rank("input_tensor", x, "images", "W", "H", "C")
    if x.dims[0] != 1:
        card_limit(f"input_tensor has shape {list(x.dims)}; the card takes one image")
    checks.require_tiled("input_tensor", x, (DataType.BFLOAT16, DataType.FLOAT32))
    buffers = dict.fromkeys(("input", "stage 1", "stage 2", "stage 3", "output", "block above"), 48 * tile_bytes(x))
    buffers |= dict.fromkeys(("zeros", "running sums", "block before"), 2 * tile_bytes(x))
    run = Run("reduce", "IntImgDeviceOperation", buffers)
    return Plan(x, lambda values: values.cumsum(1, wide(values)).cumsum(2), run)


@register_operation(
    "ttnn.experimental.intimg", golden=lambda x: x.cumsum(2, np.float64).cumsum(1), pure=True, writes=()
)
def intimg(input_tensor: Tensor) -> Tensor:
    """The integral image of `[1, W, H, C]`: each pixel is the sum of the rectangle from the first pixel to itself."""
    return launch_plan(intimg_plan(input_tensor.spec), [input_tensor])


@cached_rule
def ema_plan(
    x: TensorSpec, grid: CoreGrid | None, memory_config: MemoryConfig | None, config: DeviceComputeKernelConfig | None
) -> Plan:
    checks.hint("core_grid", grid, CoreGrid)
    checks.hint("compute_kernel_config", config, DeviceComputeKernelConfig)
    checks.axis(-1, len(x.dims), "the time dimension")
    if len(x.dims) != 4 or x.dims[0] != 1:
        card_limit(f"input_tensor has shape {list(x.dims)}; the card takes [1, B, C, T]")
    checks.require_tiled("input_tensor", x, [DataType.BFLOAT16])

    def kernel(alpha: float, values: Array) -> Array:
        steps = np.multiply(np.moveaxis(values, -1, 0), 1 - alpha, dtype=np.float64, order="C")
        for time in range(1, len(steps)):
            steps[time] += alpha * steps[time - 1]
        return np.moveaxis(steps, 0, -1)

    buffers = {"input": 2 * tile_bytes(x), "output": 2 * tile_bytes(x), "last averages": tile_bytes(x)}
    return Plan(placement.output_spec(x, memory_config), kernel, Run("reduce", "EmaDeviceOperation", buffers))


def _ema_golden(input_tensor: Array, alpha: float) -> Any:
    length = input_tensor.shape[-1]
    response = (1 - alpha) * alpha ** np.arange(length)
    return np.apply_along_axis(lambda row: np.convolve(row, response)[:length], -1, input_tensor.astype(np.float64))


@register_operation("ttnn.ema", golden=_ema_golden, pure=True, writes="out")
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
    if math.isnan(alpha):
        raise OpError("alpha is NaN, and must be a number")
    plan = ema_plan(input_tensor.spec, core_grid, memory_config, compute_kernel_config)
    return launch_plan(plan, [input_tensor], out=out, args=[float(alpha)])
