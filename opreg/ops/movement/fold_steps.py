"""What a card does to fold an image."""

from __future__ import annotations

import math
from typing import TypeAlias

from opreg.api import Card, CardTensor, Run
from opreg.device.chips import L1_ALIGNMENT
from opreg.ops.programs import memory, slices
from opreg.ops.programs.layouts import to_layout
from opreg.ops.programs.shapes import reshape, reshape_on_device, spec_like, view
from opreg.ops.programs.transposes import permute, transpose
from opreg.ops.rules import placement, shards
from opreg.ops.rules.buffers import element_bytes, tile_bytes
from opreg.ops.rules.cores import largest_divisor, num_cores_to_corerangeset
from opreg.ops.rules.dtypes import row_major_dtype
from opreg.tensor import (
    L1_MEMORY_CONFIG,
    TILE_SIZE,
    CoreCoord,
    CoreRangeSet,
    Dims,
    Layout,
    MemoryConfig,
    ShardSpec,
    TensorSpec,
    round_up,
)

Margins: TypeAlias = list[tuple[int, int]]  # the zeros before and after each of N, H, W and C


def folding_cores(lines: int, chip: CoreCoord) -> CoreRangeSet:
    """The most cores that can each fold the same number of the result's `lines`."""
    return num_cores_to_corerangeset(largest_divisor(lines, chip.x * chip.y), chip, row_wise=True)


def _in_height_shards(spec: TensorSpec, dims: Dims, grid: CoreRangeSet) -> TensorSpec:
    plain, old = spec_like(spec, dims, L1_MEMORY_CONFIG), spec.memory_config.shard_spec
    even = placement.even_shards(plain, shards.HEIGHT, grid, *[old.orientation] if old else [])
    return plain.replace(memory_config=MemoryConfig(shards.HEIGHT, plain.memory_config.buffer_type, even))


def directly(card: Card, x: CardTensor, *, strides: Dims, margins: Margins, out: TensorSpec) -> CardTensor:
    """An NHWC image is padded, and made into rows, which one program folds."""
    dims = tuple(size + sum(ends) for size, ends in zip(x.spec.dims, margins, strict=True))
    before, shard = [first for first, _ in margins], x.spec.memory_config.shard_spec
    if shard is None:
        x = slices.pad(card, x, before, spec_like(x.spec, dims))
        x = to_layout(card, x, Layout.ROW_MAJOR)
        pixel = dims[3] * element_bytes(x.spec)
        aligned, block = round_up(pixel, card.chip.dram_alignment), math.prod(strides)
        buffers = {"input": 2 * block * aligned, "output": block * pixel * (pixel != aligned)}
        return card.run(Run("move", "Fold", buffers, config=strides), [x], out)
    if dims[:3] != x.spec.dims[:3]:
        x = _with_border(card, x, (*dims[:3], x.spec.dims[3]), shard)
    if dims != x.spec.dims:
        x = slices.pad(card, x, before, _in_height_shards(x.spec, dims, shard.grid), multicore=False)
    x = to_layout(card, x, Layout.ROW_MAJOR)
    if (shard := x.spec.memory_config.shard_spec) and shard.height % (dims[2] * strides[0]):
        grid = folding_cores(dims[0] * dims[1] // strides[0], card.grid)
        x = memory.reshard(card, x, _in_height_shards(x.spec, dims, grid))
    return card.run(Run("move", "Fold", {}, config=strides), [x], out)


def _with_border(card: Card, x: CardTensor, dims: Dims, shard: ShardSpec) -> CardTensor:
    """A halo for a window of one pixel pads the image out to `dims`. Its small tables are left out."""
    pixels = reshape(card, x, (1, 1, math.prod(x.spec.dims[:3]), dims[3]))
    out = _in_height_shards(
        x.spec.replace(dtype=row_major_dtype(x.spec.dtype), layout=Layout.ROW_MAJOR), dims, shard.grid
    )
    untilized = 2 * (shard.width // TILE_SIZE) * tile_bytes(out.dtype) * (x.spec.layout is Layout.TILE)
    buffers = dict.fromkeys(("padding", "second padding"), round_up(shard.width * element_bytes(out), L1_ALIGNMENT))
    buffers |= dict.fromkeys(("rows", "second rows"), untilized)
    return card.run(Run("move", "HaloDeviceOperation", buffers, cores=shard.grid), [pixels], out)


def by_transposes(
    card: Card, x: CardTensor, *, strides: Dims, margins: Margins, grid: CoreRangeSet, out: TensorSpec
) -> CardTensor:
    """An NCHW image is padded to whole tiles. Its columns, and then its rows, are swapped in beside its channels."""
    (down, across), (batch, channels, height, width) = strides, x.spec.dims
    channels += sum(margins[3])
    high, wide = round_up(height + sum(margins[1]), TILE_SIZE), round_up(width + sum(margins[2]), TILE_SIZE)
    columns_folded = batch, wide // across, channels * across, high
    both_folded = batch, wide // across, high // down, channels * across * down
    if not x.spec.memory_config.is_sharded():  # here every stage lives to the end
        padded = slices.pad(card, x, None, spec_like(x.spec, (batch, channels, high, wide)), multicore=False)
        columns = permute(card, padded, (0, 3, 1, 2), L1_MEMORY_CONFIG)
        rows = transpose(card, view(columns, columns_folded), 2, 3)
        folded = reshape_on_device(card, rows, spec_like(rows.spec, both_folded))
        x = transpose(card, folded, 1, 2)
    else:
        x = slices.pad(card, x, None, _in_height_shards(x.spec, (batch, channels, high, width), grid), multicore=False)
        x = transpose(card, x, 2, 3)
        x = slices.pad(card, x, None, _in_height_shards(x.spec, (batch, channels, wide, high), grid), multicore=False)
        x = transpose(card, x, 1, 2)
        x = transpose(card, _regrouped(x, columns_folded), 2, 3)
        x = transpose(card, _regrouped(x, both_folded), 1, 2)
    return slices.slice(card, x, (0, 0, 0, 0), None, out) if out.volume != x.spec.volume else x


def _regrouped(x: CardTensor, dims: Dims) -> CardTensor:
    plain, shard = spec_like(x.spec, dims, L1_MEMORY_CONFIG), x.spec.memory_config.shard_spec
    return x.view(spec_like(plain, dims, shards.after_view(x.spec, shard, plain) if shard else None))
