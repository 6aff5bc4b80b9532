"""References for fused activations, which TT-NN's tests import from here."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from opreg.decorators import registry
from opreg.observe.goldens import get_golden_function
from opreg.ops.eltwise.activations import UnaryOpType, UnaryWithParam

__all__ = ["get_golden_function_for_activation"]


def get_golden_function_for_activation(
    activation: str | UnaryOpType | UnaryWithParam | None,
) -> Callable[[Any], Any] | None:
    """The golden of the op that has the activation's name, with its parameters bound. `None` gives `None`."""
    if activation is None:
        return None
    if isinstance(activation, str):
        return get_golden_function(registry.find(f"ttnn.{activation.removesuffix('_approx')}"))
    chosen = UnaryWithParam(activation)
    golden = get_golden_function(registry.find(f"ttnn.{chosen.op_type.name.lower()}"))
    return lambda values: golden(values, *chosen.params)
