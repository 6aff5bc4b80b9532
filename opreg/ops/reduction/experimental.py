"""What this package adds to `ttnn.experimental`."""

from opreg.ops.reduction.special import fast_reduce_nc

__all__ = ["fast_reduce_nc"]
