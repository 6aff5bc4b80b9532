"""Attention in one loop, which reads keys and values where they lie and keeps the scores in the cache.

    q, out    [users, heads, queries, size]
    k, v      [blocks, their own heads, block size, size]; `pages[user]` lists a user's blocks
    spans     [users or 1, queries, 2]: the first key that a query sees, and the one after its last
    mask      has a row of keys for each query, or has no width
    sinks     [heads or 1]: one more score, which has no value

The operands of both products hold bfloat16 values, so where the processor can multiply pairs of them, a word holds two.
An item is some of the queries that share a key head. It lays out `CHUNK` keys or values at a time, once for them all.
"""

from typing import Any, NamedTuple, TypeAlias

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numpy.typing import NDArray

from opreg.tuned import lanes
from opreg.tuned.jit import (
    F32,
    FEATURES,
    Floats,
    call,
    ceil_div,
    entered,
    inlined,
    jit,
    keep,
    primitive,
    rarely,
    stand_alone,
)
from opreg.tuned.lanes import LANES, as_floats, as_words, load_words, multiply_add, spread, store_words, where
from opreg.tuned.movement import turn_square
from opreg.tuned.rows import Rows, address_of, get, get_as, put
from opreg.tuned.threads import shared

Indices: TypeAlias = NDArray[np.intp]

ROWS, COLUMNS = 4, 64 if "+avx512f" in FEATURES else 16  # a patch of a product, which stays in the registers
PER_WORD = 2 if "+avx512bf16" in FEATURES else 1
CHUNK = 64
_RUN = 2 * LANES  # scores are weighed so many at a time
_AHEAD = 32  # tokens between the one that is read and the one that is asked for
_LINE = 64  # bytes


class Job(NamedTuple):
    heads: int
    queries: int
    key_heads: int
    value_heads: int
    groups: int  # of query heads that share both
    block: int
    height: int  # of an item
    left: int  # the bits of a product's operands that count
    right: int
    scale: float
    mask_scale: float
    mask_user: int  # rows of the mask from one user to the next
    mask_head: int
    mask_query: int


def _patch(adds: bool) -> Any:
    """`multiply(a, stride, b, stride, steps, c, stride)` sets a patch of `c` to `a @ b`, or adds that to it."""
    word, across = ir.IntType(32), COLUMNS // LANES

    def multiply(builder: Any, a: Any, a_step: Any, b: Any, b_step: Any, steps: Any, c: Any, c_step: Any) -> None:
        def at(address: Any, stride: Any, row: Any, kind: Any, column: Any) -> Any:
            start = builder.add(address, builder.mul(stride, row))
            return builder.gep(lanes.pointer(builder, start, kind), [column])

        def step(left: Any, right: Any, total: Any) -> Any:
            if PER_WORD == 1:
                return multiply_add(builder, as_floats(builder, left), as_floats(builder, right), total)
            return call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", total.type, [total, left, right])

        index, floats = steps.type, lanes.FLOAT_VECTOR
        homes = [at(c, c_step, index(row), floats, index(part)) for row in range(ROWS) for part in range(across)]
        firsts = [builder.load(home, align=4) if adds else floats(None) for home in homes]
        totals = [cgutils.alloca_once_value(builder, each) for each in firsts]
        with cgutils.for_range(builder, steps) as loop:
            parts = (at(b, b_step, loop.index, lanes.WORD_VECTOR, index(part)) for part in range(across))
            rights = [builder.load(part, align=4) for part in parts]
            for row in range(ROWS):
                left = spread(builder, builder.load(at(a, a_step, index(row), word, loop.index)))
                for right, total in zip(rights, totals[row * across :], strict=False):
                    builder.store(step(left, right, builder.load(total)), total)
        for home, total in zip(homes, totals, strict=True):
            builder.store(builder.load(total), home, align=4)

    return primitive(numba.void)(multiply)


_set_patch, _add_patch = _patch(False), _patch(True)


@primitive(lanes.WORDS)
def _high_halves(builder: Any, low: Any, high: Any) -> Any:
    """Two vectors of floats as one of 32 bfloat16s."""
    halves = [builder.bitcast(each, ir.VectorType(ir.IntType(16), _RUN)) for each in (low, high)]
    odd = ir.VectorType(ir.IntType(32), _RUN)(list(range(1, 2 * _RUN, 2)))
    return builder.bitcast(builder.shuffle_vector(*halves, odd), lanes.WORD_VECTOR)


