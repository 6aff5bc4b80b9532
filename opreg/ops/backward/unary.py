"""The gradients of functions of one tensor. `g` is the result's gradient, and `x` the input."""

from __future__ import annotations

import math

import numpy as np

from opreg.api import card_limit
from opreg.ops.backward.derivative import Derivative, require_choice
from opreg.ops.backward.families import backward, of_unary, of_unary_into
from opreg.ops.rules.overloads import alias_keywords
from opreg.tensor import Array, MemoryConfig, Tensor

LN2 = math.log(2)
ROUNDING_MODES = (None, "trunc", "floor")
_ERF_SLOPE = 2 / math.sqrt(math.pi)


def _flat(g: Array, x: Array) -> float:
    return 0.0


abs_bw = of_unary("abs", lambda g, x: g * np.sign(x))
neg_bw = of_unary_into("neg", lambda g, x: -g)
square_bw = of_unary("square", lambda g, x: g * 2 * x)
sqrt_bw = of_unary_into("sqrt", lambda g, x: g / (2 * np.sqrt(x)), tiled=True)
rsqrt_bw = of_unary_into("rsqrt", lambda g, x: -0.5 * g / np.sqrt(x) ** 3, tiled=True)
reciprocal_bw = of_unary("reciprocal", lambda g, x: -g / x / x, tiled=True)
deg2rad_bw = of_unary("deg2rad", lambda g, x: np.deg2rad(g))
rad2deg_bw = of_unary("rad2deg", lambda g, x: np.rad2deg(g))

ceil_bw = of_unary("ceil", _flat)
floor_bw = of_unary("floor", _flat)
round_bw = of_unary("round", _flat)
trunc_bw = of_unary("trunc", _flat)
sign_bw = of_unary("sign", _flat)
fill_bw = of_unary_into("fill", _flat)
fill_zero_bw = of_unary("fill_zero", _flat)
frac_bw = of_unary("frac", lambda g, x: g)

exp_bw = of_unary_into("exp", lambda g, x: g * np.exp(x), tiled=True)
exp2_bw = of_unary("exp2", lambda g, x: g * np.exp2(x) * LN2)
expm1_bw = of_unary("expm1", lambda g, x: g * np.exp(x))
log_bw = of_unary("log", lambda g, x: g / x, tiled=True)
log2_bw = of_unary("log2", lambda g, x: g / (x * LN2), tiled=True)
log10_bw = of_unary("log10", lambda g, x: g / (x * math.log(10)), tiled=True)
log1p_bw = of_unary("log1p", lambda g, x: g / (1 + x), tiled=True)
logit_bw = of_unary("logit", lambda g, x: np.where((x >= 0) & (x <= 1), g / (x * (1 - x)), np.nan), tiled=True)

sin_bw = of_unary("sin", lambda g, x: g * np.cos(x))
cos_bw = of_unary("cos", lambda g, x: -g * np.sin(x))
tan_bw = of_unary("tan", lambda g, x: g / np.cos(x) ** 2)
asin_bw = of_unary("asin", lambda g, x: g / np.sqrt((1 - x) * (1 + x)), tiled=True)
acos_bw = of_unary("acos", lambda g, x: -g / np.sqrt((1 - x) * (1 + x)), tiled=True)
atan_bw = of_unary("atan", lambda g, x: g / (1 + x * x))
sinh_bw = of_unary("sinh", lambda g, x: g * np.cosh(x), tiled=True)
cosh_bw = of_unary("cosh", lambda g, x: g * np.sinh(x), tiled=True)
tanh_bw = of_unary_into("tanh", lambda g, x: g / np.cosh(x) ** 2, tiled=True)
asinh_bw = of_unary("asinh", lambda g, x: g / np.hypot(x, 1))
acosh_bw = of_unary("acosh", lambda g, x: g / np.sqrt(x * x - 1), tiled=True)
atanh_bw = of_unary("atanh", lambda g, x: g / ((1 - x) * (1 + x)))

erf_bw = of_unary("erf", lambda g, x: g * _ERF_SLOPE * np.exp(-x * x))
erfc_bw = of_unary("erfc", lambda g, x: -g * _ERF_SLOPE * np.exp(-x * x))

_POWER = Derivative(lambda g, x, exponent: g * (exponent * x ** (exponent - 1)) if exponent else 0.0)


@backward("pow", _POWER)
def pow_bw(
    grad_tensor: Tensor, input_tensor: Tensor, exponent: float,
    *, memory_config: MemoryConfig | None = None, input_grad: Tensor | None = None,
) -> list[Tensor]:  # fmt: skip
    """The gradient of `input_tensor ** exponent`, in a list. It is written into `input_grad`, if given."""
    if exponent < 0:
        card_limit(f"exponent is {exponent}; the card takes 0 or more")
    return _POWER.launch(grad_tensor, [input_tensor, exponent], memory_config, out={"input_grad": input_grad})


@backward("rpow", _POWER)
def rpow_bw(
    grad_tensor: Tensor, input_tensor: Tensor, exponent: float, *, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradient of `input_tensor ** exponent`, in a list. As in TT-NN, this is not the gradient of `ttnn.rpow`."""
    return _POWER.launch(grad_tensor, [input_tensor, exponent], memory_config)


_RDIV = Derivative(lambda g, x, scalar, rounding_mode: 0.0 if rounding_mode else -g * (scalar / x / x))


@backward("rdiv", _RDIV)
def rdiv_bw(
    grad_tensor: Tensor, input_tensor: Tensor, scalar: float,
    *, rounding_mode: str | None = None, memory_config: MemoryConfig | None = None,
) -> list[Tensor]:  # fmt: skip
    """The gradient of `scalar / input_tensor`, in a list. A rounded quotient's is zero."""
    require_choice("rounding_mode", rounding_mode, ROUNDING_MODES)
    return _RDIV.launch(grad_tensor, [input_tensor, scalar], memory_config, options=[rounding_mode])


_DIV_NO_NAN = Derivative(lambda g, x, scalar: np.where(scalar == 0, 0, g / scalar))


@backward("div_no_nan", _DIV_NO_NAN)
def div_no_nan_bw(
    grad_tensor: Tensor, input_tensor: Tensor, scalar: float, *, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradient of `input_tensor / scalar`, in a list. It is zero if `scalar` is."""
    return _DIV_NO_NAN.launch(grad_tensor, [input_tensor, scalar], memory_config)


def _clamped_logit(g: Array, x: Array, eps: float) -> Array:
    low, outside = (0, np.nan) if eps < 0 else (eps, 0)
    return np.where((x >= low) & (x <= 1 - low), g / (x * (1 - x)), outside)


_LOGITEPS = Derivative(_clamped_logit, tiled=True)


@backward("logiteps", _LOGITEPS)
def logiteps_bw(
    grad_tensor: Tensor, input_tensor: Tensor, *, eps: float = 0.0, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradient of the logit of the input clamped to `[eps, 1 - eps]`, in a list. A negative `eps` is no clamp."""
    return _LOGITEPS.launch(grad_tensor, [input_tensor, eps], memory_config)


alias_keywords(logiteps_bw, alpha="eps")  # as TT-NN's golden has it
