"""The matmul program: the circular buffers that each way of dividing a product needs."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Hashable
from typing import NamedTuple

from opreg.api import Run
from opreg.device import Arch
from opreg.ops.products.problem import Division, Problem, divisors, shard_of, shard_tiles
from opreg.ops.rules.buffers import register_tiles, tile_bytes
from opreg.ops.rules.engine import Blocks
from opreg.ops.rules.shards import HEIGHT
from opreg.tensor import BufferType, DataType, ceil_div

A, B, SUMS, OUTPUT = "input_tensor_a", "input_tensor_b", "partial sums", "output"
_BLOCK_FIELDS = "in0_block_w", "out_block_h", "out_block_w", "out_subblock_h", "out_subblock_w"


class MatmulConfig(NamedTuple):
    """What a card compiles a matmul program from."""

    division: Division
    activation: Hashable
    transpose_a: bool
    transpose_b: bool
    has_bias: bool
    blocks: Blocks


def matmul_program(
    problem: Problem, division: Division, is_given: bool | None = None, activation: Hashable = None
) -> Run:
    """`is_given` says whether the division is the caller's program config. It is `None` for another op's own."""
    advice = "" if is_given is None else functools.partial(_advice, problem, division, is_given)
    transposes = problem.transpose_a, problem.transpose_b
    config = MatmulConfig(division, activation, *transposes, problem.bias is not None, blocks_of(problem, division))
    return Run("product", "MatmulDeviceOperation", matmul_buffers(problem, division), advice=advice, config=config)


def matmul_buffers(problem: Problem, division: Division) -> dict[str, int]:
    """The bytes of each circular buffer. One that lies on a shard has none."""
    a, b, out, bias, scheme = problem.a, problem.b, problem.out, problem.bias, division.scheme
    a_tile, b_tile, out_tile = map(tile_bytes, (a, b, out))
    if scheme == "tiles":
        return {name: 2 * tile_bytes(each.dtype) for name, each in ((A, a), (B, b), (OUTPUT, out))}
    (rows, columns), (height, width) = division.per_core, division.block
    a_shard, b_shard, is_out_sharded = shard_of(a), shard_of(b), problem.memory.is_sharded()
    is_b_local = b_shard is not None and b.memory_config.buffer_type is BufferType.L1
    (blocks, depth), sums = _cut(problem, division), blocks_of(problem, division).dtype
    sums_tile = out.tile.get_tile_size(sums)
    is_apart = sums is not out.dtype or (division.untilize_out and width > division.subblock[1])
    bias_tile = tile_bytes(bias) if bias else 0

    if scheme == "ring":
        return {
            B: 2 * depth * columns * b_tile * (not is_b_local and not division.is_prefetched),
            "gathered input_tensor_a": (blocks - 1) * rows * depth * a_tile,
            "signal": 16,
            "second signal": 16,
            SUMS: rows * columns * sums_tile * is_apart,
        }
    if scheme == "dram columns":
        width = ceil_div(problem.n, problem.chip.dram_banks)
        padded = _padded_to_subblocks(width, register_tiles(problem.fp32_dest_acc_en))
        return {
            A: rows * depth * a_tile * (2 if blocks > 1 else 1),
            B: width * depth * b_tile * (3 if blocks > 1 else 1),
            SUMS: rows * padded * sums_tile * is_apart,
            OUTPUT: rows * padded * out_tile,
            "bias": padded * bias_tile,
        }
    if scheme == "dram batches":
        return {
            A: 2 * rows * depth * a_tile,
            B: 3 * depth * columns * b_tile,
            "bias": columns * bias_tile,
            OUTPUT: ceil_div(problem.batch, problem.chip.dram_banks) * problem.m * problem.n * out_tile,
            SUMS: rows * columns * sums_tile * is_apart,
        }

    copies = 2 if scheme == "batches" or blocks > 1 or (problem.batch > 1 and not division.fuse_batch) else 1
    left = copies * (min(rows, problem.m) if scheme == "batches" else height) * depth * a_tile
    is_a_local = a_shard is not None and (scheme in ("batches", "rows") or a.memory_config.memory_layout is HEIGHT)
    if a_shard and scheme in ("batches", "rows"):
        left = rows * problem.k * a_tile
        is_a_local = scheme == "batches" or shard_tiles(a_shard, a)[1] // depth <= 1
    if scheme == "rows" and problem.batched_b and math.prod(a.dims[:-2]) == 1 and not a_shard:
        left = rows * problem.k * a_tile  # kept for all the matrices of `b`
    is_b_kept = scheme in ("rows", "columns") and blocks == 1 and not problem.batched_b
    is_apart |= is_out_sharded and height != rows
    is_staged = problem.chip.arch is Arch.BLACKHOLE
    is_bias_local = scheme == "columns" and bias is not None and bias.memory_config.is_sharded()
    return {
        A: left * (not is_a_local),
        B: (1 if is_b_kept else copies) * width * depth * b_tile * (not is_b_local),
        "shard addresses": 64 * (a_shard is not None and scheme in ("columns", "blocks") and not is_a_local),
        SUMS: height * width * sums_tile * is_apart,
        OUTPUT: height * width * out_tile * (not is_out_sharded),
        "bias": width * bias_tile * (not is_bias_local and scheme != "batches"),
        "aligned tile of input_tensor_b": b_tile * (is_staged and b_tile % 64 > 0),
        "aligned tile of input_tensor_a": a_tile * (is_staged and a_tile % 64 > 0),
        "transposed input_tensor_a": left * (problem.transpose_a != a.tile.transpose_of_faces),
    }


def _cut(problem: Problem, division: Division) -> tuple[int, int]:
    """How many blocks the inner dimension has, and how many tiles each."""
    if division.scheme == "ring" and (shard := shard_of(problem.a)):
        return shard.num_cores(), shard_tiles(shard, problem.a)[1]
    return (1, problem.k) if division.scheme == "tiles" else (problem.k // division.in0_block_w, division.in0_block_w)


def blocks_of(problem: Problem, division: Division) -> Blocks:
    """The packer adds in L1 only if that spares a reload."""
    count, tiles = _cut(problem, division)
    needs_three = division.scheme == "batches" or (division.scheme in ("rows", "blocks") and not problem.bias)
    adds = problem.packer_l1_acc and count > 1 + needs_three
    dtype = DataType.FLOAT32 if problem.fp32_dest_acc_en else DataType.BFLOAT16 if adds else problem.out.dtype
    return Blocks(tiles, dtype, adds)


def _padded_to_subblocks(width: int, registers: int) -> int:
    """A row of tiles, padded to the fewest equal subblocks. It stays as it is if that many already divide it."""
    count = ceil_div(width, registers)
    return count * ceil_div(width, count)


def _advice(problem: Problem, division: Division, is_given: bool, room: int) -> str:
    """Name the largest blocks that fit, and that leave the output as it is."""
    if not is_given:
        return "TT-NN chose these blocks itself. Give a program_config with smaller ones, or keep less in L1."
    scheme, (rows, columns), shard = division.scheme, division.per_core, shard_of(problem.a)
    is_out_sharded, sizes = problem.memory.is_sharded(), [division.block]
    if scheme in ("blocks", "rows", "columns"):
        sizes = [
            (h, w) for h in divisors(rows) for w in divisors(columns) if h == 1 or w == columns or not is_out_sharded
        ]
    reads_whole_rows = shard and scheme in ("batches", "blocks") and problem.a.memory_config.memory_layout is HEIGHT
    depths = [division.in0_block_w] if reads_whole_rows else divisors(division.in0_block_w)
    for block, depth in itertools.product(sorted(sizes, key=lambda each: (-math.prod(each), max(each))), depths):
        subblock = tuple(map(math.gcd, division.subblock, block))
        smaller = division._replace(in0_block_w=depth, block=block, subblock=subblock)
        if matmul_program(problem, smaller).extent(problem.chip) <= room:
            old, new = ((each.in0_block_w, *each.block, *each.subblock) for each in (division, smaller))
            changes = (f"{name}={now}" for name, was, now in zip(_BLOCK_FIELDS, old, new, strict=True) if was != now)
            return f"They would fit with {', '.join(changes)} in program_config."
    return "in0_block_w, per_core_M and per_core_N of program_config govern their size."
