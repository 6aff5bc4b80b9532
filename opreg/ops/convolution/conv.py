"""`conv2d`, on which the other convolutions are built. Images are NHWC, and a result is `[1, 1, N × H × W, C]`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

from opreg.api import Plan, cached_rule, card_limit, card_warning, device_of, launch_plan, register_operation
from opreg.device import MeshDevice
from opreg.device.chips import Chip
from opreg.errors import OpError
from opreg.ops.convolution import on_card
from opreg.ops.convolution.blocks import Problem
from opreg.ops.convolution.configs import Conv2dConfig, Op2DSliceConfig, PaddingMode, SliceType, check_slices
from opreg.ops.convolution.conv_layout import (
    check_placement,
    configured,
    folded,
    in_slice,
    is_sliced,
    output_spec,
    slicer,
)
from opreg.ops.convolution.conv_steps import Convolution, Operands, fold_fault
from opreg.ops.convolution.correlation import correlation
from opreg.ops.convolution.slices import most_slices
from opreg.ops.convolution.weights import (
    Filters,
    Options,
    bias_plan,
    filters_of,
    is_new,
    prepared,
    problem_of,
    weight_plan,
)
from opreg.ops.host.transfer import staged
from opreg.ops.rules.activation_goldens import activated
from opreg.ops.rules.activations import fused_activation
from opreg.ops.rules.arithmetic import card_arithmetic
from opreg.ops.rules.checks import has_shards, hint, require_dtype
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig, MathFidelity
from opreg.ops.rules.engine import engine_of
from opreg.ops.rules.room import Room, require_l1_small, room_of
from opreg.ops.rules.shapes import resized
from opreg.ops.rules.shards import WIDTH
from opreg.ops.rules.windows import Window, window_of
from opreg.tensor import FLOATS, TILE_SIZE, Array, BufferType, DataType, Held, Layout, MemoryConfig, Tensor, TensorSpec

Parameters: TypeAlias = tuple[Tensor, Tensor | None]
Size: TypeAlias = tuple[int, int]
S = TypeVar("S")


@cached_rule
def conv_plan(
    x: TensorSpec,
    weight: TensorSpec,
    has_bias: bool,
    on_host: Operands,
    window: Window,
    filters: Filters,
    options: Options,
    chip: Chip,
    room: Room,
) -> Plan:
    """The convolution with a prepared weight. A card gathers windows and then multiplies; the host needs one kernel."""
    config, dtype = options.conv_config or Conv2dConfig(), options.dtype or x.dtype
    if window.is_pointwise and config.shard_layout is not WIDTH:
        window = window.over_rows(x)
    _check_call(x, window, filters, config, options)
    problem = problem_of(x, window, filters, has_bias, weight.dtype, options, chip)
    spec, steps = _on_card(problem, on_host, options.memory_config, options.slice_config, room)
    is_float32 = x.dtype is weight.dtype is DataType.FLOAT32
    arithmetic = card_arithmetic(options.compute_config, x.dtype, weight.dtype, MathFidelity.HiFi4, is_float32)
    activation, repeats_edge = fused_activation(config.activation), config.padding_mode is PaddingMode.Replicate
    correlate = correlation(window.axes, repeats_edge, filters.groups, arithmetic, activation, dtype)

    def kernel(values: Held, weight: Held, bias: Held | None) -> Held:
        return correlate(window.images(values), weight[0, 0], bias).reshape(spec.dims)

    engine, dtypes = engine_of(options.compute_config, MathFidelity.HiFi4, is_float32, True), (weight.dtype, dtype)
    card_kernel = partial(on_card.convolution, window, repeats_edge, filters.groups, engine, activation, dtypes)
    return Plan(spec, kernel, steps, rounded=True, packed=True, card_kernel=card_kernel)


def _on_card(
    given: Problem, on_host: Operands, wanted: MemoryConfig | None, slices: Op2DSliceConfig | None, room: Room
) -> tuple[TensorSpec, Convolution]:
    """The output's spec and the steps. The spec is that for an empty L1, though the slices follow what is free."""
    if wanted is not None and wanted.is_sharded() and not has_shards(wanted):
        given, wanted = configured(given, shard_layout=wanted.memory_layout, reshard_if_not_optimal=True), None
    problem = folded(given)
    if problem is not given and (fault := fold_fault(given)):
        card_warning(f"the card folds the stride into the channels (conv_config.enable_kernel_stride_folding): {fault}")
    slices_for, layout, count = slicer(problem, slices), problem.config.output_layout, None
    if is_sliced(given, slices) and not problem.is_matmul:
        if slices and slices.num_slices > (most := most_slices(problem.window, slices.slice_type, layout)):
            card_warning(f"the slice config has {slices.num_slices} slices, and the output has room for {most}")
        parts = slices_for(room.l1)
        count = max(len(parts), slices.num_slices if slices else 0) if parts else problem.window.positions
        count = None if count == 1 and problem.is_transposed and slices else count  # it is left in L1
        if parts and count:
            check_placement(in_slice(problem, parts[-1]) if count > 1 else problem)
    spec = output_spec(problem, wanted, count)
    if count is None:
        check_placement(problem)
    if not problem.is_matmul and not problem.config.config_tensors_in_dram:
        require_l1_small(room, ", or set conv_config.config_tensors_in_dram")
    return spec, Convolution(given, slices, wanted, on_host, _is_consumed(given.source, given.window), slices_for)


