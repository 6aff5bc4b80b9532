"""Shapes: broadcasting them, and bringing values to one."""

from __future__ import annotations

from itertools import zip_longest
from typing import Any, cast

import numpy as np

from opreg.calls import thread
from opreg.errors import OpError
from opreg.tensor import Array, DataType, Dims, Packed, quantize
from opreg.tensor.packed import BLOCK, H, bfloat16_codes, is_packed, new


def unchanged(values: H) -> H:
    return values


def resized(values: H, dims: Dims, fill: float = 0) -> H | Array:
    """`values` cut to `dims`, or extended with `fill`. This is how a call brings padding into the shape."""
    ranked = values.reshape((1,) * (len(dims) - values.ndim) + values.shape)
    index: tuple[Any, ...] = (*(0,) * (ranked.ndim - len(dims)), *map(slice, dims))
    kept: Any = ranked[index] if dims else np.asarray(ranked[index])
    return cast(H, kept) if kept.shape == dims else surrounded(kept, dims, tuple(map(slice, kept.shape)), fill)


def surrounded(values: H, dims: Dims, inside: tuple[slice, ...], fill: Any) -> H | Array:
    """A tensor of `dims` that has `values` at `inside`, and `fill` around them."""
    filler = np.array(fill).astype(values.dtype)
    if not isinstance(values, Packed) or thread.is_ideal or quantize(filler, DataType.BFLOAT16) != filler:
        result = np.full(dims, filler)
        result[inside] = values
        return result
    columns = range(dims[-1])[inside[-1]]
    cuts_blocks = columns.start % BLOCK or (columns.stop % BLOCK and columns.stop < dims[-1])
    if (code := bfloat16_codes(filler)) or cuts_blocks or not is_packed(dims, values.format):
        whole: Any = Packed(np.full(dims, code), DataType.BFLOAT16, dims[-1])
    else:
        whole = new(dims, values.format, np.zeros)
    whole.write(inside, values)
    return cast(H, whole)


def broadcast(*shapes: Dims) -> Dims:
    """The shape that all of `shapes` stretch to."""
    sizes = [set(axis) - {1} for axis in zip_longest(*(dims[::-1] for dims in shapes), fillvalue=1)]
    for place, distinct in enumerate(sizes, 1):
        if len(distinct) > 1:
            raise OpError(
                f"shapes {' and '.join(str(list(dims)) for dims in shapes if dims)} do not broadcast: "
                f"dimension {-place} has sizes {sorted(distinct)}, and each must be the same or 1"
            )
    return tuple(max(distinct, default=1) for distinct in reversed(sizes))


def without_leading_ones(dims: Dims) -> Dims:
    return dims[next((axis for axis, size in enumerate(dims) if size != 1), len(dims)) :]
