"""Which cores a convolution runs on, and so its output's spec. Models hard-code what follows from these choices."""

from __future__ import annotations

import math
from typing import NamedTuple

import attrs

from opreg.api import card_warning
from opreg.errors import OpError
from opreg.ops.convolution.configs import Conv2dConfig, Op2DSliceConfig, SliceType
from opreg.ops.convolution.cores import TILE, Cores, cores_for, tiles
from opreg.ops.convolution.weights import Filters
from opreg.ops.convolution.windows import Axis, Window
from opreg.ops.host.padding import tile_size
from opreg.ops.rules.checks import has_shards
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.cores import largest_divisor
from opreg.ops.rules.room import Room
from opreg.ops.rules.shards import BLOCK, HEIGHT, WIDTH
from opreg.tensor import (
    TILE_SIZE,
    BufferType,
    CoreCoord,
    DataType,
    Layout,
    MemoryConfig,
    ShardOrientation,
    TensorMemoryLayout,
    TensorSpec,
    ceil_div,
    round_up,
)

_ROW_UNIT = 8  # channels in the 16 bytes that L1 aligns a row to


class Problem(NamedTuple):
    """A convolution, as far as its place on the card goes."""

    source: TensorSpec
    window: Window
    filters: Filters
    has_bias: bool
    weights_dtype: DataType
    dtype: DataType
    config: Conv2dConfig
    compute_config: DeviceComputeKernelConfig | None

    @property
    def size(self) -> tuple[int, int]:
        return self.window.positions, self.filters.out_channels


class Placed(NamedTuple):
    spec: TensorSpec
    is_matmul: bool  # so that no windows have to be gathered
    readers: Cores | None = None  # the cores that the input is on, if the call is sharded and not sliced


def place_conv(problem: Problem, wanted: MemoryConfig | None, slices: Op2DSliceConfig | None, room: Room) -> Placed:
    """Where the output goes, given the call's memory config and slice config."""
    source, config = problem.source, problem.config
    spec = TensorSpec((1, 1, *problem.size), problem.dtype, Layout.TILE)
    problem, is_matmul = _folded(problem, room.grid)
    layout = Layout.TILE if is_matmul else config.output_layout
    if layout is Layout.ROW_MAJOR and spec.dtype.is_block_float:
        raise OpError(f"conv_config.output_layout is ROW_MAJOR, which dtype {spec.dtype.label} cannot have")

    in_dram = source.memory_config.buffer_type is BufferType.DRAM
    if not is_matmul and (slices.slice_type is not SliceType.L1Full if slices else in_dram):
        count = slices.num_slices if slices else 0
        may_stay = problem.filters.transposed and slices is not None  # its one slice is left in L1
        if (may_stay or layout is Layout.ROW_MAJOR) and (count > 1 or not (count or _fits(problem, room))):
            return Placed(spec.replace(layout=layout), is_matmul)
        if not may_stay:  # a slice is computed in tiles, and only a result joined from several is given rows
            return Placed(spec, is_matmul)

    if wanted is not None and wanted.is_sharded() and not has_shards(wanted):
        config = attrs.evolve(config, shard_layout=wanted.memory_layout, reshard_if_not_optimal=True)
        problem, wanted = problem._replace(config=config), None
    if is_matmul and not (config.shard_layout or Cores.holding(problem.source)):
        return Placed(spec.replace(memory_config=wanted), is_matmul)
    readers, needs_layout = _readers(problem, is_matmul, room.grid)
    if misfit := _misfit(config, readers, is_matmul):
        card_warning(misfit)
    elif needs_layout and problem.source is source:
        remedy = "conv_config.shard_layout"
        card_warning(f"the card must reshard input_tensor, which is {source}, and needs {remedy} for that")
    if wanted is not None:
        return Placed(spec.replace(layout=layout, memory_config=wanted), is_matmul, readers)
    writers = readers if is_matmul else _writers(problem, readers, room.grid)
    memory = writers.memory_config(problem.size, TILE, trimmed=is_matmul)
    return Placed(spec.replace(layout=layout, memory_config=memory, padded_shape=spec.padded_shape), is_matmul, readers)


