"""References for fused activations, which TT-NN's tests import from here."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from opreg.decorators import registry
from opreg.observe.goldens import get_golden_function
from opreg.ops.eltwise.parametric import unary_chain
from opreg.ops.rules.activations import UnaryOpType, UnaryWithParam

__all__ = ["get_golden_function_for_activation"]


def get_golden_function_for_activation(
    activation: str | UnaryOpType | UnaryWithParam | None,
) -> Callable[[Any], Any] | None:
    """What a fused activation computes, as a function of one PyTorch tensor. `None` gives `None`."""
    if activation is None:
        return None
    if isinstance(activation, str):
        return get_golden_function(registry.find(f"ttnn.{activation.removesuffix('_approx')}"))
    chain = [UnaryWithParam(activation)]
    return lambda values: get_golden_function(unary_chain)(values, chain)
