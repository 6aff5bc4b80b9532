"""What this package adds to `ttnn.transformer`."""

from opreg.ops.attention.decode import paged_scaled_dot_product_attention_decode, scaled_dot_product_attention_decode
from opreg.ops.attention.heads import concatenate_heads, split_query_key_value_and_split_heads
from opreg.ops.attention.prefill import scaled_dot_product_attention

__all__ = [
    "concatenate_heads",
    "paged_scaled_dot_product_attention_decode",
    "scaled_dot_product_attention",
    "scaled_dot_product_attention_decode",
    "split_query_key_value_and_split_heads",
]
