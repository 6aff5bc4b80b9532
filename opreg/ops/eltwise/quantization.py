"""Between floats and integers that stand for `(q - zero_point) * scale`."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Collection
from typing import Any, TypedDict, Unpack

import attrs
import numpy as np

from opreg.api import Card, CardTensor, Plan, cached_rule, card_limit, launch_plan, register_operation
from opreg.device import Chip
from opreg.errors import OpError
from opreg.ops.eltwise.chains import Chain, reshaped
from opreg.ops.eltwise.kernels import evaluate, with_scalars
from opreg.ops.eltwise.operands import chip_of
from opreg.ops.eltwise.references import exact
from opreg.ops.rules import checks, placement
from opreg.ops.rules import formulas as f
from opreg.ops.rules.checks import number
from opreg.ops.rules.members import spelled_out
from opreg.tensor import FLOATS, Array, DataType, Dims, MemoryConfig, Tensor, TensorSpec

_INT32 = (DataType.INT32,)


def _quantized(x: Array, scale: Array, zero_point: Array) -> Any:
    return np.clip(np.rint(x / scale) + zero_point, -(2**31), 2**31 - 1)


def _dequantized(q: Array, scale: Array, zero_point: Array) -> Any:
    return (q - zero_point) * scale


def _requantized(q: Array, scale: Array, zero_point: Array, *target: Array) -> Any:
    return _quantized(_dequantized(q, scale, zero_point), *target)


class Keywords(TypedDict, total=False):
    axis: int | None
    dtype: DataType | None
    memory_config: MemoryConfig | None
    output_tensor: Tensor | None


def _quantize_on_card(by_channel: bool, scale: bool, zero_point: bool) -> str:
    """The flags say which parameters are tensors. The card's one program takes a zero point only as a number."""
    if by_channel:
        return "s = upright(cast(s, x)); z = upright(cast(z, x)); y = plain(x / s); cast(y + z, int32)"
    return "y = x / match(s, x); cast(y + match(z, x), int32)" if zero_point else "quantize(x, reciprocal(s))"


def _dequantize_on_card(by_channel: bool, scale: bool, zero_point: bool) -> str:
    if by_channel:
        spread = "s = upright(cast(s, float32)); z = upright(cast(z, float32)); "
        return spread + "y = plain(cast(x, float32) - z); cast(y * s, out)"
    return "y = cast(x - z, out); y * match(s, out)" if zero_point else "dequantize(x, s)"


def _requantize_on_card(by_channel: bool, *tensors: bool) -> str:
    if not any(tensors):
        return "requantize(x, s)"
    spread = "".join(f"{name} = upright(cast({name}, float32)); " for name in "sztw")
    spread += "r = plain(s / t); p = plain(z * r); q = plain(w - p); "
    return spread + "y = plain(cast(x, float32) * r); cast(y + q, int32)"


@attrs.frozen(eq=False)
class Conversion:
    formula: f.Formula
    names: tuple[str, ...]  # of the parameters: a scale and a zero point, once or twice
    takes: Collection[DataType]
    gives: tuple[DataType, ...]  # the default first
    on_card: Callable[..., str]


QUANTIZE = Conversion(_quantized, ("scale", "zero_point"), FLOATS, _INT32, _quantize_on_card)
DEQUANTIZE = Conversion(
    _dequantized, ("scale", "zero_point"), _INT32, (DataType.BFLOAT16, DataType.FLOAT32), _dequantize_on_card
)
REQUANTIZE = Conversion(
    _requantized, ("in_scale", "in_zero_point", "out_scale", "out_zero_point"), _INT32, _INT32, _requantize_on_card
)


def _converting(
    card: Card, kind: Conversion, x: CardTensor, given: list[CardTensor | None], along: Dims, out: TensorSpec
) -> CardTensor:
    """The card's steps. `along` is the shape that a parameter with a value for each channel is brought to."""
    if kind is REQUANTIZE and any(given) and not (along and all(given)):
        floats = x.spec.replace(dtype=DataType.BFLOAT16)
        x = _converting(card, DEQUANTIZE, x, given[:2], along if given[0] else (), floats)
        return _converting(card, QUANTIZE, x, given[2:], along if given[2] else (), out)

    def upright(card: Card, vector: CardTensor) -> CardTensor:
        return reshaped(card, vector, along) if vector.spec.volume == math.prod(along) else vector

    text = "x = cast(x, bfloat16); " * x.spec.dtype.is_block_float + kind.on_card(bool(along), *map(bool, given))
    chain = Chain(
        text, "xsztw"[: 1 + len(given)], [out], out.memory_config if along else None, others={"upright": upright}
    )
    result: CardTensor = chain(card, x, *given)[0]
    return result


