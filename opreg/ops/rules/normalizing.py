"""Softmax and the norms on the host, for the families that have them: operands cut into rows for the tuned loops."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opreg import tuned
from opreg.tensor import Array, DataType, Held, Packed, ceil_div, round_up
from opreg.tensor.packed import BLOCK, dense, room, rows_of, turned

_BFLOAT16, _FLOAT32 = DataType.BFLOAT16, DataType.FLOAT32
_NO_MASKS, _NO_STATISTICS = np.empty(0, np.intp), np.empty((2, 0), np.float32)


def _optional(values: Held | None, width: int | None = None) -> Any:
    return tuned.normalization.ABSENT if values is None else rows_of(values, width)


def along(axis: int, function: Callable[..., Held], dtype: DataType, *operands: Held) -> Held:
    """`function(dtype, *operands)`, which works along the last axis, along another."""
    if axis == operands[0].ndim - 1:
        return function(dtype, *operands)
    return _swapped(function(dtype if dtype is _BFLOAT16 else _FLOAT32, *(_swapped(x, axis) for x in operands)), axis)


def _swapped(values: Held, axis: int) -> Held:
    dims = list(values.shape)
    dims[axis], dims[-1] = dims[-1], dims[axis]
    return turned(dense(values), axis, room(tuple(dims), _BFLOAT16 if type(values) is Packed else _FLOAT32))


def softmax(
    dtype: DataType, x: Held, scale: float = 1.0, masks: Held | None = None, mask_of_row: Array = _NO_MASKS,
    ceiling: float = math.inf, log: bool = False,
) -> Held:  # fmt: skip
    """`tuned.normalization.softmax` along the last axis, as a tensor of `dtype` stores it."""
    x, masks, out = dense(x), None if masks is None else dense(masks), room(x.shape, dtype)
    if size := x.size:
        operands = rows_of(x), scale, _optional(masks), mask_of_row, ceiling, log
        target, team = rows_of(out, None, dtype is _BFLOAT16), tuned.threads.team_for(4 * size)
        tuned.normalization.softmax(*operands, target, 0, size // x.shape[-1], team)
    return out


def softmax_gradient(dtype: DataType, y: Held, grad: Held, scale: float, log: bool) -> Held:
    y, grad, out = dense(y), dense(grad), room(y.shape, dtype)
    if size := y.size:
        target, team = rows_of(out, None, dtype is _BFLOAT16), tuned.threads.team_for(2 * size)
        tuned.normalization.softmax_gradient(
            rows_of(y), rows_of(grad), scale, log, target, 0, size // y.shape[-1], team
        )
    return out


def normalize(
    dtype: DataType, x: Held, residual: Held | None, weight: Held | None, bias: Held | None, width: int,
    epsilon: float, centre: bool, groups: int = 1, statistics: Array = _NO_STATISTICS,
) -> Held:  # fmt: skip
    """`tuned.normalization.normalize` of each run of `width` elements, as a tensor of `dtype` stores it."""
    x, residual, out = (
        dense(x, width),
        None if residual is None else dense(residual, width),
        room(x.shape, dtype, width),
    )
    weight, bias, out = _float32(weight), _float32(bias), room(x.shape, dtype, width)
    if size := x.size:
        tuned.normalization.normalize(
            rows_of(x, width), _optional(residual, width), _optional(weight, width), _optional(bias, width),
            groups, epsilon, centre, rows_of(out, width, dtype is _BFLOAT16), statistics,
            0, size // width, tuned.threads.team_for(2 * size),
        )  # fmt: skip
    return out


def normalize_gradient(
    dtype: DataType | None, grad: Held, x: Held, statistics: Array, weight: Held | None, groups: int,
    of_parameters: bool,
) -> tuple[Held | None, Array]:  # fmt: skip
    """A layer norm's gradient as a tensor of `dtype`, if any, and parts to sum for those of weight and bias.

    `statistics` has the mean and the reciprocal deviation of each run of elements.
    """
    loops, weight, count = tuned.normalization, _float32(weight), statistics.shape[1]
    width, items = x.size // max(count, 1), ceil_div(count, groups * loops.BAND) * groups
    grad, x, out = dense(grad, width), dense(x, width), None if dtype is None else room(x.shape, dtype, width)
    parts = np.zeros((2, items, width * of_parameters), np.float32)
    if x.size:
        loops.normalize_gradient(
            rows_of(grad, width), rows_of(x, width), statistics, _optional(weight, width), groups,
            _optional(out, width), rows_of(parts[0]), rows_of(parts[1]), 0, items, tuned.threads.team_for(4 * x.size),
        )  # fmt: skip
    return out, parts


def standardize(dtype: DataType, x: Held, width: int, height: int, terms: Sequence[Any], mask: int = -1) -> Held:
    """`tuned.normalization.standardize` of rows of `width`. Its four `terms` broadcast to `[tables, width or 1]`."""
    x, out, (count, columns) = dense(x, width), room(x.shape, dtype, width), np.broadcast(*terms).shape
    planes = np.zeros((len(terms), count, round_up(columns, BLOCK)), np.float32)
    for plane, term in zip(planes, terms, strict=True):
        plane[:, : columns if columns > 1 else BLOCK] = term
    if size := x.size:
        tables = np.ascontiguousarray(planes.reshape(len(terms), count, -1, BLOCK).transpose(1, 2, 0, 3))
        target, team = rows_of(out, width, dtype is _BFLOAT16), tuned.threads.team_for(size)
        tuned.normalization.standardize(rows_of(x, width), tables, height, mask, target, 0, size // width, team)
    return out


def _float32(values: Held | None) -> Array | None:
    return None if values is None else np.ascontiguousarray(values, np.float32)
