"""The programs that turn rows into tiles and back, and the one that fills the padding of tiles."""

from __future__ import annotations

import functools
import itertools
import math
import operator

from opreg.api import Card, CardTensor, Run
from opreg.ops.programs.elementwise import typecast
from opreg.ops.programs.memory import in_dram
from opreg.ops.rules import checks
from opreg.ops.rules.buffers import tile_bytes
from opreg.ops.rules.cores import largest_divisor
from opreg.ops.rules.shards import HEIGHT, WIDTH
from opreg.tensor import (
    TILE_SIZE,
    BufferType,
    CoreRangeSet,
    DataType,
    MemoryConfig,
    ShardOrientation,
    TensorSpec,
    ceil_div,
    nd_shards,
)
from opreg.tensor.paging import flattened

_WIDE = 32  # tiles in a row, beyond which the card thinks of giving each core a square in place of rows
_NARROWER = "They hold a row of tiles: use narrower shards, or an interleaved tensor, which is cut to fit."
_SMALLER = "They hold two of a core's shards: use more cores, or an interleaved tensor, which is cut to fit."


def _run(name: str, x: TensorSpec, out: TensorSpec, inputs: int, outputs: int, advice: str = _NARROWER) -> Run:
    """A program with buffers of so many tiles."""
    buffers = {"input": inputs * tile_bytes(x.dtype), "output": outputs * tile_bytes(out.dtype)} if x.volume else {}
    return Run("move", f"{name}DeviceOperation", buffers, advice=advice * x.memory_config.is_sharded())


def _in_tiles(spec: TensorSpec) -> tuple[int, int, int]:
    """The rows of tiles in all, and the height and width of one matrix in tiles."""
    height, width = (ceil_div(size, TILE_SIZE) for size in (1, *spec.padded_shape)[-2:])
    return math.prod(spec.padded_shape[:-2]) * height, height, width


def _count(card: Card, cores: CoreRangeSet | None) -> int:
    return card.grid.x * card.grid.y if cores is None else cores.num_cores()


def _squares(height: int, width: int, side: int) -> int:
    return ceil_div(height, side) * ceil_div(width, side)


def _side(tiles: int, height: int, width: int, cores: int) -> int:
    """The side of the smallest squares that cover a matrix and leave a core spare."""
    least = math.isqrt(max(ceil_div(tiles, cores), 1) - 1) + 1
    return next(
        (side for side in range(least, max(least, height, width) + 1) if _squares(height, width, side) < cores), 1
    )


def _squares_use_more_cores(tiled: TensorSpec, cores: int, tall: int, tiles: int) -> bool:
    rows, _, width = _in_tiles(tiled)
    if width <= _WIDE or width <= tall <= _WIDE or not rows:
        return False
    return ceil_div(rows, ceil_div(rows, cores)) < _squares(tall, width, _side(tiles, tall, width, cores))


def _square_block(card: Card, x: TensorSpec, out: TensorSpec, tiled: TensorSpec, cores: int) -> int:
    """The tiles that a core buffers when it has a square of each matrix: a row of it, or a part that fits."""
    _, height, width = _in_tiles(tiled)
    side, most = _side(height * width, height, width, cores), card.free_l1 // _pair(x, out)
    return min(side, width) if side <= most else _part_of_square(height, width, cores, most)


