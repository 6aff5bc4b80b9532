"""Reductions: which axes they cover, and sums and moments along them, accumulated in 64 bits."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from opreg import tuned
from opreg.tensor import Array, DataType, Dims, Held, ceil_div, integers, round_up
from opreg.tensor.packed import BLOCK, dense, new, rows_of, widened

if TYPE_CHECKING:
    from opreg.tuned.rows import Rows

Axes: TypeAlias = tuple[int, ...]
Dim: TypeAlias = int | Sequence[int] | None

WORTH_A_LOOP = 1 << 13  # elements. NumPy is through fewer before a tuned loop has begun.
_PART = 1 << 16  # elements, of a reduction with too few results to share among cores
_WIDEST = 1024  # columns whose figures stay in the first cache
_KINDS = np.add, np.multiply, np.maximum, np.minimum, None  # as `tuned.reductions` numbers them, with moments last


def listed(dim: Dim) -> Dims:
    """`dim` as a tuple, which is empty for every dimension."""
    return () if dim is None else integers(dim if isinstance(dim, Sequence) else [dim], "dim")


def wide(values: Held) -> type[np.generic]:
    """The type to accumulate in: long sums of floats stay accurate, and those of 32-bit integers exact."""
    return np.float64 if values.dtype.kind == "f" else np.int64


class _Run(NamedTuple):
    """Neighbouring axes as the middle one of `[outer, length, inner]`, and how a loop cuts that."""

    outer: int
    length: int
    inner: int
    span: int
    strip: int
    axis: int  # the first of them
    dims: Dims  # once they are reduced to one element for each part
    is_all: bool  # whether that leaves nothing more to reduce

    @property
    def items(self) -> int:
        return self.outer * self.dims[self.axis] * ceil_div(self.inner, self.strip)

    def rows(self, values: Held) -> Held:
        width = self.inner if self.inner > 1 else self.length
        return dense(values if values.shape[-1] == width else values.reshape(-1, width))


@functools.lru_cache(maxsize=256)
def _longest_run(dims: Dims, axes: Axes, in_parts: bool = True) -> _Run:
    neighbours = itertools.groupby(range(len(dims)), lambda axis: axis in axes or dims[axis] == 1)
    runs = ([axis for axis in run if axis in axes] for _, run in neighbours)
    run = max(filter(None, runs), key=lambda run: math.prod(dims[axis] for axis in run))
    first, end, cores = run[0], run[-1] + 1, tuned.threads.CORES
    outer, length, inner = map(math.prod, (dims[:first], dims[first:end], dims[end:]))
    span = _PART if inner == 1 else _PART // inner if in_parts and outer * inner < _WIDEST else length
    parts, strips = ceil_div(length, span), ceil_div(inner, _WIDEST)
    strip = round_up(ceil_div(inner, round_up(strips, cores) if outer * parts < 2 * cores else strips), BLOCK)
    left = (*dims[:first], parts, *(1,) * (end - first - 1), *dims[end:])
    return _Run(outer, length, inner, span, strip, first, left, all(left[axis] == 1 for axis in axes))


def _suits_a_loop(values: Held, axes: Axes) -> bool:
    return values.size >= WORTH_A_LOOP and values.dtype == np.float32 and any(values.shape[axis] > 1 for axis in axes)


def _down_columns(step: np.ufunc | None, values: Held, run: _Run, scale: float, out: Rows, squares: Rows) -> None:
    loops, x, team = tuned.reductions, run.rows(values), tuned.threads.team_for(values.size)
    loop, cut = loops.down_columns(_KINDS.index(step)), loops.Cut(run.length, run.span, run.strip)
    loop(rows_of(x), cut, scale, out, squares, 0, run.items, team)


def _in_parts(step: np.ufunc | None, values: Held, run: _Run) -> Array:
    """For each part its result, or with no `step` its mean and its sum of squared distances from that."""
    count, rows = 1 if step else 2, run.outer * run.dims[run.axis]
    if run.inner == 1:
        x, figures, loop = run.rows(values), np.empty((count, rows)), tuned.reductions.along_rows(_KINDS.index(step))
        loop(rows_of(x), run.span, figures, 0, rows, tuned.threads.team_for(values.size))
        return figures.reshape(count, *run.dims)
    figures = np.empty((count, rows, round_up(run.inner, BLOCK)))
    planes = [tuned.rows.Rows(each.ctypes.data, each[0].nbytes, run.inner, 64, 0) for each in figures]
    _down_columns(step, values, run, 1, planes[0], planes[-1])
    return figures[..., : run.inner].reshape(count, *run.dims)


def _room(dims: Dims, dtype: DataType) -> Held:
    """For a result that a loop may cut into other rows than a block float's."""
    return new(dims, dtype if dtype is DataType.BFLOAT16 else DataType.FLOAT32)


