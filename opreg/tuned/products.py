"""Matrix products that read their operands in any encoding, and clear the bits that fidelity drops as they read.

Every element of a result is summed in one order: runs of `RUN` terms, each from its first to its last, and then the
runs. So its value does not depend on the encodings, the threads, the other rows, or which of the loops computes it.
`dot_rows` alone has another order.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numpy.typing import NDArray

from opreg.tuned import lanes
from opreg.tuned.jit import F32, FEATURES, Floats, call, ceil_div, entered, inlined, jit, keep, primitive, stand_alone
from opreg.tuned.lanes import LANES, as_floats, as_words, entry, load_words, store_words
from opreg.tuned.rows import Rows, address_of, exponent_at, get, get_as, mantissas_at, put
from opreg.tuned.threads import shared

RUN = 256
ROWS, COLUMNS = (8, 32) if "+avx512f" in FEATURES else (6, 16)  # a patch of the result that fills the registers
HAS_PAIRS = "+avx512bf16" in FEATURES  # one instruction adds two products of bfloat16s, rounding as two would
_STREAMS = 4  # rows of the right operand that `multiply_few` reads side by side
WIDEST = 4096  # columns of an item of `multiply_few`, whose sums stay in the first cache
_BLOCKS = WIDEST // LANES
_LINE = 64  # bytes


class Pieces(NamedTuple):
    """Where the rows of a left operand lie, if they are overlapping windows. All is counted in elements."""

    lines: int = 0  # the address of a table: where each line of windows starts
    across: int = 0  # windows in a line
    step: int = 0  # from a window to the next
    starts: int = 0  # the address of a table: where each piece of a window starts
    length: int = 0  # of each piece. With 0 the operand is a plain matrix.


class Product(NamedTuple):
    """A batch of products, and how it is cut into items: blocks of a result, `height` by `width`."""

    rows: int  # of each left matrix
    height: int
    width: int
    left_mask: int  # the bits of each operand that count
    right_mask: int
    in_pairs: int  # whether both operands are then bfloat16s, and the processor has that instruction
    pieces: Pieces = Pieces()


@inlined
def _item(product: Product, out: Rows, item: int) -> tuple[int, int, int, int, int]:
    """Which matrix of the batch an item is in, and its first row, height, first column and width."""
    rest, across = divmod(item, ceil_div(out.width, product.width))
    matrix, down = divmod(rest, ceil_div(product.rows, product.height))
    top, left = down * product.height, across * product.width
    return matrix, top, min(product.height, product.rows - top), left, min(product.width, out.width - left)


@inlined
def _masked(values: Any, mask: int) -> Any:
    return as_floats(as_words(values) & mask)


@inlined
def _clear(address: int, words: int) -> None:
    for at in range(address, address + 4 * words, _LINE):
        store_words(at, LANES, lanes.spread(0))


@inlined
def _finish(sums: int, bias: Rows, out: Rows, row: int, left: int, width: int) -> None:
    for column in range(0, width, LANES):
        values = as_floats(load_words(sums + 4 * column, LANES))
        put(out, row, left + column, values + get(bias, 0, left + column) if bias.width else values)


@inlined
def _ahead(b: Rows, width: int) -> int:
    """How far on to ask for the lines that will be read next: a few rows, and more if they are short."""
    return max(_STREAMS, 8192 // (width * b.bits // 8 + 1)) * b.stride


@inlined
def _add_rows(
    factors: int, b: Rows, top: int, count: int, left: int, width: int, bits: int, mask: int, sums: int
) -> None:
    """Add to `sums` each of `count` rows of `b` times its factor."""
    ahead = _ahead(b, width)
    for column in range(0, width, LANES):
        total = as_floats(load_words(sums + 4 * column, LANES))
        for row in range(count):
            if row & 1 == column >> 4 & 1 or bits == 32:
                lanes.prefetch(address_of(b, top + row, left + column, bits) + ahead)
            values = _masked(get_as(b, top + row, left + column, bits), mask)
            total = lanes.multiply_add(lanes.load_float(factors + 4 * row), values, total)
        store_words(sums + 4 * column, LANES, as_words(total))


@inlined
def _add_blocks(scales: int, b: Rows, top: int, left: int, width: int, bits: int, mask: int, sums: int) -> None:
    """The same for `_STREAMS` rows of block floats, in half the instructions: a block's scale includes its step."""
    at, ahead = address_of(b, top, left, bits), _ahead(b, width)
    for block in range(ceil_div(width, LANES)):
        lanes.prefetch(at + ahead + (block & _STREAMS - 1) * b.stride)  # taking turns asks for each line about once
        total = as_floats(load_words(sums + _LINE * block, LANES))
        for row in range(_STREAMS):
            mantissas = _masked(lanes.to_floats(mantissas_at(at + row * b.stride, bits)), mask)
            total = lanes.multiply_add(lanes.load_float(scales + 4 * (row * _BLOCKS + block)), mantissas, total)
        store_words(sums + _LINE * block, LANES, as_words(total))
        at += 2 * bits


