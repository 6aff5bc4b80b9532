"""Shapes: broadcasting them, and bringing values to one."""

from __future__ import annotations

from itertools import zip_longest
from typing import Any

import numpy as np

from opreg.errors import OpError
from opreg.tensor import Array, Dims


def unchanged(values: Array) -> Array:
    return values


def resized(values: Array, dims: Dims, fill: float = 0) -> Array:
    """`values` cut to `dims`, or extended with `fill`. This is how a call brings padding into the shape."""
    values = values.reshape((1,) * (len(dims) - values.ndim) + values.shape)
    index: tuple[Any, ...] = (*(0,) * (values.ndim - len(dims)), *map(slice, dims), ...)
    kept: Array = values[index]
    if kept.shape == dims:
        return kept
    result = np.full(dims, np.array(fill).astype(values.dtype))
    result[tuple(map(slice, kept.shape))] = kept
    return result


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