def _misfit(config: Conv2dConfig, readers: Cores, is_matmul: bool) -> str | None:
    """What a config asks that the card cannot do on these cores."""
    if is_matmul and readers.kind is WIDTH:
        return "input_tensor is WIDTH_SHARDED, which a 1×1 convolution takes only if conv_config.shard_layout is too"
    if config.enable_activation_reuse and readers.kind is BLOCK and not is_matmul:
        return "conv_config.enable_activation_reuse is set, and the card reuses nothing in BLOCK_SHARDED layout"
    if config.override_output_sharding_config and config.core_grid:
        rows = readers._replace(grid=config.core_grid).cuts()[0]
        if readers.kind is not BLOCK or rows != readers.cuts()[0]:
            return (
                f"conv_config.core_grid cuts the output's height in {rows}, and must do as the input's blocks do; "
                f"the input is {readers.kind.name} and cut in {readers.cuts()[0]}"
            )
    return None


def _folded(problem: Problem, grid: CoreCoord) -> tuple[Problem, bool]:
    """The problem after the card has moved each stride's pixels into channels, and whether it is then a matmul."""
    source, window, asked = problem.source, problem.window, problem.config.enable_kernel_stride_folding
    axes, held = (window.down, window.across), Cores.holding(source)
    area = window.down.stride * window.across.stride
    is_tiling = all(axis.kernel == axis.stride for axis in axes)
    if asked is None:
        in_dram = source.memory_config.buffer_type is BufferType.DRAM
        is_placed = (
            held.kind is HEIGHT if held else in_dram and (source.layout is Layout.ROW_MAJOR or not window.is_padded)
        )
        asked = is_tiling and is_placed and all(axis.dilation == 1 and axis.padded % axis.stride == 0 for axis in axes)
    if problem.filters.transposed or area == 1 or not asked:
        return problem, window.is_pointwise and problem.config.shard_layout is not WIDTH
    down, across = (
        Axis(axis.count - 1 + ceil_div(axis.kernel, axis.stride), ceil_div(axis.kernel, axis.stride), 1, 1, 0, 0)
        for axis in axes
    )
    window = Window(window.batch, window.channels * area, down, across)
    size = window.pixels, window.channels
    memory = MemoryConfig()
    if held and (shard := source.memory_config.shard_spec):
        rows = shard.height // area
        if held.kind is not HEIGHT or shard.height % (area * across.size):  # each core needs whole lines of the result
            count = largest_divisor(window.batch * down.size, grid.x * grid.y)
            held, rows = cores_for(HEIGHT, (count, 1), (1, 1), grid), 1
        memory = held.memory_config(size, (rows, 1))
    source = TensorSpec((1, 1, *size), DataType.BFLOAT16, Layout.ROW_MAJOR, memory)
    return problem._replace(source=source, window=window), is_tiling


def _readers(problem: Problem, is_matmul: bool, grid: CoreCoord) -> tuple[Cores, bool]:
    """The cores that the input is on when the convolution starts, and whether the card lacks a layout to move it to."""
    source, config, held = problem.source, problem.config, Cores.holding(problem.source)
    kind = config.shard_layout or (held.kind if held else _cheapest(problem, grid))
    if config.override_sharding_config and config.core_grid:
        return Cores(kind, config.core_grid, ShardOrientation(int(config.transpose_shards and kind is BLOCK))), False
    unit = TILE_SIZE if is_matmul or source.layout is Layout.TILE else _ROW_UNIT
    if not (held and (shard := source.memory_config.shard_spec)):
        return _best(problem, kind, unit, is_matmul, grid), False

    is_usable = held.kind is BLOCK or held.orientation is ShardOrientation.ROW_MAJOR
    unit = TILE_SIZE if held.kind is WIDTH or shard.width % unit else math.gcd(shard.width, TILE_SIZE)
    is_usable &= shard.width % unit == 0 and not (is_matmul and shard.height % TILE_SIZE)
    is_named = config.shard_layout is not None
    if is_matmul and held.kind is BLOCK and held.cuts()[1] * shard.width != problem.window.channels:
        kind, is_usable, is_named = BLOCK, False, True
    if is_usable and not config.reshard_if_not_optimal:
        return held, False
    return _best(problem, kind, unit, is_matmul, grid), not is_named


