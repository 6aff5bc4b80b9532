"""What a card asks of a pool, and where it puts the result."""

from __future__ import annotations

import math
from functools import partial

from opreg.api import (
    card_limit,
    card_warning,
)
from opreg.device.steps import Steps
from opreg.ops.convolution.configs import Op2DSliceConfig, SliceType, check_slices
from opreg.ops.convolution.pool_layout import Options, Pool, cores_of, l1_needed, sharded_output
from opreg.ops.convolution.pool_steps import Sliding, shares_exponents, whole_images
from opreg.ops.convolution.slices import most_slices, slices_of
from opreg.ops.rules.checks import has_shards, hint, require_dtype
from opreg.ops.rules.image_cores import Cores
from opreg.ops.rules.placement import output_spec
from opreg.ops.rules.room import Room, require_l1_small
from opreg.ops.rules.shards import WIDTH, interleaved
from opreg.ops.rules.windows import Window
from opreg.tensor import (
    FLOATS,
    TILE_SIZE,
    BufferType,
    DataType,
    Layout,
    MemoryConfig,
    ShardOrientation,
    TensorMemoryLayout,
    TensorSpec,
    round_up,
)
from opreg.tensor.dtypes import NARROW_FLOATS


def warn_of_padding(source: TensorSpec, cores: Cores) -> None:
    rows, padded = (math.prod(each[:-1]) for each in (source.dims, source.padded_shape))
    if cores.kind is WIDTH and padded > round_up(rows, TILE_SIZE):
        card_warning(
            f"input_tensor has shape {list(source.dims)}, with padding in its tiles that the card counts in "
            f"WIDTH_SHARDED shards: reshape it to {[1, 1, rows, source.dims[-1]]}"
        )


def _check_slices(config: Op2DSliceConfig, window: Window, layout: Layout) -> None:
    check_slices("dram_slice_config", config, window.output_size)
    count, kind = config.num_slices, config.slice_type
    bands = [part.window for part in slices_of(window, kind, count, layout)]
    axes = [band.across if kind is SliceType.DRAMSliceWidth else band.down for band in bands]
    if count > (most := most_slices(window, kind, layout)):
        card_warning(f"dram_slice_config has {count} slices; the card cuts this output into at most {most}")
    elif count > 1 and (least := min(axis.size for axis in axes)) < axes[0].reach:
        card_warning(f"dram_slice_config leaves a slice of {least} pixels; the card needs the kernel's {axes[0].reach}")


def place_pool(source: TensorSpec, pool: Pool, options: Options, room: Room) -> tuple[TensorSpec, Steps]:
    """The output's spec, and the card's steps."""
    hint("memory_config", memory := options.memory_config, MemoryConfig)
    hint("dram_slice_config", slices := options.slice_config, Op2DSliceConfig)
    hint("applied_shard_scheme", options.scheme, TensorMemoryLayout)
    hint("dtype", options.dtype, DataType)
    hint("output_layout", options.layout, Layout)
    window, held = pool.window, Cores.holding(source)
    if source.dims != (window.down.size, window.across.size) or window.channels != 1:  # a lone plane may be a matrix
        window.check(source)
    size, in_dram = (window.positions, window.channels), source.memory_config.buffer_type is BufferType.DRAM
    count = (slices.num_slices if slices.slice_type is not SliceType.L1Full else 1) if slices else 0
    is_whole = all(axis.kernel == axis.size == axis.padded for axis in (window.down, window.across))
    if pool.mean and is_whole and not (options.scheme or shares_exponents(source, window)):  # a plain reduction
        require_dtype("input_tensor", source, FLOATS)
        can_keep = options.layout is Layout.TILE or not source.dtype.is_block_float
        dtype = source.dtype if options.dtype is DataType.BFLOAT16 and can_keep else options.dtype
        place = memory or interleaved(source.memory_config)
        spec = output_spec(source, place, shape=(1, 1, *size), dtype=dtype, layout=options.layout)
        return spec, partial(whole_images, window=window, out=spec)

    require_dtype("input_tensor", source, NARROW_FLOATS)
    spec = TensorSpec((1, 1, *size), options.dtype, options.layout)
    require_dtype("the output", spec, NARROW_FLOATS)
    if held and options.scheme:
        card_limit("applied_shard_scheme was given, and the card takes it only for an input that is not sharded")
    if held and held.orientation is ShardOrientation.COL_MAJOR:
        card_warning("input_tensor is sharded in COL_MAJOR order; the card pools ROW_MAJOR shards")
    if held and len(source.dims) > 2 and source.dims[-3] > 1:
        card_warning(
            f"input_tensor is sharded with shape {list(source.dims)}; the card takes it as [1, 1, N × H × W, C]"
        )
    if pool.indexed and options.layout is Layout.TILE:
        card_warning("output_layout is TILE; with return_indices the card gives only ROW_MAJOR")
    if not options.tables_in_dram:
        require_l1_small(room)
    cores = cores_of(source, pool, options, room.grid)
    may_slice = in_dram and not pool.indexed and count != 1
    if is_sliced := may_slice and (count > 1 or l1_needed(source, pool, options, room.grid) > room.l1):
        if slices:
            _check_slices(slices, window, options.layout)
        spec = spec.replace(shape=(window.batch, *window.output_size, window.channels))
    elif memory and (has_shards(memory) or not memory.is_sharded()):
        spec = spec.replace(memory_config=memory)
    else:
        spec = sharded_output(pool, options, cores)
    if not (held or is_sliced):
        warn_of_padding(source, cores)
    return spec, Sliding(pool, options, spec, is_sliced)
