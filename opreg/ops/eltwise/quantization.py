"""Between floats and integers that stand for `(q - zero_point) * scale`."""

from __future__ import annotations

import functools
from collections.abc import Collection
from typing import Any

import numpy as np

from opreg.api import card_limit, launch_op, register_operation
from opreg.errors import OpError
from opreg.ops.eltwise.kernels import evaluate, with_scalars
from opreg.ops.eltwise.operands import (
    chip_of,
)
from opreg.ops.eltwise.references import exact
from opreg.ops.rules import checks, placement
from opreg.ops.rules import formulas as f
from opreg.ops.rules.checks import number
from opreg.tensor import FLOATS, Array, DataType, MemoryConfig, Tensor

_INT32 = (DataType.INT32,)


def _quantized(x: Array, scale: Array, zero_point: Array) -> Any:
    return np.clip(np.rint(x / scale) + zero_point, -(2**31), 2**31 - 1)


def _dequantized(q: Array, scale: Array, zero_point: Array) -> Any:
    return (q - zero_point) * scale


def _requantized(q: Array, scale: Array, zero_point: Array, *target: Array) -> Any:
    return _quantized(_dequantized(q, scale, zero_point), *target)


def _convert(
    formula: f.Formula,
    tensor: Tensor,
    parameters: dict[str, Tensor | float],
    axis: int | None,
    dtypes: tuple[Collection[DataType], tuple[DataType, ...]],
    dtype: DataType | None,
    memory_config: MemoryConfig | None,
    output_tensor: Tensor | None,
) -> Tensor:
    """Each parameter is a number, or a tensor of one value or of one for each index along `axis`."""
    source, (takes, gives) = tensor.spec, dtypes
    checks.require_dtype("input_tensor", source, takes)
    rank = len(source.dims)
    along = () if axis is None else (source.dims[checks.axis(axis, rank, "axis")],) + (1,) * (rank - 1 - axis % rank)
    inputs = [tensor]
    for name, parameter in parameters.items():
        if isinstance(parameter, Tensor):
            inputs.append(parameter)
            is_shared = parameter.spec.volume == 1 and (not along or len(parameters) == 4)
            if not is_shared and (not along or parameter.spec.dims != along[:1]):
                needed = (
                    f"shape {list(along[:1])}, to match axis {axis}" if along else "one element, with no axis given"
                )
                raise OpError(f"{name} has shape {list(parameter.shape)}, and needs {needed}")
            checks.require_dtype(name, parameter.spec, FLOATS if name.endswith("scale") else _INT32)
        elif along and len(parameters) == 2:
            card_limit(f"{name} is a number; with an axis the card takes a tensor of shape {list(along[:1])}")
    scalars = [None if isinstance(each, Tensor) else number(each, name) for name, each in parameters.items()]

    def shaped(x: Array, *values: Any) -> Any:
        return formula(x, *(exact(each).reshape(along if np.size(each) != 1 else ()) for each in values))

    if output_tensor is not None:
        dtype, memory_config = dtype or output_tensor.dtype, output_tensor.memory_config()
    specs = [each.spec for each in (inputs if output_tensor is None else [output_tensor])]
    result = source.replace(dtype=dtype or gives[0], layout=placement.joint_layout(specs), memory_config=MemoryConfig())
    checks.hint("memory_config", memory_config, MemoryConfig)
    config = placement.binary_config([source], memory_config) or placement.unless_sharded(source)
    spec = placement.elementwise_spec(result, [source], config, chip_of(tensor))
    checks.require_dtype("the result", spec, gives)
    return launch_op(
        functools.partial(evaluate, with_scalars, spec, shaped, [None, *scalars]), inputs, spec, out=output_tensor
    )


def _per_channel(value: Any, x: Array, axis: int | None) -> Array:
    """`value` at every element of `x`, for the goldens."""
    return exact(np.ravel(value)[0] if axis is None or np.size(value) == 1 else value[np.indices(x.shape)[axis]])


def _quantize_golden(x: Array, scale: Any, zero_point: Any, axis: int | None) -> Any:
    steps = np.round(x / _per_channel(scale, x, axis)) + _per_channel(zero_point, x, axis)
    return steps.clip(-(2**31), 2**31 - 1).astype(np.int32)


def _dequantize_golden(x: Array, scale: Any, zero_point: Any, axis: int | None) -> Any:
    return _per_channel(scale, x, axis) * (x - _per_channel(zero_point, x, axis))


def _requantize_golden(
    x: Array, in_scale: Any, in_zero_point: Any, out_scale: Any, out_zero_point: Any, axis: int | None
) -> Any:
    return _quantize_golden(_dequantize_golden(x, in_scale, in_zero_point, axis), out_scale, out_zero_point, axis)


@register_operation("ttnn.quantize", golden=_quantize_golden, pure=True)
def quantize(
    input_tensor: Tensor,
    scale: Tensor | float,
    zero_point: Tensor | int,
    *,
    axis: int | None = None,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """`round(x / scale) + zero_point`, as int32. With `axis`, each index along it has its own two parameters."""
    parameters = {"scale": scale, "zero_point": zero_point}
    return _convert(_quantized, input_tensor, parameters, axis, (FLOATS, _INT32), dtype, memory_config, output_tensor)


@register_operation("ttnn.dequantize", golden=_dequantize_golden, pure=True)
def dequantize(
    input_tensor: Tensor,
    scale: Tensor | float,
    zero_point: Tensor | int,
    *,
    axis: int | None = None,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """`(q - zero_point) * scale`, by default as bfloat16. `axis` is as in `quantize`."""
    parameters, dtypes = {"scale": scale, "zero_point": zero_point}, (_INT32, (DataType.BFLOAT16, DataType.FLOAT32))
    return _convert(_dequantized, input_tensor, parameters, axis, dtypes, dtype, memory_config, output_tensor)


@register_operation("ttnn.requantize", golden=_requantize_golden, pure=True)
def requantize(
    input_tensor: Tensor,
    in_scale: Tensor | float,
    in_zero_point: Tensor | int,
    out_scale: Tensor | float,
    out_zero_point: Tensor | int,
    *,
    axis: int | None = None,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """`dequantize` by the first two parameters and `quantize` by the others, with no rounding in between."""
    parameters = {
        "in_scale": in_scale,
        "in_zero_point": in_zero_point,
        "out_scale": out_scale,
        "out_zero_point": out_zero_point,
    }
    return _convert(_requantized, input_tensor, parameters, axis, (_INT32, _INT32), dtype, memory_config, output_tensor)
