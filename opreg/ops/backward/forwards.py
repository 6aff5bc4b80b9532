"""The function whose gradient each elementwise backward op is, for its golden to differentiate.

Each takes a complex number for the operand that moves, and compares only real parts. At a kink, the branch that it
takes is the one whose slope PyTorch gives.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opreg.ops.eltwise import references as ref
from opreg.ops.rules.activations import GeluVariant


def _flat(x: Any) -> Any:
    return x.real


def _log(x: Any) -> Any:
    """PyTorch's gradient goes on below zero, as that of log |x|."""
    return np.log(np.where(x.real < 0, -x, x))


def _power(x: Any, exponent: Any) -> Any:
    return x.real**exponent * (x / x.real) ** exponent  # a complex power of a negative x would lose the step


def _clamp(x: Any, low: Any, high: Any) -> Any:
    """It has slope 1 at its bounds, where `_hardtanh` is flat."""
    x = x if low is None else np.where(x.real < low, low, x)
    return x if high is None else np.where(x.real > high, high, x)


def _hardtanh(x: Any, low: Any, high: Any) -> Any:
    return np.select([x.real <= low, x.real >= high], [low, high], x)


def _max(a: Any, b: Any) -> Any:
    return np.select([a.real > b.real, a.real < b.real], [a, b], (a + b) / 2)


def _logaddexp(a: Any, b: Any) -> Any:
    top = np.maximum(a.real, b.real)
    return top + np.log(np.exp(a - top) + np.exp(b - top))


def _sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def _logit(x: Any) -> Any:
    return np.log(x) - np.log1p(-x)


def _elu(x: Any, alpha: Any) -> Any:
    return np.where(x.real > 0, x, alpha * np.expm1(x))


def _erf(x: Any) -> Any:
    """Its tangent, less a constant, since NumPy has no complex erf. The other special functions do the same."""
    return x * (np.exp(-(x.real**2)) / math.gamma(1.5))


def _gelu(x: Any, approximate: Any, variant: GeluVariant | None) -> Any:
    if GeluVariant.Tanh in (approximate, variant) or approximate == "tanh":
        return x * _sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))
    z = x / math.sqrt(2)
    return x * (ref.erfc(-z.real) + 1j * _erf(z).imag) / 2


def _divide(a: Any, b: Any, rounding_mode: str | None = None) -> Any:
    return _flat(a) if rounding_mode else a / b.real * (b.real / b)  # 0 / b would look flat at the pole


def _xlogy(a: Any, b: Any) -> Any:
    return a * np.log(np.where((a.real == 0) & (b.real <= 0), 1, b.real)) + a.real * np.log(b / b.real)


FORWARDS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["ceil", "floor", "round", "trunc", "sign", "fill", "fill_zero"], _flat),
    **{name: getattr(np, name) for name in ("square", "sqrt", "reciprocal", "exp", "exp2", "expm1", "add")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh")},
    "abs": lambda x: x * np.sign(x.real),
    "neg": np.negative,
    "frac": lambda x: x - np.trunc(x.real),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "deg2rad": lambda x: x * math.radians(1),
    "rad2deg": lambda x: x * math.degrees(1),
    "log": _log,
    "log2": lambda x: _log(x) * math.log2(math.e),
    "log10": lambda x: _log(x) * math.log10(math.e),
    "log1p": lambda x: _log(1 + x),
    "logit": _logit,
    "logiteps": lambda x, eps: _logit(x if eps < 0 else _clamp(x, eps, 1 - eps)),
    "acosh": lambda x: (side := np.copysign(1, x.real)) * np.arccosh(side * x),
    "atanh": lambda x: np.arctanh(np.where(abs(x.real) > 1, 1 / x, x)),
    "erf": _erf,
    "erfc": lambda x: 1 - _erf(x),
    "erfinv": lambda x: x * (math.gamma(1.5) * np.exp(ref.erfinv(x.real) ** 2)),
    "i0": lambda x: x * ref.bessel(x.real, 1),
    "lgamma": lambda x: x * ref.polygamma(x.real),
    "digamma": lambda x: x * ref.polygamma(x.real, 1),
    "polygamma": lambda x, n: x * ref.polygamma(x.real, int(n) + 1),
    "multigammaln": lambda x: x * sum(ref.polygamma(x.real - half) for half in (0, 0.5, 1, 1.5)),
    "pow": _power,
    "rpow": _power,
    "rdiv": lambda x, scalar, rounding_mode: _divide(scalar, x, rounding_mode),
    "div_no_nan": lambda x, scalar: x / scalar if scalar else 0,
    # Activations.
    "relu": lambda x: _hardtanh(x, 0, math.inf),
    "relu6": lambda x: _hardtanh(x, 0, 6),
    "leaky_relu": lambda x, slope: x * np.where(x.real > 0, 1, slope),
    "hardtanh": _hardtanh,
    "clamp": _clamp,
    "clip": _clamp,
    "threshold": lambda x, limit, value: np.where(x.real > limit, x, value),
    "hardshrink": lambda x, lambd: x * (abs(x.real) > lambd),
    "softshrink": lambda x, lambd: x - _clamp(x, -lambd, lambd),
    "hardsigmoid": lambda x: _hardtanh(x + 3, 0, 6) / 6,
    "hardswish": lambda x: x * _hardtanh(x + 3, 0, 6) / 6,
    "elu": _elu,
    "celu": lambda x, alpha: np.where(x.real > 0, x, alpha * np.expm1(x / alpha)),
    "selu": lambda x: 1.0507009873554805 * _elu(x, 1.6732632423543772),
    "sigmoid": _sigmoid,
    "silu": lambda x: x * _sigmoid(x),
    "log_sigmoid": lambda x: -_logaddexp(0, -x),
    "softplus": lambda x, beta, limit: np.where(np.float32(x.real * beta) > limit, x, _logaddexp(0, x * beta) / beta),
    "softsign": lambda x: np.where(x.real < 0, 1 / (1 - x) - 1, 1 - 1 / (1 + x)),
    "tanhshrink": lambda x: np.where(abs(x.real) < 1e-4, x**3 / 3, x - np.tanh(x)),
    "gelu": _gelu,
    "bias_gelu": lambda a, b, *form: _gelu(a + b, *form),
    # Two or three tensors.
    "sub": np.subtract,
    "rsub": lambda a, b: b - a,
    "mul": np.multiply,
    "div": _divide,
    "assign": lambda a, b: a if b is None else a + b,
    "addalpha": lambda a, b, alpha: a + alpha * b,
    "subalpha": lambda a, b, alpha: a - alpha * b,
    "max": _max,
    "min": lambda a, b: -_max(-a, -b),
    "hypot": lambda a, b: (a * a + b * b) / np.sqrt(a * a + b * b),  # a bare root would look flat at the origin
    "atan2": lambda a, b: np.arctan(a / b),
    "ldexp": lambda a, b: a * np.exp2(b),
    "fmod": lambda a, b: a - b * np.trunc(a.real / b.real),
    "remainder": lambda a, b: a - b * np.floor(a.real / b.real),
    "logaddexp": _logaddexp,
    "logaddexp2": lambda a, b: _logaddexp(a * math.log(2), b * math.log(2)) / math.log(2),
    "squared_difference": lambda a, b: (a - b) ** 2,
    "xlogy": _xlogy,
    "addcmul": lambda a, b, c, value: a + value * b * c,
    "addcdiv": lambda a, b, c, value: a + value * _divide(b, c),
    "lerp": lambda a, b, weight: a + weight * (b - a),
    "where": np.where,
}
