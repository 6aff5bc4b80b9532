"""The card's ways to cut a tensor down, and to pad it out."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from opreg.api import Card, CardTensor, Run, card_warning
from opreg.ops.programs import memory
from opreg.ops.programs.elementwise import typecast
from opreg.ops.programs.layouts import to_layout
from opreg.ops.programs.rows import WHOLE_ROWS, pad_rows, row_batch_bytes
from opreg.ops.programs.shapes import spec_like
from opreg.ops.programs.tiling import fill_pad
from opreg.ops.rules import shards
from opreg.ops.rules.buffers import alignment, element_bytes, tile_bytes
from opreg.ops.rules.dtypes import row_major_dtype
from opreg.ops.rules.shards import interleaved
from opreg.tensor import (
    CoreRangeSet,
    DataType,
    Layout,
    MemoryConfig,
    TensorSpec,
    round_up,
)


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
        whole = spec.replace(dtype=row_major_dtype(spec.dtype), layout=Layout.ROW_MAJOR, memory_config=MemoryConfig())
        if config != spec.memory_config and not shards.can_hold(config, whole):
            card_warning("to cut through tiles, the card puts all of the input in memory_config, and it does not fit")
            config = interleaved(config)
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


def pad(
    card: Card, x: CardTensor, before: Sequence[int] | None, out: TensorSpec, *, multicore: bool = True
) -> CardTensor:
    """`ttnn.pad`. Tiles have their own padding filled in place first, and that may be all that it takes."""
    if out.dims == x.spec.dims:
        return x
    if x.spec.layout is Layout.ROW_MAJOR:
        return pad_rows(card, x, before[-1] if before else 0, out, multicore)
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
