"""Convolutions. Images are NHWC, and a result is flattened to `[1, 1, N × H × W, C]`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias, TypeVar

from opreg.config import cached_rule, card_limit
from opreg.decorators import register_operation
from opreg.device import MeshDevice
from opreg.errors import OpError
from opreg.launch import device_of, launch_op, release
from opreg.ops.checks import hint, require_dtype
from opreg.ops.compute_config import DeviceComputeKernelConfig, MathFidelity
from opreg.ops.convolution.configs import Conv2dConfig, Op2DL1FullSliceConfig, Op2DSliceConfig, PaddingMode
from opreg.ops.convolution.kernel import Convolution
from opreg.ops.convolution.placement import Cores, cores_for, is_sliced, require_l1_small
from opreg.ops.convolution.reference import conv1d_golden, conv2d_golden, conv_transpose2d_golden
from opreg.ops.convolution.weights import Filters, filters_of, on_device, prepared_bias, prepared_weight
from opreg.ops.convolution.windows import Window, pair, window_of
from opreg.ops.eltwise.activations import fused_activation
from opreg.ops.products.arithmetic import card_arithmetic
from opreg.ops.products.division import BLOCK, HEIGHT, WIDTH
from opreg.tensor import (
    TILE_SIZE,
    BufferType,
    CoreCoord,
    CoreRangeSet,
    DataType,
    Layout,
    MemoryConfig,
    ShardOrientation,
    Tensor,
    TensorMemoryLayout,
    TensorSpec,
    round_up,
)

Parameters: TypeAlias = tuple[Tensor, Tensor | None]
Size: TypeAlias = tuple[int, int]
S = TypeVar("S")
_DEFAULT = Conv2dConfig()
_TILE = TILE_SIZE, TILE_SIZE
_INPUT_DTYPES = DataType.BFLOAT16, DataType.FLOAT32, DataType.BFLOAT8_B


class Sharding(NamedTuple):
    """What a `Conv2dConfig` says of the output's cores."""

    kind: TensorMemoryLayout | None
    reshard: bool
    grid: CoreRangeSet | None
    transposed: bool
    block_height: int


def _is_matmul(window: Window) -> bool:
    return all(axis[1:] == (1, 1, 1, 0, 0, 1) for axis in (window.down, window.across))


