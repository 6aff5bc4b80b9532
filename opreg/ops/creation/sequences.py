"""Tensors made from a range or a list of numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from opreg.api import card_limit, launch_op, register_operation
from opreg.device import MeshDevice
from opreg.errors import ArgumentTypeError, OpError
from opreg.ops.creation.constants import MOREH_DTYPES
from opreg.ops.creation.placement import create
from opreg.ops.rules import checks
from opreg.ops.rules.placement import new_spec
from opreg.tensor import DRAM_MEMORY_CONFIG, Array, DataType, Layout, MemoryConfig, Tensor, integers
from opreg.tensor.formats import cast

_ARANGE_DTYPES = (DataType.BFLOAT16, DataType.FLOAT32, DataType.INT32, DataType.UINT32, DataType.UINT16)


def _length(start: float, end: float, step: float) -> int:
    if step == 0 or not all(map(math.isfinite, (start, end, step))):
        raise OpError(f"start, end and step must be finite and step not 0, got {start}, {end} and {step}")
    if (end - start) * step < 0:
        card_limit(f"step is {step}, which leads from start {start} away from end {end}; the card takes no such range")
    return max(math.ceil((end - start) / step), 0)


def _arange_golden(start: int | None, end: int | None, step: int) -> Array:
    return np.array(range(start or 0) if end is None else range(start or 0, end, step))


@register_operation("ttnn.arange", golden=_arange_golden, pure=True)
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
    first, last, stride = integers((start or 0, end, step), "(start, end, step)")
    spec = new_spec([_length(first, last, stride)], dtype, layout, memory_config)
    checks.require_dtype("the result", spec, _ARANGE_DTYPES)
    return create(lambda: np.arange(first, last, stride), spec, device)


def _moreh_arange_golden(start: float, end: float, step: float, output: Array | None, untilize_out: bool) -> Array:
    values = np.arange(start, end, step)
    return values.reshape(output.shape) if output is not None else values if untilize_out else values[None]


@register_operation("ttnn.moreh_arange", golden=_moreh_arange_golden, pure=True)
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
    checks.require_dtype("the result", spec, MOREH_DTYPES)
    checks.require_layout("output", spec, layout)
    if spec.volume != length:
        raise OpError(f"output has shape {list(spec.dims)}, and the range has {length} elements")
    return launch_op(lambda: (start + step * np.arange(length)).reshape(spec.dims), [], spec, device=device, out=output)


@register_operation("ttnn.from_buffer", golden=lambda buffer, shape: np.reshape(buffer, tuple(shape)))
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
    if spec.dtype.is_block_float:
        card_limit(f"dtype is {spec.dtype.label}; the card takes no block float from a buffer")
    values = cast(np.asarray(buffer), spec.dtype)
    if values.size != spec.volume:
        raise OpError(f"buffer has {values.size} elements, and shape {list(spec.dims)} has {spec.volume}")
    return create(lambda: values.reshape(spec.dims), spec, device)
