"""Softmax and the norms on the host, for the families that have them: operands cut into rows for the tuned loops."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opreg import tuned
from opreg.tensor import Array, DataType, Held
from opreg.tensor.formats import round_in_place
from opreg.tensor.packed import dense, new, rows_of, widened

_BFLOAT16, _FLOAT32 = DataType.BFLOAT16, DataType.FLOAT32
_NO_MASKS, _NO_STATISTICS = np.empty(0, np.intp), np.empty((2, 0), np.float32)


def optional_rows(values: Held | None, width: int | None = None) -> Any:
    return tuned.normalization.ABSENT if values is None else rows_of(values, width)


def along(axis: int, function: Callable[..., Held], dtype: DataType, *operands: Held) -> Held:
    """`function(dtype, *operands)`, which works along the last axis, along another."""
    dims = operands[0].shape
    if axis == len(dims) - 1:
        return function(dtype, *operands)
    folded = math.prod(dims[:axis]), dims[axis], math.prod(dims[axis + 1 :])
    turned = np.asarray(function(_FLOAT32, *(widened(each).reshape(folded).mT for each in operands)))
    result = np.asarray(dense(turned.mT)).reshape(dims)
    if dtype is _BFLOAT16:
        round_in_place(result, dtype)
    return result


def softmax(
    dtype: DataType, x: Held, scale: float = 1.0, masks: Held | None = None, mask_of_row: Array = _NO_MASKS,
    ceiling: float = math.inf, log: bool = False,
) -> Held:  # fmt: skip
    """`tuned.normalization.softmax` along the last axis, as a tensor of `dtype` stores it."""
    x, masks, out = dense(x), None if masks is None else dense(masks), new(x.shape, dtype)
    if size := x.size:
        operands = rows_of(x), scale, optional_rows(masks), mask_of_row, ceiling, log
        target, team = rows_of(out, None, dtype is _BFLOAT16), tuned.threads.team_for(4 * size)
        tuned.normalization.softmax(*operands, target, 0, size // x.shape[-1], team)
    return out


def softmax_gradient(dtype: DataType, y: Held, grad: Held, scale: float, log: bool) -> Held:
    y, grad, out = dense(y), dense(grad), new(y.shape, dtype)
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
    x, residual, out = dense(x), None if residual is None else dense(residual), new(x.shape, dtype)
    weight, bias = _float32(weight), _float32(bias)
    if size := x.size:
        tuned.normalization.normalize(
            rows_of(x, width), optional_rows(residual, width), optional_rows(weight, width), optional_rows(bias, width),
            groups, epsilon, centre, rows_of(out, width, dtype is _BFLOAT16), statistics,
            0, size // width, tuned.threads.team_for(2 * size),
        )  # fmt: skip
    return out


def _float32(values: Held | None) -> Array | None:
    return None if values is None else np.ascontiguousarray(values, np.float32)
