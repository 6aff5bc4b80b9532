"""Ops that pick elements by index. An element that is picked several times gets the sum of their cotangents."""

from __future__ import annotations

import math
from collections.abc import Sequence

from opreg.errors import OpError
from opreg.gradients.declaring import derivative, derivatives, equivalent
from opreg.gradients.tensors import cast, filled, in_corner, in_rows, placed, plain, positions, shaped, stretched, ttnn
from opreg.tensor import TILE_SIZE, DataType, Tensor, round_up


def _scattered(g: Tensor, x: Tensor, dim: int, index: Tensor) -> Tensor:
    if not x.spec.dims:
        return g
    return ttnn.scatter_add(in_rows(filled(g, x.spec.dims, 0)), dim, in_rows(index), in_rows(g))


def _gathered(x: Tensor, dim: int, index: Tensor) -> Tensor:
    """`ttnn.gather`, for any rank, layout and type of index."""
    values, places = (shaped(plain(each), (1, *each.shape)) for each in (x, cast(index, DataType.UINT32)))
    return shaped(ttnn.gather(values, dim % len(x.shape) + 1, places), index.spec.dims)


derivatives(ttnn.gather, _scattered, ignores=["sparse_grad"], as_given=True)
derivatives(
    ttnn.scatter,
    lambda g: g,
    None,
    None,
    lambda g, x, dim, index, source: in_corner(_gathered(g, dim, index), source.spec.dims),
    as_given=True,
)


@equivalent(ttnn.scatter)
def _scatter(x: Tensor, dim: int, index: Tensor, source: Tensor, *, reduce: str | None) -> Tensor | None:
    """As a sum. Of several elements that are written to one place, the last stays."""
    if reduce == "multiply":
        raise OpError("there is no gradient with reduce='multiply'")
    if reduce == "add":
        return None
    turns = stretched(positions(x, index.spec.dims, dim) + 1, index.spec.dims)
    last = plain(ttnn.scatter(in_rows(filled(turns, x.spec.dims, 0)), dim, in_rows(index), in_rows(turns)))
    stays = ttnn.where(_gathered(last, dim, index) == turns, in_corner(plain(source), index.spec.dims), 0)
    return ttnn.scatter_add(in_rows(ttnn.where(last, 0, plain(x))), dim, in_rows(index), in_rows(stays))


@derivative(ttnn.topk, ttnn.sort, ignores=["k", "largest", "sorted", "descending", "stable"], as_given=True)
def _ordered(g: Sequence[Tensor], x: Tensor, *, dim: int, result: Sequence[Tensor]) -> Tensor:
    return _scattered(g[0], x, dim, result[1])


def _by_table(g: Tensor, indices: Tensor, table: Tensor) -> Tensor:
    """The card takes indices in runs of 32, so more of them pick the first row, and add zeros to it."""
    count, room = indices.spec.volume, round_up(indices.spec.volume, TILE_SIZE)
    indices, rows = shaped(in_rows(indices), (1, count)), shaped(cast(g, DataType.BFLOAT16), (1, 1, count, g.shape[-1]))
    table = table if len(table.shape) > 1 else shaped(table, (1, *table.shape))
    return ttnn.embedding_bw(ttnn.pad(indices, [(0, room - count)], 0), table, placed(rows, 2, 0, room))


def _by_rows(g: Tensor, indices: Tensor) -> Tensor:
    return ttnn.embedding(indices, shaped(g, g.spec.dims[-2:]))


derivatives(ttnn.embedding, None, _by_table, ignores=["embeddings_type", "layout", "padding_idx"], as_given=True)
derivatives(ttnn.embedding_bw, None, None, _by_rows, as_given=True)
derivatives(
    [ttnn.index_fill, ttnn.index_fill_new],
    lambda g, x, dim, index, _: ttnn.index_fill(in_rows(g), dim, index, 0.0),
    as_given=True,
)


@equivalent(ttnn.moreh_getitem, as_given=True)
def _getitem(x: Tensor, indices: Sequence[Tensor], dims: Sequence[int]) -> Tensor:
    """The indexed dimensions as one, and the indices as places in that."""
    first, count = dims[0] % len(x.shape), indices[0].spec.volume
    before, after = math.prod(x.spec.dims[:first]), math.prod(x.spec.dims[first + len(dims) :])
    places = filled(x, (count, 1), 0, DataType.INT32)
    for index, size in zip(indices, x.spec.dims[first:], strict=False):
        places = places * size + ttnn.remainder(shaped(plain(index), (count, 1)), size)
    rows = shaped(plain(x), (before, x.spec.volume // (before * after), after))
    return _gathered(rows, 1, stretched(places, (before, count, after)))
