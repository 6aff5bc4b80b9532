"""The gradients that need special functions. `g` is the result's gradient, and `x` the input."""

from __future__ import annotations

import math

import numpy as np

from opreg.errors import OpError
from opreg.ops.backward.activations import logistic
from opreg.ops.backward.derivative import Derivative, require_choice
from opreg.ops.backward.families import backward, of_unary
from opreg.ops.rules import special
from opreg.ops.rules.activations import GeluVariant
from opreg.ops.rules.overloads import alias_keywords
from opreg.tensor import Array, MemoryConfig, Tensor, integers

_APPROXIMATIONS = ("none", "tanh")
_MULTIGAMMA_ORDER = 4  # TT-NN has no other
_MAX_POLYGAMMA_ORDER = 100  # whose derivative's factorials are still within float64


def _polygamma(x: Array, order: int) -> Array:
    return special.polygamma(np.asarray(x, np.float64), order)


def _gelu_slope(x: Array, approximate: str, variant: GeluVariant) -> Array:
    # A golden gets its one option as `approximate` if that is passed by position, whichever of the two it is.
    if approximate in ("tanh", GeluVariant.Tanh) or variant is GeluVariant.Tanh:
        scale = 2 * math.sqrt(2 / math.pi)
        inner = scale * x * (1 + 0.044715 * x * x)
        return np.asarray(logistic(inner) * (1 + logistic(-inner) * scale * x * (1 + 3 * 0.044715 * x * x)))
    return np.asarray(special.erfc(-x / math.sqrt(2)) / 2 + x * np.exp(-x * x / 2) / math.sqrt(2 * math.pi))


def _checked_form(approximate: str, variant: GeluVariant) -> list[object]:
    """Releases of TT-NN ask for the form in tanh by one or the other."""
    require_choice("approximate", approximate, _APPROXIMATIONS)
    require_choice("variant", variant, list(GeluVariant))
    return [approximate, variant]


erfinv_bw = of_unary(
    "erfinv", lambda g, x: g * math.sqrt(math.pi) / 2 * np.exp(special.erfinv(x.astype(np.float64)) ** 2), tiled=True
)
i0_bw = of_unary("i0", lambda g, x: g * special.bessel(x.astype(np.float64), 1))
lgamma_bw = of_unary("lgamma", lambda g, x: g * _polygamma(x, 0))
digamma_bw = of_unary("digamma", lambda g, x: g * _polygamma(x, 1))
multigammaln_bw = of_unary(
    "multigammaln", lambda g, x: g * sum(_polygamma(x - k / 2, 0) for k in range(_MULTIGAMMA_ORDER))
)

_POLYGAMMA = Derivative(lambda g, x, n: g * _polygamma(x, int(n) + 1))
GELU = Derivative(lambda g, x, approximate, variant: g * _gelu_slope(x, approximate, variant), tiled=True)
_BIAS_GELU = Derivative(
    *[lambda g, a, b, approximate, variant: g * _gelu_slope(a + b, approximate, variant)] * 2, tiled=True
)


@backward("polygamma", _POLYGAMMA)
def polygamma_bw(
    grad_tensor: Tensor, input_tensor: Tensor, n: int, *, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradient of the polygamma function of order `n`, in a list."""
    if not 0 <= integers([n], "[n]")[0] <= _MAX_POLYGAMMA_ORDER:
        raise OpError(f"n must be from 0 to {_MAX_POLYGAMMA_ORDER}, got {n}")
    return _POLYGAMMA.launch(grad_tensor, [input_tensor], memory_config, options=[n])


@backward("gelu", GELU)
def gelu_bw(
    grad_tensor: Tensor, input_tensor: Tensor,
    *, approximate: str = "none", memory_config: MemoryConfig | None = None, input_grad: Tensor | None = None,
    variant: GeluVariant = GeluVariant.Accurate,
) -> list[Tensor]:  # fmt: skip
    """The gradient of `gelu`, exact or by `"tanh"`, in a list. It is written into `input_grad`, if given."""
    options = _checked_form(approximate, variant)
    return GELU.launch(grad_tensor, [input_tensor], memory_config, out={"input_grad": input_grad}, options=options)


@backward("bias_gelu", _BIAS_GELU)
def bias_gelu_bw(
    grad_tensor: Tensor, input_tensor_a: Tensor, input_tensor_b: Tensor | float,
    *, approximate: str = "none", memory_config: MemoryConfig | None = None,
    variant: GeluVariant = GeluVariant.Accurate,
) -> list[Tensor]:  # fmt: skip
    """The gradients of `gelu(a + b)`: two, or one if the bias `b` is a number."""
    options = _checked_form(approximate, variant)
    return _BIAS_GELU.launch(grad_tensor, [input_tensor_a, input_tensor_b], memory_config, options=options)


alias_keywords(bias_gelu_bw, input_tensor="input_tensor_a", bias="input_tensor_b")
alias_keywords(bias_gelu_bw, value="approximate")  # as TT-NN's golden has it
