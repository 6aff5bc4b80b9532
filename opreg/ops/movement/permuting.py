"""Reordering axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import attrs
import numpy as np

from opreg.api import Plan, cached_rule, card_limit, device_of, launch_plan, register_operation
from opreg.device import Kernel
from opreg.device.steps import Steps
from opreg.errors import OpError
from opreg.ops.movement.moving import moving_plan, view_or_copy_plan, warn_of_unaligned_shards, with_pad_value
from opreg.ops.programs import transposes
from opreg.ops.rules import checks, placement, shards
from opreg.tensor import CoreCoord, DataType, Dims, Layout, MemoryConfig, Tensor, TensorSpec, integers
from opreg.tensor.packed import new, turned
from opreg.tensor.packer import pack

BLOCKED_FROM = 4096  # elements; below this the call into the compiled loop costs more than it saves
NARROWEST = 8  # and with a shorter axis, its vectors are mostly empty


def _merged(dims: Dims, order: Dims) -> tuple[Dims, Dims]:
    """The same move on the fewest axes: none of size 1, and neighbours that stay neighbours as one."""
    kept = [axis for axis, size in enumerate(dims) if size != 1]
    runs: list[list[int]] = []
    for axis in (axis for axis in order if axis in kept):
        if runs and kept.index(axis) == kept.index(runs[-1][-1]) + 1:
            runs[-1].append(axis)
        else:
            runs.append([axis])
    ordered = sorted(runs)
    return tuple(math.prod(dims[axis] for axis in run) for run in ordered), tuple(map(ordered.index, runs))


def _kernel(spec: TensorSpec, order: Dims, result: TensorSpec) -> Kernel:
    """NumPy copies whole rows well. Swapping the last axis with another strides, and needs the blocked loop."""
    dims, moves = _merged(spec.dims, order)
    moved = [axis for axis, source in enumerate(moves) if axis != source]
    is_swap = len(moved) == 2 and moved[1] == len(dims) - 1 and min(dims[axis] for axis in moved) >= NARROWEST
    if not is_swap or spec.volume < BLOCKED_FROM or spec.dtype.numpy.itemsize != 4:
        return lambda values: values.transpose(order)
    swapped = tuple(dims[axis] for axis in moves)
    # Block floats are written as such only if the rows of the swap are those of the result.
    dtype = DataType.BFLOAT16 if result.dtype.is_block_float and swapped[-1] != result.dims[-1] else result.dtype
    return lambda values: turned(values.reshape(dims), moved[0], new(swapped, dtype)).reshape(result.dims)


def _reordered(spec: TensorSpec, order: Dims, asked: MemoryConfig | None, chip: CoreCoord | None) -> TensorSpec:
    moved = tuple(axis - len(order) for axis, source in enumerate(order) if axis != source)
    dims, like, missing = tuple(spec.dims[axis] for axis in order), asked or spec.memory_config, 4 - len(order)
    card_picks_shards = like.shard_spec if asked is None else like.is_sharded() and not checks.has_shards(like)
    if chip is None or not card_picks_shards:
        return placement.output_spec(spec, asked, shape=dims)
    if asked is None and (swaps := transposes.SWAPS.get((*range(missing), *(axis + missing for axis in order)))):
        for swap in (tuple(axis - missing for axis in each[missing:]) for each in swaps):
            spec = _reordered(spec, swap, None, chip) if _moves_pages(spec, swap) else spec
        return spec
    if asked is None and moved not in ((-2, -1), (-3, -2)):
        return placement.output_spec(spec, shape=dims, shard_rule=shards.kept)
    plain = spec.replace(shape=dims, memory_config=MemoryConfig())
    return plain.replace(memory_config=shards.after_transpose(spec, plain, like, moved == (-2, -1), chip))


def _moves_pages(spec: TensorSpec, order: Dims) -> bool:
    moved = (axis - len(order) for axis, source in enumerate(order) if axis != source)
    return any(spec.dims[axis] != 1 or (spec.layout is Layout.TILE and axis >= -2) for axis in moved)


def _reordering_plan(
    spec: TensorSpec, order: Dims, asked: MemoryConfig | None, chip: CoreCoord | None, steps: Steps
) -> Plan:
    if not _moves_pages(spec, order):
        return view_or_copy_plan(spec, asked, steps)
    checks.hint("memory_config", asked, MemoryConfig)
    result = _reordered(spec, order, asked, chip)
    plan = moving_plan(spec, result, _kernel(spec, order, result), steps)
    if result.dtype.is_block_float:  # the blocked loop would form the new blocks as the host does
        return attrs.evolve(plan, card_kernel=lambda runs, x: pack(np.asarray(x).transpose(order), result.dtype))
    return plan


def _chip_if_sharded(tensor: Tensor, memory_config: MemoryConfig | None) -> CoreCoord | None:
    """The grid of the tensor's chip, which only a sharded result depends on."""
    if memory_config is None and tensor.spec.memory_config.shard_spec is None:
        return None
    return device_of([tensor]).chip.grid


