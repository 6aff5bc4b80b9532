"""Parts of a tensor."""

from __future__ import annotations

import builtins
import itertools
import math
import operator
from collections.abc import Sequence
from functools import partial
from numbers import Real
from typing import Any

import attrs
import numpy as np

from opreg.api import (
    Card,
    CardTensor,
    Plan,
    Run,
    cached_rule,
    card_limit,
    card_warning,
    device_of,
    launch_plan,
    register_operation,
)
from opreg.errors import ArgumentTypeError, OpError, type_name
from opreg.ops.host.anywhere import first_values, run_plan
from opreg.ops.movement.moving import moving_plan, view_or_copy_plan, with_pad_value
from opreg.ops.movement.reshaping import reshape
from opreg.ops.programs import shapes, slices
from opreg.ops.rules import checks, placement
from opreg.ops.rules.buffers import tile_bytes
from opreg.ops.rules.checks import either
from opreg.ops.rules.dtypes import dtype_through_rows
from opreg.ops.rules.moves import apart, on_codes, share
from opreg.ops.rules.shapes import resized
from opreg.ops.rules.shards import BLOCK, HEIGHT
from opreg.tensor import (
    TILE_SIZE,
    Array,
    BufferType,
    CoreRangeSet,
    DataType,
    Dims,
    Held,
    Layout,
    MemoryConfig,
    Tensor,
    TensorSpec,
    ceil_div,
    integers,
    padding_of,
)


class OutOfRangeError(OpError, IndexError):
    """An index is outside its dimension. Being an `IndexError` also ends iteration over a tensor."""


def _range(spec: TensorSpec, axis: int, start: int, end: int, step: int) -> range:
    size, room = spec.dims[axis], spec.padded_shape[axis - len(spec.dims)]
    if step < 1:
        raise OpError(f"each step must be positive, got {step} for dimension {axis}")
    first, last = start + size * (start < 0), end + size * (end < 0)
    if 0 <= first <= last and (last <= room or first == last):
        return range(first, last, step)
    card_limit(f"{start}:{end} is not a range within dimension {axis}, of size {size}")
    return range(size)[start:end:step]


@cached_rule
def slice_plan(
    spec: TensorSpec,
    starts: Dims,
    ends: Dims,
    steps: Dims | None,
    config: MemoryConfig | None,
    fill: float,
    fills: bool = False,
    cores: CoreRangeSet | None = None,
) -> Plan:
    rank = len(spec.dims)
    steps = (1,) * rank if steps is None else steps
    if not rank == len(starts) == len(ends) == len(steps):
        raise OpError(
            f"the starts, ends and steps must each have the input's rank, {rank}; "
            f"got {list(starts)}, {list(ends)} and {list(steps)}"
        )
    ranges = [_range(spec, axis, *bounds) for axis, bounds in enumerate(zip(starts, ends, steps, strict=True))]
    dims, strided = tuple(map(len, ranges)), max(steps, default=1) > 1
    if not strided and ranges == list(map(range, spec.dims)):
        return view_or_copy_plan(spec, config)
    if config is None and spec.memory_config.memory_layout is BLOCK:
        card_limit("a slice of a block-sharded tensor needs a memory_config")
    if strided and all(dims) and spec.dtype is DataType.BFLOAT8_B:
        card_limit("the card does not slice bfloat8_b in steps")
    firsts = [each.start for each in ranges]
    on_rows = all(dims) and slices.cuts_tiles(spec, firsts, steps)
    dtype = dtype_through_rows(spec, "a slice that cuts through tiles") if on_rows else spec.dtype
    result = placement.output_spec(spec, config, shape=dims, dtype=dtype)
    is_sharded_rows = spec.layout is Layout.ROW_MAJOR and spec.memory_config.is_sharded()
    if is_sharded_rows and dims != spec.dims and (strided or not result.memory_config.is_sharded()):
        card_warning(
            "the card slices sharded rows only in steps of 1 and into shards; ttnn.to_memory_config unshards them"
        )
    index = tuple(builtins.slice(each.start, each.stop, each.step) for each in ranges)

    def kernel(values: Held) -> Held:
        part = values[index]
        return apart(part) if part.shape == dims else resized(part, dims, fill)

    on_card = partial(slices.slice, starts=firsts, steps=steps, out=result, config=config, fills=fills, cores=cores)
    return Plan(result, kernel, on_card, rounded=not fill, packed=True)


