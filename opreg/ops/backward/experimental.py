"""What this package adds to `ttnn.experimental`."""

from __future__ import annotations

from opreg.api import register_operation
from opreg.ops.backward import activations
from opreg.ops.backward.complex import *
from opreg.ops.backward.derivative import Derivative, golden_of
from opreg.ops.rules.activations import GeluVariant
from opreg.tensor import MemoryConfig, Tensor

__all__ = [
    "complex_abs_bw",
    "complex_add_bw",
    "complex_div_bw",
    "complex_mul_bw",
    "complex_reciprocal_bw",
    "complex_sub_bw",
    "gelu_bw",
]


_GELU = Derivative("experimental.gelu", (activations.gelu_gradient,), ("input_grad",), tiled=True, allocates_first=True)


@register_operation(
    "ttnn.experimental.gelu_bw",
    golden=lambda g, x, approximate: golden_of(_GELU)(g, x, approximate, None)[0],
    pure=True,
    writes="input_grad",
)
def gelu_bw(
    grad_output_tensor: Tensor, input_tensor: Tensor,
    *, approximate: str = "none", memory_config: MemoryConfig | None = None, input_grad: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """As `ttnn.gelu_bw`, but the gradient is not in a list."""
    options = activations.checked_form(approximate, GeluVariant.Accurate)
    gradients: list[Tensor] = _GELU.launch(grad_output_tensor, [input_tensor], memory_config, [input_grad], (), options)
    return gradients[0]
