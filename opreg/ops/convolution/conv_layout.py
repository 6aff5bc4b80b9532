"""Which cores a convolution runs on, and so its output's spec. Models hard-code what follows from these choices."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import attrs

from opreg.api import card_warning
from opreg.errors import OpError
from opreg.ops.convolution.blocks import Blocks, Problem, buffers_of, choose_blocks
from opreg.ops.convolution.configs import Op2DSliceConfig, SliceType
from opreg.ops.convolution.slices import Slice, band_of, choose_slices
from opreg.ops.programs.halo import spans_of
from opreg.ops.programs.shapes import spec_like
from opreg.ops.rules.buffers import tile_bytes
from opreg.ops.rules.cores import largest_divisor
from opreg.ops.rules.image_cores import TILE, Cores, cores_for, tiles
from opreg.ops.rules.shards import BLOCK, HEIGHT, WIDTH
from opreg.ops.rules.windows import Axis, Window
from opreg.tensor import (
    TILE_SIZE,
    BufferType,
    CoreCoord,
    CoreRangeSet,
    DataType,
    Layout,
    MemoryConfig,
    ShardOrientation,
    ShardSpec,
    TensorMemoryLayout,
    TensorSpec,
    ceil_div,
    round_up,
)

_ROW_UNIT = 8  # channels in the 16 bytes that L1 aligns a row to


class Placement(NamedTuple):
    """A convolution that runs whole in L1."""

    blocks: Blocks
    moved_to: MemoryConfig | None  # the shards that the input is first given
    is_interleaved: bool  # a matmul that reads its input where it is


def place_in_l1(problem: Problem) -> Placement:
    source, config, held = problem.source, problem.config, Cores.holding(problem.source)
    readers, moves = _readers(problem)
    memory = _shards(problem, readers, source.dims, _unit(problem, readers.kind)) if moves else source.memory_config
    blocks = choose_blocks(problem, readers, _writers(problem, readers), _unit(problem, readers.kind, memory))
    is_interleaved = problem.is_matmul and not (config.shard_layout or held)
    return Placement(blocks, memory if moves and not is_interleaved else None, is_interleaved)


def result_in_l1(problem: Problem, placement: Placement) -> TensorSpec:
    """What the convolution or the matmul itself gives."""
    spec = TensorSpec((1, 1, *problem.size), problem.dtype, Layout.TILE)
    if placement.is_interleaved:
        return spec
    memory = placement.blocks.writers.memory_config(problem.size, TILE, trimmed=problem.is_matmul)
    layout = Layout.TILE if problem.is_matmul else problem.config.output_layout
    return spec.replace(layout=layout, memory_config=memory, padded_shape=spec.padded_shape)


def is_sliced(problem: Problem, slices: Op2DSliceConfig | None) -> bool:
    """Whether the card works through DRAM, unless it finds the call to be a matmul."""
    if slices:
        return slices.slice_type is not SliceType.L1Full and not (problem.is_transposed and slices.num_slices == 1)
    return problem.source.memory_config.buffer_type is BufferType.DRAM


def slicer(problem: Problem, config: Op2DSliceConfig | None) -> Callable[[int], list[Slice] | None]:
    """What gives the slices for so many free bytes of L1. It remembers what each slice needs."""

    @functools.cache
    def need(window: Window, size: tuple[int, int]) -> int:
        memory, part = slice_shards(problem, window), problem._replace(window=window)
        if not problem.is_transposed:
            return _needs(part, memory, window, _unit(problem, memory.memory_layout)).peak
        # Here the card counts channels in whole tiles, and leaves out the padding of the output's lines.
        across = window.across._replace(after=window.across.after + size[1] - window.across.count)
        return _needs(part._replace(window=window._replace(across=across)), memory, window, TILE_SIZE).peak

    @functools.lru_cache(maxsize=16)
    def slices_for(room: int) -> list[Slice] | None:
        return choose_slices(problem.window, config, problem.config.output_layout, lambda part: need(*part[:2]), room)

    return slices_for


def slice_shards(problem: Problem, window: Window) -> MemoryConfig:
    """The shards that a slice of the input is read into. The card pads its channels as those of rows."""
    whole = problem.window
    sized = problem._replace(window=window)
    # The card estimates each layout's halo with the whole image's padding.
    seen = Window(
        *window[:2], whole.down._replace(size=window.down.size), whole.across._replace(size=window.across.size)
    )
    kind = problem.config.shard_layout or _cheapest(sized, window if problem.is_transposed else seen)
    is_whole = window.pixels == whole.pixels and not problem.is_transposed
    unit = _unit(problem, kind) if is_whole or kind is WIDTH else _ROW_UNIT
    readers = _best(configured(sized, act_block_h_override=0), kind, unit)
    return _shards(problem, readers, (window.pixels, window.channels), unit)


def in_slice(problem: Problem, part: Slice) -> Problem:
    """The convolution of one slice. Its shard layout is then kept for the others."""
    shards = slice_shards(problem, part.window)
    band = band_of(problem.source, part, shards)
    return configured(problem, shard_layout=shards.memory_layout)._replace(source=band, window=part.window)


def configured(problem: Problem, **fields: object) -> Problem:
    return problem._replace(config=attrs.evolve(problem.config, **fields))  # type: ignore[arg-type]


def output_spec(problem: Problem, wanted: MemoryConfig | None, parts: int | None) -> TensorSpec:
    """The call's result, given its memory config, and the number of slices if it works through DRAM."""
    spec = TensorSpec((1, 1, *problem.size), problem.dtype, Layout.TILE)
    layout = Layout.TILE if problem.is_matmul else problem.config.output_layout
    if layout is Layout.ROW_MAJOR and spec.dtype.is_block_float:
        raise OpError(f"conv_config.output_layout is ROW_MAJOR, which dtype {spec.dtype.label} cannot have")
    if parts is not None:  # a slice is computed in tiles, and only a result joined from several is given rows
        return spec.replace(layout=layout) if parts > 1 else spec
    if wanted is not None:
        return spec.replace(layout=layout, memory_config=wanted)
    return result_in_l1(problem, place_in_l1(problem))


