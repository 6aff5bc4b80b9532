"""The gradients of functions of two tensors. `g` is the result's gradient, and `a` and `b` are the operands.

`mul_bw` is in `optional_outputs`.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from opreg.ops.backward.activations import logistic
from opreg.ops.backward.derivative import Derivative, require_choice, require_some
from opreg.ops.backward.families import backward, of_binary, of_binary_into
from opreg.ops.backward.optional_outputs import mul_bw
from opreg.ops.backward.unary import LN2, ROUNDING_MODES
from opreg.ops.rules.overloads import alias_keywords
from opreg.tensor import Array, MemoryConfig, Tensor


def _share(g: Array, loses: Array, ties: Array) -> Array:
    """The gradient goes to the operand that was picked, and equal ones halve it."""
    return np.where(loses, 0, np.where(ties, g / 2, g))


def _over_squared_norm(top: Array, a: Array, b: Array) -> Array:
    norm = np.hypot(a, b)
    return np.where(norm == 0, 0, top / norm / norm)


add_bw = of_binary_into("add", lambda g, a, b: g, lambda g, a, b: g)
sub_bw = of_binary_into("sub", lambda g, a, b: g, lambda g, a, b: -g)

max_bw = of_binary("max", lambda g, a, b: _share(g, a < b, a == b), lambda g, a, b: _share(g, b < a, a == b))
min_bw = of_binary("min", lambda g, a, b: _share(g, a > b, a == b), lambda g, a, b: _share(g, b > a, a == b))
hypot_bw = of_binary("hypot", lambda g, a, b: g * (a / np.hypot(a, b)), lambda g, a, b: g * (b / np.hypot(a, b)))
ldexp_bw = of_binary("ldexp", lambda g, a, b: g * np.exp2(b), lambda g, a, b: g * a * np.exp2(b) * LN2)
fmod_bw = of_binary("fmod", lambda g, a, b: g, lambda g, a, b: -g * np.trunc(a / b), takes_number=True)
remainder_bw = of_binary(
    "remainder", lambda g, a, b: g, lambda g, a, b: -g * np.where(b == 0, a / b, a // b), takes_number=True
)
logaddexp_bw = of_binary("logaddexp", lambda g, a, b: g * logistic(a - b), lambda g, a, b: g * logistic(b - a))
logaddexp2_bw = of_binary(
    "logaddexp2", lambda g, a, b: g / (1 + np.exp2(b - a)), lambda g, a, b: g / (1 + np.exp2(a - b))
)
squared_difference_bw = of_binary(
    "squared_difference", lambda g, a, b: 2 * g * (a - b), lambda g, a, b: 2 * g * (b - a)
)
atan2_bw = of_binary(
    "atan2", lambda g, a, b: g * _over_squared_norm(b, a, b), lambda g, a, b: g * _over_squared_norm(-a, a, b)
)
xlogy_bw = of_binary(
    "xlogy", lambda g, a, b: np.where((a == 0) & (b <= 0), 0, g * np.log(b)), lambda g, a, b: g * a / b, tiled=True
)

_RSUB = Derivative(lambda g, a, b: -g, lambda g, a, b: g)
_ASSIGN = Derivative(lambda g, a, b: g, lambda g, a, b: g)
_ADDALPHA = Derivative(lambda g, a, b, alpha: g, lambda g, a, b, alpha: g * alpha, tiled=True)
_SUBALPHA = Derivative(lambda g, a, b, alpha: g, lambda g, a, b, alpha: -g * alpha, tiled=True)
_DIV = Derivative(
    lambda g, a, b, rounding_mode: 0.0 if rounding_mode else g / b,
    lambda g, a, b, rounding_mode: 0.0 if rounding_mode else -g * (a / b / b),
    tiled=True,
)


@backward("div", _DIV)
def div_bw(
    grad_tensor: Tensor, input_tensor: Tensor, other_tensor: Tensor | float, rounding_mode: str | None = None,
    *, are_required_outputs: Sequence[bool] = (True, True), memory_config: MemoryConfig | None = None,
    input_grad: Tensor | None = None, other_grad: Tensor | None = None,
) -> list[Tensor | None]:  # fmt: skip
    """The required gradients of `input_tensor / other_tensor`. Those of a rounded quotient are zero."""
    require_choice("rounding_mode", rounding_mode, ROUNDING_MODES)
    required, out = require_some(are_required_outputs), {"input_grad": input_grad, "other_grad": other_grad}
    return _DIV.launch(grad_tensor, [input_tensor, other_tensor], memory_config, required, out, [rounding_mode])


@backward("rsub", _RSUB)
def rsub_bw(
    grad_tensor: Tensor, input_tensor_a: Tensor, input_tensor_b: Tensor,
    *, are_required_outputs: Sequence[bool] = (True, True), memory_config: MemoryConfig | None = None,
    input_grad: Tensor | None = None, other_grad: Tensor | None = None,
) -> list[Tensor | None]:  # fmt: skip
    """The required gradients of `input_tensor_b - input_tensor_a`."""
    required, out = require_some(are_required_outputs), {"input_grad": input_grad, "other_grad": other_grad}
    return _RSUB.launch(grad_tensor, [input_tensor_a, input_tensor_b], memory_config, required, out)


@backward("addalpha", _ADDALPHA)
def addalpha_bw(
    grad_tensor: Tensor, input_tensor_a: Tensor, input_tensor_b: Tensor, alpha: float = 1.0,
    *, are_required_outputs: Sequence[bool] = (True, True), memory_config: MemoryConfig | None = None,
    input_a_grad: Tensor | None = None, input_b_grad: Tensor | None = None,
) -> list[Tensor | None]:  # fmt: skip
    """The required gradients of `input_tensor_a + alpha * input_tensor_b`."""
    required, out = require_some(are_required_outputs), {"input_a_grad": input_a_grad, "input_b_grad": input_b_grad}
    return _ADDALPHA.launch(grad_tensor, [input_tensor_a, input_tensor_b, alpha], memory_config, required, out)


@backward("subalpha", _SUBALPHA)
def subalpha_bw(
    grad_tensor: Tensor, input_tensor_a: Tensor, input_tensor_b: Tensor, alpha: float = 1.0,
    *, are_required_outputs: Sequence[bool] = (True, True), memory_config: MemoryConfig | None = None,
    input_grad: Tensor | None = None, other_grad: Tensor | None = None,
) -> list[Tensor | None]:  # fmt: skip
    """The required gradients of `input_tensor_a - alpha * input_tensor_b`."""
    required, out = require_some(are_required_outputs), {"input_grad": input_grad, "other_grad": other_grad}
    return _SUBALPHA.launch(grad_tensor, [input_tensor_a, input_tensor_b, alpha], memory_config, required, out)


@backward("assign", _ASSIGN)
def assign_bw(
    grad_tensor: Tensor, input_tensor_a: Tensor, input_tensor_b: Tensor | None = None,
    *, are_required_outputs: Sequence[bool] = (True, True), memory_config: MemoryConfig | None = None,
    input_a_grad: Tensor | None = None, input_b_grad: Tensor | None = None,
) -> list[Tensor | None]:  # fmt: skip
    """A copy of `grad_tensor` for each operand whose gradient is required."""
    required, out = require_some(are_required_outputs), {"input_a_grad": input_a_grad, "input_b_grad": input_b_grad}
    other = 0.0 if input_tensor_b is None else input_tensor_b
    return _ASSIGN.launch(grad_tensor, [input_tensor_a, other], memory_config, required, out)


alias_keywords(add_bw, sub_bw, mul_bw, div_bw, input_tensor_a="input_tensor", scalar="other_tensor")
alias_keywords(add_bw, sub_bw, mul_bw, div_bw, input_tensor_b="other_tensor")
alias_keywords(fmod_bw, remainder_bw, scalar="input_tensor_b")
alias_keywords(assign_bw, input_tensor="input_tensor_a")
alias_keywords(div_bw, value="rounding_mode")  # as TT-NN's golden has it
