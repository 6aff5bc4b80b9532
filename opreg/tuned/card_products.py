"""A matrix product as the card's matrix unit sums it.

The unit rounds each product of a group of 8 to the last of 11 bits below the group's largest exponent. Here one fused
multiply-add does that: the sum starts from an anchor so large that its own last bit is that one. The left operand is a
hair too large, so that no product is a tie, and each one that would be is rounded away from zero.
"""

from typing import Any, NamedTuple

import numpy as np

from opreg.tuned import lanes
from opreg.tuned.jit import F32, ceil_div, entered, inlined, keep
from opreg.tuned.lanes import LANES, aligned, as_floats, as_words, largest, multiply_add, where
from opreg.tuned.matrix_unit import (
    INFINITY,
    Unit,
    accumulated,
    added_in_l1,
    exponent_lost,
    exponents_of,
    packed,
    unpacked,
)
from opreg.tuned.rows import Rows, get, put
from opreg.tuned.threads import shared

HEIGHT, WIDTH = 64, 8 * LANES  # of the part of a result that is summed at a time
TILE, _GROUP = 32, 8
_LINE = 4 * LANES  # bytes
_CENTRE = 177  # a group's largest operand is scaled to this exponent, so that no float32 overflows
_ABSENT = -1000  # the exponent of a zero
_HAIR = F32(1 + 2**-16)

# A run of 16 terms, made ready, is some lines: the high bits of each term, the low bits, then the exponents of the two
# groups side by side in halves of words, and last by how much each group was scaled.
_LOW, _EXPONENTS, _SCALES, _RUN = 16, 32, 40, 41


class Blocks(NamedTuple):
    """How the sums wait in L1 between blocks of the inner dimension."""

    tiles: int  # in a block
    bits: int  # of their format there
    is_added_in_l1: int  # whether a block starts from zero and is added by the packer, or starts from the sums so far
    is_left_in_l1: int  # whether the last block is like the others. If not, it starts from the sums, and is the result


@inlined
def _line(base: int, number: int) -> Any:
    return lanes.load_words(base + number * _LINE, LANES)


@inlined
def _set_line(base: int, number: int, words: Any) -> None:
    lanes.store_words(base + number * _LINE, LANES, words)


@inlined
def _group(base: int, first: int) -> tuple[Any, ...]:
    """Eight lines, which then stay in the processor's registers."""
    at = base + first * _LINE
    return (
        _line(at, 0),
        _line(at, 1),
        _line(at, 2),
        _line(at, 3),
        _line(at, 4),
        _line(at, 5),
        _line(at, 6),
        _line(at, 7),
    )


@inlined
def _word(base: int, number: int) -> Any:
    return as_words(lanes.spread(lanes.load_float(base + 4 * number)))


@inlined
def _pairs(low: Any, high: Any) -> Any:
    return low & 0xFFFF | high << 16


@inlined
def _split(words: Any, most: Any, high_mask: int, mask: int) -> tuple[Any, Any, Any]:
    """Operands scaled by their group's largest exponent: their high bits, their low bits, and their new exponents."""
    exponents = exponents_of(words) + _CENTRE - most
    is_zero = ((words & INFINITY) == 0) | (exponents < 24)
    scaled = where(is_zero, 0, words + (lanes.spread(_CENTRE) - most << 23))
    high = as_floats(scaled & high_mask)
    return high, as_floats(scaled & mask) - high, where(is_zero, _ABSENT, exponents)


@inlined
def _ready_left(a: Rows, row: int, column: int, unit: Unit, into: int) -> None:
    """Laid out as `_ready_right` does it, with a word in place of each line."""
    words = unpacked(as_words(get(a, row, column)), unit) if column < a.width else lanes.spread(0)
    exponents, is_first = exponents_of(words), lanes.numbers() < _GROUP
    first, second = lanes.highest(where(is_first, exponents, 0)), lanes.highest(where(is_first, 0, exponents))
    high, low, exponents = _split(words, where(is_first, first, second), -0x20000, -0x2000)
    _set_line(into, 0, as_words(high * _HAIR))
    _set_line(into, 1, as_words(low * _HAIR))
    _set_line(into, 2, where(is_first, _pairs(exponents, lanes.swapped(exponents)), first | second << 16))


@inlined
def _ready_right(b: Rows, row: int, rows: int, column: int, unit: Unit, into: int) -> None:
    """The next 16 rows, of which only `rows` exist."""
    for group in range(2):
        most, first = lanes.spread(0), group * _GROUP
        for term in range(first, first + _GROUP):
            words = unpacked(as_words(get(b, row + term, column)), unit) if term < rows else lanes.spread(0)
            most = largest(most, exponents_of(words))
            _set_line(into, term, words)
        for term in range(first, first + _GROUP):
            high, low, exponents = _split(_line(into, term), most, -0x80000, -0x4000)
            _set_line(into, term, as_words(high))
            _set_line(into, _LOW + term, as_words(low))
            place = _EXPONENTS + term - first
            _set_line(into, place, _pairs(_line(into, place), exponents) if group else exponents)
        _set_line(into, _SCALES, _pairs(_line(into, _SCALES), most) if group else most)


