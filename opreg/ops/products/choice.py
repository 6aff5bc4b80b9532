"""How TT-NN divides a matmul that has no program config.

`choose_division` is a pure function. Its `in0_block_w` says where a card rounds the partial sums.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence

from opreg.ops.products.problem import Division, Problem, Scheme, divisors, shard_of, shard_tiles
from opreg.ops.rules.buffers import register_tiles, tile_bytes
from opreg.ops.rules.cores import largest_divisor
from opreg.ops.rules.shards import BLOCK, HEIGHT, WIDTH
from opreg.tensor import (
    TILE_SIZE,
    BufferType,
    CoreCoord,
    CoreGrid,
    DataType,
    ShardOrientation,
    ShardSpec,
    ceil_div,
)

NARROW = 8  # an output with sides further apart than this is cut along one of them only
TILE_BY_TILE = Division("tiles", None, (1, 1))  # the slow program, for when no other will do


@functools.lru_cache(4096)
def choose_division(problem: Problem, core_grid: CoreGrid | None, free_l1: int) -> Division:
    """`free_l1` is the bytes of each core's L1 below the lowest tensor, before the output is allocated."""
    grid, shard = problem.chip.grid, shard_of(problem.a)
    if core_grid:
        is_on_chip = core_grid.x <= grid.x and core_grid.y <= grid.y
        return _for_grid(problem, CoreCoord(core_grid.x, core_grid.y) if is_on_chip else grid, free_l1)
    return _for_shards(problem, shard, free_l1) if shard else _for_shapes(problem, grid, free_l1)


def _for_shapes(problem: Problem, grid: CoreCoord, free_l1: int) -> Division:
    """Try square blocks, as large as fit. How many of them there are decides between rows, columns and blocks."""
    m, k, n, out = problem.m, problem.k, problem.n, problem.memory
    configs = problem.a.memory_config, problem.b.memory_config, out
    is_interleaved = not any(each.is_sharded() for each in configs)
    is_dram = all(each.buffer_type is BufferType.DRAM for each in configs)
    side = next((each for each in (16, 8, 4, 2) if _estimate(problem, each, each, 2) < free_l1), 1)
    down, across = ceil_div(m, side), ceil_div(n, side)
    depth = 1 if k % 2 and (out.is_sharded() or down * across > 1) else 2
    if not (is_interleaved and is_dram) and (down * across > grid.x * grid.y or k % depth):
        return TILE_BY_TILE

    height, width = m * problem.a.tile.height, n * problem.b.tile.width
    is_narrow = is_interleaved and (_is_narrow(height, width) or (is_dram and min(height, width) <= TILE_SIZE))
    is_spread = down * across > 1 and down <= grid.y and across <= grid.x
    asked = None if is_spread else out.memory_layout
    lines: dict[Scheme, tuple[int, bool]] = {"columns": (down, width > height), "rows": (across, width <= height)}
    for (scheme, (count, suits)), layout in zip(lines.items(), (WIDTH, HEIGHT), strict=True):
        if (is_spread and count == 1) or (is_narrow and suits) or asked is layout:
            division = _in_line(problem, scheme, problem.chip.grid, m, n, 2 - k % 2, free_l1)
            return division._replace(subblock=_subblock(problem, division.block, tall=True), fuse_batch=False)
    if is_interleaved and is_dram:
        per_core, depth = (ceil_div(m, grid.y), ceil_div(n, grid.x)), 1 if k % grid.x else k // grid.x
        *block, depth = _largest_block(problem, per_core, divisors(depth), free_l1)
        return Division(
            "blocks", grid, per_core, depth, tuple(block), _subblock(problem, block, tall=True), fuse_batch=False
        )
    if is_spread or asked is BLOCK:
        return Division("blocks", grid, (side, side), depth, (side, side), (1, min(side, 2)), fuse_batch=False)
    return TILE_BY_TILE


