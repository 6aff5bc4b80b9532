"""What this package adds to `ttnn.experimental`."""

from opreg.ops.reduction.special import fast_reduce_nc
from opreg.ops.reduction.state_space import hc_sum_reduce, prefix_scan, repeat_and_interleave_eltwise_mul

__all__ = ["fast_reduce_nc", "hc_sum_reduce", "prefix_scan", "repeat_and_interleave_eltwise_mul"]
