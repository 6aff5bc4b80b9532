"""What this package adds to `ttnn.transformer`."""

from opreg.ops.attention.decode import paged_scaled_dot_product_attention_decode, scaled_dot_product_attention_decode
from opreg.ops.attention.delta_rule import (
    chunk_gated_delta_rule,
    fused_recurrent_gated_delta_rule,
    gated_delta_attn_seq,
)
from opreg.ops.attention.heads import concatenate_heads, split_query_key_value_and_split_heads
from opreg.ops.attention.latent import (
    chunked_flash_mla_prefill,
    flash_mla_prefill,
    flash_multi_latent_attention_decode,
    paged_flash_multi_latent_attention_decode,
)
from opreg.ops.attention.prefill import scaled_dot_product_attention, windowed_scaled_dot_product_attention
from opreg.ops.attention.ring import (
    exp_ring_joint_scaled_dot_product_attention,
    ring_joint_scaled_dot_product_attention,
    ring_mla,
)
from opreg.ops.attention.sparse import SparseKVFormat, sparse_sdpa, sparse_sdpa_msa
from opreg.ops.attention.variants import (
    chunked_scaled_dot_product_attention,
    joint_scaled_dot_product_attention,
    ring_distributed_scaled_dot_product_attention,
)

__all__ = [
    "SparseKVFormat",
    "chunk_gated_delta_rule",
    "chunked_flash_mla_prefill",
    "chunked_scaled_dot_product_attention",
    "concatenate_heads",
    "exp_ring_joint_scaled_dot_product_attention",
    "flash_mla_prefill",
    "flash_multi_latent_attention_decode",
    "fused_recurrent_gated_delta_rule",
    "gated_delta_attn_seq",
    "joint_scaled_dot_product_attention",
    "paged_flash_multi_latent_attention_decode",
    "paged_scaled_dot_product_attention_decode",
    "ring_distributed_scaled_dot_product_attention",
    "ring_joint_scaled_dot_product_attention",
    "ring_mla",
    "scaled_dot_product_attention",
    "scaled_dot_product_attention_decode",
    "sparse_sdpa",
    "sparse_sdpa_msa",
    "split_query_key_value_and_split_heads",
    "windowed_scaled_dot_product_attention",
]
