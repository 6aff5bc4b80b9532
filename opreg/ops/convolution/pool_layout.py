"""Which cores a pool runs on, and so its output's spec."""

from __future__ import annotations

from typing import NamedTuple

from opreg.api import Run, card_limit, card_warning
from opreg.ops.convolution.configs import Op2DSliceConfig, SliceType, check_slices
from opreg.ops.convolution.cores import HALO, TILE, Cores, cores_for, tiles
from opreg.ops.convolution.windows import Window
from opreg.ops.host.padding import tile_size
from opreg.ops.rules.checks import has_shards, hint, require_dtype
from opreg.ops.rules.placement import output_spec
from opreg.ops.rules.room import Room, require_l1_small
from opreg.ops.rules.shards import BLOCK, HEIGHT, WIDTH
from opreg.tensor import (
    FLOATS,
    TILE_SIZE,
    BufferType,
    CoreCoord,
    DataType,
    Layout,
    MemoryConfig,
    ShardOrientation,
    TensorMemoryLayout,
    TensorSpec,
    ceil_div,
    round_up,
)
from opreg.tensor.dtypes import NARROW_FLOATS

_FACE = TILE_SIZE // 2  # a row-major result is written in halves of a tile's width
_TILE_BYTES = tile_size(DataType.BFLOAT16)


class Options(NamedTuple):
    """The keywords that pools share."""

    memory_config: MemoryConfig | None
    slice_config: Op2DSliceConfig | None
    scheme: TensorMemoryLayout | None
    dtype: DataType = DataType.BFLOAT16
    layout: Layout = Layout.ROW_MAJOR
    tables_in_dram: bool = False


class Pool(NamedTuple):
    window: Window
    mean: bool = False
    uneven: bool = False  # whether a mean's divisor differs from window to window
    indexed: bool = False


def place_pool(source: TensorSpec, pool: Pool, options: Options, room: Room) -> tuple[TensorSpec, list[Run]]:
    """The output's spec, and the card's steps."""
    hint("memory_config", memory := options.memory_config, MemoryConfig)
    hint("dram_slice_config", slices := options.slice_config, Op2DSliceConfig)
    hint("applied_shard_scheme", options.scheme, TensorMemoryLayout)
    hint("dtype", options.dtype, DataType)
    hint("output_layout", options.layout, Layout)
    window, held = pool.window, Cores.holding(source)
    if source.dims != (window.down.size, window.across.size) or window.channels != 1:  # a lone plane may be a matrix
        window.check(source)
    size, in_dram = (window.positions, window.channels), source.memory_config.buffer_type is BufferType.DRAM
    count = (slices.num_slices if slices.slice_type is not SliceType.L1Full else 1) if slices else 0
    is_whole = all(axis.kernel == axis.size == axis.padded for axis in (window.down, window.across))
    shares_exponents = source.dtype.is_block_float and window.pixels // window.batch % TILE_SIZE
    if pool.mean and is_whole and not (options.scheme or count > 1 or shares_exponents):  # a plain reduction
        require_dtype("input_tensor", source, FLOATS)
        can_keep = options.layout is Layout.TILE or not source.dtype.is_block_float
        dtype = source.dtype if options.dtype is DataType.BFLOAT16 and can_keep else options.dtype
        memory = memory or MemoryConfig(buffer_type=source.memory_config.buffer_type)
        return output_spec(source, memory, shape=(1, 1, *size), dtype=dtype, layout=options.layout), [Run("reduce")]

    require_dtype("input_tensor", source, NARROW_FLOATS)
    spec = TensorSpec((1, 1, *size), options.dtype, options.layout)
    require_dtype("the output", spec, NARROW_FLOATS)
    if held and options.scheme:
        card_limit("applied_shard_scheme was given, and the card takes it only for an input that is not sharded")
    if held and held.orientation is ShardOrientation.COL_MAJOR:
        card_warning("input_tensor is sharded in COL_MAJOR order; the card pools ROW_MAJOR shards")
    if not options.tables_in_dram:
        require_l1_small(room)
    kind = options.scheme
    if memory is not None and memory.is_sharded() and not has_shards(memory):
        kind, memory = memory.memory_layout, None
    cores = held if held and kind in (None, held.kind) else _cores(source, pool, options, kind, room.grid)
    steps = [HALO, Run("reduce", config=(pool, cores))]
    if in_dram and not pool.indexed and (count > 1 or not (count or _fits(source, pool, options, cores, room))):
        if slices:
            check_slices("dram_slice_config", slices, window.output_size)
        return spec.replace(shape=(window.batch, *window.output_size, window.channels)), steps
    unit = TILE if options.layout is Layout.TILE else (1, _FACE)
    return spec.replace(memory_config=memory or cores.memory_config(size, unit)), steps


def _cores(source: TensorSpec, pool: Pool, options: Options, kind: TensorMemoryLayout | None, grid: CoreCoord) -> Cores:
    """The cores for an interleaved input: those of the `kind` asked for, or of the one that needs least L1."""
    size = pool.window.positions, pool.window.channels
    is_tiled_in, is_tiled_out = source.layout is Layout.TILE, options.layout is Layout.TILE

    def spread(kind: TensorMemoryLayout, block: int) -> Cores:
        width = TILE_SIZE if is_tiled_in or is_tiled_out else _FACE
        unit = TILE_SIZE if is_tiled_out else 1, block if kind is BLOCK else width
        return cores_for(kind, size, unit, grid, evenly=ceil_div(size[1], width))

    if kind:
        return spread(kind, TILE_SIZE if is_tiled_in else 8)
    choices = (spread(each, TILE_SIZE) for each in (HEIGHT, WIDTH, BLOCK))

    def estimate(cores: Cores) -> int:
        return _working(pool, options, cores, size[0] if cores.kind is WIDTH else cores.shard_shape(size, TILE)[0])

    return min(choices, key=estimate)


def _working(pool: Pool, options: Options, cores: Cores, rows: int) -> int:
    """The bytes of a core's L1 that hold `rows` of the output and the buffers that compute them."""
    window, parts = pool.window, cores.cuts()[1]
    channels = ceil_div(window.channels, parts)
    width = tiles(channels)
    is_large = window.taps > (_FACE if 0 < window.channels // parts % TILE_SIZE <= _FACE else TILE_SIZE)
    at_once = 1 if pool.indexed else min(width, 4 if pool.mean and is_large else 8)
    taps = window.taps if window.taps <= _FACE and not pool.indexed else TILE_SIZE
    buffers = 3 + 2 * pool.uneven + 4 * tiles(at_once * taps) + pool.indexed * (7 + 2 * is_large)
    if options.layout is Layout.TILE:
        output = rows * round_up(channels, _FACE) // TILE_SIZE**2 * tile_size(options.dtype) + width * _TILE_BYTES
    else:
        output = rows * round_up(channels, _FACE) * 2 * (1 + pool.indexed)
    return buffers * _TILE_BYTES + output + options.tables_in_dram * 6 * rows * (1 + pool.uneven)


def _fits(source: TensorSpec, pool: Pool, options: Options, cores: Cores, room: Room) -> bool:
    """Whether L1 holds a shard with the pixels around it, beside first the shard itself and then the output, twice."""
    window, unit = pool.window, TILE if source.layout is Layout.TILE else (1, 8)
    pixels, channels = cores.shard_shape((window.pixels, window.channels), unit)
    rows = cores.shard_shape((window.positions, 1), TILE if options.layout is Layout.TILE else (1, 1))[0]
    later = _working(pool, options, cores, 2 * rows)
    return window.span(rows) * channels * 2 + max(pixels * channels * 2, later) <= room.l1