@primitive(numba.float32)
def _largest(builder: Any, floats: Any) -> Any:
    """Of lanes that hold no NaN."""
    for half in (8, 4, 2, 1):
        other = builder.shuffle_vector(floats, floats, lanes.WORD_VECTOR([lane ^ half for lane in range(LANES)]))
        floats = builder.select(builder.fcmp_ordered(">", other, floats), other, floats)
    return builder.extract_element(floats, ir.IntType(32)(0))


@inlined
def _exp(x: Any) -> Any:
    """e to a power of at most zero, as 2^whole × a polynomial in the rest."""
    power = x * F32(1.4426950408889634)
    power = where(power < F32(-127), F32(-127), power)
    biased = power + F32(0xC00000 + 127)  # its last bits are the exponent of 2^whole
    rest = power - (biased - F32(0xC00000 + 127))
    series = multiply_add(rest, F32(1.535336188319500e-4), F32(1.339887440266574e-3))
    series = multiply_add(series, rest, F32(9.618437357674640e-3))
    series = multiply_add(series, rest, F32(5.550332471162809e-2))
    series = multiply_add(series, rest, F32(2.402264791363012e-1))
    series = multiply_add(series, rest, F32(6.931472028550421e-1))
    return multiply_add(series, rest, F32(1)) * as_floats(as_words(biased) << 23)


@inlined
def _in_each_part(mask: int) -> int:
    return mask & -0x10000 | mask >> 16 & 0xFFFF if PER_WORD == 2 else mask


@inlined
def _fetch(rows: Rows, row: int) -> None:
    at = address_of(rows, row, 0, 8)
    for line in range(at, at + rows.stride, _LINE):
        lanes.prefetch(line)


