"""How the host computes a function of elements: by a compiled loop or a table if there is one, or else by NumPy."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from opreg import tuned
from opreg.api import Plan
from opreg.device import Kernel
from opreg.ops.rules import formulas as f
from opreg.ops.rules.fusion import fused, is_large
from opreg.ops.rules.mapping import NARROW, Activation, to_bfloat16
from opreg.ops.rules.shapes import without_leading_ones
from opreg.tensor import Array, Dims, TensorSpec
from opreg.tensor.packed import widened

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


def is_worth_fusing(spec: TensorSpec, *operands: TensorSpec | None) -> bool:
    return is_large(spec.volume) and all(each.dtype.is_float for each in (spec, *operands) if each)


def evaluate_fused(formula: f.Formula, spec: TensorSpec, *operands: Any, narrow: bool = False) -> Any:
    """`evaluate` for a plan that says `packed=True`. With `narrow`, a block float is first rounded to bfloat16."""
    result = fused(formula, operands, spec.dims, spec.dtype, narrow)
    if result is None:
        result = evaluate(formula, spec, *map(widened, operands))
        return to_bfloat16(result) if narrow else result
    return result


def kernel_for(formula: f.Formula, operands: Sequence[TensorSpec | None], spec: TensorSpec, fuses: bool) -> Plan:
    """The host's side of `eltwise_plan`, whose `formula` is `Activation.unrounded` or `with_scalars`."""
    a = operands[0]
    if formula is Activation.unrounded and a and {a.dtype, spec.dtype} <= NARROW and a.dims == spec.dims:
        return Plan(spec, lambda activation, x: activation.packed(x, spec.dtype), rounded=True, packed=True)
    if not (fuses and is_worth_fusing(spec, *operands)):
        return Plan(spec, functools.partial(evaluate, formula, spec))

    def spread(given: f.Formula, scalars: Sequence[Any], *arrays: Array) -> Any:
        return with_scalars(functools.partial(evaluate_fused, given, spec), scalars, *arrays)

    kernel: Kernel = spread if formula is with_scalars else functools.partial(evaluate_fused, formula, spec)
    return Plan(spec, kernel, packed=True)


def fast_kernel(formula: f.Formula, operands: Sequence[TensorSpec | None], spec: TensorSpec) -> Kernel | None:
    """A kernel for arithmetic that rounds to bfloat16, if the second operand is a scalar, a row or like the first.

    It starts sooner than a fused one. `None` is a scalar.
    """
    a, b = operands[0], operands[-1]
    if spec.dtype not in NARROW or a is None:
        return None
    row = () if b is None else without_leading_ones(b.dims)
    is_even = a.volume == spec.volume > 0 and a.dims[len(a.dims) - len(row) :] == row
    if formula in _LOOPS and is_even and a.dtype.is_float and (b or a).dtype.is_float:
        return functools.partial(_arithmetic, _LOOPS.index(formula), spec.dims)
    return None


def _arithmetic(operator: int, dims: Dims, a: Array, b: Array) -> Array:
    out = np.empty(dims, _FLOAT32)
    tuned.elementwise.combine(operator, a.ravel(), b.ravel(), out.ravel())
    return out
