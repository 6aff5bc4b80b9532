"""The card's matrix unit and packer, bit for bit. `docs/arithmetic.md` has the rules that these loops follow.

The unit knows no infinity or NaN: their exponent is one more like the others. So sums are kept as a whole `count` and a
biased `exponent`, worth `count * 2 ** (exponent - 137)`, which is 11 bits for a value with that exponent.
"""

from typing import Any, NamedTuple

from opreg.tuned import lanes
from opreg.tuned.jit import entered, inlined
from opreg.tuned.lanes import LANES, as_floats, as_words, largest, least, where
from opreg.tuned.rows import STEPS, Rows, get, nearest_bfloat16, put
from opreg.tuned.threads import shared

SIGN, INFINITY, _NAN = -0x80000000, 0x7F800000, 0x7FC00000
ADD, MULTIPLY = range(2)


class Unit(NamedTuple):
    phases: int
    is_wide: int  # whether its registers hold float32, and not bfloat16
    is_wormhole: int


@inlined
def exponents_of(words: Any) -> Any:
    return words >> 23 & 0xFF


@inlined
def significands_of(words: Any) -> Any:
    """All 24 bits. A denormal counts as zero."""
    return where((words & INFINITY) == 0, 0, words & 0x7FFFFF | 0x800000)


@inlined
def with_sign(sizes: Any, words: Any) -> Any:
    return where(words < 0, sizes * -1, sizes)


@inlined
def unpacked(words: Any, unit: Unit) -> Any:
    """What the unit reads of a float32: 10 bits of mantissa beside wide registers, and otherwise 7."""
    return words & (-0x2000 if unit.is_wide else -0x10000)


@inlined
def exponent_lost(phase: int) -> int:
    """How far below the leading bits lie those that a phase multiplies."""
    return 5 * (phase & 1) + 7 * (phase >> 1)


@inlined
def _shifted(doubled: Any, shifts: Any, dropped: int) -> Any:
    """Half of `doubled`, rounded half up once as it is shifted, and again as it drops more bits."""
    return ((doubled >> least(shifts, 31)) + (1 | 1 << dropped)) >> dropped + 1


@inlined
def accumulated(register: Any, first: Any, first_exponent: Any, second: Any, second_exponent: Any, unit: Unit) -> Any:
    """The bits of a register after two sums are added to it. Each of the three is rounded as it is aligned."""
    own_exponent, dropped = exponents_of(register), 0 if unit.is_wide else 13
    exponent = largest(largest(first_exponent, second_exponent), own_exponent)
    total = with_sign(_shifted(significands_of(register) << 1, exponent - own_exponent, dropped), register)
    total = total + _shifted(first << 14, exponent - first_exponent, dropped)
    total = total + _shifted(second << 14, exponent - second_exponent, dropped)
    if unit.is_wide:
        size = with_sign(total, total)
        half = lanes.spread(128) >> least(lanes.leading_zeros(size), 8)  # of the last of 24 bits
        words = as_words(lanes.to_floats(size + half & largest(half << 1, 1) * -1))
        if unit.is_wormhole:  # it miscounts the leading bits of -1
            words = where(total == -1, words + (27 << 23), words)
    else:
        words = as_words(lanes.to_floats(total)) + 0x8000 & 0x7FFF0000
    shift = exponent + (dropped - 150)
    biased = (words >> 23) + shift
    words = where(biased > 254, INFINITY, words + (shift << 23)) | total & SIGN
    return where((total == 0) | (biased < 1), 0, words)


@inlined
def added(register: Any, a: Any, b: Any, unit: Unit) -> Any:
    """`register + (a + b)`. The smaller operand is first rounded to the larger one's 11 bits."""
    a, b = unpacked(a, unit), unpacked(b, unit)
    exponent, zeros = largest(exponents_of(a), exponents_of(b)), lanes.spread(0)
    count = with_sign(_shifted(significands_of(a) >> 12, exponent - exponents_of(a), 0), a)
    count = count + with_sign(_shifted(significands_of(b) >> 12, exponent - exponents_of(b), 0), b)
    return accumulated(register, count, exponent, zeros, zeros, unit)


@inlined
def multiplied(register: Any, a: Any, b: Any, unit: Unit) -> Any:
    """`register + a * b`, phase by phase. `a` is read as a matrix product's right operand is."""
    a, b, zeros = unpacked(a, unit), unpacked(b, unit), lanes.spread(0)
    right, left = significands_of(a), significands_of(b)
    for phase in range(unit.phases):
        count = (right >> (14 if phase & 1 else 19) & 31) * (left >> 10 & 0x78 if phase & 2 else left >> 17)
        exponent = exponents_of(a) + exponents_of(b) - (127 + exponent_lost(phase))
        is_zero = (right == 0) | (left == 0) | (exponent < 1)
        count, exponent = where(is_zero, 0, with_sign(count, a ^ b)), where(is_zero, 0, exponent)
        register = accumulated(register, count, exponent, zeros, zeros, unit)
    return register


@inlined
def _rounded_away(words: Any, dropped: int) -> Any:
    """NaN becomes infinity, and a denormal a positive zero."""
    size = least(words & ~SIGN, INFINITY) + (1 << dropped - 1) & -1 << dropped
    return where(size < 0x800000, 0, size | words & SIGN)


@inlined
def packed(words: Any, bits: int, is_precise: int) -> Any:
    """Sixteen registers as the packer writes them in a format of `bits`. Unless precise, a block is rounded twice."""
    if bits == 32:
        return words
    if bits == 16:
        return _rounded_away(words, 16)
    words = words if is_precise else _rounded_away(words, 17)
    exponent = lanes.highest(exponents_of(words))
    shifts = lanes.spread(exponent) - exponents_of(words)
    sizes = least(_shifted(significands_of(words) >> 16, shifts, 0), 127) & -1 << 8 - bits
    return as_words(lanes.to_floats(with_sign(sizes, words)) * STEPS[exponent])


@inlined
def added_in_l1(held: Any, words: Any, bits: int) -> Any:
    """The packer adds to what L1 holds as a host would, ties to even. A bfloat16 NaN there is just below infinity."""
    if bits == 16:
        held = where(held == _NAN, where(words == SIGN | INFINITY, 0, INFINITY), held)
    exact = as_floats(held) + as_floats(words)
    total = where(exact == exact, as_words(nearest_bfloat16(exact) if bits == 16 else exact), _NAN)
    return where((total & INFINITY) == 0, total & SIGN, total)


@entered
def pack(values: Rows, out: Rows, bits: int, is_precise: int, start: int, stop: int, team: int) -> None:
    if shared(team):
        return
    for row in range(start, stop):
        for column in range(0, values.width, LANES):
            put(out, row, column, as_floats(packed(as_words(get(values, row, column)), bits, is_precise)))


@entered
def combine(operation: int, a: Rows, b: Rows, registers: Rows, unit: Unit, start: int, stop: int, team: int) -> None:
    """Add to the registers the sum or the product of each pair of elements."""
    if shared(team):
        return
    for row in range(start, stop):
        for column in range(0, a.width, LANES):
            x, y = as_words(get(a, row, column)), as_words(get(b, row, column))
            held = as_words(get(registers, row, column))
            held = added(held, x, y, unit) if operation == ADD else multiplied(held, x, y, unit)
            put(registers, row, column, as_floats(held))
