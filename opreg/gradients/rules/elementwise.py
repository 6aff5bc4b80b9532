"""Functions of two or three operands, which broadcast and may be numbers. Equal extremes share a cotangent."""

from __future__ import annotations

import functools
import math
from typing import Any

from opreg.gradients.declaring import Function, derivatives, equivalent, flat
from opreg.gradients.rules.fused import activated
from opreg.gradients.tensors import as_tensor, part, scaled, shaped, ttnn, wide
from opreg.ops.rules.activations import fused_activation
from opreg.tensor import Tensor

Operand = Tensor | float
_KEYWORDS = (  # that name the activations of `a`, of `b` and of the result
    ("input_tensor_a_activations", "input_tensor_a_activation"),
    ("input_tensor_b_activations",),
    ("activations", "fused_activations"),
)

flat(
    ttnn.eq, ttnn.eq_, ttnn.floor_div, ttnn.ge, ttnn.ge_, ttnn.gt, ttnn.gt_, ttnn.isclose, ttnn.le, ttnn.le_,
    ttnn.logical_and, ttnn.logical_and_, ttnn.logical_or, ttnn.logical_or_, ttnn.logical_xor, ttnn.logical_xor_,
    ttnn.lt, ttnn.lt_, ttnn.ne, ttnn.ne_,
)  # fmt: skip


def _unfused(op: Function, a: Operand, b: Operand, **rest: Any) -> Tensor | None:
    given = [[rest.pop(name, None) for name in names] for names in _KEYWORDS]
    on_a, on_b, after = (next(filter(None, each), None) for each in given)
    if not fused_activation([on_a, on_b, after]):
        return None
    like = next(each for each in (a, b) if isinstance(each, Tensor))
    left, right = (activated(as_tensor(x, like), on) if on else x for x, on in ((a, on_a), (b, on_b)))
    return activated(op(left, right, **rest), after)


def _binary(op: Any, by_a: Function, by_b: Function, in_place: Any = None) -> None:
    """Declare the derivatives of an op that can fuse activations."""
    derivatives(op, by_a, by_b, ignores=["accurate_mode"])
    equivalent(op)(functools.partial(_unfused, op))
    if in_place:
        equivalent(in_place)(lambda a, b, **rest: op(a, b, **rest))


def _of_tensors(derivative: Function) -> Function:
    """For a formula whose operands cannot be numbers."""
    return lambda g, a, b, *, result: derivative(g, as_tensor(a, g), as_tensor(b, g), result)


def _times(g: Tensor, factor: Operand) -> Tensor:
    return g * factor if isinstance(factor, Tensor) else scaled(g, factor)


