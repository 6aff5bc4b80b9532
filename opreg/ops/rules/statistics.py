"""Reductions: which axes they cover, and sums and moments along them, accumulated in 64 bits."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from opreg.tensor import Array, Dims, integers

Axes: TypeAlias = tuple[int, ...]
Dim: TypeAlias = int | Sequence[int] | None


def listed(dim: Dim) -> Dims:
    """`dim` as a tuple, which is empty for every dimension."""
    return () if dim is None else integers(dim if isinstance(dim, Sequence) else [dim], "dim")


def wide(values: Array) -> type[np.generic]:
    """The type to accumulate in: long sums of floats stay accurate, and those of 32-bit integers exact."""
    return np.float64 if values.dtype.kind == "f" else np.int64


def total(values: Array, axes: Axes) -> Any:
    return np.add.reduce(values, axes, wide(values), keepdims=True)


def average(values: Array, axes: Axes) -> Any:
    return np.divide(total(values, axes), math.prod(values.shape[axis] for axis in axes))


def variance(values: Array, axes: Axes, correction: bool = False) -> Any:
    count = math.prod(values.shape[axis] for axis in axes)
    return np.divide(total(np.square(values - average(values, axes)), axes), count - correction if count else 0)


def deviation(values: Array, axes: Axes, correction: bool = False) -> Any:
    return np.sqrt(variance(values, axes, correction))


def running(step: np.ufunc, values: Array, axis: int, reverse: bool) -> Array:
    """The running sum or product, from the far end if `reverse`."""
    order = (*[slice(None)] * axis, slice(None, None, -1 if reverse else 1))
    return step.accumulate(values[order], axis, wide(values))[order]
