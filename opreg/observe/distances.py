"""How far one result of a launch is from another, judged on a sample of its rows."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from opreg.device.patches import Patch
from opreg.tensor import Array, DataType, Packed, Shards

ELEMENTS, ROWS = 1 << 12, 8  # a sample has at least so many of each, if the tensor has
MASKED = -1e3  # a value below this, and a hundred times the size of the highest, stands for minus infinity


class Distance(NamedTuple):
    error: float = 0.0  # the norm of the difference, over that of the reference
    correlation: float = 1.0


def samples(*results: Any, whole: bool = False) -> list[Array]:
    """The same rows of each result, from every device. Of a `Patch`, those are rows of what it writes."""
    if not whole and {*map(type, results)} <= {np.ndarray, Packed} and results[0].ndim and _is_finite(results[0]):
        return [_rows(each, 1) for each in results]
    coords = next((list(each) for each in results if isinstance(each, Shards)), [None])
    pieces = [[piece for coord in coords for piece in _pieces(each, coord)] for each in results]
    whole = whole or not all(map(_is_finite, pieces[0]))  # an overflow in one element must not be missed
    taken = [[_rows(piece, 0 if whole else len(each)) for piece in each] for each in pieces]
    if len({each.shape[-1] for each in taken[0]}) > 1:
        taken = [[piece.reshape(1, -1).T for piece in each] for each in taken]
    return [each[0] if len(each) == 1 else np.concatenate(each) for each in taken]


def _pieces(result: Any, coord: Any) -> list[Any]:
    result = result[coord] if isinstance(result, Shards) else result
    pieces = [each.values for each in result.flattened()] if type(result) is Patch else [result]
    return [each if type(each) is Packed else np.atleast_1d(np.asarray(each, np.float32)) for each in pieces]


def _is_finite(values: Any) -> bool:
    if type(values) is not Packed:
        return bool(np.isfinite(values).all())
    if values.format is not DataType.BFLOAT16:
        return True
    return bool(values.codes.view(np.int16).max() < 0x7F80 and values.codes.max() < 0xFF80)


def _rows(values: Any, shares: int) -> Array:
    total, width = math.prod(values.shape[:-1]), values.shape[-1]
    count = max(ROWS, ELEMENTS // (width or 1)) // (shares or 1) + 1
    rows = _scattered(total, count) if shares and count < total else slice(None)
    if type(values) is Packed:
        return np.asarray(Packed(values.codes.reshape(total, -1)[rows], values.format, width))
    return np.asarray(values.reshape(total, width)[rows])


@functools.lru_cache(maxsize=256)
def _scattered(total: int, count: int) -> Array:
    """By the golden ratio, so that no period of heads or pixels falls in step."""
    return np.unique((np.arange(1, count + 1) * 0.6180339887 % 1 * total).astype(np.intp))


@np.errstate(all="ignore")
def error(got: Array, want: Array) -> float:
    """That of `distance`, sooner if the values are ordinary."""
    y, difference = want.ravel(), (got - want).ravel()
    is_ordinary = 1e-20 < (size := y @ y) < 1e30 and (apart := difference @ difference) < 1e30
    if is_ordinary and ((lowest := y.min()) > MASKED or lowest > -100 * y.max()):
        return math.sqrt(apart / size)
    return distance(got, want).error


@np.errstate(all="ignore")
def distance(got: Array, want: Array) -> Distance:
    """Elements that `want` masks, or has no number for, do not count. If `got` has lost another, it is infinite."""
    x, y = got.astype(np.float64).ravel(), want.astype(np.float64).ravel()
    if y.size and not (y.min() > MASKED and y.max() < 1e30):
        is_number = np.abs(y) < 1e30
        is_open = is_number & (y > min(MASKED, -100 * y.max(where=is_number, initial=0)))
        x, y = (each[is_open if is_open.any() else is_number] for each in (x, y))
    apart = _dot(difference := x - y, difference)
    if not math.isfinite(apart):
        return Distance(math.inf, 0.0)
    if not apart:
        return Distance()
    relative = math.sqrt(apart / (_dot(y, y) or apart))
    x -= x.sum() / x.size
    y -= y.sum() / y.size
    spread = math.sqrt(_dot(x, x) * _dot(y, y))
    return Distance(relative, _dot(x, y) / spread if spread else 1.0)


def _dot(x: Array, y: Array) -> float:
    return float(np.einsum("i,i", x, y))  # for float64, BLAS would wake threads which spin on the loops' cores
