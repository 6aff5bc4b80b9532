"""Reducing the middle axis of `[outer, count, inner]` in float64: one pair of loops for every kind of reduction.

Each lane keeps two figures, and a kind says how it takes in a value. A long axis is cut into parts of `span`, which the
caller combines. A pair of loops is compiled only when its kind is first used.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opreg.tuned import doubles, lanes
from opreg.tuned.doubles import wide
from opreg.tuned.jit import F32, ceil_div, entered, inlined, keep
from opreg.tuned.lanes import LANES, padded, where
from opreg.tuned.rows import Rows, address_of, get, get_as, put
from opreg.tuned.threads import shared

# A maximum's second figure is NaN if a value was. The moments' are the sums of the distances from the first value,
# and of their squares: a member is near enough to the mean that this cannot swamp the variance.
SUM, PRODUCT, MAXIMUM, MINIMUM, MOMENTS = range(5)
_NEUTRAL = np.array([0, 1, -np.inf, np.inf, 0], F32)


class Cut(NamedTuple):
    """How a reduction is cut into items."""

    length: int  # of the reduced axis
    span: int  # of a part of it
    strip: int  # columns of an item, in whole vectors


@inlined
def _taken(kind: int, first: Any, second: Any, values: Any, origin: Any) -> tuple[Any, Any]:
    x = wide(values)
    if kind == SUM:
        return first + x, second
    if kind == PRODUCT:
        return first * x, second
    if kind == MOMENTS:
        return first + (x - wide(origin)), second + (x - wide(origin)) * (x - wide(origin))
    return doubles.larger(x, first) if kind == MAXIMUM else doubles.smaller(x, first), doubles.nan_or(x, second)


@inlined
def _four_taken(kind: int, first: Any, second: Any, four: tuple[Any, ...], origin: Any) -> tuple[Any, Any]:
    """Widening is most of the work, so where float32 loses little or nothing, the four are first combined in that."""
    a, b, c, d = four
    if kind == SUM:
        return _taken(kind, first, second, (a + b) + (c + d), origin)
    if kind == PRODUCT:
        return _taken(kind, first, second, (a * b) * (c * d), origin)
    if kind == MOMENTS:
        for values in four:
            first, second = _taken(kind, first, second, values, origin)
        return first, second
    best = _better(kind, _better(kind, a, b), _better(kind, c, d))
    return _taken(kind, first, second, where((a == a) & (b == b) & ((c == c) & (d == d)), best, F32(np.nan)), origin)


@inlined
def _better(kind: int, a: Any, b: Any) -> Any:
    return where(a > b if kind == MAXIMUM else a < b, a, b)


@inlined
def _four(bits: int, x: Rows, row: int, column: int, down: int, across: int) -> tuple[Any, ...]:
    return (
        get_as(x, row, column, bits),
        get_as(x, row + down, column + across, bits),
        get_as(x, row + 2 * down, column + 2 * across, bits),
        get_as(x, row + 3 * down, column + 3 * across, bits),
    )


@inlined
def _whole(kind: int, first: Any, second: Any) -> tuple[float, float]:
    """The figures of all the lanes together."""
    if kind in (SUM, MOMENTS):
        return doubles.total(first), doubles.total(second)
    if kind == PRODUCT:
        return doubles.product(first), 0.0
    return doubles.highest(first) if kind == MAXIMUM else doubles.lowest(first), doubles.total(second)


@inlined
def _along(kind: int, bits: int, x: Rows, row: int, left: int, right: int, origin: Any) -> tuple[Any, Any]:
    first, second = wide(lanes.spread(_NEUTRAL[kind])), wide(0.0)
    rest = right - (right - left) % (4 * LANES)
    for column in range(left, rest, 4 * LANES):
        # A row that plainly ends with these four spares `get` its look for the end. Exponents lie past the true one.
        head = Rows(x.address, x.stride, column + 4 * LANES if bits > 8 else x.width, bits, 0)
        first, second = _four_taken(kind, first, second, _four(bits, head, row, column, 0, LANES), origin)
    for column in range(rest, right, LANES):
        values = padded(get_as(x, row, column, bits), x.width - column, origin)
        first, second = _taken(kind, first, second, values, origin)
    return first, second


@inlined
def _down(kind: int, bits: int, x: Rows, head: int, top: int, count: int, left: int, right: int, figures: int) -> None:
    """Take up to four rows from `top` into the figures of a part that starts at row `head`."""
    for column in range(left, right, LANES):
        at, origin = figures + 16 * (column - left), get_as(x, head, column, bits)
        first, second = doubles.load(at), doubles.load(at + 8 * LANES)
        if count == 4:
            first, second = _four_taken(kind, first, second, _four(bits, x, top, column, 1, 0), origin)
        else:
            for row in range(top, top + count):
                first, second = _taken(kind, first, second, get_as(x, row, column, bits), origin)
        doubles.store(at, first)
        if kind > PRODUCT:
            doubles.store(at + 8 * LANES, second)


@inlined
def _put_wide(out: Rows, row: int, column: int, values: Any) -> None:
    """`put` that also takes rows of float64s, which have room for whole vectors."""
    if out.bits == 64:
        doubles.store(address_of(out, row, column, out.bits), values)
    else:
        put(out, row, column, doubles.narrow(values))


def _compiled(loop: Callable[..., None], kind: int) -> Callable[..., None]:
    loop.__qualname__ += str(kind)  # each has its own file in the cache
    return entered(loop)


@functools.cache
def along_rows(kind: int) -> Callable[..., None]:
    def loop(x: Rows, span: int, out: NDArray[np.float64], start: int, stop: int, team: int) -> None:
        """`out[:, item]` gets a part's result, or its mean and its sum of squared distances from that."""
        if shared(team):
            return
        parts = ceil_div(x.width, span)
        for item in range(start, stop):
            row, part = divmod(item, parts) if parts > 1 else (item, 0)
            left, right = part * span, min((part + 1) * span, x.width)
            origin = lanes.spread(_NEUTRAL[kind])
            if kind == MOMENTS:
                origin = lanes.spread(F32(doubles.lane(wide(get(x, row, left)), 0)))
            if x.bits == 32:
                figures = _along(kind, 32, x, row, left, right, origin)
            elif x.bits == 16:
                figures = _along(kind, 16, x, row, left, right, origin)
            else:
                figures = _along(kind, x.bits, x, row, left, right, origin)
            first, second = _whole(kind, *figures)
            if kind == MOMENTS:
                drift = first / (right - left)
                out[0, item], out[1, item] = doubles.lane(wide(origin), 0) + drift, second - first * drift
            else:
                out[0, item] = first if second == second else second

    return _compiled(loop, kind)


