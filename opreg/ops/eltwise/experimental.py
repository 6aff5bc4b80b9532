"""What this package adds to `ttnn.experimental`."""

from opreg.ops.eltwise.casts import experimental_typecast as typecast

__all__ = ["typecast"]
