"""Pools. Images are NHWC, and a result is flattened to `[1, 1, N × H × W, C]`."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from opreg import tuned
from opreg.api import (
    Card,
    CardTensor,
    Plan,
    cached_rule,
    card_limit,
    card_warning,
    device_of,
    launch_plan,
    register_operation,
)
from opreg.errors import OpError
from opreg.ops.convolution import on_card
from opreg.ops.convolution.configs import Op2DSliceConfig
from opreg.ops.convolution.pool_layout import Options, Pool, cores_of, sharded_output
from opreg.ops.convolution.pool_rules import place_pool, warn_of_padding
from opreg.ops.convolution.pool_steps import Sliding, shares_exponents, whole_images
from opreg.ops.convolution.sliding import Path
from opreg.ops.programs import shapes
from opreg.ops.rules.checks import hint, require_dtype
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.image_cores import Cores
from opreg.ops.rules.placement import output_spec
from opreg.ops.rules.room import Room, room_of
from opreg.ops.rules.shards import after_reshape, interleaved
from opreg.ops.rules.statistics import average
from opreg.ops.rules.windows import Axis, Window, per_axis, window_of
from opreg.tensor import (
    FLOATS,
    Array,
    CoreCoord,
    DataType,
    Dims,
    Held,
    Layout,
    MemoryConfig,
    Tensor,
    TensorMemoryLayout,
    TensorSpec,
    ceil_div,
)


def _pooled(plan: Plan, tensor: Tensor, deallocate_input: bool) -> Tensor:
    """Launch a pool. The card frees only the shards that it gathered windows from, which may be a copy of `tensor`."""
    result = launch_plan(plan, [tensor])
    if deallocate_input and isinstance(plan.steps, Sliding) and Cores.holding(tensor.spec):
        tensor.deallocate(force=True)
    return result


def _pooling(
    window: Window,
    places: Callable[[], list[Array]],
    divisors: Sequence[Sequence[int]] | None,
    dims: Dims,
    dtype: DataType,
) -> Callable[[Held], Held]:
    """The kernel for the largest in each window, or for its sum over one divisor for each of its two places."""

    @cache
    def tables() -> tuple[Path, list[Array]]:
        path = Path.through((window.batch, window.down.size, window.across.size), places())
        if divisors is None:
            return path, []
        weights = [np.ones((len(each), each.shape[1] + 1), np.float32) for each in path]
        weights[0][:, -1], weights[1][:, -1] = np.tile(divisors[0], window.batch), divisors[1]
        return path, weights

    def kernel(values: Held) -> Held:
        path, weights = tables()
        loop = tuned.convolution.blend if weights else tuned.convolution.largest
        return path.follow(loop, window.images(values), dims, dtype, *weights)

    return kernel


def _places(window: Window) -> list[Array]:
    return [axis.places() for axis in window.axes]


def _with_ceil_mode(window: Window, ceil_mode: bool) -> Window:
    down, across = window.down, window.across
    for axis in (down, across):
        if max(axis.before, axis.after) >= axis.reach:
            raise OpError(f"padding of {max(axis.before, axis.after)} leaves a window of {axis.reach} with no pixel")
    for padding, kernel in (max(down.before, down.after), down.kernel), (across.before, across.kernel):
        if padding > kernel // 2:
            card_limit(f"padding is {padding}, and the card takes at most half the kernel size of {kernel}")
    return window._replace(down=down.rounded_up(), across=across.rounded_up()) if ceil_mode else window


def _golden_windows(call: dict[str, Any], fill: float, of_places: bool = False) -> Array:
    """`[1, 1, positions, C, taps]`: each window's pixels, or their places. Beyond the padding there is NaN."""
    image = [call[name] for name in ("batch_size", "input_h", "input_w", "channels")]
    window = window_of(image, call["kernel_size"], call["stride"], call["padding"], call.get("dilation", (1, 1)))
    images, picks = window.images(call["input_tensor"]).astype(np.float64), []
    if of_places:
        images[:] = np.arange(image[1] * image[2]).reshape(*image[1:3], 1)
    for axis in window.down, window.across:
        room = axis.padded - axis.reach + 1
        starts = np.arange(0, room + (axis.stride - 1) * bool(call.get("ceil_mode")), axis.stride)
        starts = starts[(starts < axis.padded - axis.after) | (starts < room)]
        picks.append(np.minimum(starts[:, None] + axis.dilation * np.arange(axis.kernel), axis.padded))
    padding = [(0, 0), *((axis.before, axis.after) for axis in (window.down, window.across)), (0, 0)]
    images = np.pad(images, padding, constant_values=fill)
    images = np.pad(images, [(0, 0), (0, 1), (0, 1), (0, 0)], constant_values=np.nan)
    windows = images[:, picks[0][:, None, :, None], picks[1][None, :, None, :]]
    return windows.reshape(1, 1, -1, window.taps, window.channels).mT


