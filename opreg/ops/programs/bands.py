"""Bands of NHWC images: read from DRAM into shards of rows, and written back."""

from __future__ import annotations

from collections.abc import Hashable

from opreg.api import Card, CardTensor, Run
from opreg.ops.programs.memory import aligned_page
from opreg.ops.rules.buffers import tile_bytes
from opreg.tensor import TILE_SIZE, Layout, TensorSpec, ceil_div, paging, round_up


def padded_slice(card: Card, x: CardTensor, out: TensorSpec, *, config: Hashable = None) -> CardTensor:
    """Part of an interleaved image as sharded rows. `config` says which."""
    spec, shard = x.spec, out.memory_config.shard_spec
    assert shard
    across, row = paging.cuts(out.memory_config.memory_layout, shard.grid, shard.orientation)[1], out.page_bytes
    if spec.layout is Layout.TILE:
        starts = range(0, across * shard.width, shard.width)
        tiles = 4 * max(ceil_div(start % TILE_SIZE + shard.width, TILE_SIZE) for start in starts)
        buffers = {"input": tiles * tile_bytes(spec), "rows": tiles * tile_bytes(out.dtype), "padding": row}
    else:
        buffers = {
            "padding": row * (row > spec.page_bytes // across),
            "unaligned rows": 2
            * (aligned_page(card, spec) + card.chip.dram_alignment)
            * (aligned_page(card, out, spec) != row),
        }
    return card.run(Run("move", "PaddedSliceDeviceOperation", buffers, cores=shard.grid, config=config), [x], out)


def slice_write(card: Card, x: CardTensor, target: CardTensor, *, config: Hashable = None) -> CardTensor:
    """Write `x` into part of `target`. Shards are written from where they lie, and other rows some 4 KiB at a time."""
    buffers = {}
    if not x.spec.memory_config.is_sharded():
        page = max(aligned_page(card, x.spec), aligned_page(card, x.spec, target.spec))
        rows = round_up(ceil_div(x.spec.num_pages, card.grid.x * card.grid.y), TILE_SIZE)
        buffers["rows"] = 2 * page * max(n for n in range(1, rows + 1) if not rows % n and (n == 1 or n * page <= 4096))
    return card.run(Run("move", "SliceWriteDeviceOperation", buffers, config=config), [x], target)
