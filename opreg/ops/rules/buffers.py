"""Sizing circular buffers."""

from __future__ import annotations

from opreg.tensor import DataType, TensorSpec
from opreg.tensor.shape import DEFAULT_TILE


def tile_bytes(of: TensorSpec | DataType) -> int:
    """The size of one of a tensor's tiles, or of a 32×32 tile of a dtype."""
    return DEFAULT_TILE.get_tile_size(of) if isinstance(of, DataType) else of.tile.get_tile_size(of.dtype)
