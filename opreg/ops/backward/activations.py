"""The gradients of activations. `g` is the result's gradient, and `x` the input. A kink is treated as in PyTorch."""

from __future__ import annotations

import math

import numpy as np

from opreg.errors import OpError
from opreg.ops.backward.derivative import Derivative
from opreg.ops.backward.families import backward, of_unary, of_unary_into
from opreg.ops.rules.overloads import alias_keywords
from opreg.tensor import Array, MemoryConfig, Tensor

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


def logistic(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


relu_bw = of_unary("relu", lambda g, x: np.where(x <= 0, 0, g))
relu6_bw = of_unary("relu6", lambda g, x: np.where((x <= 0) | (x >= 6), 0, g), tiled=True)
selu_bw = of_unary("selu", lambda g, x: _SELU_SCALE * np.where(x <= 0, g * _SELU_ALPHA * np.exp(x), g), tiled=True)
sigmoid_bw = of_unary("sigmoid", lambda g, x: g * logistic(x) * logistic(-x))
log_sigmoid_bw = of_unary("log_sigmoid", lambda g, x: g * logistic(-x))
silu_bw = of_unary_into("silu", lambda g, x: g * logistic(x) * (1 + x * logistic(-x)), tiled=True)
softsign_bw = of_unary("softsign", lambda g, x: g / (1 + abs(x)) ** 2)
tanhshrink_bw = of_unary("tanhshrink", lambda g, x: g * np.tanh(x) ** 2)
hardsigmoid_bw = of_unary("hardsigmoid", lambda g, x: np.where(abs(x) < 3, g / 6, 0))
hardswish_bw = of_unary(
    "hardswish", lambda g, x: np.where(x <= -3, 0, np.where(x < 3, g * (x / 3 + 0.5), g)), tiled=True
)

_ELU = Derivative(lambda g, x, alpha: np.where(x <= 0, g * alpha * np.exp(x), g), tiled=True)
_CELU = Derivative(lambda g, x, alpha: np.where(x <= 0, g * np.exp(x / alpha), g), tiled=True)
_LEAKY_RELU = Derivative(lambda g, x, negative_slope: np.where(x > 0, g, g * negative_slope), tiled=True)
_SHRINK = Derivative(lambda g, x, lambd: np.where(abs(x) <= lambd, 0, g))
_SOFTPLUS = Derivative(
    lambda g, x, beta, threshold: np.where(x * beta > threshold, g, g * logistic(x * beta)), tiled=True
)
_HARDTANH = Derivative(lambda g, x, min, max: np.where((x <= min) | (x >= max), 0, g))
_THRESHOLD = Derivative(lambda g, x, min, max: np.where(x <= min, 0, g))
_CLAMP = Derivative(lambda g, x, min, max: np.where((min is None or x >= min) & (max is None or x <= max), g, 0))


@backward("elu", _ELU)
def elu_bw(
    grad_tensor: Tensor, input_tensor: Tensor, *, alpha: float = 1.0, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradient of `elu`, in a list."""
    return _ELU.launch(grad_tensor, [input_tensor, alpha], memory_config)


@backward("celu", _CELU)
def celu_bw(
    grad_tensor: Tensor, input_tensor: Tensor, *, alpha: float = 1.0, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradient of `celu`, in a list."""
    return _CELU.launch(grad_tensor, [input_tensor, alpha], memory_config)


@backward("leaky_relu", _LEAKY_RELU)
def leaky_relu_bw(
    grad_tensor: Tensor,
    input_tensor: Tensor,
    *,
    negative_slope: float = 0.01,
    memory_config: MemoryConfig | None = None,
) -> list[Tensor]:
    """The gradient of `leaky_relu`, in a list."""
    return _LEAKY_RELU.launch(grad_tensor, [input_tensor, negative_slope], memory_config)


@backward("hardshrink", _SHRINK)
def hardshrink_bw(
    grad_tensor: Tensor, input_tensor: Tensor, *, lambd: float = 0.5, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradient of `hardshrink`, in a list."""
    return _SHRINK.launch(grad_tensor, [input_tensor, lambd], memory_config)


@backward("softshrink", _SHRINK)
def softshrink_bw(
    grad_tensor: Tensor, input_tensor: Tensor, *, lambd: float = 0.5, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradient of `softshrink`, in a list."""
    return _SHRINK.launch(grad_tensor, [input_tensor, lambd], memory_config)


@backward("softplus", _SOFTPLUS)
def softplus_bw(
    grad_tensor: Tensor, input_tensor: Tensor,
    *, beta: float = 1.0, threshold: float = 20.0, memory_config: MemoryConfig | None = None,
) -> list[Tensor]:  # fmt: skip
    """The gradient of `softplus`, in a list."""
    return _SOFTPLUS.launch(grad_tensor, [input_tensor, beta, threshold], memory_config)


@backward("hardtanh", _HARDTANH)
def hardtanh_bw(
    grad_tensor: Tensor, input_tensor: Tensor,
    *, min: float = -1.0, max: float = 1.0, memory_config: MemoryConfig | None = None,
) -> list[Tensor]:  # fmt: skip
    """The gradient of `hardtanh`, in a list. It is zero at the bounds."""
    return _HARDTANH.launch(grad_tensor, [input_tensor, min, max], memory_config)


@backward("threshold", _THRESHOLD)
def threshold_bw(
    grad_tensor: Tensor, input_tensor: Tensor, min: float, max: float, *, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradient of `threshold`, in a list. `min` is the threshold; `max`, the value below it, has no effect."""
    return _THRESHOLD.launch(grad_tensor, [input_tensor, min, max], memory_config)


def _clamp_bw(
    grad_tensor: Tensor, input_tensor: Tensor, min: Tensor | float | None = None, max: Tensor | float | None = None,
    *, memory_config: MemoryConfig | None = None,
) -> list[Tensor]:  # fmt: skip
    """The gradient of `clamp` with respect to its input, in a list. It passes at the bounds."""
    if min is None and max is None:
        raise OpError("min and max are both None; at least one bound is needed")
    bounds = -math.inf if min is None else min, math.inf if max is None else max
    return _CLAMP.launch(grad_tensor, [input_tensor, *bounds], memory_config)


clamp_bw = backward("clamp", _CLAMP)(_clamp_bw)
clip_bw = backward("clip", _CLAMP)(_clamp_bw)

# As TT-NN's goldens have them.
alias_keywords(hardshrink_bw, softshrink_bw, alpha="lambd")
alias_keywords(leaky_relu_bw, alpha="negative_slope")
alias_keywords(hardtanh_bw, min_val="min", max_val="max")
alias_keywords(clamp_bw, clip_bw, a="min", b="max")
