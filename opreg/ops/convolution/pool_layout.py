"""Which cores a pool runs on, and so its output's spec."""

from __future__ import annotations

from typing import NamedTuple

from opreg.api import cached_rule, card_limit
from opreg.ops.convolution.configs import SliceType
from opreg.ops.convolution.placement import TILE, Cores, Room, check_slices, cores_for, tile_bytes, tiles
from opreg.ops.convolution.windows import Window
from opreg.ops.rules.checks import has_shards, require_dtype
from opreg.ops.rules.placement import output_spec
from opreg.ops.rules.shards import BLOCK, HEIGHT, WIDTH
from opreg.tensor import (
    FLOATS,
    TILE_SIZE,
    BufferType,
    CoreCoord,
    DataType,
    Layout,
    MemoryConfig,
    TensorMemoryLayout,
    TensorSpec,
    ceil_div,
    round_up,
)
from opreg.tensor.dtypes import NARROW_FLOATS

_FACE = TILE_SIZE // 2  # a row-major result is written in halves of a tile's width
_TILE_BYTES = tile_bytes(DataType.BFLOAT16)


class Pool(NamedTuple):
    window: Window
    tables_in_dram: bool = False
    mean: bool = False
    uneven: bool = False  # whether a mean's divisor differs from window to window
    indexed: bool = False


class Wanted(NamedTuple):
    """What a call says of its output."""

    memory_config: MemoryConfig | None
    scheme: TensorMemoryLayout | None
    dtype: DataType = DataType.BFLOAT16
    layout: Layout = Layout.ROW_MAJOR


@cached_rule
def place_pool(
    source: TensorSpec, pool: Pool, wanted: Wanted, slices: tuple[SliceType, int] | None, room: Room
) -> tuple[TensorSpec, bool]:
    """The output's spec, and whether the card gathers windows, which it does from tables of indices."""
    window, memory, held = pool.window, wanted.memory_config, Cores.holding(source)
    size, in_dram = (window.positions, window.channels), source.memory_config.buffer_type is BufferType.DRAM
    count = (slices[1] if slices[0] is not SliceType.L1Full else 1) if slices else 0
    is_whole = all(axis.kernel == axis.size == axis.padded for axis in (window.down, window.across))
    shares_exponents = source.dtype.is_block_float and window.pixels // window.batch % TILE_SIZE
    if pool.mean and is_whole and not (wanted.scheme or count > 1 or shares_exponents):  # a plain reduction
        require_dtype("input_tensor", source, FLOATS)
        is_kept = wanted.dtype is DataType.BFLOAT16 and (
            wanted.layout is Layout.TILE or not source.dtype.is_block_float
        )
        dtype = source.dtype if is_kept else wanted.dtype
        memory = memory or MemoryConfig(buffer_type=source.memory_config.buffer_type)
        return output_spec(source, memory, shape=(1, 1, *size), dtype=dtype, layout=wanted.layout), False

    require_dtype("input_tensor", source, NARROW_FLOATS)
    spec = TensorSpec((1, 1, *size), wanted.dtype, wanted.layout)
    require_dtype("the output", spec, NARROW_FLOATS)
    if held and wanted.scheme:
        card_limit("applied_shard_scheme was given, and the card takes it only for an input that is not sharded")
    kind = wanted.scheme
    if memory is not None and memory.is_sharded() and not has_shards(memory):
        kind, memory = memory.memory_layout, None
    cores = held if held and kind in (None, held.kind) else _cores(source, pool, wanted, kind, room.grid)
    if in_dram and not pool.indexed and (count > 1 or not (count or _fits(source, pool, wanted, cores, room))):
        if slices:
            check_slices("dram_slice_config", slices, window)
        return spec.replace(shape=(window.batch, *window.output_size, window.channels)), True
    unit = TILE if wanted.layout is Layout.TILE else (1, _FACE)
    return spec.replace(memory_config=memory or cores.memory_config(size, unit)), True


def _cores(source: TensorSpec, pool: Pool, wanted: Wanted, kind: TensorMemoryLayout | None, grid: CoreCoord) -> Cores:
    """The cores for an interleaved input: those of the `kind` asked for, or of the one that needs least L1."""
    size = pool.window.positions, pool.window.channels
    is_tiled_in, is_tiled_out = source.layout is Layout.TILE, wanted.layout is Layout.TILE

    def spread(kind: TensorMemoryLayout, block: int) -> Cores:
        width = TILE_SIZE if is_tiled_in or is_tiled_out else _FACE
        unit = TILE_SIZE if is_tiled_out else 1, block if kind is BLOCK else width
        return cores_for(kind, size, unit, grid, evenly=ceil_div(size[1], width))

    if kind:
        return spread(kind, TILE_SIZE if is_tiled_in else 8)
    choices = (spread(each, TILE_SIZE) for each in (HEIGHT, WIDTH, BLOCK))

    def estimate(cores: Cores) -> int:
        return _working(pool, wanted, cores, size[0] if cores.kind is WIDTH else cores.shard_shape(size, TILE)[0])

    return min(choices, key=estimate)


def _working(pool: Pool, wanted: Wanted, cores: Cores, rows: int) -> int:
    """The bytes of a core's L1 that hold `rows` of the output and the buffers that compute them."""
    window, parts = pool.window, cores.cuts()[1]
    channels = ceil_div(window.channels, parts)
    width = tiles(channels)
    is_large = window.taps > (_FACE if 0 < window.channels // parts % TILE_SIZE <= _FACE else TILE_SIZE)
    at_once = 1 if pool.indexed else min(width, 4 if pool.mean and is_large else 8)
    taps = window.taps if window.taps <= _FACE and not pool.indexed else TILE_SIZE
    buffers = 3 + 2 * pool.uneven + 4 * tiles(at_once * taps) + pool.indexed * (7 + 2 * is_large)
    if wanted.layout is Layout.TILE:
        output = rows * round_up(channels, _FACE) // TILE_SIZE**2 * tile_bytes(wanted.dtype) + width * _TILE_BYTES
    else:
        output = rows * round_up(channels, _FACE) * 2 * (1 + pool.indexed)
    return buffers * _TILE_BYTES + output + pool.tables_in_dram * 6 * rows * (1 + pool.uneven)


def _fits(source: TensorSpec, pool: Pool, wanted: Wanted, cores: Cores, room: Room) -> bool:
    """Whether L1 holds a shard with the pixels around it, beside first the shard itself and then the output, twice."""
    window, unit = pool.window, TILE if source.layout is Layout.TILE else (1, 8)
    pixels, channels = cores.shard_shape((window.pixels, window.channels), unit)
    rows = cores.shard_shape((window.positions, 1), TILE if wanted.layout is Layout.TILE else (1, 1))[0]
    later = _working(pool, wanted, cores, 2 * rows)
    return window.span(rows) * channels * 2 + max(pixels * channels * 2, later) <= room.l1
