"""What the card does for a convolution: it shards the input, gathers a halo and multiplies, whole or slice by slice."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, cast

import attrs

from opreg.api import Card, CardTensor, Run, card_warning
from opreg.ops.convolution.blocks import Blocks, Problem, buffers_of, partial_dtype, reader_heights, weight_shape
from opreg.ops.convolution.configs import Op2DSliceConfig, PaddingMode
from opreg.ops.convolution.conv_layout import (
    Placement,
    configured,
    folded,
    in_slice,
    is_sliced,
    place_in_l1,
    result_in_l1,
)
from opreg.ops.convolution.slices import Slice, write_slice
from opreg.ops.movement.folding import fold_plan
from opreg.ops.products import MatmulMultiCoreReuseMultiCast1DProgramConfig, MatmulMultiCoreReuseMultiCastProgramConfig
from opreg.ops.products.program_configs import ProgramConfig
from opreg.ops.products.steps import linear
from opreg.ops.programs import bands, layouts, memory, shapes
from opreg.ops.programs.halo import halo, index_table, reader_table_length
from opreg.ops.rules import engine
from opreg.ops.rules.activations import fused_activation
from opreg.ops.rules.shards import HEIGHT, WIDTH
from opreg.ops.rules.windows import Window
from opreg.tensor import TILE_SIZE, BufferType, Dims, Layout, MemoryConfig, ShardOrientation, TensorSpec, round_up

_IN_A_SLICE = {"deallocate_activation": True, "reallocate_halo_output": True, "output_layout": Layout.TILE}


class Operands(NamedTuple):
    """Which of a call's tensors are on the host, or are prepared there."""

    input: bool
    weight: bool
    bias: bool


class ConvConfig(NamedTuple):
    """What a card compiles a convolution's program from."""

    window: Window
    blocks: Blocks
    sums: engine.Blocks
    is_untilized: bool
    rest: Hashable


@attrs.frozen
class Convolution:
    """The steps of a call."""

    problem: Problem
    slices: Op2DSliceConfig | None
    wanted: MemoryConfig | None
    on_host: Operands
    frees_input: bool
    slices_for: Callable[[int], list[Slice] | None]

    def __call__(self, card: Card, x: CardTensor, weight: CardTensor, bias: CardTensor | None) -> CardTensor:
        return _Call(self, card, x, weight, bias).whole(x)


