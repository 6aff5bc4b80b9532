"""What the programs that move whole rows share, and the one that pads them."""

from __future__ import annotations

import math

from opreg.api import Card, CardTensor, Run
from opreg.device.chips import L1_ALIGNMENT
from opreg.ops.programs.shapes import spec_like
from opreg.ops.rules import shards
from opreg.ops.rules.buffers import alignment, element_bytes
from opreg.ops.rules.cores import largest_divisor
from opreg.tensor import (
    L1_MEMORY_CONFIG,
    TILE_SIZE,
    BufferType,
    CoreRangeSet,
    DataType,
    Layout,
    MemoryConfig,
    ShardOrientation,
    ShardSpec,
    TensorSpec,
    ceil_div,
    round_up,
)

WHOLE_ROWS = "They hold whole rows, so the last dimension governs their size."
PAD_VALUES = TensorSpec((1, 32), DataType.BFLOAT16, Layout.ROW_MAJOR, L1_MEMORY_CONFIG)  # freed before it is used


def row_batch_bytes(
    card: Card, rows: TensorSpec, other: TensorSpec, cores: CoreRangeSet | None = None, *, is_shifted: bool = False
) -> int:
    """The size of as many `rows` as a core moves at once, to or from `other`: up to 4 KiB, or else one."""
    row, unit = max(rows.dims[-1], 1) * element_bytes(rows), max(alignment(card, rows), alignment(card, other))
    each = round_up(ceil_div(math.prod(rows.dims[:-1]), cores.num_cores() if cores else math.prod(card.grid)), 32)
    return largest_divisor(each, max(4096 // round_up(row, unit), 1)) * round_up(row, unit * (1 + is_shifted))


def pad_rows(card: Card, x: CardTensor, left: int, out: TensorSpec, multicore: bool) -> CardTensor:
    """Pad a row-major tensor. `left` elements go before each row."""
    spec, old, new = x.spec, x.spec.memory_config, out.memory_config
    rows, width = math.prod(spec.dims[:-1]), out.dims[-1]
    grows_both_ways = width != spec.dims[-1] and rows != math.prod(out.dims[:-1])
    if old.shard_spec and new.shard_spec and grows_both_ways:  # the width goes first, into height shards
        grid = old.shard_spec.grid
        config = MemoryConfig(
            shards.HEIGHT,
            BufferType.L1,
            ShardSpec(grid, (ceil_div(rows, grid.num_cores()), width), ShardOrientation.ROW_MAJOR),
        )
        wide = pad_rows(card, x, left, spec_like(spec, (*spec.dims[:-1], width), config), multicore)
        return pad_rows(card, wide, 0, out, multicore)
    row, dram, on_one_core = width * element_bytes(spec), card.chip.dram_alignment, False
    in_heights = old.memory_layout is new.memory_layout is shards.HEIGHT and old.buffer_type is BufferType.L1
    if in_heights and old.shard_spec and new.shard_spec and new.shard_spec.height >= old.shard_spec.height:
        buffers = {"padding": row}
    elif multicore or old.is_sharded():
        page, whole = round_up(row, L1_ALIGNMENT), round_up(row, dram)
        buffers = {"padding": whole, "realigned row": whole * bool(left or page % dram)}
        buffers["rows"] = 16 * ceil_div(2048, page) * page
    else:
        buffers, on_one_core = {"rows": 16 * round_up(row, max(alignment(card, spec), TILE_SIZE))}, True
    result = card.allocate(out)
    if on_one_core:
        card.allocate(PAD_VALUES)
    return card.run(Run("move", "PadDeviceOperation", buffers, advice=WHOLE_ROWS, config=left), [x], result)
