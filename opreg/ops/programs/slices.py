"""The card's ways to cut a tensor down, and to pad it out."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence

from opreg.api import Card, CardTensor, Run
from opreg.device.chips import L1_ALIGNMENT
from opreg.ops.programs import memory
from opreg.ops.programs.elementwise import typecast
from opreg.ops.programs.layouts import to_layout
from opreg.ops.programs.shapes import spec_like
from opreg.ops.programs.tiling import fill_pad
from opreg.ops.rules import shards
from opreg.ops.rules.buffers import alignment, element_bytes, tile_bytes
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


def cuts_tiles(spec: TensorSpec, starts: Sequence[int], steps: Sequence[int]) -> bool:
    """Whether a slice is made on rows. The card cuts tiles only along their edges."""
    return max(steps, default=1) > 1 or len(spec.dims) == 1 or any(map(operator.mod, starts[-2:], spec.page_shape))


def slice(
    card: Card,
    x: CardTensor,
    starts: Sequence[int],
    steps: Sequence[int] | None,
    out: TensorSpec,
    *,
    config: MemoryConfig | None = None,
    fills: bool = False,
    cores: CoreRangeSet | None = None,
) -> CardTensor:
    """`ttnn.slice`. `config` is the `memory_config` that it was given, and it `fills` if it was given a `pad_value`."""
    spec, steps = x.spec, steps or ()
    if out.dims == spec.dims and not any(starts) and max(steps, default=1) == 1:
        return memory.to_memory_config(card, x, out.memory_config)
    if spec.layout is Layout.TILE and cuts_tiles(spec, starts, steps):
        config = config or (spec if out.memory_config.is_sharded() else out).memory_config
        x = to_layout(card, x, Layout.ROW_MAJOR, config)
    if not out.volume:
        return card.allocate(out)
    cut = spec_like(x.spec, out.dims, out.memory_config) if x.spec.layout is not out.layout else out
    if x.spec.layout is Layout.TILE:
        buffers = {"tiles": 2 * tile_bytes(spec.dtype)}
    else:
        buffers = {"rows": _sliced_rows(card, x.spec, starts[-1], max(steps, default=1) > 1, cut, cores)}
    run = Run(
        "move",
        "SliceDeviceOperation",
        buffers,
        cores=cores,
        advice=WHOLE_ROWS * ("rows" in buffers),
        config=(*starts, *steps),
    )
    result = card.run(run, [x], cut)
    sides = zip(spec.dims[-2:], cut.dims[-2:], cut.padded_shape[-2:], strict=False)
    if fills and any(size not in (whole, padded) for whole, size, padded in sides):
        result = fill_pad(card, result)
    return result if cut is out else to_layout(card, result, out.layout)


def _sliced_rows(
    card: Card, spec: TensorSpec, start: int, is_strided: bool, out: TensorSpec, cores: CoreRangeSet | None
) -> int:
    size, unit = element_bytes(spec), max(alignment(card, spec), alignment(card, out))
    if spec.memory_config.is_sharded():
        return 0
    if is_strided:
        return 2 * round_up(spec.dims[-1] * size, unit)
    return 2 * row_batch_bytes(card, out, spec, cores, is_shifted=start * size % alignment(card, spec) != 0)


def row_batch_bytes(
    card: Card, rows: TensorSpec, other: TensorSpec, cores: CoreRangeSet | None = None, *, is_shifted: bool = False
) -> int:
    """The size of as many `rows` as a core moves at once, to or from `other`: up to 4 KiB, or else one."""
    row, unit = max(rows.dims[-1], 1) * element_bytes(rows), max(alignment(card, rows), alignment(card, other))
    each = round_up(ceil_div(math.prod(rows.dims[:-1]), cores.num_cores() if cores else math.prod(card.grid)), 32)
    return largest_divisor(each, max(4096 // round_up(row, unit), 1)) * round_up(row, unit * (1 + is_shifted))


def pad(
    card: Card, x: CardTensor, before: Sequence[int] | None, out: TensorSpec, *, multicore: bool = True
) -> CardTensor:
    """`ttnn.pad`. Tiles have their own padding filled in place first, and that may be all that it takes."""
    if out.dims == x.spec.dims:
        return x
    if x.spec.layout is Layout.ROW_MAJOR:
        return _pad_rows(card, x, before[-1] if before else 0, out, multicore)
    filled = fill_pad(card, x)
    if out.padded_shape == x.spec.padded_shape:
        filled = filled.view(spec_like(filled.spec, out.dims))
        stays = out.memory_config.is_sharded() == x.spec.memory_config.is_sharded()
        return filled if stays else memory.to_memory_config(card, filled, out.memory_config)
    widens = filled.spec.dtype is DataType.BFLOAT8_B
    source = typecast(card, filled, DataType.BFLOAT16) if widens else filled
    tile = tile_bytes(source.spec)
    buffers = {"input": 2 * tile, "output": 2 * tile * multicore, "padding": tile}
    result = card.run(Run("move", "PadDeviceOperation", buffers), [source], out.replace(dtype=source.spec.dtype))
    return typecast(card, result, DataType.BFLOAT8_B) if widens else result


def _pad_rows(card: Card, x: CardTensor, left: int, out: TensorSpec, multicore: bool) -> CardTensor:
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
        wide = _pad_rows(card, x, left, spec_like(spec, (*spec.dims[:-1], width), config), multicore)
        return _pad_rows(card, wide, 0, out, multicore)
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
