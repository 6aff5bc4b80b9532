"""What this package adds to `ttnn.experimental`."""

from opreg.ops.reduction.choosing import deepseek_grouped_gate, topk_router_gpt
from opreg.ops.reduction.generic import deepseek_moe_fast_reduce_nc, fast_reduce_nc
from opreg.ops.reduction.scans import intimg
from opreg.ops.reduction.state_space import hc_sum_reduce, prefix_scan, repeat_and_interleave_eltwise_mul

__all__ = [
    "deepseek_grouped_gate", "deepseek_moe_fast_reduce_nc", "fast_reduce_nc", "hc_sum_reduce", "intimg", "prefix_scan",
    "repeat_and_interleave_eltwise_mul", "topk_router_gpt",
]  # fmt: skip
