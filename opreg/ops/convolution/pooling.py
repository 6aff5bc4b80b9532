"""Pools. Images are NHWC, and a result is flattened to `[1, 1, N × H × W, C]`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opreg.api import card_limit, card_warning, device_of, launch_op, register_operation
from opreg.errors import OpError
from opreg.launch import release
from opreg.ops.convolution.configs import Op2DSliceConfig
from opreg.ops.convolution.placement import Cores, Room, require_l1_small, slices_of
from opreg.ops.convolution.pool_layout import Pool, Wanted, place_pool
from opreg.ops.convolution.reference import adaptive_pool_golden, avg_pool_golden, max_pool_golden
from opreg.ops.convolution.windows import Axis, Window, pair, window_of
from opreg.ops.rules.checks import hint, require_dtype
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.placement import output_spec
from opreg.tensor import (
    FLOATS,
    Array,
    DataType,
    Layout,
    MemoryConfig,
    ShardOrientation,
    Tensor,
    TensorMemoryLayout,
    TensorSpec,
    ceil_div,
)


def _plan(tensor: Tensor, pool: Pool, wanted: Wanted, slice_config: Op2DSliceConfig | None) -> tuple[TensorSpec, bool]:
    """The output's spec, and whether `deallocate_input` reaches `tensor`, rather than a sharded copy or nothing."""
    device, source = device_of([tensor]), tensor.spec
    kinds = MemoryConfig, TensorMemoryLayout, DataType, Layout
    for checked in zip(("memory_config", "applied_shard_scheme", "dtype", "output_layout"), wanted, kinds, strict=True):
        hint(*checked)
    is_plane = source.dims == (pool.window.down.size, pool.window.across.size) and pool.window.channels == 1
    if not is_plane:
        pool.window.check(source)
    slices = slices_of("dram_slice_config", slice_config)
    spec, needs_tables = place_pool(source, pool, wanted, slices, Room.of(device))
    held = Cores.holding(source) if needs_tables else None
    if held and held.orientation is ShardOrientation.COL_MAJOR:
        card_warning("input_tensor is sharded in COL_MAJOR order; the card pools ROW_MAJOR shards")
    if needs_tables and not pool.tables_in_dram:
        require_l1_small(device, "")
    return spec, held is not None


def _launch(kernel: Callable[[Array], Any], tensor: Tensor, specs: Any, deallocate: bool) -> Any:
    result = launch_op(kernel, [tensor], specs)
    if deallocate:
        release(tensor)
    return result


def _with_ceil_mode(window: Window, ceil_mode: bool) -> Window:
    down, across = window.down, window.across
    for axis in (down, across):
        if max(axis.before, axis.after) >= axis.reach:
            raise OpError(f"padding of {max(axis.before, axis.after)} leaves a window of {axis.reach} with no pixel")
    for padding, kernel in (max(down.before, down.after), down.kernel), (across.before, across.kernel):
        if padding > kernel // 2:
            card_limit(f"padding is {padding}, and the card takes at most half the kernel size of {kernel}")
    return window._replace(down=down.rounded_up(), across=across.rounded_up()) if ceil_mode else window


@register_operation("ttnn.max_pool2d", golden=max_pool_golden)
def max_pool2d(
    input_tensor: Tensor,
    batch_size: int,
    input_h: int,
    input_w: int,
    channels: int,
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    ceil_mode: bool = False,
    *,
    memory_config: MemoryConfig | None = None,
    dram_slice_config: Op2DSliceConfig | None = None,
    applied_shard_scheme: TensorMemoryLayout | None = None,
    deallocate_input: bool = False,
    reallocate_halo_output: bool = True,
    return_indices: bool = False,
    dtype: DataType = DataType.BFLOAT16,
    output_layout: Layout = Layout.ROW_MAJOR,
    config_tensor_in_dram: bool = False,
) -> Tensor | list[Tensor]:
    """The largest value in each window, and with `return_indices` its place in its image, as row × width + column.

    The result is sharded in L1. If the call runs in slices, as one too large for L1 does, it is `[N, H, W, C]` in
    DRAM. `reallocate_halo_output` is a speed hint.
    """
    window = window_of((batch_size, input_h, input_w, channels), kernel_size, stride, padding, dilation)
    window = _with_ceil_mode(window, ceil_mode)
    wanted = Wanted(memory_config, applied_shard_scheme, dtype, output_layout)
    spec, frees = _plan(
        input_tensor, Pool(window, config_tensor_in_dram, indexed=return_indices), wanted, dram_slice_config
    )

    def taps(values: Array) -> list[Array]:
        return list(window.each_tap(window.pad(window.images(values).astype(np.float32, copy=False), -np.inf)))

    def largest(values: Array) -> Array:
        return functools.reduce(np.maximum, taps(values)).reshape(spec.dims)

    def with_places(values: Array) -> list[Array]:
        pixels = window.down.size * window.across.size
        places = window.pad(np.arange(pixels).reshape(1, window.down.size, -1, 1), pixels)
        best, first = largest(values), np.array(pixels)
        for tap, place in zip(taps(values), window.each_tap(places), strict=True):
            first = np.minimum(first, np.where((tap == best.reshape(tap.shape)) | np.isnan(tap), place, pixels))
        return [best, first.reshape(spec.dims)]

    index_type = DataType.UINT16 if input_h * input_w < 1 << 16 else DataType.UINT32
    kernel, specs = (with_places, [spec, spec.replace(dtype=index_type)]) if return_indices else (largest, spec)
    result: Tensor | list[Tensor] = _launch(kernel, input_tensor, specs, deallocate_input and frees)
    return result


