"""Softmax and the norms, and their gradients, a row at a time, so that every pass after the first reads the cache.

An operand that is absent has a width of 0.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opreg.tuned import doubles, lanes
from opreg.tuned.doubles import wide
from opreg.tuned.jit import F32, Floats, entered, inlined, keep
from opreg.tuned.lanes import LANES, as_floats, as_words, multiply_add, ordered, padded, spread, where
from opreg.tuned.rows import Rows, address_of, get, get_as, put
from opreg.tuned.threads import shared

ABSENT = Rows(0, 0, 0, 32, 0)
BAND = 64  # rows whose shares of a parameter's gradient are added in float32
_SERIES = tuple(F32(1 / math.factorial(power)) for power in range(6, -1, -1))
_LOG_2 = F32(355 / 512), F32(math.log(2) - 355 / 512)  # in two parts, of which the first has exact multiples
_ROUNDER = F32((3 << 22) + 127)  # adding it leaves a whole number in the lowest bits, biased as an exponent is


@inlined
def _exp(x: Any) -> Any:
    """e to a power of at most 89, as 2^whole × a series in the rest. What would be denormal is zero."""
    biased = multiply_add(x, F32(1 / math.log(2)), _ROUNDER)
    whole = biased - _ROUNDER
    rest = multiply_add(whole, -_LOG_2[1], multiply_add(whole, -_LOG_2[0], x))
    series = spread(F32(1 / 5040))
    for coefficient in _SERIES:
        series = multiply_add(series, rest, coefficient)
    return where(x < F32(-87.33), F32(0), series * as_floats(as_words(biased) << 23))


@inlined
def _scratch(width: int) -> tuple[Floats, Any]:
    """Room for a row of whole vectors, to `keep`, and its address at the start of a line."""
    room = np.empty(width + 2 * LANES, F32)
    return room, lanes.aligned(room)


@inlined
def _load(row: int, column: int) -> Any:
    return as_floats(lanes.load_words(row + 4 * column, LANES))


@inlined
def _store(row: int, column: int, values: Any) -> None:
    lanes.store_words(row + 4 * column, LANES, as_words(values))


@inlined
def _ask_for(rows: Rows, row: int, column: int) -> None:
    """Memory would be idle during the passes that read the cache."""
    lanes.prefetch(address_of(rows, row, column, rows.bits))


@entered
def softmax(
    x: Rows, scale: float, masks: Rows, mask_of_row: NDArray[np.intp], ceiling: float, log: bool, out: Rows,
    start: int, stop: int, team: int,
) -> None:  # fmt: skip
    """The softmax of each `row * scale + its mask`, or the `log` of that. Zeros if a score is above `ceiling`."""
    if shared(team):
        return
    room, scores = _scratch(x.width)
    for row in range(start, stop):
        tops, mask = spread(F32(-np.inf)), mask_of_row[row] if masks.width else 0
        for column in range(0, x.width, LANES):
            values = get(x, row, column) * F32(scale)
            if masks.width:
                values = values + get(masks, mask, column)
            values = padded(values, x.width - column, F32(-np.inf))
            tops = where(values > tops, values, tops)
            _store(scores, column, values)
        tops, sums = as_floats(ordered(spread(lanes.highest(ordered(as_words(tops)))))), spread(F32(0))
        for column in range(0, x.width, LANES):
            _ask_for(x, row + 1, column)
            _ask_for(out, row, column)
            values = _load(scores, column) - tops
            powers = _exp(values)
            sums = sums + powers
            _store(scores, column, values if log else powers)
        total, overflows = lanes.total(sums), tops > F32(ceiling)
        factor, shift = (F32(1), -np.log(total)) if log else (F32(1) / total, F32(0))
        for column in range(0, x.width, LANES):
            put(out, row, column, where(overflows, F32(0), multiply_add(_load(scores, column), factor, shift)))
    keep(room)


@entered
def softmax_gradient(y: Rows, grad: Rows, scale: float, log: bool, out: Rows, start: int, stop: int, team: int) -> None:
    """The gradient of the input of `softmax`, from its output and the gradient of that."""
    if shared(team):
        return
    for row in range(start, stop):
        sums = wide(0.0)
        for column in range(0, y.width, LANES):
            g = get(grad, row, column)
            sums = sums + wide(g if log else g * get(y, row, column))
        total = F32(doubles.total(sums))
        for column in range(0, y.width, LANES):
            _ask_for(y, row + 1, column)
            _ask_for(grad, row + 1, column)
            values, g = get(y, row, column), get(grad, row, column)
            values = g - _exp(where(values > F32(89), F32(89), values)) * total if log else values * (g - total)
            put(out, row, column, values * F32(scale))


@entered
def normalize(
    x: Rows, residual: Rows, weight: Rows, bias: Rows, groups: int, epsilon: float, centre: bool, out: Rows,
    statistics: Floats, start: int, stop: int, team: int,
) -> None:  # fmt: skip
    """Layer norm of each row of `x + residual` if `centre`, and otherwise RMS norm.

    `weight` and `bias` are float32, with `groups` rows that take turns. `statistics`, unless it is empty, gets the
    means and the reciprocal deviations.
    """
    if shared(team):
        return
    room, held = _scratch(x.width)
    for row in range(start, stop):
        # Distances from a member of the row are small enough that its mean cannot swamp its variance.
        origin, sums, squares = F32(0), wide(0.0), wide(0.0)
        for column in range(0, x.width, LANES):
            values = get(x, row, column)
            if residual.width:
                values = values + get(residual, row, column)
            _store(held, column, values)
            if centre and column == 0:
                origin = lanes.load_float(held)
            distances = wide(padded(values, x.width - column, origin)) - wide(np.float64(origin))
            sums, squares = sums + distances, squares + distances * distances
        drift = doubles.total(sums) / x.width if centre else 0.0
        factor = F32(1 / np.sqrt(doubles.total(squares) / x.width - drift * drift + epsilon))
        mean, group = F32(origin + drift), row % groups if groups > 1 else 0
        rest = F32(drift - (np.float64(mean) - origin))
        if statistics.size:
            statistics[0, row], statistics[1, row] = mean, factor
        for column in range(0, x.width, LANES):
            _ask_for(x, row + 1, column)
            values = (_load(held, column) - mean - rest) * factor
            if weight.width:
                values = values * get_as(weight, group, column, 32)
            put(out, row, column, values + get_as(bias, group, column, 32) if bias.width else values)
    keep(room)


@entered
def normalize_gradient(
    grad: Rows, x: Rows, statistics: Floats, weight: Rows, groups: int, out: Rows, of_weight: Rows, of_bias: Rows,
    start: int, stop: int, team: int,
) -> None:  # fmt: skip
    """The gradients of a layer norm. An item is `BAND` rows of one group.

    Each adds to its own row of `of_weight` and `of_bias`, which are float32, and both absent or neither.
    """
    if shared(team):
        return
    (room, standard), (more_room, inner) = _scratch(x.width), _scratch(x.width)
    for item in range(start, stop):
        band, group = divmod(item, groups)
        for row in range(band * BAND * groups + group, min((band + 1) * BAND * groups, statistics.shape[1]), groups):
            mean, factor, sums, products = statistics[0, row], statistics[1, row], wide(0.0), wide(0.0)
            for column in range(0, x.width, LANES):
                g, values = get(grad, row, column), (get(x, row, column) - mean) * factor
                if of_weight.width:
                    _add(of_weight, item, column, g * values)
                    _add(of_bias, item, column, g)
                if weight.width:
                    g = g * get_as(weight, group, column, 32)
                _store(standard, column, values)
                _store(inner, column, g)
                sums, products = sums + wide(g), products + wide(padded(g * values, x.width - column, F32(0)))
            along_mean, along_spread = F32(doubles.total(sums) / x.width), F32(doubles.total(products) / x.width)
            for column in range(0, out.width, LANES):
                _ask_for(x, row + 1, column)
                _ask_for(grad, row + 1, column)
                values = multiply_add(_load(standard, column), -along_spread, _load(inner, column) - along_mean)
                put(out, row, column, values * factor)
    keep(room)
    keep(more_room)


@inlined
def _known(rows: Rows, bits: int) -> Rows:
    """The same rows, for a copy of a loop that is compiled for their encoding alone."""
    return Rows(rows.address, rows.stride, rows.width, bits, 0)


@inlined
def _standardize(x: Rows, row: int, terms: int, step: int, mask: int, out: Rows) -> None:
    for column in range(0, x.width, LANES):
        values = as_floats(as_words(get(x, row, column) - _load(terms, 0)) & mask)
        values = as_floats(as_words(values * _load(terms, LANES)) & mask)
        put(out, row, column, multiply_add(values, _load(terms, 2 * LANES), _load(terms, 3 * LANES)))
        terms += step


@entered
def standardize(x: Rows, tables: Floats, height: int, mask: int, out: Rows, start: int, stop: int, team: int) -> None:
    """`(x - mean) * factor * weight + bias`, where each product reads the bits in `mask` of what it scales.

    Each `height` rows take the next of `tables` in turn. It has those four for each vector of a row, or for them all.
    """
    if shared(team):
        return
    step = tables.strides[1] if tables.shape[1] > 1 else 0
    for row in range(start, stop):
        at: Any = np.intp(tables.ctypes.data) + row // height % len(tables) * tables.strides[0]
        if x.bits == out.bits == 16:
            _standardize(_known(x, 16), row, at, step, mask, _known(out, 16))
        elif x.bits == out.bits == 32 and not out.narrow:
            _standardize(_known(x, 32), row, at, step, mask, _known(out, 32))
        else:
            _standardize(x, row, at, step, mask, out)


@inlined
def _add(sums: Rows, row: int, column: int, values: Any) -> None:
    words = as_words(get_as(sums, row, column, 32) + values)
    lanes.store_words(address_of(sums, row, column, 32), sums.width - column, words)