@inlined
def _scaled(factors: int, b: Rows, top: int, left: int, width: int, scales: int) -> bool:
    """Write the scales for `_add_blocks`, and say whether they are exact, as they are unless a number is extreme."""
    extreme, blocks, ahead = lanes.spread(0), ceil_div(width, LANES), _ahead(b, width)
    for row in range(_STREAMS):
        factor, at = lanes.load_float(factors + 4 * row), exponent_at(b, top + row, left, b.bits)
        if factor != 0 and not 2.0**-50 < abs(factor) < 2.0**50:
            return False
        for block in range(0, blocks, LANES):
            lanes.prefetch(at + block + ahead)
            exponents = lanes.load_bytes(at + block, blocks - block) & 0xFF
            exponents = lanes.where(exponents == 0, 127, exponents)  # such a block is all zeros
            extreme = extreme | exponents - 64 & 128
            steps = as_floats(exponents + (2 - b.bits) << 23)
            store_words(scales + 4 * (row * _BLOCKS + block), LANES, as_words(steps * factor))
    return bool(lanes.highest(extreme) == 0)


@jit
def _add_any_rows(
    factors: int, b: Rows, top: int, count: int, left: int, width: int, mask: int, sums: int, scales: int
) -> None:
    """Each branch is compiled for its constants."""
    stand_alone()
    if count == _STREAMS and b.bits == 16:
        _add_rows(factors, b, top, _STREAMS, left, width, 16, mask, sums)
    elif count < _STREAMS or b.bits == 32 or not _scaled(factors, b, top, left, width, scales):
        _add_rows(factors, b, top, count, left, width, b.bits, mask, sums)
    elif b.bits == 8:
        _add_blocks(scales, b, top, left, width, 8, mask, sums)
    else:
        _add_blocks(scales, b, top, left, width, 4, -1, sums)  # every fidelity keeps all 3 bits


@entered
def multiply_few(
    a: Rows, b: Rows, runs: Rows, firsts: NDArray[np.intp], product: Product, start: int, stop: int, team: int
) -> None:
    """For so few rows that the time goes in reading `b`: each value is used as it is read.

    An item is one run of a block, so that a thread reads long stretches of memory. `add_runs` ends the work.
    """
    if shared(team):
        return
    count, scratch = ceil_div(a.width, RUN), np.empty(_STREAMS * _BLOCKS + product.height * RUN + LANES, np.float32)
    scales = lanes.aligned(scratch)
    factors = scales + 4 * _STREAMS * _BLOCKS
    for item in range(start, stop):
        block, run = divmod(item, count)
        matrix, _, height, left, width = _item(product, runs, block)
        first, depth = run * RUN, min(RUN, a.width - run * RUN)
        sums = address_of(runs, matrix * height * count + run, left, 32)
        for row in range(height):
            _clear(sums + row * count * runs.stride, width)
            for k in range(0, depth, LANES):
                values = get(a, firsts[matrix, 0] + row, first + k)
                store_words(factors + 4 * (row * RUN + k), LANES, as_words(values) & product.left_mask)
        for k in range(0, depth, _STREAMS):
            top = firsts[matrix, 1] + first + k
            for row in range(height):
                own, into = factors + 4 * (row * RUN + k), sums + row * count * runs.stride
                _add_any_rows(own, b, top, min(depth - k, _STREAMS), left, width, product.right_mask, into, scales)
    keep(scratch)


@entered
def add_runs(runs: Rows, count: int, bias: Rows, out: Rows, rows: int) -> None:
    for row in range(rows):
        for column in range(0, out.width, LANES):
            total = lanes.spread(F32(0))
            for run in range(row * count, (row + 1) * count):
                total = total + get_as(runs, run, column, 32)
            put(out, row, column, total + get(bias, 0, column) if bias.width else total)


@entered
def dot_rows(a: Rows, b: Rows, mask: int, out: Floats, start: int, stop: int, team: int) -> None:
    """`a @ b.T` for a few rows of float32 `a`, which is masked already. Its items are the rows of `b`."""
    if shared(team):
        return
    for column in range(start, stop):
        for row in range(len(out)):
            even = odd = lanes.spread(F32(0))
            for k in range(0, a.width, LANES):
                lanes.prefetch(address_of(b, column + 2, k, b.bits))
                left = get_as(a, row, k, 32)
                even, odd = odd, lanes.multiply_add(left, _masked(get(b, column, k), mask), even)
            out[row, column] = lanes.total(even + odd)


