"""A matmul in tiles, and a way to divide it among cores."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

from opreg.api import card_warning
from opreg.device import Chip
from opreg.errors import ArgumentTypeError, type_name
from opreg.ops.products import program_configs as configs
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.tensor import (
    CoreCoord,
    DataType,
    MemoryConfig,
    ShardSpec,
    TensorSpec,
    ceil_div,
)

Scheme = Literal["tiles", "batches", "blocks", "rows", "columns", "ring", "dram columns", "dram batches"]


class Division(NamedTuple):
    """What any kind of program config says, or what the card chooses without one. Sizes are in tiles."""

    scheme: Scheme  # what each core gets
    grid: CoreCoord | None  # None: the whole chip
    per_core: tuple[int, ...]
    in0_block_w: int = 1
    block: tuple[int, ...] = (1, 1)
    subblock: tuple[int, ...] = (1, 1)
    fuse_batch: bool = True
    transposed: bool = False
    untilize_out: bool = False
    corner: CoreCoord = CoreCoord(0, 0)  # of the grid
    is_prefetched: bool = False  # `b` arrives in a global circular buffer


class Problem(NamedTuple):
    """A matmul's operands, and its sizes in tiles. `m` is for one matrix of the batch."""

    a: TensorSpec
    b: TensorSpec
    bias: TensorSpec | None
    out: TensorSpec  # only its shape, dtype and tile count
    memory: MemoryConfig  # where the output is to go
    batch: int
    m: int
    k: int
    n: int
    batched_b: bool
    transpose_a: bool
    transpose_b: bool
    fp32_dest_acc_en: bool
    packer_l1_acc: bool
    dst_full_sync_en: bool
    chip: Chip


def problem_of(
    a: TensorSpec,
    b: TensorSpec,
    bias: TensorSpec | None,
    out: TensorSpec,
    memory: MemoryConfig,
    compute: DeviceComputeKernelConfig | None,
    chip: Chip,
    transpose_a: bool = False,
    transpose_b: bool = False,
) -> Problem:
    (m, k), (_, n) = _tiles_of(a, transpose_a), _tiles_of(b, transpose_b) if len(b.dims) > 1 else (1, 1)
    batch, batch_b = math.prod(a.dims[:-2]), math.prod(b.dims[:-2])
    is_wide = out.dtype is DataType.FLOAT32
    sums = (bool(compute.fp32_dest_acc_en), bool(compute.packer_l1_acc)) if compute else (is_wide, not is_wide)
    is_full = bool(compute and compute.dst_full_sync_en)
    return Problem(
        a,
        b,
        bias,
        out,
        memory,
        max(batch, batch_b),
        m,
        k,
        n,
        batch_b > 1,
        transpose_a,
        transpose_b,
        *sums,
        is_full,
        chip,
    )


def _tiles_of(spec: TensorSpec, transpose: bool) -> tuple[int, int]:
    height, width = (1, *spec.padded_shape)[-2:]
    down, across = ceil_div(height, spec.tile.height), ceil_div(width, spec.tile.width)
    return (across, down) if transpose else (down, across)


def division_of(config: object, is_prefetched: bool = False) -> Division:
    if not isinstance(config, configs.ProgramConfig):
        raise ArgumentTypeError(f"program_config must be a matmul program config or None, got {type_name(config)}")
    per_core, depth = (config.per_core_M, config.per_core_N), config.in0_block_w
    if isinstance(config, configs.MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig):
        return Division("dram columns", None, per_core, depth)
    if isinstance(config, configs.MatmulMultiCoreReuseMultiCastBatchedDRAMShardedProgramConfig):
        return Division("dram batches", None, per_core, depth)
    grid, subblock = config.compute_with_storage_grid_size, (config.out_subblock_h, config.out_subblock_w)
    corner = CoreCoord(0, 0)
    if config.allowed_worker_cores is not None:
        box = config.allowed_worker_cores.bounding_box()
        grid, corner = box.grid_size(), box.start
    if isinstance(config, configs.MatmulMultiCoreReuseProgramConfig):
        return Division("batches", grid, per_core, depth, per_core, subblock, corner=corner)
    sizes = grid, per_core, depth, (config.out_block_h or 0, config.out_block_w or 0), subblock, config.fuse_batch
    if isinstance(config, configs.MatmulMultiCoreReuseMultiCastProgramConfig):
        return Division("blocks", *sizes, config.transpose_mcast, corner=corner)
    if config.gather_in0 and config.mcast_in0:
        card_warning("mcast_in0 and gather_in0 are both set, and the card takes one")
    scheme: Scheme = "ring" if config.gather_in0 else "columns" if config.mcast_in0 else "rows"
    return Division(scheme, *sizes, False, config.untilize_out, corner, is_prefetched)


def shard_of(spec: TensorSpec) -> ShardSpec | None:
    return spec.memory_config.shard_spec if spec.memory_config.is_sharded() else None


def shard_tiles(shard: ShardSpec, spec: TensorSpec) -> tuple[int, int]:
    return ceil_div(shard.height, spec.tile.height), ceil_div(shard.width, spec.tile.width)


def divisors(number: int) -> list[int]:
    """From the largest down."""
    return [each for each in range(number, 0, -1) if number % each == 0]
