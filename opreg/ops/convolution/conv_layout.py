"""Which cores a convolution runs on, and so its output's spec. Models hard-code what follows from these choices."""

from __future__ import annotations

import math
from typing import NamedTuple

from opreg.errors import OpError
from opreg.ops.convolution.configs import SliceType
from opreg.ops.convolution.placement import TILE, Cores, Room, cores_for, tile_bytes, tiles
from opreg.ops.convolution.windows import Axis, Window
from opreg.ops.rules.checks import has_shards, require_dtype
from opreg.ops.rules.cores import largest_divisor
from opreg.ops.rules.shards import BLOCK, HEIGHT, WIDTH
from opreg.tensor import (
    TILE_SIZE,
    BufferType,
    CoreCoord,
    CoreRangeSet,
    DataType,
    Layout,
    MemoryConfig,
    ShardOrientation,
    TensorMemoryLayout,
    TensorSpec,
    ceil_div,
    round_up,
)

_INPUT_DTYPES = DataType.BFLOAT16, DataType.FLOAT32, DataType.BFLOAT8_B, DataType.BFLOAT4_B
_ROW_UNIT = 8  # channels in the 16 bytes that L1 aligns a row to


class Settings(NamedTuple):
    """The fields of a `Conv2dConfig` that decide where the output goes, as they were at the call."""

    output_layout: Layout
    shard_layout: TensorMemoryLayout | None
    reshard_if_not_optimal: bool
    override_sharding_config: bool
    override_output_sharding_config: bool
    core_grid: CoreRangeSet | None
    transpose_shards: bool
    act_block_h_override: int
    enable_kernel_stride_folding: bool | None
    enable_act_double_buffer: bool
    enable_weights_double_buffer: bool
    enable_activation_reuse: bool
    full_inner_dim: bool
    config_tensors_in_dram: bool


class Problem(NamedTuple):
    """A convolution, as far as its place on the card goes."""

    source: TensorSpec
    window: Window
    out_channels: int
    groups: int
    transposed: bool
    has_bias: bool
    weights_dtype: DataType
    dtype: DataType
    packer_dtype: DataType | None  # what partial sums are kept in, if the packer adds them up
    settings: Settings

    @property
    def size(self) -> tuple[int, int]:
        return self.window.positions, self.out_channels

    @property
    def is_matmul(self) -> bool:
        return self.window.is_pointwise and self.settings.shard_layout is not WIDTH

    @property
    def is_depthwise_1d(self) -> bool:
        window = self.window
        is_line = window.down.size == window.down.kernel == 1
        return is_line and self.groups == window.channels == self.out_channels and not self.has_bias


class Placed(NamedTuple):
    spec: TensorSpec
    needs_tables: bool  # whether the card gathers windows, which it does from tables of indices
    objection: str | None = None  # why the card would refuse


def place_conv(
    problem: Problem, wanted: MemoryConfig | None, slices: tuple[SliceType, int] | None, room: Room
) -> Placed:
    """Where the output goes. `slices` is the call's slice config."""
    source, settings = problem.source, problem.settings
    require_dtype("input_tensor", source, _INPUT_DTYPES)
    spec = TensorSpec((1, 1, *problem.size), problem.dtype, Layout.TILE)
    problem, is_matmul = _folded(problem, room.grid)
    layout = Layout.TILE if is_matmul else settings.output_layout
    if layout is Layout.ROW_MAJOR and spec.dtype.is_block_float:
        raise OpError(f"conv_config.output_layout is ROW_MAJOR, which dtype {spec.dtype.label} cannot have")

    through_dram = slices[0] is not SliceType.L1Full if slices else source.memory_config.buffer_type is BufferType.DRAM
    if through_dram and not is_matmul:
        count = slices[1] if slices else 0
        may_stay = problem.transposed and slices is not None  # a transposed convolution's one slice is left in L1
        if (may_stay or layout is Layout.ROW_MAJOR) and (count > 1 or not (count or _fits(problem, room))):
            return Placed(spec.replace(layout=layout), True)
        if not may_stay:  # a slice is computed in tiles, and only a result joined from several is given rows
            return Placed(spec, True)

    if wanted is not None and wanted.is_sharded() and not has_shards(wanted):
        settings = settings._replace(shard_layout=wanted.memory_layout, reshard_if_not_optimal=True)
        problem, wanted = problem._replace(settings=settings), None
    if is_matmul and not (settings.shard_layout or Cores.holding(problem.source)):
        return Placed(spec.replace(memory_config=wanted), False)
    readers, objection = _readers(problem, is_matmul, room.grid)
    objection = _misfit(settings, readers, is_matmul) or (objection if problem.source is source else None)
    if wanted is not None:
        return Placed(spec.replace(layout=layout, memory_config=wanted), not is_matmul, objection)
    if is_matmul:
        memory = readers.memory_config(problem.size, TILE, trimmed=True)
    else:
        memory = _writers(problem, readers, room.grid).memory_config(problem.size, TILE)
    return Placed(
        spec.replace(layout=layout, memory_config=memory, padded_shape=spec.padded_shape), not is_matmul, objection
    )


