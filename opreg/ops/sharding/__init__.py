"""Sharding a tensor over the cores of one chip."""

__all__: list[str] = []
