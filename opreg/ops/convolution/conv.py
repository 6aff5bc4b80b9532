"""Convolutions. Images are NHWC, and a result is flattened to `[1, 1, N × H × W, C]`."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias, TypeVar

from opreg.api import (
    Plan,
    Run,
    cached_rule,
    card_limit,
    card_warning,
    device_of,
    launch_plan,
    register_operation,
)
from opreg.device import MeshDevice
from opreg.errors import OpError
from opreg.ops.convolution.configs import Conv2dConfig, Op2DL1FullSliceConfig, Op2DSliceConfig, PaddingMode, SliceType
from opreg.ops.convolution.conv_layout import Problem, Settings, place_conv
from opreg.ops.convolution.kernel import Convolution
from opreg.ops.convolution.placement import Room, check_slices, require_l1_small, slices_of
from opreg.ops.convolution.reference import conv1d_golden, conv2d_golden, conv_transpose2d_golden
from opreg.ops.convolution.weights import Filters, filters_of, on_device, prepared_bias, prepared_weight
from opreg.ops.convolution.windows import Window, pair, window_of
from opreg.ops.rules.activations import fused_activation
from opreg.ops.rules.arithmetic import card_arithmetic
from opreg.ops.rules.checks import hint
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig, MathFidelity
from opreg.tensor import TILE_SIZE, BufferType, DataType, Layout, MemoryConfig, Tensor, TensorMemoryLayout, TensorSpec

Parameters: TypeAlias = tuple[Tensor, Tensor | None]
Size: TypeAlias = tuple[int, int]
S = TypeVar("S")
_DEFAULT = Conv2dConfig()
_settings = operator.attrgetter(*Settings._fields)
HALO = Run("move", "halo")


class Options(NamedTuple):
    """The keywords that every kind of convolution has."""

    dtype: DataType | None
    config: Conv2dConfig
    compute_config: DeviceComputeKernelConfig | None
    memory_config: MemoryConfig | None
    slice_config: Op2DSliceConfig | None


@cached_rule
def conv_plan(
    source: TensorSpec,
    weights_dtype: DataType,
    has_bias: bool,
    window: Window,
    filters: Filters,
    options: Options,
    room: Room,
) -> Plan:
    """On a card, a convolution first gathers each core's windows, unless it is a matmul. The host needs one kernel."""
    dtype, config, compute_config, memory_config, slice_config = options
    window.check(source)
    replicate = config.padding_mode is PaddingMode.Replicate
    if replicate and filters.transposed:
        raise OpError("conv_config.padding_mode is Replicate, and a transposed convolution pads with Zeros")
    overridden = config.override_sharding_config or config.override_output_sharding_config
    if overridden and config.core_grid is None:
        card_limit("conv_config overrides the sharding, and has no core_grid")
    slices = slices_of("the slice config", slice_config)
    if slices and slices[0] is not SliceType.L1Full and not window.is_pointwise:
        check_slices("the slice config", slices, window)
        if source.memory_config != MemoryConfig():
            card_limit(f"the slice config slices through DRAM, so input_tensor must be interleaved there, got {source}")

    packer = None
    if compute_config and compute_config.packer_l1_acc:
        packer = DataType.FLOAT32 if compute_config.fp32_dest_acc_en else DataType.BFLOAT16
    problem = Problem(
        source, window, filters.out_channels, filters.groups, filters.transposed, has_bias,
        weights_dtype, dtype or source.dtype, packer, Settings._make(_settings(config)),
    )  # fmt: skip
    spec, needs_tables, objection = place_conv(problem, memory_config, slices, room)
    if objection:
        card_warning(objection)
    wide = source.dtype is weights_dtype is DataType.FLOAT32
    arithmetic = card_arithmetic(compute_config, source.dtype, weights_dtype, MathFidelity.HiFi4, wide)
    kernel = Convolution(window, filters.groups, replicate, arithmetic, fused_activation(config.activation), spec)
    steps = [HALO, Run("product", "conv2d", config=problem)] if needs_tables else [Run("product", "matmul")]
    return Plan(spec, kernel.run, steps, rounded=True)


