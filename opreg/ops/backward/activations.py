"""The gradients of activations. `g` is the result's gradient, and `x` the input. A kink is treated as in PyTorch."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opreg.errors import OpError
from opreg.ops.backward.derivative import Derivative, Family, backward
from opreg.ops.backward.gradients import require_choice
from opreg.ops.backward.unary import of_unary, of_unary_into
from opreg.ops.rules import formulas as f
from opreg.ops.rules.activations import GeluVariant
from opreg.ops.rules.overloads import alias_keywords
from opreg.tensor import Array, MemoryConfig, Tensor

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


relu_bw = of_unary("relu", lambda g, x: np.where(x <= 0, 0, g))
relu6_bw = of_unary("relu6", lambda g, x: np.where((x <= 0) | (x >= 6), 0, g), tiled=True)
selu_bw = of_unary("selu", lambda g, x: _SELU_SCALE * np.where(x <= 0, g * (_SELU_ALPHA * f.exp(x)), g), tiled=True)
sigmoid_bw = of_unary("sigmoid", lambda g, x: g * f.sigmoid_slope(x))
log_sigmoid_bw = of_unary("log_sigmoid", lambda g, x: g * f.sigmoid(-x))
silu_bw = of_unary_into("silu", lambda g, x: g * f.silu_slope(x), tiled=True)
softsign_bw = of_unary("softsign", lambda g, x: g / (1 + abs(x)) ** 2)
tanhshrink_bw = of_unary("tanhshrink", lambda g, x: g * f.tanh(x) ** 2)
hardsigmoid_bw = of_unary("hardsigmoid", lambda g, x: np.where(abs(x) < 3, g / 6, 0))
hardswish_bw = of_unary(
    "hardswish", lambda g, x: np.where(x <= -3, 0, np.where(x < 3, g * (x / 3 + 0.5), g)), tiled=True
)


@Family
def _with_alpha(
    op: Derivative, grad_tensor: Tensor, input_tensor: Tensor,
    *, alpha: float = 1.0, memory_config: MemoryConfig | None = None,
) -> list[Tensor]:  # fmt: skip
    """The gradient of `{}`, in a list."""
    return op.launch(grad_tensor, [input_tensor, alpha], memory_config)


elu_bw = _with_alpha("elu", lambda g, x, alpha: np.where(x <= 0, g * (alpha * f.exp(x)), g), tiled=True)
celu_bw = _with_alpha("celu", lambda g, x, alpha: np.where(x <= 0, g * f.exp(x / alpha), g), tiled=True)


@Family
def _with_lambd(
    op: Derivative, grad_tensor: Tensor, input_tensor: Tensor,
    *, lambd: float = 0.5, memory_config: MemoryConfig | None = None,
) -> list[Tensor]:  # fmt: skip
    """The gradient of `{}`, in a list."""
    return op.launch(grad_tensor, [input_tensor, lambd], memory_config)


hardshrink_bw = _with_lambd("hardshrink", lambda g, x, lambd: np.where(abs(x) <= lambd, 0, g))
softshrink_bw = _with_lambd("softshrink", lambda g, x, lambd: np.where(abs(x) <= lambd, 0, g))


@backward("leaky_relu", lambda g, x, negative_slope: np.where(x > 0, g, g * negative_slope), tiled=True)
def leaky_relu_bw(
    op: Derivative, grad_tensor: Tensor, input_tensor: Tensor,
    *, negative_slope: float = 0.01, memory_config: MemoryConfig | None = None,
) -> list[Tensor]:  # fmt: skip
    """The gradient of `leaky_relu`, in a list."""
    return op.launch(grad_tensor, [input_tensor, negative_slope], memory_config)


@backward(
    "softplus", lambda g, x, beta, threshold: np.where(x * beta > threshold, g, g * f.sigmoid(x * beta)), tiled=True
)
def softplus_bw(
    op: Derivative, grad_tensor: Tensor, input_tensor: Tensor,
    *, beta: float = 1.0, threshold: float = 20.0, memory_config: MemoryConfig | None = None,
) -> list[Tensor]:  # fmt: skip
    """The gradient of `softplus`, in a list."""
    return op.launch(grad_tensor, [input_tensor, beta, threshold], memory_config)


@backward("hardtanh", lambda g, x, min, max: np.where((x <= min) | (x >= max), 0, g))
def hardtanh_bw(
    op: Derivative, grad_tensor: Tensor, input_tensor: Tensor,
    *, min: float = -1.0, max: float = 1.0, memory_config: MemoryConfig | None = None,
) -> list[Tensor]:  # fmt: skip
    """The gradient of `hardtanh`, in a list. It is zero at the bounds."""
    return op.launch(grad_tensor, [input_tensor, min, max], memory_config)


@backward("threshold", lambda g, x, min, max: np.where(x <= min, 0, g))
def threshold_bw(
    op: Derivative, grad_tensor: Tensor, input_tensor: Tensor, min: float, max: float,
    *, memory_config: MemoryConfig | None = None,
) -> list[Tensor]:  # fmt: skip
    """The gradient of `threshold`, in a list. `min` is the threshold; `max`, the value below it, has no effect."""
    return op.launch(grad_tensor, [input_tensor, min, max], memory_config)


@Family
def _with_bounds(
    op: Derivative, grad_tensor: Tensor, input_tensor: Tensor, min: Tensor | float | None = None,
    max: Tensor | float | None = None, *, memory_config: MemoryConfig | None = None,
) -> list[Tensor]:  # fmt: skip
    """The gradient of `{}` with respect to its input, in a list. It passes at the bounds."""
    if min is None and max is None:
        raise OpError("min and max are both None; at least one bound is needed")
    bounds = -math.inf if min is None else min, math.inf if max is None else max
    return op.launch(grad_tensor, [input_tensor, *bounds], memory_config, options=[min is not None, max is not None])


def _within(g: Array, x: Array, min: Array | None, max: Array | None, *given: bool) -> Array:
    return np.where((x >= (-math.inf if min is None else min)) & (x <= (math.inf if max is None else max)), g, 0)


clamp_bw = _with_bounds("clamp", _within)
clip_bw = _with_bounds("clip", _within)


def gelu_slope(x: Array, approximate: str, variant: GeluVariant | None) -> Any:
    # A golden gets its one option as `approximate` if that is passed by position, whichever of the two it is.
    if approximate in ("tanh", GeluVariant.Tanh) or variant is GeluVariant.Tanh:
        x = f.clamp(x, -100, 100)  # the slope has long been 0 or 1, and the cube would overflow
        scaled, bend = 2 * math.sqrt(2 / math.pi) * x, 0.044715 * x * x
        inner = scaled * (1 + bend)
        return f.multiply_add(f.sigmoid_slope(inner), scaled * (1 + 3 * bend), f.sigmoid(inner))
    return f.gelu_slope(x)


def gelu_gradient(g: Array, x: Array, approximate: str, variant: GeluVariant) -> Any:
    return g * gelu_slope(x, approximate, variant)


def checked_form(approximate: str, variant: GeluVariant) -> list[object]:
    """Releases of TT-NN ask for the form in tanh by one or the other."""
    require_choice("approximate", approximate, ("none", "tanh"))
    require_choice("variant", variant, list(GeluVariant))
    return [approximate, variant]


@backward("gelu", gelu_gradient, tiled=True, writes=("input_grad",))
def gelu_bw(
    op: Derivative, grad_tensor: Tensor, input_tensor: Tensor,
    *, approximate: str = "none", memory_config: MemoryConfig | None = None, input_grad: Tensor | None = None,
    variant: GeluVariant = GeluVariant.Accurate,
) -> list[Tensor]:  # fmt: skip
    """The gradient of `gelu`, exact or by `"tanh"`, in a list. It is written into `input_grad`, if given."""
    options = checked_form(approximate, variant)
    return op.launch(grad_tensor, [input_tensor], memory_config, [input_grad], options=options)


@backward(
    "bias_gelu", *[lambda g, a, b, approximate, variant: g * gelu_slope(a + b, approximate, variant)] * 2, tiled=True
)
def bias_gelu_bw(
    op: Derivative, grad_tensor: Tensor, input_tensor_a: Tensor, input_tensor_b: Tensor | float,
    *, approximate: str = "none", memory_config: MemoryConfig | None = None,
    variant: GeluVariant = GeluVariant.Accurate,
) -> list[Tensor]:  # fmt: skip
    """The gradients of `gelu(a + b)`: two, or one if the bias `b` is a number."""
    options = checked_form(approximate, variant)
    return op.launch(grad_tensor, [input_tensor_a, input_tensor_b], memory_config, options=options)


alias_keywords(bias_gelu_bw, input_tensor="input_tensor_a", bias="input_tensor_b")
# As TT-NN's goldens have them.
alias_keywords(hardshrink_bw, softshrink_bw, alpha="lambd")
alias_keywords(leaky_relu_bw, alpha="negative_slope")
alias_keywords(hardtanh_bw, min_val="min", max_val="max")
alias_keywords(clamp_bw, clip_bw, a="min", b="max")
alias_keywords(bias_gelu_bw, value="approximate")
