"""What the ops that move elements share: plans that run on a device or the host, and the card's limits."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Real
from typing import TypeAlias, TypeVar

from opreg.api import card_limit, device_of, launch_op, view
from opreg.config import CONFIG
from opreg.launch import host_tensor, read
from opreg.ops.rules import checks, placement
from opreg.ops.rules.shapes import unchanged
from opreg.tensor import (
    Array,
    DataType,
    Layout,
    MemoryConfig,
    Shards,
    Tensor,
    TensorSpec,
    quantize,
    set_padding,
    spread_of,
)

T = TypeVar("T")
Mover: TypeAlias = Callable[[Array], Array]
Plan: TypeAlias = tuple[TensorSpec, Mover | None]  # the result, and its kernel unless it is a view

# What the card can untilize and tilize again. bfloat8_b comes out of that as bfloat16.
RETILED = (DataType.BFLOAT16, DataType.FLOAT32, DataType.BFLOAT8_B, DataType.INT32, DataType.UINT32, DataType.UINT16)


def carry_out(plan: Plan, tensor: Tensor, out: Tensor | None = None) -> Tensor:
    """Make the view or run the kernel of a plan: on the tensor's device, or for a host tensor at once."""
    spec, kernel = plan
    if kernel is None and out is None:
        return view(tensor, spec)
    kernel = kernel or unchanged
    if tensor.device() is not None or out is not None:
        return launch_op(kernel, [tensor], spec, out=out, rounded=spec.dtype is tensor.spec.dtype)
    values = read(tensor) if CONFIG.compute else None
    if isinstance(values, Shards):
        values = Shards({coord: quantize(kernel(array), spec.dtype) for coord, array in values.items()})
    elif values is not None:
        values = quantize(kernel(values), spec.dtype)
    return host_tensor(spec, values, spread_of(tensor))


def carry_out_on_device(plan: Plan, tensor: Tensor) -> Tensor:
    """`carry_out` for an op that keeps the dtype, and refuses host tensors."""
    spec, kernel = plan
    if kernel is not None:
        return launch_op(kernel, [tensor], spec, rounded=True)
    device_of([tensor])
    return view(tensor, spec)


def copy_plan(spec: TensorSpec, memory_config: MemoryConfig | None) -> Plan:
    """The plan for a call that changes nothing: a view, unless the result is wanted somewhere else."""
    result = placement.output_spec(spec, memory_config)
    return (spec, None) if result.memory_config == spec.memory_config else (result, unchanged)


def padded_with(fill: float | None, result: Tensor) -> Tensor:
    """`result`, with a call's `pad_value` in its padding. A new tensor has zeros there already."""
    if not fill:
        return result
    checks.hint("pad_value", fill, Real)
    return set_padding(result, fill)


def row_dtype(dtype: DataType) -> DataType:
    """The dtype of a tensor once it is in row-major layout."""
    return DataType.BFLOAT16 if dtype.is_block_float else dtype


def retiled_dtype(spec: TensorSpec, why: str) -> DataType:
    """The dtype that comes of work which the card cannot do on whole tiles, and does on rows."""
    if spec.layout is Layout.TILE:
        checks.require_dtype(f"{why} goes through row-major layout, and the input", spec, RETILED)
    return DataType.BFLOAT16 if spec.dtype is DataType.BFLOAT8_B else spec.dtype


def filled_dtype(name: str, spec: TensorSpec) -> DataType:
    """The dtype of a tensor once the card has filled its tile padding, as ops that read padding first do."""
    if not spec.dtype.is_block_float or spec.padded_shape == spec.dims:
        return spec.dtype
    if spec.dtype is DataType.BFLOAT4_B:
        card_limit(f"{name} is bfloat4_b with tile padding, which the card cannot fill")
    return DataType.BFLOAT16 if len(spec.dims) > 3 else spec.dtype


def require_convertible(spec: TensorSpec, dtype: DataType | None) -> None:
    checks.hint("dtype", dtype, DataType)
    if dtype not in (None, spec.dtype):
        checks.require_layout("a tensor whose dtype changes", spec, Layout.TILE)
