"""The products under `ttnn.experimental`."""

from opreg.ops.products.minimal import dit_minimal_matmul_addcmul_fused, minimal_matmul, minimal_matmul_split
from opreg.ops.products.per_user import attn_matmul, attn_matmul_from_cache, group_attn_matmul

__all__ = [
    "attn_matmul",
    "attn_matmul_from_cache",
    "dit_minimal_matmul_addcmul_fused",
    "group_attn_matmul",
    "minimal_matmul",
    "minimal_matmul_split",
]
