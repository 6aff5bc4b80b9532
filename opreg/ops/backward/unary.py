"""The gradients of functions of one tensor. `g` is the result's gradient, and `x` the input."""

from __future__ import annotations

import math

import numpy as np

from opreg.api import card_limit
from opreg.errors import OpError
from opreg.ops.backward.derivative import Derivative, Family, backward
from opreg.ops.backward.gradients import require_choice
from opreg.ops.rules import formulas as f
from opreg.ops.rules import special
from opreg.ops.rules.overloads import alias_keywords
from opreg.tensor import Array, MemoryConfig, Tensor, integers

LN2 = math.log(2)
ROUNDING_MODES = (None, "trunc", "floor")
_ERF_SLOPE = 2 / math.sqrt(math.pi)
_MULTIGAMMA_ORDER = 4  # TT-NN has no other
_MAX_POLYGAMMA_ORDER = 100  # which keeps the factorials in its derivative within float64


@Family
def of_unary(
    op: Derivative, grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradient of `{}` with respect to its input, in a list."""
    return op.launch(grad_tensor, [input_tensor], memory_config)


def _into(
    op: Derivative, grad_tensor: Tensor, input_tensor: Tensor,
    *, memory_config: MemoryConfig | None = None, input_grad: Tensor | None = None,
) -> list[Tensor]:  # fmt: skip
    """The gradient of `{}`, in a list. It is written into `input_grad`, if given."""
    return op.launch(grad_tensor, [input_tensor], memory_config, [input_grad])


of_unary_into = Family(_into, ("input_grad",))


def _polygamma(x: Array, order: int) -> Array:
    return special.polygamma(np.asarray(x, np.float64), order)


def _flat(g: Array, x: Array) -> float:
    return 0.0


abs_bw = of_unary("abs", lambda g, x: g * np.sign(x))
neg_bw = of_unary_into("neg", lambda g, x: -g)
square_bw = of_unary("square", lambda g, x: g * x * 2)
sqrt_bw = of_unary_into("sqrt", lambda g, x: g / (2 * np.sqrt(x)), tiled=True)
rsqrt_bw = of_unary_into("rsqrt", lambda g, x: -0.5 * g / (np.sqrt(x) * x), tiled=True)
reciprocal_bw = of_unary("reciprocal", lambda g, x: -g / x / x, tiled=True)
deg2rad_bw = of_unary("deg2rad", lambda g, x: g * (math.pi / 180))
rad2deg_bw = of_unary("rad2deg", lambda g, x: g * (180 / math.pi))

ceil_bw = of_unary("ceil", _flat)
floor_bw = of_unary("floor", _flat)
round_bw = of_unary("round", _flat)
trunc_bw = of_unary("trunc", _flat)
sign_bw = of_unary("sign", _flat)
fill_bw = of_unary_into("fill", _flat)
fill_zero_bw = of_unary("fill_zero", _flat)
frac_bw = of_unary("frac", lambda g, x: g)

exp_bw = of_unary_into("exp", lambda g, x: g * f.exp(x), tiled=True)
exp2_bw = of_unary("exp2", lambda g, x: g * (f.exp2(x) * LN2))
expm1_bw = of_unary("expm1", lambda g, x: g * f.exp(x))
log_bw = of_unary("log", lambda g, x: g / x, tiled=True)
log2_bw = of_unary("log2", lambda g, x: g / (x * LN2), tiled=True)
log10_bw = of_unary("log10", lambda g, x: g * math.log10(math.e) / x, tiled=True)
log1p_bw = of_unary("log1p", lambda g, x: g / (1 + x), tiled=True)
logit_bw = of_unary("logit", lambda g, x: np.where((x >= 0) & (x <= 1), g / (x * (1 - x)), np.nan), tiled=True)

sin_bw = of_unary("sin", lambda g, x: g * f.cos(x))
cos_bw = of_unary("cos", lambda g, x: -g * f.sin(x))
tan_bw = of_unary("tan", lambda g, x: g / f.cos(x) ** 2)
asin_bw = of_unary("asin", lambda g, x: g / np.sqrt((1 - x) * (1 + x)), tiled=True)
acos_bw = of_unary("acos", lambda g, x: -g / np.sqrt((1 - x) * (1 + x)), tiled=True)
atan_bw = of_unary("atan", lambda g, x: g / (1 + x * x))
sinh_bw = of_unary("sinh", lambda g, x: g * f.cosh(x), tiled=True)
cosh_bw = of_unary("cosh", lambda g, x: g * f.sinh(x), tiled=True)
tanh_bw = of_unary_into("tanh", lambda g, x: g * f.tanh_slope(x), tiled=True)
asinh_bw = of_unary("asinh", lambda g, x: g / f.hypot(x, 1))
acosh_bw = of_unary("acosh", lambda g, x: g / (np.sqrt(abs(x) - 1) * np.sqrt(abs(x) + 1)), tiled=True)
atanh_bw = of_unary("atanh", lambda g, x: g / ((1 - x) * (1 + x)))

erf_bw = of_unary("erf", lambda g, x: g * (_ERF_SLOPE * f.exp(-x * x)))
erfc_bw = of_unary("erfc", lambda g, x: -g * (_ERF_SLOPE * f.exp(-x * x)))

erfinv_bw = of_unary(
    "erfinv", lambda g, x: g * np.exp(special.erfinv(x.astype(np.float64)) ** 2) / _ERF_SLOPE, tiled=True
)
i0_bw = of_unary("i0", lambda g, x: g * special.bessel(x.astype(np.float64), 1))
lgamma_bw = of_unary("lgamma", lambda g, x: g * _polygamma(x, 0))
digamma_bw = of_unary("digamma", lambda g, x: g * _polygamma(x, 1))
multigammaln_bw = of_unary(
    "multigammaln", lambda g, x: g * sum(_polygamma(x.astype(np.float64) - k / 2, 0) for k in range(_MULTIGAMMA_ORDER))
)


@backward("polygamma", lambda g, x, n: g * _polygamma(x, int(n) + 1))
def polygamma_bw(
    op: Derivative, grad_tensor: Tensor, input_tensor: Tensor, n: int, *, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradient of the polygamma function of order `n`, in a list."""
    if not 0 <= integers([n], "[n]")[0] <= _MAX_POLYGAMMA_ORDER:
        raise OpError(f"n must be from 0 to {_MAX_POLYGAMMA_ORDER}, got {n}")
    return op.launch(grad_tensor, [input_tensor], memory_config, options=[n])


def _power(g: Array, x: Array, exponent: float) -> Array | float:
    return g * (exponent * f.power(x, float(exponent - 1))) if exponent else 0.0


@backward("pow", _power, writes=("input_grad",))
def pow_bw(
    op: Derivative, grad_tensor: Tensor, input_tensor: Tensor, exponent: float,
    *, memory_config: MemoryConfig | None = None, input_grad: Tensor | None = None,
) -> list[Tensor]:  # fmt: skip
    """The gradient of `input_tensor ** exponent`, in a list. It is written into `input_grad`, if given."""
    if exponent < 0:
        card_limit(f"exponent is {exponent}; the card takes 0 or more")
    return op.launch(grad_tensor, [input_tensor, exponent], memory_config, [input_grad])


@backward("rpow", _power)
def rpow_bw(
    op: Derivative, grad_tensor: Tensor, input_tensor: Tensor, exponent: float,
    *, memory_config: MemoryConfig | None = None,
) -> list[Tensor]:  # fmt: skip
    """The gradient of `input_tensor ** exponent`, in a list. As in TT-NN, this is not the gradient of `ttnn.rpow`."""
    return op.launch(grad_tensor, [input_tensor, exponent], memory_config)


@backward("rdiv", lambda g, x, scalar, rounding_mode: 0.0 if rounding_mode else -g * (scalar / x / x))
def rdiv_bw(
    op: Derivative, grad_tensor: Tensor, input_tensor: Tensor, scalar: float,
    *, rounding_mode: str | None = None, memory_config: MemoryConfig | None = None,
) -> list[Tensor]:  # fmt: skip
    """The gradient of `scalar / input_tensor`, in a list. A rounded quotient's is zero."""
    require_choice("rounding_mode", rounding_mode, ROUNDING_MODES)
    return op.launch(grad_tensor, [input_tensor, scalar], memory_config, options=[rounding_mode])


@backward("div_no_nan", lambda g, x, scalar: np.where(scalar == 0, 0, g / scalar))
def div_no_nan_bw(
    op: Derivative, grad_tensor: Tensor, input_tensor: Tensor, scalar: float,
    *, memory_config: MemoryConfig | None = None,
) -> list[Tensor]:  # fmt: skip
    """The gradient of `input_tensor / scalar`, in a list. It is zero if `scalar` is."""
    return op.launch(grad_tensor, [input_tensor, scalar], memory_config)


def _clamped_logit(g: Array, x: Array, eps: float) -> Array:
    low, outside = (0, np.nan) if eps < 0 else (eps, 0)
    return np.where((x >= low) & (x <= 1 - low), g / (x * (1 - x)), outside)


@backward("logiteps", _clamped_logit, tiled=True)
def logiteps_bw(
    op: Derivative, grad_tensor: Tensor, input_tensor: Tensor,
    *, eps: float = 0.0, memory_config: MemoryConfig | None = None,
) -> list[Tensor]:  # fmt: skip
    """The gradient of the logit of the input clamped to `[eps, 1 - eps]`, in a list. A negative `eps` is no clamp."""
    return op.launch(grad_tensor, [input_tensor, eps], memory_config)


alias_keywords(logiteps_bw, alpha="eps")  # as TT-NN's golden has it
