"""The card's ways to join a tensor to others, and to itself."""

from __future__ import annotations

import math
from collections.abc import Sequence

from opreg.api import Card, CardTensor, Run
from opreg.ops.programs import memory
from opreg.ops.programs.layouts import to_layout, untiled
from opreg.ops.programs.rows import WHOLE_ROWS
from opreg.ops.programs.shapes import spec_like, unsharded, view
from opreg.ops.programs.tiling import tilize, untilize
from opreg.ops.programs.transposes import transpose
from opreg.ops.rules.buffers import alignment, element_bytes, tile_bytes
from opreg.ops.rules.dtypes import row_major_dtype
from opreg.ops.rules.shards import interleaved
from opreg.tensor import DRAM_MEMORY_CONFIG, TILE_SIZE, Layout, MemoryConfig, TensorSpec, round_up

MOST_JOINED = {False: 47, True: 56}  # tensors that one program takes, by whether they are sharded


def concat(
    card: Card, xs: Sequence[CardTensor], dim: int, out: TensorSpec | None = None, *, as_they_are: bool = False
) -> CardTensor:
    """`ttnn.concat`, in DRAM unless told.

    Unless they are to be joined `as_they_are`, padded tiles become rows, and rows that would end between aligned
    addresses become columns.
    """
    config, rank = out.memory_config if out else DRAM_MEMORY_CONFIG, len(xs[0].spec.dims)
    axis = dim % rank - rank
    if len(xs) == 1:
        return memory.to_memory_config(card, xs[0], config)
    if as_they_are:
        return _join(card, xs, axis, config)
    is_padded = any(
        x.spec.layout is Layout.TILE and (rank == 1 or x.spec.dims[axis] != x.spec.padded_shape[axis]) for x in xs
    )
    if is_padded:
        xs = [_as_rows(card, x) for x in xs]
    turns = axis == -1 and any(x.spec.padded_shape[-1] * element_bytes(x.spec) % alignment(card, x.spec) for x in xs)
    if turns:
        xs = [transpose(card, view(x, x.spec.shape.to_rank(max(rank, 2))), -2, -1) for x in xs]
    result = joined = _join(card, xs, axis - turns, config)
    if turns:
        result = transpose(card, joined, -2, -1, config)
        result = view(result, result.spec.dims[-rank:])
    if is_padded:
        tiled = result.spec.replace(layout=Layout.TILE, memory_config=interleaved(config))
        return tilize(card, result, spec_like(tiled, tiled.dims, config), pads=True)
    return result


def _as_rows(card: Card, x: CardTensor) -> CardTensor:
    if x.spec.layout is Layout.ROW_MAJOR:
        return x
    return untilize(card, x, untiled(x.spec, None, x.spec.dims), unpads=True)


def _join(card: Card, xs: Sequence[CardTensor], axis: int, config: MemoryConfig) -> CardTensor:
    first = xs[0].spec
    if len(xs) == 1:
        return (
            xs[0] if first.memory_config == config else memory.clone(card, xs[0], spec_like(first, first.dims, config))
        )
    if len(xs) > (most := MOST_JOINED[first.memory_config.is_sharded()]):
        return _join(
            card, [_join(card, xs[at : at + most], axis, config) for at in range(0, len(xs), most)], axis, config
        )
    rows = [(1, *x.spec.dims)[-2:] for x in xs if x.spec.layout is Layout.ROW_MAJOR]
    layout = Layout.ROW_MAJOR if any(size % TILE_SIZE for sides in rows for size in sides) else first.layout
    xs = [x if x.spec.layout is layout else to_layout(card, x, layout) for x in xs]
    dims = list(first.dims)
    dims[axis] = sum(x.spec.dims[axis] for x in xs)
    out = spec_like(xs[0].spec, dims, config)
    buffers = _join_buffers(card, [x.spec for x in xs], axis + len(dims), out)
    run = Run("move", "ConcatDeviceOperation", buffers, advice=WHOLE_ROWS * ("rows" in buffers), config=axis)
    return card.run(run, xs, out)


def _join_buffers(card: Card, specs: Sequence[TensorSpec], axis: int, out: TensorSpec) -> dict[str, int]:
    tile = tile_bytes(out.dtype)
    widths = [shard.width // TILE_SIZE for spec in specs if (shard := spec.memory_config.shard_spec)]
    if len(widths) == 2 and axis == 3 and out.layout is Layout.TILE:  # each row of tiles is transposed, and back
        wide = tile_bytes(row_major_dtype(out.dtype))
        transposed = {"first input": widths[0] * wide, "second input": widths[1] * wide, "joined": sum(widths) * wide}
        return transposed | {"output": sum(widths) * tile}
    if widths and axis in (2, 3):
        return {}
    if out.layout is Layout.TILE:
        return {"tiles": 2 * tile}
    row = round_up(out.padded_shape[-1] * element_bytes(out), max(alignment(card, specs[0]), alignment(card, out)))
    reserved = card.chip.l1_size - card.l1 - card.l1_small
    return {"rows": row if 2 * row > card.chip.l1_size // 2 - reserved else 2 * row}


def repeat(card: Card, x: CardTensor, out: TensorSpec) -> CardTensor:
    """`ttnn.repeat`. It works on interleaved rows, one axis at a time."""
    spec, config = x.spec, interleaved(out.memory_config)
    if not out.volume:
        return card.allocate(out)
    if out.volume == spec.volume:
        return x.view(out)
    x = unsharded(card, x)
    x = to_layout(card, x, Layout.ROW_MAJOR)
    dims = list(spec.shape.to_rank(len(out.dims)))
    for axis in range(-1, -len(dims) - 1, -1):
        if dims[axis] != out.dims[axis]:
            row = dims[-1] * element_bytes(x.spec)
            size = row * max(16 // math.gcd(row, 8), 2) if axis == -1 else row + 128
            dims[axis] = out.dims[axis]
            run = Run("move", "RepeatDeviceOperation", {"row": size, "realigned row": size}, advice=WHOLE_ROWS)
            x = card.run(run, [x], spec_like(x.spec, dims, config))
    if spec.layout is Layout.TILE:
        x = to_layout(card, x, Layout.TILE, dtype=spec.dtype)
    return memory.interleaved_to_sharded(card, x, out) if out.memory_config.is_sharded() else x