@cached_rule
def permute_plan(spec: TensorSpec, memory_config: MemoryConfig | None, chip: CoreCoord | None, *dims: int) -> Plan:
    rank = len(spec.dims)
    order = tuple(checks.axis(dim, rank, "an entry of dims") for dim in dims) if len(dims) == rank else None
    if order is None or len(set(order)) != rank:
        raise OpError(f"dims must name each of the input's {rank} dimensions once, got {list(dims)}")
    steps = partial(transposes.permute, dims=order, config=memory_config)
    plan = _reordering_plan(spec, order, memory_config, chip, steps)
    if memory_config is not None and _moves_pages(spec, order):
        warn_of_unaligned_shards(result=plan.specs)
    return plan


@register_operation("ttnn.permute", golden=lambda x, dims: np.transpose(x, dims), pure=True, writes=())
def permute(
    input_tensor: Tensor,
    dims: Sequence[int],
    pad_value: float | None = 0.0,
    *,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """Reorder the axes: axis `i` of the result is axis `dims[i]` of the input. If nothing moves, it is a view.

    `pad_value` goes in the padding of a tiled result.
    """
    chip = _chip_if_sharded(input_tensor, memory_config)
    plan = permute_plan(input_tensor.spec, memory_config, chip, *integers(dims, "dims"))
    return with_pad_value(plan, launch_plan(plan, (input_tensor,)), pad_value)


@cached_rule
def transpose_plan(spec: TensorSpec, dim1: int, dim2: int, config: MemoryConfig | None, chip: CoreCoord | None) -> Plan:
    order = list(range(len(spec.dims)))
    first, second = checks.axis(dim1, len(order), "dim1"), checks.axis(dim2, len(order), "dim2")
    order[first], order[second] = second, first
    if len(order) == 1 and spec.layout is Layout.TILE:
        card_limit("the card does not transpose a tiled tensor of rank 1")
    steps = partial(transposes.transpose, a=first, b=second, config=config)
    plan = _reordering_plan(spec, tuple(order), config, chip, steps)
    # The card converts this to bfloat16 and back, so it is a copy even if nothing moves.
    is_converted = spec.dtype is DataType.BFLOAT8_B and len(order) <= 4
    return moving_plan(spec, plan.specs, steps=steps) if is_converted and plan.kernel is None else plan


@register_operation("ttnn.transpose", golden=lambda x, dim1, dim2: np.swapaxes(x, dim1, dim2), pure=True, writes=())
def transpose(
    input_tensor: Tensor,
    dim1: int,
    dim2: int,
    pad_value: float | None = 0.0,
    *,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """Swap two axes. If nothing moves, it is a view. `pad_value` goes in the padding of a tiled result."""
    plan = transpose_plan(input_tensor.spec, dim1, dim2, memory_config, _chip_if_sharded(input_tensor, memory_config))
    return with_pad_value(plan, launch_plan(plan, (input_tensor,)), pad_value)