@cached_rule
def equal_part_plan(spec: TensorSpec, dim: int, parts: int, memory_config: MemoryConfig | None) -> Plan:
    """One of `parts` equal slices along `dim`. Its shape is known, so where it starts is left to the kernel."""
    axis = checks.axis(dim, len(spec.dims), "slice_dim")
    if parts < 1 or spec.dims[axis] % parts:
        raise OpError(f"num_devices must divide the size of slice_dim, {spec.dims[axis]}; got {parts}")
    size = spec.dims[axis] // parts
    result = placement.output_spec(spec, memory_config, shape=(*spec.dims[:axis], size, *spec.dims[axis + 1 :]))

    def steps(card: Card, x: CardTensor, starts: CardTensor) -> CardTensor:
        if spec.layout is Layout.ROW_MAJOR:
            return slices.slice(card, x, [0] * len(spec.dims), None, result)
        buffers = {"tiles": 2 * tile_bytes(spec.dtype), "bounds": tile_bytes(spec.dtype)}
        return card.run(Run("move", "SliceDeviceOperation", buffers), [x, starts], result)

    def kernel(values: Any, starts: Array) -> Any:
        return values[*[builtins.slice(None)] * axis, int(starts[axis]) + np.arange(size)]

    plan = moving_plan(spec, result, kernel, steps)
    return on_codes(plan, spec) if axis == len(spec.dims) - 1 else plan


def _slice_golden(input_tensor: Array, slice_start: Any, slice_end: Any, slice_step: Any, **names: Any) -> Array:
    starts, ends = names.get("starts", slice_start), names.get("ends", slice_end)
    steps = names.get("steps", slice_step) or [1] * len(starts)
    beyond = [(0, max(int(end) - size, 0)) for end, size in zip(ends, input_tensor.shape, strict=True)]
    values = np.pad(input_tensor, beyond) if beyond else input_tensor
    return values[tuple(map(builtins.slice, starts, ends, steps))]


