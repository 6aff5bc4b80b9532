"""The host's matrix product: NumPy's rule for shapes, and the choice among the loops of `tuned.products`."""

from __future__ import annotations

import functools
import math
from typing import Any, TypeAlias

import numpy as np

from opreg import tuned
from opreg.ops.rules.unfolding import Unfolded
from opreg.tensor import Array, DataType, Dims, Held, Packed, ceil_div, round_up
from opreg.tensor.packed import Transposed, dense, hold, room, rows_of, transposed, widened

Operand: TypeAlias = Held | Transposed
Left: TypeAlias = Operand | Unfolded
Masks: TypeAlias = tuple[int, int]  # the bits of each operand that count, as int32s

FEW_ROWS = 4  # with more, it pays to widen each part of the right operand once for them all
_TALLEST, _WIDEST = 256, 512  # a block of the result whose sums and panels stay in the second cache
_WORTH_PAIRS = 1 << 19  # terms: fewer take less time than to learn whether the operands are bfloat16s
_FLOAT32, _BFLOAT16 = DataType.FLOAT32, DataType.BFLOAT16
_NO_BIAS = np.empty(0, np.float32)


def product(a: Left, b: Operand, masks: Masks, bias: Held | None = None, dtype: DataType = _FLOAT32) -> Held:
    """`a @ b + bias` for a row of bias, as a tensor of `dtype` stores it. Small block floats are left unrounded."""
    if not a.shape or not b.shape or a.shape[-1] != b.shape[-2:][0]:
        raise ValueError(f"cannot multiply shapes {list(a.shape)} and {list(b.shape)}")
    if type(a) is Unfolded and a.groups > 1:
        return _in_groups(a, dense(b), masks, _NO_BIAS if bias is None else dense(bias), dtype)
    dims, rows, firsts = layout_of(a.shape, b.shape)
    a, bias = a if type(a) is Unfolded and rows > FEW_ROWS else dense(a), _NO_BIAS if bias is None else dense(bias)
    out, width = room(dims, dtype), b.shape[-1] if len(b.shape) > 1 else 1
    if not out.size:
        return out
    if len(b.shape) == 1 and type(out) is Packed:  # its rows are not the product's
        return product(a, b, masks, bias)
    is_turned = len(firsts) == 1 and min(b.shape[-2:]) > 1 and len(b.shape) > 1 and _is_transposed(b)
    if is_turned and (rows <= FEW_ROWS or rows * (a.shape[-1] + width) < a.shape[-1] * width):
        sums = _by_transposed(dense(a), dense(b.mT), rows, masks)
        runs, target = rows_of(sums), rows_of(out, width, dtype is _BFLOAT16)
        tuned.products.add_runs(runs, 1, rows_of(bias), target, rows)
    else:
        b = dense(b) if len(b.shape) > 1 else dense(np.asarray(b)[:, None])
        _multiply(a, b, bias, rows_of(out, width, dtype is _BFLOAT16), rows, firsts, masks)
    return out


@functools.lru_cache(maxsize=256)
def layout_of(a: Dims, b: Dims) -> tuple[Dims, int, Array]:
    """The result's shape, the rows of one product, and for each product the rows where its operands start."""
    batch = np.broadcast_shapes(a[:-2], b[:-2])
    dims = (*batch, *a[-2:-1], *b[1:][-1:])
    if math.prod(b[:-2]) == 1:  # most likely a weight: the whole batch is one product
        return dims, math.prod(a[:-1]), np.zeros((1, 2), np.intp)
    rows = math.prod(a[-2:-1])
    firsts = [np.arange(math.prod(each[:-2])).reshape(each[:-2]) * size for each, size in ((a, rows), (b, b[-2]))]
    return dims, rows, np.stack(np.broadcast_arrays(*firsts), -1).reshape(-1, 2)


def _is_transposed(b: Operand) -> bool:
    return type(b) is Transposed or (type(b) is np.ndarray and b.strides[-2] == b.itemsize)


