"""Norms of images in [N, C, H, W]: by channel across the batch, by image, and as a whole."""

from __future__ import annotations

from typing import Any

import numpy as np

from opreg.api import card_limit, launch_op, register_operation
from opreg.errors import OpError
from opreg.ops.rules import checks, placement
from opreg.ops.rules.checks import MATH_FLOATS, present, spec_of, spread_out
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.statistics import Axes, average, deviation, variance
from opreg.tensor import Array, DataType, Layout, MemoryConfig, Tensor, TensorSpec, quantize

_ACROSS_BATCH = (0, 2, 3)


def _require_images(name: str, spec: TensorSpec) -> None:
    if len(spec.dims) != 4:
        raise OpError(f"{name} has shape {list(spec.dims)}, and must be [N, C, H, W]")


def _check_batch_operand(name: str, spec: TensorSpec) -> None:
    checks.require_layout(name, spec, Layout.TILE)
    checks.require_dtype(name, spec, (DataType.BFLOAT16, DataType.FLOAT32))
    checks.require_interleaved(name, spec)


def _batch_golden(
    input: Array, *, running_mean: Any, running_var: Any, training: bool, eps: float, weight: Any, bias: Any
) -> Any:
    x = input.astype(np.float64)
    mean, var = (x.mean(_ACROSS_BATCH), x.var(_ACROSS_BATCH)) if training else (running_mean, running_var)
    given = mean, var, 1 if weight is None else weight, 0 if bias is None else bias
    mean, var, weight, bias = (np.reshape(each, (-1, 1, 1)) for each in given)
    return (x - mean) / np.sqrt(var + eps) * weight + bias


@register_operation("ttnn.batch_norm", golden=_batch_golden, pure=True)
def batch_norm(
    input: Tensor,
    *,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    training: bool = False,
    eps: float = 1e-05,
    momentum: float = 0.1,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    output: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """`(x - mean) / sqrt(variance + eps) * weight + bias` for each channel. The parameters are [1, C, 1, 1].

    In training the batch's own mean and uncorrected variance are used, and the running ones move towards them by
    `momentum`, in place. A `compute_kernel_config` without `fp32_dest_acc_en` leaves every result the precision of
    bfloat16.
    """
    checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    _require_images("input", input.spec)
    _check_batch_operand("input", input.spec)
    if not training and (running_mean is None or running_var is None):
        raise OpError("running_mean and running_var are both needed unless training is True")
    parameters, per_channel = (running_mean, running_var, weight, bias), (1, input.shape[1], 1, 1)
    specs = [spec_of(each) for each in parameters]
    for name, spec in zip(("running_mean", "running_var", "weight", "bias"), specs, strict=True):
        if spec:
            if spec.dims != per_channel:
                refuse = f"{name} has shape {list(spec.dims)}, and must be {list(per_channel)}"
                if spec.volume != per_channel[1]:
                    raise OpError(refuse)
                card_limit(refuse)
            _check_batch_operand(name, spec)
            checks.require_dtype(f"beside the other parameters, {name}", spec, [present(*parameters)[0].dtype])
    updated = [running_mean, running_var] if training else [None, None]
    narrow = compute_kernel_config is not None and not compute_kernel_config.fp32_dest_acc_en

    def moved(old: Array | None, new: Array) -> Array | None:
        return None if old is None or not training else (1 - momentum) * old + momentum * new.reshape(old.shape)

    def kernel(x: Array, *others: Array) -> list[Array | None]:
        old_mean, old_var, gamma, beta = spread_out(others, *specs)
        mean, var = (average(x, _ACROSS_BATCH), variance(x, _ACROSS_BATCH)) if training else (old_mean, old_var)
        factor = (1 if gamma is None else gamma.ravel()) / np.sqrt(var.ravel() + np.float64(eps))
        result = (x - mean.astype(np.float32).reshape(per_channel)) * factor.astype(np.float32).reshape(per_channel)
        result = result if beta is None else result + beta.reshape(per_channel)
        results = result, moved(old_mean, mean), moved(old_var, var)
        return [quantize(each, DataType.BFLOAT16) if narrow and each is not None else each for each in results]

    outputs = [placement.output_spec(input.spec, memory_config), *map(spec_of, updated)]
    result: Tensor = launch_op(kernel, present(input, *parameters), outputs, out=[output, *updated])[0]
    return result


def _standardize(x: Tensor, axes: Axes, memory_config: MemoryConfig | None) -> Tensor:
    _require_images("input_tensor", x.spec)
    checks.require_dtype("input_tensor", x.spec, MATH_FLOATS)
    spec = placement.output_spec(x.spec, memory_config, layout=Layout.TILE)
    return launch_op(lambda values: (values - average(values, axes)) / deviation(values, axes, False), [x], spec)


def _standard_golden(x: Array, axis: Any) -> Any:
    return (x - x.mean(axis, np.float64, keepdims=True)) / x.std(axis, np.float64, keepdims=True)


@register_operation("ttnn.normalize_hw", golden=lambda x: _standard_golden(x, (2, 3)), pure=True)
def normalize_hw(input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """Each image less its mean, over its uncorrected standard deviation."""
    return _standardize(input_tensor, (2, 3), memory_config)


@register_operation("ttnn.normalize_global", golden=lambda x: _standard_golden(x, None), pure=True)
def normalize_global(input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """The whole tensor less its mean, over its uncorrected standard deviation."""
    return _standardize(input_tensor, (0, 1, 2, 3), memory_config)
