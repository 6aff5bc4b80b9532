"""Which cores a pool runs on, and how much of their L1 it takes."""

from __future__ import annotations

import math
from typing import NamedTuple

from opreg.ops.convolution.configs import Op2DSliceConfig
from opreg.ops.convolution.slices import Slice
from opreg.ops.programs.halo import spans_of
from opreg.ops.rules.buffers import BFLOAT16_TILE, tile_bytes
from opreg.ops.rules.checks import has_shards
from opreg.ops.rules.image_cores import TILE, Cores, cores_for, tiles
from opreg.ops.rules.shards import BLOCK, HEIGHT, WIDTH
from opreg.ops.rules.windows import Window
from opreg.tensor import (
    TILE_SIZE,
    CoreCoord,
    DataType,
    Dims,
    Layout,
    MemoryConfig,
    TensorMemoryLayout,
    TensorSpec,
    ceil_div,
    round_up,
)

_FACE = TILE_SIZE // 2  # a row-major result is written in halves of a tile's width
_ROW_STEP = 8  # the bfloat16 values that L1 aligns a row to


class Options(NamedTuple):
    """The keywords that pools share."""

    memory_config: MemoryConfig | None
    slice_config: Op2DSliceConfig | None
    scheme: TensorMemoryLayout | None
    frees_input: bool
    moves_halo: bool
    dtype: DataType = DataType.BFLOAT16
    layout: Layout = Layout.ROW_MAJOR
    tables_in_dram: bool = False

    @property
    def kind(self) -> TensorMemoryLayout | None:
        """The kind of shards that is asked for. A sharded memory config with no shard spec names one too."""
        memory = self.memory_config
        return memory.memory_layout if memory and memory.is_sharded() and not has_shards(memory) else self.scheme


class Pool(NamedTuple):
    window: Window
    mean: bool = False
    areas: tuple[Dims, Dims] | None = None  # if a mean's divisors differ: how much of each window counts, on each axis
    indexed: bool = False

    @property
    def index_dtype(self) -> DataType:
        return DataType.UINT16 if self.window.down.size * self.window.across.size < 1 << 16 else DataType.UINT32

    def over(self, part: Slice) -> Pool:
        """The pool of one slice. Where that has no padding, one divisor serves."""
        window = part.window
        if not (self.areas and window.is_padded):
            return self._replace(window=window, areas=None)
        high, wide = (
            (*(each if size == len(each) else each[part.start : part.start + size]), *[0] * (count - size))
            for each, size, count in zip(self.areas, part.size, window.output_size, strict=True)
        )
        return self._replace(window=window, areas=(high, wide))


def cores_of(source: TensorSpec, pool: Pool, options: Options, grid: CoreCoord) -> Cores:
    """The cores that the input is on, or else those of the kind asked for, or of the one that needs least L1."""
    size, held = (pool.window.positions, pool.window.channels), Cores.holding(source)
    if held and options.kind in (None, held.kind):
        return held
    is_tiled_in, is_tiled_out = source.layout is Layout.TILE, options.layout is Layout.TILE

    def spread(kind: TensorMemoryLayout, block: int) -> Cores:
        width = TILE_SIZE if is_tiled_in or is_tiled_out else _FACE
        unit = TILE_SIZE if is_tiled_out else 1, block if kind is BLOCK else width
        return cores_for(kind, size, unit, grid, evenly=ceil_div(size[1], width))

    if options.kind:
        return spread(options.kind, TILE_SIZE if is_tiled_in else _ROW_STEP)
    choices = (spread(each, TILE_SIZE) for each in (HEIGHT, WIDTH, BLOCK))

    def estimate(cores: Cores) -> int:
        return _working(pool, options, cores, size[0] if cores.kind is WIDTH else cores.shard_shape(size, TILE)[0])

    return min(choices, key=estimate)


def input_shards(source: TensorSpec, cores: Cores, channels: int) -> MemoryConfig:
    """The card sizes them by the input's rows before it is flattened, with any padding among them."""
    rows = (source.dims if cores.kind is WIDTH else source.padded_shape)[:-1]
    size = math.prod(rows), max(channels, source.dims[-1])
    return cores.memory_config(size, TILE if source.layout is Layout.TILE else (1, _ROW_STEP))


def sharded_output(pool: Pool, options: Options, cores: Cores) -> TensorSpec:
    """Rows end on half a tile only if they fill that half, or have no more than it."""
    size = pool.window.positions, pool.window.channels
    width = ceil_div(size[1], cores.cuts()[1])
    unit = TILE if options.layout is Layout.TILE else (1, TILE_SIZE if width > _FACE and width % _FACE else _FACE)
    return TensorSpec((1, 1, *size), options.dtype, options.layout, cores.memory_config(size, unit))


def is_large(window: Window, cores: Cores) -> bool:
    """Whether a window takes several tiles. One whose channels end within a face has only a face's rows."""
    return window.taps > (_FACE if 0 < window.channels // cores.cuts()[1] % TILE_SIZE <= _FACE else TILE_SIZE)


def buffers_of(pool: Pool, options: Options, cores: Cores) -> dict[str, int]:
    """Two readers each bring a window's pixels, for some tiles of channels at once."""
    window, parts = pool.window, cores.cuts()[1]
    width = tiles(ceil_div(window.channels, parts))
    at_once = 1 if pool.indexed else min(width, 4 if pool.mean and is_large(window, cores) else 8)
    taps = window.taps if window.taps <= _FACE and not pool.indexed else TILE_SIZE
    return {
        "scales": (4 if pool.areas else 2) * BFLOAT16_TILE,
        "blank": BFLOAT16_TILE,
        "windows": 4 * tiles(at_once * taps) * BFLOAT16_TILE,
        "maxima": pool.indexed * BFLOAT16_TILE,
        "indices": pool.indexed * (6 + 2 * is_large(window, cores)) * tile_bytes(pool.index_dtype),
        "rows to tilize": (options.layout is Layout.TILE) * width * BFLOAT16_TILE,
    }


def _working(pool: Pool, options: Options, cores: Cores, rows: int) -> int:
    """The bytes of a core's L1 that hold `rows` of the output and the buffers that compute them."""
    elements = rows * round_up(ceil_div(pool.window.channels, cores.cuts()[1]), _FACE)
    if options.layout is Layout.TILE:
        output = elements // TILE_SIZE**2 * tile_bytes(options.dtype)
    else:
        output = elements * (2 + pool.indexed * pool.index_dtype.bits // 8)
    tables = options.tables_in_dram * 6 * rows * (2 if pool.areas else 1)
    return sum(buffers_of(pool, options, cores).values()) + output + tables


def l1_needed(source: TensorSpec, pool: Pool, options: Options, grid: CoreCoord) -> int:
    """The card's estimate: a shard with the pixels around it, beside first the shard itself and then the output.

    It counts the output twice, but only that of one image.
    """
    window, cores = pool.window, cores_of(source, pool, options, grid)
    unit = TILE if source.layout is Layout.TILE else (1, _ROW_STEP)
    pixels, channels = cores.shard_shape((window.pixels, window.channels), unit)
    step = TILE_SIZE if options.layout is Layout.TILE else 1
    rows = cores.shard_shape((window.positions // window.batch, 1), (step, 1))[0]
    gathered = max(stop - start for start, stop in spans_of(window, cores.cuts()[0], step))
    gathering = pixels * channels * 2 + (source.layout is Layout.TILE) * 4 * tiles(channels) * BFLOAT16_TILE
    return gathered * channels * 2 + max(gathering, _working(pool, options, cores, 2 * rows))