@inlined
def _copy_row(rows: Rows, row: int, bits: int, mask: int, target: int) -> None:
    """Write a row as words, with zeros up to a whole vector."""
    for column in range(0, rows.width, PER_WORD * LANES):
        if PER_WORD == 1:
            words = as_words(get_as(rows, row, column, bits))
        elif bits == 16 and column + _RUN <= rows.width:
            words = load_words(address_of(rows, row, column, 16), LANES)
        else:
            high = get_as(rows, row, column + LANES, bits) if column + LANES < rows.width else spread(F32(0))
            words = _high_halves(get_as(rows, row, column, bits), high)
        store_words(target + column * (4 // PER_WORD), LANES, words & _in_each_part(mask))


@inlined
def _home(homes: Indices, place: int) -> Any:
    """A place outside those that are seen stands for the nearest, so that nothing else is read."""
    return homes[np.uintp(max(min(place, len(homes) - 1), 0))]


@inlined
def _copy_keys(k: Rows, homes: Indices, place: int, bits: int, mask: int, stride: int, target: int) -> None:
    for key in range(LANES):
        _fetch(k, _home(homes, place + key + _AHEAD))
        _copy_row(k, _home(homes, place + key), bits, mask, target + key * stride)


@jit
def _lay_out_keys(k: Rows, homes: Indices, place: int, mask: int, stride: int, spare: int, panel: int) -> None:
    """Write a chunk of keys as the columns of `panel`, by way of 16 `spare` rows. A branch is compiled for its bits."""
    stand_alone()
    for key in range(max(-place, 0) & -LANES, min(CHUNK, len(homes) - place), LANES):
        if k.bits == 16:
            _copy_keys(k, homes, place + key, 16, mask, stride, spare)
        elif k.bits == 8:
            _copy_keys(k, homes, place + key, 8, mask, stride, spare)
        else:
            _copy_keys(k, homes, place + key, k.bits, mask, stride, spare)
        for at in range(0, stride, _LINE):
            turn_square(spare + at, stride, panel + at * CHUNK + 4 * key, 4 * CHUNK)


@inlined
def _copy_values(v: Rows, homes: Indices, place: int, bits: int, mask: int, stride: int, panel: int) -> None:
    for token in range(max(-place, 0) & -PER_WORD, min(CHUNK, len(homes) - place), PER_WORD):
        at, target = place + token, panel + token // PER_WORD * stride
        for each in range(PER_WORD):
            _fetch(v, _home(homes, at + each + _AHEAD))
        first, second = _home(homes, at), _home(homes, at + 1)
        kept = _in_each_part(mask) & (-0x10000 if at < 0 else 0xFFFF if at + PER_WORD > len(homes) else -1)
        for column in range(0, min(v.width, stride // 4), LANES):
            words = as_words(get_as(v, first, column, bits))
            if PER_WORD == 2:
                words = words >> 16 & 0xFFFF | as_words(get_as(v, second, column, bits)) & -0x10000
            store_words(target + 4 * column, LANES, words & kept)


@jit
def _lay_out_values(v: Rows, homes: Indices, place: int, mask: int, stride: int, panel: int) -> None:
    """Write a chunk of values as the rows of `panel`."""
    stand_alone()
    if v.bits == 16:
        _copy_values(v, homes, place, 16, mask, stride, panel)
    elif v.bits == 8:
        _copy_values(v, homes, place, 8, mask, stride, panel)
    else:
        _copy_values(v, homes, place, v.bits, mask, stride, panel)


@inlined
def _find(pages: Indices, user: int, first: int, block: int, heads: int, head: int, homes: Indices) -> None:
    """Write the row of each token from `first` on."""
    for page in range(first // block, ceil_div(first + len(homes), block)):
        place, row = page * block - first, (pages[user, page] * heads + head) * block
        for token in range(max(place, 0), min(place + block, len(homes))):
            homes[np.uintp(token)] = row + token - place


@inlined
def _weigh(
    scores: int, weights: int, low: int, high: int, first: int, last: int, mask: Rows, row: int, sink: Any, job: Job
) -> Any:
    """Turn the scores `low:high` into weights, zero outside `first:last`, and give what to multiply their result by.

    The addresses are those that key 0 would have. A query that sees no key gives zeros.
    """
    tops = spread(sink if sink == sink else F32(-np.inf))
    for key in range(low, high, LANES):
        values = as_floats(load_words(scores + 4 * key, LANES)) * F32(job.scale)
        if key < mask.width:
            values = values + get(mask, row, key) * F32(job.mask_scale)
        if rarely(key < first or key + LANES > last):
            keys = lanes.numbers() + key
            values = where(keys < first, F32(-np.inf), where(keys < last, values, F32(-np.inf)))
        store_words(scores + 4 * key, LANES, as_words(values))
        tops = where(values > tops, values, tops)
    top = _largest(tops)
    top = F32(0) if top == -np.inf else top
    totals = spread(F32(0))
    if sink != -np.inf:
        totals = where(lanes.numbers() == 0, _exp(spread(sink - top)), totals)
    for key in range(low, high, _RUN):
        one = _exp(as_floats(load_words(scores + 4 * key, LANES)) - top)
        other = _exp(as_floats(load_words(scores + 4 * key + _LINE, LANES)) - top)
        totals = totals + (one + other)
        # The card holds weights as bfloat16. A NaN here is quiet and has no low bits, so it survives this.
        rounded = as_words(one) + 0x8000, as_words(other) + 0x8000
        if PER_WORD == 2:
            store_words(weights + 2 * key, LANES, _high_halves(rounded[0], rounded[1]) & _in_each_part(job.left))
        else:
            store_words(weights + 4 * key, LANES, rounded[0] & (job.left & -0x10000))
            store_words(weights + 4 * key + _LINE, LANES, rounded[1] & (job.left & -0x10000))
    total = lanes.total(totals)
    return F32(1) / total if total != 0 else F32(0)


@entered
def attend(
    q: Rows, k: Rows, v: Rows, mask: Rows, out: Rows, pages: Indices, spans: Indices, sinks: Floats, job: Job,
    start: int, stop: int, team: int,
) -> None:  # fmt: skip
    if shared(team):
        return
    rows, depth = job.heads // job.groups * job.queries, ceil_div(q.width, PER_WORD)
    deep, wide = ceil_div(depth, LANES) * _LINE, ceil_div(out.width, COLUMNS) * COLUMNS * 4  # strides
    reach = np.empty((ceil_div(job.height, ROWS), 2), np.intp)  # the span of each patch of rows
    factors = np.empty(job.height, np.float32)
    for item in range(start, stop):
        pair, down = divmod(item, ceil_div(rows, job.height))
        user, group = divmod(pair, job.groups)
        top, height, own = down * job.height, min(job.height, rows - down * job.height), user % len(spans)
        first, last, tall, query = 1 << 62, 0, ceil_div(height, ROWS) * ROWS, top % job.queries
        for patch in range(tall // ROWS):
            low, high = 1 << 62, 0
            for _ in range(min(ROWS, height - patch * ROWS)):
                if spans[own, query, 0] < spans[own, query, 1]:
                    low, high = min(low, spans[own, query, 0]), max(high, spans[own, query, 1])
                query = query + 1 if query + 1 < job.queries else 0
            reach[patch, 0], reach[patch, 1], first, last = low, high, min(first, low), max(last, high)
        first = min(first, last)
        base, homes = first & -CHUNK, np.empty(last - first, np.intp)
        long = 4 * ceil_div(last - base, CHUNK) * CHUNK + _LINE  # a power of two would crowd one set of the cache
        scratch = np.empty(tall * (deep + wide + long) + LANES * deep + CHUNK * max(deep, wide) + _LINE, np.uint8)
        asking = lanes.aligned(scratch)
        sums = asking + tall * deep
        spare = sums + tall * wide
        panel = spare + LANES * deep
        scores = panel + CHUNK * max(deep, wide) - 4 * base
        weights = scores + (4 - 4 // PER_WORD) * base  # they take the scores' place

        for at in range(asking + height * deep, spare, _LINE):
            store_words(at, LANES, spread(0))
        for row in range(height):
            _copy_row(q, pair * rows + top + row, q.bits, job.left, asking + row * deep)

        _find(pages, user, first, job.block, job.key_heads, group * job.key_heads // job.groups, homes)
        for chunk in range(base, last, CHUNK):
            _lay_out_keys(k, homes, chunk - first, job.right, deep, spare, panel)
            for row in range(0, height, ROWS):
                low, high = max(reach[row // ROWS, 0], chunk), min(reach[row // ROWS, 1], chunk + CHUNK)
                for key in range(low & -COLUMNS, high, COLUMNS):
                    keys, into = panel + 4 * (key - chunk), scores + row * long + 4 * key
                    _set_patch(asking + row * deep, deep, keys, 4 * CHUNK, depth, into, long)

        head, query = divmod(group * rows + top, job.queries)
        for row in range(height):
            low, high = reach[row // ROWS, 0] & -_RUN, reach[row // ROWS, 1] + _RUN - 1 & -_RUN
            added = user * job.mask_user + head * job.mask_head + query * job.mask_query
            begin, end, sink = spans[own, query, 0], spans[own, query, 1], sinks[min(head, len(sinks) - 1)]
            at = row * long
            factors[row] = _weigh(scores + at, weights + at, low, high, begin, end, mask, added, sink, job)
            head, query = (head, query + 1) if query + 1 < job.queries else (head + 1, 0)

        if job.value_heads != job.key_heads:
            _find(pages, user, first, job.block, job.value_heads, group * job.value_heads // job.groups, homes)
        for chunk in range(base, last, CHUNK):
            _lay_out_values(v, homes, chunk - first, job.right, wide, panel)
            for row in range(0, height, ROWS):
                low, high = max(reach[row // ROWS, 0], chunk), min(reach[row // ROWS, 1], chunk + CHUNK)
                step, steps = low // PER_WORD, ceil_div(high, PER_WORD) - low // PER_WORD
                for at in range(0, wide if low < high else 0, 4 * COLUMNS):
                    values, into = panel + (step - chunk // PER_WORD) * wide + at, sums + row * wide + at
                    _add_patch(weights + row * long + 4 * step, long, values, wide, steps, into, wide)

        for row in range(height):
            for column in range(0, out.width, LANES):
                mixed = as_floats(load_words(sums + row * wide + 4 * column, LANES))
                put(out, pair * rows + top + row, column, mixed * factors[row])
        keep(scratch)
