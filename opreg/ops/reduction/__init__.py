"""Reductions, scans and sorting."""

__all__: list[str] = []