class _Call:
    """One call's way through its steps."""

    def __init__(self, op: Convolution, card: Card, x: CardTensor, weight: CardTensor, bias: CardTensor | None) -> None:
        self.op, self.card, self.given, self.weight, self.bias = op, card, x, weight, bias
        self.on_host = op.on_host

    def whole(self, x: CardTensor) -> CardTensor:
        op, card, given = self.op, self.card, self.op.problem
        problem, through_dram = folded(given), is_sliced(given, op.slices)
        parts = self.slices(problem) if through_dram and not problem.is_matmul else None
        if self.on_host.input and (parts or problem is not given or (through_dram and problem.is_matmul)):
            x, self.on_host = card.allocate(x.spec), self.on_host._replace(input=False)
        if problem is not given:
            x = self.fold(x, problem)
            problem = problem._replace(source=x.spec)
        if not parts:
            return self.in_l1(x, problem, op.wanted)

        window = problem.window
        x = self.reshaped(x, (window.batch, window.down.size, window.across.size, window.channels))
        shape = window.batch, *window.output_size, problem.out_channels
        out = card.allocate(TensorSpec(shape, problem.dtype, problem.config.output_layout))
        if len(parts) == 1:
            card.free(out)
            return memory.to_memory_config(
                card, self.in_l1(x, configured(problem, **_IN_A_SLICE), None), MemoryConfig()
            )
        for part in parts:
            each = configured(in_slice(problem, part), **_IN_A_SLICE)
            problem = configured(problem, shard_layout=each.config.shard_layout)
            band = bands.padded_slice(card, x, each.source, config=part.start)
            write_slice(card, self.in_l1(band, each, None), part, out)
            del band
        return self.reshaped(out, (1, 1, *problem.size))

    def slices(self, problem: Problem) -> list[Slice] | None:
        """The slices that fit now. A transposed convolution that is asked to slice, and needs just one, stays in L1."""
        room = self.card.unused_l1
        parts = self.op.slices_for(room)
        if parts is None:
            card_warning(
                f"no slice of the output fits in the {room:,} bytes of L1 that are free. "
                "A smaller conv_config.act_block_h_override, or another shard_layout, needs less"
            )
            return [Slice(problem.window, problem.window.output_size, 0)]
        may_stay = problem.is_transposed and self.op.slices and not self.op.slices.num_slices
        return None if len(parts) == 1 and may_stay else parts

    def fold(self, x: CardTensor, after: Problem) -> CardTensor:
        batch, channels, down, across = self.op.problem.window
        images = self.reshaped(x, (batch, down.size, across.size, channels))
        if fold_fault(self.op.problem):
            result = memory.clone(self.card, images, after.source)
        else:
            padding = down.before, down.after, across.before, across.after
            plan = fold_plan(
                images.spec, self.card.grid, down.stride, across.stride, False, None, padding, None, None, False
            )
            result = cast(Callable[..., CardTensor], plan.steps)(self.card, images)
        del images
        self.consume(x, after)
        return result

    def in_l1(self, x: CardTensor, problem: Problem, wanted: MemoryConfig | None) -> CardTensor:
        card, config = self.card, problem.config
        if problem.is_transposed:
            problem = configured(problem, enable_activation_reuse=False)
        elif config.enable_activation_reuse:
            problem = configured(problem, enable_act_double_buffer=False, enable_weights_double_buffer=False)
        problem, flat = problem._replace(source=x.spec), (1, 1, math.prod(x.spec.dims[:-1]), x.spec.dims[-1])
        x = x.view(x.spec.replace(shape=flat)) if self.on_host.input else self.reshaped(x, flat)
        if x.spec.memory_config != problem.source.memory_config:  # its shards could not hold the matrix
            problem = problem._replace(source=x.spec)
        placement = place_in_l1(problem)
        x = self.sharded(x, problem, placement)
        self.prepare(problem, placement)
        out = result_in_l1(problem, placement)
        if problem.is_matmul:
            may_free = _in_l1(problem.source)
            if x.spec.layout is not Layout.TILE:
                rows, x = x, _tiled(card, x)
                if may_free:
                    self.consume(rows, problem)
                del rows
            result = self.multiply(x, problem, placement, out)
            if may_free:
                self.consume(x, problem)
        else:
            window = problem.window
            is_gathered = placement.blocks.readers.kind is WIDTH and x.spec.layout is Layout.ROW_MAJOR
            if not is_gathered or window.is_padded or problem.is_transposed:
                replicate = config.padding_mode is PaddingMode.Replicate
                shards, x = x, halo(card, x, window, TILE_SIZE, config.config_tensors_in_dram, replicate=replicate)
                self.consume(shards, problem)
                if not problem.is_transposed:
                    del shards
                if config.reallocate_halo_output:
                    x = memory.move(card, x)
            result = card.run(_convolution(problem, placement.blocks), [x, self.weight, self.bias], out)
            if problem.is_transposed:  # it holds the shards to the end, where the other holds the halo
                del x
        if wanted is None or wanted == out.memory_config:
            return result
        padded = None if wanted.is_sharded() else out.padded_shape
        return memory.transfer(card, result, out.replace(memory_config=wanted, padded_shape=padded))

    def sharded(self, x: CardTensor, problem: Problem, placement: Placement) -> CardTensor:
        """The input, on the cores that read it."""
        card, target = self.card, placement.moved_to
        if self.on_host.input:
            return card.allocate(x.spec.replace(memory_config=target))
        may_move = target or placement.is_interleaved
        if (
            may_move
            and problem.is_matmul
            and x.spec.layout is not Layout.TILE
            and placement.blocks.readers.kind is not HEIGHT
        ):
            x = self.replaced(x, _tiled(card, x), problem)
        if target is None:
            return x
        return self.replaced(x, _resharded(card, x, target), problem)

    def prepare(self, problem: Problem, placement: Placement) -> None:
        """Put on the card what was prepared on the host. A program then sees it as it does one that was there."""
        weight, bias = parameter_specs(problem, placement)
        self.weight = self.card.place(self.weight, weight) if self.on_host.weight else self.weight.view(weight)
        if self.bias:
            self.bias = self.card.place(self.bias, bias) if self.on_host.bias else self.bias.view(bias)
        self.on_host = Operands(False, False, False)

    def multiply(self, x: CardTensor, problem: Problem, placement: Placement, out: TensorSpec) -> CardTensor:
        weight = self.weight.view(TensorSpec((1, 1, x.spec.dims[3], out.dims[3]), problem.weights_dtype, Layout.TILE))
        bias = self.bias and self.bias.view(TensorSpec((1, 1, 1, out.dims[3]), self.bias.spec.dtype, Layout.TILE))
        config = None if placement.is_interleaved else _matmul_config(problem, placement.blocks)
        activation = fused_activation(problem.config.activation if placement.is_interleaved else None)
        return linear(self.card, x, weight, bias, out, config, problem.compute, activation=activation)

    def reshaped(self, x: CardTensor, dims: Dims) -> CardTensor:
        """`x` in another shape. One with spare channels or pixels, which the card would refuse, stays as it is."""
        spec = x.spec
        if math.prod(dims) != spec.volume or dims == spec.dims:
            return x
        if not shapes.spec_like(spec, dims).memory_config.is_sharded():
            x = shapes.unsharded(self.card, x)
        return shapes.reshape(self.card, x, dims)

    def replaced(self, old: CardTensor, new: CardTensor, problem: Problem) -> CardTensor:
        """`new`, which moves up to the room that `old` leaves if that is deallocated."""
        return memory.move(self.card, new) if self.consume(old, problem) else new

    def consume(self, x: CardTensor, problem: Problem) -> bool:
        """Do as `deallocate_activation` says, and say whether that was anything."""
        is_freed = problem.config.deallocate_activation and _in_l1(x.spec)
        if is_freed and (self.op.frees_input or not x.shares_memory(self.given)):
            self.card.free(x)
        return is_freed


