"""Parts of a large image on their way between an interleaved tensor and shards, in which each pixel is a row."""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from opreg.api import card_limit, launch_op, register_operation
from opreg.device import Patch
from opreg.errors import OpError
from opreg.ops.movement.moving import row_dtype
from opreg.ops.movement.slicing import slice_plan
from opreg.ops.rules import checks, shards
from opreg.ops.rules.shapes import resized, unchanged
from opreg.tensor import Array, Dims, Layout, MemoryConfig, Tensor, TensorSpec, integers, padding_of, round_up


def _band_shape(dims: Dims, config: MemoryConfig, is_whole: bool) -> Dims:
    """The pixels of `dims` as rows, filled out along the side that the shards do not divide."""
    height, width = checks.shard_spec("memory_config", config).shape
    if is_whole and width == dims[3]:
        return dims
    kind = config.memory_layout
    return 1, 1, height if kind is shards.WIDTH else math.prod(dims[:3]), width if kind is shards.HEIGHT else dims[3]


def _padded_slice_golden(
    input_tensor: Array, padded_slice_start: Any, padded_slice_end: Any, memory_config: MemoryConfig
) -> Array:
    part = input_tensor[tuple(map(slice, padded_slice_start, padded_slice_end))]
    rows = part.reshape(1, 1, -1, part.shape[3])
    return resized(rows, _band_shape(part.shape, memory_config, is_whole=False))


@register_operation("ttnn.experimental.padded_slice", golden=_padded_slice_golden, pure=True)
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
    spec = input_tensor.spec
    if len(spec.dims) != 4:
        raise OpError(f"input_tensor has shape {list(spec.dims)}, and must have rank 4")
    checks.require_interleaved("input_tensor", spec)
    steps = None if padded_slice_step is None else integers(padded_slice_step, "padded_slice_step")
    if steps and max(steps) > 1:
        card_limit(f"padded_slice_step is {list(steps)}; the card takes steps of 1")
    bounds = integers(padded_slice_start, "padded_slice_start"), integers(padded_slice_end, "padded_slice_end")
    part, cut = slice_plan(spec, *bounds, steps, None, padding_of(input_tensor))
    dims = _band_shape(part.dims, memory_config, cut is None and spec.layout is Layout.ROW_MAJOR)
    result = spec.replace(shape=dims, dtype=row_dtype(spec.dtype), layout=Layout.ROW_MAJOR, memory_config=memory_config)

    def kernel(values: Array) -> Array:
        rows = (cut or unchanged)(values).reshape(math.prod(part.dims[:3]), part.dims[3])
        return resized(rows, (math.prod(dims[:3]), dims[3])).reshape(dims)

    return launch_op(kernel, [input_tensor], result, out=output_tensor)


def _held_shape(given: TensorSpec, dims: Dims) -> Dims:
    """The shape in which `given` holds a slice of `dims`. In tiles, each line of a band is padded to whole ones."""
    if given.dims in (dims, (1, 1, math.prod(dims[:-1]), *dims[-1:])):
        return dims
    if not given.memory_config.is_sharded() or given.dims[:-2] != (1, 1) or len(dims) != 4:
        raise OpError(f"input_tensor must have the slice's shape, {list(dims)}, or hold its rows; got {given}")
    return *dims[:2], round_up(dims[2], given.page_shape[0]), dims[3]


def _slice_write_golden(input_tensor: Array, output_tensor: Array, start: Any, end: Any, step: Any) -> Array:
    window = output_tensor[tuple(map(slice, start, end, step))]
    rows = input_tensor.reshape(-1, input_tensor.shape[-1])
    window[...] = rows[: math.prod(window.shape[:-1]), : window.shape[-1]].reshape(window.shape)
    return output_tensor


@register_operation("ttnn.experimental.slice_write", golden=_slice_write_golden)
def slice_write(
    input_tensor: Tensor, output_tensor: Tensor, start: Sequence[int], end: Sequence[int], step: Sequence[int]
) -> Tensor:
    """`output_tensor[start:end:step, ...] = input_tensor`, with one of each per dimension. Returns `output_tensor`.

    A sharded input of `[1, 1, pixels, C]` may have more pixels and channels than the slice. Those are left out, as is
    whatever falls in the padding of `output_tensor`.
    """
    spec, bounds = output_tensor.spec, (integers(start, "start"), integers(end, "end"), integers(step, "step"))
    room = spec.padded_shape[len(spec.padded_shape) - len(spec.dims) :]
    if {len(each) for each in bounds} != {len(spec.dims)} or not all(
        0 <= first <= last <= size and stride > 0 for first, last, stride, size in zip(*bounds, room, strict=True)
    ):
        raise OpError(f"start, end and step must give a range within each dimension of {list(spec.dims)}, got {bounds}")
    index = tuple(map(slice, *bounds))
    dims, written = (
        tuple(len(range(size)[part]) for size, part in zip(sizes, index, strict=True)) for sizes in (room, spec.dims)
    )
    held = _held_shape(input_tensor.spec, dims) if all(dims) else dims

    def kernel(values: Array) -> Patch:
        if values.shape != held:
            values = resized(np.atleast_2d(values), (math.prod(held[:-1]), held[-1])).reshape(held)
        return Patch(index, resized(values, written))

    return launch_op(kernel, [input_tensor], spec, out=output_tensor)
