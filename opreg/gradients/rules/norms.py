"""The norms, each as its formula in float32."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from opreg.gradients.declaring import equivalent
from opreg.gradients.tensors import part, resized, shaped, ttnn, wide
from opreg.ops.normalization.group import run_count
from opreg.tensor import Dims, Tensor


def _standardized(x: Tensor, dim: Sequence[int], epsilon: float, centres: bool = True) -> Tensor:
    x = wide(x) - ttnn.mean(wide(x), dim, keepdim=True) if centres else wide(x)
    return x * ttnn.rsqrt(ttnn.mean(ttnn.square(x), dim, keepdim=True) + epsilon)


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None, dims: Dims) -> Tensor:
    """Each parameter is its first elements, in the shape `dims`."""
    for parameter, apply in ((weight, ttnn.multiply), (bias, ttnn.add)):
        if parameter is not None:
            if parameter.spec.volume != math.prod(dims):
                parameter = part(shaped(parameter, (1, parameter.spec.volume)), 1, 0, math.prod(dims))
            x = apply(x, shaped(parameter, dims))
    return x


def _of_rows(x: Tensor, centres: bool, epsilon: float, weight: Any, bias: Any, residual_input_tensor: Any) -> Tensor:
    x = x if residual_input_tensor is None else wide(x) + residual_input_tensor
    return _affine(_standardized(x, [-1], epsilon, centres), weight, bias, x.spec.dims[-1:])


equivalent(ttnn.layer_norm, ignores=["program_config", "recip_tensor"])(lambda x, **rest: _of_rows(x, True, **rest))
equivalent(ttnn.rms_norm, ignores=["program_config"])(
    lambda x, *, eps, epsilon, **rest: _of_rows(x, False, epsilon if eps is None else eps, **rest)
)
equivalent(ttnn.normalize_hw)(lambda x: _standardized(x, [2, 3], 0))
equivalent(ttnn.normalize_global)(lambda x: _standardized(x, list(range(len(x.shape))), 0))


@equivalent(ttnn.batch_norm, ignores=["momentum"])
def _batch_norm(
    x: Tensor, *, running_mean: Any, running_var: Any, training: bool, eps: float, weight: Any, bias: Any
) -> Tensor:
    channels = (x.shape[1], 1, 1)
    if training:
        return _affine(_standardized(x, [0, 2, 3], eps), weight, bias, channels)
    x = (wide(x) - shaped(running_mean, channels)) * ttnn.rsqrt(wide(shaped(running_var, channels)) + eps)
    return _affine(x, weight, bias, channels)


@equivalent(
    ttnn.group_norm, ignores=["inplace", "input_mask", "negative_mask", "num_out_blocks", "reciprocals", "use_welford"]
)
def _group_norm(x: Tensor, *, num_groups: int, epsilon: float, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    images, channels = x.shape[0], x.shape[-1]
    by_channel = ttnn.transpose(shaped(x, (images, x.spec.volume // images // channels, channels)), 1, 2)
    groups = shaped(by_channel, (images, num_groups, channels // num_groups, by_channel.shape[2]))
    x = ttnn.transpose(shaped(_standardized(groups, [2, 3], epsilon), by_channel.spec.dims), 1, 2)
    return _affine(x, _unpadded(weight, channels), _unpadded(bias, channels), (channels,))


def _unpadded(parameter: Tensor | None, channels: int) -> Tensor | None:
    """A group norm's weight or bias lies in equal runs, each padded to whole tiles."""
    if parameter is None:
        return None
    count = run_count("a parameter", parameter.spec.volume, channels)
    return part(shaped(parameter, (count, parameter.spec.volume // count)), 1, 0, channels // count)


def _with_statistics(
    x: Tensor, grouped: Dims, count: int, eps: float, gamma: Any, beta: Any, affine: Dims, result: Sequence[Any]
) -> list[Tensor]:
    """A moreh norm over the last `count` of `grouped`, and those of its statistics that the call gives."""
    values, axes = wide(shaped(x, grouped)), list(range(-count, 0))
    mean = ttnn.mean(values, axes, keepdim=True)
    rstd = ttnn.rsqrt(ttnn.mean(ttnn.square(values - mean), axes, keepdim=True) + eps)
    y = _affine(shaped((values - mean) * rstd, x.spec.dims), gamma, beta, affine)
    return [each for each, given in zip((y, mean, rstd), result, strict=True) if given is not None]


@equivalent(ttnn.moreh_layer_norm)
def _moreh_layer_norm(x: Tensor, count: int, eps: float, gamma: Any, beta: Any, *, result: Any) -> list[Tensor]:
    return _with_statistics(x, x.spec.dims, count, eps, gamma, beta, x.spec.dims[-count:], result)


@equivalent(ttnn.moreh_group_norm, ignores=["are_required_outputs", "mean_memory_config", "rstd_memory_config"])
def _moreh_group_norm(x: Tensor, groups: int, eps: float, gamma: Any, beta: Any, *, result: Any) -> list[Tensor]:
    grouped = resized(x.spec.dims, 1, groups, x.shape[1] // groups)
    return _with_statistics(x, grouped, 3, eps, gamma, beta, (x.shape[1], 1, 1), result)
