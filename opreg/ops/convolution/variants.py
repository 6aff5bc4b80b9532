"""`conv1d` and `conv_transpose2d`. Each is a `conv2d` with another window."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opreg.api import register_operation
from opreg.device import MeshDevice
from opreg.ops.convolution.configs import Conv2dConfig, Op2DL1FullSliceConfig, Op2DSliceConfig
from opreg.ops.convolution.conv import Parameters, Size, as_asked, conv2d_golden, convolve, looks_prepared
from opreg.ops.convolution.weights import Options, filters_of
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.windows import per_axis, window_of
from opreg.tensor import Array, DataType, MemoryConfig, Tensor


def _conv1d_golden(*, input_length: int, padding: Sequence[int] | int, return_output_dim: bool, **call: Any) -> Any:
    call |= {name: (1, call.get(name, 1)) for name in ("kernel_size", "stride", "dilation")}
    call |= {"input_height": 1, "input_width": input_length, "padding": (0, 0, *np.broadcast_to(padding, 2))}
    result = conv2d_golden(return_output_dim=return_output_dim, **call)
    return (result[0], result[1][1], *result[2:]) if return_output_dim else result


@register_operation("ttnn.conv1d", golden=_conv1d_golden, pure=True, writes="input_tensor")
def conv1d(
    *,
    input_tensor: Tensor,
    weight_tensor: Tensor,
    device: MeshDevice,
    in_channels: int,
    out_channels: int,
    batch_size: int,
    input_length: int,
    kernel_size: int,
    stride: int = 1,
    padding: Sequence[int] | int = 0,
    dilation: int = 1,
    groups: int = 1,
    dtype: DataType | None = None,
    bias_tensor: Tensor | None = None,
    conv_config: Conv2dConfig | None = None,
    compute_config: DeviceComputeKernelConfig | None = None,
    memory_config: MemoryConfig | None = None,
    slice_config: Op2DSliceConfig | None = None,
    return_output_dim: bool = False,
    return_weights_and_bias: bool = False,
) -> Tensor | tuple[Tensor, int] | tuple[Tensor, Parameters] | tuple[Tensor, int, Parameters]:
    """`conv2d` for `[N, L, C]` sequences and an `[O, I, K]` weight. `padding` may be (left, right).

    It runs whole in L1, wherever the input is, unless `slice_config` says otherwise.
    """
    sides = padding if isinstance(padding, Sequence) else (padding, padding)
    image = batch_size, 1, input_length, in_channels
    window = window_of(image, (1, kernel_size), (1, stride), (0, 0, *per_axis(sides, "padding", 0)), (1, dilation))
    filters = filters_of(window, out_channels, groups)
    options = Options(dtype, conv_config, compute_config, memory_config, slice_config or Op2DL1FullSliceConfig)
    output, parameters = convolve(input_tensor, (weight_tensor, bias_tensor), device, window, filters, options)
    return as_asked(output, window.across.count, parameters, return_output_dim, return_weights_and_bias)


def _transposed_golden(
    *, weight_tensor: Array, stride: Any, padding: Any, output_padding: Any, mirror_kernel: bool, **call: Any
) -> Any:
    """Move the pixels `stride` apart, and convolve them with the mirrored kernel wherever it touches one."""
    image = [call[name] for name in ("batch_size", "input_height", "input_width", "in_channels")]
    window = window_of(image, call["kernel_size"], stride, padding, call.get("dilation", (1, 1)))
    images, weight, groups = window.images(call["input_tensor"]), weight_tensor, call.get("groups") or 1
    for place, axis, extra in zip((1, 2), (window.down, window.across), output_padding, strict=True):
        edge, pixels = axis.reach - 1, np.moveaxis(images, place, 0)
        spread = np.zeros(((axis.size - 1) * axis.stride + 1 + 2 * edge + extra, *pixels.shape[1:]))
        spread[edge :: axis.stride][: axis.size] = pixels
        images = np.moveaxis(spread[axis.before : len(spread) - axis.after], 0, place)
    if not looks_prepared(weight, window):
        weight = np.concatenate([part.swapaxes(0, 1) for part in np.split(weight, groups)])
        weight = np.flip(weight, tuple(range(2, weight.ndim))) if mirror_kernel else weight
    call |= {"input_tensor": images, "input_height": images.shape[1], "input_width": images.shape[2]}
    return conv2d_golden(weight_tensor=weight, **call)


@register_operation("ttnn.conv_transpose2d", golden=_transposed_golden, pure=True, writes="input_tensor")
def conv_transpose2d(
    *,
    input_tensor: Tensor,
    weight_tensor: Tensor,
    device: MeshDevice,
    in_channels: int,
    out_channels: int,
    batch_size: int,
    input_height: int,
    input_width: int,
    kernel_size: Sequence[int],
    stride: Sequence[int] = (1, 1),
    padding: Sequence[int] = (0, 0),
    output_padding: Sequence[int] = (0, 0),
    dilation: Sequence[int] = (1, 1),
    groups: int = 1,
    dtype: DataType | None = None,
    bias_tensor: Tensor | None = None,
    conv_config: Conv2dConfig | None = None,
    compute_config: DeviceComputeKernelConfig | None = None,
    memory_config: MemoryConfig | None = None,
    dram_slice_config: Op2DSliceConfig | None = None,
    mirror_kernel: bool = True,
    return_output_dim: bool = False,
    return_weights_and_bias: bool = False,
) -> Tensor | tuple[Tensor, Size] | tuple[Tensor, Parameters] | tuple[Tensor, Size, Parameters]:
    """The transpose of `conv2d`, with an IOHW weight. Without `mirror_kernel` the weight is already mirrored.

    If `dram_slice_config` is given and comes to one slice, the result stays sharded in L1.
    """
    forward = window_of((batch_size, input_height, input_width, in_channels), kernel_size, stride, padding, dilation)
    below, beside = per_axis(output_padding, "output_padding", 0)
    window = forward._replace(down=forward.down.transposed(below), across=forward.across.transposed(beside))
    filters = filters_of(window, out_channels, groups)._replace(transposed=True, mirror=bool(mirror_kernel))
    options = Options(dtype, conv_config, compute_config, memory_config, dram_slice_config)
    output, parameters = convolve(input_tensor, (weight_tensor, bias_tensor), device, window, filters, options)
    return as_asked(output, window.output_size, parameters, return_output_dim, return_weights_and_bias)
