"""Activation functions that take parameters. `sub_core_grids` is a speed hint on all of them."""

from __future__ import annotations

from typing import Unpack

import numpy as np

from opreg.errors import OpError
from opreg.ops.eltwise import references as ref
from opreg.ops.eltwise.interface import Eltwise, eltwise
from opreg.ops.eltwise.keywords import UnaryKeywords
from opreg.ops.eltwise.references import exact, widened
from opreg.ops.rules import checks
from opreg.ops.rules import formulas as f
from opreg.ops.rules.activations import nonzero, with_parameters
from opreg.tensor import Enum, Tensor


class SigmoidMode(Enum):
    """The card's three sigmoids. All are exact here."""

    FastApproximate = 0
    AccurateWithFastExp = 1
    Accurate = 2


_SIGMOID = with_parameters(f.sigmoid)


@eltwise("ttnn.sigmoid", golden=ref.sigmoid)
def sigmoid(
    op: Eltwise,
    input_tensor: Tensor,
    *,
    vector_mode: int = 4,
    mode: SigmoidMode = SigmoidMode.Accurate,
    fast_and_approximate_mode: bool = False,
    **output: Unpack[UnaryKeywords],
) -> Tensor:
    """1 / (1 + e ** -x). `vector_mode`, `mode` and `fast_and_approximate_mode` are speed hints."""
    if vector_mode not in (2, 4):
        raise OpError(f"vector_mode must be 2 (columns) or 4 (rows and columns), got {vector_mode!r}")
    checks.hint("mode", mode, SigmoidMode)
    checks.hint("fast_and_approximate_mode", fast_and_approximate_mode, bool)
    return op.map(_SIGMOID, input_tensor, **output)


@eltwise("ttnn.sigmoid_accurate", golden=ref.sigmoid)
def sigmoid_accurate(
    op: Eltwise, input_tensor: Tensor, fast_and_approximate_mode: bool = False, **output: Unpack[UnaryKeywords]
) -> Tensor:
    """1 / (1 + e ** -x). `fast_and_approximate_mode` is a speed hint."""
    checks.hint("fast_and_approximate_mode", fast_and_approximate_mode, bool)
    return op.map(_SIGMOID, input_tensor, **output)


@eltwise("ttnn.leaky_relu", golden=lambda x, negative_slope=0.01: x * np.where(x < 0, negative_slope, 1.0))
def leaky_relu(op: Eltwise, input_tensor: Tensor, negative_slope: float, **output: Unpack[UnaryKeywords]) -> Tensor:
    """x, or `negative_slope * x` where x is negative."""
    return op.map(with_parameters(f.leaky_relu, negative_slope=negative_slope), input_tensor, **output)


@eltwise("ttnn.relu_max", golden=lambda x, limit: np.clip(widened(x), 0, max(limit, 0)))
def relu_max(op: Eltwise, input_tensor: Tensor, upper_limit: float, **output: Unpack[UnaryKeywords]) -> Tensor:
    """relu(min(x, upper_limit))."""
    return op.map(with_parameters(f.relu_max, upper_limit=upper_limit), input_tensor, **output)


@eltwise("ttnn.relu_min", golden=lambda x, limit: np.clip(widened(x), limit, None))
def relu_min(op: Eltwise, input_tensor: Tensor, lower_limit: float, **output: Unpack[UnaryKeywords]) -> Tensor:
    """max(x, lower_limit)."""
    return op.map(with_parameters(np.maximum, lower_limit=lower_limit), input_tensor, **output)


@eltwise("ttnn.elu", golden=lambda x, alpha: np.where(x <= 0, alpha * np.expm1(exact(x)), x))
def elu(op: Eltwise, input_tensor: Tensor, *, alpha: float = 1.0, **output: Unpack[UnaryKeywords]) -> Tensor:
    """x, or `alpha * (e ** x - 1)` where x is negative."""
    return op.map(with_parameters(f.elu, alpha=alpha), input_tensor, **output)


@eltwise("ttnn.celu", golden=lambda x, alpha: np.where(x <= 0, alpha * np.expm1(exact(x) / alpha), x))
def celu(op: Eltwise, input_tensor: Tensor, *, alpha: float = 1.0, **output: Unpack[UnaryKeywords]) -> Tensor:
    """x, or `alpha * (e ** (x / alpha) - 1)` where x is negative."""
    return op.map(with_parameters(f.celu, alpha=alpha), input_tensor, **output)