@functools.lru_cache(maxsize=256)
def _part_of_square(height: int, width: int, cores: int, most: int) -> int:
    """Of the squares that use most cores, the largest part of a row. A core at the right edge takes its row whole."""
    if most < 2:
        return 2  # the card gives up unless there is room for so many
    sides = (side for side in range(2, height + width + 1) if width % side < most)
    counts = itertools.groupby(sides, lambda side: _squares(height, width, side))
    best = next((group for count, group in counts if count <= cores), ())
    blocks = [(largest_divisor(side, min(most - 1, side // 2)), width % side) for side in best]
    return max(max(blocks, key=lambda block: block[0], default=(1,)))


def _pair(x: TensorSpec, out: TensorSpec) -> int:
    return tile_bytes(x.dtype) + tile_bytes(out.dtype)


def _lone_block(card: Card, width: int, tile_cost: int, spare: int = 0) -> int:
    """The tiles that a core buffers when it works alone: a part of a row that fits in the lower half of L1."""
    room = card.l1 + card.l1_small - card.chip.l1_size // 2 - spare
    return largest_divisor(width, max(room // tile_cost, 1))


def _lone_padded_block(card: Card, width: int, rows: TensorSpec) -> int:
    return _lone_block(card, width, (2 * TILE_SIZE + 1) * TILE_SIZE * rows.dtype.bits // 8, spare=32)


def _row_fits(card: Card, width: int, pair: int) -> bool:
    return card.free_l1 > width * pair


def _is_same_kind(own: MemoryConfig, asked: MemoryConfig) -> bool:
    """The card takes N-d shards that it is asked for as a kind of their own, even if they have a 2-d form."""
    return own.memory_layout is asked.memory_layout and (not asked.created_with_nd_shard_spec or asked == own)


def tilizes_in_place(x: TensorSpec, asked: MemoryConfig) -> bool:
    """Whether each core tilizes its own shard where it is. The result then has those shards, whichever were asked."""
    own, shards = x.memory_config, asked.shard_spec
    if own.shard_spec is None or not _is_same_kind(own, asked) or asked.buffer_type is BufferType.DRAM:
        return False
    if own.shard_spec.orientation is ShardOrientation.COL_MAJOR:
        return False
    return own.memory_layout is HEIGHT or (
        own.memory_layout is WIDTH and (shards or own.shard_spec).height == TILE_SIZE
    )


def _pads_in_place(x: TensorSpec, out: TensorSpec) -> bool:
    own = x.memory_config
    return (
        own.memory_layout is WIDTH
        and _is_same_kind(own, out.memory_config)
        and x.padded_shape[-1] == out.padded_shape[-1]
    )


def tilize(
    card: Card,
    x: CardTensor,
    out: TensorSpec,
    *,
    pads: bool | None = None,
    multicore: bool = True,
    frugal: bool = False,
    cores: CoreRangeSet | None = None,
) -> CardTensor:
    """Tiles from rows. `pads` chooses the program that can pad, which otherwise is used if the specs need it.

    A `frugal` one takes a tile at a time.
    """
    spec, count, is_sharded = x.spec, _count(card, cores), x.spec.memory_config.is_sharded()
    if pads is None:
        pads = any(size % TILE_SIZE for size in (1, *spec.padded_shape)[-2:]) or out.padded_shape != spec.padded_shape
    if pads and not spec.volume:
        return card.allocate(out)
    name, (_, height, width) = "TilizeWithValPadding" if pads else "Tilize", _in_tiles(out)
    is_alone = not multicore or (not pads and count < 2)
    fits = is_sharded or (is_alone and not pads) or _row_fits(card, width, _pair(spec, out))
    result, tiles = card.allocate(out), math.prod(spec.padded_shape[-2:]) // TILE_SIZE**2
    if frugal:
        block = 1
    elif is_sharded and not (is_alone and not pads):
        if pads and cores is None and _pads_in_place(spec, out):
            staged = 2 * height * (spec.page_shape[1] // TILE_SIZE) * tile_bytes(spec.dtype)
            buffers = {"input": staged, "padding": spec.page_bytes}
            return card.run(Run("move", f"{name}DeviceOperation", buffers, advice=_SMALLER), [x], result)
        block = 0 if not pads and cores is None and tilizes_in_place(spec, out.memory_config) else width
    elif fits and is_alone:
        block = _lone_padded_block(card, width, spec) if pads else _lone_block(card, width, _pair(spec, out))
    elif not fits or _squares_use_more_cores(out, count, height, tiles):
        block = _square_block(card, spec, out, out, count)
    else:
        block = width
    return card.run(_run(name, spec, out, block, block), [x], result)


def untilize(
    card: Card,
    x: CardTensor,
    out: TensorSpec,
    *,
    unpads: bool | None = None,
    multicore: bool = True,
    cores: CoreRangeSet | None = None,
) -> CardTensor:
    """Rows from tiles. `unpads` chooses the program that can unpad, which otherwise is used if the specs need it."""
    spec = x.spec
    if unpads is None:
        unpads = spec.padded_shape != out.dims and (spec.padded_shape != out.padded_shape or out is out.replace())
    fits = spec.memory_config.is_sharded() or _row_fits(card, _in_tiles(spec)[2], _pair(spec, spec))
    result = card.allocate(out)
    if unpads:
        run = _run("UntilizeWithUnpadding", spec, out, *_unpadding_blocks(card, spec, out, fits, multicore, cores))
    else:
        run = _run("Untilize", spec, out, *_untilizing_blocks(card, spec, out, fits, multicore, cores))
    return card.run(run, [x], result)


def _shard_block(x: TensorSpec) -> int:
    """A row of a shard's tiles, or two if a core has more than one."""
    shards = checks.nd_shard_spec("the input", x)
    width = shards.shard_shape[-1] // x.tile.width
    return min(nd_shards.pages_per_core(x.padded_shape, x.page_shape, shards), 2 * width)


def _untilizing_blocks(
    card: Card, x: TensorSpec, out: TensorSpec, fits: bool, multicore: bool, cores: CoreRangeSet | None
) -> tuple[int, int]:
    old, new, count, (rows, height, width) = x.memory_config, out.memory_config, _count(card, None), _in_tiles(x)
    alone = _lone_block(card, min(ceil_div(out.page_shape[1], TILE_SIZE), width), _pair(x, out))
    if not multicore or cores is not None:
        return (2, 2) if multicore else (alone, alone)
    if old.is_sharded():
        is_alike = (old.shard_spec or old.nd_shard_spec) == (new.shard_spec or new.nd_shard_spec)
        if is_alike and old.memory_layout is new.memory_layout and not in_dram(out):
            return 0, 0
        block, shards = _shard_block(x), old.shard_spec
        is_even = shards and not any(map(operator.mod, flattened(x.padded_shape), shards.shape))
        return 0 if is_even else block, block
    if not new.is_sharded() and (not fits or _squares_use_more_cores(x, count, rows, height * width)):
        block = _square_block(card, x, out, x, count)
    elif _lone_block(card, width, _pair(x, x)) < width:
        block = 2 if rows == 1 and not new.is_sharded() else alone
    else:
        block = width * (1 if rows <= count else 2)
    return block, block


def _unpadding_blocks(
    card: Card, x: TensorSpec, out: TensorSpec, fits: bool, multicore: bool, cores: CoreRangeSet | None
) -> tuple[int, int]:
    config, count, (rows, height, width) = x.memory_config, _count(card, cores), _in_tiles(x)
    if shards := config.shard_spec:
        down, across = shards.height // TILE_SIZE, shards.width // TILE_SIZE
        if not out.memory_config.is_sharded():
            return 0, 2 * across
        if out.padded_shape[-1] == 16 and (1, *out.padded_shape)[-2] % TILE_SIZE == 0:
            return 0, 16
        matrices = max((down if config.memory_layout is HEIGHT else rows) // max(height, 1), 1)
        return 0, 2 * (down * across // matrices)
    if config.is_sharded():
        block = _shard_block(x)
    elif not multicore:
        block = _lone_padded_block(card, width, out)
    elif not fits or _squares_use_more_cores(x, count, height, height * width):
        block = _square_block(card, x, out, x, count)
    else:
        block = width
    return block, block


def fill_pad(card: Card, x: CardTensor) -> CardTensor:
    """Fill a tensor's tile padding: in place, or for block floats in a copy, which above rank 3 stays bfloat16."""
    dtype, dims = x.spec.dtype, x.spec.dims
    if not any(size % TILE_SIZE for size in (1, 1, *dims)[-2:]):
        return x
    wide = typecast(card, x, DataType.BFLOAT16) if dtype.is_block_float else x
    face_row = 16 * wide.spec.dtype.bits // 8
    card.run(Run("move", "FillPadDeviceOperation", {"padding": 2 * (face_row + 2)}), [wide])
    return typecast(card, wide, dtype) if dtype.is_block_float and len(dims) <= 3 else wide
