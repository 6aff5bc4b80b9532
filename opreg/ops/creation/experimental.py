"""What this package adds to `ttnn.experimental`."""

from opreg.ops.creation.random import dropout

__all__ = ["dropout"]