@inlined
def _find_exponents(left: int, right: int, height: int, out: int) -> None:
    """For each row four lines: both groups' anchors, and both groups' exponents. They serve every phase."""
    exponents, scales = _group(right, _EXPONENTS), _line(right, _SCALES)
    for row in range(height):
        at = left + row * 3 * _LINE
        most = lanes.add_halves(_word(at, _EXPONENTS), exponents[0])
        for term in range(1, _GROUP):
            both = lanes.add_halves(_word(at, _EXPONENTS + term), exponents[term])
            most = lanes.largest_halves(most, both)
        true = lanes.add_halves(most, lanes.add_halves(_word(at, _SCALES), scales))
        _set_line(out, 4 * row, largest((most << 16 >> 16) + (13 - 127), 13) << 23 | 0x400000)
        _set_line(out, 4 * row + 1, largest((most >> 16) + (13 - 127), 13) << 23 | 0x400000)
        _set_line(out, 4 * row + 2, (true << 16 >> 16) - (2 * _CENTRE + 127))
        _set_line(out, 4 * row + 3, (true >> 16) - (2 * _CENTRE + 127))


@inlined
def _group_sum(left: int, right: tuple[Any, ...], found: int, group: int, lost: int) -> tuple[Any, Any]:
    anchor, exponent = _line(found, group) - (lost << 23), _line(found, 2 + group) - lost
    total = as_floats(anchor)
    for term in range(_GROUP):
        total = multiply_add(lanes.load_float(left + 4 * (group * _GROUP + term)), as_floats(right[term]), total)
    return where(exponent > 0, as_words(total) - anchor, 0), exponent


@inlined
def _add_run(left: int, right: int, found: int, phase: int, height: int, registers: int, unit: Unit) -> None:
    left, right, lost = left + (phase >> 1) * _LINE, right + (phase & 1) * _LOW * _LINE, exponent_lost(phase)
    firsts, seconds = _group(right, 0), _group(right, _GROUP)
    for row in range(height):
        first, first_exponent = _group_sum(left + row * 3 * _LINE, firsts, found + row * 4 * _LINE, 0, lost)
        second, second_exponent = _group_sum(left + row * 3 * _LINE, seconds, found + row * 4 * _LINE, 1, lost)
        _set_line(
            registers, row, accumulated(_line(registers, row), first, first_exponent, second, second_exponent, unit)
        )


@inlined
def _end_block(
    registers: int, sums: int, count: int, is_first: bool, reloads: bool, blocks: Blocks, unit: Unit
) -> None:
    for line in range(count):
        words = packed(_line(registers, line), blocks.bits, 0)
        if blocks.is_added_in_l1 and not is_first:
            words = added_in_l1(_line(sums, line), words, blocks.bits)
        _set_line(sums, line, words)
        _set_line(registers, line, unpacked(words, unit) if reloads else lanes.spread(0))


@entered
def multiply(
    a: Rows, b: Rows, out: Rows, firsts: Any, rows: int, runs: int, blocks: Blocks, unit: Unit,
    start: int, stop: int, team: int,
) -> None:  # fmt: skip
    """Add to the registers in `out` some products of `rows` rows, whose operands start at the rows `firsts`.

    Each phase takes `runs` runs of 16 terms before the next one starts.
    """
    if shared(team):
        return
    depth, down, across = a.width, ceil_div(rows, HEIGHT), ceil_div(b.width, WIDTH)
    lines = HEIGHT * WIDTH // LANES
    scratch = np.empty((2 * lines + 2 * (7 * HEIGHT + _RUN) + 1, LANES), np.int32)
    registers = aligned(scratch)
    sums = registers + lines * _LINE
    left = sums + lines * _LINE
    found = left + 2 * 3 * HEIGHT * _LINE
    right = found + 2 * 4 * HEIGHT * _LINE
    step = runs * LANES
    steps, steps_in_block = ceil_div(depth, TILE) * TILE // step, blocks.tiles * TILE // step
    for item in range(start, stop):
        product, top, edge = item // (down * across), item // across % down * HEIGHT, item % across * WIDTH
        height, vectors = min(HEIGHT, rows - top), ceil_div(min(WIDTH, b.width - edge), LANES)
        for line in range(vectors * height):
            held = get(out, product * rows + top + line % height, edge + line // height * LANES)
            _set_line(registers, line, as_words(held))
        for number in range(steps):
            for run in range(runs):
                for row in range(height):
                    into = left + (run * HEIGHT + row) * 3 * _LINE
                    _ready_left(a, firsts[product, 0] + top + row, number * step + run * LANES, unit, into)
            for vector in range(vectors):
                for run in range(runs):
                    term, into = number * step + run * LANES, right + run * _RUN * _LINE
                    _ready_right(b, firsts[product, 1] + term, depth - term, edge + vector * LANES, unit, into)
                    _find_exponents(left + run * HEIGHT * 3 * _LINE, into, height, found + run * HEIGHT * 4 * _LINE)
                for phase in range(unit.phases):
                    for run in range(runs):
                        x, y = left + run * HEIGHT * 3 * _LINE, right + run * _RUN * _LINE
                        at, held = found + run * HEIGHT * 4 * _LINE, registers + vector * height * _LINE
                        if unit.is_wide:  # each kind of register gets a loop of its own
                            _add_run(x, y, at, phase, height, held, Unit(unit.phases, 1, unit.is_wormhole))
                        else:
                            _add_run(x, y, at, phase, height, held, Unit(unit.phases, 0, 0))
            remaining = steps - number - 1
            if (number + 1) % steps_in_block == 0 if remaining else blocks.is_left_in_l1:
                is_next_last = remaining <= steps_in_block and not blocks.is_left_in_l1
                reloads = is_next_last or not blocks.is_added_in_l1
                _end_block(registers, sums, vectors * height, number < steps_in_block, reloads, blocks, unit)
        for line in range(vectors * height):
            held = as_floats(_line(sums if blocks.is_left_in_l1 else registers, line))
            put(out, product * rows + top + line % height, edge + line // height * LANES, held)
    keep(scratch)
