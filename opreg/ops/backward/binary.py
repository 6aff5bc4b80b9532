"""The gradients of functions of two or three tensors. `g` is the result's gradient; `a`, `b` and `c` are operands.

`mul_bw` is in `optional_outputs`.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from opreg.api import device_of
from opreg.ops.backward.derivative import Derivative, Family, backward
from opreg.ops.backward.gradients import require_choice
from opreg.ops.backward.optional_outputs import mul_bw
from opreg.ops.backward.unary import LN2, ROUNDING_MODES
from opreg.ops.rules import formulas as f
from opreg.ops.rules.overloads import alias_keywords
from opreg.tensor import Array, MemoryConfig, Tensor

_GRADS = "input_grad", "other_grad"
_LETTERED_GRADS = "input_a_grad", "input_b_grad"


@Family
def of_binary(
    op: Derivative, grad_tensor: Tensor, input_tensor_a: Tensor, input_tensor_b: Tensor,
    *, memory_config: MemoryConfig | None = None,
) -> list[Tensor]:  # fmt: skip
    """The gradients of `{}` with respect to its two operands."""
    device_of([input_tensor_a, input_tensor_b])  # which refuses a number
    return op.launch(grad_tensor, [input_tensor_a, input_tensor_b], memory_config)


@Family
def of_remainder(
    op: Derivative, grad_tensor: Tensor, input_tensor_a: Tensor, input_tensor_b: Tensor | float,
    *, memory_config: MemoryConfig | None = None,
) -> list[Tensor]:  # fmt: skip
    """The gradients of `{}` with respect to its two operands. The second may be a number, which has no gradient."""
    return op.launch(grad_tensor, [input_tensor_a, input_tensor_b], memory_config)


def _into(
    op: Derivative, grad_tensor: Tensor, input_tensor: Tensor, other_tensor: Tensor | float,
    *, are_required_outputs: Sequence[bool] = (True, True), memory_config: MemoryConfig | None = None,
    input_grad: Tensor | None = None, other_grad: Tensor | None = None,
) -> list[Tensor | None]:  # fmt: skip
    """The gradients of `{}`, with `None` for one that is not required, and none for an operand that is a number.

    They are written into `input_grad` and `other_grad`, if given.
    """
    operands = [input_tensor, other_tensor]
    return op.launch(grad_tensor, operands, memory_config, [input_grad, other_grad], are_required_outputs)


of_binary_into = Family(_into, _GRADS)


def _share(g: Array, loses: Array, ties: Array) -> Array:
    """The gradient goes to the operand that was picked, and equal ones halve it."""
    return np.where(loses, 0, np.where(ties, g / 2, g))


def _over_squared_norm(top: Array, a: Array, b: Array) -> Array:
    norm = f.hypot(a, b)
    return np.where(norm == 0, 0, top / norm / norm)


add_bw = of_binary_into("add", lambda g, a, b: g, lambda g, a, b: g, tiled=True)
sub_bw = of_binary_into("sub", lambda g, a, b: g, lambda g, a, b: -g, tiled=True)

max_bw = of_binary("max", lambda g, a, b: _share(g, a < b, a == b), lambda g, a, b: _share(g, b < a, a == b))
min_bw = of_binary("min", lambda g, a, b: _share(g, a > b, a == b), lambda g, a, b: _share(g, b > a, a == b))
hypot_bw = of_binary("hypot", lambda g, a, b: g * (a / f.hypot(a, b)), lambda g, a, b: g * (b / f.hypot(a, b)))
ldexp_bw = of_binary("ldexp", lambda g, a, b: g * f.exp2(b), lambda g, a, b: g * (a * f.exp2(b) * LN2))
fmod_bw = of_remainder("fmod", lambda g, a, b: g, lambda g, a, b: -g * np.trunc(a / b))
remainder_bw = of_remainder("remainder", lambda g, a, b: g, lambda g, a, b: -g * np.where(b == 0, a / b, a // b))
logaddexp_bw = of_binary("logaddexp", lambda g, a, b: g * f.sigmoid(a - b), lambda g, a, b: g * f.sigmoid(b - a))
logaddexp2_bw = of_binary(
    "logaddexp2", lambda g, a, b: g / (1 + f.exp2(b - a)), lambda g, a, b: g / (1 + f.exp2(a - b))
)
squared_difference_bw = of_binary(
    "squared_difference", lambda g, a, b: g * (a - b) * 2, lambda g, a, b: g * (b - a) * 2
)
atan2_bw = of_binary(
    "atan2", lambda g, a, b: g * _over_squared_norm(b, a, b), lambda g, a, b: g * _over_squared_norm(-a, a, b)
)
xlogy_bw = of_binary(
    "xlogy", lambda g, a, b: np.where((a == 0) & (b <= 0), 0, g * f.log(b)), lambda g, a, b: g * (a / b), tiled=True
)


@backward(
    "div",
    lambda g, a, b, rounding_mode: 0.0 if rounding_mode else g / b,
    lambda g, a, b, rounding_mode: 0.0 if rounding_mode else -g * (a / b / b),
    tiled=True,
    writes=_GRADS,
)
def div_bw(
    op: Derivative, grad_tensor: Tensor, input_tensor: Tensor, other_tensor: Tensor | float,
    rounding_mode: str | None = None, *, are_required_outputs: Sequence[bool] = (True, True),
    memory_config: MemoryConfig | None = None, input_grad: Tensor | None = None, other_grad: Tensor | None = None,
) -> list[Tensor | None]:  # fmt: skip
    """The required gradients of `input_tensor / other_tensor`. Those of a rounded quotient are zero."""
    require_choice("rounding_mode", rounding_mode, ROUNDING_MODES)
    operands, out = [input_tensor, other_tensor], [input_grad, other_grad]
    return op.launch(grad_tensor, operands, memory_config, out, are_required_outputs, [rounding_mode])


@backward("rsub", lambda g, a, b: -g, lambda g, a, b: g, writes=_GRADS)
def rsub_bw(
    op: Derivative, grad_tensor: Tensor, input_tensor_a: Tensor, input_tensor_b: Tensor,
    *, are_required_outputs: Sequence[bool] = (True, True), memory_config: MemoryConfig | None = None,
    input_grad: Tensor | None = None, other_grad: Tensor | None = None,
) -> list[Tensor | None]:  # fmt: skip
    """The required gradients of `input_tensor_b - input_tensor_a`."""
    operands, out = [input_tensor_a, input_tensor_b], [input_grad, other_grad]
    return op.launch(grad_tensor, operands, memory_config, out, are_required_outputs)


@backward("addalpha", lambda g, a, b, alpha: g, lambda g, a, b, alpha: g * alpha, tiled=True, writes=_LETTERED_GRADS)
def addalpha_bw(
    op: Derivative, grad_tensor: Tensor, input_tensor_a: Tensor, input_tensor_b: Tensor, alpha: float = 1.0,
    *, are_required_outputs: Sequence[bool] = (True, True), memory_config: MemoryConfig | None = None,
    input_a_grad: Tensor | None = None, input_b_grad: Tensor | None = None,
) -> list[Tensor | None]:  # fmt: skip
    """The required gradients of `input_tensor_a + alpha * input_tensor_b`."""
    operands, out = [input_tensor_a, input_tensor_b, alpha], [input_a_grad, input_b_grad]
    return op.launch(grad_tensor, operands, memory_config, out, are_required_outputs)


@backward("subalpha", lambda g, a, b, alpha: g, lambda g, a, b, alpha: -g * alpha, tiled=True, writes=_GRADS)
def subalpha_bw(
    op: Derivative, grad_tensor: Tensor, input_tensor_a: Tensor, input_tensor_b: Tensor, alpha: float = 1.0,
    *, are_required_outputs: Sequence[bool] = (True, True), memory_config: MemoryConfig | None = None,
    input_grad: Tensor | None = None, other_grad: Tensor | None = None,
) -> list[Tensor | None]:  # fmt: skip
    """The required gradients of `input_tensor_a - alpha * input_tensor_b`."""
    operands, out = [input_tensor_a, input_tensor_b, alpha], [input_grad, other_grad]
    return op.launch(grad_tensor, operands, memory_config, out, are_required_outputs)


@backward("assign", lambda g, a, b: g, lambda g, a, b: g, writes=_LETTERED_GRADS)
def assign_bw(
    op: Derivative, grad_tensor: Tensor, input_tensor_a: Tensor, input_tensor_b: Tensor | None = None,
    *, are_required_outputs: Sequence[bool] = (True, True), memory_config: MemoryConfig | None = None,
    input_a_grad: Tensor | None = None, input_b_grad: Tensor | None = None,
) -> list[Tensor | None]:  # fmt: skip
    """A copy of `grad_tensor` for each operand whose gradient is required."""
    operands, out = [input_tensor_a, 0.0 if input_tensor_b is None else input_tensor_b], [input_a_grad, input_b_grad]
    return op.launch(grad_tensor, operands, memory_config, out, are_required_outputs)


@Family
def _with_alpha(
    op: Derivative, grad_tensor: Tensor, input_tensor_a: Tensor, input_tensor_b: Tensor, input_tensor_c: Tensor,
    alpha: float, *, memory_config: MemoryConfig | None = None,
) -> list[Tensor]:  # fmt: skip
    """The three gradients of `{}`, with `alpha` as the factor of its second term."""
    return op.launch(grad_tensor, [input_tensor_a, input_tensor_b, input_tensor_c, alpha], memory_config)


addcmul_bw = _with_alpha(
    "addcmul", lambda g, a, b, c, k: g, lambda g, a, b, c, k: g * (k * c), lambda g, a, b, c, k: g * (k * b)
)
addcdiv_bw = _with_alpha(
    "addcdiv",
    lambda g, a, b, c, k: g,
    lambda g, a, b, c, k: g * (k / c),
    lambda g, a, b, c, k: -g * (k * (b / c / c)),
    tiled=True,
)


@backward("lerp", lambda g, a, b, c: g * (1 - c), lambda g, a, b, c: g * c, lambda g, a, b, c: g * (b - a))
def lerp_bw(
    op: Derivative, grad_tensor: Tensor, input_tensor_a: Tensor, input_tensor_b: Tensor, input_tensor_c: Tensor | float,
    *, memory_config: MemoryConfig | None = None,
) -> list[Tensor]:  # fmt: skip
    """The gradients of `a + c * (b - a)`: three, or two if the weight `c` is a number."""
    return op.launch(grad_tensor, [input_tensor_a, input_tensor_b, input_tensor_c], memory_config)


@backward(
    "where",
    None,
    lambda g, a, b, c: np.where(a != 0, g, 0),
    lambda g, a, b, c: np.where(a != 0, 0, g),
    writes=_LETTERED_GRADS,
    allocates_first=False,
)
def where_bw(
    op: Derivative, grad_tensor: Tensor, input_tensor_a: Tensor, input_tensor_b: Tensor, input_tensor_c: Tensor,
    *, memory_config: MemoryConfig | None = None, are_required_outputs: Sequence[bool] = (True, True),
    input_a_grad: Tensor | None = None, input_b_grad: Tensor | None = None,
) -> list[Tensor | None]:  # fmt: skip
    """The required gradients of `where(a, b, c)`: that of `b`, into `input_a_grad`, and of `c`, into `input_b_grad`."""
    operands = [input_tensor_a, input_tensor_b, input_tensor_c]
    required = (True, True) if are_required_outputs is None else are_required_outputs
    return op.launch(grad_tensor, operands, memory_config, [input_a_grad, input_b_grad], required)


alias_keywords(lerp_bw, scalar="input_tensor_c")
alias_keywords(add_bw, sub_bw, mul_bw, div_bw, input_tensor_a="input_tensor", scalar="other_tensor")
alias_keywords(add_bw, sub_bw, mul_bw, div_bw, input_tensor_b="other_tensor")
alias_keywords(fmod_bw, remainder_bw, scalar="input_tensor_b")
alias_keywords(assign_bw, input_tensor="input_tensor_a")
alias_keywords(div_bw, value="rounding_mode")  # as TT-NN's golden has it