def _patch(in_pairs: bool) -> Any:
    """`add(a, b, steps, sums, stride)` adds to `ROWS` rows of `sums` the product of two panels, `steps` words deep."""
    word, across = ir.IntType(32), COLUMNS // LANES

    def add(builder: Any, a: Any, b: Any, steps: Any, sums: Any, stride: Any) -> None:
        def at(address: Any, kind: Any, index: Any, offset: int = 0) -> Any:
            return builder.gep(lanes.pointer(builder, address, kind), [builder.add(index, index.type(offset))])

        def step(left: Any, right: Any, total: Any) -> Any:
            if not in_pairs:
                return lanes.multiply_add(builder, as_floats(builder, left), as_floats(builder, right), total)
            return call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", total.type, [total, left, right])

        totals = [cgutils.alloca_once_value(builder, lanes.FLOAT_VECTOR(None)) for _ in range(ROWS * across)]
        with cgutils.for_range(builder, steps) as loop:
            first = builder.mul(loop.index, steps.type(across))
            rights = [builder.load(at(b, lanes.WORD_VECTOR, first, part), align=4) for part in range(across)]
            for row in range(ROWS):
                left = lanes.spread(builder, builder.load(at(a, word, loop.index, row * _LEFT_WORDS)))
                for right, total in zip(rights, totals[row * across :], strict=False):
                    builder.store(step(left, right, builder.load(total)), total)
        for place, total in enumerate(totals):
            row = builder.add(sums, builder.mul(stride, stride.type(place // across)))
            home = at(row, lanes.FLOAT_VECTOR, stride.type(place % across))
            builder.store(builder.fadd(builder.load(home, align=4), builder.load(total)), home, align=4)

    return primitive(numba.void)(add)


_LEFT_WORDS = RUN + LANES  # in a row of the left panel. A power of two would put all its rows in one set of the cache.
_add_patch, _add_patch_in_pairs = _patch(False), _patch(HAS_PAIRS)


@inlined
def _paired(first: Any, second: Any) -> Any:
    """The instruction adds the product of the high halves first."""
    return first & -0x10000 | second >> 16 & 0xFFFF


@inlined
def _widen_rows(a: Rows, top: int, height: int, first: int, product: Product, panel: int) -> None:
    depth, both = min(RUN, a.width - first), product.left_mask & -0x10000 | product.left_mask >> 16 & 0xFFFF
    paired = depth & -2 * LANES if product.in_pairs and a.bits == 16 else 0  # these have only to change places
    for row in range(height):
        for k in range(0, paired, 2 * LANES):
            words = load_words(address_of(a, top + row, first, 16) + 2 * k, LANES)
            store_words(panel + 4 * row * _LEFT_WORDS + 2 * k, LANES, _paired(words << 16, words) & both)
        for k in range(paired, depth, 2 * LANES):
            low = as_words(get(a, top + row, first + k)) & product.left_mask
            high = as_words(get(a, top + row, first + k + LANES)) if k + LANES < depth else lanes.spread(0)
            high, at = high & product.left_mask, panel + 4 * row * _LEFT_WORDS
            if product.in_pairs:
                store_words(at + 2 * k, LANES, _paired(lanes.evens(low, high), lanes.odds(low, high)))
            else:
                store_words(at + 4 * k, LANES, low)
                store_words(at + 4 * (k + LANES), LANES, high)


@inlined
def _gather(a: Rows, pieces: Pieces, top: int, height: int, first: int, out: Rows) -> None:
    """Copy part of each of some windows to a row of `out`. It reads and writes up to a line too much."""
    size, (line, place) = a.bits >> 3, divmod(top, pieces.across)
    opening, skipped = divmod(first, pieces.length)
    for row in range(height):
        corner = a.address + size * (entry(pieces.lines, line) + place * pieces.step)
        piece, at, end = opening, address_of(out, row, 0, a.bits), address_of(out, row, out.width, a.bits)
        piece_end = at - size * skipped
        while at < end:
            distance = corner + size * entry(pieces.starts, piece) - piece_end
            piece_end = min(piece_end + size * pieces.length, end)
            while at < piece_end:
                store_words(at, LANES, load_words(at + distance, LANES))
                at += _LINE
            piece, at = piece + 1, piece_end
        line, place = (line, place + 1) if place + 1 < pieces.across else (line + 1, 0)


@jit
def _widen_left(a: Rows, top: int, height: int, first: int, product: Product, panel: int) -> None:
    stand_alone()
    if not product.pieces.length:
        _widen_rows(a, top, height, first, product, panel)
        return
    scratch = np.empty(ROWS * _LEFT_WORDS + LANES, np.float32)
    windows = Rows(lanes.aligned(scratch), 4 * _LEFT_WORDS, min(RUN, a.width - first), a.bits, 0)
    for row in range(0, height, ROWS):
        _gather(a, product.pieces, top + row, min(ROWS, height - row), first, windows)
        _widen_rows(windows, 0, min(ROWS, height - row), 0, product, panel + 4 * row * _LEFT_WORDS)
    keep(scratch)


@inlined
def _widen_right(
    b: Rows, top: int, depth: int, left: int, width: int, bits: int, mask: int, in_pairs: bool, panel: int
) -> None:
    """Write `depth` rows as slivers of `COLUMNS`, each of which is `RUN` rows deep in the panel."""
    for k in range(0, depth, 1 + in_pairs):
        target, (second, kept) = panel + 4 * COLUMNS * (k >> in_pairs), (k + 1, mask) if k + 1 < depth else (k, 0)
        for column in range(0, width, LANES):
            words = as_words(get_as(b, top + k, left + column, bits)) & mask
            if in_pairs:
                words = _paired(words, as_words(get_as(b, top + second, left + column, bits)) & kept)
            store_words(target + 4 * ((column & -COLUMNS) * (RUN + 2) + (column & COLUMNS - 1)), LANES, words)


@jit
def _widen_any_right(b: Rows, top: int, depth: int, left: int, width: int, product: Product, panel: int) -> None:
    stand_alone()
    mask, in_pairs = product.right_mask, HAS_PAIRS and product.in_pairs != 0
    if b.bits == 32 or in_pairs != HAS_PAIRS:
        _widen_right(b, top, depth, left, width, b.bits, mask, in_pairs, panel)
    elif b.bits == 16:
        _widen_right(b, top, depth, left, width, 16, mask, HAS_PAIRS, panel)
    elif b.bits == 8:
        _widen_right(b, top, depth, left, width, 8, mask, HAS_PAIRS, panel)
    else:
        _widen_right(b, top, depth, left, width, 4, mask, HAS_PAIRS, panel)


@inlined
def _fetch(b: Rows, row: int, left: int, width: int) -> None:
    for line in range(address_of(b, row, left, b.bits) & -_LINE, address_of(b, row, left + width, b.bits), _LINE):
        lanes.prefetch(line)
    if b.bits < 16:
        lanes.prefetch(exponent_at(b, row, left, b.bits))


@entered
def multiply_many(
    a: Rows,
    b: Rows,
    bias: Rows,
    out: Rows,
    firsts: NDArray[np.intp],
    product: Product,
    start: int,
    stop: int,
    team: int,
) -> None:
    """As `multiply_few`. A run of each operand is widened into a panel that stays in cache, and used many times."""
    if shared(team):
        return
    tall, size = ceil_div(product.height, ROWS) * ROWS, ceil_div(product.width, COLUMNS) * COLUMNS + LANES
    scratch = np.empty(tall * (size + _LEFT_WORDS) + size * (RUN + 2) + LANES, np.float32)
    sums = lanes.aligned(scratch)
    lefts, rights = sums + 4 * tall * size, sums + 4 * tall * (size + _LEFT_WORDS)
    for item in range(start, stop):
        matrix, top, height, left, width = _item(product, out, item)
        _clear(sums, tall * size)
        _clear(lefts + 4 * height * _LEFT_WORDS, -height % ROWS * _LEFT_WORDS)
        for first in range(0, a.width, RUN):
            depth, ahead = min(RUN, a.width - first), firsts[matrix, 1] + first
            _widen_left(a, firsts[matrix, 0] + top, height, first, product, lefts)
            _widen_any_right(b, ahead, depth, left, width, product, rights)
            # The next run of `b` is fetched a few rows at a time, while this one is multiplied.
            ahead, end = ahead + depth, ahead + min(2 * RUN, a.width - first)
            each = ceil_div(RUN, ceil_div(width, COLUMNS) * ceil_div(height, ROWS))
            for column in range(0, width, COLUMNS):
                for row in range(0, height, ROWS):
                    for k in range(ahead, min(ahead + each, end)):
                        _fetch(b, k, left, width)
                    ahead += each
                    one, other = lefts + 4 * row * _LEFT_WORDS, rights + 4 * column * (RUN + 2)
                    if product.in_pairs:
                        _add_patch_in_pairs(one, other, (depth + 1) // 2, sums + 4 * (row * size + column), 4 * size)
                    else:
                        _add_patch(one, other, depth, sums + 4 * (row * size + column), 4 * size)
        for row in range(height):
            _finish(sums + 4 * row * size, bias, out, matrix * product.rows + top + row, left, width)
    keep(scratch)