def check_placement(problem: Problem) -> None:
    """Report what a config asks that the card cannot do on the cores that it takes."""
    config, held = problem.config, Cores.holding(problem.source)
    blocks, moved_to, is_interleaved = place_in_l1(problem)
    readers = blocks.readers
    if is_interleaved:
        return
    if problem.is_matmul and readers.kind is WIDTH:
        card_warning(
            "input_tensor is WIDTH_SHARDED, which a 1×1 convolution takes only if conv_config.shard_layout is too"
        )
    elif held and (moved_to or config.reshard_if_not_optimal) and not (config.shard_layout or _is_ragged(problem)):
        card_warning(
            f"the card must reshard input_tensor, which is {problem.source}, and needs conv_config.shard_layout"
        )
    if config.enable_activation_reuse and not problem.is_transposed and (fault := _reuse_fault(problem, blocks)):
        card_warning(f"conv_config.enable_activation_reuse is set, and {fault}")
    if blocks.rows % blocks.height:
        card_warning(
            f"conv_config.act_block_h_override gives width shards a block of {blocks.height} tiles, "
            f"which does not divide their {blocks.rows}; 32 would"
        )
    if readers.kind is WIDTH and tiles(blocks.channels) * problem.window.taps % max(config.act_block_w_div, 1):
        card_warning(
            f"conv_config.act_block_w_div is {config.act_block_w_div}, and must divide a core's "
            f"{tiles(blocks.channels) * problem.window.taps} tiles of channels and taps"
        )
    if config.override_output_sharding_config and config.core_grid:
        rows = readers._replace(grid=config.core_grid).cuts()[0]
        if readers.kind is not BLOCK or rows != readers.cuts()[0]:
            card_warning(
                f"conv_config.core_grid cuts the output's height in {rows}, and must do as the input's blocks do; "
                f"the input is {readers.kind.name} and cut in {readers.cuts()[0]}"
            )


def _reuse_fault(problem: Problem, blocks: Blocks) -> str | None:
    kind, line = blocks.readers.kind, tiles(problem.window.across.count)
    if kind is HEIGHT and blocks.height <= line:
        return f"a block must be more than a line of the output, which is {line} tiles; it is {blocks.height}"
    if problem.is_matmul or kind is WIDTH:
        return None
    if kind is BLOCK:
        return "the card reuses nothing in BLOCK_SHARDED layout"
    if any(axis.stride * axis.dilation > 1 for axis in problem.window[2:]):
        return "the card reuses nothing with a stride or a dilation"
    return "that needs the split reader, which force_split_reader turns off" * (
        problem.config.force_split_reader is False
    )


