"""Ops of three operands."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, Unpack

import numpy as np

from opreg.api import card_limit, card_warning
from opreg.errors import ArgumentTypeError, OpError
from opreg.ops.eltwise.interface import UNKNOWN, Eltwise, eltwise
from opreg.ops.eltwise.kernels import Twofold
from opreg.ops.eltwise.keywords import OutputKeywords
from opreg.ops.eltwise.operands import (
    require_low_rank_broadcast,
    require_one_dtype,
    require_tiles_first,
    scalar,
    tensors,
)
from opreg.ops.eltwise.references import exact, widened
from opreg.ops.programs.elementwise import stretches
from opreg.ops.rules import card_elementwise, placement
from opreg.ops.rules import formulas as f
from opreg.ops.rules.activations import with_parameters
from opreg.ops.rules.checks import number
from opreg.ops.rules.mapping import NARROW, Activation
from opreg.ops.rules.overloads import alias_keywords
from opreg.tensor import Array, CoreRangeSet, DataType, Layout, MemoryConfig, Tensor, TensorSpec

_WORDS = (DataType.INT32, DataType.UINT32)


def _three_tensors(*operands: TensorSpec) -> None:
    """The limits of the card's kernel for three tensors."""
    require_tiles_first(*operands)
    require_low_rank_broadcast(*operands)


def _three_alike(*operands: TensorSpec) -> None:
    _three_tensors(*operands)
    require_one_dtype(*operands)


def _stretches_blocks(*operands: TensorSpec) -> bool:
    """The card's program for three tensors cannot broadcast within a tile if any is a block float."""
    return any(each.dtype.is_block_float for each in operands) and any(map(any, stretches(*operands)))


def _without_nan(value: Tensor | float) -> Tensor | float:
    """In bfloat16 the card stores NaN as infinity."""
    return math.inf if isinstance(value, float) and math.isnan(value) else value


def _where_golden(predicate: Array, a: Any, b: Any) -> Any:
    return np.select([predicate != 0], [widened(a)], widened(b))


