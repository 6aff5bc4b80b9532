"""Gradients: the transforms, and the rules of the built-in ops, which importing this package attaches to them."""

from opreg.gradients.transforms import grad, value_and_grad, vjp

__all__ = ["grad", "value_and_grad", "vjp"]