def folded(problem: Problem) -> Problem:
    """The problem after the card has moved each stride's pixels into channels. If it does not, the problem itself."""
    source, window, asked = problem.source, problem.window, problem.config.enable_kernel_stride_folding
    axes, held, grid = (window.down, window.across), Cores.holding(source), problem.chip.grid
    area = window.down.stride * window.across.stride
    is_tiling = all(axis.kernel == axis.stride for axis in axes)
    if asked is None:
        in_dram = source.memory_config.buffer_type is BufferType.DRAM
        is_placed = (
            held.kind is HEIGHT if held else in_dram and (source.layout is Layout.ROW_MAJOR or not window.is_padded)
        )
        asked = is_tiling and is_placed and all(axis.dilation == 1 and axis.padded % axis.stride == 0 for axis in axes)
    if problem.is_transposed or area == 1 or not asked:
        return problem
    down, across = (
        Axis(axis.count - 1 + ceil_div(axis.kernel, axis.stride), ceil_div(axis.kernel, axis.stride), 1, 1, 0, 0)
        for axis in axes
    )
    window = Window(window.batch, window.channels * area, down, across)
    size = window.pixels, window.channels
    memory = MemoryConfig()
    images = spec_like(source, (window.batch, axes[0].size, axes[1].size, source.dims[-1]))
    if held and (shard := (images if held.kind is HEIGHT else source).memory_config.shard_spec):
        rows = shard.height // area
        if held.kind is not HEIGHT or shard.height % (area * across.size):  # each core needs whole lines of the result
            count = largest_divisor(window.batch * down.size, grid.x * grid.y)
            held, rows = cores_for(HEIGHT, (count, 1), (1, 1), grid), 1
        memory = held.memory_config(size, (rows, 1))
    source = TensorSpec((1, 1, *size), problem.gathered_dtype, Layout.ROW_MAJOR, memory)
    return problem._replace(source=source, window=window, is_matmul=is_tiling)


def _unit(problem: Problem, kind: TensorMemoryLayout, memory: MemoryConfig | None = None) -> int:
    """What the channels on a core are a multiple of: in the shards that the card makes, or in those of `memory`."""
    if problem.is_matmul or kind is WIDTH or problem.source.layout is Layout.TILE:
        return TILE_SIZE
    width = memory.shard_spec.width if memory and memory.shard_spec else _ROW_UNIT
    return TILE_SIZE if width % _ROW_UNIT else math.gcd(width, TILE_SIZE)


def _shards(problem: Problem, readers: Cores, dims: tuple[int, ...], unit: int) -> MemoryConfig:
    is_exact = readers.kind is WIDTH and problem.source.layout is Layout.ROW_MAJOR and not problem.is_matmul
    (down, across), rows = readers.cuts(), 1 if is_exact else TILE_SIZE
    shape = round_up(ceil_div(math.prod(dims[:-1]), down), rows), round_up(ceil_div(dims[-1] or 1, across), unit)
    return MemoryConfig(readers.kind, BufferType.L1, ShardSpec(readers.grid, shape, readers.orientation))


def _is_ragged(problem: Problem) -> bool:
    """Whether a matmul is given blocks with padded channels, which it cannot read."""
    held, shard = Cores.holding(problem.source), problem.source.memory_config.shard_spec
    if not (problem.is_matmul and held and shard and held.kind is BLOCK):
        return False
    return held.cuts()[1] * shard.width != problem.window.channels


def _readers(problem: Problem) -> tuple[Cores, bool]:
    """The cores that the input is on when the convolution starts, and whether it has to be moved there."""
    memory, config, held = problem.source.memory_config, problem.config, Cores.holding(problem.source)
    kind = BLOCK if _is_ragged(problem) else config.shard_layout or (held.kind if held else _cheapest(problem))
    unit, is_usable = _unit(problem, memory.memory_layout, memory), False
    if held and (shard := memory.shard_spec):
        is_usable = held.kind is BLOCK or held.orientation is ShardOrientation.ROW_MAJOR
        is_usable &= not (shard.width % unit or _is_ragged(problem) or (problem.is_matmul and shard.height % TILE_SIZE))
    if config.override_sharding_config and config.core_grid:
        grid = CoreRangeSet([config.core_grid.bounding_box()]) if kind is BLOCK else config.core_grid
        readers = Cores(kind, grid, ShardOrientation(int(config.transpose_shards and kind is BLOCK)))
    elif held and is_usable and not config.reshard_if_not_optimal:
        readers = held
    else:
        readers = _best(problem, kind, unit)
    return readers, not (is_usable and readers == held)


