"""Functions of one element. `g` is the cotangent and `x` the input. A kink is treated as in PyTorch."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from opreg.gradients.declaring import Function, derivative, derivatives, equivalent, flat
from opreg.gradients.tensors import as_tensor, scaled, ttnn, wide
from opreg.ops.rules.activations import GeluVariant
from opreg.tensor import Tensor

LN2 = math.log(2)

flat(
    ttnn.ceil, ttnn.eqz, ttnn.fill, ttnn.floor, ttnn.gez, ttnn.gtz, ttnn.heaviside, ttnn.isfinite, ttnn.isinf,
    ttnn.isnan, ttnn.isneginf, ttnn.isposinf, ttnn.lez, ttnn.logical_not, ttnn.logical_not_, ttnn.ltz, ttnn.nez,
    ttnn.round, ttnn.sign, ttnn.signbit, ttnn.trunc,
)  # fmt: skip

# These take a card fewer programs than their `*_bw` ops do, or have none.
derivatives([ttnn.identity, ttnn.frac], lambda g: g)
derivatives(ttnn.neg, lambda g: -g)
derivatives(ttnn.deg2rad, lambda g: ttnn.deg2rad(g))
derivatives(ttnn.rad2deg, lambda g: ttnn.rad2deg(g))
derivatives(ttnn.abs, lambda g, x: g * ttnn.sign(x))
derivatives(ttnn.square, lambda g, x: g * x * 2)
derivatives(ttnn.reciprocal, lambda g, x, *, result: -g * result / x)
derivatives(ttnn.sqrt, lambda g, x, *, result: g / result * 0.5)
derivatives(ttnn.rsqrt, lambda g, x, *, result: g * result / x * -0.5)
derivatives(ttnn.cbrt, lambda g, x, *, result: g / ttnn.square(result) / 3)
derivatives(ttnn.exp, lambda g, *, result: g * result)
derivatives(ttnn.exp2, lambda g, *, result: scaled(g * result, LN2))
derivatives(ttnn.expm1, lambda g, x: g * ttnn.exp(x))
derivatives(ttnn.log, lambda g, x: g / x)
derivatives(ttnn.log2, lambda g, x: scaled(g / x, 1 / LN2))
derivatives(ttnn.log10, lambda g, x: scaled(g / x, 1 / math.log(10)))
derivatives(ttnn.log1p, lambda g, x: g / (x + 1))
derivatives(ttnn.sin, lambda g, x: g * ttnn.cos(x))
derivatives(ttnn.cos, lambda g, x: -g * ttnn.sin(x))
derivatives(ttnn.sinh, lambda g, x: g * ttnn.cosh(x))
derivatives(ttnn.cosh, lambda g, x: g * ttnn.sinh(x))
derivatives(ttnn.i0, lambda g, x: g * ttnn.i1(x))
derivatives(ttnn.i1, lambda g, x, *, result: g * ttnn.where(x, ttnn.i0(x) - result / x, 0.5))
derivatives(ttnn.lgamma, lambda g, x: g * ttnn.digamma(x))
derivatives(ttnn.multigammaln, lambda g, x: ttnn.multigammaln_bw(g, x)[0])
derivatives(ttnn.digamma, lambda g, x: g * ttnn.polygamma(x, 1))
derivatives(ttnn.polygamma, lambda g, x, k: ttnn.polygamma_bw(g, x, k)[0])
derivatives(ttnn.rdiv, lambda g, x, _, *, rounding_mode, result: None if rounding_mode else -g * result / x)
derivatives(ttnn.logit, lambda g, x, *, eps: ttnn.logiteps_bw(g, x, eps=-1 if eps is None else min(eps, 1 - eps))[0])


def _by_backward_op(ops: Any, backward: Any, curvature: Function | None, **facts: Any) -> None:
    """`backward(g, x)` is the gradient of `ops`. `curvature(x)`, their second derivative, gives it one in turn."""
    derivatives(ops, lambda g, x, **options: backward(g, x, **backward.unaliased(options))[0], **facts)
    derivatives(
        backward,
        lambda h, g, x, **options: backward(h[0], x, **options)[0],
        curvature and (lambda h, g, x, **options: h[0] * g * curvature(wide(x), **options)),
    )


def _bell(x: Tensor) -> Tensor:
    """The slope of the sigmoid."""
    return ttnn.sigmoid(x) * ttnn.sigmoid(-x)


def _gelu_curvature(x: Tensor, approximate: str, variant: GeluVariant) -> Tensor:
    if approximate != "tanh" and variant is not GeluVariant.Tanh:
        return (2 - x * x) * ttnn.exp(x * x * -0.5) / math.sqrt(2 * math.pi)
    linear, cubic = math.sqrt(8 / math.pi), 0.044715 * math.sqrt(8 / math.pi)
    inner, slope = x * (x * x * cubic + linear), x * x * (3 * cubic) + linear
    return _bell(inner) * (slope * 2 + x * x * (6 * cubic) - x * slope * slope * ttnn.tanh(inner / 2))


def _softplus_curvature(x: Tensor, beta: float, threshold: float) -> Tensor:
    return ttnn.le(x * beta, threshold) * _bell(x * beta) * beta


_by_backward_op(ttnn.relu, ttnn.relu_bw, None)
_by_backward_op(ttnn.relu6, ttnn.relu6_bw, None)
_by_backward_op(ttnn.leaky_relu, ttnn.leaky_relu_bw, None)
_by_backward_op(ttnn.hardsigmoid, ttnn.hardsigmoid_bw, None)
_by_backward_op(ttnn.hardtanh, ttnn.hardtanh_bw, None)
_by_backward_op(ttnn.hardshrink, ttnn.hardshrink_bw, None)
_by_backward_op(ttnn.softshrink, ttnn.softshrink_bw, None)
_by_backward_op(ttnn.hardswish, ttnn.hardswish_bw, lambda x: ttnn.lt(abs(x), 3) / 3)
_by_backward_op(ttnn.gelu, ttnn.gelu_bw, _gelu_curvature)
_by_backward_op(ttnn.softplus, ttnn.softplus_bw, _softplus_curvature)
_by_backward_op(ttnn.elu, ttnn.elu_bw, lambda x, alpha: ttnn.ltz(x) * ttnn.exp(-abs(x)) * alpha)
_by_backward_op(ttnn.celu, ttnn.celu_bw, lambda x, alpha: ttnn.ltz(x) * ttnn.exp(-abs(x) / alpha) / alpha)
_by_backward_op([ttnn.silu, ttnn.swish], ttnn.silu_bw, lambda x: _bell(x) * (2 - x * ttnn.tanh(x / 2)))
_by_backward_op(
    [ttnn.sigmoid, ttnn.sigmoid_accurate],
    ttnn.sigmoid_bw,
    lambda x: -_bell(x) * ttnn.tanh(x / 2),
    ignores=["mode", "vector_mode"],
)
_by_backward_op(ttnn.log_sigmoid, ttnn.log_sigmoid_bw, lambda x: -_bell(x))
_by_backward_op(ttnn.softsign, ttnn.softsign_bw, lambda x: ttnn.sign(x) * ttnn.pow(abs(x) + 1, -3) * -2)
_by_backward_op(ttnn.tanh, ttnn.tanh_bw, lambda x: ttnn.tanh(x) * _bell(x * 2) * -8)
_by_backward_op(ttnn.tanhshrink, ttnn.tanhshrink_bw, lambda x: ttnn.tanh(x) * _bell(x * 2) * 8)
_by_backward_op(ttnn.tan, ttnn.tan_bw, lambda x: ttnn.tan(x) / ttnn.square(ttnn.cos(x)) * 2)
_by_backward_op(ttnn.asin, ttnn.asin_bw, lambda x: x * ttnn.pow(1 - x * x, -1.5))
_by_backward_op(ttnn.acos, ttnn.acos_bw, lambda x: -x * ttnn.pow(1 - x * x, -1.5))
_by_backward_op(ttnn.atan, ttnn.atan_bw, lambda x: x / ttnn.square(x * x + 1) * -2)
_by_backward_op(ttnn.asinh, ttnn.asinh_bw, lambda x: -x * ttnn.pow(x * x + 1, -1.5))
_by_backward_op(ttnn.acosh, ttnn.acosh_bw, lambda x: -x * ttnn.pow(x * x - 1, -1.5))
_by_backward_op(ttnn.atanh, ttnn.atanh_bw, lambda x: x / ttnn.square(1 - x * x) * 2)
_by_backward_op(ttnn.erf, ttnn.erf_bw, lambda x: x * ttnn.exp(-x * x) * (-4 / math.sqrt(math.pi)))
_by_backward_op(ttnn.erfc, ttnn.erfc_bw, lambda x: x * ttnn.exp(-x * x) * (4 / math.sqrt(math.pi)))
_by_backward_op(
    ttnn.erfinv, ttnn.erfinv_bw, lambda x: ttnn.erfinv(x) * ttnn.exp(ttnn.square(ttnn.erfinv(x)) * 2) * (math.pi / 2)
)

derivatives([ttnn.threshold, ttnn.relu_min], lambda g, x, limit, **_: ttnn.where(x > as_tensor(limit, x), g, 0))
derivatives(ttnn.relu_max, lambda g, x, limit: ttnn.hardtanh_bw(g, x, min=0, max=limit)[0])
equivalent(ttnn.rpow)(lambda x, base: ttnn.pow(base, x))
equivalent(ttnn.selu)(lambda x, *, scale, alpha: scaled(ttnn.elu(x, alpha=alpha), scale))
equivalent(ttnn.softcap)(lambda x, beta: ttnn.tanh(wide(x) / beta) * beta)
equivalent(ttnn.mish)(lambda x: wide(x) * ttnn.tanh(ttnn.softplus(wide(x))))
equivalent(ttnn.hardmish)(lambda x: wide(x) * ttnn.hardtanh(wide(x) / 2 + 1, min_val=0, max_val=1))


@derivative(ttnn.xielu)
def _xielu(g: Tensor, x: Tensor, *, alpha_p: float, alpha_n: float) -> Tensor:
    return g * (ttnn.relu(wide(x)) * (2 * alpha_p) + ttnn.elu(-ttnn.relu(-wide(x)), alpha=alpha_n) + 0.5)


@equivalent(ttnn.polyval)
def _polyval(x: Tensor, coeffs: Sequence[float]) -> Tensor:
    return functools.reduce(lambda total, each: total * x + each, coeffs[1:], ttnn.fill(wide(x), coeffs[0]))