@register_operation("ttnn.slice", golden=_slice_golden, pure=True, writes="output_tensor")
def slice(
    input_tensor: Tensor,
    slice_start: Sequence[int] | Tensor | None = None,
    slice_end: Sequence[int] | Tensor | None = None,
    slice_step: Sequence[int] | None = None,
    *,
    starts: Sequence[int] | Tensor | None = None,
    ends: Sequence[int] | Tensor | None = None,
    steps: Sequence[int] | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    pad_value: float | None = None,
    slice_dim: int | None = None,
    num_devices: int | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """A copy of `input_tensor[start:end:step, ...]`, with one of each per dimension. The whole tensor is a view.

    An end may reach into tile padding, and the result's own padding holds `pad_value`. bfloat8_b that is not cut along
    the edges of tiles gives bfloat16. Bounds that are tensors are waited for, unless `slice_dim` and `num_devices` say
    that the result is one of that many equal parts. `sub_core_grids` is a speed hint.
    """
    if starts is not None or ends is not None or steps is not None or pad_value or sub_core_grids:
        slice_start, slice_end = either("starts", slice_start, starts), either("ends", slice_end, ends)
        slice_step = either("steps", slice_step, steps)
        checks.hint("pad_value", pad_value, Real)
        checks.hint("sub_core_grids", sub_core_grids, CoreRangeSet)
    if slice_start is None or slice_end is None:
        raise ArgumentTypeError("slice_start and slice_end are both needed")
    strides = None if slice_step is None else integers(slice_step, "slice_step")
    if output_tensor is not None:
        memory_config = output_tensor.memory_config()
    if slice_dim is not None or num_devices is not None:
        if slice_dim is None or num_devices is None or not isinstance(slice_start, Tensor) or max(strides or [1]) > 1:
            raise OpError("slice_dim and num_devices go together, with bounds that are tensors and steps of 1")
        plan = equal_part_plan(input_tensor.spec, slice_dim, num_devices, memory_config)
        return launch_plan(plan, [input_tensor, slice_start], out=output_tensor)
    first = integers(first_values(slice_start) if isinstance(slice_start, Tensor) else slice_start, "slice_start")
    last = integers(first_values(slice_end) if isinstance(slice_end, Tensor) else slice_end, "slice_end")
    plan = slice_plan(
        input_tensor.spec,
        first,
        last,
        strides,
        memory_config,
        padding_of(input_tensor),
        pad_value is not None,
        sub_core_grids,
    )
    return with_pad_value(plan, run_plan(plan, input_tensor, out=output_tensor), pad_value)


def index_tensor(tensor: Tensor, index: Any) -> Tensor:
    """`tensor[index]`: a slice, and then a reshape that drops each dimension indexed by an integer."""
    dims = tensor.spec.dims
    parts = list(index) if isinstance(index, tuple) else [index]
    gaps = [place for place, part in enumerate(parts) if part is ...]
    missing = len(dims) - len(parts) + len(gaps)
    if len(gaps) > 1 or missing < 0:
        raise OutOfRangeError(f"a rank-{len(dims)} tensor takes {len(dims)} indices and one ellipsis at most")
    gap = gaps[0] if gaps else len(parts)
    parts[gap : gap + 1] = [builtins.slice(None)] * missing
    starts, ends, steps, kept = [], [], [], []
    for axis, (part, size) in enumerate(zip(parts, dims, strict=True)):
        if isinstance(part, builtins.slice):
            kept.append(axis)
        elif not isinstance(part, int | np.integer):
            raise ArgumentTypeError(f"a tensor is indexed by integers, slices and an ellipsis, got {type_name(part)}")
        elif -size <= part < size:
            part = builtins.slice(part % size, part % size + 1)
        else:
            raise OutOfRangeError(f"index {part} is out of range for dimension {axis}, of size {size}")
        starts.append(0 if part.start is None else part.start)
        ends.append(size if part.stop is None else part.stop)
        steps.append(1 if part.step is None else part.step)
    result = slice(tensor, tuple(starts), tuple(ends), tuple(steps))
    return result if len(kept) == len(dims) else reshape(result, [result.shape[axis] for axis in kept])


def _bounds_along(dims: Dims, axis: int, start: int, end: int) -> tuple[Dims, Dims]:
    starts, ends = [0] * len(dims), list(dims)
    starts[axis], ends[axis] = start, end
    return tuple(starts), tuple(ends)


def slice_along(tensor: Tensor, axis: int, start: int, end: int, memory_config: MemoryConfig | None = None) -> Tensor:
    return slice(tensor, *_bounds_along(tensor.spec.dims, axis, start, end), memory_config=memory_config)


@cached_rule
def halving_plan(spec: TensorSpec, memory_config: MemoryConfig | None, columns: int) -> Plan[list[TensorSpec]] | None:
    """The card halves the rows of a few large tiled matrices in one program, on a grid of so many `columns`."""
    dims = spec.dims
    if spec.layout is not Layout.TILE or len(dims) < 2 or min(dims[-2:]) < 2 * TILE_SIZE:
        return None
    if dims[0] * dims[1] > columns or spec.padded_shape[-1] % (2 * TILE_SIZE):
        return None
    if spec.memory_config.is_sharded() or (memory_config and memory_config.is_sharded()):
        card_warning("the card halves the last dimension only between interleaved tensors; ttnn.slice takes shards")
        return None
    if dims[-1] % (2 * TILE_SIZE):
        card_warning(
            f"the card halves these rows between tiles, so its second half starts at {spec.padded_shape[-1] // 2} "
            f"and not at {dims[-1] // 2}; ttnn.slice cuts anywhere"
        )
        if spec.dtype.is_block_float:
            return None
    half = placement.output_spec(spec, memory_config, shape=(*dims[:-1], dims[-1] // 2))
    run = Run("move", "SplitDeviceOperation", {"tiles": 2 * tile_bytes(spec.dtype)})
    return Plan([half, half], lambda x: [share(x, -1, 0, 2), share(x, -1, 1, 2)], run, rounded=True, packed=True)


def _split_golden(input_tensor: Array, split_size: Any, dim: int) -> list[Array]:
    size = input_tensor.shape[dim]
    cuts = np.cumsum(split_size)[:-1] if isinstance(split_size, Sequence) else range(split_size, size, split_size)
    return np.split(input_tensor, list(cuts), dim) if size else []


@register_operation("ttnn.split", golden=_split_golden, pure=True, writes=())
def split(
    input_tensor: Tensor, split_size: int | Sequence[int], dim: int = 0, *, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """Consecutive slices along `dim`, each of `split_size` or of the sizes listed. The last may be shorter."""
    axis = checks.axis(dim, input_tensor.shape.rank)
    size, config = input_tensor.shape[axis], input_tensor.memory_config()
    sizes = integers(split_size if isinstance(split_size, Sequence) else [split_size], "split_size")
    if min(sizes, default=0) < 1:
        raise OpError(f"split_size must be positive, got {split_size}")
    if not isinstance(split_size, Sequence):
        sizes *= ceil_div(size, split_size)
    if sum(sizes) < size:
        raise OpError(f"split_size must add up to the size of dim {dim}, {size}; got {list(sizes)}")
    if axis == input_tensor.shape.rank - 1 and sizes == (size / 2,) * 2 and (device := input_tensor.device()):
        checks.hint("memory_config", memory_config, MemoryConfig)
        if plan := halving_plan(input_tensor.spec, memory_config, device.chip.grid.x):
            return launch_plan(plan, [input_tensor])
    if memory_config is None and config.is_sharded():
        memory_config = config
    cuts = [min(cut, size) for cut in itertools.accumulate(sizes, initial=0)]
    return [slice_along(input_tensor, axis, start, end, memory_config) for start, end in itertools.pairwise(cuts)]


def _chunk_golden(input_tensor: Array, chunks: int, dim: int) -> list[Array]:
    return _split_golden(input_tensor, max(ceil_div(input_tensor.shape[dim], chunks), 1), dim)


@register_operation("ttnn.chunk", golden=_chunk_golden, pure=True, writes=())
def chunk(input_tensor: Tensor, chunks: int, dim: int) -> list[Tensor]:
    """At most `chunks` slices along `dim`, all of one size but the last."""
    axis = checks.axis(dim, input_tensor.shape.rank)
    if operator.index(chunks) < 1:
        raise OpError(f"chunks must be positive, got {chunks}")
    size = input_tensor.shape[axis]
    each = max(ceil_div(size, chunks), 1)
    return [slice_along(input_tensor, axis, start, min(start + each, size)) for start in range(0, size, each)]


@cached_rule
def narrow_plan(spec: TensorSpec, axis: int, start: int, end: int, config: MemoryConfig) -> Plan:
    plan = slice_plan(spec, *_bounds_along(spec.dims, axis, start, end), None, config, 0)
    return attrs.evolve(plan, steps=shapes.viewing(plan.specs)) if plan.kernel else plan


def _narrow_golden(input_tensor: Array, dim: int, start: int, length: int) -> Array:
    return input_tensor.take(np.arange(start, start + length), dim)


@register_operation("ttnn.narrow", golden=_narrow_golden, pure=True, writes=())
def narrow(input_tensor: Tensor, dim: int, start: int, length: int) -> Tensor:
    """`length` slices along `dim`, from `start`. It takes no more memory, yet has values of its own."""
    spec, config = input_tensor.spec, input_tensor.spec.memory_config
    axis, banks = checks.axis(dim, len(spec.dims)), device_of([input_tensor]).memory.chip.dram_banks
    size = spec.dims[axis]
    first = start % size if -size <= start < size else size
    if not 0 < length <= size - first:
        raise OpError(f"start {start} and length {length} must give a part of dim {dim}, of size {size}")
    if length < size:
        unit = (*(1,) * len(spec.dims), *spec.page_shape)[axis - len(spec.dims)]
        if spec.layout is Layout.TILE and (first % unit or length % unit):
            card_limit(f"start and length must be whole tiles of {unit}, got {start} and {length}")
        first_page = first * spec.num_pages // spec.padded_shape[axis - len(spec.dims)]
        is_one_run = math.prod(spec.dims[:axis]) == 1 and axis < len(spec.dims) - 1
        if not config.is_sharded() and (
            config.buffer_type is not BufferType.DRAM or not is_one_run or first_page % banks
        ):
            card_limit(
                "the card narrows an interleaved tensor only in DRAM, to one run of pages that starts in the first of "
                f"its {banks} banks; ttnn.slice takes any part"
            )
    keeps_shards = config.memory_layout is HEIGHT and axis < len(spec.dims) - 1
    config = config if keeps_shards else config.with_shard_spec(None)
    return launch_plan(narrow_plan(spec, axis, first, first + length, config), [input_tensor])
