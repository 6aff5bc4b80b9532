"""What this package adds to `ttnn.experimental`."""

from opreg.ops.attention.caches import nlp_kv_cache_load_slice
from opreg.ops.attention.decode_heads import nlp_concat_heads_decode, nlp_create_qkv_heads_decode
from opreg.ops.attention.heads import nlp_concat_heads, nlp_create_qkv_heads
from opreg.ops.attention.model_heads import (
    concatenate_heads,
    create_qkv_heads,
    create_qkv_heads_from_separate_tensors,
    nlp_concat_heads_boltz,
    nlp_create_qkv_heads_boltz,
    nlp_create_qkv_heads_falcon7b,
    nlp_create_qkv_heads_segformer,
    nlp_create_qkv_heads_vit,
    split_query_key_value_and_split_heads,
)
from opreg.ops.attention.paged_caches import paged_fill_cache, paged_fused_update_cache, paged_update_cache
from opreg.ops.attention.rotary import (
    rotary_embedding,
    rotary_embedding_hf,
    rotary_embedding_llama,
    rotary_embedding_llama_fused_qk,
    rotate_half,
)

__all__ = [
    "concatenate_heads",
    "create_qkv_heads",
    "create_qkv_heads_from_separate_tensors",
    "nlp_concat_heads",
    "nlp_concat_heads_boltz",
    "nlp_concat_heads_decode",
    "nlp_create_qkv_heads",
    "nlp_create_qkv_heads_boltz",
    "nlp_create_qkv_heads_decode",
    "nlp_create_qkv_heads_falcon7b",
    "nlp_create_qkv_heads_segformer",
    "nlp_create_qkv_heads_vit",
    "nlp_kv_cache_load_slice",
    "paged_fill_cache",
    "paged_fused_update_cache",
    "paged_update_cache",
    "rotary_embedding",
    "rotary_embedding_hf",
    "rotary_embedding_llama",
    "rotary_embedding_llama_fused_qk",
    "rotate_half",
    "split_query_key_value_and_split_heads",
]
