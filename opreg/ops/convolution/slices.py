"""How the card works through images in DRAM: in bands of the output, each of which fits in L1."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from opreg.api import Card, CardTensor
from opreg.ops.convolution.configs import Op2DSliceConfig, SliceType
from opreg.ops.programs import bands, memory, tiling
from opreg.ops.rules.dtypes import row_major_dtype
from opreg.ops.rules.shards import HEIGHT, WIDTH
from opreg.ops.rules.windows import Axis, Window
from opreg.tensor import L1_MEMORY_CONFIG, TILE_SIZE, Layout, MemoryConfig, TensorSpec, ceil_div

_NARROW = 200  # pixels. A narrower image in tiles is cut across its height.


class Slice(NamedTuple):
    window: Window  # over the pixels that it reads. In tiles, its lines are padded to whole tiles.
    size: tuple[int, int]  # the height and width of the output that it gives
    start: int


def slices_of(window: Window, kind: SliceType, count: int, layout: Layout) -> list[Slice]:
    """Up to `count` even bands of an output of this layout. The first ones take what is left over."""
    is_across = kind is SliceType.DRAMSliceWidth
    axis, most = window.across if is_across else window.down, most_slices(window, kind, layout)
    if min(count, most) <= 1:
        return [Slice(window, window.output_size, 0)]
    (each, extra), unit = divmod(most, min(count, most)), TILE_SIZE if is_across and layout is Layout.TILE else 1
    edges = [min(unit * (number * each + min(number, extra)), axis.count) for number in range(min(count, most) + 1)]

    def band(start: int, stop: int) -> Slice:
        part = _part(axis, start, stop)
        down, across = (window.down, part) if is_across else (part, window.across)
        size = down.count, across.count
        if layout is Layout.TILE and part.size < axis.size:
            across = across._replace(after=across.after + -across.count % TILE_SIZE * across.stride)
        return Slice(window._replace(down=down, across=across), size, start)

    return [each for each in map(band, edges, edges[1:]) if each.window.pixels > 0]


def most_slices(window: Window, kind: SliceType, layout: Layout) -> int:
    if kind is not SliceType.DRAMSliceWidth:
        return window.down.count
    return ceil_div(window.across.count, TILE_SIZE if layout is Layout.TILE else 1)


def choose_slices(
    window: Window, config: Op2DSliceConfig | None, layout: Layout, need: Callable[[Slice], int], room: int
) -> list[Slice] | None:
    """The slices of a config, or else the fewest of which none `need`s more than `room` bytes of L1, if any do."""
    if config and config.num_slices:
        return slices_of(window, config.slice_type, config.num_slices, layout)
    height, width = window.down.size, window.across.size
    is_tall = width < _NARROW or height > width if layout is Layout.TILE else height > 3 * width
    kinds = [SliceType.DRAMSliceHeight, SliceType.DRAMSliceWidth][:: 1 if is_tall else -1]
    for kind in [config.slice_type] if config else kinds:
        for count in range(1, most_slices(window, kind, layout) + 1):
            if all(need(each) <= room for each in slices_of(window, kind, count, layout)):
                return slices_of(window, kind, count, layout)
    return None


def _part(axis: Axis, start: int, stop: int) -> Axis:
    """The path that gives these places of the output, over just the pixels that they read."""
    low, high = start * axis.stride - axis.before, (stop - 1) * axis.stride + axis.reach - 1 - axis.before
    if stop == axis.count:
        high = axis.padded - 1 - axis.before
    first, last = max(ceil_div(low, axis.spread), 0), min(high // axis.spread, axis.size - 1)
    return axis._replace(size=last - first + 1, before=first * axis.spread - low, after=high - last * axis.spread)


def band_of(images: TensorSpec, part: Slice, shards: MemoryConfig) -> TensorSpec:
    """A slice of the input, as rows that fill the shards along the side that they do not divide."""
    assert shards.shard_spec
    (height, width), kind = shards.shard_spec.shape, shards.memory_layout
    shape = 1, 1, height if kind is WIDTH else part.window.pixels, width if kind is HEIGHT else part.window.channels
    return TensorSpec(shape, row_major_dtype(images.dtype), Layout.ROW_MAJOR, shards)


def write_slice(card: Card, result: CardTensor, part: Slice, out: CardTensor) -> None:
    """Put a slice's sharded result in its place in `out`. It is freed on the way, if nothing else holds it."""
    if out.spec.layout is Layout.ROW_MAJOR:
        if result.spec.memory_config.memory_layout is WIDTH:
            result = memory.to_memory_config(card, result, L1_MEMORY_CONFIG)
        if result.spec.layout is Layout.TILE:
            result = tiling.untilize(card, result, result.spec.replace(layout=Layout.ROW_MAJOR), unpads=False)
    bands.slice_write(card, result, out, config=part.start)