def _if_larger(g: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return ttnn.where(a < b, 0, ttnn.where(a == b, g * 0.5, g))


def _power_by_base(g: Tensor, base: Tensor, exponent: Operand) -> Tensor | None:
    if isinstance(exponent, Tensor):
        power = wide(exponent)
        return g * (ttnn.pow(wide(base), ttnn.where(power, power - 1, 0)) * power)
    return scaled(g * ttnn.pow(base, exponent - 1), exponent) if exponent else None


def _power_by_exponent(g: Tensor, base: Tensor, exponent: Tensor, result: Tensor) -> Tensor:
    return g * result * ttnn.log(ttnn.where(ttnn.logical_and(ttnn.eqz(base), ttnn.gez(exponent)), 1, base))


def _over_squares(x: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return ttnn.div_no_nan(wide(x), ttnn.square(wide(a)) + ttnn.square(wide(b)))


def _gelu_of_sum(g: Tensor, a: Tensor, b: Operand) -> Tensor | None:
    return ttnn.gelu_bw(g, a + b)[0]


def _by_divisor(mode: str) -> Function:
    return _of_tensors(lambda g, a, b, _: -g * ttnn.div(wide(a), wide(b), rounding_mode=mode))


_binary(ttnn.add, lambda g: g, lambda g, *, alpha: scaled(g, alpha), ttnn.add_)
_binary(ttnn.subtract, lambda g: g, lambda g: -g, ttnn.subtract_)
_binary(ttnn.rsub, lambda g: -g, lambda g: g, ttnn.rsub_)
_binary(ttnn.multiply, lambda g, a, b: g * b, lambda g, a: g * a, ttnn.multiply_)
_binary(
    ttnn.div,
    lambda g, a, b, *, rounding_mode: None if rounding_mode else g / b,
    lambda g, a, b, *, rounding_mode, result: None if rounding_mode else -g * result / b,
    ttnn.divide_,
)
_binary(ttnn.pow, _power_by_base, _of_tensors(_power_by_exponent))
_binary(
    ttnn.maximum,
    _of_tensors(lambda g, a, b, _: _if_larger(g, a, b)),
    _of_tensors(lambda g, a, b, _: _if_larger(g, b, a)),
)
_binary(
    ttnn.minimum,
    _of_tensors(lambda g, a, b, _: _if_larger(g, b, a)),
    _of_tensors(lambda g, a, b, _: _if_larger(g, a, b)),
)
_binary(
    ttnn.squared_difference, lambda g, a, b: g * (a - b) * 2, lambda g, a, b: g * (b - a) * 2, ttnn.squared_difference_
)
_binary(ttnn.bias_gelu, _gelu_of_sum, _gelu_of_sum, ttnn.bias_gelu_)
_binary(
    ttnn.ldexp,
    _of_tensors(lambda g, a, b, _: g * ttnn.exp2(b)),
    lambda g, *, result: scaled(g * result, math.log(2)),
    ttnn.ldexp_,
)
_binary(
    ttnn.logaddexp, lambda g, a, b: g * ttnn.sigmoid(a - b), lambda g, a, b: g * ttnn.sigmoid(b - a), ttnn.logaddexp_
)
_binary(
    ttnn.logaddexp2,
    lambda g, a, b: g * ttnn.sigmoid(scaled(a - b, math.log(2))),
    lambda g, a, b: g * ttnn.sigmoid(scaled(b - a, math.log(2))),
    ttnn.logaddexp2_,
)
_binary(
    ttnn.xlogy,
    _of_tensors(lambda g, a, b, _: g * ttnn.log(ttnn.where(ttnn.logical_and(ttnn.eqz(a), ttnn.lez(b)), 1, b))),
    lambda g, a, b: g * a / b,
)
_binary(ttnn.atan2, lambda g, a, b: g * _over_squares(b, a, b), lambda g, a, b: -g * _over_squares(a, a, b))
_binary(ttnn.hypot, lambda g, a, *, result: g * a / result, lambda g, a, b, *, result: g * b / result)
_binary(ttnn.fmod, lambda g: g, _by_divisor("trunc"))
_binary(ttnn.remainder, lambda g: g, _by_divisor("floor"))

derivatives(ttnn.addalpha, lambda g: g, lambda g, a, b, alpha: scaled(g, alpha))
derivatives(ttnn.subalpha, lambda g: g, lambda g, a, b, alpha: scaled(g, -alpha))
derivatives(
    ttnn.div_no_nan,
    lambda g, a, b: ttnn.div_no_nan(g, b),
    lambda g, a, b, *, result: ttnn.div_no_nan(-g * result, b),
)
derivatives(
    [ttnn.where, ttnn.experimental.where],
    None,
    lambda g, predicate: ttnn.where(predicate, g, 0),
    lambda g, predicate: ttnn.where(predicate, 0, g),
)
derivatives(
    ttnn.mac,
    lambda g, a, b, c, *, value: _times(g, value if b is None else b),
    lambda g, a: g * a,
    lambda g: g,
)
equivalent(ttnn.lerp)(lambda start, end, weight: _times(end - start, weight) + start)
equivalent(ttnn.addcmul)(lambda a, b, c, *, value: a + scaled(b * c, value))
equivalent(ttnn.addcdiv)(lambda a, b, c, *, value: a + scaled(b / c, value))
equivalent(ttnn.snake_beta)(lambda x, alpha, beta: x + ttnn.square(ttnn.sin(wide(x) * alpha)) / beta)


@equivalent(ttnn.clamp, ttnn.clip)
def _clamp(x: Tensor, low: Operand | None, high: Operand | None) -> Tensor:
    """An element that is on a bound keeps its gradient."""
    for bound, is_beyond in ((low, ttnn.lt), (high, ttnn.gt)):
        if bound is not None:
            x = ttnn.where(is_beyond(x, as_tensor(bound, x)), bound, x)
    return x


@equivalent(ttnn.prelu)
def _prelu(x: Tensor, weight: Tensor) -> Tensor:
    return ttnn.where(ttnn.gtz(x), x, x * shaped(weight, (weight.spec.volume, *[1] * (len(x.shape) - 2))))


@equivalent(ttnn.bcast)
def _bcast(a: Tensor, b: Tensor, math_op: Any, dim: Any) -> Tensor:
    b = shaped(b, b.shape.to_rank(max(len(b.shape), 2)))
    b = part(part(b, -2, 0, 1 if "H" in dim.name else None), -1, 0, 1 if "W" in dim.name else None)
    if (matrices := math.prod(b.spec.dims[:-2])) > 1:  # each meets one matrix of `a`, or one band of its rows
        a, b = (
            shaped(each, (matrices, each.spec.volume // matrices // each.shape[-1], each.shape[-1])) for each in (a, b)
        )
    return a + b if math_op.name == "ADD" else a - b if math_op.name == "SUB" else a * b


def _gated(gate: Function, x: Tensor, dim: int, **options: Any) -> Tensor:
    half = x.shape[dim] // 2
    return ttnn.multiply(part(x, dim, 0, half), gate(part(x, dim, half, None), **options))


equivalent(ttnn.glu)(functools.partial(_gated, ttnn.sigmoid))
equivalent(ttnn.reglu)(functools.partial(_gated, ttnn.relu))
equivalent(ttnn.geglu)(functools.partial(_gated, ttnn.gelu))
equivalent(ttnn.swiglu)(functools.partial(_gated, ttnn.silu))
equivalent(ttnn.situ_glu)(
    lambda gate, up, beta1, beta2: ttnn.softcap(gate, beta1) * ttnn.sigmoid(gate) * ttnn.softcap(up, beta2)
)
equivalent(ttnn.clamped_silu_glu)(
    lambda gate, up, limit: ttnn.silu(ttnn.clamp(gate, None, limit)) * ttnn.clamp(up, -limit, limit)
)

# The seed alone picks the elements that are dropped.
derivatives(ttnn.experimental.dropout, lambda g, x, **rest: ttnn.experimental.dropout(g, **rest))
