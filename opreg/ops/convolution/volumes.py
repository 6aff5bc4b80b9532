"""Convolution in three dimensions, on NDHWC volumes."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from opreg.api import Card, CardTensor, Plan, cached_rule, card_warning, device_of, launch_plan, register_operation
from opreg.device import MeshDevice
from opreg.errors import OpError
from opreg.ops.convolution import on_card
from opreg.ops.convolution.configs import Conv3dConfig
from opreg.ops.convolution.correlation import correlation
from opreg.ops.convolution.sliding import Path
from opreg.ops.convolution.volume_steps import VolumeProgram, prepared_weight
from opreg.ops.host.transfer import staged, to_device
from opreg.ops.programs import layouts
from opreg.ops.rules import checks, placement
from opreg.ops.rules.arithmetic import card_arithmetic
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.engine import Blocks, pack
from opreg.ops.rules.mapping import Activation
from opreg.ops.rules.windows import Axis, per_axis
from opreg.tensor import (
    FLOATS,
    TILE_SIZE,
    Array,
    DataType,
    Dims,
    Held,
    Layout,
    MemoryConfig,
    Tensor,
    TensorSpec,
    round_up,
)

__all__ = ["conv3d", "prepare_conv3d_weights"]

_three = functools.partial(per_axis, with_depth=True)


def _by_tap(weight: Array, groups: int, channels: int) -> Array:
    """PyTorch's weight as `[taps, channels, outputs]`, with zeros between groups and for padded channels."""
    outputs, each = weight.shape[:2]
    dense = np.zeros((math.prod(weight.shape[2:]), channels, outputs), weight.dtype)
    for group, part in enumerate(np.split(weight.reshape(outputs, each, len(dense)), groups)):
        dense[:, group * each :, group * len(part) :][:, :each, : len(part)] = part.T
    return dense


def _check_groups(dims: Dims, groups: int) -> None:
    if len(dims) != 5 or groups < 1 or dims[0] % groups:
        raise OpError(f"weight_tensor must be [O, C / groups, D, H, W] in {groups} equal groups, got {list(dims)}")


def _block_size(block: int, channels: int) -> int:
    if block < 0 or not channels or channels % (block or channels):
        raise OpError(f"C_in_block is {block}, and must be 0 or divide the {channels} channels")
    return block or channels


def _block_and_dilation(config: Conv3dConfig | None, dilation: Sequence[int], channels: int) -> tuple[int, Dims]:
    """The block of channels that the weight was prepared for, and the dilation."""
    if config is None:
        return (0 if channels % TILE_SIZE else TILE_SIZE), _three(dilation, "dilation")
    return config.C_in_block, _three(config.dilation if tuple(dilation) == (1, 1, 1) else dilation, "dilation")


@cached_rule
def conv3d_weights_plan(weight: TensorSpec, on_host: bool, groups: int, C_in_block: int, alignment: int) -> Plan:
    dims = weight.dims
    _check_groups(dims, groups)
    checks.require_values("weight_tensor", weight)
    if alignment < 1:
        raise OpError(f"alignment must be at least 1, got {alignment}")
    channels, taps = round_up(dims[1] * groups, alignment), math.prod(dims[2:])
    block = _block_size(C_in_block, channels)
    spec = weight.replace(shape=(taps * channels, dims[0]), layout=Layout.ROW_MAJOR)

    def kernel(weight: Array) -> Array:
        return _by_tap(weight, groups, channels).reshape(taps, -1, block, dims[0]).swapaxes(0, 1).reshape(spec.dims)

    return Plan(spec, kernel, lambda card, x: prepared_weight(card, x, on_host, groups, channels, block), rounded=True)


