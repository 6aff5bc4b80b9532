"""Softmax and the norms, a row at a time, so that every pass after the first reads the cache."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from opreg.tuned.jit import F32, I32, U32, Floats, bits_of, float_of, jit, jit_reassociated
from opreg.tuned.rounding import bfloat16


@jit
def _ordered(bits: Any) -> Any:
    """Swap a float's bits with an integer that sorts as it does. A maximum of integers vectorises; of floats, not."""
    return I32(bits ^ (I32(bits >> I32(31)) & I32(0x7FFFFFFF)))


@jit
def largest(row: Floats) -> Any:
    """The maximum of a row, or -inf if it is empty. It may pass over a NaN."""
    top = _ordered(I32(bits_of(F32(-np.inf))))
    for j in range(row.size):
        top = max(top, _ordered(I32(bits_of(row[j]))))
    return float_of(U32(_ordered(top)))


@jit_reassociated
def exp(x: Any) -> Any:
    """e to a power of at most zero, as 2^whole × a polynomial in the rest. LLVM cannot vectorise the C library's."""
    power = x * F32(1.4426950408889634)
    whole = np.rint(power if power > F32(-126) else F32(-126))
    rest = power - whole
    series = F32(1.535336188319500e-4) * rest + F32(1.339887440266574e-3)
    series = series * rest + F32(9.618437357674640e-3)
    series = series * rest + F32(5.550332471162809e-2)
    series = series * rest + F32(2.402264791363012e-1)
    series = series * rest + F32(6.931472028550421e-1)
    result = (series * rest + F32(1)) * float_of(U32(I32(I32(whole) + I32(127)) << I32(23)))
    return F32(0) if power < F32(-126) else result


@jit_reassociated
def exponentiate(row: Floats, top: Any, result: Floats) -> Any:
    """Store `exp(row - top)`, and give its sum."""
    total = F32(0)
    for j in range(row.size):
        result[j] = weight = exp(row[j] - top)
        total += weight
    return total


@jit
def rescale(row: Floats, factor: Any, narrow: bool) -> None:
    """Multiply a row in place, rounding to bfloat16 if `narrow`."""
    if narrow:
        for j in range(row.size):
            row[j] = bfloat16(row[j] * factor)
    else:
        for j in range(row.size):
            row[j] *= factor


@jit
def _shares(scores: Floats, ceiling: float, result: Floats, narrow: bool) -> None:
    top = largest(scores)
    if top > ceiling:
        result[:] = 0
    else:
        rescale(result, F32(1) / exponentiate(scores, top, result), narrow)


@jit
def softmax(
    rows: Floats, scale: float, masks: Floats, mask_of_row: NDArray[np.intp], ceiling: float, out: Floats, narrow: bool
) -> None:
    """The softmax of each `row * scale + masks[mask_of_row[i]]`, or zeros if any of that is above `ceiling`.

    `mask_of_row` is empty if there is no mask.
    """
    factor, scores = F32(scale), np.empty(rows.shape[1], np.float32)
    for i in range(rows.shape[0]):
        row, result = rows[i], out[i]
        if mask_of_row.size:
            mask = masks[mask_of_row[i]]
            for j in range(row.size):
                scores[j] = row[j] * factor + mask[j]
        elif factor != 1:
            for j in range(row.size):
                scores[j] = row[j] * factor
        else:
            _shares(row, ceiling, result, narrow)
            continue
        _shares(scores, ceiling, result, narrow)


@jit_reassociated
def sums(row: Floats, origin: Any) -> tuple[Any, Any]:
    """The sums of the distances from `origin`, and of their squares."""
    first = second = F32(0)
    for j in range(row.size):
        distance = row[j] - origin
        first += distance
        second += distance * distance
    return first, second


@jit
def normalize(
    rows: Floats, weight: Floats, bias: Floats, epsilon: float, centre: bool, out: Floats, narrow: bool
) -> None:
    """Layer norm of each row if `centre`, and otherwise RMS norm."""
    width = rows.shape[1]
    for i in range(rows.shape[0]):
        row, result = rows[i], out[i]
        origin = drift = F32(0)
        first, second = sums(row, origin)
        if centre:
            if not 2 * first * first < second * width:  # the mean would swamp the variance, so measure again from it
                origin = F32(first / width)
                first, second = sums(row, origin)
            drift = F32(first / width)
        factor = F32(1 / np.sqrt(max(second / width - drift * drift, 0.0) + epsilon))
        if narrow:
            for j in range(width):
                result[j] = bfloat16((row[j] - origin - drift) * factor * weight[j] + bias[j])
        else:
            for j in range(width):
                result[j] = (row[j] - origin - drift) * factor * weight[j] + bias[j]
