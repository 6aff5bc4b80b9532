"""Weights and biases in the form that a convolution reads: a matrix with a column for each output channel."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from opreg.api import card_limit, card_warning, device_of, launch_op, register_operation, view
from opreg.device import MeshDevice
from opreg.errors import ArgumentTypeError, OpError, type_name
from opreg.launch import upload
from opreg.ops.convolution.configs import Conv2dConfig, Op2DSliceConfig
from opreg.ops.convolution.windows import Window, pair, window_of
from opreg.ops.rules.checks import hint, require_dtype, require_layout
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.tensor import FLOATS, Array, DataType, Dims, Layout, MemoryConfig, Tensor, TensorSpec, integers


class Filters(NamedTuple):
    """The sizes of a convolution's weight, and how it is given."""

    in_channels: int
    out_channels: int
    groups: int
    height: int
    width: int
    transposed: bool = False  # IOHW, where a convolution's is OIHW
    mirror: bool = False

    @property
    def dims(self) -> Dims:
        """The prepared shape. Its rows run over the kernel's height, its width and the channels of one group."""
        return 1, 1, self.height * self.width * self.in_channels // self.groups, self.out_channels

    def check(self, dims: Dims) -> None:
        first, second = (self.in_channels, self.out_channels)[:: 1 if self.transposed else -1]
        wanted = first, second // self.groups, self.height, self.width
        if len(dims) in (3, 4) and [size for size in dims[2:] if size != 1] == [s for s in wanted[2:] if s != 1]:
            outputs = dims[self.transposed]
            # Models pad an image's channels for the card and leave the weight as it is, or the reverse.
            if dims[:2] == wanted[:2] or (self.groups == 1 and outputs >= self.out_channels):
                return
        raise OpError(
            f"weight_tensor has shape {list(dims)}, and the arguments call for {list(wanted)} "
            f"({'IOHW' if self.transposed else 'OIHW'}), or {list(self.dims)} if it is prepared"
        )

    def arranged(self, weight: Array, dims: Dims) -> Array:
        """The prepared form of a weight of shape `dims`."""
        weight = weight.reshape(*dims[:2], self.height, self.width)
        if self.transposed:
            grouped = weight.reshape(self.groups, -1, *weight.shape[1:]).swapaxes(1, 2)
            weight = grouped.reshape(-1, *grouped.shape[2:])
        if self.mirror:
            weight = weight[:, :, ::-1, ::-1]
        depth = self.in_channels // self.groups
        matrix = np.zeros((self.height, self.width, depth, self.out_channels), weight.dtype)
        matrix[:, :, : weight.shape[1]] = weight[: self.out_channels, :depth].transpose(2, 3, 1, 0)
        return matrix.reshape(self.dims)


def filters_of(
    window: Window, out_channels: int, groups: int, transposed: bool = False, mirror: bool = False
) -> Filters:
    out_channels, groups = integers((out_channels, groups), "out_channels and groups")
    groups = groups or 1  # the card only asks whether there are several, and models pass 0
    if min(out_channels, groups) < 1 or window.channels % groups or out_channels % groups:
        raise OpError(
            f"groups is {groups}, and must divide in_channels and out_channels, "
            f"which are {window.channels} and {out_channels}; each must be at least 1"
        )
    return Filters(window.channels, out_channels, groups, window.down.kernel, window.across.kernel, transposed, mirror)


def on_device(name: str, tensor: Tensor, device: MeshDevice, shape: Dims | None = None) -> Tensor:
    """`tensor` itself if it is on the device, and otherwise a copy in DRAM, which may be given another shape."""
    spec = _spec_of(name, tensor)
    if tensor.device() is not None:
        return tensor
    spec = spec.replace(shape=shape, memory_config=MemoryConfig())
    return upload(view(tensor, spec), device_of([], device), spec)


def _spec_of(name: str, tensor: Tensor) -> TensorSpec:
    if not isinstance(tensor, Tensor):
        raise ArgumentTypeError(f"{name} must be a ttnn.Tensor, got {type_name(tensor)}")
    return tensor.spec


