"""Images in shards, where each pixel is a row: parts of them on their way in and out, and the order of channels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from numbers import Real
from typing import Any, cast

import numpy as np

from opreg.api import Card, CardTensor, Plan, Run, cached_rule, card_limit, launch_plan, register_operation
from opreg.device import Kernel, Patch
from opreg.errors import OpError
from opreg.ops.movement.slicing import slice_plan
from opreg.ops.programs import bands, memory
from opreg.ops.programs.layouts import to_layout
from opreg.ops.rules import checks, placement
from opreg.ops.rules.buffers import element_bytes, tile_bytes
from opreg.ops.rules.dtypes import row_major_dtype
from opreg.ops.rules.shapes import resized, unchanged
from opreg.ops.rules.shards import HEIGHT, WIDTH, with_shard_shape
from opreg.tensor import (
    TILE_SIZE,
    Array,
    BufferType,
    DataType,
    Dims,
    Layout,
    MemoryConfig,
    ShardSpec,
    Tensor,
    TensorMemoryLayout,
    TensorSpec,
    ceil_div,
    integers,
    padding_of,
    round_up,
)

_CHANNEL_STEP = 8  # bfloat16 values in the 16 bytes that L1 aligns to


def _band_shape(dims: Dims, config: MemoryConfig, is_whole: bool) -> Dims:
    """The pixels of `dims` as rows, filled out along the side that the shards do not divide."""
    height, width = checks.shard_spec("memory_config", config).shape
    if is_whole and width == dims[3]:
        return dims
    kind = config.memory_layout
    return 1, 1, height if kind is WIDTH else math.prod(dims[:3]), width if kind is HEIGHT else dims[3]


@cached_rule
def padded_slice_plan(
    spec: TensorSpec, starts: Any, ends: Any, steps: Any, memory_config: MemoryConfig, fill: float
) -> Plan:
    checks.require_rank("input_tensor", spec, "N", "H", "W", "C")
    checks.require_interleaved("input_tensor", spec)
    steps = None if steps is None else integers(steps, "padded_slice_step")
    if steps and max(steps) > 1:
        card_limit(f"padded_slice_step is {list(steps)}; the card takes steps of 1")
    bounds = integers(starts, "padded_slice_start"), integers(ends, "padded_slice_end")
    cut = slice_plan(spec, *bounds, steps, None, fill)
    part, take = cut.specs.dims, cast(Kernel, cut.kernel or unchanged)
    is_whole = cut.kernel is None and spec.layout is Layout.ROW_MAJOR
    dims = _band_shape(part, memory_config, is_whole)

    def kernel(values: Array) -> Array:
        rows = take(values).reshape(math.prod(part[:3]), part[3])
        return resized(rows, (math.prod(dims[:3]), dims[3])).reshape(dims)

    out = spec.replace(
        shape=dims, dtype=row_major_dtype(spec.dtype), layout=Layout.ROW_MAJOR, memory_config=memory_config
    )
    if is_whole and out.page_shape[1] == spec.dims[3]:
        return Plan(out, kernel, partial(memory.to_memory_config, config=memory_config))
    return Plan(out, kernel, partial(bands.padded_slice, out=out, config=bounds))


def _padded_slice_golden(image: Array, starts: Any, ends: Any, *, memory_config: MemoryConfig) -> Array:
    part = image[tuple(map(slice, starts, ends))]
    return resized(part.reshape(1, 1, -1, part.shape[3]), _band_shape(part.shape, memory_config, is_whole=False))


@register_operation("ttnn.experimental.padded_slice", golden=_padded_slice_golden, pure=True, writes="output_tensor")
def padded_slice(
    input_tensor: Tensor,
    padded_slice_start: Sequence[int],
    padded_slice_end: Sequence[int],
    padded_slice_step: Sequence[int] | None = None,
    *,
    memory_config: MemoryConfig,
    output_tensor: Tensor | None = None,
    pad_value: float | None = None,
) -> Tensor:
    """A slice of an interleaved NHWC image, as sharded rows of `[1, 1, pixels, C]`.

    Zeros fill the channels out to the width of a height shard, and the pixels to the height of a width shard. All of
    a row-major image that needs none keeps its shape. `pad_value` has no effect, as in TT-NN.
    """
    checks.hint("pad_value", pad_value, Real)
    bounds = padded_slice_start, padded_slice_end, padded_slice_step
    plan = padded_slice_plan(input_tensor.spec, *bounds, memory_config, padding_of(input_tensor))
    return launch_plan(plan, [input_tensor], out=output_tensor)


@cached_rule
def slice_write_plan(source: TensorSpec, target: TensorSpec, start: Any, end: Any, step: Any) -> Plan:
    bounds = integers(start, "start"), integers(end, "end"), integers(step, "step")
    room = target.padded_shape[len(target.padded_shape) - len(target.dims) :]
    if {len(each) for each in bounds} != {len(target.dims)} or not all(
        0 <= first <= last <= size and stride > 0 for first, last, stride, size in zip(*bounds, room, strict=True)
    ):
        raise OpError(
            f"start, end and step must give a range within each dimension of {list(target.dims)}, got {bounds}"
        )
    dims = tuple(map(len, map(range, *bounds)))
    kept = [range(size)[part] for size, part in zip(target.dims, map(slice, *bounds), strict=True)]  # less the padding
    index, written = tuple(slice(each.start, each.stop, each.step) for each in kept), tuple(map(len, kept))
    if all(dims) and source.dims not in (dims, (1, 1, math.prod(dims[:-1]), *dims[-1:])):
        if not source.memory_config.is_sharded() or source.dims[:-2] != (1, 1) or len(dims) != 4:
            raise OpError(f"input_tensor must have the slice's shape, {list(dims)}, or hold its rows; got {source}")
        dims = *dims[:2], round_up(dims[2], source.page_shape[0]), dims[3]  # each line is padded to whole tiles

    def kernel(values: Array) -> Patch:
        if values.shape != dims:
            values = resized(np.atleast_2d(values), (math.prod(dims[:-1]), dims[-1])).reshape(dims)
        return Patch(index, resized(values, written))

    def steps(card: Card, x: CardTensor) -> CardTensor:
        # A result takes no room, being the caller's own tensor. A tiled one is made anew, from its rows.
        is_sharded = source.memory_config.is_sharded()
        if not all(dims):
            return card.allocate(target)
        x = x if is_sharded else to_layout(card, x, Layout.ROW_MAJOR)
        retiles = target.layout is Layout.TILE and not is_sharded
        result = to_layout(card, x.view(target), Layout.ROW_MAJOR) if retiles else card.allocate(target)
        bands.slice_write(card, x, result, skips_columns=bounds[2][-1] > 1, config=bounds)
        return to_layout(card, result, target.layout)

    return Plan(target, kernel, steps)


def _slice_write_golden(input_tensor: Array, output_tensor: Array, start: Any, end: Any, step: Any) -> Array:
    window = output_tensor[tuple(map(slice, start, end, step))]
    rows = input_tensor.reshape(-1, input_tensor.shape[-1])
    window[...] = rows[: math.prod(window.shape[:-1]), : window.shape[-1]].reshape(window.shape)
    return output_tensor


@register_operation("ttnn.experimental.slice_write", golden=_slice_write_golden, pure=True, writes="output_tensor")
def slice_write(
    input_tensor: Tensor, output_tensor: Tensor, start: Sequence[int], end: Sequence[int], step: Sequence[int]
) -> Tensor:
    """`output_tensor[start:end:step, ...] = input_tensor`, with one of each per dimension. Returns `output_tensor`.

    A sharded input of `[1, 1, pixels, C]` may have more pixels and channels than the slice. Those are left out, as is
    whatever falls in the padding of `output_tensor`.
    """
    plan = slice_write_plan(input_tensor.spec, output_tensor.spec, start, end, step)
    return launch_plan(plan, [input_tensor], out=output_tensor)


def _image_shards(spec: TensorSpec, layout: Layout, kind: TensorMemoryLayout, *axes: str) -> ShardSpec:
    checks.require_layout("input", spec, layout)
    checks.require_rank("input", spec, *axes)
    if spec.memory_config.shard_spec is None or spec.memory_config.memory_layout is not kind:
        raise OpError(f"input must be {kind.name}, got {spec}")
    return spec.memory_config.shard_spec


@cached_rule
def chw_plan(spec: TensorSpec, dtype: DataType | None) -> Plan:
    shards = _image_shards(spec, Layout.TILE, HEIGHT, "1", "1", "pixels", "channels")
    pixels, channels = spec.dims[2:]
    if pixels % TILE_SIZE or channels > TILE_SIZE:
        card_limit(f"input has shape {list(spec.dims)}; the card takes whole tiles of pixels and up to 32 channels")
    config = with_shard_shape(MemoryConfig(WIDTH, BufferType.L1), shards, channels, shards.height)
    result = spec.replace(shape=(1, 1, channels, pixels), dtype=dtype, layout=Layout.ROW_MAJOR, memory_config=config)
    run = Run(
        "move", "ConvertToCHWDeviceOperation", {"transposed": 16 * tile_bytes(DataType.BFLOAT16)}, cores=shards.grid
    )
    return Plan(result, lambda values: values.mT.copy(), run)


@register_operation("ttnn.experimental.convert_to_chw", golden=lambda x: np.swapaxes(x, 2, 3), pure=True, writes=())
def convert_to_chw(input: Tensor, *, dtype: DataType | None = None) -> Tensor:
    """Height-sharded tiles of `[1, 1, pixels, C]` as width-sharded rows of `[1, 1, C, pixels]`, on the same cores."""
    return launch_plan(chw_plan(input.spec, dtype), [input])


def _hwc_run(spec: TensorSpec, old: ShardSpec, new: ShardSpec) -> Run:
    """Each core gathers its pixels in equal blocks, the smallest that are whole tiles and hold 1,024 or more."""
    block = next((size for size in range(1024, new.height, TILE_SIZE) if new.height % size == 0), new.height)
    pixel, tiles = spec.dims[2] * element_bytes(spec), ceil_div(block, TILE_SIZE) * tile_bytes(DataType.BFLOAT16)
    buffers = {"input": old.width * pixel * (spec.memory_config.buffer_type is BufferType.DRAM), "block": block * pixel}
    buffers |= dict.fromkeys(("tilized", "transposed", "second transposed"), tiles)
    advice = "They are least if the height of the output's shards is a multiple of 1,024, or below it."
    return Run("move", "ConvertToHWCDeviceOperation", buffers, cores=new.grid, advice=advice)


@cached_rule
def hwc_plan(spec: TensorSpec, memory_config: MemoryConfig | None, dtype: DataType | None) -> Plan:
    shards = _image_shards(spec, Layout.ROW_MAJOR, WIDTH, "1", "N", "C", "pixels")
    _, batch, channels, pixels = spec.dims
    width = round_up(channels, _CHANNEL_STEP)
    if memory_config is None and spec.memory_config.buffer_type is BufferType.DRAM:
        card_limit("input is in DRAM, so the card needs a memory_config for the output")
    config = memory_config or with_shard_shape(MemoryConfig(HEIGHT, BufferType.L1), shards, batch * shards.width, width)
    result = placement.output_spec(spec, config, shape=(1, 1, batch * pixels, width), dtype=dtype)
    run = _hwc_run(spec, shards, result.memory_config.shard_spec or shards)
    return Plan(result, lambda values: resized(values.mT, (batch, pixels, width)).reshape(result.dims), run)


def _hwc_golden(input: Array) -> Array:
    rows = np.concatenate([image.T for image in input[0]])
    return np.pad(rows, [(0, 0), (0, -rows.shape[1] % _CHANNEL_STEP)])[None, None]


@register_operation("ttnn.experimental.convert_to_hwc", golden=_hwc_golden, pure=True, writes=())
def convert_to_hwc(
    input: Tensor, *, memory_config: MemoryConfig | None = None, dtype: DataType | None = None
) -> Tensor:
    """Width-sharded rows of `[1, N, C, pixels]` as height-sharded rows of `[1, 1, N × pixels, C]`.

    Zeros fill the channels out to a multiple of 8.
    """
    return launch_plan(hwc_plan(input.spec, memory_config, dtype), [input])