def _misfit(settings: Settings, readers: Cores, is_matmul: bool) -> str | None:
    """What a config asks that the card cannot do on these cores."""
    if is_matmul and readers.kind is WIDTH:
        return "input_tensor is WIDTH_SHARDED, which a 1×1 convolution takes only if conv_config.shard_layout is too"
    if settings.enable_activation_reuse and readers.kind is BLOCK and not is_matmul:
        return "conv_config.enable_activation_reuse is set, and the card reuses nothing in BLOCK_SHARDED layout"
    if settings.override_output_sharding_config and settings.core_grid:
        rows = readers._replace(grid=settings.core_grid).cuts()[0]
        if readers.kind is not BLOCK or rows != readers.cuts()[0]:
            return (
                f"conv_config.core_grid cuts the output's height in {rows}, and must do as the input's blocks do; "
                f"the input is {readers.kind.name} and cut in {readers.cuts()[0]}"
            )
    return None


def _folded(problem: Problem, grid: CoreCoord) -> tuple[Problem, bool]:
    """The problem after the card has moved each stride's pixels into channels, and whether it is then a matmul."""
    source, window, asked = problem.source, problem.window, problem.settings.enable_kernel_stride_folding
    axes, held = (window.down, window.across), Cores.holding(source)
    area = window.down.stride * window.across.stride
    is_tiling = all(axis.kernel == axis.stride for axis in axes)
    if asked is None:
        in_dram = source.memory_config.buffer_type is BufferType.DRAM
        is_placed = (
            held.kind is HEIGHT if held else in_dram and (source.layout is Layout.ROW_MAJOR or not window.is_padded)
        )
        asked = is_tiling and is_placed and all(axis.dilation == 1 and axis.padded % axis.stride == 0 for axis in axes)
    if problem.transposed or area == 1 or not asked:
        return problem, problem.is_matmul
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


def _readers(problem: Problem, is_matmul: bool, grid: CoreCoord) -> tuple[Cores, str | None]:
    """The cores that the input is on when the convolution starts, and any objection of the card's."""
    source, settings, held = problem.source, problem.settings, Cores.holding(problem.source)
    kind = settings.shard_layout or (held.kind if held else _cheapest(problem, grid))
    if settings.override_sharding_config and settings.core_grid:
        return Cores(kind, settings.core_grid, ShardOrientation(int(settings.transpose_shards and kind is BLOCK))), None
    unit = TILE_SIZE if is_matmul or source.layout is Layout.TILE else _ROW_UNIT
    if not (held and (shard := source.memory_config.shard_spec)):
        return _best(problem, kind, unit, is_matmul, grid), None

    is_usable = held.kind is BLOCK or held.orientation is ShardOrientation.ROW_MAJOR
    unit = TILE_SIZE if held.kind is WIDTH or shard.width % unit else math.gcd(shard.width, TILE_SIZE)
    is_usable &= shard.width % unit == 0 and not (is_matmul and shard.height % TILE_SIZE)
    is_named = settings.shard_layout is not None
    if is_matmul and held.kind is BLOCK and held.cuts()[1] * shard.width != problem.window.channels:
        kind, is_usable, is_named = BLOCK, False, True
    if is_usable and not settings.reshard_if_not_optimal:
        return held, None
    objection = f"the card must reshard input_tensor, which is {source}, and needs conv_config.shard_layout for that"
    return _best(problem, kind, unit, is_matmul, grid), None if is_named else objection


