"""Results in which elements recur, or come round again."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from opreg.api import (
    Card,
    CardTensor,
    Plan,
    Run,
    cached_rule,
    card_limit,
    device_of,
    launch_plan,
    register_operation,
    view,
)
from opreg.device import Kernel
from opreg.device.steps import Steps
from opreg.errors import OpError
from opreg.ops.movement.copies import to_memory_config
from opreg.ops.movement.joining import concat
from opreg.ops.movement.moving import moving_plan, view_or_copy_plan, warn_of_unaligned_shards
from opreg.ops.movement.reshaping import reshape
from opreg.ops.movement.slicing import slice_along
from opreg.ops.programs import joins, shapes
from opreg.ops.programs.elementwise import typecast
from opreg.ops.programs.layouts import to_layout
from opreg.ops.programs.transposes import transpose
from opreg.ops.rules import checks, placement, shards
from opreg.ops.rules.buffers import tile_bytes
from opreg.ops.rules.dtypes import TILIZABLE
from opreg.ops.rules.moves import on_codes
from opreg.tensor import (
    DRAM_MEMORY_CONFIG,
    Array,
    DataType,
    Dims,
    Held,
    Layout,
    MemoryConfig,
    Packed,
    Tensor,
    TensorSpec,
    integers,
)


def _tiled(counts: Dims, values: Array) -> Array:
    """`np.tile`, which would copy read-only values once more for each axis."""
    sizes = (1,) * (len(counts) - values.ndim) + values.shape
    out = np.empty(tuple(map(operator.mul, sizes, counts)), values.dtype)
    out.reshape(sum(zip(counts, sizes, strict=True), ()))[...] = values.reshape(sizes)[(None, slice(None)) * len(sizes)]
    return out


def _repeating_plan(spec: TensorSpec, result: TensorSpec, repeat: Kernel, steps: Steps | Run) -> Plan:
    """Whole rows of block floats are repeated as bytes."""
    if not (spec.dtype.is_block_float and spec.dims[-1:] == result.dims[-1:]):
        return on_codes(Plan(result, repeat, steps, rounded=result.dtype is spec.dtype), spec)

    def kernel(values: Held) -> Any:
        return Packed(repeat(values.codes), values.format, spec.dims[-1]) if type(values) is Packed else repeat(values)

    return moving_plan(spec, result, kernel, steps)


@cached_rule
def repeat_plan(spec: TensorSpec, memory_config: MemoryConfig | None, *counts: int) -> Plan:
    checks.hint("memory_config", memory_config, MemoryConfig)
    if min(counts, default=0) < 0:
        raise OpError(f"repeat_dims must not be negative, got {list(counts)}")
    if not (rank := max(len(counts), len(spec.dims))):
        card_limit("repeat_dims is empty, and the card needs at least one count for a tensor of rank 0")
    sizes, counts = spec.shape.to_rank(rank), (1,) * (rank - len(counts)) + counts
    dims = tuple(map(operator.mul, sizes, counts))
    if all(count == 1 for count in counts):
        return moving_plan(spec, spec.replace(shape=dims), None)
    if 0 in counts and spec.volume:
        card_limit(f"the card repeats a tensor at least once, got {list(counts)}")
    checks.require_dtype("input_tensor", spec, TILIZABLE)
    result = placement.output_spec(spec, memory_config, shape=dims, shard_rule=shards.kept)
    warn_of_unaligned_shards(input_tensor=spec, result=result)
    return _repeating_plan(spec, result, partial(_tiled, counts), partial(joins.repeat, out=result))


def _repeat_golden(input_tensor: Array, repeat_dims: Sequence[int]) -> Array:
    result = np.array(input_tensor, ndmin=len(repeat_dims))
    for axis in range(-len(repeat_dims), 0):
        result = result.take(np.arange(result.shape[axis] * repeat_dims[axis]), axis, mode="wrap")
    return result


@register_operation("ttnn.repeat", golden=_repeat_golden, pure=True, writes="optional_output_tensor")
def repeat(
    input_tensor: Tensor,
    repeat_dims: Sequence[int],
    *,
    memory_config: MemoryConfig | None = None,
    optional_output_tensor: Tensor | None = None,
) -> Tensor:
    """Copies of the whole tensor, side by side: `repeat_dims` counts them along the last dimensions.

    One copy in all is a view, whatever `memory_config` is.
    """
    config = memory_config if optional_output_tensor is None else optional_output_tensor.memory_config()
    plan = repeat_plan(input_tensor.spec, config, *integers(repeat_dims, "repeat_dims"))
    return launch_plan(plan, (input_tensor,), out=optional_output_tensor)


def _repeats_to(spec: TensorSpec, shape: Sequence[int]) -> Dims:
    """How often each dimension is repeated to broadcast `spec` to `shape`, in which -1 keeps a size."""
    wanted = integers(shape, "output_shape")
    new = len(wanted) - len(spec.dims)
    pairs = list(zip((1,) * new + spec.dims, wanted, strict=False))
    if new < 0 or -1 in wanted[:new] or any(size != 1 and want not in (size, -1) for size, want in pairs):
        raise OpError(f"shape {list(spec.dims)} does not broadcast to {list(wanted)}: only a size of 1 can grow")
    return tuple(1 if want in (size, -1) else want for size, want in pairs)


def _expand_golden(input_tensor: Array, output_shape: Sequence[int]) -> Array:
    return input_tensor * np.ones([1 if size == -1 else size for size in output_shape], input_tensor.dtype)


@register_operation("ttnn.expand", golden=_expand_golden, pure=True, writes=())
def expand(input_tensor: Tensor, output_shape: Sequence[int], *, memory_config: MemoryConfig | None = None) -> Tensor:
    """A copy broadcast to `output_shape`, in which -1 keeps a size. The shape that it has already gives a view."""
    return repeat(input_tensor, _repeats_to(input_tensor.spec, output_shape), memory_config=memory_config)


@cached_rule
def broadcast_to_plan(spec: TensorSpec, output_shape: Sequence[int], memory_config: MemoryConfig | None) -> Plan:
    counts = _repeats_to(spec, output_shape)
    checks.require_layout("input", spec, Layout.TILE)
    checks.require_interleaved("input", spec)
    if len(counts) > 4:
        card_limit(f"output_shape has rank {len(counts)}; the card takes at most 4")
    result = placement.output_spec(spec, memory_config, shape=output_shape)
    run = Run("move", "BcastToOperation", dict.fromkeys(("input", "output"), 2 * tile_bytes(spec.dtype)))
    return _repeating_plan(spec, result, partial(_tiled, counts), run)


@register_operation("ttnn.experimental.broadcast_to", golden=_expand_golden, pure=True, writes="output")
def broadcast_to(
    input: Tensor,
    output_shape: Sequence[int],
    *,
    memory_config: MemoryConfig | None = None,
    output: Tensor | None = None,
) -> Tensor:
    """A copy of a tiled tensor, broadcast to `output_shape`."""
    return launch_plan(broadcast_to_plan(input.spec, output_shape, memory_config), [input], out=output)


def _interleave(card: Card, x: CardTensor, repeats: int, axis: int, config: MemoryConfig) -> CardTensor:
    """The card joins copies of bfloat16 rows along a new axis, 32 at a time."""
    spec, dims = x.spec, x.spec.dims
    if axis == len(dims) - 1 and axis:
        turned = transpose(card, x, -2, -1, config)
        repeated = _interleave(card, turned, repeats, axis - 1, config)
        return transpose(card, repeated, -2, -1, config)

    def cast(x: CardTensor, dtype: DataType) -> CardTensor:
        out = shapes.spec_like(x.spec.replace(dtype=dtype), x.spec.dims, config)
        return x if spec.dtype is DataType.BFLOAT16 else typecast(card, x, dtype, out)

    rows = to_layout(card, cast(x, DataType.BFLOAT16), Layout.ROW_MAJOR)
    rows = shapes.reshape(card, rows, (*dims[: axis + 1], 1, *dims[axis + 1 :]))
    batches = [joins.concat(card, [rows] * min(repeats - done, 32), axis + 1) for done in range(0, repeats, 32)]
    joined = joins.concat(card, batches, axis + 1) if batches else rows
    result = to_layout(card, shapes.view(joined, (*dims[:axis], dims[axis] * repeats, *dims[axis + 1 :])), spec.layout)
    return cast(result, spec.dtype)


@cached_rule
def repeat_interleave_plan(spec: TensorSpec, repeats: int, dim: int, memory_config: MemoryConfig | None) -> Plan:
    axis, last = checks.axis(dim, len(spec.dims)), len(spec.dims) - 1
    if operator.index(repeats) < 0:
        raise OpError(f"repeats must not be negative, got {repeats}")
    if repeats == 1:
        return view_or_copy_plan(spec, memory_config)
    if not repeats or not last:
        card_limit(f"the card needs rank 2 or more and at least one repeat, got rank {last + 1} and {repeats}")
    checks.require_interleaved("input_tensor", spec)
    steps = partial(_interleave, repeats=repeats, axis=axis, config=memory_config or spec.memory_config)
    if memory_config is None and spec.dtype is DataType.BFLOAT16 and axis != last:
        memory_config = DRAM_MEMORY_CONFIG
    dims = (*spec.dims[:axis], spec.dims[axis] * repeats, *spec.dims[axis + 1 :])
    result = placement.output_spec(spec, memory_config, shape=dims)
    return _repeating_plan(spec, result, lambda x: x.repeat(repeats, axis), steps)


def _interleave_golden(input_tensor: Array, repeats: int, dim: int) -> Array:
    return input_tensor.take(np.arange(input_tensor.shape[dim] * repeats) // max(repeats, 1), dim)


@register_operation("ttnn.repeat_interleave", golden=_interleave_golden, pure=True, writes=())
def repeat_interleave(
    input_tensor: Tensor, repeats: int, dim: int, *, memory_config: MemoryConfig | None = None
) -> Tensor:
    """Each slice along `dim`, `repeats` times in a row. Once gives a view."""
    return launch_plan(repeat_interleave_plan(input_tensor.spec, repeats, dim, memory_config), [input_tensor])


@register_operation("ttnn.roll", golden=lambda x, shifts, dim: np.roll(x, shifts, dim), pure=True, writes=())
def roll(
    input_tensor: Tensor,
    shifts: int | Sequence[int],
    dim: int | Sequence[int] | None = None,
    *,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """Shift elements along each `dim`, or with none along the flattened tensor. Those that fall off come round."""
    device_of([input_tensor])
    if memory_config is not None:
        return to_memory_config(roll(input_tensor, shifts, dim), memory_config)
    if dim is None:
        return reshape(roll(reshape(input_tensor, (1, input_tensor.spec.volume)), shifts, 1), input_tensor.shape)
    steps = integers(shifts if isinstance(shifts, Sequence) else [shifts], "shifts")
    dims = integers(dim if isinstance(dim, Sequence) else [dim], "dim")
    if len(steps) != len(dims):
        raise OpError(f"shifts and dim must be equally long, got {list(steps)} and {list(dims)}")
    result = input_tensor
    for step, axis in zip(steps, [checks.axis(each, input_tensor.shape.rank) for each in dims], strict=True):
        size = result.shape[axis]
        if size and (cut := -step % size):
            result = concat([slice_along(result, axis, cut, size), slice_along(result, axis, 0, cut)], axis)
    return view(result) if result is input_tensor else result
