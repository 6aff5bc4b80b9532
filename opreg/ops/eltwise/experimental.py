"""What this package adds to `ttnn.experimental`."""

from opreg.ops.eltwise.casts import experimental_typecast as typecast
from opreg.ops.eltwise.complex import complex_abs, complex_reciprocal
from opreg.ops.eltwise.ternary import experimental_where as where

__all__ = ["complex_abs", "complex_reciprocal", "typecast", "where"]