def _best(problem: Problem, kind: TensorMemoryLayout, unit: int, is_matmul: bool, grid: CoreCoord) -> Cores:
    """The most cores that the input can keep busy, in blocks of `unit` channels. A matmul's must divide evenly."""
    config, (positions, outputs), channels = problem.config, problem.size, problem.window.channels
    block = max(config.act_block_h_override // TILE_SIZE, 1) * TILE_SIZE, TILE_SIZE if kind is WIDTH else unit
    evenly = (tiles(outputs) if kind is BLOCK else 0) if is_matmul else None
    return cores_for(kind, (positions, channels), block, grid, config.transpose_shards, evenly)


def _writers(problem: Problem, readers: Cores, grid: CoreCoord) -> Cores:
    """The output keeps the input's rows of cores, and spreads its own channels as far as they go."""
    config = problem.config
    if readers.kind is HEIGHT:
        return readers
    if config.override_output_sharding_config and config.core_grid:
        grid = config.core_grid.bounding_box().grid_size()
    transposed, rows = readers.orientation is ShardOrientation.COL_MAJOR, readers.cuts()[0]
    if readers.kind is BLOCK:
        grid = CoreCoord(rows, grid.y) if transposed else CoreCoord(grid.x, rows)
    return cores_for(readers.kind, (rows, problem.filters.out_channels), (1, TILE_SIZE), grid, transposed)


def _cheapest(problem: Problem, grid: CoreCoord) -> TensorMemoryLayout:
    """The shard layout that needs least L1. Blocks must fill at least one row of cores."""
    window, filters = problem.window, problem.filters
    is_depthwise = filters.groups == window.channels == filters.out_channels
    if is_depthwise and window.down.size == window.down.kernel == 1 and not problem.has_bias:
        return HEIGHT
    needs = {kind: _needs(problem, kind, grid) for kind in (HEIGHT, BLOCK, WIDTH)}
    if needs[BLOCK].cores < grid.x:
        del needs[BLOCK]
    return min(needs, key=lambda kind: needs[kind].gathered + needs[kind].working)


def _fits(problem: Problem, room: Room) -> bool:
    needs = _needs(problem, problem.config.shard_layout or _cheapest(problem, room.grid), room.grid)
    return needs.gathered + max(needs.given, needs.working) <= room.l1


class _Needs(NamedTuple):
    """What a convolution takes of each core's L1, in bytes."""

    cores: int
    given: int  # a shard of the input
    gathered: int  # that shard with the pixels around it, in rows
    working: int  # the output's shard, and the buffers that compute it


def _needs(problem: Problem, kind: TensorMemoryLayout, grid: CoreCoord) -> _Needs:
    source, window, config = problem.source, problem.window, problem.config
    unit = TILE_SIZE if kind is WIDTH or source.layout is Layout.TILE else _ROW_UNIT
    readers = _best(problem, kind, unit, False, grid)
    writers = _writers(problem, readers, grid)
    pixels, channels = readers.shard_shape((window.pixels, window.channels), (TILE_SIZE, unit))
    rows, columns = map(tiles, writers.shard_shape(problem.size, TILE))
    height = largest_divisor(rows, config.act_block_h_override // TILE_SIZE or rows)
    is_whole = kind is WIDTH or (config.full_inner_dim if kind is BLOCK else config.enable_activation_reuse)
    depth = tiles(channels * (window.taps if is_whole else window.across.kernel))

    held = DataType.FLOAT32 if source.dtype is DataType.FLOAT32 else DataType.BFLOAT16
    wide, result, weight = map(tile_size, (held, problem.dtype, problem.weights_dtype))
    weights = 1 + config.enable_weights_double_buffer
    if kind is HEIGHT and (config.enable_activation_reuse or height < rows):
        weights = 1 if config.enable_activation_reuse else window.down.kernel
    patches = height * depth * (1 + config.enable_act_double_buffer)
    if kind is HEIGHT:
        unfolded = patches * wide
    else:  # a core converts its patches and then shares them
        unfolded = patches * result + wide * (2 * depth if kind is WIDTH else patches * (held is not problem.dtype))
    steps = round_up(window.channels, unit) * window.taps // TILE_SIZE // depth
    steps *= tiles(problem.filters.out_channels) // columns if kind is BLOCK else 1
    partial, compute = problem.dtype, problem.compute_config  # `partial` is the dtype of unfinished sums
    if compute and compute.packer_l1_acc and steps > 2 - problem.has_bias:
        partial = DataType.FLOAT32 if compute.fp32_dest_acc_en else DataType.BFLOAT16
    is_apart = partial is not problem.dtype or config.output_layout is Layout.ROW_MAJOR
    working = (
        rows * columns * (result + is_apart * tile_size(partial))
        + columns * (depth * weights + problem.has_bias) * weight
        + unfolded
        + height * depth * result
        + config.config_tensors_in_dram * rows * TILE_SIZE * 2
    )
    pixel = channels * held.bits // 8
    return _Needs(
        max(readers.grid.num_cores(), writers.grid.num_cores()),
        pixels * pixel // (1 + source.dtype.is_block_float),
        window.span(rows * TILE_SIZE) * pixel,
        working,
    )