def _by_transposed(a: Held, b: Held, rows: int, masks: Masks) -> Array:
    """`a @ b.T` for a weight `b` that is too large to turn. It is read by rows, as a left operand is."""
    loops, depth, width = tuned.products, a.shape[-1], b.shape[-2]
    left = widened(a).reshape(rows, depth)
    if rows <= FEW_ROWS:
        left, sums = left.view(np.int32) & np.int32(masks[0]), np.empty((rows, width), np.float32)
        loops.dot_rows(rows_of(left), rows_of(b), masks[1], sums, 0, width, tuned.threads.team_for(rows * b.size // 2))
        return sums
    sums = np.empty((width, rows), np.float32)
    _multiply(b, transposed(left), _NO_BIAS, rows_of(sums), width, np.zeros((1, 2), np.intp), (masks[1], masks[0]))
    return transposed(sums)


def _in_groups(a: Unfolded, b: Held, masks: Masks, bias: Held, dtype: DataType) -> Held:
    """Narrow groups are multiplied side by side, in the lanes of one vector, and others as a batch."""
    (rows, depth), width, share = a.shape, b.shape[1], a.columns[-1][0]
    sources = _sources(share, width // a.groups, width)
    if sources is None or (share > 1 and depth > tuned.products.RUN):
        columns = np.asarray(b).reshape(depth, a.groups, -1).swapaxes(0, 1)
        sums = np.asarray(product(a.by_group(), columns, masks)).swapaxes(0, 1).reshape(rows, width)
        sums = np.add(sums, bias.reshape(-1), out=sums) if bias.size else sums
        return hold(sums, dtype) if dtype is _BFLOAT16 else sums
    loops, out, (pieces, _tables) = tuned.groups, room((rows, width), dtype), a.pieces()
    operands = rows_of(a.values, depth), rows_of(b), rows_of(bias), rows_of(out, width, dtype is _BFLOAT16)
    team = tuned.threads.team_for(out.size * depth // 4)
    loops.multiply(*operands, rows, pieces, sources, *masks, 0, ceil_div(rows, loops.HEIGHT), team)
    return out


@functools.lru_cache(maxsize=256)
def _sources(inputs: int, outputs: int, width: int) -> Array | None:
    """For each vector of columns, where each one's group starts. `None` unless all that they read is one vector."""
    starts = (np.arange(round_up(width, 16), dtype=np.int32).clip(0, width - 1) // outputs * inputs).reshape(-1, 16)
    return starts if outputs < 32 and (starts[:, -1] - starts[:, 0]).max() + inputs <= 16 else None


def _multiply(a: Held | Unfolded, b: Held, bias: Held, out: Any, rows: int, firsts: Array, masks: Masks) -> None:
    loops, (depth, width), count = tuned.products, b.shape[-2:], len(firsts)
    a, pieces, _tables = (a.values, *a.pieces()) if isinstance(a, Unfolded) else (a, loops.Pieces(), None)
    operands, work = (rows_of(a, depth), rows_of(b)), count * depth * width
    if rows <= FEW_ROWS:
        runs, across = ceil_div(depth, loops.RUN), ceil_div(width, loops.WIDEST)
        if count * runs * across % tuned.threads.CORES and count * runs * across < 4 * tuned.threads.CORES:
            across *= tuned.threads.CORES
        cut = loops.Product(rows, rows, round_up(ceil_div(width, across), 16), *masks, 0)
        sums = np.empty((count * rows * runs, round_up(width, 16)), np.float32)
        target, team = rows_of(sums)._replace(width=width), tuned.threads.team_for(rows * work // 2)
        loops.multiply_few(*operands, target, firsts, cut, 0, count * runs * ceil_div(width, cut.width), team)
        loops.add_runs(target, runs, rows_of(bias), out, count * rows)
        return
    height, block, items = _blocks(count, rows, width)
    is_large = rows * work >= _WORTH_PAIRS
    in_pairs = is_large and loops.HAS_PAIRS and _is_bfloat16(a, masks[0]) and _is_bfloat16(b, masks[1])
    cut, team = loops.Product(rows, height, block, *masks, +in_pairs, pieces), tuned.threads.team_for(rows * work // 32)
    loops.multiply_many(*operands, rows_of(bias), out, firsts, cut, 0, items, team)


@functools.lru_cache(maxsize=256)
def _blocks(count: int, rows: int, width: int) -> tuple[int, int, int]:
    """The height, width and number of the largest blocks of `count` results that stay in cache and share out evenly."""
    loops, cores = tuned.products, tuned.threads.CORES
    down, across = ceil_div(rows, _TALLEST), ceil_div(width, _WIDEST)
    while True:
        height, block = round_up(ceil_div(rows, down), loops.ROWS), round_up(ceil_div(width, across), loops.COLUMNS)
        items = count * ceil_div(rows, height) * ceil_div(width, block)
        if items % cores == 0 or items > 8 * cores or max(height, block) <= 32:
            return height, block, items
        down, across = (down + 1, across) if height > block else (down, across + 1)


def _is_bfloat16(values: Held, mask: int) -> bool:
    if type(values) is Packed or not mask & 0xFFFF:
        return True
    return not np.bitwise_or.reduce(np.asarray(values).view(np.int32), None) & mask & 0xFFFF
