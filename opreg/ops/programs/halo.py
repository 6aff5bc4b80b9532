"""The halo: a program that gives each core the padded pixels that its windows cover, found from tables of indices."""

from __future__ import annotations

import functools
from typing import TypeAlias

import numpy as np

from opreg.api import Card, CardTensor, Run
from opreg.device.chips import L1_ALIGNMENT
from opreg.ops.rules.buffers import tile_bytes
from opreg.ops.rules.image_cores import Cores, tiles
from opreg.ops.rules.shards import HEIGHT
from opreg.ops.rules.windows import Window
from opreg.tensor import (
    TILE_SIZE,
    Array,
    BufferType,
    DataType,
    Layout,
    MemoryConfig,
    ShardOrientation,
    ShardSpec,
    TensorSpec,
    ceil_div,
    round_up,
)

Spans: TypeAlias = tuple[tuple[int, int], ...]  # for each row of cores, a start and a stop among the padded pixels


def halo(
    card: Card,
    x: CardTensor,
    window: Window,
    unit: int = TILE_SIZE,
    tables_in_dram: bool = False,
    spans: Spans | None = None,
    replicate: bool = False,
) -> CardTensor:
    """Gather rows of a sharded `x`, for cores that each take a multiple of `unit` positions, or else these `spans`."""
    cores, shard = Cores.of(x.spec.memory_config), x.spec.memory_config.shard_spec
    assert shard
    rows, columns = cores.cuts()
    spans = spans or spans_of(window, rows, unit)
    longest, is_tiled = max(stop - start for start, stop in spans), x.spec.layout is Layout.TILE
    dtype = x.spec.dtype if x.spec.dtype in (DataType.FLOAT32, DataType.UINT16) else DataType.BFLOAT16
    memory = MemoryConfig(cores.kind, BufferType.L1, ShardSpec(cores.grid, (longest, shard.width), cores.orientation))
    out = TensorSpec((1, 1, rows * longest, columns * shard.width), dtype, Layout.ROW_MAJOR, memory)

    across = cores.grid.bounding_box().grid_size().x if cores.kind is HEIGHT else 1
    lengths = _table_lengths(window._replace(channels=1), spans, shard.height, is_tiled, across, replicate)
    tables = [index_table(cores, length, tables_in_dram) for length in lengths]
    buffers = dict.fromkeys(("padding", "second padding"), round_up(shard.width * dtype.bits // 8, L1_ALIGNMENT))
    buffers |= dict.fromkeys(("rows", "second rows"), is_tiled * 2 * tiles(shard.width) * tile_bytes(dtype))
    buffers |= {f"table {number}": tables_in_dram * 2 * table.dims[1] for number, table in enumerate(tables)}
    run = Run("move", "HaloDeviceOperation", buffers, cores=cores.grid, tables=tables, config=(window, unit, replicate))
    return card.run(run, [x], out)


def index_table(cores: Cores, length: int, in_dram: bool) -> TensorSpec:
    """A table of `length` 16-bit words for each core. In DRAM, a row of cores shares one."""
    length = round_up(length, 2)
    if in_dram:
        return TensorSpec((cores.cuts()[0], length), DataType.UINT16, Layout.ROW_MAJOR)
    memory = MemoryConfig(HEIGHT, BufferType.L1_SMALL, ShardSpec(cores.grid, (1, length), ShardOrientation.ROW_MAJOR))
    return TensorSpec((cores.grid.num_cores(), length), DataType.UINT16, Layout.ROW_MAJOR, memory)


@functools.lru_cache(maxsize=4096)
def spans_of(window: Window, cores: int, unit: int = TILE_SIZE) -> Spans:
    """What each of `cores` reads, if they take positions in turn. One that is left with none reads the last window."""
    share, last = _share(window, cores, unit), window.positions - 1
    first = np.arange(cores) * share
    starts, ends = window.corners(np.minimum([first, first + share - 1], last))
    reach = (window.down.reach - 1) * window.across.padded + window.across.reach
    stops = np.where((first > 0) & (last == 0), 0, ends + reach)  # or nothing, if that is also the first
    return tuple(zip(starts.tolist(), stops.tolist(), strict=True))


@functools.lru_cache(maxsize=1024)
def reader_table_length(window: Window, cores: int, unit: int = TILE_SIZE, blocks: tuple[int, ...] = ()) -> int:
    """The words that tell a core where its windows start: two for each even run of them, and two for each block.

    The blocks' sizes are taken from `blocks` in a cycle. Without it, all of a core's positions are one block.
    """
    share, positions = _share(window, cores, unit), np.arange(window.positions)
    core, place = np.divmod(positions, share)
    starts_block = np.isin(place % (sum(blocks) or share), np.cumsum((0, *blocks)))
    starts_run = starts_block | (np.diff(window.corners(positions), prepend=0) != window.across.stride)
    return 2 * int(np.bincount(core, starts_block.astype(int) + starts_run).max())


def _share(window: Window, cores: int, unit: int) -> int:
    return round_up(ceil_div(window.positions, cores), unit)


@functools.lru_cache(maxsize=1024)
def _table_lengths(
    window: Window, spans: Spans, height: int, is_tiled: bool, across: int, replicate: bool
) -> tuple[int, ...]:
    """The words in the tables of padding and then of copies, for each of the two processors that share a core's work.

    A core pads its own rows, and sends runs of its shard of `height` pixels to the cores that need them.
    """
    pixels = np.arange(window.pixels, dtype=np.int32).reshape(window.batch, window.down.size, window.across.size, 1)
    padded = window.pad(pixels, None if replicate else -1).ravel()
    most_padding, runs = 0, []
    for core, (start, stop) in enumerate(spans):
        seen = padded[start:stop]
        before = np.concatenate([[-2], seen[:-1]])
        most_padding = max(most_padding, int(np.count_nonzero((seen < 0) & (before != -1))))
        is_cut = seen % height % (TILE_SIZE if is_tiled else height) == 0
        firsts = seen[(seen >= 0) & (is_cut | (seen != before + 1))]
        runs.append(np.stack([firsts // height, firsts % height, np.full_like(firsts, core)]))
    sender, row, receiver = np.concatenate(runs, axis=1)
    if is_tiled:  # rows are sent as they are untilized, and the processors take tiles in turn
        order = np.lexsort((receiver // across, receiver % across, row, sender))
        processor = row[order] // TILE_SIZE % 2
    else:  # a core serves itself first, and the processors take runs in turn
        order = np.lexsort((receiver != sender, sender))
        processor = (np.arange(len(order)) - np.searchsorted(sender[order], sender[order])) % 2
    copies = (_copies_length(sender[mine], receiver[mine]) for mine in (order[processor == 0], order[processor == 1]))
    return 2 + most_padding // 2 * 2, 2 + round_up(most_padding, 2), *copies


def _copies_length(sender: Array, receiver: Array) -> int:
    """A count, and three words for each run and for each change of receiver, on the core that sends most."""
    is_new = (np.diff(sender, prepend=-1) != 0) | (np.diff(receiver, prepend=-1) != 0)
    return 1 + 3 * int(np.bincount(sender, 1 + is_new, minlength=1).max())
