"""Distributing tensors over a mesh, and collectives."""

__all__: list[str] = []