@eltwise("ttnn.selu", golden=lambda x, scale, alpha: scale * np.where(x < 0, alpha * np.expm1(exact(x)), x))
def selu(
    op: Eltwise, input_tensor: Tensor, *, scale: float = 1.0507, alpha: float = 1.67326, **output: Unpack[UnaryKeywords]
) -> Tensor:
    """`scale * elu(x, alpha)`."""
    return op.map(with_parameters(f.selu, scale=scale, alpha=alpha), input_tensor, **output)


@eltwise(
    "ttnn.xielu",
    golden=lambda x, alpha_p, alpha_n: np.where(
        x > 0, (alpha_p * exact(x) + 0.5) * x, alpha_n * (np.exp(np.minimum(exact(x), -1e-6)) - 1) + (0.5 - alpha_n) * x
    ),
)
def xielu(
    op: Eltwise, input_tensor: Tensor, *, alpha_p: float = 0.8, alpha_n: float = 0.8, **output: Unpack[UnaryKeywords]
) -> Tensor:
    """x / 2, plus `alpha_p * x ** 2` where x is positive and `alpha_n * (e ** x - 1 - x)` elsewhere."""
    return op.map(with_parameters(f.xielu, alpha_p=alpha_p, alpha_n=alpha_n), input_tensor, **output)


@eltwise(
    "ttnn.softplus",
    golden=lambda x, beta, threshold: np.where(beta * x > threshold, x, ref.softplus(beta * exact(x)) / beta),
)
def softplus(
    op: Eltwise, input_tensor: Tensor, *, beta: float = 1.0, threshold: float = 20.0, **output: Unpack[UnaryKeywords]
) -> Tensor:
    """`log(1 + e ** (beta * x)) / beta`, or x where `beta * x` is above `threshold`."""
    return op.map(with_parameters(f.softplus, beta=beta, threshold=threshold), input_tensor, **output)


@eltwise("ttnn.hardtanh", golden=lambda x, min_val, max_val: np.clip(exact(x), min_val, max_val))
def hardtanh(
    op: Eltwise, input_tensor: Tensor, *, min_val: float = -1.0, max_val: float = 1.0, **output: Unpack[UnaryKeywords]
) -> Tensor:
    """x, kept between `min_val` and `max_val`."""
    return op.map(with_parameters(f.hardtanh, min_val=min_val, max_val=max_val), input_tensor, **output)


@eltwise("ttnn.hardshrink", golden=lambda x, lambd: np.where((x >= -lambd) & (x <= lambd), 0, x))
def hardshrink(op: Eltwise, input_tensor: Tensor, *, lambd: float = 0.5, **output: Unpack[UnaryKeywords]) -> Tensor:
    """x, or 0 where it is within `lambd` of zero."""
    return op.map(with_parameters(f.hardshrink, lambd=lambd), input_tensor, **output)


@eltwise("ttnn.softshrink", golden=lambda x, lambd: x - np.clip(exact(x), -lambd, lambd))
def softshrink(op: Eltwise, input_tensor: Tensor, *, lambd: float = 0.5, **output: Unpack[UnaryKeywords]) -> Tensor:
    """x, moved towards zero by up to `lambd`."""
    return op.map(with_parameters(f.softshrink, lambd=lambd), input_tensor, **output)


@eltwise("ttnn.threshold", golden=lambda x, threshold, value: np.select([x <= threshold], [value], exact(x)))
def threshold(
    op: Eltwise, input_tensor: Tensor, threshold: float, value: float, **output: Unpack[UnaryKeywords]
) -> Tensor:
    """x where it is above `threshold`, and `value` elsewhere."""
    return op.map(with_parameters(f.threshold, threshold=threshold, value=value), input_tensor, **output)


@eltwise("ttnn.heaviside", golden=lambda x, value: np.where(x == 0, value, (x > 0).astype(x.dtype)))
def heaviside(op: Eltwise, input_tensor: Tensor, value: float, **output: Unpack[UnaryKeywords]) -> Tensor:
    """0, `value` or 1, as x is negative, zero or positive."""
    return op.map(with_parameters(np.heaviside, value=value), input_tensor, **output)


@eltwise("ttnn.softcap", golden=lambda x, beta: np.tanh(exact(x) / beta) * beta)
def softcap(op: Eltwise, input_tensor: Tensor, beta: float, **output: Unpack[UnaryKeywords]) -> Tensor:
    """`beta * tanh(x / beta)`, which keeps x between -beta and beta with no corner."""
    return op.map(with_parameters(f.softcap, beta=nonzero(beta, "beta")), input_tensor, **output)
