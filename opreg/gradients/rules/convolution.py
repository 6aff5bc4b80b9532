"""Convolutions and pools, as strided slices of the padded images: one for each tap of the window along an axis."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from opreg.errors import OpError
from opreg.gradients.declaring import derivative, equivalent
from opreg.gradients.rules.fused import activated
from opreg.gradients.rules.products import PRECISE, Config, product
from opreg.gradients.tensors import filled, in_corner, part, placed, plain, shaped, spaced, ttnn, wide
from opreg.launch import device_of
from opreg.ops.convolution.configs import Conv2dConfig, PaddingMode
from opreg.ops.rules.windows import Axis, Window, per_axis, window_of
from opreg.tensor import DataType, Tensor

_HINTS = [
    "applied_shard_scheme", "config_tensor_in_dram", "deallocate_input", "device", "dram_slice_config",
    "reallocate_halo_output", "reallocate_output", "return_indices", "return_output_dim",
    "return_weights_and_bias", "slice_config",
]  # fmt: skip


def _images(x: Tensor, window: Window) -> Tensor:
    """As NHWC, less any rows or channels that were added for the card."""
    if x.spec.volume != window.pixels * window.channels:
        x = in_corner(shaped(x, (x.spec.volume // x.shape[-1], x.shape[-1])), (window.pixels, window.channels))
    return shaped(x, (window.batch, window.down.size, window.across.size, window.channels))


def _slid(x: Tensor, axes: Sequence[Axis], fill: float, combine: Callable[[list[Tensor]], Tensor]) -> Tensor:
    """Combine the taps along each row, and then those down each column."""
    for dim, axis in zip((2, 1), axes[::-1], strict=True):
        x = placed(spaced(x, dim, axis.spread), dim, axis.before, axis.padded, fill)
        span = (axis.count - 1) * axis.stride + 1
        x = combine([part(x, dim, tap, tap + span, axis.stride) for tap in range(0, axis.reach, axis.dilation)])
    return x


def _convolved(
    x: Tensor, weight: Tensor, bias: Tensor | None, window: Window, groups: int, result: Any,
    config: Conv2dConfig | None, compute: Config, is_transposed: bool = False, mirrors: bool = False,
) -> Tensor:  # fmt: skip
    if config and config.padding_mode is not PaddingMode.Zeros:
        raise OpError(f"there is no gradient with conv_config.padding_mode={config.padding_mode}")
    result = result if isinstance(result, Tensor) else result[0]
    outputs, inputs, taps = result.shape[-1], window.channels // groups, window.taps
    first, second = (window.channels, outputs // groups) if is_transposed else (outputs, inputs)
    if weight.spec.dims[:2] != (first, second) or weight.spec.volume != first * second * taps:
        raise OpError(f"there is no gradient with a prepared weight_tensor; give it as [{first}, {second}, ...]")
    x, weight = (plain(ttnn.to_device(each, device_of([result]))) for each in (x, weight))
    patches = _slid(_images(x, window), window.axes, 0, lambda each: ttnn.concat(each[::-1] if mirrors else each, -1))
    matrices = ttnn.permute(
        shaped(weight, (groups, first // groups, second, taps)), (0, 2, 3, 1) if is_transposed else (0, 1, 3, 2)
    )
    if groups > 1:
        patches = ttnn.permute(shaped(patches, (window.positions, taps, groups, inputs)), (2, 0, 1, 3))
    rows = shaped(patches, (groups, window.positions, taps * inputs))
    columns = shaped(matrices, (groups, outputs // groups, taps * inputs))
    y = product(rows, columns, False, True, compute or PRECISE)
    y = shaped(ttnn.transpose(y, 0, 1) if groups > 1 else y, (window.positions, outputs))
    if bias is not None:
        y = y + in_corner(shaped(plain(ttnn.to_device(bias, device_of([y]))), (1, bias.spec.volume)), (1, outputs))
    return activated(y, config.activation if config else None)


@equivalent(ttnn.conv2d, ignores=[*_HINTS, "out_channels"])
def _conv2d(
    x: Tensor, weight: Tensor, *, bias_tensor: Tensor | None, batch_size: int, input_height: int, input_width: int,
    in_channels: int, kernel_size: Any, stride: Any, padding: Any, dilation: Any, groups: int, result: Any,
    conv_config: Conv2dConfig | None, compute_config: Config,
) -> Tensor:  # fmt: skip
    window = window_of((batch_size, input_height, input_width, in_channels), kernel_size, stride, padding, dilation)
    return _convolved(x, weight, bias_tensor, window, groups, result, conv_config, compute_config)


@equivalent(ttnn.conv1d, ignores=[*_HINTS, "out_channels"])
def _conv1d(
    x: Tensor, weight: Tensor, *, bias_tensor: Tensor | None, batch_size: int, input_length: int, in_channels: int,
    kernel_size: int, stride: int, padding: Any, dilation: int, groups: int, result: Any,
    conv_config: Conv2dConfig | None, compute_config: Config,
) -> Tensor:  # fmt: skip
    sides = (0, 0, *(padding if isinstance(padding, Sequence) else (padding, padding)))
    window = window_of((batch_size, 1, input_length, in_channels), (1, kernel_size), (1, stride), sides, (1, dilation))
    return _convolved(x, weight, bias_tensor, window, groups, result, conv_config, compute_config)


@equivalent(ttnn.conv_transpose2d, ignores=[*_HINTS, "out_channels"])
def _conv_transpose2d(
    x: Tensor, weight: Tensor, *, bias_tensor: Tensor | None, batch_size: int, input_height: int, input_width: int,
    in_channels: int, kernel_size: Any, stride: Any, padding: Any, dilation: Any, groups: int, result: Any,
    conv_config: Conv2dConfig | None, compute_config: Config, output_padding: Sequence[int], mirror_kernel: bool,
) -> Tensor:  # fmt: skip
    window = window_of((batch_size, input_height, input_width, in_channels), kernel_size, stride, padding, dilation)
    down, across = map(Axis.transposed, window.axes, output_padding)
    window = window._replace(down=down, across=across)
    return _convolved(x, weight, bias_tensor, window, groups, result, conv_config, compute_config, True, mirror_kernel)


@derivative(ttnn.moreh_fold, as_given=True)
def _fold(g: Tensor, *, output_size: Any, kernel_size: Any, stride: Any, padding: Any, dilation: Any) -> Tensor:
    count = g.spec.volume // math.prod(output_size)
    window = window_of((1, *output_size, count), kernel_size, stride, padding, dilation)
    images = ttnn.permute(shaped(g, (1, count, *output_size)), (0, 2, 3, 1))
    patches = _slid(images, window.axes, 0, lambda each: ttnn.concat(each, -1))
    return ttnn.permute(shaped(patches, (window.positions, window.taps, count)), (2, 1, 0))


def _first_largest(taps: list[Tensor]) -> Tensor:
    return functools.reduce(lambda best, each: ttnn.where(each > best, each, best), taps)


def _total(taps: list[Tensor]) -> Tensor:
    return functools.reduce(ttnn.add, taps)


def _pool_axes(window: Window, ceil_mode: bool) -> list[Axis]:
    return [axis.rounded_up() if ceil_mode else axis for axis in window.axes]


@equivalent(ttnn.max_pool2d, ignores=_HINTS)
def _max_pool2d(
    x: Tensor, batch: int, height: int, width: int, channels: int, kernel_size: Any, stride: Any, padding: Any,
    dilation: Any, ceil_mode: bool,
) -> Tensor:  # fmt: skip
    window = window_of((batch, height, width, channels), kernel_size, stride, padding, dilation)
    return _slid(_images(x, window), _pool_axes(window, ceil_mode), -math.inf, _first_largest)


@equivalent(ttnn.avg_pool2d, ignores=_HINTS)
def _avg_pool2d(
    x: Tensor, batch: int, height: int, width: int, channels: int, kernel_size: Any, stride: Any, padding: Any,
    ceil_mode: bool, counts_padding: bool, divisor: int | None,
) -> Tensor:  # fmt: skip
    window = window_of((batch, height, width, channels), kernel_size, stride, padding, (1, 1))
    axes, counted = _pool_axes(window, ceil_mode), filled(x, (1, height, width, 1), 1, DataType.FLOAT32)
    for dim, axis in enumerate(window.axes, 1):
        counted = placed(counted, dim, axis.before, axis.padded, counts_padding)
    bare = [axis._replace(size=axis.padded, before=0, after=0) for axis in axes]
    return _slid(wide(_images(x, window)), axes, 0, _total) / (divisor or _slid(counted, bare, 0, _total))


def _adaptive_pool(
    combine: Callable[[list[Tensor]], Tensor], x: Tensor, batch: int, height: int, width: int, channels: int, size: Any
) -> Tensor:
    rows, columns = per_axis(size, "output_size")
    if height % rows or width % columns:
        raise OpError(f"there is no gradient with output_size={size}, which does not divide {height} x {width}")
    steps = height // rows, width // columns
    window = window_of((batch, height, width, channels), steps, steps, (0, 0), (1, 1))
    return _slid(wide(_images(x, window)), window.axes, 0, combine)


equivalent(ttnn.adaptive_max_pool2d, ignores=_HINTS)(functools.partial(_adaptive_pool, _first_largest))
equivalent(ttnn.adaptive_avg_pool2d, ignores=_HINTS)(
    functools.partial(_adaptive_pool, lambda taps: _total(taps) / len(taps))
)


@equivalent(ttnn.global_avg_pool2d)
def _global_avg_pool2d(x: Tensor, *, result: Tensor) -> Tensor:
    return ttnn.mean(shaped(x, (result.shape[0], x.spec.volume // result.spec.volume, x.shape[-1])), 1, keepdim=True)


@equivalent(ttnn.upsample)
def _upsample(x: Tensor, scale_factor: Any) -> Tensor:
    for dim, factor in enumerate(scale_factor if isinstance(scale_factor, Sequence) else [scale_factor] * 2, 1):
        if factor != int(factor):
            raise OpError(f"there is no gradient with scale_factor={scale_factor}, which is not whole")
        x = ttnn.repeat_interleave(x, int(factor), dim)
    return x
