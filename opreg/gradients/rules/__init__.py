"""The gradients of the built-in ops. Importing a module gives its ops their `vjp`."""

# ruff: noqa: F401
from opreg.gradients.rules import (
    attention,
    collectives,
    convolution,
    elementwise,
    indexing,
    losses,
    movement,
    norms,
    products,
    reductions,
    softmax,
    unary,
)
