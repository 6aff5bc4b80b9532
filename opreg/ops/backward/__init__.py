"""Gradients, and the moreh training ops."""

__all__: list[str] = []
