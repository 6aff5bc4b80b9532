"""Ops that rearrange elements."""

__all__: list[str] = []
