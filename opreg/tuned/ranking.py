"""Finding the few best elements of long rows, nearly all of which one comparison rules out."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from opreg.tuned import lanes
from opreg.tuned.jit import F32, entered, inlined, keep, primitive, rarely
from opreg.tuned.lanes import LANES, as_words, ordered, where
from opreg.tuned.rows import Rows, get
from opreg.tuned.threads import shared

_LOWEST, _HIGHEST = -(1 << 31), (1 << 31) - 1


@primitive(numba.intp)
def _lanes_of(builder: Any, truths: Any) -> Any:
    """A bit for each lane."""
    return builder.zext(builder.bitcast(truths, ir.IntType(LANES)), ir.IntType(64))


@primitive(numba.intp)
def _lowest_bit(builder: Any, bits: Any) -> Any:
    return builder.cttz(bits, ir.IntType(1)(1))


@inlined
def _replace_least(heap: NDArray[np.int64], entry: int) -> None:
    place = 0
    while 2 * place + 1 < heap.size:
        child = 2 * place + 1
        child += heap[min(child + 1, heap.size - 1)] < heap[child]
        if heap[child] >= entry:
            break
        heap[place], place = heap[child], child
    heap[place] = entry


@entered
def best(x: Rows, descending: bool, out: NDArray[np.int64], start: int, stop: int, team: int) -> None:
    """The indices of the first of each row once sorted, where NaN is largest and equals keep their order.

    As many are given as `out` has columns. Those, rounded up to whole vectors, must be no more than `x` has.
    """
    if shared(team):
        return
    count, sign = out.shape[1], 1 if descending else -1
    runs = (count + LANES - 1) // LANES
    run = x.width // (runs * LANES) * LANES
    keys, heap = np.empty(x.width + LANES, np.int32), np.empty(count, np.int64)
    at = np.intp(keys.ctypes.data)
    for row in range(start, stop):
        # Each lane of each run has a best key. If `count` of those reach a floor, no key below it is wanted.
        floor = _HIGHEST
        for number in range(runs):
            tops = lanes.spread(_LOWEST)
            for column in range(number * run, (number + 1) * run if number + 1 < runs else x.width, LANES):
                values = get(x, row, column) + F32(0)  # -0.0 is equal to 0.0
                words = where(values == values, ordered(as_words(values)), _HIGHEST) * sign
                if rarely(x.width - column < LANES):
                    words = where(lanes.numbers() < x.width - column, words, _LOWEST)
                lanes.store_words(at + 4 * column, LANES, words)
                tops = where(words > tops, words, tops)
            floor = min(floor, lanes.highest(tops) if count == 1 else -lanes.highest(tops * -1))
        heap[:], floor = _LOWEST << 32, floor - 1
        for column in range(0, x.width, LANES):
            found = _lanes_of(lanes.load_words(at + 4 * column, LANES) > floor)
            while found:
                index, found = column + _lowest_bit(found), found & found - 1
                if keys[index] > floor:
                    _replace_least(heap, np.int64(keys[index]) << 32 | _HIGHEST - index)
                    floor = max(floor, heap[0] >> 32)
        for place in range(count - 1, -1, -1):
            out[row, place] = _HIGHEST - (heap[0] & _HIGHEST)
            _replace_least(heap, np.iinfo(np.int64).max)
    keep(keys)
