"""The golden of a fused activation: that of the op which does the same on its own."""

from __future__ import annotations

import operator
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from opreg.ops.rules.activations import (
    ActivationLike,
    GeluVariant,
    UnaryOpType,
    UnaryWithParam,
    fused_activation,
    string_to_unary_with_param,
)
from opreg.ops.rules.formulas import parameters_of
from opreg.tensor import Array, DataType, quantize
from opreg.tensor.seam import ttnn

# The op, or a function, for each activation that has no namesake.
_STANDS_FOR: dict[UnaryOpType, str | Callable[..., Any]] = {
    UnaryOpType.RECIP: "reciprocal",
    UnaryOpType.ABS_INT32: "abs",
    UnaryOpType.POWER: "pow",
    UnaryOpType.POWER_ITERATIVE: "pow",
    UnaryOpType.LOGICAL_NOT_UNARY: "logical_not",
    UnaryOpType.ADD_UNARY_SFPU: operator.add,
    UnaryOpType.SUB_UNARY_SFPU: operator.sub,
    UnaryOpType.MUL_UNARY_SFPU: operator.mul,
    UnaryOpType.DIV_UNARY_SFPU: operator.truediv,
    UnaryOpType.UNARY_NE: operator.ne,
    UnaryOpType.UNARY_EQ: operator.eq,
    UnaryOpType.UNARY_GT: operator.gt,
    UnaryOpType.UNARY_LT: operator.lt,
    UnaryOpType.UNARY_GE: operator.ge,
    UnaryOpType.UNARY_LE: operator.le,
    UnaryOpType.RIGHT_SHIFT: "bitwise_right_shift",
    UnaryOpType.LEFT_SHIFT: "bitwise_left_shift",
    UnaryOpType.PRELU_SFPU: "leaky_relu",
    UnaryOpType.WHERE_TSS: "where",
    UnaryOpType.CLAMP_TSS: "clamp",
    UnaryOpType.LOGSIGMOID: "log_sigmoid",
    UnaryOpType.MAC_TSS: "mac",
    UnaryOpType.GELU_TANH: lambda x: ttnn.gelu.golden(x, GeluVariant.Tanh),
    UnaryOpType.RDIV: lambda x, value: value / x,
    UnaryOpType.RPOW: lambda x, base: ttnn.pow.golden(base, x),
    UnaryOpType.ROUND: lambda x, decimals=0: ttnn.round.golden(x, int(decimals)),
    UnaryOpType.POLYGAMMA: lambda x, k: ttnn.polygamma.golden(x, int(k)),
    UnaryOpType.TYPECAST: lambda x, _, target: _cast(x, DataType(int(target))),
}


def activated(x: Any, activation: ActivationLike) -> Array:
    """`x` after each function that `activation` names, with no rounding to a narrower type between them."""
    x = np.asarray(x)
    for step, op_type in zip(fused_activation(activation), _types(activation), strict=True):
        golden, numbers = _STANDS_FOR.get(op_type, op_type.name.lower()), list(step.parameters)
        if isinstance(golden, str):
            op = getattr(ttnn, golden)
            defaults = [each.default for each in op.signature.parameters.values()]
            golden, numbers = op.golden, numbers + defaults[1 + len(numbers) : 1 + parameters_of(step.formula)[1]]
        result = np.asarray(golden(x.astype(np.int64) if numbers and x.dtype.kind in "iu" else x, *numbers))
        is_like_x = result.dtype.kind == "f" if x.dtype.kind == "f" else result.dtype == np.int64
        x = result.astype(x.dtype) if is_like_x or result.dtype == bool else result
    return np.asarray(x)


def _cast(x: Array, dtype: DataType) -> Any:
    return quantize(x, dtype) if dtype is DataType.BFLOAT16 else ttnn.typecast.golden(x, dtype)


def _types(activation: ActivationLike) -> list[UnaryOpType]:
    if isinstance(activation, str):
        return [string_to_unary_with_param(activation).op_type]
    if isinstance(activation, UnaryOpType | UnaryWithParam):
        return [UnaryWithParam(activation).op_type]
    return [op_type for each in activation or () if not isinstance(each, Real) for op_type in _types(each)]