def prepared_weight(weight: Tensor, filters: Filters, device: MeshDevice, dtype: DataType | None) -> Tensor:
    spec = _spec_of("weight_tensor", weight)
    dims = spec.dims
    if spec.layout is Layout.TILE and dims == filters.dims:
        return on_device("weight_tensor", weight, device)
    taps = filters.height * filters.width
    if (
        spec.layout is Layout.TILE
        and filters.groups == 1
        and len(dims) == 4
        and dims[:2] == (1, 1)
        and not dims[2] % taps
        and dims[3] >= filters.out_channels
    ):
        # Prepared, but for channels that were padded otherwise: the same as a weight of those channels.
        plain, given = filters._replace(transposed=False, mirror=False), (dims[3], dims[2] // taps, taps)
        return launch_op(
            lambda values: plain.arranged(values.reshape(given[::-1]).T, given),
            [on_device("weight_tensor", weight, device)],
            spec.replace(shape=filters.dims),
        )
    filters.check(dims)
    require_layout("an unprepared weight_tensor", spec, Layout.ROW_MAJOR)
    require_dtype("weight_tensor", spec, FLOATS)
    # The card fills a grouped weight out with zeros. Here that is padding, which takes its memory but not the host's.
    _, _, depth, width = filters.dims
    padded = 1, 1, depth * filters.groups, width
    result = TensorSpec(filters.dims, dtype or spec.dtype, Layout.TILE, padded_shape=padded)
    source = on_device("weight_tensor", weight, device, (dims[0], math.prod(dims[1:])))
    return launch_op(lambda values: filters.arranged(values, dims), [source], result, device=device)


def prepared_bias(bias: Tensor, out_channels: int, device: MeshDevice, dtype: DataType | None) -> Tensor:
    spec, dims = _spec_of("bias_tensor", bias), (1, 1, 1, out_channels)
    is_prepared = spec.layout is Layout.TILE and bias.device() is not None
    if is_prepared and spec.dims != dims and len(spec.dims) == 4 and spec.volume and spec.dims[3] >= out_channels:
        # Padded to whole tiles, of which the card reads the first row.
        return launch_op(lambda values: values[:1, :1, :1, :out_channels], [bias], spec.replace(shape=dims))
    if spec.dims[-1:] != dims[-1:] or spec.volume != out_channels:
        raise OpError(f"bias_tensor has shape {list(spec.dims)}, and must be {list(dims)}")
    if spec.dims != dims:
        card_limit(f"bias_tensor has shape {list(spec.dims)}, and the card takes {list(dims)}")
    elif is_prepared:
        return bias
    require_dtype("bias_tensor", spec, FLOATS)
    result = TensorSpec(dims, dtype or spec.dtype, Layout.TILE)
    return launch_op(
        lambda values: values.reshape(dims), [on_device("bias_tensor", bias, device)], result, device=device
    )


def _weights_dtype(conv_config: Conv2dConfig | None, *hints: object) -> DataType | None:
    """The dtype to prepare in. The other arguments choose a tiling on the card, and are only checked here."""
    hint("conv_config", conv_config, Conv2dConfig)
    for (name, kind), value in zip(_HINTS.items(), hints, strict=True):
        hint(name, value, kind)
    return conv_config.weights_dtype if conv_config else None


_HINTS = {
    "input_memory_config": MemoryConfig,
    "input_layout": Layout,
    "input_dtype": DataType,
    "output_dtype": DataType,
    "compute_config": DeviceComputeKernelConfig,
    "the slice config": Op2DSliceConfig,
}


def _check_format(given: str, allowed: str) -> None:
    if given != allowed:
        card_warning(f"weights_format is {given!r}; the card reads the weight as {allowed!r} whatever it is told")


def _weights_golden(weight_tensor: Array) -> Array:
    return np.moveaxis(weight_tensor, (0, 1), (3, 2)).reshape(1, 1, -1, len(weight_tensor))


def _transposed_weights_golden(weight_tensor: Array, *, groups: int, mirror_kernel: bool) -> Array:
    weight = np.concatenate([part.swapaxes(0, 1) for part in np.split(weight_tensor, groups)])
    return _weights_golden(np.flip(weight, (2, 3)) if mirror_kernel else weight)


@register_operation("ttnn.prepare_conv_weights", golden=_weights_golden, pure=True)
def prepare_conv_weights(
    *,
    weight_tensor: Tensor,
    input_memory_config: MemoryConfig,
    input_layout: Layout,
    weights_format: str,
    in_channels: int,
    out_channels: int,
    batch_size: int,
    input_height: int,
    input_width: int,
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    has_bias: bool,
    groups: int,
    device: MeshDevice,
    input_dtype: DataType,
    output_dtype: DataType | None = None,
    conv_config: Conv2dConfig | None = None,
    compute_config: DeviceComputeKernelConfig | None = None,
    slice_config: Op2DSliceConfig | None = None,
) -> Tensor:
    """An OIHW weight on the device, as `conv2d` reads it. What describes the input and output is a speed hint."""
    dtype = _weights_dtype(
        conv_config, input_memory_config, input_layout, input_dtype, output_dtype, compute_config, slice_config
    )
    window = window_of((batch_size, input_height, input_width, in_channels), kernel_size, stride, padding, dilation)
    _check_format(weights_format, "OIHW")
    return prepared_weight(weight_tensor, filters_of(window, out_channels, groups), device, dtype)


@register_operation("ttnn.prepare_conv_bias", golden=lambda bias_tensor: bias_tensor, pure=True)
def prepare_conv_bias(
    *,
    bias_tensor: Tensor,
    input_memory_config: MemoryConfig,
    input_layout: Layout,
    in_channels: int,
    out_channels: int,
    batch_size: int,
    input_height: int,
    input_width: int,
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    device: MeshDevice,
    input_dtype: DataType,
    output_dtype: DataType | None = None,
    conv_config: Conv2dConfig | None = None,
    compute_config: DeviceComputeKernelConfig | None = None,
    slice_config: Op2DSliceConfig | None = None,
) -> Tensor:
    """A bias on the device, as `conv2d` reads it. What describes the input and output is a speed hint."""
    dtype = _weights_dtype(
        conv_config, input_memory_config, input_layout, input_dtype, output_dtype, compute_config, slice_config
    )
    window = window_of((batch_size, input_height, input_width, in_channels), kernel_size, stride, padding, dilation)
    return prepared_bias(bias_tensor, filters_of(window, out_channels, groups).out_channels, device, dtype)


@register_operation("ttnn.prepare_conv_transpose2d_weights", golden=_transposed_weights_golden, pure=True)
def prepare_conv_transpose2d_weights(
    *,
    weight_tensor: Tensor,
    input_memory_config: MemoryConfig,
    input_layout: Layout,
    weights_format: str,
    in_channels: int,
    out_channels: int,
    batch_size: int,
    input_height: int,
    input_width: int,
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    output_padding: Sequence[int] = (0, 0),
    dilation: Sequence[int],
    has_bias: bool,
    groups: int,
    device: MeshDevice,
    input_dtype: DataType,
    output_dtype: DataType | None = None,
    conv_config: Conv2dConfig | None = None,
    compute_config: DeviceComputeKernelConfig | None = None,
    dram_slice_config: Op2DSliceConfig | None = None,
    mirror_kernel: bool = True,
) -> Tensor:
    """An IOHW weight on the device, as `conv_transpose2d` reads it. See `prepare_conv_weights`."""
    dtype = _weights_dtype(
        conv_config, input_memory_config, input_layout, input_dtype, output_dtype, compute_config, dram_slice_config
    )
    window = window_of((batch_size, input_height, input_width, in_channels), kernel_size, stride, padding, dilation)
    pair(output_padding, "output_padding", 0)
    _check_format(weights_format, "IOHW")
    return prepared_weight(weight_tensor, filters_of(window, out_channels, groups, True, mirror_kernel), device, dtype)


@register_operation("ttnn.prepare_conv_transpose2d_bias", golden=lambda bias_tensor: bias_tensor, pure=True)
def prepare_conv_transpose2d_bias(
    *,
    bias_tensor: Tensor,
    input_memory_config: MemoryConfig,
    input_layout: Layout,
    in_channels: int,
    out_channels: int,
    batch_size: int,
    input_height: int,
    input_width: int,
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    device: MeshDevice,
    input_dtype: DataType,
    output_dtype: DataType | None = None,
    conv_config: Conv2dConfig | None = None,
    compute_config: DeviceComputeKernelConfig | None = None,
    dram_slice_config: Op2DSliceConfig | None = None,
) -> Tensor:
    """A bias on the device, as `conv_transpose2d` reads it. See `prepare_conv_bias`."""
    dtype = _weights_dtype(
        conv_config, input_memory_config, input_layout, input_dtype, output_dtype, compute_config, dram_slice_config
    )
    window = window_of((batch_size, input_height, input_width, in_channels), kernel_size, stride, padding, dilation)
    return prepared_bias(bias_tensor, filters_of(window, out_channels, groups).out_channels, device, dtype)
