"""What this package adds to `ttnn.transformer`."""

from opreg.ops.attention.decode import paged_scaled_dot_product_attention_decode, scaled_dot_product_attention_decode
from opreg.ops.attention.heads import concatenate_heads, split_query_key_value_and_split_heads
from opreg.ops.attention.latent import (
    chunked_flash_mla_prefill,
    flash_mla_prefill,
    flash_multi_latent_attention_decode,
    paged_flash_multi_latent_attention_decode,
)
from opreg.ops.attention.prefill import scaled_dot_product_attention
from opreg.ops.attention.softmax import attention_softmax, attention_softmax_
from opreg.ops.attention.variants import (
    chunked_scaled_dot_product_attention,
    joint_scaled_dot_product_attention,
    windowed_scaled_dot_product_attention,
)

__all__ = [
    "attention_softmax", "attention_softmax_", "chunked_flash_mla_prefill", "chunked_scaled_dot_product_attention",
    "concatenate_heads", "flash_mla_prefill", "flash_multi_latent_attention_decode",
    "joint_scaled_dot_product_attention", "paged_flash_multi_latent_attention_decode",
    "paged_scaled_dot_product_attention_decode", "scaled_dot_product_attention", "scaled_dot_product_attention_decode",
    "split_query_key_value_and_split_heads", "windowed_scaled_dot_product_attention",
]  # fmt: skip