def _best(problem: Problem, kind: TensorMemoryLayout, unit: int) -> Cores:
    """The most cores that the input can keep busy, in blocks of `unit` channels. A matmul's must divide evenly."""
    config, (positions, outputs), channels = problem.config, problem.size, problem.window.channels
    block = max(config.act_block_h_override // TILE_SIZE, 1) * TILE_SIZE, TILE_SIZE if kind is WIDTH else unit
    evenly = (tiles(outputs) if kind is BLOCK else 0) if problem.is_matmul else None
    return cores_for(kind, (positions, channels), block, problem.chip.grid, config.transpose_shards, evenly)


def _writers(problem: Problem, readers: Cores) -> Cores:
    """The output keeps the input's rows of cores, and spreads its own channels as far as they go."""
    config, grid = problem.config, problem.chip.grid
    if readers.kind is HEIGHT or problem.is_matmul:
        return readers
    if config.override_output_sharding_config and config.core_grid:
        grid = config.core_grid.bounding_box().grid_size()
    transposed, rows = readers.orientation is ShardOrientation.COL_MAJOR, readers.cuts()[0]
    if readers.kind is BLOCK:
        grid = CoreCoord(rows, grid.y) if transposed else CoreCoord(grid.x, rows)
    return cores_for(readers.kind, (rows, problem.out_channels), (1, TILE_SIZE), grid, transposed)


def _cheapest(problem: Problem, window: Window | None = None) -> TensorMemoryLayout:
    """The shard layout that needs least L1, with a halo for `window`. Blocks must fill at least one row of cores."""
    if problem.is_elementwise:
        return HEIGHT
    needs = {}
    for kind in (HEIGHT, BLOCK) if problem.is_matmul else (HEIGHT, BLOCK, WIDTH):
        unit, seen = _unit(problem, kind), window or problem.window
        readers = _best(problem, kind, unit)
        if (
            kind is not BLOCK
            or max(each.grid.num_cores() for each in (readers, _writers(problem, readers))) >= problem.chip.grid.x
        ):
            memory = _shards(problem, readers, (seen.pixels, seen.channels), unit)
            needs[kind] = _needs(problem, memory, seen, unit)
    return min(needs, key=lambda kind: needs[kind].gathered + needs[kind].working)


class _Needs(NamedTuple):
    """TT-NN's estimate of what a convolution takes of each core's L1, in bytes."""

    given: int  # a shard of the input
    gathered: int  # that shard with the pixels around it, in rows
    working: int  # the output's shard, and the buffers that compute it

    @property
    def peak(self) -> int:
        return self.gathered + max(self.given, self.working)


def _needs(problem: Problem, memory: MemoryConfig, seen: Window, unit: int) -> _Needs:
    """For an input in `memory` whose channels are padded to `unit`, and the halo of the window `seen`."""
    window, readers, shard = problem.window, Cores.of(memory), memory.shard_spec
    assert shard
    blocks = choose_blocks(problem, readers, _writers(problem, readers), unit)
    weight = round_up(window.channels, unit) * window.taps, round_up(problem.out_channels, TILE_SIZE)
    working = sum(buffers_of(problem, blocks, weight).values()) + blocks.rows * blocks.columns * tile_bytes(
        problem.dtype
    )
    table = problem.config.config_tensors_in_dram * blocks.rows * TILE_SIZE * 2
    pixel = shard.width * problem.gathered_dtype.bits // 8
    spans = spans_of(seen if min(seen.output_size) > 0 else window, readers.cuts()[0])
    given = shard.height * pixel // (1 + (problem.source.dtype is DataType.BFLOAT8_B))
    return _Needs(given, max(stop - start for start, stop in spans) * pixel, working + table)
