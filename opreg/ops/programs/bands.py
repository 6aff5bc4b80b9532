"""Bands of NHWC images: read from DRAM into shards of rows, and written back."""

from __future__ import annotations

from collections.abc import Hashable

from opreg.api import Card, CardTensor, Run
from opreg.ops.programs.memory import aligned_page
from opreg.ops.programs.rows import WHOLE_ROWS, row_batch_bytes
from opreg.ops.rules.buffers import tile_bytes
from opreg.tensor import TILE_SIZE, Layout, TensorSpec, ceil_div, paging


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


def slice_write(
    card: Card, x: CardTensor, target: CardTensor, *, skips_columns: bool = False, config: Hashable = None
) -> CardTensor:
    """Write `x` into part of `target`. Shards are written from where they lie."""
    size = 0 if x.spec.memory_config.is_sharded() else 2 * row_batch_bytes(card, x.spec, target.spec)
    buffers = {"input": size, "output": size * skips_columns}
    return card.run(Run("move", "SliceWriteDeviceOperation", buffers, advice=WHOLE_ROWS, config=config), [x], target)
