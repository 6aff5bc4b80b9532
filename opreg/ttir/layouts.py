"""The changes of layout and dtype that lowering adds."""

from __future__ import annotations

from opreg.launch import device_of
from opreg.ops.eltwise import typecast
from opreg.ops.movement import to_layout
from opreg.tensor import DataType, Layout, Tensor


def tiled(x: Tensor) -> Tensor:
    device_of([x])
    if x.dtype is DataType.UINT8 and x.layout is not Layout.TILE:  # which the card does not tilize
        return typecast(to_layout(typecast(x, DataType.UINT16), Layout.TILE), DataType.UINT8)
    return x if x.layout is Layout.TILE else to_layout(x, Layout.TILE)


def in_rows(x: Tensor) -> Tensor:
    device_of([x])
    return x if x.layout is Layout.ROW_MAJOR else to_layout(x, Layout.ROW_MAJOR)


def as_dtype(x: Tensor, dtype: DataType) -> Tensor:
    return x if x.dtype is dtype else typecast(tiled(x), dtype)
