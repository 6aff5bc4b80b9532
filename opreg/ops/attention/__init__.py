"""Attention, embeddings and KV caches."""

__all__: list[str] = []