def _best(problem: Problem, kind: TensorMemoryLayout, unit: int, is_matmul: bool, grid: CoreCoord) -> Cores:
    """The most cores that the input can keep busy, in blocks of `unit` channels. A matmul's must divide evenly."""
    settings, (positions, outputs), channels = problem.settings, problem.size, problem.window.channels
    block = max(settings.act_block_h_override // TILE_SIZE, 1) * TILE_SIZE, TILE_SIZE if kind is WIDTH else unit
    evenly = (tiles(outputs) if kind is BLOCK else 0) if is_matmul else None
    return cores_for(kind, (positions, channels), block, grid, settings.transpose_shards, evenly)


def _writers(problem: Problem, readers: Cores, grid: CoreCoord) -> Cores:
    """The output keeps the input's rows of cores, and spreads its own channels as far as they go."""
    settings = problem.settings
    if readers.kind is HEIGHT:
        return readers
    if settings.override_output_sharding_config and settings.core_grid:
        grid = settings.core_grid.bounding_box().grid_size()
    transposed, rows = readers.orientation is ShardOrientation.COL_MAJOR, readers.cuts()[0]
    if readers.kind is BLOCK:
        grid = CoreCoord(rows, grid.y) if transposed else CoreCoord(grid.x, rows)
    return cores_for(readers.kind, (rows, problem.out_channels), (1, TILE_SIZE), grid, transposed)


def _cheapest(problem: Problem, grid: CoreCoord) -> TensorMemoryLayout:
    """The shard layout that needs least L1. Blocks must fill at least one row of cores."""
    if problem.is_depthwise_1d:
        return HEIGHT
    needs = {kind: _needs(problem, kind, grid) for kind in (HEIGHT, BLOCK, WIDTH)}
    if needs[BLOCK].cores < grid.x:
        del needs[BLOCK]
    return min(needs, key=lambda kind: needs[kind].gathered + needs[kind].working)


def _fits(problem: Problem, room: Room) -> bool:
    needs = _needs(problem, problem.settings.shard_layout or _cheapest(problem, room.grid), room.grid)
    return needs.gathered + max(needs.given, needs.working) <= room.l1


class _Needs(NamedTuple):
    """What a convolution takes of each core's L1, in bytes."""

    cores: int
    given: int  # a shard of the input
    gathered: int  # that shard with the pixels around it, in rows
    working: int  # the output's shard, and the buffers that compute it


def _needs(problem: Problem, kind: TensorMemoryLayout, grid: CoreCoord) -> _Needs:
    source, window, settings = problem.source, problem.window, problem.settings
    unit = TILE_SIZE if kind is WIDTH or source.layout is Layout.TILE else _ROW_UNIT
    readers = _best(problem, kind, unit, False, grid)
    writers = _writers(problem, readers, grid)
    pixels, channels = readers.shard_shape((window.pixels, window.channels), (TILE_SIZE, unit))
    rows, columns = map(tiles, writers.shard_shape(problem.size, TILE))
    height = largest_divisor(rows, settings.act_block_h_override // TILE_SIZE or rows)
    is_whole = kind is WIDTH or (settings.full_inner_dim if kind is BLOCK else settings.enable_activation_reuse)
    depth = tiles(channels * (window.taps if is_whole else window.across.kernel))

    held = DataType.FLOAT32 if source.dtype is DataType.FLOAT32 else DataType.BFLOAT16
    wide, result, weight = map(tile_bytes, (held, problem.dtype, problem.weights_dtype))
    weights = 1 + settings.enable_weights_double_buffer
    if kind is HEIGHT and (settings.enable_activation_reuse or height < rows):
        weights = 1 if settings.enable_activation_reuse else window.down.kernel
    patches = height * depth * (1 + settings.enable_act_double_buffer)
    if kind is HEIGHT:
        unfolded = patches * wide
    else:  # a core converts its patches and then shares them
        unfolded = patches * result + wide * (2 * depth if kind is WIDTH else patches * (held is not problem.dtype))
    steps = round_up(window.channels, unit) * window.taps // TILE_SIZE // depth
    steps *= tiles(problem.out_channels) // columns if kind is BLOCK else 1
    partial = (problem.packer_dtype if steps > 2 - problem.has_bias else None) or problem.dtype
    is_apart = partial is not problem.dtype or settings.output_layout is Layout.ROW_MAJOR
    working = (
        rows * columns * (result + is_apart * tile_bytes(partial))
        + columns * (depth * weights + problem.has_bias) * weight
        + unfolded
        + height * depth * result
        + settings.config_tensors_in_dram * rows * TILE_SIZE * 2
    )
    pixel = channels * held.bits // 8
    return _Needs(
        max(readers.grid.num_cores(), writers.grid.num_cores()),
        pixels * pixel // (1 + source.dtype.is_block_float),
        window.span(rows * TILE_SIZE) * pixel,
        working,
    )
