"""Divisions that contradict their tensors: a card refuses them or computes garbage. Here they only warn."""

from __future__ import annotations

from collections.abc import Iterator

from opreg.ops.products.problem import Division, Problem, shard_of, shard_tiles
from opreg.ops.rules.buffers import register_tiles
from opreg.ops.rules.shards import BLOCK, HEIGHT
from opreg.tensor import TILE_SIZE, BufferType, DataType, ShardOrientation, ceil_div


def misfits(problem: Problem, division: Division) -> Iterator[str]:
    """Each thing that is wrong."""
    yield from _of_shards(problem, division)
    yield from _of_sizes(problem, division)
    if division.untilize_out:
        if problem.out.dtype not in (DataType.BFLOAT16, DataType.FLOAT32) or not problem.memory.is_sharded():
            yield "untilize_out needs a sharded output of bfloat16 or float32"
        if division.scheme == "ring" and division.subblock != division.per_core:
            yield "with gather_in0, untilize_out needs one subblock of per_core_M × per_core_N"


def _of_sizes(problem: Problem, division: Division) -> Iterator[str]:
    scheme, (rows, columns), (sub_h, sub_w) = division.scheme, division.per_core, division.subblock
    m, grid = problem.m * (problem.batch if division.fuse_batch else 1), division.grid or problem.chip.grid
    if scheme in ("blocks", "rows") and rows > m and not problem.memory.is_sharded():
        yield f"per_core_M is {rows}, above the {m} tiles of rows, so a card writes past the output, over other tensors"
    if scheme in ("blocks", "rows", "columns") and problem.transpose_a and m > problem.m > 1:
        yield "transpose_a cannot be used with fuse_batch on a batch of matrices that are several tiles high"
    if scheme == "tiles" and any(min(each.tile.tile_shape) < TILE_SIZE for each in (problem.a, problem.b)):
        yield "that program reads only tiles of 32×32"
    if scheme == "batches":
        if problem.batched_b and problem.m % sub_h:
            yield f"out_subblock_h is {sub_h}, and must divide a matrix's {problem.m} tiles of rows"
        is_sharded = shard_of(problem.a) or problem.memory.is_sharded()
        if rows < problem.m and m // rows > grid.x * grid.y and not is_sharded:
            yield (
                f"per_core_M of {rows} cuts the batch into {m // rows} blocks for {grid.x * grid.y} cores, and a card "
                f"gives garbage if a core has several parts of matrices. per_core_M={problem.m} is safe"
            )
    if scheme == "dram batches" and (rows, columns) != (problem.m, problem.n):
        yield f"per_core_M and per_core_N are {[rows, columns]}, and must be a matrix's {[problem.m, problem.n]} tiles"
    if scheme == "ring":
        blocks = ceil_div(problem.n, columns)
        registers = register_tiles(problem.fp32_dest_acc_en, problem.dst_full_sync_en)
        if rows != m or not division.fuse_batch:
            yield f"gather_in0 needs fuse_batch, and a per_core_M of all {m} tiles of rows; got {rows}"
        if rows % sub_h or columns % sub_w or sub_h * sub_w > registers:
            yield f"the subblock {[sub_h, sub_w]} must divide {[rows, columns]}, and have at most {registers} tiles"
        if blocks > grid.x * grid.y:
            yield f"per_core_N of {columns} makes {blocks} blocks, and the grid has {grid.x * grid.y} cores"
        if problem.bias or problem.transpose_a or problem.transpose_b:
            yield "gather_in0 takes no bias and no transpose"


def _of_shards(problem: Problem, division: Division) -> Iterator[str]:
    scheme, a, b, out = division.scheme, shard_of(problem.a), shard_of(problem.b), problem.memory.shard_spec
    grid, layout = division.grid or problem.chip.grid, problem.a.memory_config.memory_layout
    local_b = b if problem.b.memory_config.buffer_type is BufferType.L1 else None
    for name, shard in (("input_tensor_a", a), ("input_tensor_b", local_b)):
        x, y = shard.grid.bounding_box().end if shard else (0, 0)
        # TT-NN's check is off by one, so it takes one more row and column.
        if scheme in ("blocks", "rows", "columns") and (
            x > division.corner.x + grid.x or y > division.corner.y + grid.y
        ):
            yield f"{name} has a shard on core ({x}, {y}), outside the grid of x={grid.x}, y={grid.y}"
    if scheme == "columns" and a and a.num_cores() > grid.x * grid.y:
        yield f"input_tensor_a is sharded on {a.num_cores()} cores, and the grid has {grid.x * grid.y}"
    if scheme == "blocks" and a and layout is HEIGHT and a.grid.bounding_box().grid_size().x > 1:
        yield "input_tensor_a is HEIGHT_SHARDED, so a matmul divided into blocks needs it on one column of cores"
    if a and local_b and scheme in ("batches", "ring") and a.grid != local_b.grid and not division.is_prefetched:
        yield "input_tensor_a and input_tensor_b must be sharded on the same cores"
    if scheme == "dram columns" and any(each and each.orientation is ShardOrientation.COL_MAJOR for each in (a, b)):
        yield "a DRAM-sharded matmul needs operands that are sharded ROW_MAJOR"
    if scheme == "columns" and b and not (local_b or division.is_prefetched):
        yield "input_tensor_b is sharded in DRAM, which needs MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig"
    if scheme == "columns" and local_b and problem.bias and not shard_of(problem.bias):
        yield "input_tensor_b is sharded in L1, so bias must be sharded as wide"
    if scheme == "ring" and a and out:
        if (width := shard_tiles(out, problem.out)[1]) < division.per_core[1]:
            yield f"per_core_N is {division.per_core[1]}, and the output's shards are {width} tiles wide"
        if not b and a.grid != out.grid:
            yield "with gather_in0 and an interleaved input_tensor_b, the output must be on input_tensor_a's cores"


def layout_misfit(problem: Problem) -> str | None:
    """What keeps TT-NN from working out a program config from the shards of `a`."""
    shard, layout = shard_of(problem.a), problem.a.memory_config.memory_layout
    if shard is None or problem.batched_b or layout is not BLOCK:
        return None
    (x, y), (height, width) = shard.grid.bounding_box().grid_size(), shard_tiles(shard, problem.a)
    down, across = (x, y) if shard.orientation is ShardOrientation.COL_MAJOR else (y, x)
    m, k = problem.batch * problem.m, problem.k
    if min(x, y) > 1 and not (
        down in (m // height, ceil_div(m, height)) and across in (k // width, ceil_div(k, width))
    ):
        return "the shards of input_tensor_a do not fill their grid"
    return None


def sparse_misfits(problem: Problem, division: Division) -> Iterator[str]:
    (rows, columns), grid = division.per_core, division.grid or problem.chip.grid
    blocks = ceil_div(problem.m, rows) * ceil_div(problem.n, columns)
    if problem.k % division.in0_block_w:
        yield f"in0_block_w is {division.in0_block_w}, and must divide the inner size of {problem.k} tiles"
    if blocks > grid.x * grid.y or (blocks > grid.x and blocks % grid.x):
        yield f"per_core_M and per_core_N make {blocks} blocks, which must fill whole rows of x={grid.x}, y={grid.y}"
    if rows < problem.m:
        yield f"per_core_M is {rows}, and a card gives garbage unless it covers all {problem.m} tiles of rows"
