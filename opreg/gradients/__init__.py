"""Gradients, as transforms of a traced graph. The built-in ops' `rules` load when the first is asked for."""

from opreg.gradients.transforms import grad, value_and_grad, vjp

__all__ = ["grad", "value_and_grad", "vjp"]
