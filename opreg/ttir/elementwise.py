"""Elementwise ops: each is its `ttnn` namesake, with no keywords and no rule on layouts."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from opreg.decorators.operation import Args, Kwargs
from opreg.launch import device_of
from opreg.ops import eltwise as low
from opreg.ops.eltwise.builders import EltwiseBinary, EltwiseUnary
from opreg.ops.eltwise.interface import Eltwise, eltwise
from opreg.tensor import DataType, Tensor
from opreg.ttir.layouts import tiled

__all__ = [
    "abs", "acos", "acosh", "add", "asin", "asinh", "atan", "atan2", "atanh", "bitcast", "bitwise_and",
    "bitwise_left_shift", "bitwise_not", "bitwise_or", "bitwise_right_shift", "bitwise_xor", "cbrt", "ceil", "cos",
    "cosh", "digamma", "divide", "eq", "erf", "erfc", "erfinv", "exp", "expm1", "floor", "fmod", "ge", "gelu", "gt",
    "i1", "isfinite", "le", "lgamma", "log", "log1p", "logical_right_shift", "lt", "maximum", "minimum", "multiply",
    "ne", "neg", "nextafter", "polygamma", "pow", "reciprocal", "relu", "round", "rsqrt", "sigmoid", "sign", "silu",
    "sin", "sinh", "sqrt", "subtract", "tan", "tanh", "trunc", "trunc_divide", "typecast", "where",
]  # fmt: skip


def _lowered(op: Eltwise, target: Callable[..., Tensor], first: Tensor, *others: Tensor | float) -> Tensor:
    """Verify a call, and make it of `target`: on tiles, unless that takes the one layout that the operands have."""
    tensors = [first, *(each for each in others if isinstance(each, Tensor))]
    device_of(tensors)
    op.verify([each.spec for each in tensors])
    layouts = {each.layout for each in tensors}
    if len(layouts) == 1 and layouts.issubset(cast(Eltwise, target).layouts):
        return target(first, *others)
    return target(*(tiled(each) if isinstance(each, Tensor) else each for each in (first, *others)))


class _Unary(EltwiseUnary):
    def __init__(self, name: str, target: Any, golden: Callable[..., Any] | None = None) -> None:
        self.target, doc = target, f"`{target.name}` in any layout."
        super().__init__(name, golden or target.golden, dtypes=target.dtypes, doc=doc, writes=())

    def call(self, x: Tensor) -> Tensor:  # type: ignore[override]
        return _lowered(self, self.target, x)

    if TYPE_CHECKING:
        __call__ = call  # type: ignore[assignment]


class _Binary(EltwiseBinary):
    def __init__(self, name: str, target: Any, golden: Callable[..., Any]) -> None:
        self.target = target
        super().__init__(name, golden, dtypes=target.dtypes, doc=f"`{target.name}` in any layout.", writes=())

    def received(self, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
        return cast(Eltwise, self.target).received(args, kwargs)

    def call(self, a: Tensor, b: Tensor | float) -> Tensor:  # type: ignore[override]
        return _lowered(self, self.target, a, b)

    if TYPE_CHECKING:
        __call__ = call  # type: ignore[assignment]


abs = _Unary("ttir.abs", low.abs)
acos = _Unary("ttir.acos", low.acos)
acosh = _Unary("ttir.acosh", low.acosh)
asin = _Unary("ttir.asin", low.asin)
asinh = _Unary("ttir.asinh", low.asinh)
atan = _Unary("ttir.atan", low.atan)
atanh = _Unary("ttir.atanh", low.atanh)
bitwise_not = _Unary("ttir.bitwise_not", low.bitwise_not)
cbrt = _Unary("ttir.cbrt", low.cbrt)
ceil = _Unary("ttir.ceil", low.ceil)
cos = _Unary("ttir.cos", low.cos)
cosh = _Unary("ttir.cosh", low.cosh)
digamma = _Unary("ttir.digamma", low.digamma)
erf = _Unary("ttir.erf", low.erf)
erfc = _Unary("ttir.erfc", low.erfc)
erfinv = _Unary("ttir.erfinv", low.erfinv)
exp = _Unary("ttir.exp", low.exp)
expm1 = _Unary("ttir.expm1", low.expm1)
floor = _Unary("ttir.floor", low.floor)
gelu = _Unary("ttir.gelu", low.gelu)
i1 = _Unary("ttir.i1", low.i1)
isfinite = _Unary("ttir.isfinite", low.isfinite)
lgamma = _Unary("ttir.lgamma", low.lgamma)
log = _Unary("ttir.log", low.log)
log1p = _Unary("ttir.log1p", low.log1p)
neg = _Unary("ttir.neg", low.neg)
reciprocal = _Unary("ttir.reciprocal", low.reciprocal)
relu = _Unary("ttir.relu", low.relu)
round = _Unary("ttir.round", low.round, np.rint)
rsqrt = _Unary("ttir.rsqrt", low.rsqrt)
sigmoid = _Unary("ttir.sigmoid", low.sigmoid, lambda x: 1 / (1 + np.exp(-x.astype(np.float64))))
sign = _Unary("ttir.sign", low.sign)
silu = _Unary("ttir.silu", low.silu)
sin = _Unary("ttir.sin", low.sin)
sinh = _Unary("ttir.sinh", low.sinh)
sqrt = _Unary("ttir.sqrt", low.sqrt)
tan = _Unary("ttir.tan", low.tan)
tanh = _Unary("ttir.tanh", low.tanh)
trunc = _Unary("ttir.trunc", low.trunc)

add = _Binary("ttir.add", low.add, np.add)
subtract = _Binary("ttir.subtract", low.subtract, np.subtract)
multiply = _Binary("ttir.multiply", low.multiply, np.multiply)
divide = _Binary("ttir.divide", low.divide, np.divide)
pow = _Binary("ttir.pow", low.pow, np.power)
maximum = _Binary("ttir.maximum", low.maximum, np.maximum)
minimum = _Binary("ttir.minimum", low.minimum, np.minimum)
eq = _Binary("ttir.eq", low.eq, np.equal)
ne = _Binary("ttir.ne", low.ne, np.not_equal)
gt = _Binary("ttir.gt", low.gt, np.greater)
ge = _Binary("ttir.ge", low.ge, np.greater_equal)
lt = _Binary("ttir.lt", low.lt, np.less)
le = _Binary("ttir.le", low.le, np.less_equal)
atan2 = _Binary("ttir.atan2", low.atan2, np.arctan2)
bitwise_and = _Binary("ttir.bitwise_and", low.bitwise_and, np.bitwise_and)
bitwise_left_shift = _Binary("ttir.bitwise_left_shift", low.bitwise_left_shift, np.left_shift)
bitwise_or = _Binary("ttir.bitwise_or", low.bitwise_or, np.bitwise_or)
bitwise_right_shift = _Binary("ttir.bitwise_right_shift", low.bitwise_right_shift, np.right_shift)
bitwise_xor = _Binary("ttir.bitwise_xor", low.bitwise_xor, np.bitwise_xor)
fmod = _Binary("ttir.fmod", low.fmod, np.fmod)
logical_right_shift = _Binary(
    "ttir.logical_right_shift", low.logical_right_shift, lambda a, b: (a.view(np.uint32) >> b).astype(a.dtype)
)
nextafter = _Binary("ttir.nextafter", low.nextafter, np.nextafter)


@eltwise("ttir.trunc_divide", golden=lambda a, b: np.trunc(a.astype(np.float64) / b), writes=())
def trunc_divide(op: Eltwise, a: Tensor, b: Tensor | float) -> Tensor:
    """`a / b`, rounded towards zero. It is exact for integers."""
    return low.div(tiled(a), tiled(b) if isinstance(b, Tensor) else b, rounding_mode="trunc")


@eltwise("ttir.polygamma", golden=cast(Eltwise, low.polygamma).golden, writes=())
def polygamma(op: Eltwise, x: Tensor, k: int) -> Tensor:
    """The `k`th derivative of digamma."""
    return low.polygamma(tiled(x), k)


@eltwise("ttir.where", golden=lambda condition, a, b: np.where(condition != 0, a, b), writes=())
def where(op: Eltwise, condition: Tensor, a: Tensor | float, b: Tensor | float) -> Tensor:
    """`a` where `condition` is not zero, and `b` elsewhere."""
    return _lowered(op, low.where, condition, a, b)


@eltwise("ttir.typecast", golden=lambda x, dtype: x if dtype.is_float else np.trunc(x), writes=())
def typecast(op: Eltwise, x: Tensor, dtype: DataType) -> Tensor:
    """`x` in another dtype, as tiles."""
    return low.typecast(tiled(x), dtype)


@eltwise("ttir.bitcast", golden=cast(Eltwise, low.bitcast).golden, writes=())
def bitcast(op: Eltwise, x: Tensor, dtype: DataType) -> Tensor:
    """The bits of `x`, read as another dtype of the same width, as tiles."""
    return low.bitcast(tiled(x), dtype)