def _tiled(card: Card, x: CardTensor) -> CardTensor:
    shard = x.spec.memory_config.shard_spec
    if shard and any(size % TILE_SIZE for size in shard.shape):  # which the card would refuse
        x = shapes.unsharded(card, x)
    return layouts.to_layout(card, x, Layout.TILE)


def _resharded(card: Card, x: CardTensor, target: MemoryConfig) -> CardTensor:
    """`x` in new shards, which are allocated before any temporary. Those of an interleaved tensor are padded whole."""
    spec, out = x.spec, x.spec.replace(memory_config=target)
    if not spec.memory_config.is_sharded() and target.shard_spec:
        padded = 1, 1, round_up(spec.dims[2], target.shard_spec.height), spec.dims[3]
        return memory.transfer(card, x, out.replace(padded_shape=padded))
    if spec.page_shape == out.page_shape or spec.memory_config.memory_layout is target.memory_layout:
        return memory.transfer(card, x, out)
    result = card.allocate(out)
    between = memory.sharded_to_interleaved(card, x, spec.replace(memory_config=MemoryConfig()))
    run = Run("move", "InterleavedToShardedDeviceOperation", memory.sharding_buffers(card, between.spec, out))
    return card.run(run, [between], result)


def parameter_specs(problem: Problem, placement: Placement) -> tuple[TensorSpec, TensorSpec]:
    """The prepared weight and bias, as the card pads them."""
    height, width = weight_shape(problem, placement.blocks)
    weight = (problem.window.channels, problem.out_channels) if placement.is_interleaved else (height, width)
    return TensorSpec(weight, problem.weights_dtype, Layout.TILE), TensorSpec(
        (1, width), problem.weights_dtype, Layout.TILE
    )


