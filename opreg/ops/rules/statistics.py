"""Sums and moments along axes, accumulated in 64 bits."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np

from opreg.tensor import Array

Axes: TypeAlias = tuple[int, ...]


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
