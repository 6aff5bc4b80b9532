"""How the host computes a function of elements: by a compiled loop or a table if there is one, or else by NumPy."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from opreg import tuned
from opreg.device import Kernel
from opreg.ops.rules import formulas as f
from opreg.ops.rules.mapping import NARROW, WORTH_SHARING, Activation, to_bfloat16
from opreg.ops.rules.shapes import without_leading_ones
from opreg.tensor import Array, Dims, TensorSpec

_FLOAT32 = np.dtype(np.float32)
_LOOPS = (np.add, np.subtract, np.multiply, np.divide, f.card_product, f.card_quotient)  # as `tuned` numbers them


def evaluate(formula: f.Formula, spec: TensorSpec, *operands: Any) -> Any:
    """The kernel that serves any formula."""
    result = formula(*operands)
    if type(result) is not np.ndarray and not isinstance(result, np.generic):
        return result
    if result.dtype == np.float64 and spec.dtype in NARROW:
        result = to_bfloat16(result)
    if result.ndim != len(spec.dims) and result.size == spec.volume:  # an `output_tensor` with other leading ones
        result = result.reshape(spec.dims)
    return result


def with_scalars(formula: f.Formula, scalars: Sequence[Any], *arrays: Array) -> Any:
    """`formula` of `scalars`, with one of `arrays` in place of each `None`."""
    remaining = iter(arrays)
    return formula(*[next(remaining) if each is None else each for each in scalars])


def fast_kernel(formula: f.Formula, operands: Sequence[TensorSpec | None], spec: TensorSpec) -> Kernel | None:
    """A kernel that computes `formula` and rounds to bfloat16 in one pass, if there is one. `None` is a scalar.

    An activation has a table. Plain arithmetic has a loop, if the second operand is a scalar, a row or like the first.
    """
    a, b = operands[0], operands[-1]
    if spec.dtype not in NARROW or a is None:
        return None
    if formula is Activation.unrounded and a.dtype in NARROW and a.dims == spec.dims:
        return lambda activation, x: activation(x, spec.dtype)
    row = () if b is None else without_leading_ones(b.dims)
    is_even = a.volume == spec.volume > 0 and a.dims[len(a.dims) - len(row) :] == row
    if formula in _LOOPS and is_even and a.dtype.is_float and (b or a).dtype.is_float:
        loop = _arithmetic if spec.volume < WORTH_SHARING else _arithmetic_on_all_cores
        return functools.partial(loop, _LOOPS.index(formula), spec.dims)
    return None


def _arithmetic(operator: int, dims: Dims, a: Array, b: Array) -> Array:
    out = np.empty(dims, _FLOAT32)
    tuned.elementwise.combine(operator, a.ravel(), b.ravel(), out.ravel())
    return out


def _arithmetic_on_all_cores(operator: int, dims: Dims, a: Array, b: Array) -> Array:
    out, loops = np.empty(dims, _FLOAT32), tuned.elementwise
    left, right, flat, unit = a.ravel(), b.ravel(), out.ravel(), 1 if b.size == a.size else b.size

    def part(start: int, stop: int) -> None:
        span = slice(start * unit, stop * unit)
        loops.combine(operator, left[span], right[span] if b.size == a.size else right, flat[span])

    tuned.threads.split(part, a.size // unit, a.size)
    return out