def _convolve(
    tensors: tuple[Tensor, Tensor, Tensor | None],
    device: MeshDevice,
    window: Window,
    filters: Filters,
    options: Options,
) -> tuple[Tensor, Parameters]:
    hint("dtype", options.dtype, DataType)
    hint("conv_config", options.config, Conv2dConfig)
    hint("compute_config", options.compute_config, DeviceComputeKernelConfig)
    hint("memory_config", options.memory_config, MemoryConfig)
    config, (given, weight, bias) = options.config, tensors
    images = on_device("input_tensor", given, device)
    source, room = images.spec, Room.of(device_of([images], device))
    if window.is_pointwise and config.shard_layout is not TensorMemoryLayout.WIDTH_SHARDED:
        window = window.over_rows(source)
    weight = prepared_weight(weight, filters, device, config.weights_dtype)
    bias = None if bias is None else prepared_bias(bias, filters.out_channels, device, weight.dtype)
    plan = conv_plan(source, weight.dtype, bias is not None, window, filters, options, room)
    if HALO in plan.steps and not config.config_tensors_in_dram:
        require_l1_small(device, ", or set conv_config.config_tensors_in_dram")
    result = launch_plan(plan, [images, weight, bias])
    if config.deallocate_activation and _is_consumed(source, window):
        given.deallocate(force=True)
    return result, (weight, bias)


def _is_consumed(source: TensorSpec, window: Window) -> bool:
    """Whether `deallocate_activation` frees the input itself. The card may read it in place, or free only a copy."""
    memory, rows = source.memory_config, source.layout is Layout.ROW_MAJOR
    if memory.memory_layout is TensorMemoryLayout.WIDTH_SHARDED and rows and not window.is_padded:
        return False
    is_flat = rows or source.dims[-2] % TILE_SIZE == 0 or math.prod(source.dims[:-2]) == 1
    return is_flat and memory.buffer_type is not BufferType.DRAM


def _returned(
    result: tuple[Tensor, Parameters], size: S, with_size: bool, with_parameters: bool
) -> Tensor | tuple[Tensor, S] | tuple[Tensor, Parameters] | tuple[Tensor, S, Parameters]:
    output, parameters = result
    if with_size:
        return (output, size, parameters) if with_parameters else (output, size)
    return result if with_parameters else output


@register_operation("ttnn.conv2d", golden=conv2d_golden, pure=True, writes="input_tensor")
def conv2d(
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
    dilation: Sequence[int] = (1, 1),
    groups: int = 1,
    dtype: DataType | None = None,
    bias_tensor: Tensor | None = None,
    conv_config: Conv2dConfig | None = None,
    compute_config: DeviceComputeKernelConfig | None = None,
    memory_config: MemoryConfig | None = None,
    slice_config: Op2DSliceConfig | None = None,
    return_output_dim: bool = False,
    return_weights_and_bias: bool = False,
) -> Tensor | tuple[Tensor, Size] | tuple[Tensor, Parameters] | tuple[Tensor, Size, Parameters]:
    """Convolve NHWC images with an OIHW weight, or with one that is prepared. The default fidelity is HiFi4.

    The result is `[1, 1, N × H × W, out_channels]`, followed if asked by its `(H, W)` and by the prepared
    `(weight, bias)`, which later calls should be given. `padding` is (height, width) or (top, bottom, left, right).

    An input in L1 gives a result that is sharded there. An input in DRAM or on the host is worked on in slices, unless
    `slice_config` is `Conv2dL1FullSliceConfig`; the result is then in DRAM, and in tiles if one slice was enough.

    A 1×1 convolution is a matmul of all the input's rows. Its result is in tiles, and in DRAM if the input is
    interleaved and no `shard_layout` is given.
    """
    window = window_of((batch_size, input_height, input_width, in_channels), kernel_size, stride, padding, dilation)
    result = _convolve(
        (input_tensor, weight_tensor, bias_tensor), device, window, filters_of(window, out_channels, groups),
        Options(dtype, conv_config or _DEFAULT, compute_config, memory_config, slice_config),
    )  # fmt: skip
    return _returned(result, window.output_size, return_output_dim, return_weights_and_bias)


@register_operation("ttnn.conv1d", golden=conv1d_golden, pure=True, writes="input_tensor")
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
    window = window_of(image, (1, kernel_size), (1, stride), (0, 0, *pair(sides, "padding", 0)), (1, dilation))
    result = _convolve(
        (input_tensor, weight_tensor, bias_tensor), device, window, filters_of(window, out_channels, groups),
        Options(dtype, conv_config or _DEFAULT, compute_config, memory_config, slice_config or Op2DL1FullSliceConfig),
    )  # fmt: skip
    return _returned(result, window.across.count, return_output_dim, return_weights_and_bias)


@register_operation("ttnn.conv_transpose2d", golden=conv_transpose2d_golden, pure=True, writes="input_tensor")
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
    below, beside = pair(output_padding, "output_padding", 0)
    window = forward._replace(down=forward.down.transposed(below), across=forward.across.transposed(beside))
    filters = filters_of(window, out_channels, groups, True, bool(mirror_kernel))
    result = _convolve(
        (input_tensor, weight_tensor, bias_tensor), device, window, filters,
        Options(dtype, conv_config or _DEFAULT, compute_config, memory_config, dram_slice_config),
    )  # fmt: skip
    return _returned(result, window.output_size, return_output_dim, return_weights_and_bias)
