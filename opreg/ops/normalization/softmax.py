"""Softmax, alone and fused with a scale and a mask."""

from __future__ import annotations

from typing import Any

import numpy as np

from opreg import tuned
from opreg.config import cached_rule
from opreg.decorators import register_operation
from opreg.device import Kernel
from opreg.launch import launch_op
from opreg.ops import checks
from opreg.ops.compute_config import DeviceComputeKernelConfig
from opreg.ops.reduction.generic import MATH_FLOATS
from opreg.tensor import Array, DataType, Layout, MemoryConfig, Tensor, TensorSpec


def _softmax_rows(values: Array, narrow: bool, scale: float = 1.0, mask: Array | None = None) -> Array:
    """Softmax along the last axis. `mask` has the same width, and its other axes broadcast."""
    result = np.empty(values.shape, np.float32)
    if not values.size:
        return result
    width = values.shape[-1]
    rows, out = np.ascontiguousarray(values, np.float32).reshape(-1, width), result.reshape(-1, width)
    if mask is None:
        masks, chosen = rows, np.empty(0, np.intp)
    else:
        masks = np.ascontiguousarray(mask, np.float32).reshape(-1, width)
        chosen = np.broadcast_to(np.arange(len(masks)).reshape(mask.shape[:-1]), values.shape[:-1]).flatten()
    loop = tuned.normalization.softmax
    tuned.threads.split(lambda i, j: loop(rows[i:j], scale, masks, chosen[i:j], out[i:j], narrow), len(rows), rows.size)
    return result


def _check_input(spec: TensorSpec) -> None:
    if spec.volume:
        checks.require_dtype("input_tensor", spec, MATH_FLOATS)
        checks.require_layout("input_tensor", spec, Layout.TILE)


@cached_rule
def _plan(spec: TensorSpec, dim: int, memory_config: MemoryConfig | None) -> tuple[Kernel, TensorSpec]:
    axis, narrow = checks.axis(dim, len(spec.dims)), spec.dtype is DataType.BFLOAT16
    _check_input(spec)

    def kernel(values: Array) -> Array:
        if axis == values.ndim - 1:
            return _softmax_rows(values, narrow)
        return _softmax_rows(values.swapaxes(axis, -1), narrow).swapaxes(axis, -1)

    return kernel, checks.output_spec(spec, memory_config)


def softmax_golden(input_tensor: Array, dim: int = -1) -> Any:
    values = input_tensor.astype(np.float64)
    powers = np.exp(values - values.max(dim, keepdims=True, initial=-np.inf))
    return powers / powers.sum(dim, keepdims=True)


@register_operation("ttnn.softmax", golden=softmax_golden, pure=True)
def softmax(
    input_tensor: Tensor,
    dim: int = -1,
    *,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    numeric_stable: bool = True,
) -> Tensor:
    """`exp(x) / sum(exp(x))` along `dim`.

    `compute_kernel_config` and `numeric_stable` are speed hints: the maximum is always subtracted first.
    """
    _check_hints(compute_kernel_config, numeric_stable)
    kernel, spec = _plan(input_tensor.spec, dim, memory_config)
    return launch_op(kernel, [input_tensor], spec, rounded=True)


def _check_hints(compute_kernel_config: object, numeric_stable: object) -> None:
    checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    checks.hint("numeric_stable", numeric_stable, bool)
