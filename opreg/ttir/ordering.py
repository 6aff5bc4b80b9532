"""Ops that rank elements. Each gives int32 indices."""

from __future__ import annotations

from typing import Any

import numpy as np

from opreg.decorators import register_operation
from opreg.ops import eltwise, reduction
from opreg.ops.rules import checks
from opreg.tensor import Array, DataType, Tensor
from opreg.ttir.indexing import take
from opreg.ttir.layouts import as_dtype, in_rows, tiled
from opreg.ttir.movement import reorder

__all__ = ["argmax", "argsort"]


@register_operation("ttir.argmax", golden=lambda x, dim: np.argmax(x, dim), pure=True, writes=())
def argmax(x: Tensor, dim: int = -1) -> Tensor:
    """The index of the first maximum along `dim`. NaN is largest."""
    axis = checks.axis(dim, len(x.shape))
    x = reorder(x, [*(each for each in range(len(x.shape)) if each != axis), axis])
    return as_dtype(reduction.argmax(tiled(x) if x.dtype.is_float else in_rows(x), -1), DataType.INT32)


def _argsort_golden(x: Array, descending: bool) -> Any:
    return np.lexsort((-x.astype(np.float64), x == x)) if descending else np.argsort(x, stable=True)


@register_operation("ttir.argsort", golden=_argsort_golden, pure=True, writes=())
def argsort(x: Tensor, descending: bool = False) -> Tensor:
    """The indices that sort each row. Equal elements keep their order, and NaN is largest.

    The card sorts no 32-bit integers, so they are sorted twice: by their low 16 bits, and then by their high ones.
    """

    def order_of(keys: Tensor) -> Tensor:
        return as_dtype(reduction.sort(keys, -1, descending, True)[1], DataType.INT32)

    x = tiled(x)
    if x.dtype not in checks.INDICES:
        return order_of(x)
    by_low = order_of(as_dtype(eltwise.bitwise_and(x, 0xFFFF), DataType.UINT16))
    high = eltwise.bitwise_right_shift(take(x, by_low, -1), 16)
    high = eltwise.add(high, 0x8000) if x.dtype is DataType.INT32 else high
    return take(by_low, order_of(as_dtype(high, DataType.UINT16)), -1)