def reduced(step: np.ufunc, values: Held, axes: Axes, scale: float = 1, dtype: DataType | None = None) -> Any:
    """The sum, product, maximum or minimum over `axes`, which are kept, times `scale`.

    With a `dtype` it may come already rounded and packed for a tensor of that.
    """
    if _suits_a_loop(values, axes):
        run = _longest_run(values.shape, axes)
        if dtype and run.inner > 1 and run.is_all:  # perhaps nearly as large as `values`
            target = rows_of(out := _room(run.dims, dtype), run.inner)
            _down_columns(step, values, run, scale, target, target)
            return out
        values = _in_parts(step, values, run)[0]
        if run.is_all:
            return values * scale
    result = step.reduce(widened(values), axes, wide(values), keepdims=True)
    return result if scale == 1 else result * scale


def total(values: Held, axes: Axes, scale: float = 1, dtype: DataType | None = None) -> Any:
    return reduced(np.add, values, axes, scale, dtype)


def average(values: Held, axes: Axes, scale: float = 1, dtype: DataType | None = None) -> Any:
    count = math.prod(values.shape[axis] for axis in axes)
    if count and values.dtype.kind == "f":
        return total(values, axes, scale / count, dtype)
    return np.divide(total(values, axes, scale), count)  # a whole quotient must not fall just short


def extreme(largest: bool, values: Held, axes: Axes, scale: float = 1, dtype: DataType | None = None) -> Any:
    """The maximum or minimum of `values * scale`."""
    return reduced(np.maximum if largest == (scale >= 0) else np.minimum, values, axes, scale, dtype)


def moments(values: Held, axes: Axes, correction: bool = False) -> tuple[Any, Any]:
    """The mean and the variance. Parts are combined as Chan, Golub and LeVeque showed."""
    count = math.prod(values.shape[axis] for axis in axes)
    if _suits_a_loop(values, axes):
        run = _longest_run(values.shape, axes)
        means, squares = _in_parts(None, values, run)
        sizes = np.minimum(run.span, np.arange(run.length, 0, -run.span)).reshape(
            -1, *(1,) * (values.ndim - run.axis - 1)
        )
        mean = total(means * sizes, axes) / count
        squares += sizes * np.square(means - mean)
    else:
        mean = np.divide(total(values, axes), count)
        squares = np.square(values - mean)
    return mean, np.divide(total(squares, axes), count - correction if count else 0)


def running(step: np.ufunc, values: Held, axis: int, reverse: bool, dtype: DataType) -> Held:
    """The running sum or product, from the far end if `reverse`. It may come rounded and packed for `dtype`."""
    if step is np.add and _suits_a_loop(values, (axis,)):
        run, loops = _longest_run(values.shape, (axis,), False), tuned.reductions
        x, out = run.rows(values), _room(values.shape, dtype)
        cut, items = loops.Cut(run.length, run.length, run.strip), run.outer * ceil_div(run.inner, run.strip)
        team = tuned.threads.team_for(x.size)
        loops.running_sums(rows_of(x), cut, run.inner == 1, reverse, rows_of(out, x.shape[-1]), 0, items, team)
        return out
    order = (*[slice(None)] * axis, slice(None, None, -1 if reverse else 1))
    return step.accumulate(widened(values)[order], axis, wide(values))[order]