def fold_fault(problem: Problem) -> str | None:
    """Why the card cannot fold a stride into the channels."""
    source, window = problem.source, problem.window
    if any(axis.stride > axis.kernel or axis.padded % axis.stride for axis in (window.down, window.across)):
        return "each stride must divide the padded image, and be at most the kernel's size"
    if source.memory_config.is_sharded() and source.memory_config.memory_layout is not HEIGHT:
        return "input_tensor must be interleaved or HEIGHT_SHARDED"
    if source.volume != window.pixels * window.channels:
        return f"input_tensor must have just the pixels and channels that the arguments describe, got {source}"
    return None


def _in_l1(spec: TensorSpec) -> bool:
    return spec.memory_config.buffer_type is not BufferType.DRAM


def _convolution(problem: Problem, blocks: Blocks) -> Run:
    config, readers, window = problem.config, blocks.readers, problem.window
    heights = tuple(each * TILE_SIZE for each in reader_heights(problem, blocks))
    length = reader_table_length(window._replace(channels=1), readers.cuts()[0], TILE_SIZE, heights)
    table = index_table(readers, length, config.config_tensors_in_dram)
    buffers = _buffers(problem, blocks) | {"table": config.config_tensors_in_dram * length * 2}

    def advice(room: int) -> str:
        for height in range(blocks.height - 1, 0, -1):
            smaller = configured(problem, act_block_h_override=height * TILE_SIZE)
            if blocks.rows % height == 0 and _fits(smaller, blocks, room):
                return f"conv_config.act_block_h_override={height * TILE_SIZE} would fit."
        return "They depend on conv_config: shard_layout, act_block_h_override and the double buffers."

    adds = problem.compute.packer_l1_acc and blocks.lines * blocks.parts * readers.cuts()[1] > 2 - problem.has_bias
    sums = engine.Blocks(blocks.depth, partial_dtype(problem, blocks, weight_shape(problem, blocks)), adds)
    rest = tuple(buffers.values()), repr(config.activation), attrs.astuple(problem.compute)
    key = ConvConfig(window, blocks, sums, config.output_layout is Layout.ROW_MAJOR, rest)
    return Run("product", "Conv2dDeviceOperation", buffers, tables=[table], advice=advice, config=key)


def _buffers(problem: Problem, blocks: Blocks) -> dict[str, int]:
    shares = max(blocks.readers.cuts()[1], blocks.writers.cuts()[1]) > 1
    return buffers_of(problem, blocks, weight_shape(problem, blocks), shares)


def _fits(problem: Problem, now: Blocks, room: int) -> bool:
    """Whether its buffers fit. A height that changes the cores is not counted, since the room would change too."""
    blocks, config = place_in_l1(problem).blocks, problem.config
    if blocks.readers != now.readers or (
        config.enable_activation_reuse and blocks.height * TILE_SIZE <= round_up(problem.window.across.count, TILE_SIZE)
    ):
        return False
    return sum(_buffers(problem, blocks).values()) + config.config_tensors_in_dram * blocks.rows * TILE_SIZE * 2 <= room


def _matmul_config(problem: Problem, blocks: Blocks) -> ProgramConfig:
    readers = blocks.readers
    sizes: dict[str, Any] = {
        "compute_with_storage_grid_size": readers.grid.bounding_box().grid_size(),
        "in0_block_w": blocks.depth,
        "out_subblock_h": blocks.subblock[0],
        "out_subblock_w": blocks.subblock[1],
        "per_core_M": blocks.rows,
        "per_core_N": blocks.columns,
        "fused_activation": problem.config.activation,
    }
    if readers.kind is HEIGHT:
        return MatmulMultiCoreReuseMultiCast1DProgramConfig(**sizes, fuse_batch=True, mcast_in0=False)
    return MatmulMultiCoreReuseMultiCastProgramConfig(
        **sizes, transpose_mcast=readers.orientation is ShardOrientation.COL_MAJOR
    )
