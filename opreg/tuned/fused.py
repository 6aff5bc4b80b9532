"""One loop that runs any elementwise formula: each of its steps in turn, on a strip that stays in the first cache.

So memory is passed over once, in whatever encoding, and a new formula has nothing to compile. A strip is part of a
long row, or several short rows. A register holds one strip as float32: first come the operands' registers, then the
result's, the constants' and the temporaries'.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numpy.typing import NDArray

from opreg.tuned import lanes, steps
from opreg.tuned.jit import Floats, ceil_div, entered, inlined, keep, primitive
from opreg.tuned.lanes import FLOAT_VECTOR, LANES, as_floats, as_words, pointer
from opreg.tuned.rows import Rows, get, get_as, nearest_bfloat16, put
from opreg.tuned.threads import shared

STRIP = 512  # elements
CODES = {name: code for code, name in enumerate([*steps.STEPS, "look_up", "look_up_pairs"])}
SPREAD = 0  # as an operand's bits: it has one float32 for each row
_VECTOR, _AHEAD = 4 * LANES, 4096  # bytes


@primitive(numba.void)
def _step(builder: Any, code: Any, size: Any, fetches: Any, table: Any, out: Any, *operands: Any) -> None:
    """Fill `size` bytes at `out` with a step's results. `fetches` says that some of the addresses may be in tensors."""
    done = builder.append_basic_block()
    switch, index = builder.switch(code, done), size.type
    for name, number in CODES.items():
        switch.add_case(number, block := builder.append_basic_block(name))
        builder.position_at_end(block)
        with cgutils.for_range_slice(builder, index(0), size, index(_VECTOR)) as (offset, _):
            step = steps.STEPS.get(name)
            used = out, *operands[: step.__code__.co_argcount if step else 1]
            target, *sources = addresses = [builder.add(each, offset) for each in used]
            with builder.if_then(fetches):  # so that a slow step hides the wait for memory
                for address in addresses:
                    lanes.prefetch(builder, builder.add(address, index(_AHEAD)))
            if step:
                vectors = (builder.load(pointer(builder, each, FLOAT_VECTOR), align=4) for each in sources)
                result = step(*(steps.Vector(builder, each) for each in vectors))
                builder.store(result.single.value, pointer(builder, target, FLOAT_VECTOR), align=4)
            else:
                _look_up(builder, table, sources[0], target, in_pairs=name == "look_up_pairs")
        builder.branch(done)
    builder.position_at_end(done)


