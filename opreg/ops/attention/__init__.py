"""Attention, and what surrounds it in a transformer: embeddings, heads, rotary positions and caches."""

from opreg.ops.attention.caches import fill_cache, update_cache
from opreg.ops.attention.embedding import EmbeddingsType, embedding
from opreg.ops.attention.scores import SDPAProgramConfig

__all__ = ["EmbeddingsType", "SDPAProgramConfig", "embedding", "fill_cache", "update_cache"]