@cached_rule
def max_pool_plan(
    x: TensorSpec, given: Window, ceil_mode: bool, return_indices: bool, options: Options, room: Room
) -> Plan[Any]:
    window, pixels = _with_ceil_mode(given, ceil_mode), given.down.size * given.across.size
    pool = Pool(window, indexed=return_indices)
    spec, steps = place_pool(x, pool, options, room)

    largest = _pooling(
        window,
        partial(_places, window),
        None,
        spec.dims,
        DataType.FLOAT32 if return_indices else spec.dtype,
    )

    def with_places(values: Array) -> list[Array]:
        images, best = window.images(values), np.asarray(largest(values))
        first = np.full(spec.dims, pixels)
        for rows, columns in itertools.product(*(axis.places().T for axis in window.axes)):
            tap = images[:, rows[:, None], columns]
            is_best = (tap == best.reshape(tap.shape)) | np.isnan(tap)
            places = np.where(rows[:, None] | columns < 0, pixels, rows[:, None] * window.across.size + columns)
            first = np.minimum(first, np.where(is_best, places[..., None], pixels).reshape(spec.dims))
        return [best, first]

    if not return_indices:
        return Plan(spec, largest, steps, rounded=True, packed=True)
    return Plan([spec, spec.replace(dtype=pool.index_dtype)], with_places, steps)


def _max_golden(*, return_indices: bool, **call: Any) -> Any:
    windows = _golden_windows(call, np.nan)
    largest = np.nanmax(windows, -1)
    if not return_indices:
        return largest
    places = np.where(windows == largest[..., None], _golden_windows(call, np.nan, of_places=True), np.inf)
    return [largest, places.min(-1).astype(np.int64)]


@register_operation("ttnn.max_pool2d", golden=_max_golden, pure=True, writes="input_tensor")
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
    scheme, room = applied_shard_scheme, room_of(device_of([input_tensor]))
    placing = memory_config, dram_slice_config, scheme, deallocate_input, reallocate_halo_output
    options = Options(*placing, dtype, output_layout, config_tensor_in_dram)
    plan = max_pool_plan(input_tensor.spec, window, ceil_mode, return_indices, options, room)
    return _pooled(plan, input_tensor, deallocate_input)


def _covered(axis: Axis, start: int, stop: int) -> Dims:
    """How much of each window along `axis` lies between two places in the padded image."""
    starts = np.arange(axis.count) * axis.stride
    return tuple((np.minimum(starts + axis.kernel, stop) - np.maximum(starts, start)).tolist())


@cached_rule
def avg_pool_plan(
    x: TensorSpec, given: Window, ceil_mode: bool, with_pad: bool, divisor: int | None, options: Options, room: Room,
    compute: DeviceComputeKernelConfig | None,
) -> Plan:  # fmt: skip
    hint("divisor_override", divisor, int)
    if divisor == 0:
        raise OpError("divisor_override must not be 0")
    window = _with_ceil_mode(given, ceil_mode)
    is_uneven = not divisor and (window != given or (window.is_padded and not with_pad))
    down, across = (
        _covered(axis, 0, plain.padded) if with_pad else _covered(axis, axis.before, axis.before + axis.size)
        for axis, plain in ((window.down, given.down), (window.across, given.across))
    )
    spec, steps = place_pool(x, Pool(window, True, (down, across) if is_uneven else None), options, room)

    divisors = ((divisor,) * len(down), (1,) * len(across)) if divisor else (down, across)
    kernel = _pooling(window, places := partial(_places, window), divisors, spec.dims, spec.dtype)
    card_kernel = partial(on_card.mean, window, places, divisors, compute, spec)
    return Plan(spec, kernel, steps, rounded=True, packed=True, card_kernel=card_kernel)


