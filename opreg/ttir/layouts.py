"""The layout changes that lowering adds."""

from __future__ import annotations

from opreg.launch import device_of
from opreg.ops.movement import to_layout
from opreg.tensor import Layout, Tensor


def tiled(x: Tensor) -> Tensor:
    device_of([x])
    return x if x.layout is Layout.TILE else to_layout(x, Layout.TILE)
