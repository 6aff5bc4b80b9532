"""Arithmetic on small tensors, where all that counts is the cost of the call."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import empty

from opreg import tuned
from opreg.api import Plan
from opreg.calls import thread
from opreg.config import CONFIG
from opreg.ops.rules import formulas as f
from opreg.ops.rules.mapping import NARROW
from opreg.ops.rules.shapes import without_leading_ones
from opreg.tensor import Array, TensorSpec

SMALL = 1 << 16  # elements, which take a few microseconds
_FLOAT32 = np.dtype(np.float32)
_OPERATORS = (np.add, np.subtract, np.multiply, np.divide, f.card_product, f.card_quotient)  # in `tuned.small`'s order


def is_plain_arithmetic(formula: f.Formula, a: TensorSpec, b: TensorSpec | None, spec: TensorSpec) -> bool:
    """Whether it is one operator rounded to bfloat16, and `b` is like `a`, or a row, or `None` for a scalar."""
    row = () if b is None else without_leading_ones(b.dims)
    is_even = a.volume == spec.volume > 0 and a.dims[len(a.dims) - len(row) :] == row
    return is_even and formula in _OPERATORS and spec.dtype in NARROW and a.dtype.is_float and (b or a).dtype.is_float


def small_plan(formula: f.Formula, spec: TensorSpec, steps: Any, takes_scalar: bool) -> Plan:
    """The plan of plain arithmetic. A scalar comes in the launch's `args`."""
    operator, dims = _OPERATORS.index(formula), spec.dims

    def kernel(x: Array, y: Array) -> Array:
        if thread.is_ideal:
            return np.asarray(formula(x.reshape(-1, y.size), y.ravel())).reshape(dims)
        out = empty(dims, _FLOAT32)
        tuned.small.combine(operator, x, y, out)
        return out

    def with_scalar(y: np.floating, x: Array) -> Array:
        return kernel(x, np.array(y, _FLOAT32))

    is_brief = CONFIG.compute and not spec.dtype.is_block_float  # which must be rounded further
    return Plan(spec, with_scalar if takes_scalar else kernel, steps, rounded=True, brief=is_brief)
