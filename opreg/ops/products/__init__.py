"""Matrix products, in the card's arithmetic."""

from opreg.ops.products.matmul import linear, matmul

__all__ = ["linear", "matmul"]