def _look_up(builder: Any, table: Any, source: Any, target: Any, in_pairs: bool) -> None:
    """The table's entries at the high halves of 16 floats. One at a time is quicker than a processor's gather.

    With `in_pairs` each float is two bfloat16s, and so is each result.
    """
    half, index = ir.IntType(16), table.type
    kind, size = (half, 2) if in_pairs else (ir.IntType(32), 4)
    halves, out = pointer(builder, source, half), pointer(builder, target, kind)
    entries = pointer(builder, builder.add(table, index(4 - size)), kind)
    for i in range(_VECTOR // size):
        code = builder.zext(builder.load(builder.gep(halves, [index((i + 1) * size // 2 - 1)])), index)
        entry = builder.load(builder.gep(entries, [builder.mul(code, index(4 // size))]))
        builder.store(entry, builder.gep(out, [index(i)]))


@inlined
def _read(rows: Rows, height: int, column: int, span: int, register: int) -> None:
    """`get` for a strip. The usual encodings have loops of their own, with no choice to make inside."""
    for row in range(height):
        start, at = rows.address + row * rows.stride, register + 4 * row * span
        if rows.bits == SPREAD:
            for i in range(0, span, LANES):
                lanes.store_words(at + 4 * i, LANES, as_words(lanes.spread(lanes.load_float(start))))
        elif rows.bits == 16 and column + span <= rows.width:
            for i in range(0, span, LANES):
                lanes.prefetch(start + 2 * (column + i) + _AHEAD)
                lanes.store_words(at + 4 * i, LANES, lanes.load_halves(start + 2 * (column + i), LANES) << 16)
        elif rows.bits == 8:
            for i in range(0, span, LANES):
                lanes.store_words(at + 4 * i, LANES, as_words(get_as(rows, row, column + i, 8)))
        else:
            for i in range(0, span, LANES):
                lanes.store_words(at + 4 * i, LANES, as_words(get(rows, row, column + i)))


@inlined
def _write(rows: Rows, height: int, column: int, span: int, register: int) -> None:
    for row in range(height):
        start, at = rows.address + row * rows.stride, register + 4 * row * span
        if rows.bits == 16 and column + span <= rows.width:
            for i in range(0, span, LANES):
                lanes.prefetch(start + 2 * (column + i) + _AHEAD)
                rounded = nearest_bfloat16(as_floats(lanes.load_words(at + 4 * i, LANES)))
                lanes.store_halves(start + 2 * (column + i), LANES, as_words(rounded) >> 16)
        elif rows.bits == 8 and rows.narrow:
            for i in range(0, span, LANES):
                put(Rows(start, 0, rows.width, 8, 1), 0, column + i, as_floats(lanes.load_words(at + 4 * i, LANES)))
        else:
            for i in range(0, span, LANES):
                put(rows, row, column + i, as_floats(lanes.load_words(at + 4 * i, LANES)))


def strips(sizes: list[int]) -> tuple[int, int, int]:
    """How many rows a strip has, and how many strips go down and across the last two axes."""
    height = max(STRIP // (ceil_div(sizes[-1], LANES) * LANES), 1)
    return height, ceil_div(sizes[-2], height), ceil_div(sizes[-1], STRIP)


@entered
def run(
    program: NDArray[np.int64], constants: Floats, layout: NDArray[np.int64], addresses: NDArray[np.int64],
    registers: int, narrow: int, tall: int, down: int, across: int, start: int, stop: int, team: int,
) -> None:  # fmt: skip
    """Compute some strips.

    Args:
        program: For each step: its code, the address of a table, and the registers of its result and three operands.
        layout: For each operand and then the result: its bits, and its stride in bytes along each axis but the last.
            A last row has the axes' sizes, from the last axis to the first, as the strides are.
        addresses: Of each operand and then the result.
        narrow: As in `Rows`. The next three are from `strips`.
    """
    if shared(team):
        return
    scratch, result = np.empty(registers * STRIP + LANES, np.float32), len(addresses) - 1
    first, width, count = lanes.aligned(scratch), layout[-1, 0], layout[-1, 1]
    places = np.empty(registers, np.int64)
    for k in range(registers):
        places[k] = first + 4 * STRIP * k
    for k in range(len(constants)):
        for i in range(0, 4 * STRIP, _VECTOR):
            lanes.store_words(places[result + 1 + k] + i, LANES, as_words(lanes.spread(constants[k])))
    column, row, outer = start % across * STRIP, start // across % down * tall, start // across // down
    for strip in range(start, stop):
        height, span = min(tall, count - row), min(STRIP, width - column + LANES - 1 & -LANES)
        rows, is_in_place, fetches = Rows(0, 0, 0, 0, 0), False, False
        for k in range(result + 1):
            address, rest = addresses[k] + row * layout[k, 1], outer
            for axis in range(2, layout.shape[1]):
                address += rest % layout[-1, axis] * layout[k, axis]
                rest //= layout[-1, axis]
            rows = Rows(address, layout[k, 1], width, layout[k, 0], narrow)
            # Whole vectors of float32 that lie end to end serve as a register where they are.
            is_in_place = rows.bits == 32 and column + span <= width and (height == 1 or rows.stride == 4 * span)
            is_in_place &= k < result or not narrow
            places[k] = address + 4 * column if is_in_place else first + 4 * STRIP * k
            fetches |= is_in_place
            is_stale = rows.bits != SPREAD or not column or strip == start  # a row's value serves all its strips
            if k < result and is_stale and not is_in_place:
                _read(rows, height, column, span, places[k])
        for k in range(len(program)):
            out, a, b, c = places[program[k, 2]], places[program[k, 3]], places[program[k, 4]], places[program[k, 5]]
            _step(program[k, 0], 4 * height * span, fetches, program[k, 1], out, a, b, c)
        if not is_in_place:
            _write(rows, height, column, span, places[result])
        column = column + STRIP if column + STRIP < width else 0
        if not column:
            row, outer = (row + tall, outer) if row + tall < count else (0, outer + 1)
    keep(scratch)
