"""Rotary position embeddings, a row at a time."""

from typing import Any, NamedTuple

import numpy as np

from opreg.tuned import lanes
from opreg.tuned.jit import F32, entered, inlined, keep
from opreg.tuned.lanes import LANES, as_floats, as_words, multiply_add, store_words
from opreg.tuned.rows import Rows, get, put
from opreg.tuned.threads import shared

TILE = 32


class Places(NamedTuple):
    """Which row of the tables a row of [..., heads, rows, size] takes, counted from a first one."""

    heads: int  # or users
    rows: int
    per_head: int
    per_row: int
    covered: int  # rows that the tables have. For the rest they read as zeros.
    result_rows: int


@inlined
def _load(address: int) -> Any:
    return as_floats(lanes.load_words(address, LANES))


@inlined
def _times_tile(row: int, tile: int) -> Any:
    """Sixteen columns of `row @ tile`."""
    even = odd = lanes.spread(F32(0))
    for k in range(0, TILE, 2):
        even = multiply_add(lanes.load_float(row + 4 * k), _load(tile + 4 * TILE * k), even)
        odd = multiply_add(lanes.load_float(row + 4 * k + 4), _load(tile + 4 * TILE * (k + 1)), odd)
    return even + odd


@entered
def rotate(
    x: Rows, cos: Rows, sin: Rows, turn: Rows, out: Rows, places: Places, first: int, start: int, stop: int, team: int
) -> None:
    """`x * cos + turned(x) * sin`. `turn` acts on each tile of a row; if it has no width, the row's halves turn."""
    if shared(team):
        return
    scratch = np.empty(TILE * TILE + 2 * x.width + 2 * LANES, np.float32)
    tile = lanes.aligned(scratch)
    negated = tile + 4 * TILE * TILE
    plain = negated + 4 * x.width  # so the turned row lies across the two
    for at in range(0, TILE * turn.width, LANES):
        store_words(tile + 4 * at, LANES, as_words(get(turn, at // TILE, at % TILE)))
    for item in range(start, stop):
        matrix, row = divmod(item, places.rows)
        place = first + matrix % places.heads * places.per_head + row * places.per_row
        for column in range(0, x.width, LANES):
            words = as_words(get(x, item, column))
            store_words(negated + 4 * column, x.width - column, as_words(as_floats(words) * F32(-1)))
            store_words(plain + 4 * column, LANES, words)
        for column in range(0, x.width, LANES):
            if turn.width:
                turned = _times_tile(plain + 4 * (column & -TILE), tile + 4 * (column & TILE - 1))
            else:
                turned = _load(negated + 4 * (x.width // 2 + column))
            cosine = sine = lanes.spread(F32(0))
            if row < places.covered:
                cosine, sine = get(cos, place, column), get(sin, place, column)
            put(out, matrix * places.result_rows + row, column, _load(plain + 4 * column) * cosine + turned * sine)
    keep(scratch)