@eltwise("ttnn.where", verify=require_low_rank_broadcast, golden=_where_golden, on_card="where(a, b, c)")
def where(
    op: Eltwise,
    predicate: Tensor,
    true_value: Tensor | float,
    false_value: Tensor | float,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """`true_value` where `predicate` is not 0, and `false_value` elsewhere. `sub_core_grids` is a speed hint.

    Two numbers and a predicate of 32-bit integers give float32, unless both are whole and one is beyond int32.
    """
    values = [each for each in (true_value, false_value) if isinstance(each, Tensor)]
    if (values or [predicate])[0].dtype in NARROW:
        true_value, false_value = _without_nan(true_value), _without_nan(false_value)
    operands: list[Any] = [*tensors(predicate), true_value, false_value]
    if not values:
        unsigned = all(isinstance(each, int) for each in operands[1:]) and max(operands[1:]) >= 2**31
        dtype = DataType.FLOAT32 if predicate.dtype in _WORDS and output_tensor is None and not unsigned else None
        choice = with_parameters(f.choose, true_value=true_value, false_value=false_value)
        return op.map(choice, predicate, memory_config, output_tensor, sub_core_grids, dtype)
    if len(values) == 1:
        pair = [predicate.spec, values[0].spec]
        memory_config = (
            placement.binary_config(pair, memory_config) if memory_config else placement.unless_sharded(pair[1])
        )
    else:
        require_tiles_first(predicate.spec)
        if not any(each.is_sharded() for each in values):
            memory_config = memory_config or placement.unless_sharded(predicate.spec)
    return op.launch(f.choose, operands, memory_config, output_tensor, like=values[0], sub_core_grids=sub_core_grids)


@eltwise("ttnn.experimental.where", golden=_where_golden, on_card=UNKNOWN)
def experimental_where(
    op: Eltwise,
    condition: Tensor,
    true_value: Tensor | float,
    false_value: Tensor | float,
    *,
    dtype: DataType | None = None,
    **output: Unpack[OutputKeywords],
) -> Tensor:
    """As `ttnn.where`, with a result that takes after `condition`. It is from earlier releases of TT-NN."""
    return op.launch(f.choose, [*tensors(condition), true_value, false_value], dtype=dtype, **output)


def _lerp_on_card(a: TensorSpec, b: TensorSpec, c: TensorSpec | None) -> str:
    specs = [each for each in (a, b, c) if each]
    if any(each.dtype is not DataType.INT32 for each in specs) and not _stretches_blocks(*specs):
        return "f(a, b, c)"
    if any(each.dtype is not a.dtype for each in specs):
        card_warning("the dtypes differ; the card takes just one if it has to broadcast beside a block float")
    return "t = (b - a) * c; a + t" if c else "a + (b - a) * c"


@eltwise(
    "ttnn.lerp",
    golden=lambda start, end, weight: (1 - exact(weight)) * start + exact(weight) * end,
    on_card=_lerp_on_card,
)
def lerp(op: Eltwise, input: Tensor, end: Tensor, weight: Tensor | float, **output: Unpack[OutputKeywords]) -> Tensor:
    """`input + weight * (end - input)`."""
    operands = [*tensors(input, end), weight]
    if input.dtype is not DataType.INT32:
        _three_tensors(*(each.spec for each in operands if isinstance(each, Tensor)))
    output["memory_config"] = output["memory_config"] or placement.unless_sharded(input.spec)
    return op.launch(_lerp, operands, **output)


@f.single
def _lerp(start: Array, end: Array, weight: Array) -> Any:
    """From the nearer end, so that each end is reached exactly."""
    is_near = abs(weight) < 0.5
    return f.multiply_add(end - start, np.where(is_near, weight, weight - 1), np.where(is_near, start, end))


def _multiply_add(a: Array, b: Array, c: Array) -> Any:
    """a * b + c, which for integers wraps exactly."""
    return np.asarray(a, np.int64) * b + c if f.are_integers(a, b, c) else f.multiply_add(a, b, c)


def _addcmul(value: Any, a: Array, b: Array, c: Array) -> Any:
    return _multiply_add(value * b, c, a)


def _addcdiv(value: float, a: Array, b: Array, c: Array) -> Any:
    return a + float(value) * b / c


def _addcmul_on_card(*operands: TensorSpec) -> str:
    return "t = b * c * value; a + t" if _stretches_blocks(*operands) else "f(a, b, c)"


def _addcdiv_on_card(*operands: TensorSpec) -> str:
    if not any(each.dtype.is_block_float for each in operands):
        return "f(a, b, c)"
    if operands[0].dtype is DataType.FLOAT32:
        return "a + b * value / c"
    return "t = b * value; q = t / c; r = a + q; s = sign(b); u = where(eqz(b), 1, s); v = u * inf; where(eqz(c), v, r)"


@eltwise(
    "ttnn.addcmul",
    dtypes=(DataType.BFLOAT16, DataType.BFLOAT8_B, DataType.FLOAT32, *_WORDS),
    verify=_three_alike,
    golden=lambda a, b, c, value: widened(b) * c * value + a,
    on_card=_addcmul_on_card,
)
def addcmul(
    op: Eltwise,
    input_a: Tensor,
    input_b: Tensor,
    input_c: Tensor,
    *,
    value: float = 1.0,
    **output: Unpack[OutputKeywords],
) -> Tensor:
    """a + value * b * c."""
    scale, operands = scalar(value, input_a.dtype), tensors(input_a, input_b, input_c)
    return op.launch(partial(_addcmul, scale), operands, **output)


@eltwise(
    "ttnn.addcdiv",
    dtypes=[dtype for dtype in DataType if dtype is not DataType.INT32],
    verify=_three_tensors,
    golden=lambda a, b, c, value: exact(b) / c * value + a,
    on_card=_addcdiv_on_card,
)
def addcdiv(
    op: Eltwise,
    input_a: Tensor,
    input_b: Tensor,
    input_c: Tensor,
    *,
    value: float = 1.0,
    **output: Unpack[OutputKeywords],
) -> Tensor:
    """a + value * b / c."""
    scale, operands = number(value, "value"), tensors(input_a, input_b, input_c)
    return op.launch(partial(_addcdiv, scale), operands, **output)


def _two_of(b: Any, c: Any, value: float | None) -> tuple[Any, Any]:
    if [each is None for each in (b, c, value)].count(True) != 1:
        raise ArgumentTypeError("exactly two of input_tensor_b, input_tensor_c and value must be given")
    return value if b is None else b, value if c is None else c


def _mac_golden(a: Array, b: Any, c: Any, value: float | None = None) -> Any:
    factor, offset = _two_of(b, c, value)
    return widened(a) * factor + offset


def _mac_on_card(of_a: Any, of_b: DataType | None, of_c: DataType | None, dtype: DataType, *operands: Any) -> Array:
    a, b, c = operands
    return card_elementwise.binary("add", card_elementwise.binary("multiply", a, of_a, b, of_b), of_a, c, of_c, dtype)


@eltwise("ttnn.mac", golden=_mac_golden, on_card="a * b + c")
def mac(
    op: Eltwise,
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float | None = None,
    input_tensor_c: Tensor | float | None = None,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    value: float | None = None,
) -> Tensor:
    """a * b + c. `value` stands for whichever of b and c is left out. `sub_core_grids` is a speed hint."""
    operands = [*tensors(input_tensor_a), *_two_of(input_tensor_b, input_tensor_c, value)]
    memory_config = placement.binary_config([each.spec for each in operands if isinstance(each, Tensor)], memory_config)
    dtypes: list[Any] = [each.dtype if isinstance(each, Tensor) else None for each in operands]
    formula = Twofold(_multiply_add, partial(_mac_on_card, *dtypes))
    return op.launch(formula, operands, memory_config, output_tensor, sub_core_grids=sub_core_grids)


def _snake(x: Array, alpha: Array, beta: Array) -> Any:
    return x + f.sin(alpha * x) ** 2 / beta


def _snake_parameters(x: TensorSpec, alpha: TensorSpec, beta: TensorSpec) -> None:
    _three_alike(x, alpha, beta)
    if len(x.dims) < 2 or alpha.dims != beta.dims or not (alpha.volume,) == alpha.dims[-1:] == x.dims[-1:]:
        shapes = ", ".join(str(list(each.dims)) for each in (x, alpha, beta))
        card_limit(f"the shapes are {shapes}; the card takes rank 2 or more, and two rows as wide as the input")


@eltwise(
    "ttnn.snake_beta",
    dtypes=(DataType.BFLOAT16, DataType.FLOAT32),
    layouts=(Layout.TILE,),
    verify=_snake_parameters,
    golden=lambda x, alpha, beta: x + (1 - np.cos(2 * exact(alpha) * x)) / (2 * beta),
    on_card=UNKNOWN,
)
def snake_beta(
    op: Eltwise, input_tensor: Tensor, alpha: Tensor, beta: Tensor, **output: Unpack[OutputKeywords]
) -> Tensor:
    """`x + sin(alpha * x) ** 2 / beta`, where `alpha` and `beta` have a value for each column."""
    operands = tensors(input_tensor, alpha, beta)
    return op.launch(_snake, operands, **output)


def _clamp_golden(x: Array, low: Any, high: Any) -> Any:
    return np.clip(widened(x), low, high)


@eltwise("ttnn.clamp", golden=_clamp_golden)
def clamp(
    op: Eltwise,
    input_tensor: Tensor,
    min: Tensor | float | None = None,
    max: Tensor | float | None = None,
    **output: Unpack[OutputKeywords],
) -> Tensor:
    """x, kept between `min` and `max`, of which one may be left out. int32 with a float bound gives float32."""
    return _clamp(op, input_tensor, min, max, keeps_ints=True, **output)


@eltwise("ttnn.clip", golden=_clamp_golden, writes=())
def clip(
    op: Eltwise,
    input_tensor: Tensor,
    min: Tensor | float | None = None,
    max: Tensor | float | None = None,
    *,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """As `clamp`, but every number counts as a float."""
    return _clamp(op, input_tensor, min, max, keeps_ints=False, memory_config=memory_config)


def _clamp(
    op: Eltwise,
    x: Tensor,
    low: Tensor | float | None,
    high: Tensor | float | None,
    keeps_ints: bool,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    bounds = [bound for bound in (low, high) if bound is not None]
    if not bounds:
        raise OpError("min and max are both None; at least one must be given")
    formula = f.clamp if len(bounds) == 2 else np.minimum if low is None else np.maximum
    if any(isinstance(bound, Tensor) for bound in bounds):
        specs = [each.spec for each in (x, *bounds) if isinstance(each, Tensor)]
        if placement.joint_layout(specs) is Layout.ROW_MAJOR:
            require_tiles_first(*specs)
        memory_config = memory_config or placement.unless_sharded(x.spec)
        chain = "t = minimum(a, c); u = where(b == 0, relu(t), maximum(t, b)); where(b > c, c, u)"
        chain = "where(a >= b, a, b)" if len(bounds) == 1 else chain
        if not all(isinstance(bound, Tensor) for bound in bounds):  # which the card has no form for
            chain = "minimum(maximum(a, b), c)"
        return op.launch(formula, [*tensors(x), *bounds], memory_config, output_tensor, on_card=chain)
    numbers = [number(bound, "a bound") for bound in bounds]
    are_ints = keeps_ints and all(isinstance(each, int) for each in numbers)
    dtype = DataType.FLOAT32 if x.dtype is DataType.INT32 and output_tensor is None and not are_ints else None
    chain = "f(cast(a, float32))" if x.dtype is DataType.INT32 and not are_ints else "f(a)"
    return op.map(Activation.of(formula, *numbers), x, memory_config, output_tensor, dtype=dtype, on_card=chain)


alias_keywords(mac, value1="input_tensor_b", value2="input_tensor_c")
