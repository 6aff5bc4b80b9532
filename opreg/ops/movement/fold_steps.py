"""What a card does to fold an image."""

from __future__ import annotations

import math
from typing import TypeAlias

from opreg.api import Card, CardTensor, Run
from opreg.ops.programs import memory, slices
from opreg.ops.programs.halo import halo
from opreg.ops.programs.layouts import to_layout
from opreg.ops.programs.shapes import reshape, reshape_on_device, spec_like, view
from opreg.ops.programs.transposes import permute, transpose
from opreg.ops.rules import placement, shards
from opreg.ops.rules.buffers import element_bytes
from opreg.ops.rules.cores import largest_divisor, num_cores_to_corerangeset
from opreg.ops.rules.windows import Axis, Window
from opreg.tensor import (
    L1_MEMORY_CONFIG,
    TILE_SIZE,
    CoreCoord,
    CoreRangeSet,
    Dims,
    Layout,
    MemoryConfig,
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
        x = _with_border(card, x, margins)
    if dims != x.spec.dims:
        x = slices.pad(card, x, before, _in_height_shards(x.spec, dims, shard.grid), multicore=False)
    x = to_layout(card, x, Layout.ROW_MAJOR)
    if (shard := x.spec.memory_config.shard_spec) and shard.height % (dims[2] * strides[0]):
        grid = folding_cores(dims[0] * dims[1] // strides[0], card.grid)
        x = memory.reshard(card, x, _in_height_shards(x.spec, dims, grid))
    return card.run(Run("move", "Fold", {}, config=strides), [x], out)


def _with_border(card: Card, x: CardTensor, margins: Margins) -> CardTensor:
    """Height shards are padded by a halo whose window is one pixel."""
    batch, height, width, channels = x.spec.dims
    window = Window(batch, channels, Axis(height, 1, 1, 1, *margins[1]), Axis(width, 1, 1, 1, *margins[2]))
    pixels = reshape(card, x, (1, 1, window.pixels, channels))
    return view(halo(card, pixels, window, unit=1), (batch, *window.output_size, channels))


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
