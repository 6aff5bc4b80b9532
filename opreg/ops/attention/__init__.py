"""Attention, and what surrounds it in a transformer: embeddings, heads, rotary positions and caches."""

from opreg.ops.attention.caches import fill_cache, update_cache
from opreg.ops.attention.delta_rule import (
    ChunkGdnFusedProgramConfig,
    ChunkGdnMonoProgramConfig,
    ChunkGdnPhasedProgramConfig,
    ChunkGdnWyInverse,
)
from opreg.ops.attention.embedding import EmbeddingsType, embedding
from opreg.ops.attention.pages import PagedCacheGeometryOverride
from opreg.ops.attention.scores import SDPAProgramConfig
from opreg.ops.attention.sparse import SparseKVFormat

__all__ = [
    "ChunkGdnFusedProgramConfig",
    "ChunkGdnMonoProgramConfig",
    "ChunkGdnPhasedProgramConfig",
    "ChunkGdnWyInverse",
    "EmbeddingsType",
    "PagedCacheGeometryOverride",
    "SDPAProgramConfig",
    "SparseKVFormat",
    "embedding",
    "fill_cache",
    "update_cache",
]
