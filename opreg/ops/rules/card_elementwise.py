"""The values that the card's elementwise programs write, for a `card_kernel` whose op runs one as a step.

Each takes arrays with their dtypes, which are those of floats, and gives values of the result's dtype. The registers
are float32 if any of those dtypes is. `function` is named as TT-NN's op is, after "fast_" if it is approximate.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from opreg.ops.rules import formulas as f
from opreg.ops.rules.engine import Engine, pack
from opreg.ops.rules.mapping import Activation, Mode
from opreg.ops.rules.vector_unit import bits, floats, reciprocal_lane, store
from opreg.tensor import Array, DataType, Held, quantize
from opreg.tensor.packed import BLOCK

_FLOAT32, _BFLOAT16 = DataType.FLOAT32, DataType.BFLOAT16
_NONE = Activation()
_SQUARE, _EXP, _EXP2 = Activation.of(np.square), Activation.of(f.exp), Activation.of(f.exp2)


class Recipe(NamedTuple):
    """A function of two operands, as one operation between functions of one."""

    operation: str
    on_a: Activation = _NONE
    on_b: Activation = _NONE
    after: Activation = _NONE


RECIPES = {
    **{name: Recipe(name) for name in ("add", "subtract", "multiply")},
    "div": Recipe("divide"),
    "fast_multiply": Recipe("multiply"),
    "fast_div": Recipe("multiply", on_b=Activation.of(f.reciprocal)),
    "rsub": Recipe("add", on_a=Activation.of(np.negative)),
    "squared_difference": Recipe("subtract", after=_SQUARE),
    "bias_gelu": Recipe("add", after=Activation.of(f.gelu, mode=Mode.FAST)),
    "hypot": Recipe("add", _SQUARE, _SQUARE, Activation.of(f.sqrt)),
    "ldexp": Recipe("multiply", on_b=_EXP2),
    "logaddexp": Recipe("add", _EXP, _EXP, Activation.of(f.log)),
    "logaddexp2": Recipe("add", _EXP2, _EXP2, Activation.of(f.log2)),
}
EXPONENTIAL = ("ldexp", "logaddexp", "logaddexp2")  # beside the matrix unit, their operands wait as bfloat16
LOGICAL = ("logical_and", "logical_or", "logical_xor")

# The matrix unit runs these, unless both operands have one of the dtypes. The vector unit runs everything else.
_PLAIN = ("add", "addalpha", "subtract", "subalpha", "rsub", "squared_difference", "fast_multiply", "fast_div")
_EXACT = (_FLOAT32, DataType.INT32, DataType.UINT32, DataType.UINT16)
_ON_MATRIX_UNIT = {
    **dict.fromkeys((*_PLAIN, *LOGICAL, "eq", "ne", "gt", "ge", "lt", "le"), _EXACT),
    **dict.fromkeys((*EXPONENTIAL, "bias_gelu", "hypot"), _EXACT[:1]),
}


def is_on_matrix_unit(function: str, a: DataType, b: DataType) -> bool:
    if function == "multiply":
        return a.is_block_float or b.is_block_float
    return function in _ON_MATRIX_UNIT and not (a is b and a in _ON_MATRIX_UNIT[function])


def unary(activation: Activation, x: Held, source: DataType, dtype: DataType | None = None) -> Array:
    """What an op such as `ttnn.exp` gives."""
    dtype = dtype or source
    return pack(_engine_for(source, dtype).apply(activation, np.asarray(x)), dtype)


def typecast(x: Any, source: DataType, dtype: DataType) -> Array:
    """The vector unit rounds float32 to bfloat16, and the packer does the rest."""
    x = _loaded(x, source, _engine_for(source, dtype))
    if source is _FLOAT32 and dtype is _BFLOAT16:
        x = quantize(x, dtype)
    return pack(x, dtype, is_precise=dtype is DataType.BFLOAT8_B)


def binary(
    function: str, a: Any, a_dtype: DataType, b: Any, b_dtype: DataType | None = None, dtype: DataType | None = None,
    activations: Sequence[Activation] = (_NONE, _NONE, _NONE),
) -> Array:  # fmt: skip
    """What one of `RECIPES` gives. `b` has no dtype if it is a number. `activations` are for a, b and the result."""
    recipe, dtype, (on_a, on_b, after) = RECIPES[function], dtype or a_dtype, activations
    on_matrix_unit = is_on_matrix_unit(function, a_dtype, b_dtype or a_dtype)
    if b_dtype is None:
        b, b_dtype = (np.asarray(b, np.float32), _FLOAT32) if a_dtype is _FLOAT32 else (Engine().unpack(b), _BFLOAT16)
    engine, dims = _engine_for(a_dtype, b_dtype, dtype), np.broadcast_shapes(a.shape, b.shape)
    width = dims[-1] if dims else 1
    padding = -width % BLOCK if dims and any(each.is_block_float for each in (a_dtype, b_dtype, dtype)) else 0

    def written(registers: Array, dtype: DataType) -> Array:
        """The padding's values have a say in the exponent of a row's last block, unless they would ruin it."""
        if padding and registers.shape[-1:] == (width + padding,):
            registers = np.where(np.isfinite(registers) | (np.arange(width + padding) < width), registers, 0)
        return pack(registers, dtype)

    def prepared(x: Any, dtype: DataType, *steps: Any) -> Any:
        if padding and x.shape[-1:] == (width,):
            x = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, padding)])
        if not steps:
            return x
        registers = engine.apply(Activation(steps), engine.unpack(x) if on_matrix_unit else np.asarray(x))
        return written(registers, _BFLOAT16 if on_matrix_unit and function in EXPONENTIAL else dtype)

    x, y = prepared(a, a_dtype, *on_a, *recipe.on_a), prepared(b, b_dtype, *on_b, *recipe.on_b)
    if on_matrix_unit:
        result = getattr(engine, recipe.operation)(x, y)
    else:
        result = _on_vector_unit(recipe.operation, _loaded(x, a_dtype, engine), _loaded(y, b_dtype, engine), engine)
    result = engine.apply(Activation(recipe.after + after), result)
    if a_dtype is _FLOAT32 and dtype is _BFLOAT16:  # the program appends a typecast
        result = quantize(result, dtype)
    return written(result, dtype)[..., :width] if padding else pack(result, dtype)


def finished(result: Any, dtype: DataType, *sources: DataType) -> Array:
    """What any other program writes, if the vector unit rounds its exact `result` once."""
    if dtype.is_block_float and _FLOAT32 not in sources:
        result = pack(result, _BFLOAT16)
    return pack(result, dtype)


def _engine_for(*dtypes: DataType) -> Engine:
    return Engine(fp32_dest_acc_en=_FLOAT32 in dtypes)


def _loaded(x: Any, dtype: DataType, engine: Engine) -> Any:
    """A narrow operand reaches float32 registers by being added to zero, which leaves no NaN and no denormal."""
    return pack(x, _BFLOAT16) if engine.fp32_dest_acc_en and dtype is _BFLOAT16 else x


def _on_vector_unit(operation: str, a: Any, b: Any, engine: Engine) -> Array:
    """As a host computes, but with no denormals. In narrow registers a tie goes to even, and +0 times anything is 0."""
    wide = engine.fp32_dest_acc_en
    x, y = (store(each, True) if wide else pack(each, _BFLOAT16) for each in (a, b))  # the latter only as it is quicker
    with np.errstate(all="ignore"):
        if operation == "divide":  # it multiplies by a reciprocal, whose error bfloat16 hides
            result = np.where(x == y, x / y, x * reciprocal_lane(b)) if wide else x / np.asarray(b)
        else:
            result = getattr(np, operation)(x, y)
    if (is_nan := np.isnan(result)).any():  # the packer may make an infinity of it, so its sign counts
        is_zero = ((bits(a) == 0) | (bits(b) == 0)) & (operation == "multiply" and not wide)
        result = np.where(is_zero, 0, np.where(is_nan, np.copysign(result, floats(bits(a) ^ bits(b))), result))
    return store(result, True) if wide else quantize(store(result, True), _BFLOAT16)