def _cores(source: TensorSpec, window: Window, size: Size, asked: Sharding, grid: CoreCoord) -> Cores | None:
    """The cores that compute the output, and keep it. `None` if it is a matmul of interleaved tensors."""
    held = Cores.holding(source)
    kind = asked.kind or (held.kind if held else None)
    if asked.grid is not None and kind is not None:
        return Cores(kind, asked.grid, ShardOrientation(int(asked.transposed and kind is BLOCK)))
    if held and not asked.reshard:
        return held
    if kind is None and _is_matmul(window):
        return None

    def cores(kind: TensorMemoryLayout) -> Cores:
        width = window.channels if kind is BLOCK and _is_matmul(window) else size[1]
        blocks = kind is not WIDTH and asked.block_height % TILE_SIZE == 0
        unit = (blocks and asked.block_height) or TILE_SIZE, TILE_SIZE
        return cores_for(kind, (size[0], width), unit, grid, asked.transposed)

    def l1_needed(candidate: Cores) -> int:
        """Roughly, in elements: the output shard, a block of the weight, and blocks of unfolded input."""
        height, width = candidate.shard_shape(size, _TILE)
        unit = TILE_SIZE if candidate.kind is WIDTH or source.layout is Layout.TILE else 8
        parts = cores_for(candidate.kind, (1, window.channels), (1, max(unit, 16)), grid)
        channels = round_up(-(-window.channels // parts.cuts()[1]), unit)
        depth = round_up(channels * (window.taps if candidate.kind is WIDTH else window.across.kernel), TILE_SIZE)
        return 2 * height * width + depth * (width + 3 * TILE_SIZE)

    return cores(kind) if kind else min(map(cores, (HEIGHT, BLOCK, WIDTH)), key=l1_needed)


@cached_rule
def _output_spec(
    source: TensorSpec,
    window: Window,
    out_channels: int,
    dtype: DataType | None,
    layout: Layout,
    memory_config: MemoryConfig | None,
    sliced: bool | None,
    asked: Sharding,
    grid: CoreCoord,
) -> TensorSpec:
    require_dtype("input_tensor", source, _INPUT_DTYPES)
    size, is_matmul = (window.positions, out_channels), _is_matmul(window)
    spec = TensorSpec((1, 1, *size), dtype or source.dtype, Layout.TILE)
    if layout is Layout.ROW_MAJOR and spec.dtype.is_block_float and not is_matmul:
        raise OpError(f"conv_config.output_layout is ROW_MAJOR, which dtype {spec.dtype.label} cannot have")
    if sliced is None:
        sliced = source.memory_config.buffer_type is BufferType.DRAM
    if sliced and not is_matmul:
        return spec
    if layout is Layout.ROW_MAJOR and not is_matmul:
        spec = spec.replace(layout=layout)
    if memory_config is not None and (memory_config.shard_spec or not memory_config.is_sharded()):
        return spec.replace(memory_config=memory_config)
    if memory_config is not None:
        asked = asked._replace(kind=memory_config.memory_layout, reshard=True)
    cores = _cores(source, window, size, asked, grid)
    if cores is None:
        return spec
    padded = 1, 1, round_up(size[0], TILE_SIZE), round_up(size[1], TILE_SIZE)
    return spec.replace(memory_config=cores.memory_config(size, _TILE), padded_shape=padded)


def _convolve(
    tensors: tuple[Tensor, Tensor, Tensor | None],
    device: MeshDevice,
    window: Window,
    filters: Filters,
    dtype: DataType | None,
    config: Conv2dConfig | None,
    compute_config: DeviceComputeKernelConfig | None,
    memory_config: MemoryConfig | None,
    slice_config: Op2DSliceConfig | None,
) -> tuple[Tensor, Parameters]:
    hint("dtype", dtype, DataType)
    hint("conv_config", config, Conv2dConfig)
    hint("compute_config", compute_config, DeviceComputeKernelConfig)
    hint("memory_config", memory_config, MemoryConfig)
    config, (given, weight, bias) = config or _DEFAULT, tensors
    images = on_device("input_tensor", given, device)
    source, grid = images.spec, device_of([images], device).chip.grid
    window.check(source)
    replicate = config.padding_mode is PaddingMode.Replicate
    if replicate and filters.transposed:
        raise OpError("conv_config.padding_mode is Replicate, and a transposed convolution pads with Zeros")
    overridden = config.override_sharding_config or config.override_output_sharding_config
    if overridden and config.core_grid is None:
        card_limit("conv_config overrides the sharding, and has no core_grid")
    asked = Sharding(
        config.shard_layout,
        config.reshard_if_not_optimal,
        config.core_grid if overridden else None,
        config.transpose_shards,
        config.act_block_h_override,
    )
    sliced = None if _is_matmul(window) else is_sliced("the slice config", slice_config, source, window)
    spec = _output_spec(
        source, window, filters.out_channels, dtype, config.output_layout, memory_config, sliced, asked, grid
    )
    if not (config.config_tensors_in_dram or _is_matmul(window) or _may_fold(source, window, config)):
        require_l1_small(device, ", or set conv_config.config_tensors_in_dram")

    weight = prepared_weight(weight, filters, device, config.weights_dtype)
    bias = None if bias is None else prepared_bias(bias, filters.out_channels, device, weight.dtype)
    wide = source.dtype is weight.dtype is DataType.FLOAT32
    arithmetic = card_arithmetic(compute_config, source.dtype, weight.dtype, MathFidelity.HiFi4, wide)
    kernel = Convolution(window, filters.groups, replicate, arithmetic, fused_activation(config.activation), spec)
    result = launch_op(kernel.run, [images, weight] if bias is None else [images, weight, bias], spec, rounded=True)
    if config.deallocate_activation and source.memory_config.buffer_type is not BufferType.DRAM:
        release(given)
    return result, (weight, bias)


def _may_fold(source: TensorSpec, window: Window, config: Conv2dConfig) -> bool:
    """Whether the windows do not overlap, so that the card can make a matmul of the call."""
    tiled = all(axis.kernel == axis.stride for axis in (window.down, window.across))
    wanted = config.enable_kernel_stride_folding
    return tiled and (source.memory_config.buffer_type is BufferType.DRAM if wanted is None else wanted)


def _returned(
    result: tuple[Tensor, Parameters], size: S, with_size: bool, with_parameters: bool
) -> Tensor | tuple[Tensor, S] | tuple[Tensor, Parameters] | tuple[Tensor, S, Parameters]:
    output, parameters = result
    if with_size:
        return (output, size, parameters) if with_parameters else (output, size)
    return result if with_parameters else output


@register_operation("ttnn.conv2d", golden=conv2d_golden)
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
    `slice_config` is `Conv2dL1FullSliceConfig`; the result is then in DRAM and in tiles, whatever else was asked.
    """
    window = window_of((batch_size, input_height, input_width, in_channels), kernel_size, stride, padding, dilation)
    result = _convolve(
        (input_tensor, weight_tensor, bias_tensor), device, window, filters_of(window, out_channels, groups),
        dtype, conv_config, compute_config, memory_config, slice_config,
    )  # fmt: skip
    return _returned(result, window.output_size, return_output_dim, return_weights_and_bias)


@register_operation("ttnn.conv1d", golden=conv1d_golden)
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
    return_output_dim: bool = False,
    return_weights_and_bias: bool = False,
) -> Tensor | tuple[Tensor, int] | tuple[Tensor, Parameters] | tuple[Tensor, int, Parameters]:
    """`conv2d` for `[N, L, C]` sequences and an `[O, I, K]` weight, always in L1. `padding` may be (left, right)."""
    sides = padding if isinstance(padding, Sequence) else (padding, padding)
    image = batch_size, 1, input_length, in_channels
    window = window_of(image, (1, kernel_size), (1, stride), (0, 0, *pair(sides, "padding", 0)), (1, dilation))
    result = _convolve(
        (input_tensor, weight_tensor, bias_tensor), device, window, filters_of(window, out_channels, groups),
        dtype, conv_config, compute_config, memory_config, Op2DL1FullSliceConfig,
    )  # fmt: skip
    return _returned(result, window.across.count, return_output_dim, return_weights_and_bias)


@register_operation("ttnn.conv_transpose2d", golden=conv_transpose2d_golden)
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
    """The transpose of `conv2d`, with an IOHW weight. Without `mirror_kernel` the weight is already mirrored."""
    forward = window_of((batch_size, input_height, input_width, in_channels), kernel_size, stride, padding, dilation)
    below, beside = pair(output_padding, "output_padding", 0)
    window = forward._replace(down=forward.down.transposed(below), across=forward.across.transposed(beside))
    filters = filters_of(window, out_channels, groups, True, bool(mirror_kernel))
    result = _convolve(
        (input_tensor, weight_tensor, bias_tensor), device, window, filters,
        dtype, conv_config, compute_config, memory_config, dram_slice_config,
    )  # fmt: skip
    return _returned(result, window.output_size, return_output_dim, return_weights_and_bias)