@cached_rule
def conversion_plan(
    kind: Conversion,
    source: TensorSpec,
    parameters: tuple[TensorSpec | None, ...],
    axis: int | None,
    dtype: DataType | None,
    memory_config: MemoryConfig | None,
    output: TensorSpec | None,
    chip: Chip | None,
) -> Plan:
    """Each parameter is `None` for a number, or a tensor of one value or of one for each index along `axis`."""
    checks.require_dtype("input_tensor", source, kind.takes)
    rank, takes_one_value = len(source.dims), kind is REQUANTIZE  # even with an axis
    along = () if axis is None else (source.dims[checks.axis(axis, rank, "axis")],) + (1,) * (rank - 1 - axis % rank)
    for name, parameter, dtypes in zip(kind.names, parameters, itertools.cycle([FLOATS, _INT32])):
        if parameter is not None:
            is_shared = parameter.volume == 1 and (not along or takes_one_value)
            if not is_shared and (not along or parameter.dims != along[:1]):
                needed = f"shape {[along[0]]}, to match axis {axis}" if along else "one element, with no axis given"
                raise OpError(f"{name} has shape {list(parameter.dims)}, and needs {needed}")
            checks.require_dtype(name, parameter, dtypes)
        elif along and not takes_one_value:
            card_limit(f"{name} is a number; with an axis the card takes a tensor of shape {[along[0]]}")

    def shaped(x: Array, *values: Any) -> Any:
        return kind.formula(x, *(exact(each).reshape(along if np.size(each) != 1 else ()) for each in values))

    if output is not None:
        dtype, memory_config = dtype or output.dtype, output.memory_config
    layout = placement.joint_layout([output] if output else [source, *filter(None, parameters)])
    result = source.replace(dtype=dtype or kind.gives[0], layout=layout, memory_config=MemoryConfig())
    checks.hint("memory_config", memory_config, MemoryConfig)
    config = placement.binary_config([source], memory_config) or placement.unless_sharded(source)
    spec = placement.elementwise_spec(result, [source], config, chip)
    checks.require_dtype("the result", spec, kind.gives)

    def steps(card: Card, x: CardTensor, *tensors: CardTensor) -> CardTensor:
        remaining = iter(tensors)
        given = [next(remaining) if each else None for each in parameters]
        return _converting(card, kind, x, given, along and (1,) * (rank - len(along)) + along, spec)

    return Plan(spec, functools.partial(evaluate, with_scalars, spec, shaped), steps)


def _convert(kind: Conversion, x: Tensor, parameters: tuple[Tensor | float, ...], given: Keywords) -> Tensor:
    specs = tuple(each.spec if isinstance(each, Tensor) else None for each in parameters)
    out, options = given["output_tensor"], (given["axis"], given["dtype"], given["memory_config"])
    plan = conversion_plan(kind, x.spec, specs, *options, checks.spec_of(out), chip_of(x))
    named = zip(kind.names, parameters, strict=True)
    scalars = [None if isinstance(each, Tensor) else number(each, name) for name, each in named]
    inputs = [each for each in parameters if isinstance(each, Tensor)]
    return launch_plan(plan, [x, *inputs], out=out, args=[(None, *scalars)])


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


@register_operation("ttnn.quantize", golden=_quantize_golden, pure=True, writes="output_tensor")
@spelled_out
def quantize(
    input_tensor: Tensor, scale: Tensor | float, zero_point: Tensor | int, **keywords: Unpack[Keywords]
) -> Tensor:
    """`round(x / scale) + zero_point`, as int32. With `axis`, each index along it has its own two parameters."""
    return _convert(QUANTIZE, input_tensor, (scale, zero_point), keywords)


@register_operation("ttnn.dequantize", golden=_dequantize_golden, pure=True, writes="output_tensor")
@spelled_out
def dequantize(
    input_tensor: Tensor, scale: Tensor | float, zero_point: Tensor | int, **keywords: Unpack[Keywords]
) -> Tensor:
    """`(q - zero_point) * scale`, by default as bfloat16. `axis` is as in `quantize`."""
    return _convert(DEQUANTIZE, input_tensor, (scale, zero_point), keywords)


@register_operation("ttnn.requantize", golden=_requantize_golden, pure=True, writes="output_tensor")
@spelled_out
def requantize(
    input_tensor: Tensor,
    in_scale: Tensor | float,
    in_zero_point: Tensor | int,
    out_scale: Tensor | float,
    out_zero_point: Tensor | int,
    **keywords: Unpack[Keywords],
) -> Tensor:
    """`dequantize` by the first two parameters and `quantize` by the others, with no rounding in between."""
    return _convert(REQUANTIZE, input_tensor, (in_scale, in_zero_point, out_scale, out_zero_point), keywords)