def _prepare_golden(weight_tensor: Array, groups: int, C_in_block: int, alignment: int) -> Any:
    outputs, each = weight_tensor.shape[:2]
    dense = np.einsum("gf,gocn->nfcgo", np.eye(groups), weight_tensor.reshape(groups, outputs // groups, each, -1))
    dense = np.pad(dense.reshape(-1, groups * each, outputs), [(0, 0), (0, -groups * each % alignment), (0, 0)])
    return np.concatenate(np.split(dense, dense.shape[1] // C_in_block if C_in_block else 1, 1)).reshape(-1, outputs)


@register_operation("ttnn.experimental.prepare_conv3d_weights", golden=_prepare_golden, pure=True, writes=())
def prepare_conv3d_weights(
    *,
    weight_tensor: Tensor,
    groups: int = 1,
    C_in_block: int = 32,
    alignment: int = 32,
    device: MeshDevice | None = None,
) -> Tensor:
    """PyTorch's weight as a row-major matrix: for each block of channels, for each tap, a row for each channel."""
    plan = conv3d_weights_plan(weight_tensor.spec, weight_tensor.device() is None, groups, C_in_block, alignment)
    return launch_plan(plan, [staged(weight_tensor, device) if device else weight_tensor])


class Options(NamedTuple):
    kernel_size: Sequence[int]
    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]
    padding_mode: str
    output_channels: int
    groups: int
    config: Conv3dConfig | None
    dtype: DataType
    memory_config: MemoryConfig | None
    compute_kernel_config: DeviceComputeKernelConfig | None


@cached_rule
def conv3d_plan(
    source: TensorSpec, weight: TensorSpec, on_host: bool, bias: TensorSpec | None, options: Options
) -> Plan:
    checks.require_layout("input_tensor", source, Layout.ROW_MAJOR)
    checks.require_dtype("input_tensor", source, FLOATS)
    checks.require_rank("input_tensor", source, "N", "D", "H", "W", "C")
    if options.padding_mode not in ("zeros", "replicate"):
        raise OpError(f"padding_mode must be 'zeros' or 'replicate', got {options.padding_mode!r}")
    batch, *volume, channels = source.dims
    block, gaps = _block_and_dilation(options.config, options.dilation, channels)
    sides, steps = _three(options.kernel_size, "kernel_size"), _three(options.stride, "stride")
    margins, outputs, groups = _three(options.padding, "padding", 0), options.output_channels, options.groups
    block, taps, is_raw = _block_size(block, channels), math.prod(sides), len(weight.dims) == 5
    if is_raw:
        _check_groups(weight.dims, groups)
        fits = (weight.dims[0], *weight.dims[2:]) == (outputs, *sides) and weight.dims[1] * groups <= channels
    else:
        fits = weight.dims[-2:] == (taps * channels, outputs) and math.prod(weight.dims[:-2]) == 1
    if not fits:
        raise OpError(
            f"weight_tensor has shape {list(weight.dims)}, which does not take {channels} channels "
            f"to {outputs} with kernel_size {list(sides)}"
        )
    if bias is not None and (bias.dims[-1:] != (outputs,) or not bias.volume):
        raise OpError(f"bias_tensor has shape {list(bias.dims)}, and must be a row of {outputs}")
    axes = list(map(Axis, volume, sides, steps, gaps, margins, margins))
    if min(axis.count for axis in axes) < 1:
        raise OpError(f"kernel_size {list(sides)} with dilation {list(gaps)} does not fit in the padded {volume}")
    shape = batch, *(axis.count for axis in axes), outputs
    spec = placement.output_spec(source, options.memory_config or MemoryConfig(), shape=shape, dtype=options.dtype)
    spec = spec.replace(padded_shape=(*shape[:-1], round_up(outputs, TILE_SIZE)))
    arithmetic = card_arithmetic(options.compute_kernel_config, source.dtype, weight.dtype)
    repeats_edge = options.padding_mode == "replicate"
    correlate = correlation(tuple(axes), repeats_edge, 1, arithmetic, Activation(), spec.dtype)

    def operands(weights: Held, bias: Held | None) -> tuple[Held, Held | None]:
        if is_raw:
            matrix: Held = _by_tap(np.asarray(weights), groups, channels).reshape(-1, outputs)
        else:
            by_tap = np.arange(taps * channels).reshape(-1, taps, block).swapaxes(0, 1).ravel()
            matrix = weights.reshape(-1, outputs)[by_tap]
        return matrix, None if bias is None else bias.reshape(-1, outputs)[0]

    def kernel(values: Held, weights: Held, bias: Held | None) -> Held:
        return correlate(values, *operands(weights, bias)).reshape(shape)

    def card_kernel(runs: object, values: Held, weights: Held, bias: Held | None) -> Array:
        """A core sums each block of channels, and the packer adds up their sums."""
        engine, parts = arithmetic.engine, program.parts
        order = np.arange(taps * channels).reshape(taps, parts, -1).swapaxes(0, 1).reshape(parts, -1)
        blocks = Blocks(dtype=program.partial_dtype, packer_l1_acc=True, is_left_in_l1=True)
        path = Path.through(source.dims[:4], [axis.pixels_at(axis.taps(), repeats_edge) for axis in axes])
        sums = on_card.Product(engine, order, blocks, source.dtype).of(values, path, *operands(weights, bias))
        return pack(engine.unpack(pack(sums, blocks.dtype)).reshape(shape), spec.dtype)

    compute = options.compute_kernel_config or DeviceComputeKernelConfig()
    least = TILE_SIZE if taps % 2 else TILE_SIZE // 2  # channels that make a window whole tiles
    config = options.config or Conv3dConfig(C_in_block=0 if channels % least else least, C_out_block=TILE_SIZE)
    program = VolumeProgram(source, axes, outputs, config, bias is not None, compute)
    if options.config:
        program.check()
    elif channels % least:
        card_warning(f"input_tensor has {channels} channels; with no config the card takes a multiple of {least}")

    def program_steps(card: Card, x: CardTensor, matrix: CardTensor, bias: CardTensor | None) -> CardTensor:
        if is_raw:
            matrix = prepared_weight(card, matrix, on_host, groups, channels, block)
        elif on_host:
            matrix = card.allocate(weight)
        matrix = layouts.to_layout(card, matrix, Layout.TILE)
        return card.run(program.run(card), [x, matrix, bias], spec)

    return Plan(spec, kernel, program_steps, rounded=True, packed=True, card_kernel=card_kernel)


def _golden(
    *, input_tensor: Array, weight_tensor: Array, bias_tensor: Array | None, config: Conv3dConfig | None,
    kernel_size: Any, stride: Any, padding: Any, dilation: Any, padding_mode: str, groups: int,
) -> Any:  # fmt: skip
    channels = input_tensor.shape[-1]
    block, gaps = _block_and_dilation(config, dilation, channels)
    if weight_tensor.ndim == 5:
        weight_tensor = _prepare_golden(weight_tensor, groups, block, channels)
    margins = [(0, 0), *((each, each) for each in padding), (0, 0)]
    padded = np.pad(input_tensor.astype(np.float64), margins, "constant" if padding_mode == "zeros" else "edge")
    reach = (np.array(kernel_size) - 1) * gaps + 1
    windows = np.lib.stride_tricks.sliding_window_view(padded, tuple(reach), (1, 2, 3))
    windows = windows[tuple(slice(None, None, step) for step in (1, *stride, 1, *gaps))]
    windows = windows.reshape(*windows.shape[:4], -1, block or channels, math.prod(kernel_size)).mT
    result = windows.reshape(*windows.shape[:4], -1) @ weight_tensor.reshape(-1, weight_tensor.shape[-1])
    return result if bias_tensor is None else result + bias_tensor.ravel()[: result.shape[-1]]


@register_operation("ttnn.experimental.conv3d", golden=_golden, pure=True, writes=())
def conv3d(
    *,
    input_tensor: Tensor,
    weight_tensor: Tensor,
    device: MeshDevice | None = None,
    bias_tensor: Tensor | None = None,
    config: Conv3dConfig | None = None,
    dtype: DataType,
    output_channels: int,
    kernel_size: Sequence[int],
    stride: Sequence[int] = (1, 1, 1),
    padding: Sequence[int] = (0, 0, 0),
    dilation: Sequence[int] = (1, 1, 1),
    padding_mode: str = "zeros",
    groups: int = 1,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """PyTorch's `conv3d` on row-major `[N, D, H, W, C]`, with its weight or one from `prepare_conv3d_weights`."""
    device, window = device or device_of([input_tensor]), (kernel_size, stride, padding, dilation, padding_mode)
    options = Options(*window, output_channels, groups, config, dtype, memory_config, compute_kernel_config)
    on_host = weight_tensor.device() is None
    plan = conv3d_plan(input_tensor.spec, weight_tensor.spec, on_host, checks.spec_of(bias_tensor), options)
    bias = None if bias_tensor is None else to_device(bias_tensor, device)
    return launch_plan(plan, [input_tensor, staged(weight_tensor, device), bias])
