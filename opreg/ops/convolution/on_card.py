"""The values of convolutions and of weighted windows under card arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from opreg.api import Run
from opreg.device.executor import AsRounded
from opreg.ops.convolution.conv_steps import ConvConfig
from opreg.ops.convolution.pool_steps import PoolConfig
from opreg.ops.convolution.sliding import Path
from opreg.ops.products.programs import MatmulConfig
from opreg.ops.rules import card_elementwise
from opreg.ops.rules.card_reductions import sum_columns, truncated
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig, MathFidelity
from opreg.ops.rules.engine import Blocks, Engine, engine_of, pack
from opreg.ops.rules.mapping import Activation
from opreg.ops.rules.shapes import resized
from opreg.ops.rules.windows import Window
from opreg.tensor import TILE_SIZE, Array, DataType, Held, TensorSpec, ceil_div, quantize, round_up
from opreg.tensor.packed import BLOCK

_AT_ONCE = 1 << 20  # elements of windows, which together are many times the size of the images


def over_windows(function: Callable[[Array, slice], Array], images: Held, path: Path, width: int) -> Array:
    """A row of `width` for each window. `function` takes `[windows, taps, channels]`, and their numbers."""
    pixels, count = images.reshape(-1, images.shape[-1]), len(path.lines) * len(path.columns)
    out = np.empty((count, width), np.float32)
    step = round_up(ceil_div(_AT_ONCE, path.lines.shape[1] * path.columns.shape[1] * pixels.shape[1]), 64)
    for start in range(0, count, step):
        down, across = np.divmod(np.arange(start, min(start + step, count)), len(path.columns))
        lines, columns = path.lines[down, :, None], path.columns[across, None]
        is_padding = ((lines | columns) < 0).reshape(len(down), -1)
        windows = np.array(pixels[np.where(is_padding, 0, (lines + columns).reshape(is_padding.shape))], np.float32)
        windows[is_padding] = 0
        out[start : start + step] = function(windows, slice(start, start + step))
    return out


class Product(NamedTuple):
    """Windows times a weight. Each block of the sum is a row of `order`: places in a flat window, or -1 for padding."""

    engine: Engine
    order: Array
    blocks: Blocks
    windows_dtype: DataType  # once they are in tiles

    def of(self, images: Held, path: Path, weight: Held, bias: Held | None, groups: int = 1) -> Array:
        """The registers that hold each pixel of the result."""
        order = np.pad(self.order, [(0, 0), (0, -self.order.shape[1] % TILE_SIZE)], constant_values=-1)
        weights, outputs = np.asarray(weight), weight.shape[1]
        step = outputs if groups == 1 else TILE_SIZE
        spans = [slice(start, min(start + step, outputs)) for start in range(0, outputs, step)]
        parts = [_filled_out(weights, order, images.shape[-1], groups, span) for span in spans]

        def multiply(windows: Array, _: slice) -> Array:
            rows, sums = windows.reshape(len(windows), -1), []
            for span, (terms, matrix) in zip(spans, parts, strict=True):
                tiles = rows.take(terms.ravel(), 1)
                tiles[:, terms.ravel() < 0] = 0
                tiles = pack(self.engine.unpack(tiles), self.windows_dtype)
                blocks = self.blocks._replace(tiles=terms.shape[1] // TILE_SIZE)
                sums.append(self.engine.linear(tiles, matrix, None if bias is None else bias[..., span], blocks))
            return np.concatenate(sums, -1)

        return over_windows(multiply, images, path, outputs)


def _filled_out(weight: Array, order: Array, channels: int, groups: int, span: slice) -> tuple[Array, Array]:
    """The terms of some outputs, and their weights. The card has zeros between groups; most change no sum, and go."""
    each, owners = channels // groups, np.arange(span.start, span.stop) // (weight.shape[1] // groups)
    if groups > 1:
        tiles = order.reshape(len(order), -1, TILE_SIZE)
        is_used = (np.isin(tiles % channels // each, owners) & (tiles >= 0)).sum(-1) > 0
        used_first = np.argsort(~is_used, stable=True)[:, : is_used.sum(1).max(), None]
        is_kept = np.append(is_used.any(1)[:-1], True)  # the last block ends in another way
        order = np.take_along_axis(tiles, used_first, 1).reshape(len(order), -1)[is_kept]
    tap, channel = np.divmod(terms := order.ravel(), channels)
    is_own = (terms >= 0)[:, None] & ((channel // each)[:, None] == owners[: 1 if groups == 1 else None])
    return order, np.where(is_own, weight[tap * each + channel % each, span], np.float32(0))


def convolution(
    window: Window, repeats_edge: bool, groups: int, engine: Engine, activation: Activation, dtypes: Sequence[DataType],
    runs: Sequence[Run], values: Held, weight: Held, bias: Held | None,
) -> Array:  # fmt: skip
    """`conv2d`, for the `dtypes` of its bias and output. Every slice of an image is summed in the same order."""
    config = next(run.config for run in runs if isinstance(run.config, ConvConfig | MatmulConfig))
    places = [axis.pixels_at(axis.taps(), repeats_edge) for axis in window.axes]
    path = Path.through((window.batch, window.down.size, window.across.size), places)
    (bias_dtype, dtype), images = dtypes, window.images(values)
    bias = None if bias is None else np.asarray(bias).ravel()
    if isinstance(config, ConvConfig):
        engine = engine._replace(math_approx_mode=False)  # the program is built without it
        sums = Product(engine, _order(window, config), config.sums, dtype).of(images, path, weight[0, 0], bias, groups)
        result = engine.apply(activation, sums)
        result = pack(engine.unpack(pack(result, config.sums.dtype)) if config.is_untilized else result, dtype)
        return result[None, None]
    depth, block = window.taps * window.channels, config.blocks.tiles * TILE_SIZE
    order = _padded(np.arange(depth), round_up(depth, block)).reshape(-1, block)
    product = Product(engine, order, config.blocks, DataType.FLOAT32)
    result = product.of(images, path, weight[0, 0], bias if config.has_bias else None, groups)
    is_apart = bool(activation) and runs[-1].name.startswith("Unary")
    result = pack(result if is_apart else engine.apply(activation, result), dtype)
    if bias is not None and not config.has_bias:
        result = card_elementwise.binary("add", result, dtype, bias, bias_dtype)
    return (card_elementwise.unary(activation, result, dtype) if is_apart else result)[None, None]


def _padded(places: Array, *dims: int) -> Array:
    return np.asarray(resized(places + 1, dims) - 1)


def _order(window: Window, config: ConvConfig) -> Array:
    """A block takes one core's channels, or a part of them, under one line of the kernel or under all."""
    seen, blocks, down, across = config.window, config.blocks, window.down, window.across
    places = np.arange(window.taps * window.channels).reshape(down.kernel, across.kernel, -1)
    height, width, cores = seen.down.kernel, seen.across.kernel, blocks.readers.cuts()[1]
    if seen.channels > window.channels:  # each stride's pixels were folded into channels
        places = _padded(places, height * down.stride, width * across.stride, window.channels)
        places = places.reshape(height, down.stride, width, -1).swapaxes(1, 2).reshape(height, width, -1)
    places = _padded(places, height, width, cores * blocks.channels)
    places = places.reshape(blocks.lines, -1, cores, blocks.parts, blocks.channels // blocks.parts)
    return places.transpose(0, 3, 2, 1, 4).reshape(blocks.lines * blocks.parts * cores, -1)


def grouped_weight(weight: Held, groups: int, dtype: DataType) -> AsRounded:
    """Block floats as the host rounds them once there are zeros between the groups, which so share no exponent."""
    values, turns = np.asarray(weight), np.arange(weight.shape[-1]) // (weight.shape[-1] // groups) % BLOCK
    return AsRounded(np.sum([quantize(np.where(turns == turn, values, 0), dtype) for turn in set(turns)], 0))


def blended(engine: Engine, images: Held, path: Path, weights: Array) -> Array:
    """The sum of each window times its row of `weights`, which are cut to bfloat16. It reduces a tile's columns."""

    def reduce(windows: Array, which: slice) -> Array:
        row = np.broadcast_to(truncated(weights[which]), windows.shape[:2])
        return engine.product(row[:, None], windows, run=TILE_SIZE // 2)[:, 0]

    return pack(over_windows(reduce, images, path, images.shape[-1]), DataType.BFLOAT16)


def mean(
    window: Window, places: Callable[[], list[Array]], divisors: Sequence[Sequence[int]],
    compute: DeviceComputeKernelConfig | None, out: TensorSpec, runs: Sequence[Run], values: Held,
) -> Array:  # fmt: skip
    """Each pixel is scaled before it is added. Only a window of more than one tile is summed in float32 unasked."""
    images = window.images(values)
    scales = np.tile(1 / np.outer(divisors[0], divisors[1]).ravel(), window.batch)[:, None]
    if pool := next((run.config for run in runs if type(run.config) is PoolConfig), None):
        engine = engine_of(compute, fp32_dest_acc_en=pool.is_large)
        sums = blended(engine, images, Path.through(images.shape[:3], places()), scales)
    else:  # whole images take a plain reduction
        pixels = images.reshape(window.batch, -1, window.channels)
        sums = sum_columns(Engine(MathFidelity.HiFi3, fp32_dest_acc_en=True), pixels, truncated(scales[0], out.dtype))
    return pack(sums.reshape(out.dims), out.dtype)