def _check_call(x: TensorSpec, window: Window, filters: Filters, config: Conv2dConfig, options: Options) -> None:
    hint("dtype", options.dtype, DataType)
    hint("compute_config", options.compute_config, DeviceComputeKernelConfig)
    hint("memory_config", options.memory_config, MemoryConfig)
    hint("the slice config", slices := options.slice_config, Op2DSliceConfig)
    window.check(x)
    require_dtype("input_tensor", x, FLOATS)
    if config.padding_mode is PaddingMode.Replicate and filters.transposed:
        raise OpError("conv_config.padding_mode is Replicate, and a transposed convolution pads with Zeros")
    if (config.override_sharding_config or config.override_output_sharding_config) and config.core_grid is None:
        card_limit("conv_config overrides the sharding, and has no core_grid")
    if slices and slices.slice_type is not SliceType.L1Full and not window.is_pointwise:
        check_slices("the slice config", slices, window.output_size)
        if x.memory_config != MemoryConfig():
            card_limit(f"the slice config slices through DRAM, so input_tensor must be interleaved there, got {x}")


def convolve(
    given: Tensor, parameters: Parameters, device: MeshDevice, window: Window, filters: Filters, options: Options
) -> tuple[Tensor, Parameters]:
    """The output, and the prepared weight and bias. All is planned first, so a refused call prepares nothing."""
    hint("conv_config", config := options.conv_config, Conv2dConfig)
    weight, bias = parameters
    for_weight = weight_plan(weight.spec, filters, config.weights_dtype if config else None)
    for_bias = None if bias is None else bias_plan(bias.spec, bool(bias.device()), filters, for_weight.specs.dtype)
    on_host = Operands(given.device() is None, is_new(weight, for_weight), is_new(bias, for_bias))
    x = staged(given, device)
    room = room_of(device_of([x], device))
    plan = conv_plan(x.spec, for_weight.specs, bias is not None, on_host, window, filters, options, device.chip, room)

    matrix = prepared(weight, for_weight, device)
    row = None if bias is None or for_bias is None else prepared(bias, for_bias, device)
    output = launch_plan(plan, [x, matrix, row])
    if config and config.deallocate_activation and _is_consumed(x.spec, window):
        given.deallocate(force=True)
    return output, (matrix, row)


def _is_consumed(x: TensorSpec, window: Window) -> bool:
    """Whether `deallocate_activation` frees the input itself. The card may read it in place, or free only a copy."""
    memory, in_rows = x.memory_config, x.layout is Layout.ROW_MAJOR
    if memory.memory_layout is WIDTH and in_rows and not window.is_padded:
        return False
    is_flat = in_rows or x.dims[-2] % TILE_SIZE == 0 or math.prod(x.dims[:-2]) == 1
    return is_flat and memory.buffer_type is not BufferType.DRAM


def as_asked(
    output: Tensor, size: S, parameters: Parameters, with_size: bool, with_parameters: bool
) -> Tensor | tuple[Tensor, S] | tuple[Tensor, Parameters] | tuple[Tensor, S, Parameters]:
    """What a convolution returns, for its `return_output_dim` and `return_weights_and_bias`."""
    if with_size:
        return (output, size, parameters) if with_parameters else (output, size)
    return (output, parameters) if with_parameters else output


def looks_prepared(weight: Array, window: Window) -> bool:
    """How a golden, which sees no layout, tells a prepared matrix from a weight of one channel."""
    return weight.shape[:2] == (1, 1) and weight.size > window.taps


def conv2d_golden(**call: Any) -> Any:
    """A sum over the kernel's taps, in float64. Unlike the op, it takes one number for a height and a width."""
    defaults = {"kernel_size": None, "stride": 1, "padding": 0, "dilation": 1}
    sizes = [(each, each) if isinstance(each, int) else each for each in map(call.get, defaults, defaults.values())]
    window = window_of([call[name] for name in ("batch_size", "input_height", "input_width", "in_channels")], *sizes)
    (_, inputs, down, across), outputs, groups = window, call["out_channels"], call.get("groups") or 1
    weight, bias, config = call["weight_tensor"], call.get("bias_tensor"), call.get("conv_config") or Conv2dConfig()
    if looks_prepared(weight, window):
        weight = weight.reshape(window.taps, -1, weight.shape[-1]).T
    weight = resized(weight.reshape(*weight.shape[:2], -1), (outputs, inputs // groups, window.taps)).T
    taps = weight.astype(np.float64).reshape(down.kernel, across.kernel, -1, groups, outputs // groups)
    padding = [(0, 0), (down.before, down.after), (across.before, across.after), (0, 0)]
    mode: Any = "edge" if config.padding_mode is PaddingMode.Replicate else "constant"
    images = np.pad(window.images(call["input_tensor"]), padding, mode)

    def term(i: int, j: int) -> Any:
        seen = images[:, i * down.dilation :: down.stride, j * across.dilation :: across.stride]
        seen = seen[:, : down.count, : across.count].reshape(window.positions, groups, -1)
        return np.einsum("pgi,igo->pgo", seen, taps[i, j], optimize=True).reshape(1, 1, -1, outputs)

    bias = None if bias is None else bias.reshape(1, 1, 1, -1)[..., :outputs]
    out: Any = sum(term(i, j) for i, j in np.ndindex(taps.shape[:2])) + (0 if bias is None else bias)
    out = activated(out, config.activation)
    parameters: Any = taps.reshape(1, 1, -1, outputs), bias
    asked = call.get("return_output_dim", False), call.get("return_weights_and_bias", False)
    return as_asked(out, window.output_size, parameters, *asked)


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
    filters = filters_of(window, out_channels, groups)
    options = Options(dtype, conv_config, compute_config, memory_config, slice_config)
    output, parameters = convolve(input_tensor, (weight_tensor, bias_tensor), device, window, filters, options)
    return as_asked(output, window.output_size, parameters, return_output_dim, return_weights_and_bias)