def _for_grid(problem: Problem, grid: CoreCoord, free_l1: int) -> Division:
    """Fill the grid. Here TT-NN counts in tiles of 32×32, whatever the tensors have."""
    height, width = problem.m * problem.a.tile.height, problem.n * problem.b.tile.width
    one, m, n = (ceil_div(size, TILE_SIZE) for size in (height, problem.batch * height, width))
    k, shard = problem.k, shard_of(problem.a)
    layout, cores = problem.a.memory_config.memory_layout, grid.x * grid.y
    if problem.batched_b:
        if not (shard or shard_of(problem.b)) and _estimate(problem, one, n, 1) >= free_l1:
            return _for_shapes(problem, grid, free_l1)
        rows, depth = shard_tiles(shard, problem.a) if shard else (one, 1)
        return Division("batches", grid, (rows, n), depth, (rows, n), _subblock(problem, (rows, n)))
    if shard and layout is BLOCK:
        rows, width = shard_tiles(shard, problem.a)
        per_core, depth = (rows, max(n * width // k, 1)), math.gcd(width, k)
    elif shard or _is_narrow(m, n) or 1 in (one, k, n):
        scheme: Scheme = "rows" if layout is HEIGHT or (m > n and layout is not WIDTH) else "columns"
        return _in_line(problem, scheme, grid, m, n, largest_divisor(k, ceil_div(k, cores)), free_l1)
    else:
        per_core, depth = (ceil_div(m, grid.y), ceil_div(n, grid.x)), largest_divisor(k, 4)
    division = _fitted(problem, "blocks", grid, per_core, depth, free_l1)
    height, width = division.subblock
    return division._replace(subblock=(height if width == per_core[1] else 1, width), transposed=_is_by_columns(shard))


def _for_shards(problem: Problem, shard: ShardSpec, free_l1: int) -> Division:
    """Follow the shards of `a`."""
    m, k, n, layout = problem.batch * problem.m, problem.k, problem.n, problem.a.memory_config.memory_layout
    grid, (rows, width) = shard.grid.bounding_box().grid_size(), shard_tiles(shard, problem.a)
    if problem.batched_b:
        division = Division("batches", grid, (rows, n), width, (rows, n))
    elif layout is WIDTH and max(grid) > 1:
        division = _fitted(problem, "columns", grid, (m, ceil_div(n, shard.num_cores())), math.gcd(width, k), free_l1)
    elif layout is HEIGHT and max(grid) > 1:
        division = _fitted(problem, "rows", grid, (rows, n), k, free_l1)
    elif layout is BLOCK and min(grid) > 1:
        down, across = grid if _is_by_columns(shard) else (grid.y, grid.x)
        depth = math.gcd(width, k) if across == k // width else 1
        division = _fitted(problem, "blocks", grid, (ceil_div(m, down), ceil_div(n, across)), depth, free_l1)
        division = division._replace(transposed=_is_by_columns(shard))
    else:
        return _for_grid(problem, problem.chip.grid, free_l1)
    if problem.memory.is_sharded():  # a subblock must be a whole row of the block, or else one tile
        width = division.block[1]
        return division._replace(subblock=(1, width if width <= register_tiles(problem.fp32_dest_acc_en) else 1))
    return division._replace(subblock=_subblock(problem, division.block, tall=True))


def _is_by_columns(shard: ShardSpec | None) -> bool:
    return shard is not None and shard.orientation is ShardOrientation.COL_MAJOR


def _subblock(problem: Problem, block: Sequence[int], tall: bool = False) -> tuple[int, int]:
    """The largest that divides the block and fits the registers: the squarest such, and then the tallest or widest."""
    pairs = itertools.product(*(divisors(side) for side in block))
    fitting = ((height, width) for height, width in pairs if height * width <= register_tiles(problem.fp32_dest_acc_en))
    return max(fitting, key=lambda each: (math.prod(each), min(each), each[not tall]))


def _is_narrow(height: int, width: int) -> bool:
    return max(height, width) // min(height, width) > NARROW


def _in_line(problem: Problem, scheme: Scheme, grid: CoreCoord, m: int, n: int, depth: int, free_l1: int) -> Division:
    cores = grid.x * grid.y
    per_core = (ceil_div(m, cores), n) if scheme == "rows" else (m, ceil_div(n, cores))
    return _fitted(problem, scheme, grid, per_core, depth, free_l1)


def _fitted(
    problem: Problem, scheme: Scheme, grid: CoreCoord, per_core: tuple[int, int], depth: int, free_l1: int
) -> Division:
    block = _largest_block(problem, per_core, [depth], free_l1)[:2]
    return Division(scheme, grid, per_core, depth, block, _subblock(problem, block))


def _largest_block(problem: Problem, per_core: tuple[int, int], depths: list[int], free_l1: int) -> tuple[int, ...]:
    """The height, width and depth of a block that seems to fit. Of each area, only the squarest is tried."""
    heights, widths = ([side, 1, *divisors(side)[1:-1]] for side in per_core)
    by_shape = sorted(itertools.product(heights, widths), key=lambda block: -max(block) / min(block))
    by_area = {height * width: (height, width) for height, width in by_shape}
    blocks = ((*by_area[area], depth) for depth in depths for area in sorted(by_area, reverse=True))
    return next((block for block in blocks if _estimate(problem, *block) < free_l1), (1, 1, 1))


def _estimate(problem: Problem, height: int, width: int, depth: int) -> int:
    """What TT-NN takes a block's circular buffers to need. It leaves out the output tensor, so they may yet clash."""
    a, b, shard = tile_bytes(problem.a.dtype), tile_bytes(problem.b.dtype), shard_of(problem.a)
    is_wide = problem.fp32_dest_acc_en or problem.out.dtype is DataType.FLOAT32
    sums = tile_bytes(DataType.FLOAT32 if is_wide else DataType.BFLOAT16)
    held = height * shard_tiles(shard, problem.a)[1] if shard else 0
    left = 2 * depth * height * (1 + problem.transpose_a) + held
    bias = tile_bytes(problem.bias.dtype) if problem.bias else 0
    return left * a + 2 * depth * width * b + height * width * (a + sums) + width * bias