def _covered(axis: Axis, start: int, stop: int) -> Array:
    """How much of each window along `axis` lies between two places in the padded image."""
    starts = np.arange(axis.count) * axis.stride
    return np.asarray(np.minimum(starts + axis.kernel, stop) - np.maximum(starts, start), np.float32)


@register_operation("ttnn.avg_pool2d", golden=avg_pool_golden)
def avg_pool2d(
    input_tensor: Tensor,
    batch_size: int,
    input_h: int,
    input_w: int,
    channels: int,
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    memory_config: MemoryConfig | None = None,
    dram_slice_config: Op2DSliceConfig | None = None,
    applied_shard_scheme: TensorMemoryLayout | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    deallocate_input: bool = False,
    reallocate_halo_output: bool = True,
    dtype: DataType = DataType.BFLOAT16,
    output_layout: Layout = Layout.ROW_MAJOR,
    config_tensor_in_dram: bool = False,
) -> Tensor:
    """The mean of each window, placed as by `max_pool2d`.

    A window that is the whole image gives an interleaved result, unless the input is a block float.
    `compute_kernel_config` and `reallocate_halo_output` are speed hints.
    """
    hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    hint("divisor_override", divisor_override, int)
    if divisor_override == 0:
        raise OpError("divisor_override must not be 0")
    given = window_of((batch_size, input_h, input_w, channels), kernel_size, stride, padding, (1, 1))
    window = _with_ceil_mode(given, ceil_mode)
    wanted = Wanted(memory_config, applied_shard_scheme, dtype, output_layout)
    is_uneven = window != given or (window.is_padded and not count_include_pad)
    pool = Pool(window, config_tensor_in_dram, mean=True, uneven=is_uneven and not divisor_override)
    spec, frees = _plan(input_tensor, pool, wanted, dram_slice_config)

    def kernel(values: Array) -> Array:
        down, across = (
            _covered(axis, 0, plain.padded)
            if count_include_pad
            else _covered(axis, axis.before, axis.before + axis.size)
            for axis, plain in ((window.down, given.down), (window.across, given.across))
        )
        sums = window.patches(window.pad(window.images(values))).sum(axis=(3, 4), dtype=np.float32)
        return np.asarray(sums / (divisor_override or np.outer(down, across)[..., None])).reshape(spec.dims)

    result: Tensor = _launch(kernel, input_tensor, spec, deallocate_input and frees)
    return result


def _whole_images(dims: tuple[int, ...]) -> tuple[int, ...]:
    """The NHWC shape that `global_avg_pool2d` takes NHWC, HWC or HW to mean."""
    return (1, *dims, 1) if len(dims) == 2 else (1, *dims)[-4:]


@register_operation(
    "ttnn.global_avg_pool2d",
    golden=lambda x: x.reshape(_whole_images(x.shape)).mean(axis=(1, 2), keepdims=True, dtype=np.float64),
    pure=True,
)
def global_avg_pool2d(
    input_tensor: Tensor, *, memory_config: MemoryConfig | None = None, dtype: DataType | None = None
) -> Tensor:
    """The mean of each channel of each NHWC image, as `[N, 1, 1, C]` in tiles."""
    device_of([input_tensor])
    source = input_tensor.spec
    if not 2 <= len(source.dims) <= 4:
        raise OpError(f"input_tensor has shape {list(source.dims)}, and must be NHWC, HWC or HW")
    require_dtype("input_tensor", source, FLOATS)
    batch, height, width, channels = shape = _whole_images(source.dims)
    memory = memory_config or MemoryConfig(buffer_type=source.memory_config.buffer_type)
    spec = output_spec(source, memory, shape=(batch, 1, 1, channels), dtype=dtype, layout=Layout.TILE)
    return launch_op(
        lambda x: x.reshape(shape).sum(axis=(1, 2), keepdims=True, dtype=np.float64) / (height * width),
        [input_tensor],
        spec,
    )


