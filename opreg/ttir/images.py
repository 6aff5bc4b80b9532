"""Windows that slide over images, which are `[N, H, W, C]`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from opreg.decorators import register_operation
from opreg.launch import device_of
from opreg.ops import convolution
from opreg.ops.movement import permute, reshape, to_memory_config
from opreg.ops.rules import checks
from opreg.ops.rules.windows import window_of
from opreg.tensor import DRAM_MEMORY_CONFIG, Array, Tensor
from opreg.ttir.algebra import precise
from opreg.ttir.layouts import in_rows, tiled

__all__ = ["conv2d", "max_pool2d"]

Sizes = Sequence[int]


def _windows(x: Array, size: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes, fill: float) -> Array:
    """For the goldens: `[N, H, W, C, *size]`."""
    x = np.pad(x.astype(np.float64), [(0, 0), padding[:2], padding[2:], (0, 0)], constant_values=fill)
    reach = [(taps - 1) * gap + 1 for taps, gap in zip(size, dilation, strict=True)]
    return sliding_window_view(x, reach, (1, 2))[:, :: stride[0], :: stride[1], :, :: dilation[0], :: dilation[1]]


def _as_images(rows: Any, x: Tensor, *window: Sizes) -> Tensor:
    """The card's result, which has a row for each pixel, as tiled images in DRAM."""
    rows = to_memory_config(cast(Tensor, rows), DRAM_MEMORY_CONFIG)
    return tiled(reshape(rows, (x.shape[0], *window_of(x.spec.dims, *window).output_size, rows.shape[-1])))


def _conv_golden(x: Array, weight: Array, stride: Sizes, padding: Sizes, dilation: Sizes, groups: int) -> Any:
    windows = _windows(x, weight.shape[:2], stride, padding, dilation, 0)
    grouped = windows.reshape(*windows.shape[:3], groups, -1, *weight.shape[:2])
    result = np.einsum("nhwgijk,jkigo->nhwgo", grouped, weight.reshape(*weight.shape[:3], groups, -1))
    return result.reshape(*windows.shape[:3], -1)


@register_operation("ttir.conv2d", golden=_conv_golden, pure=True, writes=())
def conv2d(
    x: Tensor,
    weight: Tensor,
    stride: Sizes = (1, 1),
    padding: Sizes = (0, 0, 0, 0),
    dilation: Sizes = (1, 1),
    groups: int = 1,
) -> Tensor:
    """Convolve NHWC images with an HWIO weight, as precisely as the card can. `padding` is top, bottom, left, right."""
    checks.require_rank("x", x.spec, "N", "H", "W", "C")
    checks.require_rank("weight", weight.spec, "H", "W", "I", "O")
    (batch, height, width, channels), size = x.spec.dims, weight.spec.dims[:2]
    rows = convolution.conv2d(
        input_tensor=x, weight_tensor=permute(in_rows(weight), (3, 2, 0, 1)), device=device_of([x, weight]),
        in_channels=channels, out_channels=weight.shape[3], batch_size=batch, input_height=height, input_width=width,
        kernel_size=size, stride=stride, padding=padding, dilation=dilation, groups=groups, compute_config=precise(),
        conv_config=convolution.Conv2dConfig(config_tensors_in_dram=True),  # or the device would need L1_SMALL
    )  # fmt: skip
    return _as_images(rows, x, size, stride, padding, dilation)


def _max_golden(x: Array, size: Sizes, stride: Sizes, padding: Sizes) -> Any:
    return _windows(x, size, stride, padding, (1, 1), -np.inf).max((-2, -1))


@register_operation("ttir.max_pool2d", golden=_max_golden, pure=True, writes=())
def max_pool2d(x: Tensor, size: Sizes, stride: Sizes, padding: Sizes = (0, 0, 0, 0)) -> Tensor:
    """The largest value in each window of NHWC images. `padding` is top, bottom, left, right."""
    checks.require_rank("x", x.spec, "N", "H", "W", "C")
    batch, height, width, channels = x.spec.dims
    rows, window = reshape(in_rows(x), (1, 1, batch * height * width, channels)), (size, stride, padding, (1, 1))
    pooled = convolution.max_pool2d(rows, batch, height, width, channels, *window, config_tensor_in_dram=True)
    return _as_images(pooled, x, *window)
