"""The products of a convolution's groups, where they are so narrow that several lie side by side in a vector."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from opreg.tuned import lanes
from opreg.tuned.jit import F32, inlined, jit, keep, primitive
from opreg.tuned.lanes import LANES, as_floats, as_words, entry, load_words, store_words
from opreg.tuned.products import Pieces
from opreg.tuned.rows import Rows, get, put
from opreg.tuned.threads import shared

HEIGHT = 64  # rows in an item, which share the work of widening the weight


@primitive(lanes.FLOATS)
def _shuffled(builder: Any, values: Any, places: Any) -> Any:
    result = lanes.FLOAT_VECTOR(None)
    for lane in map(places.type.element, range(LANES)):
        value = builder.extract_element(values, builder.extract_element(places, lane))
        result = builder.insert_element(result, value, lane)
    return result


@inlined
def _read(address: int, bits: int, mask: int) -> Any:
    return as_floats((load_words(address, LANES) if bits == 32 else lanes.load_halves(address, LANES) << 16) & mask)


@inlined
def _four_rows(
    corners: tuple[int, int, int, int], bits: int, mask: int, pieces: Pieces, taps: int, places: Any, is_plain: bool,
    weights: Any,
) -> Any:  # fmt: skip
    """Four sums at once, so that none waits for its last term. If `is_plain`, each lane is a group of one channel."""
    s = t = u = v = lanes.spread(F32(0))
    for tap in range(taps):
        at = entry(pieces.starts, tap) * (bits >> 3)
        a, b = _read(corners[0] + at, bits, mask), _read(corners[1] + at, bits, mask)
        c, d = _read(corners[2] + at, bits, mask), _read(corners[3] + at, bits, mask)
        for channel in range(1 if is_plain else pieces.length):
            weight, own = as_floats(load_words(weights, LANES)), lanes.numbers() if is_plain else places + channel
            s, t = lanes.multiply_add(_shuffled(a, own), weight, s), lanes.multiply_add(_shuffled(b, own), weight, t)
            u, v = lanes.multiply_add(_shuffled(c, own), weight, u), lanes.multiply_add(_shuffled(d, own), weight, v)
            weights += 4 * LANES
    return s, t, u, v


@jit
def multiply(
    a: Rows, b: Rows, bias: Rows, out: Rows, rows: int, pieces: Pieces, sources: NDArray[np.int32],
    left_mask: int, right_mask: int, start: int, stop: int, team: int,
) -> None:  # fmt: skip
    """Sum each element from its first term to its last. `sources` has the first channel that each column reads."""
    if shared(team):
        return
    scratch, corners = np.empty((a.width + 1) * LANES, np.float32), np.empty(HEIGHT, np.intp)
    weights, size, taps = lanes.aligned(scratch), a.bits >> 3, a.width // pieces.length
    for top in range(start * HEIGHT, stop * HEIGHT, HEIGHT):
        height = min(HEIGHT, rows - top)
        for row in range(HEIGHT):
            line, place = divmod(top + min(row, height - 1), pieces.across)
            corners[row] = a.address + size * (entry(pieces.lines, line) + place * pieces.step)
        for block in range(len(sources)):
            column, first = block * LANES, sources[block, 0]
            for k in range(a.width):
                store_words(weights + 4 * LANES * k, LANES, as_words(get(b, k, column)) & right_mask)
            places = load_words(np.intp(sources.ctypes.data) + 4 * column, LANES) - first
            is_plain = pieces.length == 1 and sources[-1, -1] == out.width - 1
            added, at = get(bias, 0, column) if bias.width else lanes.spread(F32(0)), size * first
            for row in range(0, height, 4):
                four = corners[row] + at, corners[row + 1] + at, corners[row + 2] + at, corners[row + 3] + at
                if is_plain and a.bits == 16:
                    sums = _four_rows(four, 16, left_mask, pieces, taps, places, True, weights)
                else:
                    sums = _four_rows(four, a.bits, left_mask, pieces, taps, places, is_plain, weights)
                for each in range(4):
                    if row + each < height:
                        put(out, top + row + each, column, sums[each] + added)
    keep(scratch)
