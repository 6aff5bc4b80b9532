"""Loops that slide a window over images, whose pixels are rows. An item is one pixel of the result.

Two tables say what the window reads at each tap. `lines` has a row for each line of the result, of the first pixels of
the lines under it. `columns` has a row for each place along a line, of the places under it. Padding is -1.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from opreg.tuned import lanes
from opreg.tuned.jit import F32, Floats, inlined, jit
from opreg.tuned.lanes import LANES, where
from opreg.tuned.rows import Rows, get, put
from opreg.tuned.threads import shared

Table: TypeAlias = NDArray[np.intp]


@inlined
def _next(y: int, x: int, across: int) -> tuple[int, int]:
    return (y, x + 1) if x + 1 < across else (y + 1, 0)


@jit
def pick(source: Rows, out: Rows, lines: Table, columns: Table, start: int, stop: int, team: int) -> None:
    """Copy the one pixel in each window, or zeros for padding."""
    if shared(team):
        return
    y, x = divmod(start, len(columns))
    for pixel in range(start, stop):
        line, place = lines[y, 0], columns[x, 0]
        for channel in range(0, out.width, LANES):
            put(out, pixel, channel, get(source, line + place, channel) if line | place >= 0 else lanes.spread(F32(0)))
        y, x = _next(y, x, len(columns))


@jit
def largest(source: Rows, out: Rows, lines: Table, columns: Table, start: int, stop: int, team: int) -> None:
    if shared(team):
        return
    y, x = divmod(start, len(columns))
    for pixel in range(start, stop):
        for channel in range(0, out.width, LANES):
            best = lanes.spread(F32(-np.inf))
            for i in range(lines.shape[1]):
                for j in range(columns.shape[1]):
                    if lines[y, i] | columns[x, j] >= 0:
                        values = get(source, lines[y, i] + columns[x, j], channel)
                        best = where(values == values, where(values > best, values, best), values)
            put(out, pixel, channel, best)
        y, x = _next(y, x, len(columns))


@jit
def blend(
    source: Rows, out: Rows, lines: Table, columns: Table, down: Floats, across: Floats,
    start: int, stop: int, team: int,
) -> None:  # fmt: skip
    """Sum each window by the weights in `down` and `across`, whose rows end in the two factors of a divisor."""
    if shared(team):
        return
    y, x = divmod(start, len(columns))
    for pixel in range(start, stop):
        divisor = down[y, -1] * across[x, -1]
        for channel in range(0, out.width, LANES):
            total = lanes.spread(F32(-0.0))
            for i in range(lines.shape[1]):
                part = lanes.spread(F32(-0.0))
                for j in range(columns.shape[1]):
                    if lines[y, i] | columns[x, j] >= 0:
                        part = part + get(source, lines[y, i] + columns[x, j], channel) * across[x, j]
                total = total + part * down[y, i]
            put(out, pixel, channel, total if divisor == 1 else total / divisor)
        y, x = _next(y, x, len(columns))