def _avg_golden(*, count_include_pad: bool, divisor_override: int | None, **call: Any) -> Any:
    windows = _golden_windows(call, 0 if count_include_pad else np.nan)
    return np.nansum(windows, -1) / divisor_override if divisor_override else np.nanmean(windows, -1)


@register_operation("ttnn.avg_pool2d", golden=_avg_golden, pure=True, writes="input_tensor")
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
    `compute_kernel_config` counts only under card arithmetic, and `reallocate_halo_output` is a speed hint.
    """
    hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    window = window_of((batch_size, input_h, input_w, channels), kernel_size, stride, padding, (1, 1))
    scheme, room = applied_shard_scheme, room_of(device_of([input_tensor]))
    placing = memory_config, dram_slice_config, scheme, deallocate_input, reallocate_halo_output
    options = Options(*placing, dtype, output_layout, config_tensor_in_dram)
    counting = ceil_mode, count_include_pad, divisor_override
    plan = avg_pool_plan(input_tensor.spec, window, *counting, options, room, compute_kernel_config)
    return _pooled(plan, input_tensor, deallocate_input)


def _whole_images(dims: Dims) -> Dims:
    """The NHWC shape that `global_avg_pool2d` takes NHWC, HWC or HW to mean."""
    return (1, *dims, 1) if len(dims) == 2 else (1, *dims)[-4:]


@cached_rule
def global_avg_pool_plan(
    source: TensorSpec, memory_config: MemoryConfig | None, dtype: DataType | None, grid: CoreCoord
) -> Plan:
    if not 2 <= len(source.dims) <= 4:
        raise OpError(f"input_tensor has shape {list(source.dims)}, and must be NHWC, HWC or HW")
    require_dtype("input_tensor", source, FLOATS)
    batch, _, _, channels = shape = _whole_images(source.dims)
    memory = memory_config or interleaved(source.memory_config)
    spec = output_spec(source, memory, shape=(batch, 1, 1, channels), dtype=dtype, layout=Layout.TILE)
    window = window_of(shape, shape[1:3], (1, 1), (0, 0), (1, 1)) if source.volume else None
    flat, sliding = shapes.spec_like(spec, (1, 1, batch, channels)), None
    if window and shares_exponents(source, window):  # as in `avg_pool2d`, the result is then sharded
        pool = Pool(window, mean=True)
        options = Options(memory_config, None, None, False, True, dtype or DataType.BFLOAT16, Layout.TILE)
        images = source.replace(shape=shape, memory_config=MemoryConfig())
        warn_of_padding(images, cores := cores_of(images, pool, options, grid))
        own = sharded_output(pool, options, cores)
        flat = flat.replace(dtype=own.dtype) if memory_config else own
        spec = (
            spec.replace(dtype=own.dtype)
            if memory_config
            else output_spec(own, shape=spec.dims, shard_rule=after_reshape)
        )
        sliding = Sliding(pool, options, flat, False)

    def steps(card: Card, x: CardTensor) -> CardTensor:
        if not window:
            return card.allocate(spec)
        x = shapes.reshape(card, shapes.unsharded(card, x), shape)
        y = sliding(card, x).pop() if sliding else whole_images(card, x, window=window, out=flat)
        return shapes.reshape(card, y, spec)

    card_kernel = window and partial(
        on_card.mean, window, partial(_places, window), [shape[1:2], shape[2:3]], None, spec
    )
    return Plan(spec, lambda x: average(x.reshape(shape), (1, 2)), steps, packed=True, card_kernel=card_kernel)


def _global_golden(x: Array) -> Any:
    return x.reshape(_whole_images(x.shape)).mean(axis=(1, 2), keepdims=True, dtype=np.float64)


@register_operation("ttnn.global_avg_pool2d", golden=_global_golden, pure=True, writes=())
def global_avg_pool2d(
    input_tensor: Tensor, *, memory_config: MemoryConfig | None = None, dtype: DataType | None = None
) -> Tensor:
    """The mean of each channel of each NHWC image, as `[N, 1, 1, C]` in tiles.

    Block floats whose images do not fill whole tiles give bfloat16, sharded in L1.
    """
    plan = global_avg_pool_plan(input_tensor.spec, memory_config, dtype, device_of([input_tensor]).chip.grid)
    return launch_plan(plan, [input_tensor])


def _bins(size: int, count: int) -> list[slice]:
    """The pixels behind each output of an adaptive pool, as PyTorch chooses them."""
    return [slice(i * size // count, ceil_div((i + 1) * size, count)) for i in range(count)]


def _listed(bins: list[slice]) -> Array:
    """A row for each bin, of its pixels and then -1s."""
    starts, stops = np.array([(each.start, each.stop) for each in bins]).T[..., None]
    places = starts + np.arange((stops - starts).max())
    return np.where(places < stops, places, -1)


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


@cached_rule
def adaptive_pool_plan(
    x: TensorSpec, image: Dims, output_size: Sequence[int], mean: bool, options: Options, room: Room,
    compute: DeviceComputeKernelConfig | None = None,
) -> Plan:  # fmt: skip
    whole, counts = window_of(image, (1, 1), (1, 1), (0, 0), (1, 1)), per_axis(output_size, "output_size")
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
    high, wide = (_covered(axis, axis.before, axis.before + axis.size) for axis in (down, across))
    pool = Pool(whole._replace(down=down, across=across), mean, (high, wide) if mean and window.is_padded else None)
    spec, steps = place_pool(x, pool, options, room)
    divisors = [[each.stop - each.start for each in bins] for bins in (rows, columns)] if mean else None
    kernel = _pooling(whole, places := lambda: [_listed(rows), _listed(columns)], divisors, spec.dims, spec.dtype)
    card_kernel = partial(on_card.mean, whole, places, divisors, compute, spec) if divisors else None
    return Plan(spec, kernel, steps, rounded=True, packed=True, card_kernel=card_kernel)


def _bins_golden(combine: Callable[..., Any], **call: Any) -> Array:
    image = [call[name] for name in ("batch_size", "input_h", "input_w", "channels")]
    images = window_of(image, (1, 1), (1, 1), (0, 0), (1, 1)).images(call["input_tensor"]).astype(np.float64)

    def overlapping(size: int, count: int) -> list[Array]:
        """For each of `count` equal parts of an axis, the pixels that it touches."""
        return [np.unique(part) for part in np.split(np.arange(size).repeat(count), count)]

    rows, columns = map(overlapping, image[1:3], call["output_size"])
    pooled = [combine(images[:, row[:, None], column], axis=(1, 2)) for row in rows for column in columns]
    return np.stack(pooled, 1).reshape(1, 1, -1, image[3])


@register_operation("ttnn.adaptive_avg_pool2d", golden=partial(_bins_golden, np.mean), pure=True, writes="input_tensor")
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

    `compute_kernel_config` counts only under card arithmetic, and `reallocate_output` is a speed hint.
    """
    hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    image, room = (batch_size, input_h, input_w, channels), room_of(device_of([input_tensor]))
    options = Options(memory_config, dram_slice_config, applied_shard_scheme, deallocate_input, reallocate_output)
    plan = adaptive_pool_plan(input_tensor.spec, image, output_size, True, options, room, compute_kernel_config)
    return _pooled(plan, input_tensor, deallocate_input)


@register_operation("ttnn.adaptive_max_pool2d", golden=partial(_bins_golden, np.max), pure=True, writes="input_tensor")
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
    image, room = (batch_size, input_h, input_w, channels), room_of(device_of([input_tensor]))
    options = Options(memory_config, dram_slice_config, applied_shard_scheme, deallocate_input, reallocate_output)
    plan = adaptive_pool_plan(input_tensor.spec, image, output_size, False, options, room)
    return _pooled(plan, input_tensor, deallocate_input)
