"""Ops that make tensors."""

__all__: list[str] = []
