"""Tensors made from a range or a list of numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from opreg.api import Plan, Run, cached_rule, card_limit, launch_plan, register_operation
from opreg.device import MeshDevice
from opreg.errors import ArgumentTypeError, OpError
from opreg.ops.creation.constants import MOREH_DTYPES
from opreg.ops.host.anywhere import create
from opreg.ops.programs.shapes import allocating
from opreg.ops.rules import checks
from opreg.ops.rules.buffers import tile_bytes
from opreg.ops.rules.placement import new_spec
from opreg.tensor import DRAM_MEMORY_CONFIG, Array, DataType, Layout, MemoryConfig, Tensor, TensorSpec, integers
from opreg.tensor.formats import cast

_ARANGE_DTYPES = (DataType.BFLOAT16, DataType.FLOAT32, DataType.INT32, DataType.UINT32, DataType.UINT16)


def _length(start: float, end: float, step: float) -> int:
    if step == 0 or not all(map(math.isfinite, (start, end, step))):
        raise OpError(f"start, end and step must be finite and step not 0, got {start}, {end} and {step}")
    if (end - start) * step < 0:
        card_limit(f"step is {step}, which leads from start {start} away from end {end}; the card takes no such range")
    return max(math.ceil((end - start) / step), 0)


@cached_rule
def arange_plan(length: int, dtype: DataType, layout: Layout, memory_config: MemoryConfig) -> Plan:
    spec = new_spec([length], dtype, layout, memory_config)
    checks.require_dtype("the result", spec, _ARANGE_DTYPES)
    return Plan(spec, np.arange, allocating(spec))


def _arange_golden(start: int | None, end: int | None, step: int) -> Array:
    return np.array(range(start or 0) if end is None else range(start or 0, end, step))


@register_operation("ttnn.arange", golden=_arange_golden, pure=True, writes=())
def arange(
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
    *,
    dtype: DataType = DataType.BFLOAT16,
    device: MeshDevice | None = None,
    memory_config: MemoryConfig = DRAM_MEMORY_CONFIG,
    layout: Layout = Layout.ROW_MAJOR,
) -> Tensor:
    """The integers from `start` up to but not including `end`. With one bound, that is the end and the start is 0."""
    if end is None:
        if start is None:
            raise ArgumentTypeError("end is required, and none was given")
        start, end = 0, start
    bounds = integers((start or 0, end, step), "(start, end, step)")
    return create(arange_plan(_length(*bounds), dtype, layout, memory_config), device, args=bounds)


@cached_rule
def moreh_arange_plan(spec: TensorSpec, length: int, layout: Layout) -> Plan:
    checks.require_dtype("the result", spec, MOREH_DTYPES)
    checks.require_layout("output", spec, layout)
    if spec.volume != length:
        raise OpError(f"output has shape {list(spec.dims)}, and the range has {length} elements")
    run = Run("map", "MorehArangeOperation", {"output": tile_bytes(spec.dtype)})
    return Plan(spec, lambda start, step: (start + step * np.arange(length)).reshape(spec.dims), run)


def _moreh_arange_golden(start: float, end: float, step: float, output: Array | None, untilize_out: bool) -> Array:
    values = np.arange(start, end, step)
    return values.reshape(output.shape) if output is not None else values if untilize_out else values[None]


@register_operation("ttnn.moreh_arange", golden=_moreh_arange_golden, pure=True, writes="output")
def moreh_arange(
    start: float = 0,
    end: float | None = None,
    step: float = 1,
    device: MeshDevice | None = None,
    *,
    output: Tensor | None = None,
    untilize_out: bool = False,
    dtype: DataType = DataType.BFLOAT16,
    memory_config: MemoryConfig = DRAM_MEMORY_CONFIG,
) -> Tensor:
    """A range on `device`, with any real step: one tiled row, or with `untilize_out` a row-major vector."""
    if end is None:
        raise ArgumentTypeError("end is required, and none was given")
    length = _length(start, end, step)
    shape, layout = ([length], Layout.ROW_MAJOR) if untilize_out else ([1, length], Layout.TILE)
    spec = new_spec(shape, dtype, layout, memory_config) if output is None else output.spec
    return launch_plan(moreh_arange_plan(spec, length, layout), [], device=device, out=output, args=[start, step])


@cached_rule
def from_buffer_plan(spec: TensorSpec, size: int) -> Plan:
    if spec.dtype.is_block_float:
        card_limit(f"dtype is {spec.dtype.label}; the card takes no block float from a buffer")
    if size != spec.volume:
        raise OpError(f"buffer has {size} elements, and shape {list(spec.dims)} has {spec.volume}")
    return Plan(spec, lambda values: values.reshape(spec.dims), allocating(spec))


@register_operation("ttnn.from_buffer", golden=lambda buffer, shape: np.reshape(buffer, tuple(shape)), writes=())
def from_buffer(
    buffer: ArrayLike,
    shape: Sequence[int],
    dtype: DataType,
    device: MeshDevice,
    layout: Layout | None = None,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """A tensor of `shape` that holds a copy of the numbers in `buffer`, in row-major order."""
    spec = new_spec(shape, dtype, layout, memory_config)
    values = cast(np.asarray(buffer), spec.dtype)
    return create(from_buffer_plan(spec, values.size), device, args=[values])