@functools.cache
def down_columns(kind: int) -> Callable[..., None]:
    def loop(x: Rows, cut: Cut, scale: float, out: Rows, squares: Rows, start: int, stop: int, team: int) -> None:
        """A row of `out` gets a part's results times `scale`, or its means, and `squares` what `along_rows` says."""
        if shared(team):
            return
        room, strips, parts = np.empty(2 * cut.strip + 8), ceil_div(x.width, cut.strip), ceil_div(cut.length, cut.span)
        figures = lanes.aligned(room)
        for item in range(start, stop):
            row, strip = divmod(item, strips)
            outer, part = divmod(row, parts)
            head, count = outer * cut.length + part * cut.span, min(cut.span, cut.length - part * cut.span)
            left, right = strip * cut.strip, min((strip + 1) * cut.strip, x.width)
            for at in range(figures, figures + 16 * (right - left), 16 * LANES):
                doubles.store(at, wide(lanes.spread(_NEUTRAL[kind])))
                doubles.store(at + 8 * LANES, wide(0.0))
            for top in range(head, head + count, 4):
                rows = min(4, head + count - top)
                if x.bits == 32:
                    _down(kind, 32, x, head, top, rows, left, right, figures)
                elif x.bits == 16:
                    _down(kind, 16, x, head, top, rows, left, right, figures)
                else:
                    _down(kind, x.bits, x, head, top, rows, left, right, figures)
            for column in range(left, right, LANES):
                at = figures + 16 * (column - left)
                first, second = doubles.load(at), doubles.load(at + 8 * LANES)
                if kind == MOMENTS:
                    drift = first * wide(1 / count)
                    _put_wide(out, row, column, wide(get(x, head, column)) + drift)
                    _put_wide(squares, row, column, second - first * drift)
                else:
                    _put_wide(out, row, column, doubles.nan_or(second, first) * wide(scale))
        keep(room)

    return _compiled(loop, kind)


@entered
def running_sums(
    x: Rows, cut: Cut, along_rows: bool, reverse: bool, out: Rows, start: int, stop: int, team: int
) -> None:
    """Along each row, which is then an item, or else down each strip of `cut.length` rows."""
    if shared(team):
        return
    room, strips = np.empty(cut.strip), ceil_div(x.width, cut.strip)
    for item in range(start, stop):
        if along_rows:
            before, last = 0.0, x.width - 1 & -LANES
            for step in range(0, x.width, LANES):
                column = last - step if reverse else step
                values = wide(get(x, item, column))
                sums = doubles.sums_from_last(values) if reverse else doubles.sums_from_first(values)
                put(out, item, column, doubles.narrow(sums + wide(before)))
                before += doubles.lane(sums, 0) if reverse else doubles.lane(sums, LANES - 1)
            continue
        outer, strip = divmod(item, strips)
        left, room[:] = strip * cut.strip, 0
        for step in range(cut.length):
            row = outer * cut.length + (cut.length - 1 - step if reverse else step)
            for column in range(left, min(left + cut.strip, x.width), LANES):
                lanes.prefetch(address_of(x, row + (-2 if reverse else 2), column, x.bits))
                at = np.intp(room.ctypes.data) + 8 * (column - left)
                sums = doubles.load(at) + wide(get(x, row, column))
                doubles.store(at, sums)
                put(out, row, column, doubles.narrow(sums))
    keep(room)
