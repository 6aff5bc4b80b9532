"""Reading and writing the slices that an index tensor names.

Both ops see `x` as `[*batch, *rows, *rest]`, where `rows` are the `span` dimensions from `dim` on, counted through as
if they were one. `index` is `[*batch, n]`, and broadcasts over `batch`. An index out of range is an error.
"""

from __future__ import annotations

import math
from typing import Any, Literal

import numpy as np

from opreg.decorators import register_operation
from opreg.errors import OpError
from opreg.launch import device_of
from opreg.ops import attention, eltwise
from opreg.ops import movement as low
from opreg.ops.rules import checks
from opreg.tensor import TILE_SIZE, Array, DataType, Dims, Layout, Tensor
from opreg.ttir.layouts import as_dtype, in_rows, tiled
from opreg.ttir.movement import broadcast_to, pad

__all__ = ["put", "take"]

LONGEST_ROW = 1 << 16  # that is sure to fit in L1, as a reshape in row-major layout needs


def _parts(x: Tensor, index: Tensor, dim: int, span: int) -> tuple[Dims, Dims, Dims]:
    """The batch, the rows and the rest of `x`."""
    device_of([x, index])
    dims = x.spec.dims
    axis = checks.axis(dim, len(dims))
    if not 0 < span <= len(dims) - axis:
        raise OpError(f"span is {span}, and must be from 1 to {len(dims) - axis} for dim {dim} of {list(dims)}")
    if index.dtype not in checks.INDICES or not 0 < len(index.shape) <= axis + 1:
        raise OpError(f"index must be int32 or uint32, of rank 1 to {axis + 1}; got {index.spec}")
    return dims[:axis], dims[axis : axis + span], dims[axis + span :]


def _for_each_element(index: Tensor, batch: Dims, rest: Dims) -> Tensor:
    """The card wants an index for each element, and not for each slice."""
    return broadcast_to(low.reshape(index, (*index.shape, *[1] * len(rest))), (*batch, index.shape[-1], *rest))


def _divided(index: Tensor, width: int) -> tuple[Tensor, Tensor]:
    index = as_dtype(tiled(index), DataType.INT32)
    return eltwise.div(index, width, rounding_mode="trunc"), eltwise.remainder(index, width)


def _flat(x: Array, index: Array, dim: int, span: int) -> tuple[Array, tuple[Array, ...]]:
    """For the goldens: `x` with one dimension of rows, and a NumPy index into it."""
    dim %= x.ndim
    batch = np.indices((*x.shape[:dim], 1), sparse=True)[:-1]
    return x.reshape(*x.shape[:dim], -1, *x.shape[dim + span :]), (*batch, index.astype(int))


def _take_golden(x: Array, index: Array, dim: int, span: int) -> Any:
    flat, places = _flat(x, index, dim, span)
    return flat[places]


@register_operation("ttir.take", golden=_take_golden, pure=True, writes=())
def take(x: Tensor, index: Tensor, dim: int = 0, span: int = 1) -> Tensor:
    """`result[*batch, i] = x[*batch, index[*batch, i]]`, counting through the `span` dimensions from `dim` as one.

    It lowers to `ttnn.embedding` for a table of bfloat16, and otherwise to `ttnn.gather`.
    """
    batch, rows, rest = _parts(x, index, dim, span)
    count, index = index.shape[-1], tiled(index)
    if span > 1 and not rest and count < TILE_SIZE * math.prod(rows[:-1]):
        # Laid out as one row, `x` would be padded to the height of a tile. It takes less to pick whole rows first.
        row, column = _divided(index, rows[-1])
        return low.reshape(take(take(x, row, len(batch), span - 1), low.unsqueeze(column, -1), -1), (*batch, count))
    x, index = low.reshape(x, (*batch, math.prod(rows), *rest)), as_dtype(index, DataType.UINT32)
    if x.dtype is DataType.BFLOAT16 and not batch and len(rest) == 1:
        return attention.embedding(in_rows(index), x, layout=Layout.TILE)
    if not batch and not rest:
        return low.reshape(take(low.unsqueeze(x, 0), index, 1), [count])
    return low.gather(tiled(x), len(batch), _for_each_element(index, batch, rest))


def _put_golden(x: Array, index: Array, src: Array, dim: int, span: int, reduce: str | None) -> Any:
    flat, places = _flat(x.astype(np.float64), index, dim, span)
    if reduce:
        getattr(np, reduce).at(flat, places, src)
    else:
        flat[places] = src
    return flat.reshape(x.shape)


@register_operation("ttir.put", golden=_put_golden, pure=True, writes=())
def put(
    x: Tensor, index: Tensor, src: Tensor, dim: int = 0, span: int = 1, reduce: Literal["add", "multiply"] | None = None
) -> Tensor:
    """A copy of `x` with `src` in the places that `ttir.take` reads. The last write to a place wins, unless `reduce`.

    It lowers to `ttnn.scatter`.
    """
    batch, rows, rest = _parts(x, index, dim, span)
    checks.require_shape("src", src.spec, *batch, index.shape[-1], *rest)
    count, size = index.shape[-1], math.prod(rows)
    if span > 1 and not rest and size > LONGEST_ROW and count * (count + rows[-1]) < TILE_SIZE * size:
        # Pick each write's row, and give it all the writes that are meant for that row. The rest go to a spare column.
        row, column = _divided(index, rows[-1])
        is_meant = eltwise.eq(low.unsqueeze(row, -1), low.unsqueeze(row, -2))
        picked = pad(take(x, row, len(batch), span - 1), [(0, 1)])
        sources = broadcast_to(low.unsqueeze(src, -2), (*batch, count, count))
        picked = put(picked, eltwise.where(is_meant, low.unsqueeze(column, -2), rows[-1]), sources, -1, 1, reduce)
        return put(x, row, picked[..., :-1], len(batch), span - 1)
    flat = low.reshape(in_rows(x), (*batch, size, *rest))
    places = _for_each_element(in_rows(index), batch, rest)
    return tiled(low.reshape(low.scatter(flat, len(batch), places, in_rows(src), reduce=reduce), x.spec.dims))
