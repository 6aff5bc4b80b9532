"""Attention in one loop, so that the scores never leave the cache. The matrices are too small for BLAS to pay.

Both loops take the same arguments, and handle the pairs of a user and a key head numbered from `start` to `stop`:

    q, out    [users, heads, queries, size]
    k, v      [blocks, key heads, block size, size]; `pages[user]` lists a user's blocks
    spans     [users or 1, queries, 2]: the first key that a query sees, and the one after its last
    mask      broadcasts to [users, heads, queries, keys] along its first three axes, or is empty
    sinks     [heads or 1]: one more score, which has no value
    left, right   the bits of a product's operands that count
"""

from typing import Any, TypeAlias

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from opreg.tuned.jit import F32, U32, Floats, bits_of, ceil_div, float_of, jit, jit_reassociated
from opreg.tuned.normalization import exp, largest, rescale

Indices: TypeAlias = NDArray[np.intp]

ROWS, LANES = 6, 16  # a patch of a product that fills the vector registers of AVX2
RUN = 32  # scores are weighed in whole runs, which leaves the vectorised loops no scalar tail


def _patch_product(context: Any, a: Any, a_stride: Any, b: Any, depth: Any, c: Any, c_stride: Any) -> tuple[Any, Any]:
    """`c[:ROWS, :LANES] = a[:ROWS, :depth] @ b[:depth, :LANES]`, given addresses and the strides of rows in elements.

    It is written in LLVM's vectors, because the vectoriser does not keep a patch in registers.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        a, a_stride, b, depth, c, c_stride = arguments
        scalar, lane, index = ir.FloatType(), ir.IntType(32), depth.type
        vector = ir.VectorType(scalar, LANES)
        fma = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{LANES}f32"
        )

        def at(address: Any, row: Any, stride: Any, column: Any, kind: Any) -> Any:
            offset = builder.add(builder.mul(row, stride), column)
            return builder.bitcast(
                builder.gep(builder.inttoptr(address, scalar.as_pointer()), [offset]), kind.as_pointer()
            )

        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(ROWS)]
        with cgutils.for_range(builder, depth) as loop:
            right = builder.load(at(b, loop.index, index(LANES), index(0), vector), align=4)
            for row, total in enumerate(sums):
                left = builder.load(at(a, index(row), a_stride, loop.index, scalar))
                left = builder.insert_element(vector(None), left, lane(0))
                left = builder.shuffle_vector(left, left, ir.VectorType(lane, LANES)(None))
                builder.store(builder.call(fma, [left, right, builder.load(total)]), total)
        for row, total in enumerate(sums):
            builder.store(builder.load(total), at(c, index(row), c_stride, index(0), vector), align=4)

    return numba.void(*[numba.intp] * 6), emit


patch_product = intrinsic(_patch_product)


@jit
def _masked(value: Any, bits: Any) -> Any:
    return float_of(U32(bits_of(value) & U32(bits)))


@jit_reassociated
def exponentiate(scores: Floats, top: Any, left: int) -> Any:
    total = F32(0)
    for j in range(scores.size):
        weight = exp(scores[j] - top)
        total += weight
        # The card holds weights as bfloat16. `exp` gives only quiet NaNs with no low bits, which survive this.
        scores[j] = _masked(float_of(U32(bits_of(weight) + U32(0x8000))), left & 0xFFFF0000)
    return total


@jit
def _weigh(scores: Floats, first: int, last: int, scale: float, mask: Floats, sink: Any, left: int) -> Any:
    """Turn scores into weights, zero outside `first:last`, and give what to multiply their result by.

    `mask` is for `first:last`, or empty. A query that sees no key gives zeros.
    """
    seen, factor = scores[first:last], F32(scale)
    if mask.size:
        for j in range(seen.size):
            seen[j] = seen[j] * factor + mask[j]
    else:
        for j in range(seen.size):
            seen[j] *= factor
    scores[:first] = -np.inf
    scores[last:] = -np.inf
    top = max(largest(scores), sink)
    top = F32(0) if top == -np.inf else top
    total = exponentiate(scores, top, left) + exp(sink - top)
    return F32(1) / total if total != 0 else F32(0)


@jit
def _mask_row(mask: Floats, user: int, head: int, query: int) -> Any:
    return mask[user % mask.shape[0], head % mask.shape[1], query % mask.shape[2]]


@jit_reassociated
def score(query: Floats, keys: Floats, right: int, scores: Floats) -> None:
    for token in range(len(keys)):
        total = F32(0)
        for i in range(query.size):
            total += query[i] * _masked(keys[token, i], right)
        scores[token] = total


@jit_reassociated
def mix(weights: Floats, values: Floats, right: int, result: Floats) -> None:
    """Add each value times its weight to `result`, four at a time to spare its loads and stores."""
    for four in range(len(values) // 4):
        a, b, c, d = weights[4 * four], weights[4 * four + 1], weights[4 * four + 2], weights[4 * four + 3]
        for i in range(result.size):
            first = a * _masked(values[4 * four, i], right) + b * _masked(values[4 * four + 1, i], right)
            result[i] += (
                first + c * _masked(values[4 * four + 2, i], right) + d * _masked(values[4 * four + 3, i], right)
            )
    for token in range(len(values) // 4 * 4, len(values)):
        for i in range(result.size):
            result[i] += weights[token] * _masked(values[token, i], right)


@jit
def attend_by_rows(
    q: Floats, k: Floats, v: Floats, pages: Indices, spans: Indices, mask: Floats, sinks: Floats,
    scale: float, left: int, right: int, narrow: bool, out: Floats, start: int, stop: int,
) -> None:  # fmt: skip
    """For a few queries: each reads the keys and values where they lie."""
    _, heads, queries, size = q.shape
    _, groups, block, _ = k.shape
    asking, room = np.empty(size, np.float32), np.empty(pages.shape[1] * block + RUN, np.float32)
    for pair in range(start, stop):
        user, group = divmod(pair, groups)
        for place in range(heads // groups * queries):
            head, query = group * (heads // groups) + place // queries, place % queries
            first, last = spans[user % len(spans), query]
            scores, result = room[: ceil_div(last - first, RUN) * RUN], out[user, head, query]
            for i in range(size):
                asking[i] = _masked(q[user, head, query, i], left)
            for page in range(first // block, ceil_div(last, block)):
                begin, end = max(first - page * block, 0), last - page * block
                score(asking, k[pages[user, page], group][begin:end], right, scores[page * block + begin - first :])
            added = _mask_row(mask, user, head, query)[first:last]
            factor = _weigh(scores, 0, last - first, scale, added, sinks[head % len(sinks)], left)
            result[:] = 0
            for page in range(first // block, ceil_div(last, block)):
                begin, end = max(first - page * block, 0), last - page * block
                mix(scores[page * block + begin - first :], v[pages[user, page], group][begin:end], right, result)
            rescale(result, factor, narrow)


@jit
def attend_by_patches(
    q: Floats, k: Floats, v: Floats, pages: Indices, spans: Indices, mask: Floats, sinks: Floats,
    scale: float, left: int, right: int, narrow: bool, out: Floats, start: int, stop: int,
) -> None:  # fmt: skip
    """For many queries: the keys and values are packed in panels of `LANES`, and met by `ROWS` queries at a time."""
    _, heads, queries, size = q.shape
    _, groups, block, _ = k.shape
    rows, width, length = heads // groups * queries, out.shape[3], ceil_div(spans.max(), RUN) * RUN
    keys = np.zeros((length // LANES, size, LANES), np.float32)
    values = np.zeros((ceil_div(width, LANES), length, LANES), np.float32)
    asking, scores = np.zeros((ROWS, size), np.float32), np.zeros((ROWS, length + LANES), np.float32)
    results, factors = np.empty((ROWS, len(values) * LANES), np.float32), np.empty(ROWS, np.float32)
    for pair in range(start, stop):
        user, group = divmod(pair, groups)
        span = spans[user % len(spans)]
        for token in range(span[:, 0].min(), span[:, 1].max()):
            home, row = pages[user, token // block], token % block
            key, value = k[home, group, row], v[home, group, row]
            panel, lane = keys[token // LANES], np.uintp(token % LANES)
            for i in range(size):
                panel[i, lane] = _masked(key[i], right)
            for part in range(width // LANES):
                packed, source = values[part, token], value[part * LANES :]
                for i in range(LANES):
                    packed[i] = _masked(source[i], right)
            for i in range(width - width % LANES, width):
                values[-1, token, i % LANES] = _masked(value[i], right)
        asked, answers = q[user].reshape(groups, rows, size)[group], out[user].reshape(groups, rows, width)[group]
        for top in range(0, rows, ROWS):
            count, first, last = min(ROWS, rows - top), length, 0
            for row in range(count):
                query = (top + row) % queries
                first, last = min(first, span[query, 0]), max(last, span[query, 1])
                source, packed = asked[top + row], asking[row]
                for i in range(size):
                    packed[i] = _masked(source[i], left)
            low, high = first // RUN * RUN, ceil_div(last, RUN) * RUN
            for token in range(low, high, LANES):
                panel_at, target = keys.ctypes.data + 4 * token * size, scores.ctypes.data + 4 * token
                patch_product(asking.ctypes.data, size, panel_at, size, target, scores.shape[1])
            for row in range(count):
                head, query = divmod(group * rows + top + row, queries)
                begin, end = span[query]
                added, sink = _mask_row(mask, user, head, query)[begin:end], sinks[head % len(sinks)]
                factors[row] = _weigh(scores[row, low:high], begin - low, end - low, scale, added, sink, left)
            for part in range(len(values)):
                weights_at, target = scores.ctypes.data + 4 * first, results.ctypes.data + 4 * LANES * part
                panel_at = values.ctypes.data + 4 * LANES * (part * length + first)
                patch_product(weights_at, scores.shape[1], panel_at, last - first, target, results.shape[1])
            for row in range(count):
                source, answer = results[row], answers[top + row]
                for i in range(width):
                    answer[i] = source[i]
                rescale(answer, factors[row], narrow)
