"""The blocks that a convolution is multiplied in on each core, and the circular buffers and weights that they need."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from opreg.device import Arch
from opreg.device.chips import L1_ALIGNMENT, Chip
from opreg.ops.convolution.configs import Conv2dConfig
from opreg.ops.rules.buffers import register_tiles, tile_bytes
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.cores import largest_divisor
from opreg.ops.rules.image_cores import TILE, Cores, tiles
from opreg.ops.rules.shards import BLOCK, HEIGHT, WIDTH
from opreg.ops.rules.windows import Window
from opreg.tensor import TILE_SIZE, DataType, Layout, TensorSpec, ceil_div, round_up


class Problem(NamedTuple):
    """A convolution, as far as its place on the card goes."""

    source: TensorSpec
    window: Window
    out_channels: int
    groups: int
    is_transposed: bool
    is_matmul: bool  # so that no windows have to be gathered
    has_bias: bool
    weights_dtype: DataType
    dtype: DataType
    config: Conv2dConfig
    compute: DeviceComputeKernelConfig
    chip: Chip

    @property
    def size(self) -> tuple[int, int]:
        return self.window.positions, self.out_channels

    @property
    def gathered_dtype(self) -> DataType:
        return DataType.FLOAT32 if self.source.dtype is DataType.FLOAT32 else DataType.BFLOAT16

    @property
    def is_elementwise(self) -> bool:
        """Whether it is depthwise along one axis, which the card computes without the matrix unit."""
        window = self.window
        is_depthwise = self.groups == window.channels == self.out_channels
        return is_depthwise and window.down.size == window.taps == 1 and not self.has_bias


class Blocks(NamedTuple):
    """How a convolution is divided. A core multiplies `height × depth` tiles of windows by `depth × columns`."""

    readers: Cores  # hold the input
    writers: Cores  # hold the output
    channels: int  # of the input on each reader, with padding
    rows: int  # tiles of the output on each writer
    columns: int
    height: int
    depth: int
    subblock: tuple[int, int]  # the tiles that are summed at once in the destination registers
    lines: int  # that the kernel's height is cut into, each with blocks of its own
    parts: int  # that a reader's channels are cut into, likewise


_SUBBLOCKS = sorted(np.ndindex(9, 9), key=lambda each: (-each[0] * each[1], -min(each), each[0]))


def choose_blocks(problem: Problem, readers: Cores, writers: Cores, unit: int) -> Blocks:
    """The card's blocks on these cores, for an input whose shards are a multiple of `unit` channels wide."""
    window, config = problem.window, problem.config
    channels = round_up(ceil_div(window.channels, readers.cuts()[1]), unit)
    rows, columns = map(tiles, writers.shard_shape(problem.size, TILE))
    height, whole = config.act_block_h_override // TILE_SIZE, window.positions // TILE_SIZE
    # Width shards count only their whole tiles here, so the height may fail to divide their rows.
    whole = whole if readers.kind is WIDTH else rows
    height = largest_divisor(whole or height, height) if height > 0 else rows
    if readers.kind is WIDTH:
        depth = max(channels * window.taps // max(config.act_block_w_div, 1) // TILE_SIZE, 1)
        lines, parts = 1, math.gcd(max(config.act_block_w_div, 1), tiles(channels))
    else:
        is_whole = config.full_inner_dim if readers.kind is BLOCK else config.enable_activation_reuse
        lines, parts = 1 if is_whole else window.down.kernel, 1
        depth = tiles(channels * window.taps // lines)
    most = register_tiles(problem.compute.fp32_dest_acc_en)
    subblock = next(
        (down, across)
        for down, across in _SUBBLOCKS
        if down * across <= most and not (height % down or columns % across) and (down == 1 or across == columns)
    )
    return Blocks(readers, writers, channels, rows, columns, height, depth, subblock, lines, parts)


def weight_shape(problem: Problem, blocks: Blocks) -> tuple[int, int]:
    """The prepared weight's height and width. Each block of its rows, and each writer's columns, are whole tiles."""
    window, config, kind = problem.window, problem.config, blocks.readers.kind
    if kind is WIDTH:
        depth = tiles(blocks.channels) * window.taps
    else:
        is_whole = config.full_inner_dim if kind is BLOCK else config.enable_activation_reuse
        lines = 1 if is_whole and not problem.is_transposed else window.down.kernel
        depth = lines * tiles(blocks.channels * window.taps // lines)
    depth = blocks.height if problem.is_elementwise else depth * blocks.readers.cuts()[1]
    return depth * TILE_SIZE, blocks.columns * blocks.writers.cuts()[1] * TILE_SIZE


def partial_dtype(problem: Problem, blocks: Blocks, weight: tuple[int, int]) -> DataType:
    """That of unfinished sums, which lie in the output unless the packer adds them up."""
    across = weight[1] // TILE_SIZE // blocks.columns if blocks.readers.kind is BLOCK else 1
    if problem.compute.packer_l1_acc and weight[0] // TILE_SIZE // blocks.depth * across > 2 - problem.has_bias:
        return DataType.FLOAT32 if problem.compute.fp32_dest_acc_en else DataType.BFLOAT16
    return problem.dtype


def buffers_of(problem: Problem, blocks: Blocks, weight: tuple[int, int], shares: bool = True) -> dict[str, int]:
    """The convolution's circular buffers, for a weight of this shape. Cores that split channels `share` windows."""
    config, kind, (rows, columns, height, depth) = problem.config, blocks.readers.kind, blocks[3:7]
    wide, result, weights = map(tile_bytes, (problem.gathered_dtype, problem.dtype, problem.weights_dtype))
    parts = [*reader_heights(problem, blocks), 0][:2]
    if config.enable_activation_reuse and parts[1]:
        first, second = (_reused(problem, part, depth, weight[0] // problem.window.taps) for part in parts)
    else:
        first, second = (part * depth for part in parts)
    first, second = (each * (1 + config.enable_act_double_buffer) for each in (first, second))

    copies = 1 + config.enable_weights_double_buffer
    if kind is HEIGHT and (config.enable_activation_reuse or height < rows):
        copies = 1 if config.enable_activation_reuse else problem.window.down.kernel
    partial = partial_dtype(problem, blocks, weight)
    is_apart = partial is not problem.dtype or config.output_layout is Layout.ROW_MAJOR
    is_in_place = kind is BLOCK and problem.gathered_dtype is problem.dtype and shares  # no conversion to share them
    return {
        "weights": columns * (height if problem.is_elementwise else depth) * copies * weights,
        "partial sums": (1 if problem.is_elementwise else is_apart * rows * columns) * tile_bytes(partial),
        "windows": first * wide if kind is HEIGHT else shares * (first + second) * result,
        "second reader's windows": (not is_in_place) * second * wide,
        "running sum": problem.is_elementwise * result,
        "tilized windows": height * depth * result,
        "bias": problem.has_bias * columns * weights,
        "unshared windows": {WIDTH: 2 * depth, BLOCK: (not is_in_place) * first}.get(kind, 0) * wide,
        "scratch": 64,
    }


def _reused(problem: Problem, height: int, depth: int, channels: int) -> int:
    """The tiles of a reader that keeps one line of windows, and adds a row of the kernel for each further line."""
    window, line = problem.window, tiles(problem.window.across.count)
    pixels = window.across.kernel * (1 + -window.across.count % TILE_SIZE * window.down.kernel)
    return line * depth + ceil_div(ceil_div(height, line) * channels * pixels, TILE_SIZE**2)


def reader_heights(problem: Problem, blocks: Blocks) -> tuple[int, ...]:
    """The tiles of a block's height that each processor reads. The one that reads weights may take half."""
    config, kind, height = problem.config, blocks.readers.kind, blocks.height
    if kind is WIDTH or problem.is_elementwise or height == 1:
        return (height,)
    is_split = config.force_split_reader
    if is_split is None:
        is_split = kind is BLOCK or config.enable_activation_reuse or _is_split_quicker(problem, blocks)
    return (height - height // 2, height // 2) if is_split else (height,)


class _Link(NamedTuple):
    """A link's gigabytes a second, which grow from `least` to `most` with a transfer's bytes, up to `enough`."""

    enough: int
    least: float
    most: float

    def rate(self, size: int) -> float:
        return float(np.interp(size, (L1_ALIGNMENT, self.enough), (self.least, self.most)))


# TT-NN's model of each chip: gigahertz, and the links within L1, from DRAM and to many cores.
_SPEEDS = {
    Arch.WORMHOLE_B0: (1.0, _Link(1024, 0.868, 27.84), _Link(2048, 0.436, 28.411), _Link(65536, 0.318, 25.345)),
    Arch.BLACKHOLE: (1.35, _Link(4096, 1.124, 80.48), _Link(2048, 0.671, 80.885), _Link(65536, 0.182, 57.677)),
}
# Cycles to make a tile of 32, 16 or fewer bits from rows of so many bits: with 16-bit sums, and with 32-bit ones.
_TILIZE_CYCLES = {
    (Arch.WORMHOLE_B0, 32): ((107, 128), (74, 74), (74, 70)),
    (Arch.WORMHOLE_B0, 16): ((92, 117), (61, 68), (40, 43)),
    (Arch.BLACKHOLE, 32): ((132, 132), (132, 80), (132, 77)),
    (Arch.BLACKHOLE, 16): ((105, 128), (72, 72), (60, 60)),
}


def _is_split_quicker(problem: Problem, blocks: Blocks) -> bool:
    arch, across, bits = problem.chip.arch, problem.window.across, problem.gathered_dtype.bits
    (clock, local, dram, multicast), pixel = _SPEEDS[arch], blocks.channels * bits // 8
    burst = pixel * (across.kernel if across.dilation == 1 else 1)
    reading = clock * blocks.height * TILE_SIZE * pixel * across.kernel / local.rate(burst)
    block = blocks.columns * blocks.depth * (tile := tile_bytes(problem.weights_dtype))
    weights = clock * block * (1 / dram.rate(tile) + 1 / multicast.rate(block))
    cycles = _TILIZE_CYCLES[arch, bits][{32: 0, 16: 1}.get(problem.dtype.bits, 2)][problem.compute.fp32_dest_acc_en]
    tilizing = cycles * blocks.height * blocks.depth
    return reading / 2 + max(weights, tilizing) < max(reading + tilizing, weights)
