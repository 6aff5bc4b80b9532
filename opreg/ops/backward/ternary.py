"""The gradients of functions of three tensors. `g` is the result's gradient, and `a`, `b` and `c` are the operands."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from opreg.ops.backward.derivative import Derivative
from opreg.ops.backward.families import backward
from opreg.ops.rules.overloads import alias_keywords
from opreg.tensor import MemoryConfig, Tensor

_ADDCMUL = Derivative(
    lambda g, a, b, c, alpha: g,
    lambda g, a, b, c, alpha: g * alpha * c,
    lambda g, a, b, c, alpha: g * alpha * b,
)
_ADDCDIV = Derivative(
    lambda g, a, b, c, alpha: g,
    lambda g, a, b, c, alpha: g * (alpha / c),
    lambda g, a, b, c, alpha: -g * (alpha * b / c / c),
    tiled=True,
)
_LERP = Derivative(lambda g, a, b, c: g * (1 - c), lambda g, a, b, c: g * c, lambda g, a, b, c: g * (b - a))
_WHERE = Derivative(
    None, lambda g, a, b, c: np.where(a != 0, g, 0), lambda g, a, b, c: np.where(a != 0, 0, g), never_like_operands=True
)


@backward("addcmul", _ADDCMUL)
def addcmul_bw(
    grad_tensor: Tensor, input_tensor_a: Tensor, input_tensor_b: Tensor, input_tensor_c: Tensor, alpha: float,
    *, memory_config: MemoryConfig | None = None,
) -> list[Tensor]:  # fmt: skip
    """The three gradients of `a + alpha * b * c`."""
    return _ADDCMUL.launch(grad_tensor, [input_tensor_a, input_tensor_b, input_tensor_c, alpha], memory_config)


@backward("addcdiv", _ADDCDIV)
def addcdiv_bw(
    grad_tensor: Tensor, input_tensor_a: Tensor, input_tensor_b: Tensor, input_tensor_c: Tensor, alpha: float,
    *, memory_config: MemoryConfig | None = None,
) -> list[Tensor]:  # fmt: skip
    """The three gradients of `a + alpha * b / c`."""
    return _ADDCDIV.launch(grad_tensor, [input_tensor_a, input_tensor_b, input_tensor_c, alpha], memory_config)


@backward("lerp", _LERP)
def lerp_bw(
    grad_tensor: Tensor, input_tensor_a: Tensor, input_tensor_b: Tensor, input_tensor_c: Tensor | float,
    *, memory_config: MemoryConfig | None = None,
) -> list[Tensor]:  # fmt: skip
    """The gradients of `a + c * (b - a)`: three, or two if the weight `c` is a number."""
    return _LERP.launch(grad_tensor, [input_tensor_a, input_tensor_b, input_tensor_c], memory_config)


@backward("where", _WHERE)
def where_bw(
    grad_tensor: Tensor, input_tensor_a: Tensor, input_tensor_b: Tensor, input_tensor_c: Tensor,
    *, memory_config: MemoryConfig | None = None, are_required_outputs: Sequence[bool] = (True, True),
    input_a_grad: Tensor | None = None, input_b_grad: Tensor | None = None,
) -> list[Tensor | None]:  # fmt: skip
    """The required gradients of `where(a, b, c)`: that of `b`, into `input_a_grad`, and of `c`, into `input_b_grad`."""
    operands = [input_tensor_a, input_tensor_b, input_tensor_c]
    out = {"input_a_grad": input_a_grad, "input_b_grad": input_b_grad}
    return _WHERE.launch(grad_tensor, operands, memory_config, are_required_outputs, out)


alias_keywords(lerp_bw, scalar="input_tensor_c")
