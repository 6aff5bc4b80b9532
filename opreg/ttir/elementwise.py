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
    "abs", "add", "cos", "divide", "eq", "erf", "erfc", "exp", "expm1", "ge", "gelu", "gt", "le", "log", "log1p", "lt",
    "maximum", "minimum", "multiply", "ne", "neg", "pow", "reciprocal", "relu", "rsqrt", "sigmoid", "silu", "sin",
    "sqrt", "subtract", "tanh", "typecast", "where",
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
cos = _Unary("ttir.cos", low.cos)
erf = _Unary("ttir.erf", low.erf)
erfc = _Unary("ttir.erfc", low.erfc)
exp = _Unary("ttir.exp", low.exp)
expm1 = _Unary("ttir.expm1", low.expm1)
gelu = _Unary("ttir.gelu", low.gelu)
log = _Unary("ttir.log", low.log)
log1p = _Unary("ttir.log1p", low.log1p)
neg = _Unary("ttir.neg", low.neg)
reciprocal = _Unary("ttir.reciprocal", low.reciprocal)
relu = _Unary("ttir.relu", low.relu)
rsqrt = _Unary("ttir.rsqrt", low.rsqrt)
sigmoid = _Unary("ttir.sigmoid", low.sigmoid, lambda x: 1 / (1 + np.exp(-x.astype(np.float64))))
silu = _Unary("ttir.silu", low.silu)
sin = _Unary("ttir.sin", low.sin)
sqrt = _Unary("ttir.sqrt", low.sqrt)
tanh = _Unary("ttir.tanh", low.tanh)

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


@eltwise("ttir.where", golden=lambda condition, a, b: np.where(condition != 0, a, b), writes=())
def where(op: Eltwise, condition: Tensor, a: Tensor | float, b: Tensor | float) -> Tensor:
    """`a` where `condition` is not zero, and `b` elsewhere."""
    return _lowered(op, low.where, condition, a, b)


@eltwise("ttir.typecast", golden=lambda x, dtype: x if dtype.is_float else np.trunc(x), writes=())
def typecast(op: Eltwise, x: Tensor, dtype: DataType) -> Tensor:
    """`x` in another dtype, as tiles."""
    return low.typecast(tiled(x), dtype)
