"""Softmax and the norms."""

__all__: list[str] = []