def _bins(size: int, count: int) -> list[slice]:
    """The pixels behind each output of an adaptive pool, as PyTorch chooses them."""
    return [slice(i * size // count, ceil_div((i + 1) * size, count)) for i in range(count)]


def _even(axis: Axis, bins: list[slice], padded: bool) -> Axis:
    """The sliding window that the card takes for `bins`. With `padded`, it may hang over both ends."""
    least = bins[0].stop
    if padded and len(bins) > 2 and bins[1].stop - bins[1].start > least:
        return axis._replace(kernel=least + 1, stride=least, before=1, after=1)
    return axis._replace(kernel=least, stride=max(axis.size // len(bins), 1))


def _covering(axis: Axis) -> list[slice]:
    """The pixels under each place of a sliding window."""
    starts = (place * axis.stride - axis.before for place in range(axis.count))
    return [slice(max(start, 0), min(start + axis.kernel, axis.size)) for start in starts]


def _adaptive(
    reduce: Callable[..., Any],
    tensor: Tensor,
    image: Sequence[int],
    output_size: Sequence[int],
    wanted: Wanted,
    slices: Op2DSliceConfig | None,
    deallocate: bool,
) -> Tensor:
    whole, counts = window_of(image, (1, 1), (1, 1), (0, 0), (1, 1)), pair(output_size, "output_size")
    rows, columns = _bins(whole.down.size, counts[0]), _bins(whole.across.size, counts[1])
    lengths = [[each.stop - each.start for each in bins] for bins in (rows, columns)]
    for padded in True, False:
        window = whole._replace(down=_even(whole.down, rows, padded), across=_even(whole.across, columns, padded))
        if window.output_size == counts:
            break
    if any(len(set(each[1:-1])) > 1 for each in lengths):
        card_limit(f"output_size makes windows of sizes {lengths}; the card needs all but the ends to be equal")
    elif window.output_size != counts:
        card_warning(f"output_size is {list(counts)}; the card's evenly spaced windows give {list(window.output_size)}")
    elif (rows, columns) != (even := (_covering(window.down), _covering(window.across))):
        card_warning(f"for output_size {list(counts)} the card spaces its windows evenly, and so differs from PyTorch")
        rows, columns = even
    down, across = (  # with as many places as were asked for, whatever the card would give
        axis._replace(after=axis.after + (count - axis.count) * axis.stride)
        for axis, count in zip((window.down, window.across), counts, strict=True)
    )
    mean = reduce is np.mean
    pool = Pool(whole._replace(down=down, across=across), mean=mean, uneven=mean and window.is_padded)
    spec, frees = _plan(tensor, pool, wanted, slices)

    def kernel(values: Array) -> Array:
        images = whole.images(values)
        images = np.stack([reduce(images[:, each], axis=1) for each in rows], 1)
        return np.stack([reduce(images[:, :, each], axis=2) for each in columns], 2).reshape(spec.dims)

    result: Tensor = _launch(kernel, tensor, spec, deallocate and frees)
    return result


@register_operation("ttnn.adaptive_avg_pool2d", golden=functools.partial(adaptive_pool_golden, np.mean))
def adaptive_avg_pool2d(
    input_tensor: Tensor,
    batch_size: int,
    input_h: int,
    input_w: int,
    channels: int,
    output_size: Sequence[int],
    *,
    memory_config: MemoryConfig | None = None,
    dram_slice_config: Op2DSliceConfig | None = None,
    applied_shard_scheme: TensorMemoryLayout | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    deallocate_input: bool = False,
    reallocate_output: bool = True,
) -> Tensor:
    """`avg_pool2d` with the windows that give `output_size`.

    `compute_kernel_config` and `reallocate_output` are speed hints.
    """
    hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    image, wanted = (batch_size, input_h, input_w, channels), Wanted(memory_config, applied_shard_scheme)
    return _adaptive(np.mean, input_tensor, image, output_size, wanted, dram_slice_config, deallocate_input)


@register_operation("ttnn.adaptive_max_pool2d", golden=functools.partial(adaptive_pool_golden, np.max))
def adaptive_max_pool2d(
    input_tensor: Tensor,
    batch_size: int,
    input_h: int,
    input_w: int,
    channels: int,
    output_size: Sequence[int],
    *,
    memory_config: MemoryConfig | None = None,
    dram_slice_config: Op2DSliceConfig | None = None,
    applied_shard_scheme: TensorMemoryLayout | None = None,
    deallocate_input: bool = False,
    reallocate_output: bool = True,
) -> Tensor:
    """`max_pool2d` with the windows that give `output_size`. `reallocate_output` is a speed hint."""
    image, wanted = (batch_size, input_h, input_w, channels), Wanted(memory_config, applied_shard_scheme)
    return _adaptive(np.max, input_tensor, image, output_size, wanted, dram_slice_config, deallocate_input)
